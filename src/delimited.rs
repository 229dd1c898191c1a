//! The numbers in delimited text. `gmmrs.data.dialect` decides how a file is laid out.

use std::borrow::Cow;
use std::ops::Range;

use csv::{ByteRecord, ReaderBuilder};
use gmmrs_core::parallel;
use numpy::PyArray1;
use pyo3::prelude::*;

use crate::bridge::run;

/// Text that one thread parses at a time, and about what each byte costs.
const PIECE_BYTES: usize = 1 << 17;
const CYCLES_PER_BYTE: usize = 8;
/// The dialect is judged on this much text and, since lines may be long, on some lines more.
const HEAD_BYTES: usize = 1 << 16;
const HEAD_EXTRA_LINES: usize = 8;
const HEAD_MOST_LINES: usize = 400;
/// One more than a table may have, so that a line of too many cells costs no more.
const MOST_CELLS: usize = (1 << 20) + 1;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(split_head, module)?)?;
    module.add_function(wrap_pyfunction!(parse_rows, module)?)
}

/// A space as the separator stands for any run of spaces and tabs.
pub fn blanks_alike(text: &[u8], separator: char) -> Cow<'_, [u8]> {
    if separator == ' ' && text.contains(&b'\t') {
        return text.iter().map(|&byte| if byte == b'\t' { b' ' } else { byte }).collect();
    }
    text.into()
}

/// Calls `visit` with the place and the cells of each record, until it returns false.
pub fn for_each_record(
    text: &[u8],
    separator: char,
    mut visit: impl FnMut(Range<usize>, &[&[u8]]) -> bool,
) {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(separator as u8);
    let mut reader = builder.from_reader(text);
    let mut record = ByteRecord::new();
    let mut start = 0;
    while reader.read_byte_record(&mut record).expect("memory and any width cannot fail") {
        let mut cells = Vec::with_capacity(record.len().min(MOST_CELLS));
        cells.extend(record.iter().filter(|x| separator != ' ' || !x.is_empty()).take(MOST_CELLS));
        let end = reader.position().byte() as usize;
        if !visit(start..end, &cells) {
            return;
        }
        start = end;
    }
}

#[pyclass(frozen, get_all)]
struct Line {
    start: usize,
    end: usize,
    cells: Py<PyAny>,
    follows_gap: bool,
}

/// The first records that are not empty.
#[pyfunction]
fn split_head(py: Python, text: &[u8], separator: char) -> PyResult<Vec<Line>> {
    let mut lines = Vec::new();
    let mut previous_end = 0_usize;
    let mut extra = 0;
    for_each_record(&blanks_alike(text, separator), separator, |Range { start, end }, cells| {
        if !are_empty(cells) {
            let breaks = text[start.saturating_sub(1)..].iter().take_while(|x| b"\r\n".contains(x));
            let breaks: Vec<u8> = breaks.copied().collect();
            let follows_gap = start > previous_end || (breaks.len() > 1 && breaks != b"\r\n");
            let cells = cells.iter().map(|cell| readable(cell)).collect::<Vec<_>>();
            lines.push(cells.into_pyobject(py).map(|cells| Line {
                start,
                end,
                cells: cells.unbind(),
                follows_gap,
            }));
            previous_end = end;
            extra += usize::from(end > HEAD_BYTES);
        }
        extra < HEAD_EXTRA_LINES && lines.len() < HEAD_MOST_LINES
    });
    lines.into_iter().collect()
}

/// A `gmmrs.data.text.Grammar`.
#[derive(FromPyObject)]
pub struct Grammar {
    pub separator: char,
    line_end: u8,
    width: usize,
    pub columns: Vec<usize>,
    kept: Vec<usize>,
    pub decimal: Option<char>,
    has_thousands: bool,
    holes: Vec<String>,
}

/// The cell that is no number. With no column, `text` says what is wrong with the whole record.
#[pyclass(frozen, get_all)]
#[derive(Clone, Default)]
struct Fault {
    column: Option<usize>,
    text: String,
    is_open_quote: bool,
}

#[derive(Default)]
struct Piece {
    values: Vec<f64>,
    kept: Vec<Vec<u8>>,
    used: usize,
    n_lines: usize,
    fault: Option<Fault>,
}

#[pyclass(frozen, get_all)]
struct Parsed {
    values: Py<PyArray1<f64>>,
    kept: Vec<Vec<u8>>,
    used: usize,
    n_lines: usize,
    fault: Option<Fault>,
}

/// The numbers and the kept cells of each row up to the first fault, and the bytes that they took.
#[pyfunction]
fn parse_rows(py: Python, text: &[u8], grammar: Grammar) -> PyResult<Parsed> {
    let Piece { values, kept, used, n_lines, fault } = run(py, || {
        let text = blanks_alike(text, grammar.separator);
        let parts = cut_at_lines(&text);
        let cycles = CYCLES_PER_BYTE * text.len();
        let pieces = parallel::map(parts.len(), cycles, |i| Ok(grammar.parse(parts[i])))?;
        let mut whole = Piece::default();
        whole.values.reserve(pieces.iter().map(|piece| piece.values.len()).sum());
        for piece in pieces {
            whole.values.extend(piece.values);
            whole.kept.extend(piece.kept);
            whole.used += piece.used;
            whole.n_lines += piece.n_lines;
            whole.fault = piece.fault;
            if whole.fault.is_some() {
                break;
            }
        }
        Ok(whole)
    })?;
    Ok(Parsed { values: PyArray1::from_vec(py, values).unbind(), kept, used, n_lines, fault })
}

/// Pieces of whole lines. A quoted cell may hold a line break, so it allows no cuts.
fn cut_at_lines(mut text: &[u8]) -> Vec<&[u8]> {
    let mut pieces = Vec::new();
    let has_quotes = memchr::memchr(b'"', text).is_some();
    while !has_quotes
        && let Some(rest) = text.get(PIECE_BYTES..)
        && let Some(length) = rest.iter().position(|&byte| byte == b'\n')
    {
        pieces.extend(text.split_off(..=PIECE_BYTES + length));
    }
    pieces.push(text);
    pieces
}

impl Grammar {
    /// A record of empty cells is an empty line, unless holes are allowed. A lone `""` is a hole.
    pub fn is_row(&self, cells: &[&[u8]]) -> bool {
        let may_be_holes = !self.holes.is_empty() && cells.len() >= self.width.max(2);
        may_be_holes || matches!(cells, [[]]) || !are_empty(cells)
    }

    pub fn is_hole(&self, cell: &[u8]) -> bool {
        self.holes.iter().any(|hole| hole.as_bytes() == bare(cell))
    }

    fn parse(&self, text: &[u8]) -> Piece {
        let mut piece = Piece { used: text.len(), ..Piece::default() };
        let has_quotes = memchr::memchr(b'"', text).is_some();
        for_each_record(text, self.separator, |place, cells| {
            let n_values = piece.values.len();
            if has_quotes && has_open_quote(&text[place.clone()], cells) {
                let text = "opens a quotation that does not end with its cell".into();
                piece.fault = Some(Fault { text, is_open_quote: true, ..Fault::default() });
            } else if self.is_row(cells) {
                piece.fault = self.push_row(cells, &mut piece).err();
            }
            if piece.fault.is_some() {
                piece.values.truncate(n_values);
                piece.used = place.start;
            }
            piece.fault.is_none()
        });
        piece.n_lines = memchr::memchr_iter(self.line_end, &text[..piece.used]).count();
        piece
    }

    fn push_row(&self, cells: &[&[u8]], piece: &mut Piece) -> Result<(), Fault> {
        if !cells.get(self.width..).is_some_and(are_empty) {
            let text = format!("has {} cells, but the table has {}", cells.len(), self.width);
            return Err(Fault { text, ..Fault::default() });
        }
        for &column in &self.columns {
            let cell = cells[column];
            match self.number(bare(cell)) {
                Some(number) if number.is_finite() => piece.values.push(number),
                _ if self.is_hole(cell) => piece.values.push(f64::NAN),
                _ => {
                    let text = readable(cell);
                    return Err(Fault { column: Some(column), text, ..Fault::default() });
                }
            }
        }
        piece.kept.extend(self.kept.iter().map(|&column| cells[column].to_vec()));
        Ok(())
    }

    fn number(&self, cell: &[u8]) -> Option<f64> {
        let plain = || fast_float2::parse(cell).ok();
        match self.decimal {
            None if cell.contains(&b'.') => None,
            None => plain(),
            Some('.') => plain().or_else(|| self.ungrouped(cell, ',', '.')?.parse().ok()),
            Some(_) => self.ungrouped(cell, '.', ',')?.replace(',', ".").parse().ok(),
        }
    }

    /// The cell without its marks for thousands, if it has none or they stand where they should.
    fn ungrouped<'a>(&self, cell: &'a [u8], mark: char, decimal: char) -> Option<Cow<'a, str>> {
        let cell = str::from_utf8(cell).ok()?;
        let Some((first, rest)) = cell.split_once(mark) else { return Some(cell.into()) };
        let (groups, fraction) = rest.split_once(decimal).unwrap_or((rest, ""));
        let leads = first.parse::<i32>().is_ok_and(|first| (1..1000).contains(&first.abs()));
        let in_threes = groups.split(mark).all(|group| group.len() == 3);
        let is_grouped = self.has_thousands && leads && in_threes && !fraction.contains(mark);
        is_grouped.then(|| cell.replace(mark, "").into())
    }
}

fn are_empty(cells: &[&[u8]]) -> bool {
    cells.iter().all(|cell| cell.trim_ascii().is_empty())
}

/// Whether a cell has taken in further lines, and is not quoted as a whole: they may be rows.
fn has_open_quote(record: &[u8], cells: &[&[u8]]) -> bool {
    cells.iter().filter(|cell| cell.contains(&b'\n')).any(|cell| {
        let quoted = format!("\"{}\"", String::from_utf8_lossy(cell).replace('"', "\"\""));
        !String::from_utf8_lossy(record).contains(&quoted)
    })
}

/// Without the blanks around it, and the quotes that they hid from the parser.
fn bare(cell: &[u8]) -> &[u8] {
    match cell.trim_ascii() {
        [b'"', inner @ .., b'"'] => inner,
        trimmed => trimmed,
    }
}

fn readable(cell: &[u8]) -> String {
    String::from_utf8_lossy(bare(cell)).into_owned()
}
