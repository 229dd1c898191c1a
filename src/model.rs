//! `Gmm` and `Regression`, which `gmmrs.models` wraps.

use gmmrs_core::model::{Filling, Regression};
use gmmrs_core::stats::Totals;
use gmmrs_core::{Data, Gmm, Layout, Stats, Structure, random_stream};
use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, ToPyArray};
use pyo3::prelude::*;

use crate::bridge::{
    DataArg, Object, OrRaise, RowsArg, SelectionArg, empty, filled, filled_like, run,
};
use crate::stats::{PyStats, PyTotals};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PyGmm>()?;
    module.add_class::<PyRegression>()
}

/// A `gmmrs.models.building.Structure`.
#[derive(FromPyObject)]
pub struct StructureArg {
    name: String,
    blocks: Option<Vec<usize>>,
}

impl StructureArg {
    pub fn parse(self) -> PyResult<Structure> {
        Structure::parse(&self.name, self.blocks).or_raise()
    }
}

#[pyclass(frozen, from_py_object, name = "Gmm", module = "gmmrs._core")]
#[derive(Clone)]
pub struct PyGmm(pub Gmm);

impl PyGmm {
    /// One value for each row and component.
    fn table_shape(&self, data: Data) -> [usize; 2] {
        [data.rows.count(), self.0.n_components()]
    }

    fn filled_holes<'py>(
        &self,
        py: Python<'py>,
        rows: RowsArg,
        filling: Filling,
    ) -> PyResult<Object<'py>> {
        let rows = rows.view();
        let shape = [rows.count(), rows.width()];
        filled_like!(py, rows, &shape, out => self.0.impute(rows, filling, out))
    }
}

#[pymethods]
impl PyGmm {
    #[new]
    fn new(
        py: Python,
        structure: StructureArg,
        weights: PyReadonlyArray1<f64>,
        means: PyReadonlyArray2<f64>,
        covariances: PyReadonlyArray2<f64>,
        was_saved: bool,
    ) -> PyResult<Self> {
        let build = if was_saved { Gmm::fitted } else { Gmm::new };
        let structure = structure.parse()?;
        let weights = weights.as_array().to_vec();
        let means = means.as_array();
        let covariances = covariances.as_array();
        run(py, || {
            gmmrs_core::model::check_size(structure.layout(), means.nrows(), means.ncols())?;
            build(structure, weights, means.to_owned(), covariances.to_owned()).map(Self)
        })
    }

    #[getter]
    fn structure(&self) -> (String, Option<&[usize]>) {
        (self.0.structure().name(), self.0.structure().blocks())
    }

    #[getter]
    fn is_full(&self) -> bool {
        self.0.layout() == Layout::Full
    }

    #[getter]
    fn shape(&self) -> (usize, usize) {
        self.0.means().dim()
    }

    fn n_parameters(&self, frozen: usize) -> usize {
        let (k, d) = self.0.means().dim();
        self.0.structure().parameters_beside_frozen(k, d, frozen.min(k))
    }

    fn weights<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        self.0.weights().to_pyarray(py)
    }

    fn means<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray2<f64>> {
        self.0.means().to_pyarray(py)
    }

    fn covariances<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray2<f64>> {
        self.0.covariances().to_pyarray(py)
    }

    /// The inverses of the covariances' lower Cholesky factors.
    fn whitening<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray2<f64>> {
        PyArray2::from_owned_array(py, &self.0.gaussians().factors * std::f64::consts::SQRT_2)
    }

    #[pyo3(signature = (rows, missing, selection = None))]
    fn log_likelihood<'py>(
        &self,
        py: Python<'py>,
        rows: RowsArg,
        missing: bool,
        selection: Option<SelectionArg>,
    ) -> PyResult<Object<'py>> {
        let data = rows.data(missing);
        let selection = selection.as_ref().map(SelectionArg::view).transpose()?;
        filled_like!(py, data.rows, &[data.rows.count()], out => match selection {
            None => self.0.log_likelihood_of_each(data, out),
            Some(selection) => self.0.score_listed(data, |model| {
                model.log_likelihood_selected(data.rows, selection, out)
            }),
        })
    }

    #[pyo3(signature = (rows, missing, selection = None))]
    fn component_log_likelihood<'py>(
        &self,
        py: Python<'py>,
        rows: RowsArg,
        missing: bool,
        selection: Option<SelectionArg>,
    ) -> PyResult<Object<'py>> {
        let data = rows.data(missing);
        match selection.as_ref().map(SelectionArg::view).transpose()? {
            None => filled_like!(py, data.rows, &self.table_shape(data), out => {
                self.0.score_each(data, out, Gmm::component_log_likelihood)
            }),
            Some(selection) => filled_like!(py, data.rows, &[selection.entries()], out => {
                self.0.score_listed(data, |model| {
                    model.component_log_likelihood_selected(data.rows, selection, out)
                })
            }),
        }
    }

    #[pyo3(signature = (rows, missing, selection = None))]
    fn posteriors<'py>(
        &self,
        py: Python<'py>,
        rows: RowsArg,
        missing: bool,
        selection: Option<SelectionArg>,
    ) -> PyResult<Object<'py>> {
        let data = rows.data(missing);
        match selection.as_ref().map(SelectionArg::view).transpose()? {
            None => filled_like!(py, data.rows, &self.table_shape(data), out => {
                self.0.score_each(data, out, Gmm::posteriors)
            }),
            Some(selection) => filled_like!(py, data.rows, &[selection.entries()], out => {
                self.0.score_listed(data, |model| {
                    model.posteriors_selected(data.rows, selection, out)
                })
            }),
        }
    }

    fn mahalanobis<'py>(
        &self,
        py: Python<'py>,
        rows: RowsArg,
        missing: bool,
    ) -> PyResult<Object<'py>> {
        let data = rows.data(missing);
        filled_like!(py, data.rows, &self.table_shape(data), out => {
            self.0.score_each(data, out, Gmm::mahalanobis)
        })
    }

    fn predict<'py>(&self, py: Python<'py>, rows: RowsArg, missing: bool) -> PyResult<Object<'py>> {
        let data = rows.data(missing);
        filled(py, &[data.rows.count()], |out| self.0.score_each(data, out, Gmm::predict))
    }

    #[pyo3(signature = (rows, missing, n, depth = None))]
    fn top_components<'py>(
        &self,
        py: Python<'py>,
        rows: RowsArg,
        missing: bool,
        n: usize,
        depth: Option<f64>,
    ) -> PyResult<Object<'py>> {
        let data = rows.data(missing);
        filled(py, &[data.rows.count(), n.min(self.0.n_components())], |out| {
            self.0.score_each(data, out, |model, rows, out| {
                model.top_components_within(rows, n, depth, out)
            })
        })
    }

    fn rank_selected<'py>(
        &self,
        py: Python<'py>,
        rows: RowsArg,
        missing: bool,
        selection: SelectionArg,
    ) -> PyResult<Object<'py>> {
        let data = rows.data(missing);
        let selection = selection.view()?;
        filled(py, &[selection.entries()], |out| {
            self.0.score_listed(data, |model| model.rank_selected(data.rows, selection, out))
        })
    }

    /// The rows with their holes at their expected values, or with a `seed` drawn at random.
    fn impute<'py>(
        &self,
        py: Python<'py>,
        rows: RowsArg,
        seed: Option<u64>,
    ) -> PyResult<Object<'py>> {
        self.filled_holes(py, rows, seed.map_or(Filling::Mean, |seed| Filling::Draw { seed }))
    }

    fn hole_deviations<'py>(&self, py: Python<'py>, rows: RowsArg) -> PyResult<Object<'py>> {
        self.filled_holes(py, rows, Filling::StandardDeviation)
    }

    fn totals(&self, py: Python, data: DataArg) -> PyResult<PyTotals> {
        let data = data.view()?;
        run(py, || {
            let log_likelihood = self.0.total_log_likelihood(data)?;
            let (weight, rows) = data.totals();
            Ok(PyTotals(Totals { log_likelihood, weight, rows }))
        })
    }

    fn accumulate(
        &self,
        py: Python,
        data: DataArg,
        selection: Option<SelectionArg>,
    ) -> PyResult<PyStats> {
        let data = data.view()?;
        let selection = selection.as_ref().map(SelectionArg::view).transpose()?;
        run(py, || self.0.accumulate(data, selection).map(PyStats))
    }

    fn empty_stats(&self) -> PyStats {
        PyStats(Stats::empty(self.0.layout(), self.0.means().clone()))
    }

    fn stats_from_posteriors(
        &self,
        py: Python,
        data: DataArg,
        selection: SelectionArg,
        posteriors: Option<PyReadonlyArray1<f64>>,
    ) -> PyResult<PyStats> {
        let data = data.view()?;
        let selection = selection.view()?;
        let posteriors = posteriors.as_ref().map(|values| values.as_slice()).transpose()?;
        run(py, || {
            Stats::from_posteriors(self.0.layout(), self.0.means(), data, selection, posteriors)
                .map(PyStats)
        })
    }

    fn sample<'py>(
        &self,
        py: Python<'py>,
        n: usize,
        seed: u64,
    ) -> PyResult<(Object<'py>, Object<'py>)> {
        let labels = empty::<i64>(py, &[n])?;
        let mut borrowed = labels.readwrite();
        let slots = borrowed.as_slice_mut()?;
        let rows = filled(py, &[n, self.0.n_features()], |rows| self.0.sample(seed, rows, slots))?;
        Ok((rows, labels.into_any()))
    }

    fn with_structure(&self, py: Python, structure: StructureArg) -> PyResult<Self> {
        let structure = structure.parse()?;
        run(py, || self.0.with_structure(&structure).map(Self))
    }

    fn split(&self, py: Python, target: usize, perturb: f64, seed: u64) -> PyResult<Self> {
        run(py, || self.0.split(target, perturb, &mut random_stream(seed, 0)).map(Self))
    }

    fn merge(&self, py: Python, target: usize) -> PyResult<Self> {
        run(py, || self.0.merge(target).map(Self))
    }

    fn marginal(&self, py: Python, columns: Vec<usize>) -> PyResult<Self> {
        run(py, || self.0.marginal(&columns).map(Self))
    }

    fn regression(&self, py: Python, columns: Vec<usize>) -> PyResult<PyRegression> {
        run(py, || self.0.regression(&columns).map(PyRegression))
    }
}

#[pyclass(frozen, name = "Regression", module = "gmmrs._core")]
struct PyRegression(Regression);

#[pymethods]
impl PyRegression {
    fn conditional(&self, py: Python, values: Vec<f64>) -> PyResult<PyGmm> {
        run(py, || self.0.conditional(&values).map(PyGmm))
    }

    fn predict<'py>(&self, py: Python<'py>, rows: RowsArg) -> PyResult<Object<'py>> {
        let rows = rows.view();
        let shape = [rows.count(), self.0.rest.n_features()];
        filled_like!(py, rows, &shape, out => self.0.predict(rows, out))
    }
}
