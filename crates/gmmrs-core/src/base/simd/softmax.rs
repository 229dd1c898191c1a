//! From scores to best components, log-likelihoods and posteriors.

use fearless_simd::prelude::*;

use super::bits::lanes_in_use;
use super::math::{exp, ln};
use super::real::Real;
use super::vectors::{Lanes, STRIP, VECTORS, Vector, lanes, load, load_first, splat, store};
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
            const $N: usize = VECTORS;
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
    let mut gaps = [splat(simd, T::zero()); N];
    let mut best = splat(simd, T::neg_infinity());
    for v in 0..N {
        gaps[v] = load(simd, scores, first + v) - load(simd, top, first + v);
        best = if v == 0 { gaps[v] } else { gaps[v].max(best) };
    }
    if best.simd_lt(T::of(cutoff)).all_true() { None } else { Some(gaps) }
}

/// Σ_k exp(score − top) in each lane.
pub fn sum_exp<T: Real>(table: &[Lanes<T>], top: &Lanes<T>, rows: usize) -> Lanes<T> {
    let mut total = [T::one(); STRIP];
    vectorised!(simd => for_vector_groups!(lanes::<T, _>(simd), rows, first, N => {
        let mut sums = [splat(simd, T::zero()); N];
        for scores in table {
            let gaps = relative::<T, _, N>(simd, scores, top, first, T::NEGLIGIBLE);
            let Some(gaps) = gaps else { continue };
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
    let in_use = lanes_in_use(rows);
    kept.fill(0);
    vectorised!(simd => for_vector_groups!(lanes::<T, _>(simd), rows, first, N => {
        let zero = splat(simd, T::zero());
        let mut sums = [zero; N];
        for (scores, kept) in table.iter_mut().zip(kept.iter_mut()) {
            let Some(gaps) = relative::<T, _, N>(simd, scores, top, first, cutoff) else {
                for v in first..first + N {
                    store(zero, scores, v);
                }
                continue;
            };
            let values = exp::<T, _, N>(simd, gaps);
            let mut bits = 0;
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

/// ln Σ_k exp(score) in each of the first `rows` lanes.
#[inline(always)]
pub fn log_sum_lanes<T: Real>(table: &[Lanes<T>], rows: usize) -> Lanes<T> {
    if let [only] = table {
        return *only;
    }
    let top = maximum(table, rows);
    log_total(&top, &sum_exp(table, &top, rows))
}

/// Turns scores with no constant term, −½ distance², into distances.
pub fn distances<T: Real>(table: &mut [Lanes<T>], rows: usize) {
    vectorised!(simd => for values in table.iter_mut() {
        for v in 0..rows.div_ceil(lanes::<T, _>(simd)) {
            store((load(simd, values, v).abs() * T::of(2.0)).sqrt(), values, v);
        }
    });
}

/// The largest of the first `count` values of a slice, which may run on.
#[inline(always)]
pub fn list_maximum<T: Real, S: Simd>(simd: S, values: &[T], count: usize) -> T {
    let mut best = splat(simd, T::neg_infinity());
    for start in (0..count).step_by(lanes::<T, S>(simd)) {
        best = load_first(simd, &values[start..], count - start, T::neg_infinity()).max(best);
    }
    best.reduce_max()
}

/// Σ exp(value − top) over the first `count` values, without those more than −`cutoff` below `top`.
///
/// `emit` gets each vector of exponentials, with its position.
#[inline(always)]
pub fn list_sum_exp<T: Real, S: Simd>(
    simd: S,
    (values, count): (&[T], usize),
    top: T,
    cutoff: f64,
    mut emit: impl FnMut(usize, Vector<T, S>),
) -> T {
    let zero = splat(simd, T::zero());
    let mut sums = zero;
    for start in (0..count).step_by(lanes::<T, S>(simd)) {
        let gaps = load_first(simd, &values[start..], count - start, T::neg_infinity()) - top;
        let [exponentials] = exp::<T, S, 1>(simd, [gaps]);
        let kept = gaps.simd_ge(T::of(cutoff)).select(exponentials, zero);
        sums += kept;
        emit(start, kept);
    }
    sums.reduce_sum()
}

/// ln Σ exp(score) of one list. It is not finite if no score is.
pub fn log_sum_exp<T: Real>(scores: &[T]) -> T {
    vectorised!(simd => {
        let top = list_maximum(simd, scores, scores.len());
        top + list_sum_exp(simd, (scores, scores.len()), top, T::EXP_FLOOR, |_, _| ()).ln()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_exp_and_ln<T: Real>() {
        let zeros = [T::zero(); STRIP];
        let close = |found: T, exact: f64| {
            (found.wide() - exact).abs() <= 4.0 * T::epsilon().wide() * (1.0 + exact.abs())
        };
        for step in [1e-4, 0.013, 1.3] {
            let x: Lanes<T> = std::array::from_fn(|lane| T::of(-step * lane as f64));
            let values = exponentiate(&mut [x], &zeros, STRIP, T::EXP_FLOOR, &mut [0]);
            let sums = values.map(T::recip);
            let logarithms = log_total(&zeros, &sums);
            for lane in 0..STRIP {
                assert!(close(values[lane], x[lane].wide().exp()));
                assert!(close(logarithms[lane], sums[lane].wide().ln()));
            }
        }
    }

    #[test]
    fn exp_and_ln_are_accurate_to_a_few_places() {
        check_exp_and_ln::<f32>();
        check_exp_and_ln::<f64>();
    }

    #[test]
    fn a_list_of_any_length_has_its_log_sum() {
        for count in 1..40 {
            let scores: Vec<f64> = (0..count).map(|i| 800.0 + (i * 7 % 5) as f64).collect();
            let exact = 800.0 + scores.iter().map(|score| (score - 800.0).exp()).sum::<f64>().ln();
            assert!((log_sum_exp(&scores) - exact).abs() < 1e-12);
        }
    }
}
