//! `AmDiagGmm`, which `gmmrs.acoustic` wraps.

use gmmrs_core::speech::acoustic::{AmDiagGmm, PowerRule};
use gmmrs_core::{Gmm, Structure, ensure};
use ndarray::s;
use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::bridge::{DataArg, Object, OrRaise, RowsArg, SelectionArg, filled_like, run};
use crate::estimate::{Repairs, RuleArg, repairs};
use crate::model::PyGmm;
use crate::stats::PyStats;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PyAmDiagGmm>()
}

#[pyclass(frozen, name = "AmDiagGmm", module = "gmmrs._core")]
pub struct PyAmDiagGmm(pub AmDiagGmm);

impl PyAmDiagGmm {
    fn targets(
        &self,
        occupancies: &[f64],
        (total, power, min_count): (usize, f64, f64),
    ) -> gmmrs_core::Result<Vec<usize>> {
        self.0.targets(PowerRule { total, power, min_count }, occupancies)
    }
}

#[pymethods]
impl PyAmDiagGmm {
    #[new]
    fn new(pdfs: Vec<PyGmm>) -> PyResult<Self> {
        AmDiagGmm::new(pdfs.into_iter().map(|pdf| pdf.0).collect()).map(Self).or_raise()
    }

    /// From the Gaussians of all pdfs end to end, and the position at which each pdf ends.
    #[staticmethod]
    fn from_pooled(
        py: Python,
        ends: Vec<usize>,
        weights: PyReadonlyArray1<f64>,
        means: PyReadonlyArray2<f64>,
        variances: PyReadonlyArray2<f64>,
    ) -> PyResult<Self> {
        let (weights, means, variances) =
            (weights.as_slice()?, means.as_array(), variances.as_array());
        run(py, || {
            let whole = [weights.len(), means.nrows(), variances.nrows()]
                .iter()
                .all(|n| ends.last() == Some(n));
            ensure!(
                whole && ends.is_sorted(),
                "the pdfs' sizes do not add up to the number of Gaussians"
            );
            let pdf = |index: usize| {
                let span = index.checked_sub(1).map_or(0, |before| ends[before])..ends[index];
                let [means, variances] =
                    [means, variances].map(|all| all.slice(s![span.clone(), ..]).to_owned());
                Gmm::new(Structure::Diagonal, weights[span].to_vec(), means, variances)
            };
            AmDiagGmm::from_fn(ends.len(), 100 * means.len(), pdf).map(Self)
        })
    }

    #[getter]
    fn n_features(&self) -> usize {
        self.0.n_features()
    }

    fn sizes(&self) -> Vec<usize> {
        self.0.pdfs().iter().map(Gmm::n_components).collect()
    }

    fn pdfs(&self) -> Vec<PyGmm> {
        self.0.pdfs().iter().cloned().map(PyGmm).collect()
    }

    fn pooled(&self, py: Python) -> PyResult<PyGmm> {
        run(py, || self.0.pooled(0..self.0.pdfs().len()).map(PyGmm))
    }

    fn log_likelihood<'py>(&self, py: Python<'py>, rows: RowsArg) -> PyResult<Object<'py>> {
        let rows = rows.view();
        filled_like!(py, rows, &[rows.count(), self.0.pdfs().len()], out => self.0.log_likelihood(rows, out))
    }

    fn accumulate(
        &self,
        py: Python,
        data: DataArg,
        pdfs: SelectionArg,
        posteriors: Option<PyReadonlyArray1<f64>>,
    ) -> PyResult<PyStats> {
        let (data, pdfs) = (data.view()?, pdfs.view()?);
        let posteriors = posteriors.as_ref().map(|values| values.as_slice()).transpose()?;
        run(py, || self.0.accumulate(data, pdfs, posteriors).map(PyStats))
    }

    fn update(&self, py: Python, rule: RuleArg, stats: &PyStats) -> PyResult<(Self, Repairs)> {
        let rule = rule.parse()?;
        let (next, report) = run(py, || self.0.update(&rule, &stats.0))?;
        Ok((Self(next), repairs(report)))
    }

    fn mix_up(
        &self,
        py: Python,
        occupancies: Vec<f64>,
        rule: (usize, f64, f64),
        perturb: f64,
        seed: u64,
    ) -> PyResult<Self> {
        run(py, || self.0.split(&self.targets(&occupancies, rule)?, perturb, seed).map(Self))
    }

    fn mix_down(
        &self,
        py: Python,
        occupancies: Vec<f64>,
        rule: (usize, f64, f64),
    ) -> PyResult<Self> {
        run(py, || self.0.merge(&self.targets(&occupancies, rule)?).map(Self))
    }
}
