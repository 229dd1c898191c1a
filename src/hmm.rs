//! `GmmHmm`, which `gmmrs.speech.hmm` wraps.

use gmmrs_core::speech::hmm::{Choice, GmmHmm, HmmTrainer, Pauses, Trained};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::acoustic::PyAmDiagGmm;
use crate::bridge::{Object, OrRaise, RowsArg, UtterancesArg, carry, filled, run};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(train_hmm, module)?)?;
    module.add_class::<PyGmmHmm>()
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct PausesArg<'py> {
    unit: usize,
    is_quiet: PyReadonlyArray1<'py, bool>,
}

#[derive(IntoPyObject)]
struct TrainedHmm {
    model: PyAmDiagGmm,
    self_loops: Vec<f64>,
    curve: Vec<f64>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct SettingsArg {
    states: Vec<usize>,
    components: usize,
    iterations: usize,
    seed: u64,
}

/// `observe` is called with the log-likelihood per frame of each alignment.
#[pyfunction]
fn train_hmm(
    py: Python,
    utterances: UtterancesArg,
    transcripts: Vec<Vec<Choice>>,
    settings: SettingsArg,
    pauses: Option<PausesArg>,
    observe: Option<Py<PyAny>>,
) -> PyResult<TrainedHmm> {
    let utterances = utterances.view()?;
    let SettingsArg { states, components, iterations, seed } = settings;
    let trainer = HmmTrainer { states, components, iterations, seed };
    let pauses = match &pauses {
        Some(given) => Some(Pauses { unit: given.unit, is_quiet: given.is_quiet.as_slice()? }),
        None => None,
    };
    let observe = |value: f64| match &observe {
        Some(call) => Python::attach(|py| call.call1(py, (value,)).map(drop).map_err(carry)),
        None => Ok(()),
    };
    let Trained { model, self_loops, curve } =
        run(py, || trainer.fit(utterances, &transcripts, pauses, observe))?;
    Ok(TrainedHmm { model: PyAmDiagGmm(model), self_loops, curve })
}

#[pyclass(frozen, name = "GmmHmm", module = "gmmrs._core")]
struct PyGmmHmm(GmmHmm);

#[pymethods]
impl PyGmmHmm {
    #[new]
    fn new(model: &PyAmDiagGmm, states: Vec<usize>, self_loops: Vec<f64>) -> PyResult<Self> {
        GmmHmm::new(&model.0, &states, &self_loops).map(Self).or_raise()
    }

    fn align<'py>(
        &self,
        py: Python<'py>,
        utterances: UtterancesArg,
        transcripts: Vec<Vec<Choice>>,
    ) -> PyResult<Object<'py>> {
        let utterances = utterances.view()?;
        filled(py, &[utterances.rows.count()], |out| self.0.align(utterances, &transcripts, out))
    }

    fn log_likelihood(
        &self,
        py: Python,
        frames: RowsArg,
        transcript: Vec<Choice>,
    ) -> PyResult<f64> {
        let frames = frames.view();
        run(py, || self.0.log_likelihood(frames, &transcript))
    }

    fn score_units<'py>(
        &self,
        py: Python<'py>,
        utterances: UtterancesArg,
    ) -> PyResult<Object<'py>> {
        let utterances = utterances.view()?;
        let shape = [utterances.count(), self.0.n_units()];
        filled(py, &shape, |out| self.0.score_units(utterances, out))
    }
}
