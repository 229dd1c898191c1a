//! The bytes of a Python stream, and the words and single numbers that they spell.

use std::str::FromStr;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use super::floats::reserve;

pyo3::import_exception!(gmmrs.formats.kaldi.reader, FormatError);

/// Reads double from the least to the most, so that a jump to a short entry stays cheap.
const LEAST_READ: usize = 1 << 14;
const MOST_READ: usize = 1 << 18;
const LONGEST_WORD: usize = 4096;

/// C's `isspace`, which is what Kaldi splits at.
pub fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

pub fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(is_space).filter(|word| !word.is_empty())
}

/// The start of a word, for a message.
pub fn quoted(word: &[u8]) -> String {
    format!("'{}'", word[..word.len().min(30)].escape_ascii())
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Shape {
    pub rows: usize,
    pub columns: usize,
}

/// A file or a pipe. It waits for no byte that the present item does not need, and takes memory
/// only for bytes that are there, whatever a size field claims.
pub struct Input {
    /// Whether the last header announced binary data.
    pub binary: bool,
    /// The length of the longest number parsed from text, which tells how precise they are.
    pub longest_number: usize,
    stream: Py<PyAny>,
    name: String,
    /// The size of a regular file.
    size: Option<u64>,
    window: Vec<u8>,
    /// The position in the file of the window's first byte.
    start: u64,
    /// The position in the window of the next byte.
    at: usize,
    next_read: usize,
}

impl Input {
    pub fn new(stream: Py<PyAny>, name: String, start: u64, size: Option<u64>) -> Self {
        Self {
            binary: false,
            longest_number: 0,
            stream,
            name,
            size,
            window: Vec::new(),
            start,
            at: 0,
            next_read: LEAST_READ,
        }
    }

    fn position(&self) -> u64 {
        self.start + self.at as u64
    }

    pub fn error(&self, problem: impl std::fmt::Display) -> PyErr {
        let separator = if self.name.is_empty() { "" } else { ", " };
        FormatError::new_err(format!("{}{separator}byte {}: {problem}", self.name, self.position()))
    }

    pub fn seek(&mut self, position: u64) -> PyResult<()> {
        if !(self.start..=self.start + self.window.len() as u64).contains(&position) {
            Python::attach(|py| self.stream.call_method1(py, "seek", (position,)).map(drop))?;
            self.window.clear();
            self.start = position;
            self.next_read = LEAST_READ;
        }
        self.at = (position - self.start) as usize;
        Ok(())
    }

    /// The bytes that have arrived and are not yet consumed.
    fn pending(&self) -> &[u8] {
        &self.window[self.at..]
    }

    /// Adds to the pending bytes, unless the stream has ended.
    fn read_more(&mut self) -> PyResult<bool> {
        let more: PyBackedBytes = Python::attach(|py| {
            py.check_signals()?;
            let bytes = self.stream.call_method1(py, intern!(py, "read"), (self.next_read,))?;
            bytes.extract(py).map_err(PyErr::from)
        })?;
        self.next_read = MOST_READ.min(2 * self.next_read);
        self.window.drain(..self.at);
        self.start = self.position();
        self.at = 0;
        reserve(&mut self.window, more.len())?;
        self.window.extend_from_slice(&more);
        Ok(!more.is_empty())
    }

    fn has(&mut self, count: usize) -> PyResult<bool> {
        while self.pending().len() < count {
            if !self.read_more()? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// How many bytes come before the first that is `wanted`, or before the end.
    fn distance_to(&mut self, wanted: impl Fn(&u8) -> bool, most: usize) -> PyResult<usize> {
        let mut searched = 0;
        loop {
            if let Some(offset) = self.pending()[searched..].iter().position(&wanted) {
                return Ok(searched + offset);
            }
            searched = self.pending().len();
            if searched > most || !self.read_more()? {
                return Ok(searched);
            }
        }
    }

    fn cut_short(&self, count: usize) -> PyErr {
        self.error(format!("{count} more bytes are needed, so the data is cut short or damaged"))
    }

    /// Fails at once if the file is known to end within `count` bytes.
    fn check_room(&self, count: usize) -> PyResult<()> {
        match self.size {
            Some(size) if count as u64 > size.saturating_sub(self.position()) => {
                Err(self.cut_short(count))
            }
            _ => Ok(()),
        }
    }

    pub fn take(&mut self, count: usize) -> PyResult<&[u8]> {
        if self.pending().len() < count {
            self.check_room(count)?;
            if !self.has(count)? {
                return Err(self.cut_short(count));
            }
        }
        self.at += count;
        Ok(&self.window[self.at - count..self.at])
    }

    /// Gives the next `count` values of `N` bytes to `consume`, as they arrive.
    pub fn take_each<const N: usize>(
        &mut self,
        count: usize,
        mut consume: impl FnMut(&[[u8; N]]) -> PyResult<()>,
    ) -> PyResult<()> {
        let mut left = count.saturating_mul(N);
        self.check_room(left)?;
        while left > 0 {
            if !self.has(N)? {
                return Err(self.cut_short(left));
            }
            let length = left.min(self.pending().len() / N * N);
            consume(self.take(length)?.as_chunks().0)?;
            left -= length;
        }
        Ok(())
    }

    pub fn raw<const N: usize>(&mut self) -> PyResult<[u8; N]> {
        Ok(self.take(N)?.try_into().expect("N bytes"))
    }

    /// Consumes `bytes` if they come next.
    pub fn skip(&mut self, bytes: &[u8]) -> PyResult<bool> {
        for (index, byte) in bytes.iter().enumerate() {
            if !self.has(index + 1)? || self.pending()[index] != *byte {
                return Ok(false);
            }
        }
        self.at += bytes.len();
        Ok(true)
    }

    /// The bytes before the next `end`, which is consumed too.
    pub fn until(&mut self, end: u8) -> PyResult<Vec<u8>> {
        let length = self.distance_to(|byte| *byte == end, usize::MAX)?;
        let text = self.take(length)?.to_vec();
        if !self.skip(&[end])? {
            let end = quoted(&[end]);
            return Err(
                self.error(format!("no {end} ends the last item, so the data is cut short"))
            );
        }
        Ok(text)
    }

    /// The next line, which at the end of the stream needs no line break.
    pub fn line(&mut self) -> PyResult<&[u8]> {
        let length = self.distance_to(|byte| *byte == b'\n', usize::MAX)?;
        self.take(self.pending().len().min(length + 1))
    }

    /// Skips white space, and tells whether that was all.
    pub fn at_end(&mut self) -> PyResult<bool> {
        while self.has(1)? {
            if !is_space(&self.pending()[0]) {
                return Ok(false);
            }
            self.at += 1;
        }
        Ok(true)
    }

    /// Finds out whether what follows is binary or text.
    pub fn header(&mut self) -> PyResult<()> {
        self.binary = self.skip(b"\0B")?;
        Ok(())
    }

    /// The next word, which is empty at the end.
    pub fn peek_word(&mut self) -> PyResult<&[u8]> {
        self.at_end()?;
        let length = self.distance_to(is_space, LONGEST_WORD)?;
        if length > LONGEST_WORD {
            return Err(self.error(format!("expected a word, found {}…", quoted(self.pending()))));
        }
        Ok(&self.pending()[..length])
    }

    /// The next word. One blank after it is consumed too.
    pub fn word(&mut self) -> PyResult<&[u8]> {
        let length = self.peek_word()?.len();
        let has_blank = matches!(self.pending().get(length), Some(b' ' | b'\t'));
        Ok(&self.take(length + usize::from(has_blank))?[..length])
    }

    /// Consumes `token` if it comes next.
    pub fn accept(&mut self, token: &str) -> PyResult<bool> {
        let found = self.peek_word()? == token.as_bytes();
        if found {
            self.word()?;
        }
        Ok(found)
    }

    /// The next word, which must be one of `tokens`.
    pub fn expect<'a>(&mut self, tokens: &[&'a str]) -> PyResult<&'a str> {
        for token in tokens {
            if self.accept(token)? {
                return Ok(token);
            }
        }
        let found = match self.peek_word()? {
            [] => "the end, so the data is cut short".into(),
            word => quoted(word),
        };
        Err(self.error(format!("expected {}, found {found}", tokens.join(" or "))))
    }

    /// The number that a word of text spells.
    pub fn parse<T: FromStr>(&mut self, word: &[u8]) -> PyResult<T> {
        self.longest_number = self.longest_number.max(word.len());
        let number = str::from_utf8(word).ok().and_then(|text| text.parse().ok());
        number.ok_or_else(|| match word {
            [] => self.error("expected a number, found the end, so the data is cut short"),
            _ => self.error(format!("the text before here has the bad number {}", quoted(word))),
        })
    }

    fn text_number<T: FromStr>(&mut self) -> PyResult<T> {
        let word = self.word()?.to_vec();
        self.parse(&word)
    }

    pub fn integer(&mut self) -> PyResult<i32> {
        if !self.binary {
            return self.text_number();
        }
        match self.raw::<5>()? {
            [4, value @ ..] => Ok(i32::from_le_bytes(value)),
            _ => Err(self.error("expected an integer before here")),
        }
    }

    fn as_count(&self, value: i32) -> PyResult<usize> {
        let damaged = |_| self.error(format!("a size is {value}, so the data is damaged"));
        value.try_into().map_err(damaged)
    }

    pub fn as_shape(&self, rows: i32, columns: i32) -> PyResult<Shape> {
        // Rows without columns take no bytes, so nothing else would bound their number.
        if columns == 0 && rows > 0 {
            return Err(self.error(format!("a matrix is {rows} by 0, so the data is damaged")));
        }
        Ok(Shape { rows: self.as_count(rows)?, columns: self.as_count(columns)? })
    }

    /// An integer that is a size.
    pub fn count(&mut self) -> PyResult<usize> {
        let value = self.integer()?;
        self.as_count(value)
    }

    pub fn flags(&mut self) -> PyResult<u16> {
        if !self.binary {
            return self.text_number();
        }
        match self.raw::<3>()? {
            [0xFE, value @ ..] => Ok(u16::from_le_bytes(value)),
            _ => Err(self.error("expected flags before here")),
        }
    }

    pub fn number(&mut self) -> PyResult<f64> {
        if !self.binary {
            return self.text_number();
        }
        match self.raw()? {
            [4] => Ok(f32::from_le_bytes(self.raw()?).into()),
            [8] => Ok(f64::from_le_bytes(self.raw()?)),
            _ => Err(self.error("expected a floating-point number before here")),
        }
    }
}
