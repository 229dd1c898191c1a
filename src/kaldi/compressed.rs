//! Compressed matrices, decoded in Kaldi's own steps and precisions so that every bit agrees.

use pyo3::PyResult;

use super::floats::Floats;
use super::input::{Input, Shape};

/// In a `CM` matrix, each column is linear between its knots, which lie at these codes.
const KNOT_CODES: [u8; 4] = [0, 64, 192, 255];
const CODE_STEPS: [f64; 3] = [1.0 / 64.0, 1.0 / 128.0, 1.0 / 63.0];

/// Reads the matrix that follows the token `kind`.
pub fn read(input: &mut Input, kind: &str, into: &mut Floats) -> PyResult<Shape> {
    let low = f32::from_le_bytes(input.raw()?);
    let range = f32::from_le_bytes(input.raw()?);
    let rows = i32::from_le_bytes(input.raw()?);
    let columns = i32::from_le_bytes(input.raw()?);
    let shape = input.as_shape(rows, columns)?;
    if shape.columns == 0 {
        // Kaldi writes an empty matrix with four bytes more than its header has.
        input.skip(&[0; 4])?;
        return Ok(shape);
    }
    let count = shape.rows * shape.columns;
    let step = |largest: f64| (f64::from(range) * (1.0 / largest)) as f32;
    match kind {
        "CM2" => {
            let step = step(65535.0);
            let decode = |code: &[u8; 2]| low + f32::from(u16::from_le_bytes(*code)) * step;
            input.take_each(count, |codes| into.add_singles(codes.iter().map(decode)))?;
        }
        "CM3" => {
            let step = step(255.0);
            let decode = |[code]: &[u8; 1]| low + f32::from(*code) * step;
            input.take_each(count, |codes| into.add_singles(codes.iter().map(decode)))?;
        }
        _ => read_by_column(input, shape, low, range * (1.0 / 65535.0), into)?,
    }
    Ok(shape)
}

fn read_by_column(
    input: &mut Input,
    shape: Shape,
    low: f32,
    knot_step: f32,
    into: &mut Floats,
) -> PyResult<()> {
    let knot = |code: &[u8; 2]| low + knot_step * f32::from(u16::from_le_bytes(*code));
    let knots: Vec<f32> = input.take(8 * shape.columns)?.as_chunks().0.iter().map(knot).collect();
    let codes = input.take(shape.rows * shape.columns)?;
    for row in 0..shape.rows {
        let columns = knots.as_chunks().0.iter().zip(codes.chunks_exact(shape.rows));
        into.add_singles(columns.map(|(knots, codes)| interpolate(knots, codes[row])))?;
    }
    Ok(())
}

fn interpolate(knots: &[f32; 4], code: u8) -> f32 {
    let segment = usize::from(code > KNOT_CODES[1]) + usize::from(code > KNOT_CODES[2]);
    let rise = (knots[segment + 1] - knots[segment]) * f32::from(code - KNOT_CODES[segment]);
    (f64::from(knots[segment]) + f64::from(rise) * CODE_STEPS[segment]) as f32
}
