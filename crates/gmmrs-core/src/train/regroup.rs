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

use crate::kernel::cut;
use crate::model::Component;
use crate::{Data, Gmm, Layout, Result, Selection, Structure, parallel};

/// A row links its most probable component with this many runners-up.
const RUNNERS_UP: usize = 2;
/// About the most that one row gains in one direction when a variance collapses onto its floor.
pub const COLLAPSE_GAIN: f64 = 10.0;

/// How much likelihood a component of so many rows gains by fitting their noise.
///
/// It is AICc's term: the number of parameters for many rows, and far more for a few.
pub fn optimism(structure: &Structure, d: usize, rows: f64) -> f64 {
    let parameters = (structure.parameters(2, d) - structure.parameters(1, d)) as f64;
    let spare = rows - rows_needed(structure, d) as f64;
    let collapsed = COLLAPSE_GAIN * rows * d as f64;
    if spare > 0.0 { collapsed.min(parameters * rows / spare) } else { collapsed }
}

/// With no more rows than this, the inverse of a sample covariance has no finite mean.
pub fn rows_needed(structure: &Structure, d: usize) -> usize {
    if structure.layout() == Layout::Full && !structure.is_tied() { d + 2 } else { 3 }
}

fn mixing(a: f64, b: f64) -> f64 {
    let term = |part: f64| if part > 0.0 { part * ((a + b) / part).ln() } else { 0.0 };
    term(a) + term(b)
}

/// A component, with what merging needs to know of it.
struct Node {
    component: Component,
    /// Its spread and its optimism, per row.
    loss: f64,
    /// The components of the first model that it is made of.
    members: Vec<usize>,
    /// For each neighbour, the mean of mixing(γ_i, γ_j) over all rows.
    overlaps: BTreeMap<usize, f64>,
}

struct Graph<'a> {
    structure: &'a Structure,
    rows: f64,
    /// A merge takes two nodes out and appends one.
    nodes: Vec<Option<Node>>,
}

impl Graph<'_> {
    fn node(&self, index: usize) -> &Node {
        self.nodes[index].as_ref().expect("not merged yet")
    }

    fn loss(&self, component: &Component) -> f64 {
        let optimism = optimism(self.structure, component.mean.len(), component.weight * self.rows);
        component.spread(self.structure.layout()) + optimism / self.rows
    }

    fn merged(&self, a: &Node, b: &Node) -> Component {
        let mut merged = a.component.merged(&b.component, self.structure.layout());
        self.structure.project(&mut merged.covariance, merged.mean.len());
        merged
    }

    /// The costs of merging node `i` with each earlier neighbour, in a form that sorts.
    fn edges(&self, i: usize) -> Vec<Reverse<(i64, usize, usize)>> {
        let own = self.node(i);
        let edge = |(&j, overlap): (&usize, &f64)| {
            let other = self.node(j);
            let apart = mixing(own.component.weight, other.component.weight) - overlap;
            let cost = self.loss(&self.merged(own, other)) - own.loss - other.loss - apart.max(0.0);
            Reverse(((cost * self.rows * 1e3) as i64, i, j))
        };
        own.overlaps.range(..i).map(edge).collect()
    }

    fn merge(&mut self, i: usize, j: usize) {
        let [a, b] = [i, j].map(|index| self.nodes[index].take().expect("not merged yet"));
        let (component, new) = (self.merged(&a, &b), self.nodes.len());
        let mut overlaps = BTreeMap::new();
        for (&neighbour, overlap) in a.overlaps.iter().chain(&b.overlaps) {
            if let Some(node) = &mut self.nodes[neighbour] {
                node.overlaps.retain(|&index, _| index != i && index != j);
                *node.overlaps.entry(new).or_default() += overlap;
                *overlaps.entry(neighbour).or_default() += overlap;
            }
        }
        let (loss, members) = (self.loss(&component), [a.members, b.members].concat());
        self.nodes.push(Some(Node { component, loss, members, overlaps }));
    }
}

/// For each component, its neighbours and its overlap with each.
fn overlaps(model: &Gmm, data: Data) -> Result<Vec<BTreeMap<usize, f64>>> {
    let (count, k) = (data.rows.count(), model.n_components());
    let (n, total) = (k.min(1 + RUNNERS_UP), data.totals().0);
    let (mut best, mut shares) = (vec![0; count * n], vec![0.0f64; count * n]);
    model.top_components(data.rows, n, &mut best)?;
    model.posteriors_selected(data.rows, Selection::uniform(&best, n)?, &mut shares)?;
    let pieces: Vec<_> = cut(0..count, 4096).collect();
    let partial = parallel::map(pieces.len(), 200 * count, |piece| {
        let mut sums = BTreeMap::new();
        for row in pieces[piece].clone() {
            let (best, shares) = (&best[row * n..][..n], &shares[row * n..][..n]);
            for (&other, &share) in best.iter().zip(shares).skip(1) {
                let overlap = if share > 1e-4 { mixing(shares[0], share) } else { 0.0 };
                *sums.entry((best[0] as u32, other as u32)).or_insert(0.0) +=
                    overlap * data.weight(row) / total;
            }
        }
        Ok(sums)
    })?;
    let mut overlaps = vec![BTreeMap::new(); k];
    for ((i, j), overlap) in partial.into_iter().flatten() {
        *overlaps[i as usize].entry(j as usize).or_default() += overlap;
        *overlaps[j as usize].entry(i as usize).or_default() += overlap;
    }
    Ok(overlaps)
}

/// Merges the cheapest neighbours until `target` components remain, and says what each is made of.
pub fn regroup(model: &Gmm, data: Data, target: usize) -> Result<(Gmm, Vec<Vec<usize>>)> {
    let (structure, k) = (model.structure(), model.n_components());
    let mut graph = Graph { structure, rows: data.rows.count() as f64, nodes: Vec::new() };
    for (i, overlaps) in overlaps(model, data)?.into_iter().enumerate() {
        let component = model.component(i);
        let loss = graph.loss(&component);
        graph.nodes.push(Some(Node { component, loss, members: vec![i], overlaps }));
    }
    // Linking each component to the next lets those that no row chose be merged away too.
    for (i, j) in (1..k).flat_map(|i| [(i, i - 1), (i - 1, i)]) {
        graph.nodes[i].as_mut().expect("not merged yet").overlaps.entry(j).or_default();
    }
    let cycles = 8 * k * model.layout().factor_cycles(model.n_features());
    let mut cheapest = BinaryHeap::from(parallel::map(k, cycles, |i| Ok(graph.edges(i)))?.concat());
    while graph.nodes.len() < 2 * k - target {
        let Reverse((_, i, j)) = cheapest.pop().expect("the graph is connected");
        if graph.nodes[i].is_some() && graph.nodes[j].is_some() {
            graph.merge(i, j);
            cheapest.extend(graph.edges(graph.nodes.len() - 1));
            parallel::poll_interrupt()?;
        }
    }
    let (components, members) =
        graph.nodes.into_iter().flatten().map(|node| (node.component, node.members)).unzip();
    Ok((Gmm::constrained(structure.clone(), components)?, members))
}
