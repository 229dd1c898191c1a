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

use ndarray::{Array2, ArrayView2};

use crate::linalg::{add_scaled, product, row, row_mut, sum};
use crate::model::Regression;
use crate::{Error, Gmm, Layout, Result, Rows, ensure, parallel, vectorised};

/// Entries of one banded system: 8 GiB of float64.
const MAX_BAND: usize = 1 << 30;

/// The taps of a window that are not zero, as (offset, coefficient), and its half-width.
struct Window {
    taps: Vec<(isize, f64)>,
    reach: usize,
}

impl Window {
    /// A window of even length is taken to end with a zero.
    fn new(coefficients: &[f64]) -> Result<Self> {
        let usable = !coefficients.is_empty() && coefficients.iter().all(|c| c.is_finite());
        ensure!(usable, "a window needs one or more coefficients, all finite");
        let reach = coefficients.len() / 2;
        let taps = (-(reach as isize)..).zip(coefficients.iter().copied());
        Ok(Self { taps: taps.filter(|&(_, tap)| tap != 0.0).collect(), reach })
    }
}

/// The frames that are converted, which close ranks over the skipped ones.
struct Frames<'a> {
    windows: Vec<Window>,
    kept: Vec<usize>,
    skipped: &'a [bool],
    components: Vec<i64>,
    /// (frames, windows × target width): each e_τ.
    means: Array2<f64>,
}

/// Writes the static target features of each frame that is not `skipped` to its row of `out`.
pub fn convert(
    model: &Gmm,
    source: Rows,
    windows: &[Vec<f64>],
    skipped: &[bool],
    out: &mut [f64],
) -> Result<()> {
    let windows =
        [vec![1.0]].iter().chain(windows).map(|w| Window::new(w)).collect::<Result<Vec<_>>>()?;
    let width = target_width(model, source.width(), windows.len())?;
    source.check_shape(source.width())?;
    source.check_finite()?;
    let kept: Vec<usize> = (0..source.count()).filter(|&t| !skipped[t]).collect();
    if kept.is_empty() {
        return Ok(());
    }
    let regression = model.regression(&(0..source.width()).collect::<Vec<_>>())?;
    let (components, means) = conditional_means(&regression, source, &kept)?;
    let frames = Frames { windows, kept, skipped, components, means };
    let precisions = precisions(&regression.rest);
    let groups = linked_coordinates(&precisions, width);
    let cycles = frames.kept.len() * width * 200;
    let solved = parallel::map(groups.len(), cycles, |g| frames.solve(&precisions, &groups[g]))?;
    for (group, values) in groups.iter().zip(solved) {
        for (&t, values) in frames.kept.iter().zip(values.chunks_exact(group.len())) {
            ensure!(
                values.iter().all(|v| v.is_finite()),
                "the conversion of frame {t} is too large to represent"
            );
            group.iter().zip(values).for_each(|(&j, &value)| out[t * width + j] = value);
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

/// The most probable component of each kept frame, and the target's mean under it.
fn conditional_means(
    regression: &Regression,
    source: Rows,
    kept: &[usize],
) -> Result<(Vec<i64>, Array2<f64>)> {
    let (chosen, mut components) = (source.select(kept), vec![0; kept.len()]);
    regression
        .given
        .predict(chosen.view(), &mut components)
        .map_err(|error| error.renumbered(|row| kept[row]))?;
    let mut members = vec![Vec::new(); regression.given.n_components()];
    components.iter().enumerate().for_each(|(frame, &k)| members[k as usize].push(frame));
    let mut means = Array2::zeros((kept.len(), regression.rest.n_features()));
    for (k, frames) in members.iter().enumerate() {
        let own = regression.component_means(k, chosen.view(), frames);
        (0..frames.len())
            .for_each(|i| row_mut(&mut means, frames[i]).copy_from_slice(row(&own, i)));
    }
    Ok((components, means))
}

fn precisions(model: &Gmm) -> Vec<Array2<f64>> {
    let (d, factors) = (model.n_features(), &model.gaussians().factors);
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
    for ((i, j), _) in precisions.iter().flat_map(|p| p.indexed_iter()).filter(|(_, p)| **p != 0.0)
    {
        let (from, to) = (labels[i % width], labels[j % width]);
        if from != to {
            labels.iter_mut().filter(|label| **label == from).for_each(|label| *label = to);
        }
    }
    let group = |label| (0..width).filter(|&j| labels[j] == label).collect::<Vec<_>>();
    (0..width).map(group).filter(|group| !group.is_empty()).collect()
}

impl Frames<'_> {
    /// Whether a window at frame τ lies wholly on kept frames.
    fn fits(&self, window: &Window, frame: usize) -> bool {
        let on_skipped = |&(offset, _): &(isize, f64)| {
            self.skipped[self.kept[frame].wrapping_add_signed(offset)]
        };
        frame >= window.reach
            && frame + window.reach < self.kept.len()
            && !window.taps.iter().any(on_skipped)
    }

    /// The trajectory of one group of coordinates, by frame.
    fn solve(&self, precisions: &[Array2<f64>], group: &[usize]) -> Result<Vec<f64>> {
        let (count, g, parts) = (self.kept.len(), group.len(), self.windows.len());
        let width = self.means.ncols() / parts;
        let columns: Vec<usize> =
            (0..parts).flat_map(|a| group.iter().map(move |j| a * width + j)).collect();
        let pick = |p: &Array2<f64>| {
            columns.iter().flat_map(|&i| columns.iter().map(move |&j| p[[i, j]])).collect()
        };
        let precisions: Vec<Vec<f64>> = precisions.iter().map(pick).collect();
        let reach = self.windows.iter().map(|w| w.reach).filter(|reach| 2 * reach < count).max();
        let mut system = Banded::zeros(count * g, (2 * reach.unwrap_or(0) + 1) * g)?;
        let (mut mean, mut fitting) = (vec![0.0; columns.len()], Vec::new());
        vectorised!(_ => for frame in 0..count {
            fitting.clear();
            fitting.extend((0..parts).filter(|&a| self.fits(&self.windows[a], frame)));
            mean.iter_mut().zip(&columns).for_each(|(slot, &j)| *slot = self.means[[frame, j]]);
            let precision = &precisions[self.components[frame] as usize];
            for (&a, &b) in fitting.iter().flat_map(|a| fitting.iter().map(move |b| (a, b))) {
                for i in 0..g {
                    let entries = &precision[(a * g + i) * columns.len() + b * g..][..g];
                    let pull = sum(g, |j| entries[j] * mean[b * g + j]);
                    for &(offset, tap) in &self.windows[a].taps {
                        let at = frame.wrapping_add_signed(offset) * g + i;
                        system.right[at] += tap * pull;
                        for &(other, other_tap) in self.windows[b].taps.iter().filter(|(other, _)| *other >= offset) {
                            let first = if other == offset { i } else { 0 };
                            let start = (other - offset) as usize * g + first - i;
                            add_scaled(&mut system.row(at)[start..], tap * other_tap, &entries[first..]);
                        }
                    }
                }
            }
        });
        system.solve()
    }
}

/// A positive definite system. Row i is stored from its diagonal on, for `width` entries.
struct Banded {
    width: usize,
    entries: Vec<f64>,
    right: Vec<f64>,
}

impl Banded {
    fn zeros(size: usize, width: usize) -> Result<Self> {
        if size.saturating_mul(width) > MAX_BAND {
            return Err(Error::Invalid(format!(
                "the trajectory needs more than {MAX_BAND} matrix entries; convert it in pieces"
            )));
        }
        Ok(Self { width, entries: vec![0.0; size * width], right: vec![0.0; size] })
    }

    #[inline(always)]
    fn row(&mut self, index: usize) -> &mut [f64] {
        &mut self.entries[index * self.width..][..self.width]
    }

    /// Gaussian elimination, which needs no pivoting here.
    fn solve(self) -> Result<Vec<f64>> {
        let Self { width, mut entries, right: mut y } = self;
        for rows in crate::base::pieces::cut(0..y.len(), 4096) {
            vectorised!(_ => for r in rows.clone() {
                let (pivot, below) = entries[r * width..].split_at_mut(width);
                for (i, next) in (1..width).zip(below.chunks_exact_mut(width)) {
                    let factor = pivot[i] / pivot[0];
                    add_scaled(next, -factor, &pivot[i..]);
                    y[r + i] -= factor * y[r];
                }
            });
            parallel::poll_interrupt()?;
        }
        for (r, row) in entries.chunks_exact(width).enumerate().rev() {
            let known = sum((width - 1).min(y.len() - r - 1), |i| row[i + 1] * y[r + i + 1]);
            y[r] = (y[r] - known) / row[0];
        }
        Ok(y)
    }
}
