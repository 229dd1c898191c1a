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
        let (count, d) = (data.rows.count(), data.rows.width());
        let mut values = zeros::<f32>(count.div_ceil(STRIP) * d * STRIP);
        let mut weights = vec![[0.0; STRIP]; count.div_ceil(STRIP)];
        let (columns, total) = (values.as_chunks_mut::<STRIP>().0, data.totals().0);
        for (strip, rows) in cut(0..count, STRIP).enumerate() {
            for j in 0..d {
                for (slot, row) in columns[strip * d + j].iter_mut().zip(rows.clone()) {
                    *slot = data.rows.get(row, j) as f32;
                }
            }
            weights[strip]
                .iter_mut()
                .zip(rows)
                .for_each(|(slot, row)| *slot = data.weight(row) / total);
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

/// Chooses `k` rows, each the best of a few drawn in proportion to weight × squared distance from
/// the rows chosen before. Rows repeat only when no distinct one is left.
pub fn spread_rows(data: Data, k: usize, random: &mut Random) -> Result<Vec<usize>> {
    let points = Points::new(data);
    let (strips, trials) =
        (points.weights.len(), 2 * (1 + (k as f64).ln() as usize / 2 + usize::from(k > 2)));
    // For each strip: each row's squared distance from its nearest centre, and their weighted sum.
    let mut nearest = vec![[1.0; STRIP]; strips];
    let mut potential: Vec<f64> =
        points.weights.iter().map(|weights| weights.iter().sum()).collect();
    // The same as they would be with each candidate among the centres.
    let mut trial_nearest = vec![[0.0; STRIP]; strips * trials];
    let mut trial_potential = vec![0.0; strips * trials];
    let per_row = (trials * (points.features + 8)) as f64 / 16.0;
    let chunk = chunk_rows(strips * STRIP, per_row, 0) / STRIP;
    let mut chosen = Vec::with_capacity(k);
    while chosen.len() < k {
        let candidates: Option<Vec<usize>> =
            (0..trials).map(|_| draw(&points, &nearest, &potential, random)).collect();
        let Some(candidates) = candidates else {
            return Ok(chosen.iter().copied().cycle().take(k).collect());
        };
        if chosen.is_empty() {
            nearest.fill([f32::INFINITY; STRIP]);
        }
        let centres: Vec<f32> = candidates.iter().flat_map(|&row| points.point(row)).collect();
        let outputs = trial_nearest
            .chunks_mut(chunk * trials)
            .zip(trial_potential.chunks_mut(chunk * trials));
        let cycles = (per_row * (strips * STRIP) as f64) as usize;
        parallel::for_each(
            cut(0..strips, chunk).zip(outputs),
            cycles,
            || (),
            |(), (range, (tables, sums))| {
                vectorised!(simd => for ((strip, table), sums) in range.clone().zip(tables.chunks_mut(trials)).zip(sums.chunks_mut(trials)) {
                    Codewords(&centres).squared_distances(simd, points.strip(strip), table);
                    let (known, weights) = (&nearest[strip], &points.weights[strip]);
                    for (distances, total) in table.iter_mut().zip(sums) {
                        distances.iter_mut().zip(known).for_each(|(d, &k)| *d = if k < *d { k } else { *d });
                        *total = sum(STRIP, |lane| weights[lane] * f64::from(distances[lane]));
                    }
                });
                Ok(())
            },
        )?;
        let left = |trial: usize| sum(strips, |strip| trial_potential[strip * trials + trial]);
        let best = (0..trials).map(|trial| (left(trial), trial)).min_by(|a, b| a.0.total_cmp(&b.0));
        let best = best.expect("there are trials").1;
        for strip in 0..strips {
            (nearest[strip], potential[strip]) =
                (trial_nearest[strip * trials + best], trial_potential[strip * trials + best]);
        }
        chosen.push(candidates[best]);
        parallel::poll_interrupt()?;
    }
    Ok(chosen)
}

/// A row drawn in proportion to weight × `nearest`, or `None` if that is zero everywhere.
fn draw(
    points: &Points,
    nearest: &[Lanes<f32>],
    potential: &[f64],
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
