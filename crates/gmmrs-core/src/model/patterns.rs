//! Rows with holes, grouped by which cells they lack.
//!
//! A pattern that many rows share has a model of its own, the marginal of a [`Regression`], and
//! takes the ordinary kernels, as complete rows do. The other rows go to the kernels for holes.

use super::{Gmm, Regression};
use crate::base::pieces::{cut, even_size};
use crate::{Data, Error, Layout, Real, Result, RowFault, Rows, parallel, unless_invalid};
use crate::{OwnedData, with_rows};

/// Rows are grouped within blocks of about this many cells, which bounds what grouping costs.
const BLOCK_CELLS: usize = 1 << 19;
/// A group is copied in pieces of about this many cells, which stay in the second-level cache.
const PIECE_CELLS: usize = 1 << 16;
/// A sorting key holds a row's place in its block in this many bits.
const ROW_BITS: u32 = 16;
const MOST_BLOCK_ROWS: usize = 1 << ROW_BITS;
/// However wide the rows, a pattern must be able to recur.
const LEAST_BLOCK_ROWS: usize = 1 << 11;
/// The cycles that a separate pass costs before its first row.
const PASS_CYCLES: f64 = 30_000.0;
/// So many rows are searched for a hole before a pass that would fail at the first.
const FIRST_ROWS: usize = 64;

/// Some rows of a block, and the model that scores them.
pub struct Part<'a> {
    pub model: &'a Gmm,
    pub data: Data<'a>,
    /// If the rows share their holes, `model` and `data` have only the given columns of this.
    pub regression: Option<&'a Regression>,
    /// Where the rows are in their block, unless they are the whole of it.
    pub places: Option<&'a [usize]>,
}

enum Holes {
    None,
    Shared(Box<Regression>),
    Scattered,
}

struct Group {
    holes: Holes,
    /// `None` for all the rows in order.
    rows: Option<Vec<usize>>,
}

impl Gmm {
    /// Calls one of the scoring methods, which writes equally many values for each row of `data`,
    /// in a way that allows for holes if the data does.
    pub fn score_each<O: Copy + Default + Send>(
        &self,
        data: Data,
        out: &mut [O],
        method: impl Fn(&Gmm, Rows, &mut [O]) -> Result<()> + Sync,
    ) -> Result<()> {
        if let Some(outcome) = unless_holes(data, |data| method(self, data.rows, out)) {
            return outcome;
        }
        self.fill_by_pattern(data, out, |part, out| method(part.model, part.data.rows, out))
    }

    /// [`Self::log_likelihood`] through [`Self::score_each`]. A row with no cells scores just 0.
    pub fn log_likelihood_of_each<O: Real>(&self, data: Data, out: &mut [O]) -> Result<()> {
        self.score_each(data, out, |model, rows, out| {
            model.log_likelihood(rows, out)?;
            if model.gaussians().are_for_holes() {
                for row in rows.empty_rows() {
                    out[row] = O::zero();
                }
            }
            Ok(())
        })
    }

    /// Calls a method that scores listed components, likewise.
    pub fn score_listed(
        &self,
        data: Data,
        mut method: impl FnMut(&Gmm) -> Result<()>,
    ) -> Result<()> {
        unless_holes(data, |_| method(self)).unwrap_or_else(|| {
            method(self.for_holes()).map_err(|error| data.rows.reblame_beside_holes(error))
        })
    }

    pub(super) fn total_by_pattern(&self, data: Data) -> Result<f64> {
        let mut total = 0.0;
        let of_part = |part: &Part| part.model.total_log_likelihood(part.data);
        self.sum_by_pattern(data, of_part, |sum| total += sum)?;
        Ok(total)
    }

    /// Lets `fill` write equally many values for each row of each part.
    pub(super) fn fill_by_pattern<O: Copy + Default + Send>(
        &self,
        data: Data,
        out: &mut [O],
        fill: impl Fn(&Part, &mut [O]) -> Result<()> + Sync,
    ) -> Result<()> {
        data.rows.check_shape(self.n_features())?;
        let width = out.len() / data.rows.count();
        let (block_rows, cycles) = self.plan_blocks(data);
        let blocks = cut(0..data.rows.count(), block_rows).zip(out.chunks_mut(block_rows * width));
        parallel::for_each(blocks, cycles, Vec::new, |values, (block, out)| {
            self.for_each_part(data.slice(block.clone()), block.start, |part| {
                let Some(places) = part.places else { return fill(&part, out) };
                values.resize(places.len() * width, O::default());
                fill(&part, values)?;
                for (&place, values) in places.iter().zip(values.chunks_exact(width)) {
                    out[place * width..][..width].copy_from_slice(values);
                }
                Ok(())
            })
        })
    }

    /// Passes `add` the `value` of each part, in a fixed order. Rows with no cells have no weight.
    pub(crate) fn sum_by_pattern<R: Send>(
        &self,
        data: Data,
        value: impl Fn(&Part) -> Result<R> + Sync,
        mut add: impl FnMut(R) + Send,
    ) -> Result<()> {
        data.rows.check_shape(self.n_features())?;
        let count = data.rows.count();
        let (block_rows, cycles) = self.plan_blocks(data);
        let of_block = |(): &mut (), index: usize| {
            let start = index * block_rows;
            let block = data.slice(start..count.min(start + block_rows));
            let weights = block.counted_weights();
            let mut values = Vec::new();
            self.for_each_part(block.reweighted(weights.as_deref()), start, |part| {
                values.push(value(&part)?);
                Ok(())
            })?;
            Ok(values)
        };
        let add_all = |values: Vec<R>| {
            for value in values {
                add(value);
            }
        };
        parallel::in_order(count.div_ceil(block_rows), cycles, || (), of_block, add_all)
    }

    /// The rows in a block, and the cycles to claim for the job.
    fn plan_blocks(&self, data: Data) -> (usize, usize) {
        let block_rows = (BLOCK_CELLS / self.n_features()).clamp(LEAST_BLOCK_ROWS, MOST_BLOCK_ROWS);
        // A few blocks take turns, and leave the threads to the passes within them.
        let many = data.rows.count() >= 4 * parallel::num_threads() * block_rows;
        (block_rows, if many { usize::MAX } else { 0 })
    }

    /// `block` starts at `first_row` of the data.
    fn for_each_part(
        &self,
        block: Data,
        first_row: usize,
        mut work: impl FnMut(Part) -> Result<()>,
    ) -> Result<()> {
        let block = block.with_missing(false);
        let piece_rows = (PIECE_CELLS / self.n_features()).max(LEAST_BLOCK_ROWS);
        for Group { holes, rows } in self.groups(block.rows)? {
            let pieces: Vec<Option<&[usize]>> = match &rows {
                Some(rows) => rows.chunks(even_size(rows.len(), piece_rows)).map(Some).collect(),
                None => vec![None],
            };
            for places in pieces {
                self.with_part(block, &holes, places, &mut work).map_err(|error| {
                    let error = error.renumbered(|row| places.map_or(row, |places| places[row]));
                    block.rows.reblame_beside_holes(error).renumbered(|row| first_row + row)
                })?;
                parallel::poll_interrupt()?;
            }
        }
        Ok(())
    }

    fn with_part(
        &self,
        block: Data,
        holes: &Holes,
        places: Option<&[usize]>,
        work: impl FnOnce(Part) -> Result<()>,
    ) -> Result<()> {
        let copy = places.map(|places| block.select(places));
        let data = copy.as_ref().map_or(block, OwnedData::view);
        match holes {
            Holes::None => work(Part { model: self, data, regression: None, places }),
            Holes::Scattered => {
                work(Part { model: self.for_holes(), data, regression: None, places })
            }
            Holes::Shared(regression) => {
                let given = data.rows.select_columns(&regression.given_columns);
                let mut data = data;
                data.rows = given.view();
                work(Part { model: &regression.given, data, regression: Some(regression), places })
            }
        }
    }

    fn groups(&self, rows: Rows) -> Result<Vec<Group>> {
        if self.layout() == Layout::Diagonal && !self.pays_to_separate(rows.count(), 0) {
            // The order of the rows means nothing to the diagonal kernels.
            return Ok(vec![Group { holes: Holes::Scattered, rows: None }]);
        }
        let mut groups = Vec::new();
        let mut scattered = Vec::new();
        for run in sorted_keys(rows).chunk_by(|a, b| a.pattern() == b.pattern()) {
            let members = run.iter().map(|key| key.row());
            let holes = run[0].holes();
            if holes < self.n_features() && self.pays_to_separate(run.len(), holes) {
                let members: Vec<usize> = members.clone().collect();
                if let Some(holes) = self.shared_holes(rows, &members)? {
                    let is_all = members.len() == rows.count();
                    groups.push(Group { holes, rows: (!is_all).then_some(members) });
                    continue;
                }
            }
            scattered.extend(members);
        }
        if !scattered.is_empty() {
            groups.push(Group { holes: Holes::Scattered, rows: Some(scattered) });
        }
        Ok(groups)
    }

    /// How to score rows that have one key, unless their patterns differ or have no model.
    fn shared_holes(&self, rows: Rows, members: &[usize]) -> Result<Option<Holes>> {
        let d = self.n_features();
        let is_hole = |row: usize, j: usize| rows.get(row, j).is_nan();
        let given: Vec<usize> = (0..d).filter(|&j| !is_hole(members[0], j)).collect();
        if given.len() == d {
            return Ok(Some(Holes::None));
        }
        // For wide rows, a key is only a hash.
        let is_alike = |&row: &usize| (0..d).all(|j| is_hole(row, j) == is_hole(members[0], j));
        if d > Key::PATTERN_BITS && !members.iter().all(is_alike) {
            return Ok(None);
        }
        let regression = unless_invalid(self.regression(&given))?;
        Ok(regression.map(|regression| Holes::Shared(Box::new(regression))))
    }

    /// Whether the ordinary kernels save more on these rows than a pass of their own costs.
    fn pays_to_separate(&self, rows: usize, holes: usize) -> bool {
        let (k, d) = self.means().dim();
        let ordinary = k as f64 * self.gaussians().cycles::<f64>();
        // Rough counts of cycles. Full rows are sorted and copied either way.
        let saving = match self.layout() {
            Layout::Diagonal => 0.5 * ordinary - (100 + 6 * d) as f64,
            Layout::Full => {
                let per_group = 100 + d * (d / 4 + 3) + holes * (2 * d + holes * holes);
                (k.div_ceil(8) * per_group) as f64 - ordinary
            }
        };
        let own_model = if holes > 0 { 4 * k * self.layout().factor_cycles(d) } else { 0 };
        rows as f64 * saving > PASS_CYCLES + own_model as f64
    }
}

/// The outcome of a pass that knows no holes, or `None` if the data may have holes and does.
///
/// So data without any gives the same bits, in the same time, whether or not it may have them.
pub(crate) fn unless_holes<R>(
    data: Data,
    pass: impl FnOnce(Data) -> Result<R>,
) -> Option<Result<R>> {
    if !data.missing() {
        return Some(pass(data));
    }
    if data.slice(0..data.rows.count().min(FIRST_ROWS)).has_holes() {
        return None;
    }
    match pass(data.with_missing(false)) {
        Err(Error::Row { fault: RowFault::NotFinite { value, .. }, .. }) if value.is_nan() => None,
        outcome => Some(outcome),
    }
}

/// From the highest bit down: a row's number of holes, its pattern or a hash of that, and the row.
///
/// In this order, equal patterns meet, and the kernels' loops over holes seldom change length.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key(u64);

impl Key {
    const COUNT_BITS: u32 = 12;
    const PATTERN_BITS: usize = (64 - Self::COUNT_BITS - ROW_BITS) as usize;
    const MOST_HOLES: u64 = (1 << Self::COUNT_BITS) - 1;

    #[inline(always)]
    fn new<T: Real>(row: usize, values: &[T]) -> Self {
        let mut holes = 0;
        let mut pattern = 0u64;
        for piece in values.chunks(Self::PATTERN_BITS) {
            let mut bits = 0;
            for (j, value) in piece.iter().enumerate() {
                bits |= u64::from(value.is_nan()) << j;
            }
            holes += u64::from(bits.count_ones());
            // Fibonacci hashing of the earlier pieces.
            pattern =
                pattern.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - Self::PATTERN_BITS) ^ bits;
        }
        let holes = holes.min(Self::MOST_HOLES);
        Self((holes << Self::PATTERN_BITS | pattern) << ROW_BITS | row as u64)
    }

    fn pattern(self) -> u64 {
        self.0 >> ROW_BITS
    }

    fn row(self) -> usize {
        (self.0 % (1 << ROW_BITS)) as usize
    }

    fn holes(self) -> usize {
        (self.0 >> (64 - Self::COUNT_BITS)) as usize
    }
}

fn sorted_keys(rows: Rows) -> Vec<Key> {
    let mut keys = Vec::with_capacity(rows.count());
    with_rows!(rows, view => {
        let view = view.as_standard_layout();
        let values = view.as_slice().expect("standard layout");
        crate::vectorised!(_ => for (row, values) in values.chunks_exact(rows.width()).enumerate() {
            keys.push(Key::new(row, values));
        });
    });
    keys.sort_unstable();
    keys
}
