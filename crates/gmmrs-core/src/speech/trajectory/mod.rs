//! Trajectory conversion (Toda, Black and Tokuda, 2007), with one component for each frame.
//!
//! The model is of joint [source, target] features, each a static part and then one part for each
//! dynamic window. With e_τ and P_τ the conditional mean and precision of frame τ's target, and
//! G_τ the map from the static trajectory y to that frame's features, the most likely y solves
//!
//! ```text
//! (Σ_τ G_τᵀ P_τ G_τ) y = Σ_τ G_τᵀ P_τ e_τ
//! ```
//!
//! The system is banded, so the time is linear in the number of frames.

mod banded;
mod frames;

use ndarray::{Array2, ArrayView2};

use crate::linalg::{product, row};
use crate::{Gmm, Layout, Result, Rows, ensure, parallel};
use frames::{Frames, Window};

/// A rough cost of solving for one value, which says whether threads are worth waking.
const VALUE_CYCLES: usize = 200;

/// Writes the static target features of each frame that is not `skipped` to its row of `out`.
pub fn convert(
    model: &Gmm,
    source: Rows,
    windows: &[Vec<f64>],
    skipped: &[bool],
    out: &mut [f64],
) -> Result<()> {
    let mut all_windows = vec![Window::new(&[1.0])?];
    for coefficients in windows {
        all_windows.push(Window::new(coefficients)?);
    }
    let width = target_width(model, source.width(), all_windows.len())?;
    source.check_shape(source.width())?;
    source.check_finite()?;
    if !skipped.contains(&false) {
        return Ok(());
    }
    let source_columns: Vec<usize> = (0..source.width()).collect();
    let regression = model.regression(&source_columns)?;
    let frames = Frames::new(&regression, source, all_windows, skipped)?;
    let precisions = precisions(&regression.rest);
    let groups = linked_coordinates(&precisions, width);
    let cycles = VALUE_CYCLES * frames.kept.len() * width;
    let solved = parallel::map(groups.len(), cycles, |g| frames.solve(&precisions, &groups[g]))?;
    for (group, trajectory) in groups.iter().zip(solved) {
        for (&t, values) in frames.kept.iter().zip(trajectory.chunks_exact(group.len())) {
            for (&j, &value) in group.iter().zip(values) {
                ensure!(value.is_finite(), "the conversion of frame {t} is too large to represent");
                out[t * width + j] = value;
            }
        }
    }
    Ok(())
}

/// The static width of the target, given the whole width of the source. `parts` counts the static one.
pub fn target_width(model: &Gmm, source: usize, parts: usize) -> Result<usize> {
    let d = model.n_features();
    ensure!(
        0 < source && source < d && source.is_multiple_of(parts) && d.is_multiple_of(parts),
        "the model's {d} columns are not a source of {source} and a target, each in {parts} equal parts"
    );
    Ok((d - source) / parts)
}

fn precisions(model: &Gmm) -> Vec<Array2<f64>> {
    let d = model.n_features();
    let factors = &model.gaussians().factors;
    let precision = |k| match model.layout() {
        Layout::Diagonal => Array2::from_diag(&factors.row(k).mapv(|w| 2.0 * w * w)),
        Layout::Full => {
            let factor = ArrayView2::from_shape((d, d), row(factors, k)).expect("full layout");
            product(factor.t(), factor) * 2.0
        }
    };
    (0..model.n_components()).map(precision).collect()
}

/// Groups of static coordinates that no precision links, and that are therefore solved apart.
fn linked_coordinates(precisions: &[Array2<f64>], width: usize) -> Vec<Vec<usize>> {
    let mut labels: Vec<usize> = (0..width).collect();
    for ((i, j), &entry) in precisions.iter().flat_map(|precision| precision.indexed_iter()) {
        let from = labels[i % width];
        let to = labels[j % width];
        if entry == 0.0 || from == to {
            continue;
        }
        for label in labels.iter_mut().filter(|label| **label == from) {
            *label = to;
        }
    }
    let mut groups = vec![Vec::new(); width];
    for (coordinate, &label) in labels.iter().enumerate() {
        groups[label].push(coordinate);
    }
    groups.retain(|group| !group.is_empty());
    groups
}
