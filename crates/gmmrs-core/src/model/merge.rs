//! Shrinking a model by merging the pairs of components that lose the least likelihood.

use super::{Component, Gmm};
use crate::{Layout, Result, ensure, parallel};

/// The table of pair costs takes 1 GiB at this size.
const MAX_MERGED: usize = 1 << 14;

impl Component {
    /// The Gaussian with the total weight, mean and covariance of the two together.
    pub fn merged(&self, other: &Self, layout: Layout) -> Self {
        let mut merged = self.clone();
        self.merge_into(other, layout, &mut merged);
        merged
    }

    fn merge_into(&self, other: &Self, layout: Layout, out: &mut Self) {
        out.weight = self.weight + other.weight;
        let share = if out.weight > 0.0 { other.weight / out.weight } else { 0.5 };
        for ((slot, own), theirs) in
            out.covariance.iter_mut().zip(&self.covariance).zip(&other.covariance)
        {
            *slot = (1.0 - share) * own + share * theirs;
        }
        // The mean's space holds the gap between the means until the covariance has used it.
        out.mean.iter_mut().zip(&self.mean).zip(&other.mean).for_each(|((gap, a), b)| *gap = b - a);
        layout.add_outer(&mut out.covariance, share * (1.0 - share), &out.mean, &out.mean);
        out.mean.iter_mut().zip(&self.mean).for_each(|(gap, own)| *gap = own + share * *gap);
    }

    /// ½ w ln det Σ. A merge loses the rise in this, in log-likelihood per row.
    pub fn spread(&self, layout: Layout) -> f64 {
        let log_determinant = layout.log_determinant(&self.covariance, self.mean.len());
        log_determinant.map_or(f64::INFINITY, |value| 0.5 * self.weight * value)
    }
}

/// Components with their spreads, of which merging leaves fewer and fewer.
pub struct Merger {
    layout: Layout,
    components: Vec<Option<(Component, f64)>>,
}

impl Merger {
    pub fn new(layout: Layout, components: Vec<Component>) -> Self {
        let with_spread =
            |component: Component| Some((component.clone(), component.spread(layout)));
        Self { layout, components: components.into_iter().map(with_spread).collect() }
    }

    /// The cost of merging component `i` with each of `others`: infinite for those that are gone.
    pub fn costs(&self, i: usize, others: std::ops::Range<usize>) -> Vec<f64> {
        let (own, own_spread) = self.components[i].as_ref().expect("still present");
        let mut merged = own.clone();
        let cost = |other: &Option<(Component, f64)>| {
            other.as_ref().map_or(f64::INFINITY, |(other, other_spread)| {
                own.merge_into(other, self.layout, &mut merged);
                // Capped, so that a pair which is present always beats one that is gone.
                (merged.spread(self.layout) - own_spread - other_spread).min(f64::MAX)
            })
        };
        self.components[others].iter().map(cost).collect()
    }
}

/// The least value and its first position.
fn least(values: impl Iterator<Item = f64>) -> (f64, usize) {
    values
        .enumerate()
        .fold((f64::INFINITY, 0), |best, (i, v)| if v < best.0 { (v, i) } else { best })
}

impl Gmm {
    /// Merges the cheapest pair until `target` components remain.
    ///
    /// The result of a merge takes the higher index. Pair costs are kept between steps, so the
    /// whole takes about K² of them.
    pub fn merge(&self, target: usize) -> Result<Self> {
        let (layout, k) = (self.layout(), self.n_components());
        ensure!((1..=k).contains(&target), "cannot merge {k} components into {target}");
        if target == k {
            return Ok(self.clone());
        }
        if target == 1 {
            let whole = self.components().into_iter().reduce(|sum, next| sum.merged(&next, layout));
            let whole = Component { weight: 1.0, ..whole.expect("a model has components") };
            return Self::constrained(self.structure().clone(), vec![whole]);
        }
        ensure!(k <= MAX_MERGED, "merging takes at most {MAX_MERGED} components, not {k}");
        let mut merger = Merger::new(layout, self.components());
        let cycles = layout.factor_cycles(self.n_features()) / 2;
        // costs[i][j] for j < i, and the least of each row.
        let mut costs = parallel::map(k, k * k * cycles, |i| Ok(merger.costs(i, 0..i)))?;
        let mut cheapest: Vec<_> = costs.iter().map(|row| least(row.iter().copied())).collect();
        for left in (target..k).rev() {
            let high = least(cheapest.iter().map(|row| row.0)).1;
            let low = cheapest[high].1;
            let [(kept, _), (gone, _)] =
                [high, low].map(|i| merger.components[i].take().expect("finite cost"));
            let merged = kept.merged(&gone, layout);
            merger.components[high] = Some((merged.clone(), merged.spread(layout)));
            let pieces: Vec<_> = crate::base::pieces::cut(0..k, k.div_ceil(16)).collect();
            let fresh = parallel::map(pieces.len(), left * cycles, |i| {
                Ok(merger.costs(high, pieces[i].clone()))
            })?
            .concat();
            costs[high].copy_from_slice(&fresh[..high]);
            (costs[low], cheapest[low]) = (Vec::new(), (f64::INFINITY, 0));
            for i in (low + 1..k).filter(|&i| merger.components[i].is_some()) {
                costs[i][low] = f64::INFINITY;
                if i > high {
                    costs[i][high] = fresh[i];
                }
                if i == high
                    || [low, high].contains(&cheapest[i].1)
                    || (i > high && fresh[i] <= cheapest[i].0)
                {
                    cheapest[i] = least(costs[i].iter().copied());
                }
            }
            parallel::poll_interrupt()?;
        }
        let remaining = merger.components.into_iter().flatten().map(|(component, _)| component);
        Self::constrained(self.structure().clone(), remaining.collect())
    }
}
