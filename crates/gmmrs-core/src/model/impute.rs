//! Filling holes: with expected values, their standard deviations, or random draws.

use rand::RngExt;
use rand_distr::StandardNormal;

use super::Gmm;
use super::patterns::Part;
use crate::base::pieces::{chunk_rows, cut};
use crate::kernel::{HoleScorer, HoledStrip, Scorer};
use crate::simd::STRIP;
use crate::{Data, Real, Result, Rows, in_precision, parallel, random_stream, with_rows};

/// What to put in a hole, given the other cells of its row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Filling {
    Mean,
    /// The mean under the row's most probable component alone, which lies in a cluster.
    Likeliest,
    /// The other cells, which are certain, become zero.
    StandardDeviation,
    /// One draw from the joint distribution of the row's holes.
    Draw {
        seed: u64,
    },
}

impl Gmm {
    /// The rows with their cells of NaN filled: (N, D).
    pub fn impute<O: Real>(&self, rows: Rows, filling: Filling, out: &mut [O]) -> Result<()> {
        assert_eq!(out.len(), rows.count() * rows.width());
        if filling != Filling::Mean {
            return self.for_holes().fill_scattered(rows, filling, out);
        }
        self.fill_by_pattern(Data::from(rows), out, |Part { model, data, regression, .. }, out| {
            match regression {
                Some(regression) => regression.complete(data.rows, out),
                None if model.gaussians().are_for_holes() => {
                    model.fill_scattered(data.rows, filling, out)
                }
                None => {
                    copy_rows(data.rows, out);
                    data.rows.check_finite()
                }
            }
        })
    }

    /// For a model that [`Self::for_holes`] gave.
    fn fill_scattered<O: Real>(&self, rows: Rows, filling: Filling, out: &mut [O]) -> Result<()> {
        let (k, d) = self.means().dim();
        let per_row = 100.0 + 3.0 * k as f64 * self.gaussians().cycles::<f64>();
        let chunk = chunk_rows(rows.count(), per_row, 0);
        in_precision!(self.gaussians(), rows, T => {
            let chunks = cut(0..rows.count(), chunk).zip(out.chunks_mut(chunk * d));
            let cycles = rows.count() * per_row as usize;
            let scratch = || (Scorer::<T>::new(self.gaussians(), rows), Filler::default());
            parallel::for_each(chunks, cycles, scratch, |(scorer, filler), (range, out)| {
                for (strip, out) in cut(range, STRIP).zip(out.chunks_mut(STRIP * d)) {
                    match filling {
                        Filling::StandardDeviation => out.fill(O::zero()),
                        _ => copy_rows(rows.slice(strip.clone()), out),
                    }
                    let scored = scorer.score_holed(rows.into(), strip.clone())?;
                    filler.fill_strip(scored, strip, filling, out);
                }
                Ok(())
            })
        })
    }
}

fn copy_rows<O: Real>(rows: Rows, out: &mut [O]) {
    with_rows!(rows, view => for (slot, x) in out.iter_mut().zip(view) {
        *slot = O::of(x.wide());
    });
}

/// A component's posterior for the row in hand.
#[derive(Clone, Copy)]
struct Member {
    k: usize,
    posterior: f64,
}

/// One thread's means of filling rows.
#[derive(Default)]
struct Filler {
    members: Vec<Member>,
    /// A value for each hole of the row in hand, as are those below.
    result: Vec<f64>,
    means: Vec<f64>,
    spreads: Vec<f64>,
}

impl Filler {
    fn fill_strip<T: Real, O: Real>(
        &mut self,
        HoledStrip { scorer, gammas, .. }: HoledStrip<T>,
        rows: std::ops::Range<usize>,
        filling: Filling,
        out: &mut [O],
    ) {
        scorer.find_holes();
        let width = out.len() / rows.len();
        for (lane, out) in out.chunks_exact_mut(width).enumerate() {
            if scorer.holes(lane).is_empty() {
                continue;
            }
            let kept = gammas.kept.iter().enumerate().filter(|(_, kept)| *kept >> lane & 1 == 1);
            self.members.clear();
            self.members
                .extend(kept.map(|(k, _)| Member { k, posterior: gammas.of(k, lane).wide() }));
            match filling {
                Filling::Mean => self.find_means(scorer, lane),
                Filling::Likeliest => self.find_likeliest_means(scorer, lane),
                Filling::StandardDeviation => self.find_deviations(scorer, lane),
                Filling::Draw { seed } => self.draw(scorer, lane, seed, rows.start + lane),
            }
            for (&column, &value) in scorer.holes(lane).iter().zip(&self.result) {
                out[column as usize] = O::of(value);
            }
        }
    }

    fn find_means<T: Real>(&mut self, scorer: &mut HoleScorer<T>, lane: usize) {
        // A running mean, so that the posteriors' rounding does not scale a large offset.
        let mut total = self.members[0].posterior;
        scorer.means(lane, self.members[0].k, &mut self.result);
        for &Member { k, posterior } in &self.members[1..] {
            total += posterior;
            let share = posterior / total;
            scorer.means(lane, k, &mut self.means);
            for (mean, own) in self.result.iter_mut().zip(&self.means) {
                *mean += share * (own - *mean);
            }
        }
    }

    fn find_likeliest_means<T: Real>(&mut self, scorer: &mut HoleScorer<T>, lane: usize) {
        let likeliest = self.members.iter().max_by(|a, b| a.posterior.total_cmp(&b.posterior));
        scorer.means(lane, likeliest.expect("a row has a component").k, &mut self.result);
    }

    /// The variance within the components, and that between them.
    fn find_deviations<T: Real>(&mut self, scorer: &mut HoleScorer<T>, lane: usize) {
        self.find_means(scorer, lane);
        let m = self.result.len();
        self.result.resize(2 * m, 0.0);
        let (means, variances) = self.result.split_at_mut(m);
        for &Member { k, posterior } in &self.members {
            scorer.means(lane, k, &mut self.means);
            scorer.variances(lane, k, &mut self.spreads);
            for a in 0..m {
                variances[a] += posterior * (self.spreads[a] + (self.means[a] - means[a]).powi(2));
            }
        }
        for (slot, variance) in means.iter_mut().zip(variances) {
            *slot = variance.sqrt();
        }
    }

    /// Each row has its own random stream, so its draw depends on no other row.
    fn draw<T: Real>(&mut self, scorer: &mut HoleScorer<T>, lane: usize, seed: u64, row: usize) {
        let mut random = random_stream(seed, row);
        let mut left: f64 = random.random();
        let reached = |member: &&Member| {
            left -= member.posterior;
            left < 0.0
        };
        let last = &self.members[self.members.len() - 1];
        let k = self.members.iter().find(reached).unwrap_or(last).k;
        scorer.means(lane, k, &mut self.result);
        self.spreads.clear();
        self.spreads.resize_with(self.result.len(), || random.sample(StandardNormal));
        scorer.colour(lane, k, &mut self.spreads);
        for (value, noise) in self.result.iter_mut().zip(&self.spreads) {
            *value += noise;
        }
    }
}
