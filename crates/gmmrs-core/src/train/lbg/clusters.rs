//! Codewords, and the rows that are nearest to each.

use std::sync::Mutex;

use ndarray::Array2;

use crate::base::pieces::cut;
use crate::base::stage::Stage;
use crate::kernel::Codewords;
use crate::linalg::{add_scaled, stack};
use crate::simd::{STRIP, padded, squared_distance, zeros};
use crate::{Result, ensure, parallel, vectorised};

/// Values that a thread assigns at a time: they stay in its cache until they have been summed.
const CHUNK_VALUES: usize = 1 << 15;
const LEAST_CHUNK_ROWS: usize = 4 * STRIP;
const MOST_CHUNK_ROWS: usize = 4096;

pub struct Clusters<'a> {
    width: usize,
    /// (size, width), by row
    codewords: Vec<f64>,
    /// The codewords for which the members' clearances hold.
    earlier: Vec<f64>,
    chunks: Vec<Chunk<'a>>,
}

/// Consecutive rows, and where each belongs.
struct Chunk<'a> {
    values: &'a [f64],
    members: Mutex<Vec<Member>>,
}

#[derive(Clone, Copy, Default)]
struct Member {
    label: usize,
    /// A distance that no other codeword is within.
    clearance: f64,
}

/// What one pass found in each cluster.
pub struct Tally {
    pub counts: Vec<usize>,
    sums: Vec<f64>,
    /// The mean squared distance of a row from its codeword.
    pub distortion: f64,
}

impl Tally {
    /// The first of the clusters with the most rows.
    pub fn largest(&self) -> usize {
        let most = self.counts.iter().max();
        self.counts.iter().position(|count| Some(count) == most).expect("there are clusters")
    }
}

impl<'a> Clusters<'a> {
    pub fn new(values: &'a [f64], width: usize, codewords: Vec<f64>) -> Self {
        let chunk_rows = (CHUNK_VALUES / width).clamp(LEAST_CHUNK_ROWS, MOST_CHUNK_ROWS);
        let chunk = |values: &'a [f64]| {
            let members = vec![Member::default(); values.len() / width];
            Chunk { values, members: Mutex::new(members) }
        };
        let chunks = values.chunks(chunk_rows * width).map(chunk).collect();
        Self { width, codewords, earlier: Vec::new(), chunks }
    }

    pub fn size(&self) -> usize {
        self.codewords.len() / self.width
    }

    pub fn codewords(&self) -> Array2<f64> {
        stack(self.codewords.chunks_exact(self.width), self.width)
    }

    pub fn labels(&self) -> Vec<i64> {
        let mut labels = Vec::new();
        for chunk in &self.chunks {
            labels.extend(chunk.members.lock().unwrap().iter().map(|member| member.label as i64));
        }
        labels
    }

    fn codeword(&self, cluster: usize) -> &[f64] {
        &self.codewords[cluster * self.width..][..self.width]
    }

    /// Puts `parent` and `child`, which may be new, on either side of the parent's codeword.
    pub fn split(&mut self, parent: usize, child: usize, mut draw_offset: impl FnMut() -> f64) {
        let width = self.width;
        if child == self.size() {
            self.codewords.resize((child + 1) * width, 0.0);
        }
        for column in 0..width {
            let centre = self.codewords[parent * width + column];
            let offset = draw_offset();
            self.codewords[child * width + column] = centre - offset;
            self.codewords[parent * width + column] = centre + offset;
        }
    }

    /// Moves the codeword of each cluster of at least `min_rows` rows to their mean.
    pub fn move_to_means(&mut self, tally: &Tally, min_rows: usize) {
        let codewords = self.codewords.chunks_exact_mut(self.width);
        let sums = tally.sums.chunks_exact(self.width);
        for ((codeword, sums), &count) in codewords.zip(sums).zip(&tally.counts) {
            if count >= min_rows {
                for (value, sum) in codeword.iter_mut().zip(sums) {
                    *value = sum * (count as f64).recip();
                }
            }
        }
    }

    /// Puts each row in the cluster of its nearest codeword.
    pub fn assign(&mut self) -> Result<Tally> {
        let width = self.width;
        let drift = self.drift();
        let mut counts = vec![0; self.size()];
        let mut sums = vec![0.0; self.codewords.len()];
        let mut squares = 0.0;
        let add_chunk = |(chunk, chunk_squares): (&Chunk, f64)| {
            let members = chunk.members.lock().unwrap();
            let rows = chunk.values.chunks_exact(width);
            vectorised!(_ => for (row, member) in rows.zip(members.iter()) {
                counts[member.label] += 1;
                add_scaled(&mut sums[member.label * width..][..width], 1.0, row);
            });
            squares += chunk_squares;
        };
        let values: usize = self.chunks.iter().map(|chunk| chunk.values.len()).sum();
        let cycles = values * (8 + self.size()) / 8;
        let assign_chunk = |(): &mut (), index: usize| {
            let chunk = &self.chunks[index];
            Ok((chunk, self.assign_chunk(chunk, drift)))
        };
        parallel::in_order(self.chunks.len(), cycles, || (), assign_chunk, add_chunk)?;
        ensure!(
            squares.is_finite(),
            "the squared distances are too large to represent; rescale the data"
        );
        self.earlier.clone_from(&self.codewords);
        Ok(Tally { counts, sums, distortion: squares / (values / width) as f64 })
    }

    /// The furthest that a codeword has moved since the clearances were found.
    fn drift(&self) -> f64 {
        if self.earlier.len() != self.codewords.len() {
            return f64::INFINITY;
        }
        let mut furthest = 0.0_f64;
        vectorised!(simd => for (cluster, old) in self.earlier.chunks_exact(self.width).enumerate() {
            furthest = furthest.max(squared_distance(simd, old, self.codeword(cluster)));
        });
        furthest.sqrt() * (1.0 + Codewords::MARGIN)
    }

    /// Returns the chunk's summed squared distance. By Hamerly's bound, a row that is nearer to
    /// its codeword than its clearance needs no search.
    fn assign_chunk(&self, chunk: &Chunk, drift: f64) -> f64 {
        let width = self.width;
        let row = |index: usize| &chunk.values[index * width..][..width];
        let mut members = chunk.members.lock().unwrap();
        let mut doubtful = Vec::new();
        let mut squares = 0.0;
        vectorised!(simd => for (index, member) in members.iter_mut().enumerate() {
            let own = squared_distance(simd, row(index), self.codeword(member.label));
            member.clearance = (member.clearance * (1.0 - Codewords::MARGIN) - drift).max(0.0);
            if own < member.clearance * member.clearance {
                squares += own;
            } else {
                doubtful.push(index);
            }
        });

        let gathered = stack(doubtful.iter().map(|&index| row(index)), width);
        let origin = zeros::<f64>(padded::<f64>(width));
        let mut strip = zeros::<f64>(width * STRIP);
        let strip = strip.as_chunks_mut().0;
        let mut stage = Stage::default();
        for range in cut(0..doubtful.len(), STRIP) {
            stage.load_strip(&gathered.view().into(), range.clone(), &origin, strip);
            vectorised!(simd => {
                let nearest = Codewords(&self.codewords).nearest(simd, strip);
                for (lane, &index) in doubtful[range.clone()].iter().enumerate() {
                    let label = nearest.labels[lane] as usize;
                    members[index] = Member { label, clearance: nearest.clearances[lane].sqrt() };
                    squares += squared_distance(simd, row(index), self.codeword(label));
                }
            });
        }
        squares
    }
}
