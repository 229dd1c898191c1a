//! One thread's means of scoring rows: the kernels behind one interface, and their scratch space.

use std::ops::Range;

use super::diagonal::Wanted;
use super::exact::Kernels;
use super::gaussians::Gaussians;
use super::need::Need;
use super::route::Route;
use super::screen::Screening;
use super::sieve::{Sifted, Sifting};
use crate::base::pairs::{ByComponent, Pair};
use crate::base::stage::while_fetching;
use crate::base::subset::Subset;
use crate::kernel::holes::{HoleScorer, HoledStrip};
use crate::kernel::precision::Precision;
use crate::kernel::scores::{Lists, Scores, Table};
use crate::kernel::sum::Moments;
use crate::kernel::tuning;
use crate::simd::softmax::log_sum_exp;
use crate::simd::{Buffer, Real, STRIP, first_not_finite, room, zeros};
use crate::{Data, Error, Layout, Result, RowFault, Rows};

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

impl<'a, T: Real> Scorer<'a, T> {
    /// A scorer that finds every score. A `Plan` makes those that find fewer.
    pub fn new(gaussians: &'a Gaussians, rows: Rows<'a>) -> Self {
        Self::on_route(gaussians, rows, Route::dense(gaussians, rows.count()))
    }

    pub fn on_route(gaussians: &'a Gaussians, rows: Rows<'a>, route: Route) -> Self {
        let hole_scorer = |holes| Box::new(HoleScorer::new(gaussians, holes, rows));
        Self {
            route,
            kernels: Kernels::new(gaussians, rows),
            holes: gaussians.holes.as_ref().map(hole_scorer),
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
        self.kernels.set_constants(constants);
        if let Some(holes) = &mut self.holes {
            holes.gives_densities = false;
        }
        self
    }

    /// The scores that the route gives.
    pub fn score(&mut self, range: Range<usize>) -> Result<Scores<'_, T>> {
        let all = self.kernels.rows;
        let next = Subset::from(range.end..all.count().min(range.end + STRIP));
        while_fetching(&all, next, || self.score_on_route(range.into()))
    }

    fn score_on_route(&mut self, rows: Subset) -> Result<Scores<'_, T>> {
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
        lists.set_components(pairs);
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
                let exact = self.screening.found.wanted.len() as f64 / rows.len() as f64;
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
        let found = &self.screening.found;
        let wanted = &found.wanted;
        if !need.lists_estimates {
            self.kernels.score_pairs(rows, wanted, &mut self.lists.values[..wanted.len()]);
            return true;
        }
        let scores = room(&mut self.scores, wanted.len());
        self.kernels.score_pairs(rows, wanted, scores);
        for (&place, &score) in found.places().iter().zip(&*scores) {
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
            by_column: kernels.loaded_columns(),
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
