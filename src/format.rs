//! Numbers as text, for the commands that print a line for each row.

use gmmrs_core::{parallel, with_rows};
use ndarray::ArrayView2;
use numpy::PyReadonlyArray2;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::bridge::{RowsArg, run};

/// Numbers that one thread formats at a time, and about what each costs.
const CHUNK_VALUES: usize = 1 << 14;
const CYCLES_PER_VALUE: usize = 60;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(format_rows, module)?)
}

#[derive(FromPyObject)]
enum TableArg<'py> {
    Floats(RowsArg<'py>),
    Integers(PyReadonlyArray2<'py, i64>),
}

/// A line for each row, with the fewest digits that read back as the same numbers.
#[pyfunction]
fn format_rows<'py>(
    py: Python<'py>,
    table: TableArg,
    separator: char,
) -> PyResult<Bound<'py, PyBytes>> {
    let chunks = match &table {
        TableArg::Floats(rows) => with_rows!(rows.view(), view => {
            lines(py, view, separator, |text, x| text.push_str(zmij::Buffer::new().format(x)))
        }),
        TableArg::Integers(rows) => lines(py, rows.as_array(), separator, |text, n| {
            text.push_str(itoa::Buffer::new().format(n))
        }),
    }?;
    PyBytes::new_with(py, chunks.iter().map(String::len).sum(), |mut bytes| {
        chunks
            .iter()
            .try_for_each(|chunk| Ok(std::io::Write::write_all(&mut bytes, chunk.as_bytes())?))
    })
}

fn lines<T: Copy + Sync>(
    py: Python,
    table: ArrayView2<T>,
    separator: char,
    push: impl Fn(&mut String, T) + Sync,
) -> PyResult<Vec<String>> {
    let width = table.ncols().max(1);
    let chunks: Vec<_> =
        table.axis_chunks_iter(ndarray::Axis(0), CHUNK_VALUES.div_ceil(width)).collect();
    let format = |index: usize| {
        let (mut text, mut column) = (String::with_capacity(12 * chunks[index].len()), 0);
        chunks[index].iter().for_each(|&value| {
            push(&mut text, value);
            column = if column + 1 == width { 0 } else { column + 1 };
            text.push(if column == 0 { '\n' } else { separator });
        });
        Ok(text)
    };
    run(py, || parallel::map(chunks.len(), CYCLES_PER_VALUE * table.len(), format))
}
