//! Where the EM loop gets its statistics.

use super::least_likely;
use crate::stats::Totals;
use crate::{Data, Gmm, OwnedData, Result, Stats, random_stream};

/// Rows that can be read any number of times: an array, files, or a cluster.
pub trait Source {
    fn n_features(&self) -> usize;

    fn accumulate(&self, model: &Gmm) -> Result<Stats>;

    /// The totals of [`Self::accumulate`], for less work.
    fn score(&self, model: &Gmm) -> Result<Totals>;

    /// `size` rows drawn evenly from those with weight, or all of them if there are no more.
    fn sample(&self, size: usize, seed: u64) -> Result<Sample<'_>>;

    /// The rows that [`least_likely`] picks.
    fn least_likely(&self, model: &Gmm, limit: f64, n: usize) -> Result<OwnedData>;

    /// How many rows have weight.
    fn n_rows(&self) -> Result<usize>;
}

/// The rising positions of a sample of `count` rows. Every source draws the same ones.
pub fn sample_rows(count: usize, size: usize, seed: u64) -> Vec<usize> {
    let mut picks =
        rand::seq::index::sample(&mut random_stream(seed, 0), count, size.min(count)).into_vec();
    picks.sort_unstable();
    picks
}

pub enum Sample<'a> {
    /// The source's own rows, with none left out.
    Whole(Data<'a>),
    Drawn(OwnedData),
}

impl Sample<'_> {
    pub fn data(&self) -> Data<'_> {
        match self {
            Self::Whole(data) => *data,
            Self::Drawn(data) => data.view(),
        }
    }
}

impl Source for Data<'_> {
    fn n_features(&self) -> usize {
        self.rows.width()
    }

    fn accumulate(&self, model: &Gmm) -> Result<Stats> {
        model.accumulate(*self, None)
    }

    fn score(&self, model: &Gmm) -> Result<Totals> {
        let (weight, rows) = self.totals();
        Ok(Totals { log_likelihood: model.total_log_likelihood(*self)?, weight, rows })
    }

    fn sample(&self, size: usize, seed: u64) -> Result<Sample<'_>> {
        let (count, weighted) = (self.rows.count(), self.totals().1);
        let sample = if weighted == count && count <= size {
            Sample::Whole(*self)
        } else {
            let mut picks = sample_rows(weighted, size, seed);
            if weighted < count {
                let eligible: Vec<usize> =
                    (0..count).filter(|&row| self.weight(row) > 0.0).collect();
                picks.iter_mut().for_each(|pick| *pick = eligible[*pick]);
            }
            Sample::Drawn(self.select(&picks))
        };
        // A fault is reported under its row number in the source, not in the sample.
        sample.data().rows.check_finite().or_else(|_| self.rows.check_finite())?;
        Ok(sample)
    }

    fn least_likely(&self, model: &Gmm, limit: f64, n: usize) -> Result<OwnedData> {
        Ok(self.select(&least_likely(model, *self, limit, n)?))
    }

    fn n_rows(&self) -> Result<usize> {
        Ok(self.totals().1)
    }
}
