//! Finding, on the sample, the few pairs of structure and size that deserve a whole fit.
//!
//! For each size, one diagonal and one full fit give every structure of their layout its start. All
//! take a few steps, the better ones take more, and the best go on.

use super::Criterion;
use super::attempt::Attempt;
use super::source::classification_log_likelihood;
use super::start::Effort;
use crate::{Gmm, Layout, Result, Structure, parallel, unless_invalid};

/// The effort for the fits that the others start from.
const BASE_EFFORT: Effort = Effort { starts: 4, patience: 0 };
/// Iterations for all the candidates, and then for so many of the best.
const FIRST_ITERATIONS: usize = 3;
const SECOND_ITERATIONS: usize = 10;
const SEMIFINALISTS: usize = 20;
const FINALISTS: usize = 4;

pub(super) struct Screened {
    pub model: Gmm,
    pub is_finalist: bool,
    /// What the criterion would be on all the rows.
    estimate: f64,
}

/// Every candidate of these sizes that can be fitted, the best first.
pub(super) fn screen(like: Attempt, sizes: &[usize]) -> Result<Vec<Screened>> {
    // The largest go first, so that the threads end together.
    let of_size =
        |index: usize| first_round(Attempt { size: sizes[sizes.len() - 1 - index], ..like });
    let by_size = parallel::map(sizes.len(), usize::MAX, of_size)?;
    let mut all: Vec<Screened> = by_size.into_iter().rev().flatten().collect();
    all.sort_by(|a, b| a.estimate.total_cmp(&b.estimate));

    let semifinalists = SEMIFINALISTS.min(all.len());
    parallel::for_each(
        all[..semifinalists].iter_mut(),
        usize::MAX,
        || (),
        |(), screened| {
            if let Some(better) = improved(like, screened.model.clone(), SECOND_ITERATIONS)? {
                *screened = better;
            }
            Ok(())
        },
    )?;
    all.sort_by(|a, b| a.estimate.total_cmp(&b.estimate));
    for screened in all.iter_mut().take(FINALISTS) {
        screened.is_finalist = true;
    }
    Ok(all)
}

fn first_round(like: Attempt) -> Result<Vec<Screened>> {
    let mut all = Vec::new();
    for (layout, base) in [(Layout::Diagonal, Structure::Diagonal), (Layout::Full, Structure::Full)]
    {
        let is_wanted = |own: &&Structure| own.layout() == layout && is_supported(like, own);
        let structures = like.trainer.structures.iter().filter(is_wanted);
        if structures.clone().next().is_none() {
            continue;
        }
        let explored =
            Attempt { structure: &base, ..like }.starter().explore(like.size, BASE_EFFORT);
        let Some(base) = unless_invalid(explored)? else { continue };
        for structure in structures {
            if let Some(start) = unless_invalid(base.model.with_structure(structure))? {
                all.extend(improved(like, start, FIRST_ITERATIONS)?);
            }
        }
    }
    Ok(all)
}

/// Whether the data has a value for each parameter, or else no diagonal structure to fall back on.
fn is_supported(like: Attempt, structure: &Structure) -> bool {
    let d = like.job.source.n_features();
    let is_diagonal = |structure: &Structure| structure.layout() == Layout::Diagonal;
    let values = like.census.effective_rows() * d as f64;
    is_diagonal(structure)
        || structure.parameters(like.size, d) as f64 <= values
        || !like.trainer.structures.iter().any(is_diagonal)
}

/// The candidate after some more EM, unless that fails for want of a floor.
fn improved(like: Attempt, start: Gmm, iterations: usize) -> Result<Option<Screened>> {
    let structure = start.structure().clone();
    // All the sizes are judged on the batch of the largest.
    let largest = like.trainer.sizes[like.trainer.sizes.len() - 1];
    let mut starter = Attempt { structure: &structure, size: largest, ..like }.starter();
    let Some(draft) = unless_invalid(starter.improve(start.into(), iterations))? else {
        return Ok(None);
    };
    let data = starter.observed();
    let mut log_likelihood = draft.log_likelihood;
    if like.trainer.criterion == Criterion::Icl {
        log_likelihood = classification_log_likelihood(&draft.model, data)? / data.totals().0;
    }
    // A fit gains half a nat for each parameter from the noise of its rows, however many they are.
    let excess = starter.rows_at_work().recip() - like.census.effective_rows().recip();
    log_likelihood -= 0.5 * draft.model.n_parameters() as f64 * excess.max(0.0);
    let estimate = like.bic(&draft.model, log_likelihood);
    Ok(Some(Screened { model: draft.model, is_finalist: false, estimate }))
}
