//! A sample of the rows, and what it shows about the columns.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, Axis, concatenate};
use rand::seq::SliceRandom;

use super::batch::Batch;
use super::clustering::{Scales, cells};
use super::strays::strays;
use super::{Census, Source};
use crate::estimate::{Regulariser, Resolution, first_occurrences};
use crate::memory::check_room;
use crate::{Data, OwnedData, OwnedRows, Random, Result, Rows, random_stream};

/// Rows enough to show each column's ties.
pub const WITNESSES: usize = 4096;
/// A start holds its sample, a batch of it, and that batch in other coordinates.
const COPIES: usize = 3;
/// A rough model is enough to tell what is far from everything.
const SCOUT_COMPONENTS: usize = 8;
/// A sample has shown all the distinct rows, or nearly, once each has come this often on average.
const REPEATS_OF_ALL: usize = 8;

/// A smaller sample is passed over so quickly that float32 would save nothing worth a digit.
const LEAST_NARROWED_VALUES: usize = 1 << 18;
/// float32 then resolves a hundred-thousandth of a column's unit, and holds its squares.
const MOST_SINGLE_OFFSET: f64 = 100.0;
const SINGLE_UNITS: Range<f64> = 1e-10..1e10;

pub struct Survey {
    pub census: Census,
    /// In random order, so that the first rows are a sample too. Weights are multiplicities.
    sample: OwnedData,
    /// With weights that are shares of the whole.
    strays: Option<OwnedData>,
    pub scales: Scales,
    resolution: Arc<Resolution>,
    /// How many rows differ, if they are so few that the sample shows it.
    pub distinct_rows: Option<usize>,
}

impl Survey {
    /// Draws `size` rows. Looking for strays takes a pass over the source.
    pub fn of(source: &dyn Source, size: usize, seed: u64, seeks_strays: bool) -> Result<Self> {
        let census = source.census()?;
        let rows = if census.are_counts() {
            size.min(census.weight as usize)
        } else {
            size.min(census.rows)
        };
        let is_single = source.in_memory().is_some_and(|all| matches!(all.rows, Rows::F32(_)));
        let value_bytes = if is_single { size_of::<f32>() } else { size_of::<f64>() };
        check_room(COPIES * rows * source.n_features() * value_bytes)?;
        let mut random = random_stream(seed, 0);
        let drawn = draw(source, census, size, &mut random)?;
        let mut order: Vec<usize> = (0..drawn.view().rows.count()).collect();
        order.shuffle(&mut random);
        let sample = drawn.view().select(&order);
        drop(drawn);

        let mut survey = Self {
            census,
            scales: Scales::of(sample.view().rows)?,
            sample,
            strays: None,
            resolution: Arc::default(),
            distinct_rows: None,
        };
        if seeks_strays && !survey.is_whole() {
            let few = survey.batch(WITNESSES).data;
            let k = SCOUT_COMPONENTS.min(survey.size());
            let scout = cells(few.view(), &survey.scales, k, &mut random)?;
            let found = strays(source, survey.sample.view(), &scout)?;
            let share = |row| found.view().weight(row) / census.weight;
            let shares: Vec<f64> = (0..found.view().rows.count()).map(share).collect();
            survey.strays = Some(OwnedData { weights: Some(shares), labels: None, ..found });
        }
        survey.read_ties()?;
        survey.narrow();
        Ok(survey)
    }

    fn read_ties(&mut self) -> Result<()> {
        let witnesses = self.batch(WITNESSES);
        let rows = witnesses.observed().rows;
        self.resolution = Arc::new(Resolution::of(rows)?);
        self.scales.respect(&self.resolution, rows);
        let distinct = first_occurrences(rows).into_iter().filter(|&is_new| is_new).count();
        let has_seen_all = rows.count() >= self.census.rows && self.is_whole();
        if has_seen_all || distinct * REPEATS_OF_ALL <= rows.count() {
            self.distinct_rows = Some(distinct);
        }
        Ok(())
    }

    /// Turns a large sample into float32, which halves each pass, if that keeps its detail.
    fn narrow(&mut self) {
        let OwnedRows::F64(rows) = &self.sample.rows else { return };
        let columns = self.scales.centres.iter().zip(&self.scales.units);
        let is_near_zero = |(centre, unit): (&f64, &f64)| {
            SINGLE_UNITS.contains(unit) && centre.abs() <= MOST_SINGLE_OFFSET * unit
        };
        if rows.len() < LEAST_NARROWED_VALUES || !columns.clone().all(is_near_zero) {
            return;
        }
        let narrowed = |rows: &Array2<f64>| rows.mapv(|value| value as f32);
        let is_in_range =
            |rows: &Array2<f32>| rows.fold(true, |all, value| all & (value.abs() < 1e15));
        let sample = narrowed(rows);
        let strays = match self.strays.as_ref().map(|strays| &strays.rows) {
            Some(OwnedRows::F64(rows)) => Some(narrowed(rows)),
            _ => None,
        };
        if is_in_range(&sample) && strays.as_ref().is_none_or(is_in_range) {
            self.sample.rows = OwnedRows::F32(sample);
            if let (Some(own), Some(rows)) = (&mut self.strays, strays) {
                own.rows = OwnedRows::F32(rows);
            }
        }
    }

    pub fn has_ties(&self) -> bool {
        self.resolution.has_ties()
    }

    /// Whether the source may have missing cells.
    pub fn allows_holes(&self) -> bool {
        self.sample.missing
    }

    /// How many rows the sample has.
    pub fn size(&self) -> usize {
        self.sample.view().rows.count()
    }

    /// Whether the sample has every row.
    pub fn is_whole(&self) -> bool {
        let all =
            if self.census.are_counts() { self.census.weight as usize } else { self.census.rows };
        self.size() == all
    }

    /// The default's regulariser, for statistics that count for so many rows.
    pub fn regulariser(&self, rows: f64) -> Regulariser {
        Regulariser { resolution: self.resolution.clone(), rows, is_last: false }
    }

    /// The strays, and the first `size` rows of the sample, which stand for all the others.
    pub fn batch(&self, size: usize) -> Batch {
        let size = size.min(self.size());
        self.with_strays(self.sample.view().slice(0..size))
    }

    /// The same from a new sample of the source, as large as the first.
    pub fn fresh_batch(&self, source: &dyn Source, random: &mut Random) -> Result<Batch> {
        Ok(self.with_strays(draw(source, self.census, self.size(), random)?.view()))
    }

    fn with_strays(&self, first: Data) -> Batch {
        let size = first.rows.count();
        let rows = first.weights().map_or(size as f64, |own| Census::of(own).as_ratios());
        let Some(strays) = self.strays.as_ref().map(OwnedData::view).filter(|s| s.rows.count() > 0)
        else {
            let all: Vec<usize> = (0..size).collect();
            return Batch::new(first.select(&all), 0, rows, &self.scales);
        };
        let (total, _) = first.totals();
        let stray_weights = (0..strays.rows.count()).map(|row| total * strays.weight(row));
        let weights = stray_weights.chain((0..size).map(|row| first.weight(row))).collect();
        let data = OwnedData {
            rows: joined(strays.rows, first.rows),
            weights: Some(weights),
            labels: None,
            missing: first.missing(),
        };
        Batch::new(data, strays.rows.count(), rows, &self.scales)
    }
}

/// A sample without labels, whose weights are multiplicities.
fn draw(
    source: &dyn Source,
    census: Census,
    size: usize,
    random: &mut Random,
) -> Result<OwnedData> {
    let drawn = OwnedData { labels: None, ..source.rows_at(&census.places(size, random))? };
    if census.are_counts() {
        return Ok(drawn);
    }
    Ok(with_multiplicities(drawn.view()))
}

/// Each run of equal rows once, with its length as its weight.
fn with_multiplicities(data: Data) -> OwnedData {
    let rows = data.rows;
    let is_same = |row: usize, j| rows.get(row, j).to_bits() == rows.get(row - 1, j).to_bits();
    let mut firsts = Vec::new();
    let mut lengths = Vec::new();
    for row in 0..rows.count() {
        match lengths.last_mut() {
            Some(length) if (0..rows.width()).all(|column| is_same(row, column)) => *length += 1.0,
            _ => {
                firsts.push(row);
                lengths.push(1.0);
            }
        }
    }
    OwnedData { weights: Some(lengths), ..data.select(&firsts) }
}

fn joined(first: Rows, second: Rows) -> OwnedRows {
    let same_width = "rows of one source";
    match (first, second) {
        (Rows::F32(a), Rows::F32(b)) => {
            OwnedRows::F32(concatenate(Axis(0), &[a, b]).expect(same_width))
        }
        _ => {
            let [a, b] = [first, second]
                .map(|rows| crate::with_rows!(rows, view => view.mapv(crate::Real::wide)));
            OwnedRows::F64(concatenate(Axis(0), &[a.view(), b.view()]).expect(same_width))
        }
    }
}
