//! What each frame says about the trajectory, and the equations that follow.

use ndarray::Array2;

use super::banded::Banded;
use crate::linalg::{add_scaled, row, row_mut, sum};
use crate::model::Regression;
use crate::{Result, Rows, ensure, vectorised};

pub struct Window {
    /// Those that are not zero.
    taps: Vec<Tap>,
    half_width: usize,
}

#[derive(Clone, Copy)]
struct Tap {
    offset: isize,
    coefficient: f64,
}

impl Window {
    /// A window of even length is taken to end with a zero.
    pub fn new(coefficients: &[f64]) -> Result<Self> {
        let usable = !coefficients.is_empty() && coefficients.iter().all(|c| c.is_finite());
        ensure!(usable, "a window needs one or more coefficients, all finite");
        let half_width = coefficients.len() / 2;
        let mut taps = Vec::new();
        for (offset, &coefficient) in (-(half_width as isize)..).zip(coefficients) {
            if coefficient != 0.0 {
                taps.push(Tap { offset, coefficient });
            }
        }
        Ok(Self { taps, half_width })
    }
}

/// The frames that are converted, which close ranks over the skipped ones.
pub struct Frames<'a> {
    /// The static part's comes first.
    windows: Vec<Window>,
    pub kept: Vec<usize>,
    skipped: &'a [bool],
    /// The most probable one for each kept frame.
    components: Vec<i64>,
    /// (kept frames, windows × target width): each e_τ.
    means: Array2<f64>,
}

/// One frame's Gaussian over a group of `size` coordinates, window after window.
struct Target<'a> {
    frame: usize,
    size: usize,
    mean: &'a [f64],
    precision: &'a [f64],
}

impl<'a> Frames<'a> {
    pub fn new(
        regression: &Regression,
        source: Rows,
        windows: Vec<Window>,
        skipped: &'a [bool],
    ) -> Result<Self> {
        let kept: Vec<usize> = (0..source.count()).filter(|&t| !skipped[t]).collect();
        let chosen = source.select(&kept);
        let mut components = vec![0; kept.len()];
        let predicted = regression.given.predict(chosen.view(), &mut components);
        predicted.map_err(|error| error.renumbered(|row| kept[row]))?;

        let mut members = vec![Vec::new(); regression.given.n_components()];
        for (frame, &k) in components.iter().enumerate() {
            members[k as usize].push(frame);
        }
        let mut means = Array2::zeros((kept.len(), regression.rest.n_features()));
        for (k, frames) in members.iter().enumerate() {
            let own = regression.component_means(k, chosen.view(), frames);
            for (place, &frame) in frames.iter().enumerate() {
                row_mut(&mut means, frame).copy_from_slice(row(&own, place));
            }
        }
        Ok(Self { windows, kept, skipped, components, means })
    }

    /// The trajectory of one group of coordinates, by frame.
    pub fn solve(&self, precisions: &[Array2<f64>], group: &[usize]) -> Result<Vec<f64>> {
        let count = self.kept.len();
        let size = group.len();
        let columns = self.columns_of(group);
        let precisions: Vec<_> = precisions.iter().map(|all| submatrix(all, &columns)).collect();
        let half_widths = self.windows.iter().map(|window| window.half_width);
        let widest = half_widths.filter(|half_width| 2 * half_width < count).max().unwrap_or(0);
        let mut system = Banded::zeros(count * size, (2 * widest + 1) * size)?;
        let mut mean = vec![0.0; columns.len()];
        let mut fitting = Vec::new();
        vectorised!(_ => for frame in 0..count {
            for (value, &column) in mean.iter_mut().zip(&columns) {
                *value = self.means[[frame, column]];
            }
            let precision = &precisions[self.components[frame] as usize];
            let target = Target { frame, size, mean: &mean, precision };
            fitting.clear();
            fitting.extend((0..self.windows.len()).filter(|&a| self.fits(&self.windows[a], frame)));
            for &a in &fitting {
                for &b in &fitting {
                    self.add_block(&target, a, b, &mut system);
                }
            }
        });
        system.solve()
    }

    /// The target's columns for some static coordinates, window after window.
    fn columns_of(&self, group: &[usize]) -> Vec<usize> {
        let width = self.means.ncols() / self.windows.len();
        let of_window = |window: usize| group.iter().map(move |j| window * width + j);
        (0..self.windows.len()).flat_map(of_window).collect()
    }

    /// Whether a window at a kept frame lies wholly on kept frames.
    fn fits(&self, window: &Window, frame: usize) -> bool {
        let is_inside = frame >= window.half_width && frame + window.half_width < self.kept.len();
        let is_skipped = |tap: &Tap| self.skipped[self.kept[frame].wrapping_add_signed(tap.offset)];
        is_inside && !window.taps.iter().any(is_skipped)
    }

    /// Adds the terms of the precision's block for windows `a` and `b` to both sides.
    #[inline(always)]
    fn add_block(&self, target: &Target, a: usize, b: usize, system: &mut Banded) {
        let Target { frame, size, mean, precision } = *target;
        for i in 0..size {
            let entries = &precision[(a * size + i) * mean.len() + b * size..][..size];
            let pull = sum(size, |j| entries[j] * mean[b * size + j]);
            for tap in &self.windows[a].taps {
                let equation = frame.wrapping_add_signed(tap.offset) * size + i;
                system.right[equation] += tap.coefficient * pull;
                // Only the upper triangle is stored.
                for other in self.windows[b].taps.iter().filter(|other| other.offset >= tap.offset)
                {
                    let first = if other.offset == tap.offset { i } else { 0 };
                    let start = (other.offset - tap.offset) as usize * size + first - i;
                    let scale = tap.coefficient * other.coefficient;
                    add_scaled(&mut system.row(equation)[start..], scale, &entries[first..]);
                }
            }
        }
    }
}

fn submatrix(matrix: &Array2<f64>, indices: &[usize]) -> Vec<f64> {
    let row = |&i: &usize| indices.iter().map(move |&j| matrix[[i, j]]);
    indices.iter().flat_map(row).collect()
}
