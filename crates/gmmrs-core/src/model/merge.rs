//! Shrinking a model by merging the pairs of components that lose the least likelihood.

use std::ops::Range;

use super::{Component, Gmm};
use crate::base::pieces::cut;
use crate::{Layout, Result, ensure, parallel};

/// The table of pair costs takes 1 GiB at this size.
const MAX_MERGED: usize = 1 << 14;
/// The pieces in which threads share the costs of one merged component.
const ROW_PIECES: usize = 16;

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
        let covariances = self.covariance.iter().zip(&other.covariance);
        for (slot, (own, theirs)) in out.covariance.iter_mut().zip(covariances) {
            *slot = (1.0 - share) * own + share * theirs;
        }
        // The mean's space holds the gap between the means until the covariance has used it.
        for (gap, (own, theirs)) in out.mean.iter_mut().zip(self.mean.iter().zip(&other.mean)) {
            *gap = theirs - own;
        }
        layout.add_outer(&mut out.covariance, share * (1.0 - share), &out.mean, &out.mean);
        for (gap, own) in out.mean.iter_mut().zip(&self.mean) {
            *gap = own + share * *gap;
        }
    }

    /// ½ w ln det Σ. A merge loses the rise in this, in log-likelihood per row.
    pub fn spread(&self, layout: Layout) -> f64 {
        let log_determinant = layout.log_determinant(&self.covariance, self.mean.len());
        log_determinant.map_or(f64::INFINITY, |value| 0.5 * self.weight * value)
    }
}

struct Member {
    component: Component,
    spread: f64,
}

impl Member {
    fn new(component: Component, layout: Layout) -> Self {
        Self { spread: component.spread(layout), component }
    }
}

/// Components with their spreads, of which merging leaves fewer and fewer.
struct Merger {
    layout: Layout,
    members: Vec<Option<Member>>,
}

impl Merger {
    fn new(layout: Layout, components: Vec<Component>) -> Self {
        let members = components.into_iter().map(|each| Some(Member::new(each, layout))).collect();
        Self { layout, members }
    }

    /// The cost of merging component `i` with each of `others`: infinite for those that are gone.
    fn costs(&self, i: usize, others: Range<usize>) -> Vec<f64> {
        let own = self.members[i].as_ref().expect("still present");
        let mut merged = own.component.clone();
        let cost = |other: &Option<Member>| {
            let Some(other) = other else { return f64::INFINITY };
            own.component.merge_into(&other.component, self.layout, &mut merged);
            // Capped, so that a pair which is present always beats one that is gone.
            (merged.spread(self.layout) - own.spread - other.spread).min(f64::MAX)
        };
        self.members[others].iter().map(cost).collect()
    }

    fn merge(&mut self, pair: Pair) {
        let kept = self.members[pair.high].take().expect("a finite cost");
        let gone = self.members[pair.low].take().expect("a finite cost");
        let merged = kept.component.merged(&gone.component, self.layout);
        self.members[pair.high] = Some(Member::new(merged, self.layout));
    }
}

#[derive(Clone, Copy)]
struct Pair {
    high: usize,
    low: usize,
}

/// The least of some costs, and its first position.
#[derive(Clone, Copy)]
struct Least {
    cost: f64,
    position: usize,
}

impl Least {
    fn of(costs: impl IntoIterator<Item = f64>) -> Self {
        let mut least = Self { cost: f64::INFINITY, position: 0 };
        for (position, cost) in costs.into_iter().enumerate() {
            if cost < least.cost {
                least = Self { cost, position };
            }
        }
        least
    }
}

/// The cost of merging each component with each earlier one. The row of one that is gone is empty.
struct CostTable {
    rows: Vec<Vec<f64>>,
    least: Vec<Least>,
}

impl CostTable {
    fn new(rows: Vec<Vec<f64>>) -> Self {
        Self { least: rows.iter().map(|row| Least::of(row.iter().copied())).collect(), rows }
    }

    fn cheapest(&self) -> Pair {
        let high = Least::of(self.least.iter().map(|least| least.cost)).position;
        Pair { high, low: self.least[high].position }
    }

    /// Records a merge, given the `fresh` cost of merging its result with every component.
    fn update(&mut self, Pair { high, low }: Pair, fresh: &[f64]) {
        self.rows[high].copy_from_slice(&fresh[..high]);
        self.rows[low] = Vec::new();
        self.least[low] = Least::of([]);
        for (i, (row, least)) in self.rows.iter_mut().zip(&mut self.least).enumerate().skip(low + 1)
        {
            if row.is_empty() {
                continue;
            }
            row[low] = f64::INFINITY;
            let mut is_stale = i == high || least.position == low;
            if i > high {
                row[high] = fresh[i];
                is_stale |= least.position == high || fresh[i] <= least.cost;
            }
            if is_stale {
                *least = Least::of(row.iter().copied());
            }
        }
    }
}

impl Gmm {
    /// Merges the cheapest pair until `target` components remain.
    ///
    /// The result of a merge takes the higher index. Pair costs are kept between steps, so the
    /// whole takes about K² of them.
    pub fn merge(&self, target: usize) -> Result<Self> {
        let layout = self.layout();
        let k = self.n_components();
        ensure!((1..=k).contains(&target), "cannot merge {k} components into {target}");
        if target == k {
            return Ok(self.clone());
        }
        self.check_room()?;
        if target == 1 {
            let whole = self.components().into_iter().reduce(|sum, next| sum.merged(&next, layout));
            let whole = Component { weight: 1.0, ..whole.expect("a model has components") };
            return Self::constrained(self.structure().clone(), vec![whole]);
        }
        ensure!(k <= MAX_MERGED, "merging takes at most {MAX_MERGED} components, not {k}");
        let mut merger = Merger::new(layout, self.components());
        let pair_cycles = layout.factor_cycles(self.n_features()) / 2;
        let rows = parallel::map(k, k * k * pair_cycles, |i| Ok(merger.costs(i, 0..i)))?;
        let mut table = CostTable::new(rows);
        let pieces: Vec<_> = cut(0..k, k.div_ceil(ROW_PIECES)).collect();
        for left in (target..k).rev() {
            let pair = table.cheapest();
            merger.merge(pair);
            let costs_in = |piece: usize| Ok(merger.costs(pair.high, pieces[piece].clone()));
            let fresh = parallel::map(pieces.len(), left * pair_cycles, costs_in)?;
            table.update(pair, &fresh.concat());
            parallel::poll_interrupt()?;
        }
        let remaining = merger.members.into_iter().flatten().map(|member| member.component);
        Self::constrained(self.structure().clone(), remaining.collect())
    }
}
