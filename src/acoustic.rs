//! `AmDiagGmm`, which `gmmrs.speech.acoustic` wraps, and the forms in which Kaldi stores things.

use gmmrs_core::speech::acoustic::stored::{self, RawMoments};
use gmmrs_core::speech::acoustic::{AmDiagGmm, Pool, PowerRule};
use gmmrs_core::stats::Totals;
use gmmrs_core::{Error, Real, Rows, Stats};
use numpy::{
    Element, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2,
    PyUntypedArrayMethods, ToPyArray,
};
use pyo3::prelude::*;

use crate::bridge::{DataArg, Object, OrRaise, RowsArg, SelectionArg, filled_like, run};
use crate::estimate::{Repairs, RuleArg, repairs};
use crate::model::PyGmm;
use crate::stats::PyStats;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PyAmDiagGmm>()?;
    module.add_class::<AmTotal>()?;
    module.add_function(wrap_pyfunction!(raw_moments, module)?)?;
    module.add_function(wrap_pyfunction!(stats_of_raw_moments, module)?)?;
    module.add_function(wrap_pyfunction!(worst_cancellation, module)?)
}

#[pyclass(frozen, name = "AmDiagGmm", module = "gmmrs._core")]
pub struct PyAmDiagGmm(pub AmDiagGmm);

#[derive(FromPyObject)]
struct PowerRuleArg {
    total: usize,
    power: f64,
    min_count: f64,
}

#[derive(IntoPyObject)]
struct Parameters<'py> {
    weights: Bound<'py, PyArray1<f64>>,
    means: Bound<'py, PyArray2<f64>>,
    variances: Bound<'py, PyArray2<f64>>,
}

/// [`stored::Natural`] in either precision.
#[derive(IntoPyObject)]
struct Natural<'py> {
    gconsts: Object<'py>,
    weights: Object<'py>,
    linear: Object<'py>,
    precisions: Object<'py>,
    faithful: bool,
}

/// Evaluates `$body` on two matrices of one float type.
macro_rules! with_alike {
    ($left:ident, $right:ident => $body:expr) => {
        match ($left, $right) {
            (Rows::F32($left), Rows::F32($right)) => $body,
            (Rows::F64($left), Rows::F64($right)) => $body,
            _ => Err(Error::Invalid("the two matrices differ in type".into())),
        }
    };
}

impl PyAmDiagGmm {
    fn targets(&self, occupancies: &[f64], rule: PowerRuleArg) -> gmmrs_core::Result<Vec<usize>> {
        let PowerRuleArg { total, power, min_count } = rule;
        self.0.targets(PowerRule { total, power, min_count }, occupancies)
    }

    fn natural_in<'py, T: Real + Element>(&self, py: Python<'py>, tolerance: f64) -> Natural<'py> {
        let natural = py.detach(|| self.0.natural::<T>(tolerance));
        let array = |values: Vec<T>| PyArray1::from_vec(py, values).into_any();
        Natural {
            gconsts: array(natural.gconsts),
            weights: array(self.0.pool().weights().iter().copied().map(T::of).collect()),
            linear: array(natural.linear),
            precisions: array(natural.precisions),
            faithful: natural.faithful,
        }
    }
}

#[pymethods]
impl PyAmDiagGmm {
    #[new]
    fn new(pdfs: Vec<PyGmm>) -> PyResult<Self> {
        AmDiagGmm::new(pdfs.into_iter().map(|pdf| pdf.0).collect()).map(Self).or_raise()
    }

    /// From the number of Gaussians of each pdf, and all the Gaussians end to end.
    #[staticmethod]
    fn from_pooled(
        py: Python,
        sizes: Vec<usize>,
        weights: PyReadonlyArray1<f64>,
        means: PyReadonlyArray2<f64>,
        variances: PyReadonlyArray2<f64>,
    ) -> PyResult<Self> {
        let width = means.shape()[1];
        let pool =
            Pool::new(&sizes, width, weights.to_vec()?, means.to_vec()?, variances.to_vec()?);
        run(py, || AmDiagGmm::from_pool(pool?).map(Self))
    }

    #[staticmethod]
    fn from_natural(
        py: Python,
        sizes: Vec<usize>,
        weights: PyReadonlyArray1<f64>,
        linear: RowsArg,
        precisions: RowsArg,
    ) -> PyResult<Self> {
        let weights = weights.to_vec()?;
        let linear = linear.view();
        let precisions = precisions.view();
        run(py, || {
            with_alike!(linear, precisions => {
                AmDiagGmm::from_natural(&sizes, weights, linear, precisions)
            })
        })
        .map(Self)
    }

    fn natural<'py>(&self, py: Python<'py>, double: bool, tolerance: f64) -> Natural<'py> {
        if double {
            self.natural_in::<f64>(py, tolerance)
        } else {
            self.natural_in::<f32>(py, tolerance)
        }
    }

    fn parameters<'py>(&self, py: Python<'py>) -> Parameters<'py> {
        let pool = self.0.pool();
        let all = 0..self.0.n_gaussians();
        Parameters {
            weights: pool.weights().to_pyarray(py),
            means: pool.means(all.clone()).to_pyarray(py),
            variances: pool.variances(all).to_pyarray(py),
        }
    }

    #[getter]
    fn n_features(&self) -> usize {
        self.0.n_features()
    }

    fn sizes(&self) -> Vec<usize> {
        (0..self.0.n_pdfs()).map(|pdf| self.0.span(pdf).len()).collect()
    }

    fn pdfs(&self) -> Vec<PyGmm> {
        (0..self.0.n_pdfs()).map(|pdf| PyGmm(self.0.pdf(pdf))).collect()
    }

    fn pooled(&self, py: Python) -> PyResult<PyGmm> {
        run(py, || self.0.pooled(0..self.0.n_pdfs()).map(PyGmm))
    }

    fn log_likelihood<'py>(&self, py: Python<'py>, rows: RowsArg) -> PyResult<Object<'py>> {
        let rows = rows.view();
        let shape = [rows.count(), self.0.n_pdfs()];
        filled_like!(py, rows, &shape, out => self.0.log_likelihood(rows, out))
    }

    fn update(&self, py: Python, rule: RuleArg, stats: &PyStats) -> PyResult<(Self, Repairs)> {
        let rule = rule.parse()?;
        let (next, report) = run(py, || self.0.update(&rule, &stats.0))?;
        Ok((Self(next), repairs(report)))
    }

    fn objective_gain(
        &self,
        py: Python,
        updated: &Self,
        stats: &PyStats,
        removed: Vec<usize>,
    ) -> PyResult<f64> {
        run(py, || self.0.objective_gain(&updated.0, &stats.0, &removed))
    }

    fn mix_up(
        &self,
        py: Python,
        occupancies: Vec<f64>,
        rule: PowerRuleArg,
        perturb: f64,
        seed: u64,
    ) -> PyResult<Self> {
        run(py, || self.0.split(&self.targets(&occupancies, rule)?, perturb, seed).map(Self))
    }

    fn mix_down(&self, py: Python, occupancies: Vec<f64>, rule: PowerRuleArg) -> PyResult<Self> {
        run(py, || self.0.merge(&self.targets(&occupancies, rule)?).map(Self))
    }
}

/// An acoustic model's statistics while they grow, in place.
#[pyclass(module = "gmmrs._core")]
struct AmTotal {
    model: Py<PyAmDiagGmm>,
    /// Absent after a failure, and once it has been handed over.
    stats: Option<Stats>,
}

impl AmTotal {
    fn take(&mut self) -> PyResult<Stats> {
        let spent = || Error::Invalid("the accumulator has failed or finished; start anew".into());
        self.stats.take().ok_or_else(spent).or_raise()
    }
}

#[pymethods]
impl AmTotal {
    #[new]
    fn new(model: Py<PyAmDiagGmm>) -> Self {
        Self { stats: Some(model.get().0.empty_stats()), model }
    }

    fn add(
        &mut self,
        py: Python,
        data: DataArg,
        pdfs: SelectionArg,
        posteriors: Option<PyReadonlyArray1<f64>>,
    ) -> PyResult<()> {
        let data = data.view()?;
        let pdfs = pdfs.view()?;
        let posteriors = posteriors.as_ref().map(|values| values.as_slice()).transpose()?;
        let mut stats = self.take()?;
        let model = &self.model.get().0;
        run(py, || model.accumulate_into(&mut stats, data, pdfs, posteriors))?;
        self.stats = Some(stats);
        Ok(())
    }

    fn finish(&mut self) -> PyResult<PyStats> {
        self.take().map(PyStats)
    }
}

#[derive(IntoPyObject)]
struct Moments<'py> {
    first: Object<'py>,
    second: Object<'py>,
}

/// Σ γ x and Σ γ x² of diagonal statistics.
#[pyfunction]
fn raw_moments<'py>(py: Python<'py>, stats: &PyStats, double: bool) -> PyResult<Moments<'py>> {
    fn of<'py, T: Real + Element>(py: Python<'py>, stats: &Stats) -> PyResult<Moments<'py>> {
        let moments = run(py, || stored::about_origin::<T>(stats))?;
        let [first, second] = moments.map(|array| PyArray2::from_owned_array(py, array).into_any());
        Ok(Moments { first, second })
    }
    if double { of::<f64>(py, &stats.0) } else { of::<f32>(py, &stats.0) }
}

/// The arrays of a diagonal `formats.kaldi.mixtures.Sums`.
#[derive(FromPyObject)]
struct SumsArg<'py> {
    occupancy: PyReadonlyArray1<'py, f64>,
    first: RowsArg<'py>,
    second: RowsArg<'py>,
}

#[pyfunction]
fn stats_of_raw_moments(
    py: Python,
    sums: SumsArg,
    log_likelihood: f64,
    weight: f64,
) -> PyResult<PyStats> {
    let occupancy = sums.occupancy.as_slice()?;
    let first = sums.first.view();
    let second = sums.second.view();
    let totals = Totals { log_likelihood, weight, rows: 0 };
    run(
        py,
        || with_alike!(first, second => RawMoments { occupancy, first, second }.to_stats(totals)),
    )
    .map(PyStats)
}

#[derive(IntoPyObject)]
struct Cancellation {
    factor: f64,
    component: usize,
    column: usize,
}

#[pyfunction]
fn worst_cancellation(py: Python, sums: SumsArg, floor: f64) -> PyResult<Cancellation> {
    let occupancy = sums.occupancy.as_slice()?;
    let first = sums.first.view();
    let second = sums.second.view();
    let stored::Cancellation { factor, component, column } = run(py, || {
        with_alike!(first, second => {
            RawMoments { occupancy, first, second }.worst_cancellation(floor)
        })
    })?;
    Ok(Cancellation { factor, component, column })
}
