//! `GmmHmm`, which `gmmrs.hmm` wraps.

use gmmrs_core::speech::hmm::{GmmHmm, HmmTrainer};
use pyo3::prelude::*;

use crate::acoustic::PyAmDiagGmm;
use crate::bridge::{Object, OrRaise, RowsArg, UtterancesArg, filled, run};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(train_hmm, module)?)?;
    module.add_class::<PyGmmHmm>()
}

/// The acoustic model, the self-loops and the training curve.
#[pyfunction]
fn train_hmm(
    py: Python,
    utterances: UtterancesArg,
    transcripts: Vec<Vec<usize>>,
    settings: (usize, usize, usize, usize, u64),
) -> PyResult<(PyAmDiagGmm, Vec<f64>, Vec<f64>)> {
    let (utterances, (units, states, components, iterations, seed)) =
        (utterances.view()?, settings);
    let trainer = HmmTrainer { units, states, components, iterations, seed };
    let trained = run(py, || trainer.fit(utterances, &transcripts))?;
    Ok((PyAmDiagGmm(trained.model), trained.self_loops, trained.curve))
}

#[pyclass(frozen, name = "GmmHmm", module = "gmmrs._core")]
struct PyGmmHmm {
    hmm: GmmHmm,
    units: usize,
}

#[pymethods]
impl PyGmmHmm {
    #[new]
    fn new(model: &PyAmDiagGmm, states: usize, self_loops: Vec<f64>) -> PyResult<Self> {
        let hmm = GmmHmm::new(&model.0, states, &self_loops).or_raise()?;
        Ok(Self { hmm, units: self_loops.len() / states })
    }

    fn align<'py>(
        &self,
        py: Python<'py>,
        frames: RowsArg,
        transcript: Vec<usize>,
    ) -> PyResult<Object<'py>> {
        let frames = frames.view();
        filled(py, &[frames.count()], |out| self.hmm.align(frames, &transcript, out).map(drop))
    }

    fn log_likelihood(&self, py: Python, frames: RowsArg, transcript: Vec<usize>) -> PyResult<f64> {
        let frames = frames.view();
        run(py, || self.hmm.log_likelihood(frames, &transcript))
    }

    fn score_units<'py>(
        &self,
        py: Python<'py>,
        utterances: UtterancesArg,
    ) -> PyResult<Object<'py>> {
        let utterances = utterances.view()?;
        filled(py, &[utterances.count(), self.units], |out| self.hmm.score_units(utterances, out))
    }
}
