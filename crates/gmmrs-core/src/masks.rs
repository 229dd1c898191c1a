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

use ndarray::{ArrayView3, ArrayView4, Axis};

use crate::kernel::simd::{Buffer, Lanes, STRIP, zeros};
use crate::kernel::{cut, softmax};
use crate::linalg::{self, add_scaled, sum};
use crate::{Error, Layout, Real, Result, ensure, parallel, vectorised};

const MAX_CHANNELS: usize = 64;
/// Added to the diagonal of a spatial covariance of trace 1, so that a dead channel does no harm.
const LOADING: f64 = 1e-9;

/// The frames of one frequency.
struct Bin {
    channels: usize,
    /// For each strip, y yᴴ / ‖y‖²: real parts on and below the diagonal, imaginary ones above.
    products: Buffer<f64>,
    /// ‖y‖², relative to the largest entry of y. Zero for silence and past the last frame.
    powers: Vec<f64>,
}

impl Bin {
    /// `stft` is (channels, frames, real and imaginary).
    fn new<T: Real>(stft: ArrayView3<T>) -> Self {
        let (m, frames, _) = stft.dim();
        let largest = stft.fold(f64::MIN_POSITIVE, |top, value| top.max(value.wide().abs()));
        let mut products = zeros::<f64>(frames.div_ceil(STRIP) * m * m * STRIP);
        let (mut powers, mut y) = (Vec::new(), vec![[[0.0; STRIP]; 2]; m]);
        for (strip, products) in
            cut(0..frames, STRIP).zip(products.as_chunks_mut::<STRIP>().0.chunks_exact_mut(m * m))
        {
            let mut power = [0.0; STRIP];
            for (channel, part) in (0..m).flat_map(|channel| [(channel, 0), (channel, 1)]) {
                for (lane, t) in strip.clone().enumerate() {
                    y[channel][part][lane] = stft[[channel, t, part]].wide() / largest;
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
        Self { channels: m, products, powers }
    }

    fn strips(&self) -> impl Iterator<Item = (&[Lanes<f64>], &Lanes<f64>)> {
        let products = self.products.as_chunks().0.chunks_exact(self.channels.pow(2));
        products.zip(self.powers.as_chunks().0)
    }

    /// Runs EM from the observed covariance and the identity, and writes the first one's posteriors.
    fn fit(&self, iterations: usize, mask: &mut [f64]) -> Result<()> {
        let m = self.channels;
        let mut sums = [vec![0.0; m * m], Layout::Full.uncorrelated(&vec![1.0; m])];
        self.strips().for_each(|(products, powers)| add_products(&mut sums[0], products, powers));
        let mut counts = [1.0f64; 2];
        for _ in 0..=iterations {
            let sources = [Source::new(&sums[0], m)?, Source::new(&sums[1], m)?];
            let constants = [0, 1].map(|k| counts[k].ln() - sources[k].log_determinant);
            (sums, counts) = (sums.map(|_| vec![0.0; m * m]), [f64::MIN_POSITIVE; 2]);
            for ((products, powers), mask) in self.strips().zip(mask.chunks_mut(STRIP)) {
                let forms = [0, 1].map(|k| sources[k].quadratic_forms(products));
                let mut table = [0, 1].map(|k| {
                    softmax::log_total(&[0.0; STRIP], &forms[k])
                        .map(|ln_q| constants[k] - m as f64 * ln_q)
                });
                let top = softmax::maximum(&table, STRIP);
                let totals = softmax::exponentiate(&mut table, &top, STRIP, -200.0, &mut [0; 2]);
                vectorised!(_ => for (k, shares) in table.iter_mut().enumerate() {
                    (0..STRIP).for_each(|t| shares[t] = if powers[t] > 0.0 { shares[t] / totals[t] } else { 0.0 });
                    counts[k] += sum(STRIP, |t| shares[t]);
                    add_products(&mut sums[k], products, &std::array::from_fn(|t| shares[t] / forms[k][t]));
                });
                mask.copy_from_slice(&table[0][..mask.len()]);
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn add_products(sums: &mut [f64], products: &[Lanes<f64>], weights: &Lanes<f64>) {
    for (total, values) in sums.iter_mut().zip(products) {
        *total += sum(STRIP, |t| weights[t] * values[t]);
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

    /// yᴴ R⁻¹ y for unit vectors, which a trace of 1 keeps at 1 or more.
    fn quadratic_forms(&self, products: &[Lanes<f64>]) -> Lanes<f64> {
        vectorised!(_ => {
            let mut forms = [0.0; STRIP];
            for (values, &coefficient) in products.iter().zip(&self.coefficients) {
                add_scaled(&mut forms, coefficient, values);
            }
            forms.map(|form| form.max(1.0))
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
