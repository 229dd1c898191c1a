//! Greedy k-means++: choosing rows that are far apart as the first centres.

use rand::RngExt;

use crate::base::pieces::{chunk_rows, cut};
use crate::kernel::Codewords;
use crate::linalg::sum;
use crate::simd::{Buffer, Lanes, STRIP, zeros};
use crate::{Data, Random, Result, parallel, vectorised};

/// Standardised rows in strips, kept that way because every centre passes over all of them.
struct Points {
    features: usize,
    values: Buffer<f32>,
    /// Zero in the lanes past the last row.
    weights: Vec<Lanes<f64>>,
}

impl Points {
    fn new(data: Data) -> Self {
        let count = data.rows.count();
        let d = data.rows.width();
        let (total, _) = data.totals();
        let mut values = zeros::<f32>(count.div_ceil(STRIP) * d * STRIP);
        let mut weights = vec![[0.0; STRIP]; count.div_ceil(STRIP)];
        let columns = values.as_chunks_mut::<STRIP>().0;
        for (strip, rows) in cut(0..count, STRIP).enumerate() {
            for j in 0..d {
                for (slot, row) in columns[strip * d + j].iter_mut().zip(rows.clone()) {
                    *slot = data.rows.get(row, j) as f32;
                }
            }
            for (slot, row) in weights[strip].iter_mut().zip(rows) {
                *slot = data.weight(row) / total;
            }
        }
        Self { features: d, values, weights }
    }

    fn strip(&self, index: usize) -> &[Lanes<f32>] {
        &self.values.as_chunks().0[index * self.features..][..self.features]
    }

    fn point(&self, row: usize) -> impl Iterator<Item = f32> {
        self.strip(row / STRIP).iter().map(move |column| column[row % STRIP])
    }
}

/// Each row's squared distance from its nearest centre, and their weighted sum in each strip.
struct Distances {
    nearest: Vec<Lanes<f32>>,
    potential: Vec<f64>,
}

/// Chooses `k` rows, each the best of a few drawn in proportion to weight × squared distance from
/// the rows chosen before. Rows repeat only when no distinct one is left.
pub fn spread_rows(data: Data, k: usize, random: &mut Random) -> Result<Vec<usize>> {
    let points = Points::new(data);
    let strips = points.weights.len();
    // About scikit-learn's 2 + ln k, and even, since the kernel takes centres in pairs.
    let trials = 2 * (1 + (k as f64).ln() as usize / 2 + usize::from(k > 2));
    // The first centre is drawn by weight alone.
    let mut present = Distances {
        nearest: vec![[1.0; STRIP]; strips],
        potential: points.weights.iter().map(|weights| weights.iter().sum()).collect(),
    };
    let mut tried = Distances {
        nearest: vec![[0.0; STRIP]; strips * trials],
        potential: vec![0.0; strips * trials],
    };
    let mut chosen = Vec::with_capacity(k);
    while chosen.len() < k {
        let candidates: Option<Vec<usize>> =
            (0..trials).map(|_| draw(&points, &present, random)).collect();
        let Some(candidates) = candidates else {
            return Ok(chosen.iter().copied().cycle().take(k).collect());
        };
        if chosen.is_empty() {
            present.nearest.fill([f32::INFINITY; STRIP]);
        }
        try_centres(&points, &candidates, &present, &mut tried)?;
        let left = |trial: usize| sum(strips, |strip| tried.potential[strip * trials + trial]);
        let ranked = (0..trials).map(|trial| (left(trial), trial));
        let (_, best) = ranked.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are trials");
        for strip in 0..strips {
            present.nearest[strip] = tried.nearest[strip * trials + best];
            present.potential[strip] = tried.potential[strip * trials + best];
        }
        chosen.push(candidates[best]);
        parallel::poll_interrupt()?;
    }
    Ok(chosen)
}

/// Sets `tried` to what `present` would be with each candidate among the centres: (strips, trials).
fn try_centres(
    points: &Points,
    candidates: &[usize],
    present: &Distances,
    tried: &mut Distances,
) -> Result<()> {
    let strips = points.weights.len();
    let trials = candidates.len();
    let centres: Vec<f32> = candidates.iter().flat_map(|&row| points.point(row)).collect();
    let per_row = (trials * (points.features + 8)) as f64 / 16.0;
    let chunk = chunk_rows(strips * STRIP, per_row, 0) / STRIP;
    let tables = tried.nearest.chunks_mut(chunk * trials);
    let sums = tried.potential.chunks_mut(chunk * trials);
    parallel::for_each(
        cut(0..strips, chunk).zip(tables.zip(sums)),
        (per_row * (strips * STRIP) as f64) as usize,
        || (),
        |(), (range, (tables, sums))| {
            let outputs = tables.chunks_mut(trials).zip(sums.chunks_mut(trials));
            vectorised!(simd => for (strip, (table, sums)) in range.zip(outputs) {
                Codewords(&centres).squared_distances(simd, points.strip(strip), table);
                let weights = &points.weights[strip];
                for (distances, total) in table.iter_mut().zip(sums) {
                    for (distance, &known) in distances.iter_mut().zip(&present.nearest[strip]) {
                        *distance = if known < *distance { known } else { *distance };
                    }
                    *total = sum(STRIP, |lane| weights[lane] * f64::from(distances[lane]));
                }
            });
            Ok(())
        },
    )
}

/// A row drawn in proportion to weight × `nearest`, or `None` if that is zero everywhere.
fn draw(
    points: &Points,
    Distances { nearest, potential }: &Distances,
    random: &mut Random,
) -> Option<usize> {
    /// Walks along `masses` until `left` is used up; rounding may leave it at the last with mass.
    fn walk(masses: impl Iterator<Item = f64>, left: &mut f64) -> Option<usize> {
        let mut last = None;
        for (index, mass) in masses.enumerate().filter(|&(_, mass)| mass > 0.0) {
            last = Some(index);
            if *left < mass {
                break;
            }
            *left -= mass;
        }
        last
    }
    let mut left = random.random::<f64>() * sum(potential.len(), |strip| potential[strip]);
    let strip = walk(potential.iter().copied(), &mut left)?;
    let masses = nearest[strip].iter().zip(&points.weights[strip]).map(|(&d, w)| f64::from(d) * w);
    Some(strip * STRIP + walk(masses, &mut left)?)
}
