//! One thread's means of scoring rows: the kernels behind one interface, and their scratch space.

use std::ops::Range;

use super::diagonal::Wanted;
use super::gaussians::Gaussians;
use super::need::Need;
use super::refine::Refiner;
use super::screen::Screening;
use super::sieve::{Sifted, Sifting};
use crate::base::pairs::{ByComponent, Pair};
use crate::base::stage::Stage;
use crate::base::subset::Subset;
use crate::kernel::holes::{HoleScorer, HoledStrip};
use crate::kernel::precision::Precision;
use crate::kernel::scores::{Lists, Scores, Table};
use crate::kernel::{Moments, tuning};
use crate::simd::softmax::log_sum_exp;
use crate::simd::{Buffer, Lanes, Real, STRIP, first_not_finite, room, room_for_lanes, zeros};
use crate::{Data, Error, Layout, Result, RowFault, Rows};

/// The kernel that scores a strip.
#[derive(Clone, Copy, Debug)]
pub enum Route {
    /// Every score, with the rows in the lanes.
    Strips,
    /// Every score, a row at a time.
    Rows,
    /// The needed scores under a diagonal model, found from estimates in 16 bits.
    Screen(Need),
    /// The needed scores under a full model, with the others dropped part of the way through.
    Sieve(Need),
}

impl Route {
    /// The better way to find every score of so many rows.
    pub fn dense(gaussians: &Gaussians, rows: usize) -> Self {
        let many_diagonal = gaussians.layout == Layout::Diagonal && gaussians.count() >= STRIP;
        let few = if many_diagonal { tuning::FEW_ROWS_MANY_DIAGONAL } else { tuning::FEW_ROWS };
        if rows <= few && !gaussians.are_for_holes() { Self::Rows } else { Self::Strips }
    }
}

/// Scores strips of up to 64 rows.
///
/// A row with no finite score is an error, which is how NaN and infinity in the data are found
/// without a pass of their own.
pub struct Scorer<'a, T> {
    route: Route,
    kernels: Kernels<'a, T>,
    /// It stands in for the other kernels if the Gaussians are for rows with holes.
    holes: Option<Box<HoleScorer<'a, T>>>,
    table: Table<T>,
    lists: Lists<T>,
    pairs: Vec<Pair>,
    scores: Buffer<T>,
    groups: ByComponent,
    screening: Screening,
    sifting: Sifting<T>,
}

/// The exact kernels, and the rows in the forms that they read.
struct Kernels<'a, T> {
    gaussians: &'a Gaussians,
    rows: Rows<'a>,
    /// What each component's squared distance is subtracted from.
    constants: &'a [T],
    refiner: Refiner<'a, T>,
    stage: Stage<T>,
    by_column: Buffer<T>,
    by_row: Buffer<T>,
    spare: Buffer<T>,
}

impl<'a, T: Real> Scorer<'a, T> {
    /// A scorer that finds every score. [`super::Plan`] makes those that find fewer.
    pub fn new(gaussians: &'a Gaussians, rows: Rows<'a>) -> Self {
        Self::on_route(gaussians, rows, Route::dense(gaussians, rows.count()))
    }

    pub fn on_route(gaussians: &'a Gaussians, rows: Rows<'a>, route: Route) -> Self {
        let constants = &gaussians.packed().constants;
        let kernels = Kernels {
            gaussians,
            rows,
            constants,
            refiner: Refiner::new(gaussians, rows, constants),
            stage: Stage::default(),
            by_column: zeros(0),
            by_row: zeros(0),
            spare: zeros(0),
        };
        Self {
            route,
            kernels,
            holes: HoleScorer::new(gaussians, rows),
            table: Table::default(),
            lists: Lists::default(),
            pairs: Vec::new(),
            scores: zeros(0),
            groups: ByComponent::default(),
            screening: Screening::default(),
            sifting: Sifting::default(),
        }
    }

    /// Subtracts the squared distances from these in place of ln w − ½ ln det 2πΣ.
    pub fn with_constants(mut self, constants: &'a [T]) -> Self {
        self.kernels.constants = constants;
        self.kernels.refiner = Refiner::new(self.kernels.gaussians, self.kernels.rows, constants);
        if let Some(holes) = &mut self.holes {
            holes.gives_densities = false;
        }
        self
    }

    /// The scores that the route gives.
    pub fn score(&mut self, range: Range<usize>) -> Result<Scores<'_, T>> {
        let rows = Subset::from(range);
        let route = self.route;
        match route {
            Route::Screen(need) if self.screen(rows, need) => {}
            Route::Rows => self.list_all(rows),
            Route::Sieve(need) => {
                self.sift(rows, need);
                return self.finish_table(rows, self.everyone(), need.depth).map(Scores::Table);
            }
            Route::Strips | Route::Screen(_) => {
                return self
                    .table_to_depth(rows, self.everyone(), -f64::NEGLIGIBLE)
                    .map(Scores::Table);
            }
        }
        self.check_lists(rows)?;
        Ok(Scores::Lists(&mut self.lists))
    }

    /// Like [`Self::score`], except that a labelled row of `data` has its own component alone.
    pub fn score_labelled(&mut self, data: Data, range: Range<usize>) -> Result<Scores<'_, T>> {
        let labels = range.clone().map(|row| data.label(row));
        if data.labels().is_none() || labels.clone().all(|label| label.is_none()) {
            return self.score(range);
        }
        let constants = self.kernels.constants;
        let table = self.table(range.clone())?;
        table.pin(labels);
        let Some(lane) = first_not_finite(&table.top[..range.len()]) else {
            return Ok(Scores::Table(table));
        };
        let row = range.start + lane;
        match data.label(row) {
            Some(k) if constants[k] == T::neg_infinity() => {
                let fault = format!(" has label {k}, whose component has no weight");
                Err(Error::Row { row, fault: RowFault::List(fault) })
            }
            _ => Err(data.rows.blame(row, T::NAME)),
        }
    }

    /// [`Self::score_labelled`] and its posteriors, under Gaussians that are for rows with holes.
    pub fn score_holed(
        &mut self,
        data: Data,
        range: Range<usize>,
    ) -> Result<HoledStrip<'_, 'a, T>> {
        self.score_labelled(data, range)?;
        let holes = self.holes.as_mut().expect("Gaussians for holes");
        Ok(HoledStrip::new(holes, self.table.normalise(T::NEGLIGIBLE), data))
    }

    /// What [`HoledStrip::add`] has put off.
    pub fn finish_holed(&mut self, moments: &mut Moments) {
        self.holes.as_mut().expect("Gaussians for holes").finish(moments);
    }

    /// Every score of the rows.
    pub fn table(&mut self, range: Range<usize>) -> Result<&mut Table<T>> {
        self.table_to_depth(range.into(), self.everyone(), f64::INFINITY)
    }

    /// The scores of listed rows under listed components, for a sum or a choice among those.
    pub fn table_among(&mut self, rows: &[u32], components: &[u32]) -> Result<&mut Table<T>> {
        self.table_to_depth(Subset::Listed(rows), Subset::Listed(components), -f64::NEGLIGIBLE)
    }

    /// The scores of `pairs`, which are in order of their rows and count them from the start of
    /// `block`. That may be longer than a strip. Rows without a finite score are left to the caller.
    pub fn lists(
        &mut self,
        block: Range<usize>,
        pairs: &[Pair],
        ends: impl Iterator<Item = usize>,
    ) -> &mut Lists<T> {
        let lists = &mut self.lists;
        lists.clear();
        lists.ends.extend(ends);
        lists.set_components(0, pairs);
        if let Some(holes) = &mut self.holes {
            holes.score_pairs(block, pairs, &mut lists.values);
            lists.find_top();
            return lists;
        }
        let rows = Subset::from(block);
        self.kernels.load_rows(rows);
        if self.kernels.gaussians.layout == Layout::Diagonal {
            self.kernels.score_pairs(rows, pairs, &mut lists.values[..pairs.len()]);
        } else {
            // A full factor is large, so it serves all its rows while it is in the cache.
            self.groups.sort(pairs, self.kernels.gaussians.count());
            self.pairs.clear();
            self.pairs.extend(self.groups.order.iter().map(|&position| pairs[position as usize]));
            let scores = room(&mut self.scores, pairs.len());
            self.kernels.score_pairs(rows, &self.pairs, scores);
            for (&position, &score) in self.groups.order.iter().zip(&*scores) {
                lists.values[position as usize] = score;
            }
        }
        lists.find_top();
        lists
    }

    /// The log-likelihood of each of a few rows, with the least ado: a service's path.
    pub fn log_likelihoods_of_few(&mut self, range: Range<usize>) -> impl Iterator<Item = T> {
        self.kernels.score_rows(range.into(), &mut self.pairs, &mut self.scores).map(log_sum_exp)
    }

    /// The operations that the screen or the sieve takes for these rows.
    pub(super) fn cost_of_short_cut(&mut self, rows: Subset) -> f64 {
        let gaussians = self.kernels.gaussians;
        let route = self.route;
        match route {
            Route::Sieve(need) => self.sift(rows, need),
            Route::Screen(need) if self.screen(rows, need) => {
                let exact = self.screening.wanted.len() as f64 / rows.len() as f64;
                rows.len() as f64
                    * tuning::screen_cost::<T>(gaussians.features(), gaussians.count(), exact)
            }
            _ => f64::INFINITY,
        }
    }

    fn everyone(&self) -> Subset<'static> {
        (0..self.kernels.gaussians.count()).into()
    }

    /// Scores further than `depth` below their row's best may miss the promised accuracy.
    fn table_to_depth(
        &mut self,
        rows: Subset,
        components: Subset,
        depth: f64,
    ) -> Result<&mut Table<T>> {
        let table = self.table.start(rows.len(), components.len());
        if let Some(holes) = &mut self.holes {
            self.table.top = holes.score_strip(rows.get(0)..rows.get(0) + rows.len(), table)?;
            return Ok(&mut self.table);
        }
        let kernels = &mut self.kernels;
        if matches!((self.route, components), (Route::Rows, Subset::Run { .. })) {
            for (lane, scores) in
                kernels.score_rows(rows, &mut self.pairs, &mut self.scores).enumerate()
            {
                for (lanes, &score) in table.iter_mut().zip(scores) {
                    lanes[lane] = score;
                }
            }
        } else if *kernels.gaussians.precision() == Precision::Uncentred {
            kernels.load_rows(rows);
            for (k, scores) in components.iter().zip(table) {
                self.pairs.clear();
                self.pairs
                    .extend((0..rows.len() as u32).map(|row| Pair { row, component: k as u32 }));
                kernels.score_pairs(rows, &self.pairs, &mut scores[..rows.len()]);
            }
        } else {
            kernels.load_columns(rows);
            kernels.score_strip(rows, components, table);
        }
        self.finish_table(rows, components, depth)
    }

    fn finish_table(
        &mut self,
        rows: Subset,
        components: Subset,
        depth: f64,
    ) -> Result<&mut Table<T>> {
        self.table.find_top();
        let (table, top) = self.table.values_and_top();
        if self.kernels.refiner.mend_cancelled(rows, components, table, top, depth) {
            self.table.find_top();
        }
        self.kernels.check(rows, &self.table.top[..rows.len()])?;
        Ok(&mut self.table)
    }

    fn check_lists(&mut self, rows: Subset) -> Result<()> {
        self.lists.find_top();
        self.kernels.check(rows, self.lists.top())
    }

    /// Lists every component for each row.
    fn list_all(&mut self, rows: Subset) {
        let count = self.kernels.gaussians.count();
        let lists = &mut self.lists;
        lists.clear();
        lists.make_room(rows.len() * count);
        for scores in self.kernels.score_rows(rows, &mut self.pairs, &mut self.scores) {
            let span = lists.entries()..lists.entries() + count;
            lists.values[span.clone()].copy_from_slice(scores);
            for (k, slot) in lists.components[span.clone()].iter_mut().enumerate() {
                *slot = k as u32;
            }
            lists.ends.push(span.end);
        }
    }

    /// Lists the needed scores, unless the screen cannot take this model or these rows.
    fn screen(&mut self, rows: Subset, need: Need) -> bool {
        let Some(screen) = self.kernels.gaussians.screen() else { return false };
        self.kernels.load_rows(rows);
        if !screen.list(self.kernels.loaded_rows(rows), need, &mut self.screening, &mut self.lists)
        {
            return false;
        }
        let Screening { wanted, places, .. } = &self.screening;
        if !need.lists_estimates {
            self.kernels.score_pairs(rows, wanted, &mut self.lists.values[..wanted.len()]);
            return true;
        }
        let scores = room(&mut self.scores, wanted.len());
        self.kernels.score_pairs(rows, wanted, scores);
        for (&place, &score) in places.iter().zip(&*scores) {
            self.lists.values[place as usize] = score;
        }
        true
    }

    /// Fills the table by way of the sieve, and returns the operations that it took.
    fn sift(&mut self, rows: Subset, need: Need) -> f64 {
        let kernels = &mut self.kernels;
        let gaussians = kernels.gaussians;
        let table = self.table.start(rows.len(), gaussians.count());
        kernels.load_columns(rows);
        kernels.load_rows(rows);
        // Their partial sums cannot be trusted.
        let delicate: Vec<u32> =
            gaussians.delicate::<T>().iter().map(|own| own.component as u32).collect();
        let everyone = (0..table.len()).into();
        let strip = Sifted {
            by_column: kernels.by_column.as_chunks().0,
            by_row: kernels.loaded_rows(rows),
            wanted: Wanted { rows: rows.len(), components: everyone, constants: kernels.constants },
            skipped: &delicate,
            depth: need.depth,
        };
        let cost = gaussians.sieve().sift(gaussians.pair_kernel(), strip, &mut self.sifting, table);
        for &k in &delicate {
            kernels.score_strip(rows, Subset::Listed(&[k]), &mut table[k as usize..]);
        }
        cost + rows.len() as f64
            * tuning::dense_cost::<T>(Layout::Full, gaussians.features(), delicate.len())
    }
}

impl<T: Real> Kernels<'_, T> {
    fn load_columns(&mut self, rows: Subset) {
        let strip = room_for_lanes(&mut self.by_column, self.gaussians.features());
        self.stage.load_strip(&self.rows, rows, &self.gaussians.packed().centre, strip);
    }

    fn load_rows(&mut self, rows: Subset) {
        let centre = &self.gaussians.packed().centre;
        let out = room(&mut self.by_row, rows.len() * centre.len());
        self.stage.load_padded(&self.rows, rows, centre, out);
    }

    fn loaded_rows(&self, rows: Subset) -> &[T] {
        &self.by_row[..rows.len() * crate::simd::padded::<T>(self.gaussians.features())]
    }

    /// Scores rows whose columns have been loaded.
    fn score_strip(&mut self, rows: Subset, components: Subset, table: &mut [Lanes<T>]) {
        let wanted = Wanted { rows: rows.len(), components, constants: self.constants };
        let strip = self.by_column.as_chunks().0;
        self.gaussians.strip_kernel().score(strip, wanted, &mut self.spare, table);
        self.refiner.mend_delicate(rows, components, table);
    }

    /// Scores pairs whose rows have been loaded.
    fn score_pairs(&mut self, rows: Subset, pairs: &[Pair], scores: &mut [T]) {
        self.gaussians.pair_kernel().score(&self.by_row, pairs, self.constants, scores);
        self.refiner.mend_pairs(rows, pairs, scores);
    }

    /// The scores of each of a few rows under every component.
    fn score_rows<'s>(
        &mut self,
        rows: Subset,
        pairs: &mut Vec<Pair>,
        scores: &'s mut Buffer<T>,
    ) -> impl Iterator<Item = &'s [T]> + use<'s, T> {
        let gaussians = self.gaussians;
        let count = gaussians.count();
        let by_component =
            gaussians.layout == Layout::Diagonal && *gaussians.precision() != Precision::Uncentred;
        let stride = if by_component { count.next_multiple_of(STRIP) } else { count };
        let scores = room(scores, rows.len() * stride);
        self.load_rows(rows);
        if by_component {
            gaussians.few_kernel().score(self.loaded_rows(rows), self.constants, scores);
            for (row, scores) in rows.iter().zip(scores.chunks_exact_mut(stride)) {
                self.refiner.mend_row(row, &mut scores[..count]);
            }
        } else {
            pairs.clear();
            for row in 0..rows.len() as u32 {
                pairs.extend((0..count as u32).map(|component| Pair { row, component }));
            }
            self.score_pairs(rows, pairs, scores);
        }
        scores.chunks_exact(stride).map(move |scores| &scores[..count])
    }

    /// Fails, naming the cause, unless the best score of each row is finite.
    fn check(&self, rows: Subset, top: &[T]) -> Result<()> {
        match crate::vectorised!(_ => first_not_finite(top)) {
            Some(position) => Err(self.rows.blame(rows.get(position), T::NAME)),
            None => Ok(()),
        }
    }
}
