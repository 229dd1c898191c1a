//! The numbers in delimited text. `gmmrs.sources.dialect` decides how a file is laid out.

use csv::{ByteRecord, ReaderBuilder};
use gmmrs_core::parallel;
use numpy::PyArray1;
use pyo3::prelude::*;

use crate::bridge::run;

/// Text that one thread parses at a time, and about what each byte costs.
const PIECE_BYTES: usize = 1 << 17;
const CYCLES_PER_BYTE: usize = 8;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(split_records, module)?)?;
    module.add_function(wrap_pyfunction!(parse_records, module)?)
}

#[derive(FromPyObject)]
struct Dialect {
    separator: char,
    decimal_comma: bool,
    width: usize,
}

/// Where a record ends, and the cell that is no number. With no cell, what is wrong with it all.
type Fault = (usize, Option<usize>, String);

/// Calls `visit` with the end and the cells of each record, until it returns false.
fn for_each_record(text: &[u8], separator: char, mut visit: impl FnMut(usize, &[&[u8]]) -> bool) {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(separator as u8);
    let (mut reader, mut record) = (builder.from_reader(text), ByteRecord::new());
    while reader.read_byte_record(&mut record).expect("memory and any width cannot fail") {
        // A run of spaces is one separator.
        let mut cells = Vec::with_capacity(record.len());
        cells.extend(record.iter().filter(|cell| separator != ' ' || !cell.is_empty()));
        if !visit(reader.position().byte() as usize, &cells) {
            return;
        }
    }
}

/// The end and the cells of each of the first `limit` records.
#[pyfunction]
fn split_records(text: &[u8], separator: char, limit: usize) -> Vec<(usize, Vec<String>)> {
    let mut records = Vec::new();
    for_each_record(text, separator, |end, cells| {
        records.push((end, cells.iter().map(|cell| readable(cell)).collect()));
        records.len() < limit
    });
    records
}

#[derive(Default)]
struct Parsed {
    values: Vec<f64>,
    used: usize,
    fault: Option<Fault>,
}

/// The numbers in `columns` of each record up to the first fault, and the bytes that they took.
///
/// Unless `text` is the `last` of its file, its final record may be incomplete and is left.
#[pyfunction]
fn parse_records<'py>(
    py: Python<'py>,
    text: &[u8],
    dialect: Dialect,
    columns: Vec<usize>,
    last: bool,
) -> PyResult<(Bound<'py, PyArray1<f64>>, usize, Option<Fault>)> {
    let whole = run(py, || {
        let cuts = cuts(text);
        let pieces = parallel::map(cuts.len() - 1, CYCLES_PER_BYTE * text.len(), |i| {
            let complete = last || cuts[i + 1] < text.len();
            Ok(dialect.parse(&text[cuts[i]..cuts[i + 1]], &columns, complete))
        })?;
        let mut whole = Parsed::default();
        whole.values.reserve(pieces.iter().map(|piece| piece.values.len()).sum());
        for (piece, start) in pieces.into_iter().zip(cuts) {
            whole.values.extend(piece.values);
            whole.used = start + piece.used;
            whole.fault = piece.fault.map(|(end, cell, text)| (start + end, cell, text));
            if whole.fault.is_some() {
                break;
            }
        }
        Ok(whole)
    })?;
    Ok((PyArray1::from_vec(py, whole.values), whole.used, whole.fault))
}

/// The bounds of pieces of whole lines. A quoted cell may hold a line break, so it allows no cuts.
fn cuts(text: &[u8]) -> Vec<usize> {
    let mut cuts = vec![0];
    let mut at = if text.contains(&b'"') { text.len() } else { PIECE_BYTES };
    while let Some(rest) = text.get(at..text.len().saturating_sub(1))
        && let Some(length) = rest.iter().position(|&byte| byte == b'\n')
    {
        cuts.push(at + length + 1);
        at += length + PIECE_BYTES;
    }
    cuts.push(text.len());
    cuts
}

impl Dialect {
    fn parse(&self, text: &[u8], columns: &[usize], complete: bool) -> Parsed {
        let (mut parsed, mut scratch) = (Parsed::default(), Vec::new());
        for_each_record(text, self.separator, |end, cells| {
            if end == text.len() && !complete {
                return false;
            }
            let length = parsed.values.len();
            let outcome = if end == text.len() && ends_in_open_quote(text, cells) {
                Err((None, "opens a quotation that never ends".into()))
            } else {
                self.push_row(cells, columns, &mut scratch, &mut parsed.values)
            };
            if let Err((cell, text)) = outcome {
                parsed.values.truncate(length);
                parsed.fault = (!holds_no_row(cells)).then_some((end, cell, text));
            }
            parsed.used = if parsed.fault.is_none() { end } else { parsed.used };
            parsed.fault.is_none()
        });
        parsed
    }

    fn push_row(
        &self,
        cells: &[&[u8]],
        columns: &[usize],
        scratch: &mut Vec<u8>,
        values: &mut Vec<f64>,
    ) -> Result<(), (Option<usize>, String)> {
        if !cells.get(self.width..).is_some_and(are_empty) {
            return Err((
                None,
                format!("has {} cells, but the table has {}", cells.len(), self.width),
            ));
        }
        for &column in columns {
            let cell = cells.get(column).copied().unwrap_or_default();
            let number = self.number(cell.trim_ascii(), scratch).filter(|x| x.is_finite());
            values.push(number.ok_or_else(|| (Some(column), readable(cell)))?);
        }
        Ok(())
    }

    fn number<'a>(&self, mut cell: &'a [u8], scratch: &'a mut Vec<u8>) -> Option<f64> {
        if self.decimal_comma {
            // Beside decimal commas a point separates thousands, so swapping them refuses it.
            scratch.clear();
            scratch.extend(cell.iter().map(|&byte| match byte {
                b',' => b'.',
                b'.' => b',',
                other => other,
            }));
            cell = scratch;
        }
        str::from_utf8(cell).ok()?.parse().ok()
    }
}

fn are_empty(cells: &[&[u8]]) -> bool {
    cells.iter().all(|cell| cell.trim_ascii().is_empty())
}

/// Whether a record is blank or a comment. A spreadsheet's `#N/A` is no comment, and a lone `""`
/// is how a table of one column writes an empty cell.
fn holds_no_row(cells: &[&[u8]]) -> bool {
    match cells {
        [[]] => false,
        [[b'#'] | [b'#', b' ', ..], ..] => true,
        _ => are_empty(cells),
    }
}

fn ends_in_open_quote(text: &[u8], cells: &[&[u8]]) -> bool {
    cells.last().is_some_and(|cell| cell.contains(&b'\n')) && !text.trim_ascii().ends_with(b"\"")
}

fn readable(cell: &[u8]) -> String {
    String::from_utf8_lossy(cell.trim_ascii()).into_owned()
}
