//! From scores to best components, log-likelihoods and posteriors.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::math::{exp, ln};
use crate::simd::{Lanes, Real, STRIP, Vector, lanes, load, splat, store};
use crate::vectorised;

/// Runs `$body` for each group of `$N` vectors that holds some of `$rows` rows. A few rows need
/// one vector; more take four at a time, so that no result waits on the one before.
macro_rules! for_vector_groups {
    ($len:expr, $rows:expr, $first:ident, $N:ident => $body:block) => {
        if $rows <= $len {
            const $N: usize = 1;
            let $first = 0;
            $body
        } else {
            const $N: usize = 4;
            for group in 0..$rows.min(STRIP).div_ceil($N * $len) {
                let $first = group * $N;
                $body
            }
        }
    };
}

/// The largest score of each of the first `rows` lanes.
pub fn maximum<T: Real>(table: &[Lanes<T>], rows: usize) -> Lanes<T> {
    let mut top = [T::zero(); STRIP];
    vectorised!(simd => for_vector_groups!(lanes::<T, _>(simd), rows, first, N => {
        let mut best = [splat(simd, T::neg_infinity()); N];
        for scores in table {
            for v in 0..N {
                best[v] = load(simd, scores, first + v).max(best[v]);
            }
        }
        for v in 0..N {
            store(best[v], &mut top, first + v);
        }
    }));
    top
}

/// The lowest index at which each lane reaches its `top` score.
pub fn position<T: Real>(table: &[Lanes<T>], top: &Lanes<T>, rows: usize) -> Lanes<T> {
    let mut found = [T::zero(); STRIP];
    vectorised!(simd => for_vector_groups!(lanes::<T, _>(simd), rows, first, N => {
        let mut best = [splat(simd, T::zero()); N];
        let mut index = splat(simd, T::of(table.len() as f64));
        for scores in table.iter().rev() {
            index -= splat(simd, T::one());
            for v in 0..N {
                let reached = load(simd, scores, first + v).simd_eq(load(simd, top, first + v));
                best[v] = reached.select(index, best[v]);
            }
        }
        for v in 0..N {
            store(best[v], &mut found, first + v);
        }
    }));
    found
}

/// Rules out all but one component in each lane that has a slot, and makes its score the `top`.
pub fn pin<T: Real>(
    table: &mut [Lanes<T>],
    slots: impl Iterator<Item = Option<usize>>,
    top: &mut Lanes<T>,
) {
    let free = -T::one();
    let mut pins = [free; STRIP];
    for (lane, slot) in slots.enumerate() {
        if let Some(slot) = slot {
            pins[lane] = T::of(slot as f64);
            top[lane] = table[slot][lane];
        }
    }
    vectorised!(simd => for (slot, scores) in table.iter_mut().enumerate() {
        for v in 0..STRIP / lanes::<T, _>(simd) {
            let pins = load(simd, &pins, v);
            let allowed = pins.simd_eq(free) | pins.simd_eq(T::of(slot as f64));
            store(allowed.select(load(simd, scores, v), splat(simd, T::neg_infinity())), scores, v);
        }
    });
}

/// `scores − top` for a group of vectors, unless all of it is below `cutoff`.
#[inline(always)]
fn relative<T: Real, S: Simd, const N: usize>(
    simd: S,
    scores: &Lanes<T>,
    top: &Lanes<T>,
    first: usize,
    cutoff: f64,
) -> Option<[Vector<T, S>; N]> {
    let (mut gaps, mut best) = ([splat(simd, T::zero()); N], splat(simd, T::neg_infinity()));
    for v in 0..N {
        gaps[v] = load(simd, scores, first + v) - load(simd, top, first + v);
        best = if v == 0 { gaps[v] } else { gaps[v].max(best) };
    }
    (!best.simd_lt(T::of(cutoff)).all_true()).then_some(gaps)
}

/// Σ_k exp(score − top) in each lane.
pub fn sum_exp<T: Real>(table: &[Lanes<T>], top: &Lanes<T>, rows: usize) -> Lanes<T> {
    let mut total = [T::one(); STRIP];
    vectorised!(simd => for_vector_groups!(lanes::<T, _>(simd), rows, first, N => {
        let mut sums = [splat(simd, T::zero()); N];
        for scores in table {
            let Some(gaps) = relative::<T, _, N>(simd, scores, top, first, T::NEGLIGIBLE) else { continue };
            let values = exp::<T, _, N>(simd, gaps);
            for v in 0..N {
                sums[v] += values[v];
            }
        }
        for v in 0..N {
            store(sums[v], &mut total, first + v);
        }
    }));
    total
}

/// Replaces each score by exp(score − top), or by zero if the difference is below `cutoff`.
///
/// Returns the sum in each lane. Bit i of `kept[k]` says whether lane i of component k survived.
pub fn exponentiate<T: Real>(
    table: &mut [Lanes<T>],
    top: &Lanes<T>,
    rows: usize,
    cutoff: f64,
    kept: &mut [u64],
) -> Lanes<T> {
    let mut total = [T::one(); STRIP];
    let in_use = u64::MAX >> (STRIP - rows);
    kept.fill(0);
    vectorised!(simd => for_vector_groups!(lanes::<T, _>(simd), rows, first, N => {
        let zero = splat(simd, T::zero());
        let mut sums = [zero; N];
        for (scores, kept) in table.iter_mut().zip(kept.iter_mut()) {
            let Some(gaps) = relative::<T, _, N>(simd, scores, top, first, cutoff) else {
                (first..first + N).for_each(|v| store(zero, scores, v));
                continue;
            };
            let (values, mut bits) = (exp::<T, _, N>(simd, gaps), 0);
            for v in 0..N {
                let keep = gaps[v].simd_ge(T::of(cutoff));
                let value = keep.select(values[v], zero);
                sums[v] += value;
                store(value, scores, first + v);
                bits |= keep.to_bitmask() << ((first + v) * lanes::<T, _>(simd));
            }
            *kept |= bits & in_use;
        }
        for v in 0..N {
            store(sums[v], &mut total, first + v);
        }
    }));
    total
}

/// Divides each lane of the table by its sum.
pub fn normalise<T: Real>(table: &mut [Lanes<T>], sums: &Lanes<T>, rows: usize) {
    vectorised!(simd => for_vector_groups!(lanes::<T, _>(simd), rows, first, N => {
        let mut scales = [splat(simd, T::one()); N];
        for v in 0..N {
            scales[v] /= load(simd, sums, first + v);
        }
        for values in table.iter_mut() {
            for v in 0..N {
                store(load(simd, values, first + v) * scales[v], values, first + v);
            }
        }
    }));
}

/// `top + ln sums` in each lane: the log-likelihood.
pub fn log_total<T: Real>(top: &Lanes<T>, sums: &Lanes<T>) -> Lanes<T> {
    let mut out = [T::zero(); STRIP];
    vectorised!(simd => for v in 0..STRIP / lanes::<T, _>(simd) {
        store(load(simd, top, v) + ln::<T, _>(simd, load(simd, sums, v)), &mut out, v);
    });
    out
}

/// Turns scores with no constant term, −½ distance², into distances.
pub fn distances<T: Real>(table: &mut [Lanes<T>], rows: usize) {
    vectorised!(simd => for values in table.iter_mut() {
        for v in 0..rows.div_ceil(lanes::<T, _>(simd)) {
            store((load(simd, values, v).abs() * T::of(2.0)).sqrt(), values, v);
        }
    });
}

/// ln Σ exp(score) of one list, which it overwrites.
pub fn log_sum_exp<T: Real>(scores: &mut [T]) -> T {
    vectorised!(simd => {
        let top = subtract_maximum(simd, scores);
        exp_in_place(simd, scores);
        top + sum(simd, scores).ln()
    })
}

/// Turns lists of scores into posteriors in place, and gives each list's log-sum-exp.
///
/// List i is `scores[ends[i − 1]..ends[i]]`.
pub fn normalise_lists<T: Real>(scores: &mut [T], ends: &[usize], totals: &mut [T]) {
    let lists = || std::iter::once(&0).chain(ends).zip(ends).map(|(&start, &end)| start..end);
    vectorised!(simd => {
        for (list, total) in lists().zip(totals.iter_mut()) {
            *total = subtract_maximum(simd, &mut scores[list]);
        }
        // One pass over all the lists fills the vectors even when each list is short.
        exp_in_place(simd, scores);
        for (list, total) in lists().zip(totals.iter_mut()) {
            let sum = sum(simd, &scores[list.clone()]);
            let scale = sum.recip();
            scores[list].iter_mut().for_each(|value| *value *= scale);
            *total += sum.ln();
        }
    });
}

#[inline(always)]
fn subtract_maximum<T: Real, S: Simd>(simd: S, list: &mut [T]) -> T {
    let len = lanes::<T, S>(simd);
    let mut best = splat(simd, T::neg_infinity());
    for v in 0..list.len() / len {
        best = load(simd, list, v).max(best);
    }
    let rest = list.chunks_exact(len).remainder();
    let top = rest.iter().fold(best.reduce_max(), |top, &s| if s > top { s } else { top });
    list.iter_mut().for_each(|score| *score -= top);
    top
}

#[inline(always)]
fn sum<T: Real, S: Simd>(simd: S, list: &[T]) -> T {
    let len = lanes::<T, S>(simd);
    let mut sums = splat(simd, T::zero());
    for v in 0..list.len() / len {
        sums += load(simd, list, v);
    }
    list.chunks_exact(len).remainder().iter().fold(sums.reduce_sum(), |sum, &value| sum + value)
}

#[simd]
fn exp_in_place<T: Real, S: Simd>(simd: S, values: &mut [T]) {
    let zero = splat(simd, T::zero());
    let mut chunks = values.chunks_exact_mut(lanes::<T, S>(simd));
    for chunk in &mut chunks {
        let x = load(simd, chunk, 0);
        store(x.simd_ge(T::of(T::EXP_FLOOR)).select(exp::<T, S, 1>(simd, [x])[0], zero), chunk, 0);
    }
    let rest = chunks.into_remainder();
    if !rest.is_empty() {
        let mut whole = zero;
        whole.as_mut_slice()[..rest.len()].copy_from_slice(rest);
        exp_in_place(simd, whole.as_mut_slice());
        rest.copy_from_slice(&whole.as_slice()[..rest.len()]);
    }
}
