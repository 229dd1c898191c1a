//! One thread's means of scoring rows: the choice of kernel, and its scratch space.

use std::ops::Range;

use super::diagonal::Wanted;
use super::gaussians::Gaussians;
use super::pairs::{ByComponent, Pair};
use super::precision::Precision;
use super::screen::{self, Need, Screen, affordable_pairs};
use super::softmax::{maximum, pin};
use super::transpose::Stage;
use crate::base::subset::Subset;
use crate::simd::{Buffer, Lanes, Real, STRIP, zeros};
use crate::{Data, Error, Layout, Result, RowFault, Rows};

pub struct Scorer<'a, T> {
    gaussians: &'a Gaussians,
    rows: Rows<'a>,
    /// What each component's squared distance is subtracted from.
    pub constants: &'a [T],
    stage: Stage<T>,
    strips: Buffer<T>,
    padded: Buffer<T>,
    screening: screen::Scratch,
    pairs: Vec<Pair>,
    scores: Vec<T>,
    groups: ByComponent,
}

impl<'a, T: Real> Scorer<'a, T> {
    pub fn new(gaussians: &'a Gaussians, rows: Rows<'a>) -> Self {
        Self {
            gaussians,
            rows,
            constants: &gaussians.packed().constants,
            stage: Stage::default(),
            strips: zeros(0),
            padded: zeros(0),
            screening: Default::default(),
            pairs: Vec::new(),
            scores: Vec::new(),
            groups: ByComponent::default(),
        }
    }

    /// Scores up to 64 rows into `table`, one entry a component, and returns each row's best score.
    ///
    /// With a `need`, the scores that it does not ask for may be estimates. A row with no finite
    /// score is an error, which is how NaN and infinity in the data are found without a pass of
    /// their own.
    pub fn score_strip(
        &mut self,
        range: Range<usize>,
        need: Option<Need>,
        table: &mut [Lanes<T>],
    ) -> Result<Lanes<T>> {
        let gaussians = self.gaussians;
        let top = if gaussians.are_few(self.rows.count())
            || gaussians.precision == Precision::Uncentred
        {
            for (lane, scores) in self.score_rows(range.clone()).enumerate() {
                table.iter_mut().zip(scores).for_each(|(lanes, score)| lanes[lane] = *score);
            }
            maximum(table, range.len())
        } else {
            self.load_strip(range.clone().into());
            let screened = need.and_then(|need| {
                self.score_screened(
                    Screen::if_it_pays::<T>(gaussians, self.rows.count(), need)?,
                    need,
                    range.clone(),
                    table,
                )
            });
            screened.unwrap_or_else(|| self.score_densely(range.clone(), table))
        };
        check_scores(&self.rows, range.start, &top[..range.len()])?;
        Ok(top)
    }

    /// Scores a strip for a sum over components, in which a labelled row has its own alone.
    pub fn score_for_sum(
        &mut self,
        data: Data,
        range: Range<usize>,
        table: &mut [Lanes<T>],
    ) -> Result<Lanes<T>> {
        let labels = range.clone().map(|row| data.label(row));
        if data.labels().is_none() || labels.clone().all(|label| label.is_none()) {
            return self.score_strip(range, Some(Need::sum::<T>()), table);
        }
        let mut top = self.score_strip(range.clone(), None, table)?;
        pin(table, labels, &mut top);
        let Some(lane) = first_not_finite(&top[..range.len()]) else { return Ok(top) };
        let row = range.start + lane;
        match data.label(row) {
            Some(k) if self.constants[k] == T::neg_infinity() => {
                let fault =
                    RowFault::List(format!(" has label {k}, whose component has no weight"));
                Err(Error::Row { row, fault })
            }
            _ => Err(self.rows.blame(row, T::NAME)),
        }
    }

    /// Like [`Self::score_strip`], for listed rows under listed components.
    pub fn score_among(
        &mut self,
        rows: Subset,
        components: &[u32],
        table: &mut [Lanes<T>],
    ) -> Result<Lanes<T>> {
        let gaussians = self.gaussians;
        if gaussians.precision == Precision::Uncentred {
            self.pairs.clear();
            for &component in components {
                self.pairs.extend((0..rows.len() as u32).map(|row| Pair { row, component }));
            }
            self.score_own_pairs(rows);
            for (lanes, scores) in table.iter_mut().zip(self.scores.chunks_exact(rows.len())) {
                lanes[..rows.len()].copy_from_slice(scores);
            }
        } else {
            self.load_strip(rows);
            let (strip, spare) = self.strips.as_chunks_mut().0.split_at_mut(gaussians.features());
            let wanted = Wanted { rows: rows.len(), components: Subset::Listed(components) };
            gaussians.strip_kernel().score(strip, spare, wanted, self.constants, table);
            let delicate = gaussians.delicate::<T>();
            for (&k, scores) in components.iter().zip(table.iter_mut()) {
                if let Ok(found) = delicate.binary_search_by_key(&(k as usize), |entry| entry.0) {
                    for (row, score) in rows.iter().zip(scores) {
                        gaussians.refine(&self.rows, row, delicate[found], self.constants, score);
                    }
                }
            }
        }
        let top = maximum(table, rows.len());
        if let Some(lane) = first_not_finite(&top[..rows.len()]) {
            return Err(self.rows.blame(rows.get(lane), T::NAME));
        }
        Ok(top)
    }

    fn score_densely(&mut self, range: Range<usize>, table: &mut [Lanes<T>]) -> Lanes<T> {
        let gaussians = self.gaussians;
        let (strip, spare) = self.strips.as_chunks_mut().0.split_at_mut(gaussians.features());
        let wanted = Wanted { rows: STRIP, components: (0..table.len()).into() };
        gaussians.strip_kernel().score(strip, spare, wanted, self.constants, table);
        for &(k, reach) in gaussians.delicate::<T>() {
            let scores = table[k].iter_mut().zip(range.clone());
            scores.for_each(|(score, row)| {
                gaussians.refine(&self.rows, row, (k, reach), self.constants, score)
            });
        }
        maximum(table, range.len())
    }

    /// Gives `None` if the screen would leave too many scores to compute one by one.
    fn score_screened(
        &mut self,
        screen: &Screen,
        need: Need,
        range: Range<usize>,
        table: &mut [Lanes<T>],
    ) -> Option<Lanes<T>> {
        let strip = (&self.strips.as_chunks().0[..self.gaussians.features()], range.len());
        let most = (2.0 * affordable_pairs::<T>(self.gaussians)) as usize * STRIP;
        screen
            .estimate(strip, (need, most), &mut self.screening, table, &mut self.pairs)
            .then_some(())?;
        self.score_own_pairs(range.clone().into());
        let mut top = [T::neg_infinity(); STRIP];
        for (pair, &score) in self.pairs.iter().zip(&self.scores) {
            let lane = pair.row as usize % STRIP;
            table[pair.component as usize][lane] = score;
            top[lane] = if score > top[lane] { score } else { top[lane] };
        }
        let first = top[0];
        top[range.len()..].fill(first);
        Some(top)
    }

    /// The scores of each of a few rows under every component.
    pub fn score_rows(&mut self, range: Range<usize>) -> impl Iterator<Item = &mut [T]> {
        let (gaussians, count) = (self.gaussians, self.gaussians.count());
        let mut stride = count;
        if gaussians.layout == Layout::Diagonal && gaussians.precision != Precision::Uncentred {
            stride = count.next_multiple_of(STRIP);
            self.load_padded(range.clone().into());
            self.scores.resize(range.len() * stride, T::zero());
            gaussians.few_kernel().score(
                &self.padded,
                gaussians.features(),
                self.constants,
                &mut self.scores,
            );
            for (scores, row) in self.scores.chunks_exact_mut(stride).zip(range) {
                for &(k, reach) in gaussians.delicate::<T>() {
                    gaussians.refine(&self.rows, row, (k, reach), self.constants, &mut scores[k]);
                }
            }
        } else {
            self.pairs.clear();
            for row in 0..range.len() as u32 {
                self.pairs.extend((0..count as u32).map(|component| Pair { row, component }));
            }
            self.score_own_pairs(range.into());
        }
        self.scores.chunks_exact_mut(stride).map(move |scores| &mut scores[..count])
    }

    /// Scores `pairs`, whose rows count from the start of `range`.
    pub fn score_pairs(&mut self, range: Range<usize>, pairs: &[Pair], scores: &mut [T]) {
        self.pairs.clear();
        if self.gaussians.layout == Layout::Diagonal {
            self.pairs.extend_from_slice(pairs);
            self.score_own_pairs(range.into());
            return scores.copy_from_slice(&self.scores);
        }
        // A full factor is large, so it serves all its rows while it is in the cache.
        self.groups.sort(pairs, self.gaussians.count());
        self.pairs.extend(self.groups.order.iter().map(|&position| pairs[position as usize]));
        self.score_own_pairs(range.into());
        for (&position, &score) in self.groups.order.iter().zip(&self.scores) {
            scores[position as usize] = score;
        }
    }

    fn score_own_pairs(&mut self, range: Subset) {
        self.load_padded(range);
        self.scores.resize(self.pairs.len(), T::zero());
        let (gaussians, delicate) = (self.gaussians, self.gaussians.delicate::<T>());
        gaussians.pair_kernel().score(&self.padded, &self.pairs, self.constants, &mut self.scores);
        // One bit stands for many components, and spares most pairs the search.
        let suspects = delicate.iter().fold(0u128, |bits, (k, _)| bits | 1 << (k % 128));
        for (pair, score) in self.pairs.iter().zip(&mut self.scores).take_while(|_| suspects != 0) {
            let (row, k) = (range.get(pair.row as usize), pair.component as usize);
            if suspects >> (k % 128) & 1 == 1
                && let Ok(found) = delicate.binary_search_by_key(&k, |entry| entry.0)
            {
                gaussians.refine(&self.rows, row, delicate[found], self.constants, score);
            }
        }
    }

    fn load_strip(&mut self, range: Subset) {
        let (d, centre) = (self.gaussians.features(), &self.gaussians.packed().centre);
        self.strips.resize(2 * d * STRIP, T::zero());
        self.stage.load_strip(&self.rows, range, centre, &mut self.strips.as_chunks_mut().0[..d]);
    }

    fn load_padded(&mut self, range: Subset) {
        let centre = &self.gaussians.packed().centre;
        self.padded.resize(range.len() * centre.len(), T::zero());
        self.stage.load_padded(&self.rows, range, centre, &mut self.padded);
    }
}

/// Fails, naming the cause, unless the scores of the rows from `first_row` on are all finite.
#[inline]
pub fn check_scores<T: Real>(rows: &Rows, first_row: usize, scores: &[T]) -> Result<()> {
    match first_not_finite(scores) {
        Some(offset) => Err(rows.blame(first_row + offset, T::NAME)),
        None => Ok(()),
    }
}

#[inline]
fn first_not_finite<T: Real>(scores: &[T]) -> Option<usize> {
    // A fold without an early exit vectorises.
    if scores.iter().fold(true, |all, score| all & score.is_finite()) {
        return None;
    }
    scores.iter().position(|score| !score.is_finite())
}
