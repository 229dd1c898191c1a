//! Dense float64 linear algebra on row-major `d` x `d` slices. The only user of `faer`.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::tridiag::{tridiag_in_place, tridiag_in_place_scratch};
use faer::linalg::matmul::matmul;
use faer::linalg::solvers::Solve;
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Accum, Mat, MatMut, MatRef, Par, Side};
use ndarray::{Array2, ArrayView2, CowArray, Ix2};

use crate::vectorised;

/// Up to this size, plain loops finish before `faer` has set up its work.
const SMALL: usize = 12;

fn square(matrix: &[f64], d: usize) -> MatRef<'_, f64> {
    MatRef::from_row_major_slice(matrix, d, d)
}

fn by_rows(matrix: MatRef<'_, f64>) -> Vec<f64> {
    let mut values = vec![0.0; matrix.nrows() * matrix.ncols()];
    MatMut::from_row_major_slice_mut(&mut values, matrix.nrows(), matrix.ncols()).copy_from(matrix);
    values
}

/// The lower triangular L with L Lᵀ = `matrix`, or `None` unless that is positive definite.
pub fn cholesky(matrix: &[f64], d: usize) -> Option<Vec<f64>> {
    if d <= SMALL {
        return small_cholesky(matrix, d);
    }
    // The transposed view is contiguous by column, as faer prefers, and the matrix is symmetric.
    square(matrix, d).transpose().llt(Side::Lower).ok().map(|factor| by_rows(factor.L()))
}

fn small_cholesky(matrix: &[f64], d: usize) -> Option<Vec<f64>> {
    let mut lower = vec![0.0; d * d];
    for j in 0..d {
        let dot = |lower: &[f64], i: usize| {
            (0..j).fold(0.0, |sum, c| sum + lower[i * d + c] * lower[j * d + c])
        };
        let pivot = matrix[j * d + j] - dot(&lower, j);
        if !(pivot > 0.0 && pivot.is_finite()) {
            return None;
        }
        let root = pivot.sqrt();
        lower[j * d + j] = root;
        for i in j + 1..d {
            lower[i * d + j] = (matrix[j * d + i] - dot(&lower, i)) / root;
        }
    }
    Some(lower)
}

/// The inverse of a lower triangular matrix.
pub fn invert_lower(lower: &[f64], d: usize) -> Vec<f64> {
    let mut inverse = vec![0.0; d * d];
    if d <= SMALL {
        for i in 0..d {
            let scale = lower[i * d + i].recip();
            inverse[i * d + i] = scale;
            for j in 0..i {
                let dot = (j..i).fold(0.0, |sum, c| sum + lower[i * d + c] * inverse[c * d + j]);
                inverse[i * d + j] = -scale * dot;
            }
        }
        return inverse;
    }
    let target = MatMut::from_row_major_slice_mut(&mut inverse, d, d);
    invert_lower_triangular(target, square(lower, d), Par::Seq);
    inverse
}

/// Eigenvalues of a symmetric matrix in rising order, and its eigenvectors, one to a row.
pub fn eigen(matrix: &[f64], d: usize) -> Option<(Vec<f64>, Vec<f64>)> {
    let found = square(matrix, d).self_adjoint_eigen(Side::Lower).ok()?;
    Some((found.S().column_vector().iter().copied().collect(), by_rows(found.U().transpose())))
}

/// `matrix`⁻¹ `vector`, or `None` unless the matrix is positive definite.
pub fn solve(matrix: &[f64], vector: &[f64]) -> Option<Vec<f64>> {
    let d = vector.len();
    let mut solution = vector.to_vec();
    let factor = square(matrix, d).transpose().llt(Side::Lower).ok()?;
    factor.solve_in_place(MatMut::from_column_major_slice_mut(&mut solution, d, 1));
    Some(solution)
}

/// A symmetric tridiagonal matrix. It has the eigenvalues of a dense one for a third of their cost.
#[derive(Default)]
pub struct Tridiagonal {
    pub diagonal: Vec<f64>,
    /// The entry to the left of each of those, which for the first is zero.
    pub beside: Vec<f64>,
}

/// A matrix with the eigenvalues of `base`⁻¹ `matrix` that are not zero, or `None` unless `base` is
/// positive definite. `matrix` is positive semi-definite with a diagonal near 1, and a low rank
/// saves time.
pub fn relative_spectrum(matrix: &[f64], base: &[f64], d: usize) -> Option<Tridiagonal> {
    let mut columns = vectorised!(_ => pivoted_cholesky(matrix, d));
    let rank = columns.len() / d;
    let mut whitened = MatMut::from_column_major_slice_mut(&mut columns, d, rank);
    let lower = cholesky(base, d)?;
    solve_lower_triangular_in_place(square(&lower, d), whitened.as_mut(), Par::Seq);
    Some(tridiagonal(whitened.as_ref().transpose() * whitened.as_ref()))
}

fn tridiagonal(mut matrix: Mat<f64>) -> Tridiagonal {
    let size = matrix.nrows();
    if size == 0 {
        return Tridiagonal::default();
    }
    let mut reflections = Mat::zeros(1, size - 1);
    let scratch = tridiag_in_place_scratch::<f64>(size, Par::Seq, Default::default());
    let mut scratch = MemBuffer::new(scratch);
    let stack = MemStack::new(&mut scratch);
    tridiag_in_place(matrix.as_mut(), reflections.as_mut(), Par::Seq, stack, Default::default());
    Tridiagonal {
        diagonal: (0..size).map(|i| matrix[(i, i)]).collect(),
        beside: (0..size).map(|i| if i == 0 { 0.0 } else { matrix[(i, i - 1)] }).collect(),
    }
}

/// The columns, end to end, of an F with F Fᵀ = `matrix` and as few columns as its rank.
#[inline(always)]
fn pivoted_cholesky(matrix: &[f64], d: usize) -> Vec<f64> {
    /// What is left of a diagonal near 1 is rounding below this, if the sums were in float32.
    const NEGLIGIBLE: f64 = 1e-7;
    let mut left: Vec<f64> = matrix.iter().step_by(d + 1).copied().collect();
    let mut columns: Vec<f64> = Vec::new();
    for _ in 0..d {
        let pivot = (0..d).max_by(|&a, &b| left[a].total_cmp(&left[b])).expect("d is positive");
        if left[pivot] <= NEGLIGIBLE {
            break;
        }
        let done = columns.len();
        columns.extend_from_slice(&matrix[pivot * d..][..d]);
        let (earlier, column) = columns.split_at_mut(done);
        for other in earlier.chunks_exact(d) {
            add_scaled(column, -other[pivot], other);
        }
        let scale = left[pivot].sqrt().recip();
        for (entry, left) in column.iter_mut().zip(&mut left) {
            *entry *= scale;
            *left -= *entry * *entry;
        }
    }
    columns
}

/// The matrix product `left` `right`.
pub fn product(left: ArrayView2<f64>, right: ArrayView2<f64>) -> Array2<f64> {
    fn view<'a>(matrix: &'a CowArray<f64, Ix2>) -> MatRef<'a, f64> {
        let values = matrix.as_slice().expect("standard layout");
        MatRef::from_row_major_slice(values, matrix.nrows(), matrix.ncols())
    }
    let rows = left.nrows();
    let columns = right.ncols();
    let mut values = vec![0.0; rows * columns];
    let left = left.as_standard_layout();
    let right = right.as_standard_layout();
    let target = MatMut::from_row_major_slice_mut(&mut values, rows, columns);
    matmul(target, Accum::Replace, view(&left), view(&right), 1.0, Par::Seq);
    Array2::from_shape_vec((rows, columns), values).expect("sized above")
}

/// Row `index` of a matrix that this crate built, and that is therefore contiguous.
#[inline(always)]
pub fn row(matrix: &Array2<f64>, index: usize) -> &[f64] {
    matrix.row(index).to_slice().expect("standard layout")
}

/// The mutable counterpart of [`row`].
#[inline(always)]
pub fn row_mut(matrix: &mut Array2<f64>, index: usize) -> &mut [f64] {
    matrix.row_mut(index).into_slice().expect("standard layout")
}

/// The row and column of the first value for which `faulty` holds.
#[inline(always)]
pub fn first_where(
    matrix: ArrayView2<f64>,
    faulty: impl Fn(f64) -> bool,
) -> Option<(usize, usize)> {
    // A fold without an early exit vectorises, and spares nearly every matrix the search.
    let and_sound = |all: bool, &value: &f64| all & !faulty(value);
    let clean = |values: &[f64]| vectorised!(_ => values.iter().fold(true, and_sound));
    if matrix.as_slice().is_some_and(clean) {
        return None;
    }
    matrix.indexed_iter().find(|(_, value)| faulty(**value)).map(|(place, _)| place)
}

/// Stacks rows of one `width` into a matrix.
pub fn stack<R: AsRef<[f64]>>(rows: impl IntoIterator<Item = R>, width: usize) -> Array2<f64> {
    let rows = rows.into_iter();
    let mut values = Vec::with_capacity(rows.size_hint().0 * width);
    for row in rows {
        values.extend_from_slice(row.as_ref());
    }
    Array2::from_shape_vec((values.len() / width, width), values).expect("rows of one width")
}

pub fn difference(left: &[f64], right: &[f64]) -> Vec<f64> {
    left.iter().zip(right).map(|(l, r)| l - r).collect()
}

/// `target += scale * values`
#[inline(always)]
pub fn add_scaled(target: &mut [f64], scale: f64, values: &[f64]) {
    for (entry, value) in target.iter_mut().zip(values) {
        *entry += scale * value;
    }
}

/// Σ term(i) for i below `count`, in eight partial sums so that the compiler can vectorise it.
#[inline(always)]
pub fn sum(count: usize, term: impl Fn(usize) -> f64) -> f64 {
    let mut parts = [0.0; 8];
    let mut start = 0;
    while start + 8 <= count {
        // Backwards, so that the first bounds check in `term` covers the other seven.
        for lane in (0..8).rev() {
            parts[lane] += term(start + lane);
        }
        start += 8;
    }
    let mut rest = 0.0;
    for i in start..count {
        rest += term(i);
    }
    let [a, b, c, d, e, f, g, h] = parts;
    ((a + e) + (c + g)) + ((b + f) + (d + h)) + rest
}
