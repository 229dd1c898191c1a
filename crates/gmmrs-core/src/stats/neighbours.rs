//! Which components share rows: a sparse graph, learnt from the posteriors that each pass sees.

use rand::RngExt;

use crate::base::pieces::cut;
use crate::{Layout, Random, Result, parallel, random_stream};

/// The most neighbours that a component keeps. A few broad components need far more than the rest.
const MOST_KEPT: usize = 160;
/// A shortlist tries so many strangers, and one more for each [`KEPT_PER_STRANGER`] neighbours.
const FEWEST_STRANGERS: usize = 4;
const KEPT_PER_STRANGER: usize = 6;
/// Many walks end at a component that is listed already.
const ATTEMPTS_PER_STRANGER: usize = 2;
/// The share of an overlap that is remembered for one more pass.
const MEMORY: f32 = 0.3;
/// A tour follows only so many of a component's closest neighbours.
const TOURED: usize = 4;
/// Components that one thread renews at a time.
const BATCH: usize = 64;

/// A neighbour with less overlap is dropped, which costs the rows about as many nats.
fn least_overlap(layout: Layout) -> f32 {
    match layout {
        Layout::Diagonal => 4e-5,
        // Each neighbour costs far more to score.
        Layout::Full => 3e-4,
    }
}

/// A component that shares rows with another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Neighbour {
    pub component: u32,
    /// The posterior mass that the two components' rows give to each other, as a share of the
    /// weight of the rows of the one whose list this is in.
    pub overlap: f32,
}

/// Posterior mass that rows labelled `from` gave to the component `to`.
#[derive(Clone, Copy)]
pub struct Flow {
    pub from: u32,
    pub to: u32,
    pub mass: f32,
}

/// Distinct components, in the order in which they were inserted.
#[derive(Default)]
pub struct Shortlist {
    components: Vec<u32>,
    is_listed: Vec<bool>,
}

impl std::ops::Deref for Shortlist {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.components
    }
}

impl Shortlist {
    /// Empties the list, for a model of so many components.
    pub fn clear(&mut self, components: usize) {
        for k in self.components.drain(..) {
            self.is_listed[k as usize] = false;
        }
        self.is_listed.resize(components, false);
    }

    pub fn insert(&mut self, k: u32) {
        let was_listed = std::mem::replace(&mut self.is_listed[k as usize], true);
        // Without a branch, so that the next walk can start while this one waits for memory.
        self.components.push(k);
        self.components.truncate(self.components.len() - usize::from(was_listed));
    }
}

/// Each component's neighbours, by falling overlap. None lists itself.
#[derive(Clone, Debug)]
pub struct Graph {
    lists: Vec<Vec<Neighbour>>,
    /// Seeds the choice of strangers, so that each pass tries others.
    renewals: u64,
}

impl Graph {
    pub fn unconnected(components: usize) -> Self {
        Self { lists: vec![Vec::new(); components], renewals: 0 }
    }

    pub fn components(&self) -> usize {
        self.lists.len()
    }

    pub fn neighbours(&self, k: usize) -> &[Neighbour] {
        &self.lists[k]
    }

    /// Sets `shortlist` to what the rows labelled `k` are scored under: `k`, its
    /// neighbours and a few strangers. `round` varies the strangers.
    pub fn shortlist(&self, k: usize, round: usize, shortlist: &mut Shortlist) {
        shortlist.clear(self.components());
        shortlist.insert(k as u32);
        for neighbour in &self.lists[k] {
            shortlist.insert(neighbour.component);
        }
        let strangers = FEWEST_STRANGERS + shortlist.len() / KEPT_PER_STRANGER;
        // The kernels take components two at a time.
        let wanted = (shortlist.len() + strangers).next_multiple_of(2).min(self.components());
        let mut random = random_stream(self.renewals << 32 | k as u64, round);
        // One from anywhere joins a graph that has parted. Neighbours of neighbours are likelier.
        shortlist.insert(random.random_range(0..self.components() as u32));
        for _ in 0..ATTEMPTS_PER_STRANGER * strangers {
            if shortlist.len() >= wanted {
                return;
            }
            let nearby = self.step(k, &mut random).and_then(|next| self.step(next, &mut random));
            shortlist.insert(nearby.unwrap_or(k) as u32);
        }
        for _ in shortlist.len()..wanted {
            shortlist.insert(random.random_range(0..self.components() as u32));
        }
    }

    /// Every component once, with close ones near each other, so that the groups of a chunk use the
    /// same parameters and sums while those are in the cache.
    pub fn tour(&self) -> Vec<u32> {
        let mut tour = Vec::with_capacity(self.components());
        let mut is_listed = vec![false; self.components()];
        let mut pending: Vec<u32> = (0..self.components() as u32).rev().collect();
        while let Some(k) = pending.pop() {
            if !std::mem::replace(&mut is_listed[k as usize], true) {
                tour.push(k);
                let closest = self.lists[k as usize].iter().take(TOURED).rev();
                pending.extend(closest.map(|neighbour| neighbour.component));
            }
        }
        tour
    }

    /// A random neighbour of `k`, more often a close one.
    fn step(&self, k: usize, random: &mut Random) -> Option<usize> {
        let list = &self.lists[k];
        let rank = random.random::<f32>().powi(2) * list.len() as f32;
        list.get(rank as usize).map(|neighbour| neighbour.component as usize)
    }

    /// Ranks the neighbours afresh, given where the posterior mass of a pass went.
    pub fn renew(&mut self, layout: Layout, flows: &[Flow]) -> Result<()> {
        let count = self.components();
        let exchanges = Exchanges::new(count, flows);
        let batches = cut(0..count, BATCH).zip(self.lists.chunks_mut(BATCH));
        let scratch = || Tally::new(count);
        parallel::for_each(batches, 60 * flows.len(), scratch, |tally, (components, lists)| {
            for (k, list) in components.zip(lists) {
                let weight = exchanges.weights[k];
                if weight == 0.0 {
                    continue;
                }
                for old in list.iter() {
                    tally.add(old.component, MEMORY * old.overlap);
                }
                let scale = (1.0 - MEMORY) / weight;
                for seen in exchanges.of(k) {
                    tally.add(seen.component, scale * seen.overlap);
                }
                tally.move_best_into(list, least_overlap(layout));
            }
            Ok(())
        })?;
        self.renewals += 1;
        Ok(())
    }

    /// The graph of a model whose component i comes from `parents[i]`, and so from `children`.
    pub fn inherited(&self, parents: &[usize], children: &[Vec<u32>]) -> Self {
        let list_of = |(child, &parent): (usize, &usize)| {
            let own = Neighbour { component: parent as u32, overlap: 1.0 };
            let mut list = Vec::new();
            for old in std::iter::once(&own).chain(&self.lists[parent]) {
                let heirs = &children[old.component as usize];
                let overlap = old.overlap / heirs.len() as f32;
                // Starting after the child itself keeps even a huge family connected.
                let (earlier, later) =
                    heirs.split_at(heirs.partition_point(|&k| k <= child as u32));
                let others = later.iter().chain(earlier).filter(|&&k| k != child as u32);
                let room = MOST_KEPT - list.len();
                list.extend(others.take(room).map(|&component| Neighbour { component, overlap }));
            }
            list.sort_by(|a, b| b.overlap.total_cmp(&a.overlap));
            list
        };
        Self { lists: parents.iter().enumerate().map(list_of).collect(), renewals: self.renewals }
    }
}

/// The flows into and out of each component, grouped by a counting sort.
struct Exchanges {
    /// The weight of the rows that have each label.
    weights: Vec<f32>,
    starts: Vec<usize>,
    /// The other end of each flow, with its mass as the overlap.
    entries: Vec<Neighbour>,
}

impl Exchanges {
    fn new(components: usize, flows: &[Flow]) -> Self {
        let mut weights = vec![0.0; components];
        let mut starts = vec![0; components + 1];
        for flow in flows {
            weights[flow.from as usize] += flow.mass;
            if flow.from != flow.to {
                starts[flow.from as usize] += 1;
                starts[flow.to as usize] += 1;
            }
        }
        for k in 0..components {
            starts[k + 1] += starts[k];
        }
        let mut entries = vec![Neighbour { component: 0, overlap: 0.0 }; starts[components]];
        for flow in flows.iter().filter(|flow| flow.from != flow.to) {
            for (own, component) in [(flow.from, flow.to), (flow.to, flow.from)] {
                let start = &mut starts[own as usize];
                *start -= 1;
                entries[*start] = Neighbour { component, overlap: flow.mass };
            }
        }
        Self { weights, starts, entries }
    }

    fn of(&self, k: usize) -> &[Neighbour] {
        &self.entries[self.starts[k]..self.starts[k + 1]]
    }
}

/// Adds up overlaps by component, at a cost that follows their number and not K.
struct Tally {
    overlaps: Vec<f32>,
    seen: Vec<u32>,
    keys: Vec<u64>,
}

impl Tally {
    fn new(components: usize) -> Self {
        Self { overlaps: vec![0.0; components], seen: Vec::new(), keys: Vec::new() }
    }

    fn add(&mut self, component: u32, overlap: f32) {
        self.overlaps[component as usize] += overlap;
        self.seen.push(component);
    }

    /// Sets `list` to the components worth keeping, and empties the tally.
    fn move_best_into(&mut self, list: &mut Vec<Neighbour>, least: f32) {
        // The bits of positive floats sort as the floats do, and integers sort faster.
        self.keys.resize(self.seen.len(), 0);
        let mut count = 0;
        for component in self.seen.drain(..) {
            let overlap = std::mem::take(&mut self.overlaps[component as usize]);
            self.keys[count] = u64::from(overlap.to_bits()) << 32 | u64::from(component);
            count += usize::from(overlap >= least);
        }
        let keys = &mut self.keys[..count];
        keys.sort_unstable();
        let unpack = |&key: &u64| Neighbour {
            component: key as u32,
            overlap: f32::from_bits((key >> 32) as u32),
        };
        list.clear();
        list.extend(keys.iter().rev().take(MOST_KEPT).map(unpack));
    }
}
