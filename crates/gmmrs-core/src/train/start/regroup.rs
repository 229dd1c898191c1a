//! Merging components at the least cost in likelihood, given the rows that they share.
//!
//! [`Gmm::merge`] sees only moments, so to it two halves of one cluster look like two clusters.
//! The rows tell them apart: merging components i and j lowers EM's bound on the likelihood by
//!
//! ```text
//! spread(merged) − spread(i) − spread(j) − mixing(w_i, w_j) + Σ_rows mixing(γ_i, γ_j)
//! ```
//!
//! where mixing(a, b) = (a + b) ln (a + b) − a ln a − b ln b. Only neighbours can merge, which
//! keeps the work linear in the number of components.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use ndarray::Axis;

use super::Draft;
use super::judge::Judge;
use crate::base::pieces::cut;
use crate::model::Component;
use crate::stats::Candidates;
use crate::{Data, Gmm, Result, Selection, Structure, parallel};

/// A row links its most probable component with this many runners-up.
const RUNNERS_UP: usize = 2;
/// Where rows have candidates, a component is linked with this many of its neighbours.
const NEIGHBOURS: usize = 4;
/// mixing(1 − γ, γ) / γ is 1.4 for an even split and 3.3 for γ = 0.1.
const MIXING_PER_POSTERIOR: f64 = 2.2;
/// A smaller posterior links nothing.
const LEAST_POSTERIOR: f64 = 1e-4;
/// Rows that a thread takes at a time.
const CHUNK_ROWS: usize = 4096;
/// Costs are compared to this many nats for each row, so that rounding does not order them.
const COST_STEP: f64 = 1e-8;

/// For each component, its neighbours, and the mean of mixing(γ_i, γ_j) over all rows for each.
type Overlaps = Vec<BTreeMap<usize, f64>>;

/// A component, with what merging needs to know of it.
pub struct Group {
    pub component: Component,
    /// The components of the first model that it is made of.
    pub members: Vec<usize>,
    /// Whether any of those was idle.
    is_idle: bool,
    /// Its spread and its price, for each row.
    loss: f64,
    overlaps: BTreeMap<usize, f64>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Edge {
    cost: i64,
    later: usize,
    earlier: usize,
}

struct Graph<'a> {
    structure: &'a Structure,
    judge: &'a Judge,
    /// A merge takes two groups out and appends one.
    groups: Vec<Option<Group>>,
}

/// Merges the cheapest neighbours until `target` components remain. The `fixed` ones stay alone.
pub fn regroup(
    draft: &Draft,
    data: Data,
    judge: &Judge,
    target: usize,
    fixed: &[usize],
) -> Result<Vec<Group>> {
    let model = &draft.model;
    let count = model.n_components();
    let mut overlaps = match &draft.candidates {
        Some(candidates) => overlaps_of_neighbours(model, candidates),
        None => overlaps_in_rows(model, data)?,
    };
    let idle: Vec<usize> = (0..count).filter(|&k| judge.is_idle(model, k)).collect();
    if draft.candidates.is_some() {
        link_to_hosts(model, &idle, &mut overlaps)?;
    }
    // Linking each component to the next lets those that no row chose be merged away too.
    let free: Vec<usize> = (0..count).filter(|k| !fixed.contains(k)).collect();
    for pair in free.windows(2) {
        link(&mut overlaps, pair[0], pair[1], 0.0);
    }
    let mut graph = Graph { structure: model.structure(), judge, groups: Vec::new() };
    for (k, mut overlaps) in overlaps.into_iter().enumerate() {
        overlaps.retain(|other, _| !fixed.contains(other) && !fixed.contains(&k));
        let component = model.component(k);
        let is_idle = idle.binary_search(&k).is_ok();
        let loss = graph.loss(&component, is_idle);
        graph.groups.push(Some(Group { component, members: vec![k], is_idle, loss, overlaps }));
    }

    let cycles = 8 * count * model.layout().factor_cycles(model.n_features());
    let edges = parallel::map(count, cycles, |k| Ok(graph.edges(k)))?;
    let mut cheapest: BinaryHeap<_> = edges.into_iter().flatten().map(Reverse).collect();
    while graph.groups.len() < 2 * count - target {
        let Reverse(edge) = cheapest.pop().expect("the free components are connected");
        if graph.groups[edge.later].is_some() && graph.groups[edge.earlier].is_some() {
            graph.merge(edge.later, edge.earlier);
            cheapest.extend(graph.edges(graph.groups.len() - 1).into_iter().map(Reverse));
            parallel::poll_interrupt()?;
        }
    }
    Ok(graph.groups.into_iter().flatten().collect())
}

impl Graph<'_> {
    fn group(&self, index: usize) -> &Group {
        self.groups[index].as_ref().expect("not merged yet")
    }

    fn loss(&self, component: &Component, may_be_idle: bool) -> f64 {
        component.spread(self.structure.layout())
            + self.judge.expected_price(component.weight, may_be_idle)
    }

    fn merged(&self, first: &Group, second: &Group) -> Component {
        let mut merged = first.component.merged(&second.component, self.structure.layout());
        self.structure.project(&mut merged.covariance, merged.mean.len());
        merged
    }

    /// The costs of merging a group with each earlier neighbour.
    fn edges(&self, later: usize) -> Vec<Edge> {
        let own = self.group(later);
        let edge = |(&earlier, overlap): (&usize, &f64)| {
            let other = self.group(earlier);
            let apart = mixing(own.component.weight, other.component.weight) - overlap;
            let cost = self.loss(&self.merged(own, other), own.is_idle || other.is_idle)
                - own.loss
                - other.loss
                - apart.max(0.0);
            Edge { cost: (cost / COST_STEP) as i64, later, earlier }
        };
        own.overlaps.range(..later).map(edge).collect()
    }

    fn merge(&mut self, i: usize, j: usize) {
        let first = self.groups[i].take().expect("not merged yet");
        let second = self.groups[j].take().expect("not merged yet");
        let new = self.groups.len();
        let mut overlaps = BTreeMap::new();
        for (&neighbour, overlap) in first.overlaps.iter().chain(&second.overlaps) {
            if let Some(group) = &mut self.groups[neighbour] {
                group.overlaps.remove(&i);
                group.overlaps.remove(&j);
                *group.overlaps.entry(new).or_default() += overlap;
                *overlaps.entry(neighbour).or_default() += overlap;
            }
        }
        let component = self.merged(&first, &second);
        let is_idle = first.is_idle || second.is_idle;
        let loss = self.loss(&component, is_idle);
        let members = [first.members, second.members].concat();
        self.groups.push(Some(Group { component, members, is_idle, loss, overlaps }));
    }
}

pub fn mixing(a: f64, b: f64) -> f64 {
    let term = |part: f64| if part > 0.0 { part * ((a + b) / part).ln() } else { 0.0 };
    term(a) + term(b)
}

fn link(overlaps: &mut Overlaps, i: usize, j: usize, overlap: f64) {
    *overlaps[i].entry(j).or_default() += overlap;
    *overlaps[j].entry(i).or_default() += overlap;
}

/// Links components that may share no rows with those that would best take their means.
fn link_to_hosts(model: &Gmm, lonely: &[usize], overlaps: &mut Overlaps) -> Result<()> {
    if lonely.is_empty() {
        return Ok(());
    }
    let means = model.means().select(Axis(0), lonely);
    let ranked = model.n_components().min(1 + NEIGHBOURS);
    let mut best = vec![0; lonely.len() * ranked];
    model.top_components(means.view().into(), ranked, &mut best)?;
    for (&k, hosts) in lonely.iter().zip(best.chunks_exact(ranked)) {
        for &host in hosts.iter().filter(|&&host| host as usize != k) {
            link(overlaps, k, host as usize, 0.0);
        }
    }
    Ok(())
}

fn overlaps_in_rows(model: &Gmm, data: Data) -> Result<Overlaps> {
    let count = data.rows.count();
    let ranked = model.n_components().min(1 + RUNNERS_UP);
    let (total, _) = data.totals();
    let mut best = vec![0; count * ranked];
    let mut posteriors = vec![0.0f64; count * ranked];
    model.top_components(data.rows, ranked, &mut best)?;
    model.posteriors_selected(data.rows, Selection::uniform(&best, ranked)?, &mut posteriors)?;

    let chunks: Vec<_> = cut(0..count, CHUNK_ROWS).collect();
    let of_chunks = parallel::map(chunks.len(), 200 * count, |chunk| {
        let mut sums = BTreeMap::new();
        for row in chunks[chunk].clone() {
            let best = &best[row * ranked..][..ranked];
            let posteriors = &posteriors[row * ranked..][..ranked];
            for (&other, &posterior) in best.iter().zip(posteriors).skip(1) {
                let sum = sums.entry((best[0] as u32, other as u32)).or_insert(0.0);
                if posterior > LEAST_POSTERIOR {
                    *sum += mixing(posteriors[0], posterior) * data.weight(row) / total;
                }
            }
        }
        Ok(sums)
    })?;
    let mut overlaps = vec![BTreeMap::new(); model.n_components()];
    for ((i, j), overlap) in of_chunks.into_iter().flatten() {
        link(&mut overlaps, i as usize, j as usize, overlap);
    }
    Ok(overlaps)
}

/// An estimate that takes no pass over the rows.
fn overlaps_of_neighbours(model: &Gmm, candidates: &Candidates) -> Overlaps {
    let mut overlaps = vec![BTreeMap::new(); model.n_components()];
    for (k, weight) in model.weights().iter().enumerate() {
        let others = candidates.neighbours(k).iter().filter(|n| n.component as usize != k);
        for neighbour in others.take(NEIGHBOURS) {
            let overlap = MIXING_PER_POSTERIOR * weight * f64::from(neighbour.overlap);
            link(&mut overlaps, k, neighbour.component as usize, overlap);
        }
    }
    overlaps
}
