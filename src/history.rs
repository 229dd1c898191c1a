//! A fit's history as the dicts that `gmmrs.History` is made from.

use std::collections::BTreeMap;

use gmmrs_core::estimate::Report;
use gmmrs_core::train::{Entry, History};
use pyo3::prelude::*;

use crate::estimate::{Repairs, repairs};

/// The fields of a `gmmrs.Candidate`.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct Candidate {
    covariance: String,
    n_components: usize,
    bic: f64,
    icl: Option<f64>,
}

/// The fields of a `gmmrs.History` that the core fills.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct HistoryFields {
    start_log_likelihood: Option<f64>,
    log_likelihood: Vec<f64>,
    valid_log_likelihood: Vec<f64>,
    lower_bound: Vec<f64>,
    occupancy: Vec<f64>,
    converged: bool,
    repairs: Repairs,
    moves: usize,
    restart: usize,
    n_rows: f64,
    n_distinct_rows: Option<usize>,
    bic: Vec<(usize, f64)>,
    candidates: Vec<Candidate>,
}

impl From<History> for HistoryFields {
    fn from(history: History) -> Self {
        let mut bic = BTreeMap::new();
        for entry in &history.table {
            let least = bic.entry(entry.n_components).or_insert(entry.bic);
            *least = entry.bic.min(*least);
        }
        let candidate = |Entry { covariance, n_components, bic, icl }| Candidate {
            covariance,
            n_components,
            bic,
            icl,
        };
        Self {
            start_log_likelihood: history.start_log_likelihood,
            log_likelihood: history.log_likelihood,
            valid_log_likelihood: history.valid_log_likelihood,
            lower_bound: history.lower_bound,
            occupancy: history.occupancy,
            converged: history.converged,
            repairs: Repairs { reseeded: history.reseeded, ..repairs(history.report) },
            moves: history.moves,
            restart: history.restart,
            n_rows: history.rows,
            n_distinct_rows: history.distinct_rows,
            bic: bic.into_iter().collect(),
            candidates: history.table.into_iter().map(candidate).collect(),
        }
    }
}

/// For a fit that goes on, which makes its own table of candidates.
impl From<HistoryFields> for History {
    fn from(fields: HistoryFields) -> Self {
        let Repairs { starved, removed, floored, shrunk, reseeded } = fields.repairs;
        Self {
            start_log_likelihood: fields.start_log_likelihood,
            log_likelihood: fields.log_likelihood,
            valid_log_likelihood: fields.valid_log_likelihood,
            lower_bound: fields.lower_bound,
            occupancy: fields.occupancy,
            converged: fields.converged,
            report: Report { starved, removed, floored, shrunk, ..Report::default() },
            moves: fields.moves,
            reseeded,
            restart: fields.restart,
            rows: fields.n_rows,
            distinct_rows: fields.n_distinct_rows,
            table: Vec::new(),
        }
    }
}
