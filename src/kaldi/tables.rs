//! The values that archives hold: runs of feature matrices, alignments and lists for each frame.

use pyo3::prelude::*;

use super::arrays::TextAs;
use super::floats::Floats;
use super::input::{Input, Shape, words};

/// What an entry costs in memory besides its values, counted in values.
const ENTRY_OVERHEAD: usize = 16;

/// The matrices of consecutive entries, end to end.
#[derive(Default)]
pub struct Matrices {
    /// Each key, and a space after it.
    pub keys: Vec<u8>,
    /// The rows and the columns of each.
    pub shapes: Vec<i64>,
    pub values: Floats,
}

impl Matrices {
    /// Reads one more matrix. After an error, the earlier ones are as they were.
    pub fn add(&mut self, input: &mut Input, key: &[u8]) -> PyResult<()> {
        let before = self.values.len();
        input.header()?;
        let shape = input.matrix(TextAs::Single, &mut self.values);
        let Shape { rows, columns } = shape.inspect_err(|_| self.values.truncate(before))?;
        self.shapes.extend([rows as i64, columns as i64]);
        self.keys.extend_from_slice(key);
        self.keys.push(b' ');
        Ok(())
    }

    /// Whether it has an entry, and takes the memory of `values` values or more.
    pub fn holds(&self, values: usize) -> bool {
        let entries = self.shapes.len() / 2;
        self.values.len() + ENTRY_OVERHEAD * entries >= values.max(1)
    }
}

/// A list for each frame, end to end. Only posteriors have weights.
#[derive(Default)]
pub struct Lists {
    pub lengths: Vec<i32>,
    pub indices: Vec<i32>,
    pub weights: Vec<f32>,
}

impl Input {
    /// Appends `count` integers.
    pub fn integers(&mut self, count: usize, into: &mut Vec<i32>) -> PyResult<()> {
        if !self.binary {
            for _ in 0..count {
                into.push(self.integer()?);
            }
            return Ok(());
        }
        let mut sizes_are_right = true;
        self.take_each::<5>(count, |cells| {
            sizes_are_right &= cells.iter().all(|cell| cell[0] == 4);
            into.extend(cells.iter().map(|[_, value @ ..]| i32::from_le_bytes(*value)));
            Ok(())
        })?;
        if sizes_are_right { Ok(()) } else { Err(self.error("expected integers before here")) }
    }

    pub fn alignment(&mut self) -> PyResult<Vec<i32>> {
        if !self.binary {
            return words(&self.until(b'\n')?).map(|word| self.parse(word)).collect();
        }
        let mut ids = Vec::new();
        let frames = self.count()?;
        self.integers(frames, &mut ids)?;
        Ok(ids)
    }

    pub fn gselect(&mut self) -> PyResult<Lists> {
        let mut lists = Lists::default();
        if self.binary {
            for _ in 0..self.count()? {
                let length = self.count()?;
                self.integers(length, &mut lists.indices)?;
                lists.lengths.push(length as i32);
            }
            return Ok(lists);
        }
        let line = self.until(b'\n')?;
        for frame in self.text_frames(&line, b';')? {
            let before = lists.indices.len();
            for word in words(frame) {
                lists.indices.push(self.parse(word)?);
            }
            lists.lengths.push((lists.indices.len() - before) as i32);
        }
        Ok(lists)
    }

    pub fn posterior(&mut self) -> PyResult<Lists> {
        let mut lists = Lists::default();
        if self.binary {
            for _ in 0..self.count()? {
                let length = self.count()?;
                for _ in 0..length {
                    lists.indices.push(self.integer()?);
                    lists.weights.push(self.number()? as f32);
                }
                lists.lengths.push(length as i32);
            }
            return Ok(lists);
        }
        let line = self.until(b'\n')?;
        for frame in self.text_frames(&line, b']')? {
            let inside = frame.trim_ascii_start().strip_prefix(b"[");
            let numbers: Vec<_> = words(inside.unwrap_or_default()).collect();
            if inside.is_none() || numbers.len() % 2 == 1 {
                return Err(self.error("each frame of a posterior must be '[ index weight ... ]'"));
            }
            for [index, weight] in numbers.as_chunks().0 {
                lists.indices.push(self.parse(index)?);
                lists.weights.push(self.parse(weight)?);
            }
            lists.lengths.push((numbers.len() / 2) as i32);
        }
        Ok(lists)
    }

    /// The text of each frame of a line, on which `end` closes every frame.
    fn text_frames<'a>(&self, line: &'a [u8], end: u8) -> PyResult<Vec<&'a [u8]>> {
        let mut frames: Vec<_> = line.split(|byte| *byte == end).collect();
        if frames.pop().is_some_and(|rest| words(rest).next().is_some()) {
            return Err(self.error(format!("each frame's list must end with '{}'", end as char)));
        }
        Ok(frames)
    }
}
