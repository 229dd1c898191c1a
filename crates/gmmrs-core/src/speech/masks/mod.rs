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

mod bin;
mod em;
mod spatial;

use ndarray::{ArrayView4, Axis};

use crate::linalg::{add_scaled, sum};
use crate::memory::check_room;
use crate::{Real, Result, ensure, parallel};
use bin::Bin;

const MAX_CHANNELS: usize = 64;
/// What a bin holds for each frame beside the products of its channels, at most.
const VALUES_PER_FRAME: usize = 6;

/// Writes the masks of speech and of noise, (2, frequencies, frames).
///
/// `stft` is (channels, frequencies, frames, real and imaginary), and must be finite.
pub fn estimate<T: Real>(stft: ArrayView4<T>, iterations: usize, out: &mut [f64]) -> Result<()> {
    let (channels, frequencies, frames, _) = stft.dim();
    ensure!(
        (2..=MAX_CHANNELS).contains(&channels),
        "the STFT's first axis must be 2 to {MAX_CHANNELS} channels, not {channels}"
    );
    ensure!(frequencies > 0 && frames > 0, "the STFT has no frequencies or no frames");
    let threads = parallel::num_threads().min(frequencies);
    check_room(threads * frames * (channels * channels + VALUES_PER_FRAME) * size_of::<f64>())?;
    // Until the end, the place of the noise's mask holds each frame's power.
    let (speech, noise) = out.split_at_mut(frequencies * frames);
    let fit_bin = |(): &mut (), (frequency, (mask, powers)): (usize, (&mut [f64], &mut [f64]))| {
        let bin = Bin::new(stft.index_axis(Axis(1), frequency));
        powers.copy_from_slice(&bin.powers[..frames]);
        em::fit(&bin, iterations, mask)?;
        // Speech comes on top of the noise, so its frames are the louder ones.
        let amplitudes: Vec<f64> = powers.iter().map(|power| power.sqrt()).collect();
        orient(mask, powers, &amplitudes);
        Ok(())
    };
    let bins = speech.chunks_exact_mut(frames).zip(noise.chunks_exact_mut(frames)).enumerate();
    let cycles = (stft.len() * channels).saturating_mul(1 + iterations / 4);
    parallel::for_each(bins, cycles, || (), fit_bin)?;

    // Where speech is weak, loudness is a poor guide, but it comes and goes in all bins at once.
    let mut activity = vec![0.0; frames];
    for mask in speech.chunks_exact(frames) {
        add_scaled(&mut activity, 1.0, mask);
    }
    for (mask, powers) in speech.chunks_exact_mut(frames).zip(noise.chunks_exact(frames)) {
        orient(mask, powers, &activity);
    }
    for (noise, speech) in noise.iter_mut().zip(speech) {
        *noise = 1.0 - *speech;
    }
    Ok(())
}

/// Swaps the two sources unless `mask` rises with `guide`. Silent frames have no say, and stay noise.
fn orient(mask: &mut [f64], powers: &[f64], guide: &[f64]) {
    let heard = |t: usize| f64::from(powers[t] > 0.0);
    let mean = sum(mask.len(), |t| mask[t]) / sum(mask.len(), heard);
    let covariance = sum(mask.len(), |t| heard(t) * (mask[t] - mean) * guide[t]);
    if covariance < 0.0 {
        for t in 0..mask.len() {
            mask[t] = heard(t) - mask[t];
        }
    }
}
