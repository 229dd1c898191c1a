//! The frames of one frequency, as the products y yᴴ of their channels.

use std::ops::Range;

use ndarray::{ArrayView2, ArrayView3};

use crate::base::pieces::cut;
use crate::simd::{Buffer, Lanes, STRIP, zeros};
use crate::{Real, vectorised};

/// Powers are capped at this many times that of a loud frame, so that a click outweighs nothing.
const CAP: f64 = 4.0;
const LOUD_PERCENTILE: usize = 97;
/// Keeps the gain of a dead channel finite.
const LEAST_LEVEL: f64 = 1e-100;

pub struct Bin {
    pub channels: usize,
    /// For each strip, y yᴴ / ‖y‖²: real parts on and below the diagonal, imaginary ones above.
    products: Buffer<f64>,
    /// ‖y‖² at equal gains, and capped. It is zero for silence and past the last frame.
    pub powers: Vec<f64>,
}

pub struct Strip<'a> {
    /// M² entries.
    pub products: &'a [Lanes<f64>],
    pub powers: &'a Lanes<f64>,
}

/// One channel of a strip: its real parts and its imaginary parts.
type Channel = [Lanes<f64>; 2];

/// Reads strips at equal gains. The model does not depend on the gains, so neither should its start.
struct Leveller<'a, T> {
    stft: ArrayView3<'a, T>,
    largest: f64,
    gains: Vec<f64>,
}

impl Bin {
    /// `stft` is (channels, frames, real and imaginary).
    pub fn new<T: Real>(stft: ArrayView3<T>) -> Self {
        let (m, frames, _) = stft.dim();
        let leveller = Leveller::new(stft);
        let mut products = zeros::<f64>(frames.div_ceil(STRIP) * m * m * STRIP);
        let mut powers = Vec::new();
        let mut y = vec![[[0.0; STRIP]; 2]; m];
        let strips = products.as_chunks_mut::<STRIP>().0.chunks_exact_mut(m * m);
        for (strip, products) in cut(0..frames, STRIP).zip(strips) {
            let power = leveller.read(strip, &mut y);
            let scales = power.map(|power| if power.is_normal() { power.recip() } else { 0.0 });
            vectorised!(_ => outer_products(&y, &scales, products));
            powers.extend(power.map(|power| if power.is_normal() { power } else { 0.0 }));
        }
        cap(&mut powers);
        Self { channels: m, products, powers }
    }

    pub fn strips(&self) -> impl Iterator<Item = Strip<'_>> {
        let products = self.products.as_chunks().0.chunks_exact(self.channels.pow(2));
        let powers = self.powers.as_chunks().0;
        products.zip(powers).map(|(products, powers)| Strip { products, powers })
    }
}

impl<'a, T: Real> Leveller<'a, T> {
    fn new(stft: ArrayView3<'a, T>) -> Self {
        let largest = stft.fold(f64::MIN_POSITIVE, |top, value| top.max(value.wide().abs()));
        let gain = |channel: ArrayView2<T>| {
            let level = channel.fold(0.0, |sum, value| sum + value.wide().abs() / largest);
            level.max(LEAST_LEVEL).recip()
        };
        Self { gains: stft.outer_iter().map(gain).collect(), stft, largest }
    }

    /// Sets `y` to some frames, and returns their powers.
    fn read(&self, frames: Range<usize>, y: &mut [Channel]) -> Lanes<f64> {
        let mut power = [0.0; STRIP];
        for (channel, (parts, gain)) in y.iter_mut().zip(&self.gains).enumerate() {
            for (part, values) in parts.iter_mut().enumerate() {
                for (lane, t) in frames.clone().enumerate() {
                    values[lane] = self.stft[[channel, t, part]].wide() / self.largest * gain;
                    power[lane] += values[lane].powi(2);
                }
            }
        }
        power
    }
}

#[inline(always)]
fn outer_products(y: &[Channel], scales: &Lanes<f64>, out: &mut [Lanes<f64>]) {
    for (i, out) in out.chunks_exact_mut(y.len()).enumerate() {
        for (j, out) in out.iter_mut().enumerate() {
            // The two channels are a + ib and c + id.
            let [a, b] = &y[i];
            let [c, d] = &y[j];
            if i >= j {
                for t in 0..STRIP {
                    out[t] = (a[t] * c[t] + b[t] * d[t]) * scales[t];
                }
            } else {
                for t in 0..STRIP {
                    out[t] = (b[t] * c[t] - a[t] * d[t]) * scales[t];
                }
            }
        }
    }
}

fn cap(powers: &mut [f64]) {
    let mut heard: Vec<f64> = powers.iter().copied().filter(|&power| power > 0.0).collect();
    let Some(last) = heard.len().checked_sub(1) else { return };
    let (_, loud, _) = heard.select_nth_unstable_by(last * LOUD_PERCENTILE / 100, f64::total_cmp);
    for power in powers {
        *power = power.min(CAP * *loud);
    }
}
