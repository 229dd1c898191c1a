//! Cutting the rows of components in two.

use rand::RngExt;

use super::judge::Judge;
use super::regroup::mixing;
use super::{Draft, Starter};
use crate::base::pieces::cut;
use crate::linalg::{self, difference, row};
use crate::model::Component;
use crate::{Gmm, Layout, Real, Result, Selection, Stats, Structure, parallel, with_rows};

/// A component is a mixture of scales if the logarithms of its rows' squared distances vary this
/// many times as much as a Gaussian's.
const MIXED_SCALES: f64 = 3.0;
/// One Gaussian cut in two gains 0.73 of what the labels cost, and two 7 deviations apart gain twice it.
const CLEAR_MARGIN: f64 = 1.5;
/// Rows that a thread takes at a time.
const CHUNK_ROWS: usize = 1024;
/// Rows on a grid lie exactly on a border, or score alike. Within this much, in nats or in squared
/// units, they count as tied, so that the rounding of their units does not part them.
const TIED: f64 = 1e-7;

/// Where to cut a component's rows.
#[derive(Clone, Copy, PartialEq)]
pub enum Cut {
    /// Through the mean, facing a random row: separates clusters of like size.
    Halve,
    /// The same, but into a core and a shell where the rows differ in scale.
    Natural,
    /// Like `Halve` in the component's own metric: separates long clusters that lie side by side.
    Across,
    /// Midway between the mean and the least likely row: frees a small cluster from a large one.
    Peel,
}

/// How one component's rows are cut.
enum Border {
    /// The rows whose distance from the mean, along the normal, passes the offset.
    Plane { normal: Vec<f64>, offset: f64 },
    /// The rows whose score is below this.
    Shell(f64),
}

/// The two halves of every component: those of component k are 2k and 2k + 1.
pub struct Halves {
    components: Vec<Component>,
    layout: Layout,
}

impl Halves {
    /// How much likelier the rows of component `k` are under their own halves.
    pub fn gain(&self, k: usize) -> f64 {
        let [first, second] = [&self.components[2 * k], &self.components[2 * k + 1]];
        let whole = first.merged(second, self.layout);
        whole.spread(self.layout) - first.spread(self.layout) - second.spread(self.layout)
    }

    /// What the halves gain beyond a wide margin over what their rows' labels and their own noise
    /// cost. It is above zero if they are clearly two clusters.
    pub fn clear_gain(&self, k: usize, judge: &Judge) -> f64 {
        let first = self.components[2 * k].weight;
        let second = self.components[2 * k + 1].weight;
        let price = judge.expected_price(first, false) + judge.expected_price(second, false);
        self.gain(k) - (mixing(first, second) + price) * CLEAR_MARGIN
    }

    pub fn lesser_weight(&self, k: usize) -> f64 {
        self.components[2 * k].weight.min(self.components[2 * k + 1].weight)
    }

    /// The draft in which the `chosen` components are split.
    ///
    /// One half takes its parent's place, and the others follow at the end.
    pub fn apply(&self, draft: &Draft, chosen: &[usize]) -> Result<Draft> {
        let mut components = draft.model.components();
        for &k in chosen {
            components[k].clone_from(&self.components[2 * k]);
            components.push(self.components[2 * k + 1].clone());
        }
        draft.with_children(components, chosen)
    }
}

impl Starter<'_> {
    /// Cuts the rows of every component, and estimates the Gaussian of each half.
    pub(super) fn halves(&mut self, draft: &Draft, how: Cut) -> Result<Halves> {
        let model = &draft.model;
        let (count, d) = model.means().dim();
        self.refill(model)?;
        let mut labels = draft.labels(self.data())?;
        let mut scores = vec![0.0; labels.len()];
        if matches!(how, Cut::Natural | Cut::Peel) {
            let own = Selection::uniform(&labels, 1)?;
            model.component_log_likelihood_selected(self.data().rows, own, &mut scores)?;
        }
        let mut members = vec![Vec::new(); count];
        for (row, &label) in labels.iter().enumerate() {
            members[label as usize].push(row);
        }
        let draws: Vec<f64> = (0..count).map(|_| self.random.random()).collect();
        let border = |k: usize| Ok(self.border(model, k, how, &members[k], &scores, draws[k]));
        let borders = parallel::map(count, 30 * labels.len(), border)?;
        self.relabel(model, &borders, &scores, &mut labels)?;

        // Halves that shared their covariance could not show what the cut gains.
        let layout = model.layout();
        let structure = if layout == Layout::Full { Structure::Full } else { Structure::Diagonal };
        let centres = linalg::stack((0..2 * count).map(|half| model.mean(half / 2)), d);
        let each_row = Selection::uniform(&labels, 1)?;
        let stats = Stats::from_posteriors(layout, &centres, self.data(), each_row, None)?;
        let shell = self.survey.scales.spheres(centres, &structure)?;
        let mut rule = self.rule.clone();
        rule.frozen.clear();
        let (halves, _) = rule.apply(&shell, &stats)?;
        Ok(Halves { components: halves.components(), layout })
    }

    /// `draw` is uniform from 0 to 1.
    fn border(
        &self,
        model: &Gmm,
        k: usize,
        how: Cut,
        members: &[usize],
        scores: &[f64],
        draw: f64,
    ) -> Border {
        let d = model.n_features();
        if how == Cut::Natural
            && let Some(median) = shell(model, k, members.iter().map(|&row| scores[row]).collect())
        {
            return Border::Shell(median - TIED);
        }
        let faced = match how {
            Cut::Peel => {
                let lowest = members.iter().map(|&row| scores[row]).fold(f64::INFINITY, f64::min);
                members.iter().find(|&&row| scores[row] <= lowest + TIED)
            }
            _ => members.get((draw * members.len() as f64) as usize),
        };
        let Some(&faced) = faced else { return Border::Shell(f64::NEG_INFINITY) };
        let towards = difference(&self.data().rows.row(faced), model.mean(k));
        let normal = if how == Cut::Across {
            model.layout().solve(model.covariance(k), &towards)
        } else {
            let units = &self.survey.scales.units;
            towards.iter().zip(units).map(|(length, unit)| length / (unit * unit)).collect()
        };
        let reach = linalg::sum(d, |j| towards[j] * normal[j]);
        let offset = if how == Cut::Peel { 0.5 * reach } else { 0.0 };
        Border::Plane { normal, offset: offset + TIED }
    }

    /// Turns each row's component into its half.
    fn relabel(
        &self,
        model: &Gmm,
        borders: &[Border],
        scores: &[f64],
        labels: &mut [i64],
    ) -> Result<()> {
        let rows = self.data().rows;
        let is_beyond = |index: usize, k: usize| match &borders[k] {
            Border::Shell(median) => scores[index] < *median,
            Border::Plane { normal, offset } => {
                let mean = row(model.means(), k);
                let height = with_rows!(&rows, view => {
                    let values = view.row(index).to_slice().expect("a batch is contiguous");
                    linalg::sum(values.len(), |j| (values[j].wide() - mean[j]) * normal[j])
                });
                height > *offset
            }
        };
        let cycles = rows.count() * rows.width();
        let chunks = cut(0..rows.count(), CHUNK_ROWS).zip(labels.chunks_mut(CHUNK_ROWS));
        parallel::for_each(
            chunks,
            cycles,
            || (),
            |(), (chunk, labels)| {
                for (index, label) in chunk.zip(labels) {
                    *label = 2 * *label + i64::from(is_beyond(index, *label as usize));
                }
                Ok(())
            },
        )
    }
}

/// The median score of component `k`'s rows, if they are a mixture of scales.
fn shell(model: &Gmm, k: usize, mut scores: Vec<f64>) -> Option<f64> {
    if scores.len() < 8 {
        return None;
    }
    let d = model.n_features() as f64;
    let log_determinant =
        model.layout().log_determinant(model.covariance(k), model.n_features())?;
    let peak = model.weights()[k].ln() - 0.5 * (log_determinant + d * std::f64::consts::TAU.ln());
    let mut quartile = |which: usize| {
        let rank = which * scores.len() / 4;
        *scores.select_nth_unstable_by(rank, f64::total_cmp).1
    };
    // Quartiles are 1.35 standard deviations apart, and ln χ² has a variance of about this.
    let deviation = ((peak - quartile(1)) / (peak - quartile(3))).ln() / 1.35;
    let gaussian_variance = 2.0 / d + 2.0 / (d * d);
    (deviation.powi(2) > MIXED_SCALES * gaussian_variance).then(|| quartile(2))
}
