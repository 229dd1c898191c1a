//! Time-frequency masks from a complex Gaussian mixture (Higuchi et al., ICASSP 2016).
//!
//! At each frequency, the M channels y of a frame come from speech or from noise, each a Gaussian
//! N(0, φ R) with a spatial covariance R and a free scale φ for each frame. With q = yᴴ R⁻¹ y, the
//! best φ is q / M, which leaves
//!
//! ```text
//! γ ∝ w / (det R × q^M)          R ∝ Σ γ y yᴴ / q
//! ```
//!
//! Both are linear in the M² real numbers of y yᴴ, so those are computed once for all iterations.

use fearless_simd::prelude::*;
use ndarray::{ArrayView2, ArrayView3, ArrayView4, Axis};

use crate::base::pieces::cut;
use crate::linalg::{self, add_scaled, sum};
use crate::simd::{Buffer, Lanes, STRIP, VECTORS, lanes, load, splat, store, zeros};
use crate::{Error, Layout, Real, Result, ensure, parallel, vectorised};

const MAX_CHANNELS: usize = 64;
/// Added to the diagonal of a spatial covariance of trace 1, so that a dead channel does no harm.
const LOADING: f64 = 1e-9;

/// The frames of one frequency.
struct Bin {
    channels: usize,
    /// For each strip, y yᴴ / ‖y‖²: real parts on and below the diagonal, imaginary ones above.
    products: Buffer<f64>,
    /// ‖y‖² at equal gains, capped so that a click outweighs nothing. Zero for silence and past the last frame.
    powers: Vec<f64>,
}

impl Bin {
    /// `stft` is (channels, frames, real and imaginary).
    fn new<T: Real>(stft: ArrayView3<T>) -> Self {
        let (m, frames, _) = stft.dim();
        let largest = stft.fold(f64::MIN_POSITIVE, |top, value| top.max(value.wide().abs()));
        // The model does not depend on the channels' gains, so neither should its start.
        let level = |channel: ArrayView2<T>| {
            channel.fold(0.0, |sum, value| sum + value.wide().abs() / largest)
        };
        let gains: Vec<f64> =
            stft.outer_iter().map(|channel| level(channel).max(1e-100).recip()).collect();
        let mut products = zeros::<f64>(frames.div_ceil(STRIP) * m * m * STRIP);
        let (mut powers, mut y) = (Vec::new(), vec![[[0.0; STRIP]; 2]; m]);
        for (strip, products) in
            cut(0..frames, STRIP).zip(products.as_chunks_mut::<STRIP>().0.chunks_exact_mut(m * m))
        {
            let mut power = [0.0; STRIP];
            for (channel, part) in (0..m).flat_map(|channel| [(channel, 0), (channel, 1)]) {
                for (lane, t) in strip.clone().enumerate() {
                    y[channel][part][lane] =
                        stft[[channel, t, part]].wide() / largest * gains[channel];
                    power[lane] += y[channel][part][lane].powi(2);
                }
            }
            let scales = power.map(|power| if power.is_normal() { power.recip() } else { 0.0 });
            vectorised!(_ => for (index, out) in products.iter_mut().enumerate() {
                let ([a, b], [c, d]) = (&y[index / m], &y[index % m]);
                match index / m >= index % m {
                    true => (0..STRIP).for_each(|t| out[t] = (a[t] * c[t] + b[t] * d[t]) * scales[t]),
                    false => (0..STRIP).for_each(|t| out[t] = (b[t] * c[t] - a[t] * d[t]) * scales[t]),
                }
            });
            powers.extend(power.map(|power| if power.is_normal() { power } else { 0.0 }));
        }
        let mut heard: Vec<f64> = powers.iter().copied().filter(|&power| power > 0.0).collect();
        if let Some(last) = heard.len().checked_sub(1) {
            let cap = 4.0 * *heard.select_nth_unstable_by(last * 97 / 100, f64::total_cmp).1;
            powers.iter_mut().for_each(|power| *power = power.min(cap));
        }
        Self { channels: m, products, powers }
    }

    fn strips(&self) -> impl Iterator<Item = (&[Lanes<f64>], &Lanes<f64>)> {
        let products = self.products.as_chunks().0.chunks_exact(self.channels.pow(2));
        products.zip(self.powers.as_chunks().0)
    }

    /// Runs EM from the observed covariance and the identity, and writes the first one's posteriors.
    fn fit(&self, iterations: usize, mask: &mut [f64]) -> Result<()> {
        let m = self.channels;
        let mut totals = Totals::new(m);
        for (products, powers) in self.strips() {
            vectorised!(simd => totals.add(simd, products, &[*powers; 2]));
        }
        let mut sums = [totals.of(0), Layout::Full.uncorrelated(&vec![1.0; m])];
        let mut counts = [1.0f64; 2];
        for _ in 0..=iterations {
            let sources = [Source::new(&sums[0], m)?, Source::new(&sums[1], m)?];
            let [first, second] = [0, 1].map(|k| counts[k].ln() - sources[k].log_determinant);
            let bias = ((second - first) / m as f64).exp();
            (totals, counts) = (Totals::new(m), [f64::MIN_POSITIVE; 2]);
            vectorised!(simd => for ((products, powers), mask) in self.strips().zip(mask.chunks_mut(STRIP)) {
                let forms = quadratic_forms(simd, &sources, products);
                let mut shares = posteriors(simd, &forms, bias, m, powers);
                mask.copy_from_slice(&shares[0][..mask.len()]);
                for k in 0..2 {
                    counts[k] += sum(STRIP, |t| shares[k][t]);
                    (0..STRIP).for_each(|t| shares[k][t] /= forms[k][t]);
                }
                totals.add(simd, products, &shares);
            });
            sums = [totals.of(0), totals.of(1)];
        }
        Ok(())
    }
}

/// yᴴ R⁻¹ y under each source, for unit vectors, which a trace of 1 keeps at 1 or more.
#[inline(always)]
fn quadratic_forms<S: Simd>(
    simd: S,
    sources: &[Source; 2],
    products: &[Lanes<f64>],
) -> [Lanes<f64>; 2] {
    let mut out = [[0.0; STRIP]; 2];
    for first in (0..STRIP / lanes::<f64, S>(simd)).step_by(VECTORS) {
        let mut forms = [[splat(simd, 0.0); VECTORS]; 2];
        for ((values, &a), &b) in
            products.iter().zip(&sources[0].coefficients).zip(&sources[1].coefficients)
        {
            for v in 0..VECTORS {
                let value = load(simd, values, first + v);
                (forms[0][v], forms[1][v]) =
                    (value.mul_add(a, forms[0][v]), value.mul_add(b, forms[1][v]));
            }
        }
        for k in 0..2 {
            for v in 0..VECTORS {
                store::<f64, S>(forms[k][v].max(1.0), &mut out[k], first + v);
            }
        }
    }
    out
}

/// γ of each source, or zero in silence. The odds of the second are (`bias` × q₀ / q₁)^M.
#[inline(always)]
fn posteriors<S: Simd>(
    simd: S,
    forms: &[Lanes<f64>; 2],
    bias: f64,
    m: usize,
    powers: &Lanes<f64>,
) -> [Lanes<f64>; 2] {
    let (mut out, zero, one) = ([[0.0; STRIP]; 2], splat(simd, 0.0), splat(simd, 1.0));
    // The limit keeps the power clear of infinity and of the slow subnormal numbers.
    let limit = f64::from_bits((1023 + 300 / m as u64) << 52);
    for v in 0..STRIP / lanes::<f64, S>(simd) {
        let ratio = (load(simd, &forms[0], v) * bias / load(simd, &forms[1], v))
            .min(limit)
            .max(limit.recip());
        let mut odds = ratio;
        for _ in 1..m {
            odds *= ratio;
        }
        let first = load(simd, powers, v).simd_gt(zero).select(one / (one + odds), zero);
        store::<f64, S>(first, &mut out[0], v);
        store::<f64, S>(first * odds, &mut out[1], v);
    }
    out
}

/// Weighted sums of the products for two sources, with a part in each lane of a vector.
struct Totals(Vec<[[f64; 8]; 2]>);

impl Totals {
    fn new(m: usize) -> Self {
        Self(vec![[[0.0; 8]; 2]; m * m])
    }

    #[inline(always)]
    fn add<S: Simd>(&mut self, simd: S, products: &[Lanes<f64>], weights: &[Lanes<f64>; 2]) {
        for first in (0..STRIP / lanes::<f64, S>(simd)).step_by(VECTORS) {
            let mut own = [[splat(simd, 0.0); VECTORS]; 2];
            for v in 0..VECTORS {
                (own[0][v], own[1][v]) =
                    (load(simd, &weights[0], first + v), load(simd, &weights[1], first + v));
            }
            for (totals, values) in self.0.iter_mut().zip(products) {
                for k in 0..2 {
                    let mut total = load(simd, &totals[k], 0);
                    for v in 0..VECTORS {
                        total = load(simd, values, first + v).mul_add(own[k][v], total);
                    }
                    store::<f64, S>(total, &mut totals[k], 0);
                }
            }
        }
    }

    fn of(&self, source: usize) -> Vec<f64> {
        self.0.iter().map(|totals| totals[source].iter().sum()).collect()
    }
}

/// A spatial covariance, scaled to a trace of 1.
struct Source {
    /// What each of a frame's products is multiplied by in yᴴ R⁻¹ y.
    coefficients: Vec<f64>,
    log_determinant: f64,
}

impl Source {
    /// Inverts A + iB as the real matrix [[A, −B], [B, A]].
    fn new(sums: &[f64], m: usize) -> Result<Self> {
        let (trace, d) = (Layout::Full.variances(sums, m).sum::<f64>().max(1e-200), 2 * m);
        let mut real = Layout::Full.uncorrelated(&vec![LOADING; d]);
        for (i, j) in (0..m).flat_map(|i| (0..m).map(move |j| (i, j))) {
            let a = sums[i.max(j) * m + i.min(j)] / trace;
            let b =
                sums[i.min(j) * m + i.max(j)] / trace * (j as isize - i as isize).signum() as f64;
            for (row, column, value) in
                [(i, j, a), (m + i, m + j, a), (m + i, j, b), (i, m + j, -b)]
            {
                real[row * d + column] += value;
            }
        }
        let factor =
            linalg::cholesky(&real, d).ok_or(Error::NotPositiveDefinite { component: 0 })?;
        let (inverse, mut coefficients) = (linalg::invert_lower(&factor, d), vec![0.0; m * m]);
        for row in inverse.chunks_exact(d) {
            for (i, out) in coefficients.chunks_exact_mut(m).enumerate() {
                add_scaled(&mut out[..i], 2.0 * row[i], row);
                out[i] += row[i] * row[i];
                add_scaled(&mut out[i + 1..], 2.0 * row[m + i], &row[i + 1..]);
            }
        }
        Ok(Self {
            coefficients,
            log_determinant: Layout::Full.variances(&factor, d).map(f64::ln).sum(),
        })
    }
}

/// Writes the masks of speech and of noise, (2, frequencies, frames).
///
/// `stft` is (channels, frequencies, frames, real and imaginary), and must be finite.
pub fn estimate<T: Real>(stft: ArrayView4<T>, iterations: usize, out: &mut [f64]) -> Result<()> {
    let (m, frequencies, frames, _) = stft.dim();
    ensure!(
        (2..=MAX_CHANNELS).contains(&m),
        "the STFT's first axis must be 2 to {MAX_CHANNELS} channels, not {m}"
    );
    ensure!(frequencies > 0 && frames > 0, "the STFT has no frequencies or no frames");
    let (speech, noise) = out.split_at_mut(frequencies * frames);
    let bins = speech.chunks_exact_mut(frames).zip(noise.chunks_exact_mut(frames)).enumerate();
    let cycles = (stft.len() * m).saturating_mul(1 + iterations / 4);
    parallel::for_each(
        bins,
        cycles,
        || (),
        |(), (frequency, (mask, powers))| {
            let bin = Bin::new(stft.index_axis(Axis(1), frequency));
            powers.copy_from_slice(&bin.powers[..frames]);
            bin.fit(iterations, mask)?;
            // Speech comes on top of the noise, so its frames are the louder ones.
            follow(mask, powers, &powers.iter().map(|power| power.sqrt()).collect::<Vec<_>>());
            Ok(())
        },
    )?;
    // Where speech is weak, loudness is a poor guide, but it comes and goes in all bins at once.
    let mut activity = vec![0.0; frames];
    speech.chunks_exact(frames).for_each(|mask| add_scaled(&mut activity, 1.0, mask));
    for (mask, powers) in speech.chunks_exact_mut(frames).zip(noise.chunks_exact_mut(frames)) {
        follow(mask, powers, &activity);
        powers.iter_mut().zip(mask).for_each(|(noise, speech)| *noise = 1.0 - *speech);
    }
    Ok(())
}

/// Swaps the two sources unless `mask` rises with `guide`. Silent frames have no say, and stay noise.
fn follow(mask: &mut [f64], powers: &[f64], guide: &[f64]) {
    let heard = |t: usize| f64::from(powers[t] > 0.0);
    let mean = sum(mask.len(), |t| mask[t]) / sum(mask.len(), heard);
    if sum(mask.len(), |t| heard(t) * (mask[t] - mean) * guide[t]) < 0.0 {
        (0..mask.len()).for_each(|t| mask[t] = heard(t) - mask[t]);
    }
}
