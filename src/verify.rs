//! `Verifier` and the statistics of utterances, which `gmmrs.speech.verification` wraps.

use gmmrs_core::speech::verify::{Trial, Verifier};
use numpy::{PyArrayMethods, PyReadonlyArray1};
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;

use crate::bridge::{Object, UtterancesArg, empty, filled, run};
use crate::model::PyGmm;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(utterance_stats, module)?)?;
    module.add_class::<PyVerifier>()
}

/// The fields of a `gmmrs.UtteranceStats`.
#[derive(IntoPyObject)]
struct UtteranceStats<'py> {
    occupancy: Object<'py>,
    first: Object<'py>,
}

/// The positions of each trial's utterance and speaker.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct TrialsArg {
    utterances: Vec<usize>,
    speakers: Vec<usize>,
}

#[pyfunction]
fn utterance_stats<'py>(
    py: Python<'py>,
    model: &PyGmm,
    utterances: UtterancesArg,
    top: Option<usize>,
    centred: bool,
) -> PyResult<UtteranceStats<'py>> {
    let utterances = utterances.view()?;
    let (k, d) = model.0.means().dim();
    let occupancy = empty::<f64>(py, &[utterances.count(), k])?;
    let mut borrowed = occupancy.readwrite();
    let counts = borrowed.as_slice_mut()?;
    let first = filled(py, &[utterances.count(), k, d], |first| {
        model.0.utterance_stats(utterances, top, centred, counts, first)
    })?;
    Ok(UtteranceStats { occupancy: occupancy.into_any(), first })
}

#[pyclass(frozen, name = "Verifier", module = "gmmrs._core")]
struct PyVerifier(Verifier);

#[pymethods]
impl PyVerifier {
    #[new]
    fn new(
        py: Python,
        ubm: PyGmm,
        weights: PyReadonlyArray1<f64>,
        means: PyReadonlyArray1<f64>,
    ) -> PyResult<Self> {
        let weights = weights.to_vec()?;
        let given = means.as_slice()?;
        // The copy may be gigabytes, and failing to get them must not end the process.
        let mut means = Vec::new();
        means.try_reserve_exact(given.len()).map_err(|_| {
            PyMemoryError::new_err(format!("no memory for the speakers' {} means", given.len()))
        })?;
        run(py, || {
            means.extend_from_slice(given);
            Verifier::new(ubm.0, weights, means).map(Self)
        })
    }

    fn means<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        filled(py, &[self.0.means().len()], |out| {
            out.copy_from_slice(self.0.means());
            Ok(())
        })
    }

    fn model(&self, py: Python, speaker: usize) -> PyResult<PyGmm> {
        run(py, || self.0.model(speaker).map(PyGmm))
    }

    fn score<'py>(
        &self,
        py: Python<'py>,
        utterances: UtterancesArg,
        top: Option<usize>,
    ) -> PyResult<Object<'py>> {
        let utterances = utterances.view()?;
        let shape = [utterances.count(), self.0.n_speakers()];
        filled(py, &shape, |out| self.0.score(utterances, top, out))
    }

    fn score_trials<'py>(
        &self,
        py: Python<'py>,
        utterances: UtterancesArg,
        trials: TrialsArg,
        top: Option<usize>,
    ) -> PyResult<Object<'py>> {
        let utterances = utterances.view()?;
        let pairs = trials.utterances.into_iter().zip(trials.speakers);
        let trials: Vec<_> =
            pairs.map(|(utterance, speaker)| Trial { utterance, speaker }).collect();
        filled(py, &[trials.len()], |out| self.0.score_trials(utterances, &trials, top, out))
    }
}
