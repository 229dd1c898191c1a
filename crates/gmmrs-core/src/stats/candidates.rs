//! What truncated EM keeps between passes: a label for each row, and each component's neighbours.

use super::groups::Groups;
use super::neighbours::{Flow, Graph, Neighbour, Shortlist};
use crate::base::pieces::{chunk_rows, cut};
use crate::base::subset::Subset;
use crate::kernel::Scorer;
use crate::simd::STRIP;
use crate::{Gmm, Real, Result, Rows, ensure, in_precision, parallel};

/// A row's best components that an exact pass joins in the graph.
const RANKED: usize = 4;
/// Rows for each component, beyond which an exact pass learns little more about the graph.
const RANKED_ROWS: usize = 256;
/// Components that a row is typically scored under, for planning the work.
pub(super) const TYPICAL_SHORTLIST: f64 = 40.0;
/// Up to so many components, a search would save too little to be worth the rows that it mislabels.
const MOST_UNSEARCHED: usize = 1024;
/// A search for the labels of new rows makes at most so many hops along the graph.
const MOST_HOPS: usize = 8;

/// The components that each row may belong to: its label, and the label's neighbours.
///
/// It takes 4 bytes a row, and 8 more during a pass. See [`Gmm::accumulate_near`].
#[derive(Clone, Debug)]
pub struct Candidates {
    pub(super) labels: Vec<u32>,
    pub(super) graph: Graph,
}

impl Candidates {
    /// Labels the rows and finds the neighbours, by scoring every component.
    pub fn new(model: &Gmm, rows: Rows) -> Result<Self> {
        check_row_count(rows)?;
        let count = rows.count();
        let k = model.n_components();
        let labels = best_components(model, rows)?;

        // Only some rows are ranked, and they are spread out in case the rows are sorted.
        let sample: Vec<usize> = (0..count).step_by(count.div_ceil(RANKED_ROWS * k)).collect();
        let n = RANKED.min(k);
        let mut ranked = vec![0; sample.len() * n];
        model.top_components(rows.select(&sample).view(), n, &mut ranked)?;
        let mut flows = Vec::with_capacity(ranked.len());
        for best in ranked.chunks_exact(n) {
            for (rank, &to) in (0..).zip(best) {
                flows.push(Flow { from: best[0] as u32, to: to as u32, mass: 0.25f32.powi(rank) });
            }
        }
        let mut graph = Graph::unconnected(k);
        graph.renew(model.layout(), &flows)?;
        Ok(Self { labels, graph })
    }

    /// Each row's best component among those that it was last scored under.
    pub fn labels(&self) -> &[u32] {
        &self.labels
    }

    /// The components that share rows with `k`, by falling overlap.
    pub fn neighbours(&self, k: usize) -> &[Neighbour] {
        self.graph.neighbours(k)
    }

    /// Moves on to a model whose component i comes from the old component `parents[i]`.
    ///
    /// That covers splitting, dropping and renumbering. A parent's rows are dealt among its
    /// children, and those of a dropped component go to its closest neighbour.
    pub fn inherit(&mut self, parents: &[usize]) {
        let mut children = vec![Vec::new(); self.graph.components()];
        for (child, &parent) in (0..).zip(parents) {
            children[parent].push(child);
        }
        let heirs_of = |k: usize| {
            let neighbours =
                self.neighbours(k).iter().map(|neighbour| neighbour.component as usize);
            let mut families = std::iter::once(k).chain(neighbours).map(|k| &children[k][..]);
            families.find(|family| !family.is_empty()).unwrap_or(&[0]).iter().cycle()
        };
        let mut heirs: Vec<_> = (0..children.len()).map(heirs_of).collect();
        for label in &mut self.labels {
            *label = *heirs[*label as usize].next().expect("a cycle has no end");
        }
        self.graph = self.graph.inherited(parents, &children);
    }

    /// Forgets the rows from `count` on. The neighbours stay.
    pub fn truncate(&mut self, count: usize) {
        self.labels.truncate(count);
    }

    /// Labels those of `rows` that follow the known ones.
    ///
    /// Under a large model each starts at the best of about 4√K components, and hops to the best
    /// neighbour of its label until that stays the same. Later passes mend most of the misses.
    pub fn extend(&mut self, model: &Gmm, rows: Rows) -> Result<()> {
        check_row_count(rows)?;
        self.check_model(model)?;
        let known = self.labels.len();
        ensure!(known <= rows.count(), "{known} rows are labelled, but there are {}", rows.count());
        if known == rows.count() {
            return Ok(());
        }
        let fresh = rows.slice(known..rows.count());
        let found = if model.n_components() <= MOST_UNSEARCHED {
            best_components(model, fresh)
        } else {
            in_precision!(model.gaussians(), fresh, T => self.search::<T>(model, fresh))
        };
        self.labels.extend(found.map_err(|error| error.renumbered(|row| known + row))?);
        Ok(())
    }

    pub(super) fn check_model(&self, model: &Gmm) -> Result<()> {
        let known = self.graph.components();
        let given = model.n_components();
        ensure!(known == given, "the candidates are of {known} components, not of {given}");
        Ok(())
    }

    fn search<T: Real>(&self, model: &Gmm, rows: Rows) -> Result<Vec<u32>> {
        let mut labels = vec![0; rows.count()];
        let mut unsettled: Vec<u32> = (0..rows.count() as u32).collect();
        let entrances = entrances(model);
        let everyone = Groups::new(&labels, Subset::Listed(&unsettled), &[0]);
        relabel::<T>(model, rows, &everyone, &mut labels, |_, list| {
            list.clear(model.n_components());
            for &k in &entrances {
                list.insert(k);
            }
        })?;
        let tour = self.graph.tour();
        for hop in 1..=MOST_HOPS {
            let groups = Groups::new(&labels, Subset::Listed(&unsettled), &tour);
            let shortlist = |label, list: &mut Shortlist| self.graph.shortlist(label, hop, list);
            unsettled = relabel::<T>(model, rows, &groups, &mut labels, shortlist)?;
            // The pass that follows makes one more hop anyway.
            if unsettled.len() <= rows.count() / 10 {
                break;
            }
        }
        Ok(labels)
    }
}

fn best_components(model: &Gmm, rows: Rows) -> Result<Vec<u32>> {
    let mut labels = vec![0; rows.count()];
    model.predict(rows, &mut labels)?;
    Ok(labels.iter().map(|&label| label as u32).collect())
}

fn check_row_count(rows: Rows) -> Result<()> {
    ensure!(u32::try_from(rows.count()).is_ok(), "candidates are kept for fewer than 2³² rows");
    Ok(())
}

/// The components at which a search starts, spread evenly over the model's weight.
fn entrances(model: &Gmm) -> Vec<u32> {
    let k = model.n_components();
    let spacing = model.weights().iter().sum::<f64>() / (4.0 * (k as f64).sqrt());
    let mut entrances = Vec::new();
    let mut owed = 0.0;
    for (component, weight) in (0..).zip(model.weights()) {
        owed += weight;
        if owed >= spacing {
            entrances.push(component);
            owed %= spacing;
        }
    }
    entrances
}

/// Gives each grouped row the best label on its group's shortlist, and returns those that moved.
fn relabel<T: Real>(
    model: &Gmm,
    rows: Rows,
    groups: &Groups,
    labels: &mut [u32],
    shortlist: impl Fn(usize, &mut Shortlist) + Sync,
) -> Result<Vec<u32>> {
    let count = groups.rows.len();
    let cycles_per_row = TYPICAL_SHORTLIST * model.gaussians().cycles::<T>();
    let chunk = chunk_rows(count, cycles_per_row, 0);
    let mut found = vec![0; count];
    let chunks = cut(0..count, chunk).zip(found.chunks_mut(chunk));
    let cycles = (cycles_per_row * count as f64) as usize;
    let scratch = || (Scorer::<T>::new(model.gaussians(), rows), Shortlist::default());
    parallel::for_each(chunks, cycles, scratch, |(scorer, list), (positions, found)| {
        let mut found = found.iter_mut();
        for (label, members) in groups.within(positions) {
            shortlist(label, list);
            for strip in members.chunks(STRIP) {
                for (slot, label) in scorer.table_among(strip, list)?.best_slots().zip(&mut found) {
                    *label = list[slot as usize];
                }
            }
        }
        Ok(())
    })?;
    let mut moved = Vec::new();
    for (&row, &label) in groups.rows.iter().zip(&found) {
        if std::mem::replace(&mut labels[row as usize], label) != label {
            moved.push(row);
        }
    }
    Ok(moved)
}
