//! Numbers as text: a line for each row, or in the holes of a table.

use std::ops::Range;

use csv_core::ReadFieldResult;
use gmmrs_core::{parallel, with_rows};
use ndarray::ArrayView2;
use numpy::PyReadonlyArray2;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::bridge::{RowsArg, run};
use crate::delimited::{Grammar, blanks_alike, for_each_record};

/// Numbers that one thread formats at a time, and about what each costs.
const CHUNK_VALUES: usize = 1 << 14;
const CYCLES_PER_VALUE: usize = 60;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(format_rows, module)?)?;
    module.add_function(wrap_pyfunction!(fill_holes, module)?)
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
        let mut text = String::with_capacity(12 * chunks[index].len());
        let mut column = 0;
        for &value in &chunks[index] {
            push(&mut text, value);
            column = if column + 1 == width { 0 } else { column + 1 };
            text.push(if column == 0 { '\n' } else { separator });
        }
        Ok(text)
    };
    run(py, || parallel::map(chunks.len(), CYCLES_PER_VALUE * table.len(), format))
}

/// The text that `parse_rows` used, with the values of `rows` in its holes and no other change.
#[pyfunction]
fn fill_holes(
    py: Python,
    text: &[u8],
    grammar: Grammar,
    rows: PyReadonlyArray2<f64>,
) -> PyResult<Vec<u8>> {
    let rows = rows.as_array();
    let mut columns: Vec<(usize, usize)> = grammar.columns.iter().copied().zip(0..).collect();
    columns.sort_unstable();
    run(py, || {
        let alike = blanks_alike(text, grammar.separator);
        let mut finder = CellFinder::new(grammar.separator);
        let mut filled = Vec::with_capacity(2 * text.len());
        let mut copied = 0;
        let mut rows = rows.rows().into_iter();
        for_each_record(&alike, grammar.separator, |record, cells| {
            if !grammar.is_row(cells) {
                return true;
            }
            let Some(row) = rows.next() else { return false };
            let mut places = None;
            for &(column, feature) in &columns {
                if grammar.is_hole(cells[column]) {
                    let places = places.get_or_insert_with(|| finder.find(&alike, record.clone()));
                    filled.extend(&text[copied..places[column].start]);
                    filled.extend(as_cell(row[feature], &grammar).bytes());
                    copied = places[column].end;
                }
            }
            true
        });
        filled.extend(&text[copied..]);
        Ok(filled)
    })
}

fn as_cell(value: f64, grammar: &Grammar) -> String {
    let mut buffer = zmij::Buffer::new();
    let digits = buffer.format(value);
    // A table of whole numbers shows no mark, but semicolons are used where it is a comma.
    match (grammar.decimal, grammar.separator) {
        (Some(','), ',') => format!("\"{}\"", digits.replace('.', ",")),
        (Some(','), _) | (None, ';') => digits.replace('.', ","),
        _ => digits.to_owned(),
    }
}

/// Finds where a record's cells were written, quotes included.
struct CellFinder {
    reader: csv_core::Reader,
    separator: char,
    scratch: Vec<u8>,
}

impl CellFinder {
    fn new(separator: char) -> Self {
        let reader = csv_core::ReaderBuilder::new().delimiter(separator as u8).build();
        Self { reader, separator, scratch: Vec::new() }
    }

    fn find(&mut self, text: &[u8], Range { mut start, end }: Range<usize>) -> Vec<Range<usize>> {
        const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
        if text[start..].starts_with(BYTE_ORDER_MARK) {
            start += BYTE_ORDER_MARK.len();
        }
        start += text[start..end].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        self.reader.reset();
        self.scratch.resize(end - start + 1, 0);
        let mut places = Vec::new();
        loop {
            let (result, read, written) =
                self.reader.read_field(&text[start..end], &mut self.scratch);
            // The separator or the line break after a cell is read with it.
            let is_ended = read > 0 && matches!(result, ReadFieldResult::Field { .. });
            if self.separator != ' ' || written > 0 {
                places.push(start..start + read - usize::from(is_ended));
            }
            if !matches!(result, ReadFieldResult::Field { record_end: false }) {
                return places;
            }
            start += read;
        }
    }
}
