//! The Linde-Buzo-Gray algorithm, with SPTK's random numbers and its order of operations.
//!
//! Twin codewords start so close that rounding decides some assignments. So means are summed in
//! the order of the rows, and distances that decide anything in the order of the coordinates.

use std::sync::Mutex;

use ndarray::{Array2, ArrayView2};

use crate::kernel::cut;
use crate::kernel::nearest::{MARGIN, nearest_two, squared_distance};
use crate::kernel::transpose::Stage;
use crate::linalg::{add_scaled, stack};
use crate::simd::{STRIP, padded, zeros};
use crate::{Error, Result, Rows, ensure, parallel, vectorised};

/// Values that a thread assigns at a time: they stay in its cache until they have been summed.
const CHUNK_VALUES: usize = 1 << 15;

#[derive(Clone, Copy)]
pub struct Lbg {
    pub size: usize,
    pub seed: i32,
    /// A cluster of fewer rows gives up its codeword.
    pub min_rows: usize,
    pub max_passes: usize,
    /// The passes at one size end when the distortion changes by less than this share.
    pub tol: f64,
    /// How far a split moves each twin, in units of a normal draw.
    pub perturb: f64,
}

pub struct Codebook {
    pub codewords: Array2<f64>,
    pub labels: Vec<i64>,
    /// The mean squared distance in the last pass that could still move the codewords.
    pub distortion: f64,
}

impl Lbg {
    /// Doubles the codebook, from `start` or the mean, until it has `size` codewords.
    ///
    /// If a last doubling would overshoot, only the clusters with the most rows are split.
    pub fn run(&self, values: &[f64], d: usize, start: Option<&[f64]>) -> Result<Codebook> {
        let rows =
            Rows::from(ArrayView2::from_shape((values.len() / d, d), values).expect("whole rows"));
        rows.check_shape(d)?;
        rows.check_finite()?;
        let (count, needed) = (rows.count(), self.size.saturating_mul(self.min_rows));
        ensure!(
            count >= needed,
            "{count} rows are too few for {} clusters, which need {needed}",
            self.size
        );
        let mut clusters = Clusters::new(values, d, start.map_or(vec![0.0; d], <[f64]>::to_vec));
        let (mut normals, mut tally) = (Normals::new(self.seed), clusters.assign()?);
        if start.is_none() {
            clusters.move_to_means(&tally, 1);
        }
        while clusters.size() < self.size {
            let mut parents: Vec<usize> = (0..clusters.size()).collect();
            if 2 * parents.len() > self.size {
                parents.sort_by_key(|&i| std::cmp::Reverse(tally.counts[i]));
                parents.truncate(self.size - parents.len());
            }
            for parent in parents {
                clusters.split(parent, clusters.size(), self.perturb, &mut normals);
            }
            tally = self.refine(&mut clusters, &mut normals)?;
        }
        clusters.assign()?;
        let labels = clusters.chunks.into_iter().flat_map(|chunk| chunk.into_inner().unwrap());
        Ok(Codebook {
            labels: labels.map(|member| member.label as i64).collect(),
            codewords: stack(clusters.codewords.chunks_exact(d), d),
            distortion: tally.distortion,
        })
    }

    fn refine(&self, clusters: &mut Clusters, normals: &mut Normals) -> Result<Tally> {
        let (mut before, mut passes) = (f64::MAX, 0);
        loop {
            let tally = clusters.assign()?;
            if tally.distortion == 0.0
                || (before - tally.distortion).abs() / tally.distortion < self.tol
            {
                return Ok(tally);
            }
            clusters.move_to_means(&tally, self.min_rows);
            let sizes = || tally.counts.iter().enumerate();
            let largest = sizes().rev().max_by_key(|(_, count)| **count).expect("not empty").0;
            for (small, _) in sizes().filter(|(_, count)| **count < self.min_rows) {
                clusters.split(largest, small, self.perturb, normals);
            }
            (before, passes) = (tally.distortion, passes + 1);
            if passes >= self.max_passes {
                return Ok(tally);
            }
            parallel::poll_interrupt()?;
        }
    }
}

/// A row's cluster, and a distance that no other codeword is within.
#[derive(Clone, Copy, Default)]
struct Member {
    label: usize,
    clearance: f64,
}

struct Clusters<'a> {
    values: &'a [f64],
    d: usize,
    codewords: Vec<f64>,
    /// The codewords for which the clearances hold.
    earlier: Vec<f64>,
    chunks: Vec<Mutex<Vec<Member>>>,
}

/// What one pass found in each cluster.
struct Tally {
    counts: Vec<usize>,
    sums: Vec<f64>,
    distortion: f64,
}

impl<'a> Clusters<'a> {
    fn new(values: &'a [f64], d: usize, codewords: Vec<f64>) -> Self {
        let chunks = cut(0..values.len() / d, Self::chunk_rows(d));
        let chunks = chunks.map(|rows| Mutex::new(vec![Member::default(); rows.len()])).collect();
        Self { values, d, codewords, earlier: Vec::new(), chunks }
    }

    fn chunk_rows(d: usize) -> usize {
        (CHUNK_VALUES / d).clamp(4 * STRIP, 4096)
    }

    fn size(&self) -> usize {
        self.codewords.len() / self.d
    }

    fn rows_of(&self, chunk: usize) -> &'a [f64] {
        self.values.chunks(Self::chunk_rows(self.d) * self.d).nth(chunk).expect("a chunk has rows")
    }

    fn split(&mut self, parent: usize, child: usize, perturb: f64, normals: &mut Normals) {
        let d = self.d;
        self.codewords.resize(self.codewords.len().max((child + 1) * d), 0.0);
        for j in 0..d {
            let (centre, offset) = (self.codewords[parent * d + j], perturb * normals.next());
            self.codewords[child * d + j] = centre - offset;
            self.codewords[parent * d + j] = centre + offset;
        }
    }

    fn move_to_means(&mut self, tally: &Tally, min_rows: usize) {
        for (i, (value, sum)) in self.codewords.iter_mut().zip(&tally.sums).enumerate() {
            if tally.counts[i / self.d] >= min_rows {
                *value = sum * (tally.counts[i / self.d] as f64).recip();
            }
        }
    }

    /// The furthest that a codeword has moved since the clearances were found.
    fn drift(&self) -> f64 {
        if self.earlier.len() != self.codewords.len() {
            return f64::INFINITY;
        }
        let pairs = self.earlier.chunks_exact(self.d).zip(self.codewords.chunks_exact(self.d));
        let moves = pairs.map(|(old, new)| vectorised!(simd => squared_distance(simd, old, new)));
        moves.fold(0.0, f64::max).sqrt() * (1.0 + MARGIN)
    }

    /// Puts each row in the cluster of its nearest codeword.
    fn assign(&mut self) -> Result<Tally> {
        let (d, drift) = (self.d, self.drift());
        let mut tally = Tally {
            counts: vec![0; self.size()],
            sums: vec![0.0; self.codewords.len()],
            distortion: 0.0,
        };
        let add = |(chunk, distortion): (usize, f64)| {
            let members = self.chunks[chunk].lock().unwrap();
            vectorised!(_ => for (row, member) in self.rows_of(chunk).chunks_exact(d).zip(members.iter()) {
                tally.counts[member.label] += 1;
                add_scaled(&mut tally.sums[member.label * d..][..d], 1.0, row);
            });
            tally.distortion += distortion;
        };
        let cycles = self.values.len() * (8 + self.size()) / 8;
        parallel::in_order(
            self.chunks.len(),
            cycles,
            || (),
            |(), chunk| Ok((chunk, self.assign_chunk(chunk, drift))),
            add,
        )?;
        if !tally.distortion.is_finite() {
            return Err(Error::Invalid(
                "the squared distances are too large to represent; rescale the data".into(),
            ));
        }
        tally.distortion /= (self.values.len() / d) as f64;
        self.earlier.clone_from(&self.codewords);
        Ok(tally)
    }

    /// Returns the chunk's summed squared distance. By Hamerly's bound, a row that is nearer to
    /// its codeword than its clearance needs no search.
    fn assign_chunk(&self, chunk: usize, drift: f64) -> f64 {
        let (d, values, mut members) =
            (self.d, self.rows_of(chunk), self.chunks[chunk].lock().unwrap());
        let (row, codeword) =
            (|i: usize| &values[i * d..][..d], |k: usize| &self.codewords[k * d..][..d]);
        let (mut doubtful, mut total) = (Vec::new(), 0.0);
        vectorised!(simd => for (i, member) in members.iter_mut().enumerate() {
            let own = squared_distance(simd, row(i), codeword(member.label));
            member.clearance = (member.clearance * (1.0 - MARGIN) - drift).max(0.0);
            if own < member.clearance * member.clearance { total += own } else { doubtful.push(i) }
        });
        let (origin, mut strip) = (zeros::<f64>(padded::<f64>(d)), zeros::<f64>(d * STRIP));
        let (strip, mut stage) = (strip.as_chunks_mut().0, Stage::default());
        let gathered = stack(doubtful.iter().map(|&i| row(i)), d);
        for range in cut(0..doubtful.len(), STRIP) {
            stage.load_strip(&gathered.view().into(), range.clone(), &origin, strip);
            vectorised!(simd => {
                let [labels, seconds] = nearest_two(simd, strip, &self.codewords);
                for (lane, &i) in doubtful[range.clone()].iter().enumerate() {
                    members[i] = Member { label: labels[lane] as usize, clearance: seconds[lane].sqrt() };
                    total += squared_distance(simd, row(i), codeword(members[i].label));
                }
            });
        }
        total
    }
}

/// SPTK's normal numbers: the polar method on C's textbook congruential generator.
struct Normals {
    state: u32,
    pending: Option<f64>,
}

impl Normals {
    fn new(seed: i32) -> Self {
        Self { state: seed as u32, pending: None }
    }

    /// Uniform from −1 to 1.
    fn uniform(&mut self) -> f64 {
        self.state = self.state.wrapping_mul(1_103_515_245).wrapping_add(12_345) & 0x7fff_ffff;
        2.0 * (f64::from(self.state >> 16) / 32767.0) - 1.0
    }

    fn next(&mut self) -> f64 {
        self.pending.take().unwrap_or_else(|| {
            loop {
                let (p, q) = (self.uniform(), self.uniform());
                let radius = p * p + q * q;
                if 0.0 < radius && radius < 1.0 {
                    let scale = (-2.0 * radius.ln() / radius).sqrt();
                    self.pending = Some(q * scale);
                    return p * scale;
                }
            }
        })
    }
}

#[test]
fn normals_are_those_of_sptk() {
    for (seed, expected) in [
        (1, [0.056183875494638796, -1.3134912410743287, -1.9127111879231924]),
        (-7, [-0.021213078518699233, -0.10689937114824921, -1.2697042758221118]),
    ] {
        let mut normals = Normals::new(seed);
        assert!(expected.iter().all(|value| (normals.next() - value).abs() < 1e-15));
    }
}
