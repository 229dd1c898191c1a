//! The records of mixtures and of their accumulators, of which an acoustic model has thousands.
//!
//! Each field of a run of records is read onto the end of one array.

use pyo3::prelude::*;

use super::arrays::TextAs;
use super::floats::Floats;
use super::input::{Input, Shape};

const HAS_MEANS: u16 = 1;
const HAS_VARIANCES: u16 = 2;

/// The fields of `formats.kaldi.mixtures.Parameters`.
#[derive(Default, IntoPyObject)]
pub struct Parameters {
    sizes: Vec<usize>,
    width: usize,
    weights: Floats,
    linear: Floats,
    precisions: Floats,
}

/// The fields of `formats.kaldi.mixtures.Sums`, and the length of the longest number in text.
#[derive(Default, IntoPyObject)]
pub struct Sums {
    sizes: Vec<usize>,
    width: usize,
    flags: u16,
    full: bool,
    occupancy: Floats,
    first: Floats,
    second: Floats,
    longest_number: usize,
}

impl Input {
    /// Reads `count` of `<DiagGMM>` or of `<FullGMM>`.
    pub fn mixtures(&mut self, count: usize, full: bool) -> PyResult<Parameters> {
        let mut all = Parameters::default();
        for index in 0..count {
            let shape = self.mixture(full, &mut all)?;
            if index > 0 && shape.columns != all.width {
                return Err(self.error(format!("pdf {index} differs from pdf 0 in dimension")));
            }
            all.width = shape.columns;
            all.sizes.push(shape.rows);
        }
        Ok(all)
    }

    fn mixture(&mut self, full: bool, all: &mut Parameters) -> PyResult<Shape> {
        let diagonal = !full;
        self.expect(match diagonal {
            true => &["<DiagGMM>", "<DiagGMMBegin>"],
            false => &["<FullGMM>", "<FullGMMBegin>"],
        })?;
        if self.accept("<GCONSTS>")? {
            self.vector(&mut Floats::default())?;
        }
        self.expect(&["<WEIGHTS>"])?;
        let size = self.vector(&mut all.weights)?;
        self.expect(&[if diagonal { "<MEANS_INVVARS>" } else { "<MEANS_INVCOVARS>" }])?;
        let shape = self.matrix(TextAs::Double, &mut all.linear)?;
        let mut sizes_agree = size > 0 && size == shape.rows;
        if diagonal {
            self.expect(&["<INV_VARS>"])?;
            sizes_agree &= self.matrix(TextAs::Double, &mut all.precisions)? == shape;
            self.expect(&["</DiagGMM>", "<DiagGMMEnd>"])?;
        } else {
            self.expect(&["<INV_COVARS>"])?;
            self.triangles(shape, &mut all.precisions)?;
            self.expect(&["</FullGMM>", "<FullGMMEnd>"])?;
        }
        if !sizes_agree {
            return Err(self.error("the mixture before here is empty, or its parts differ in size"));
        }
        Ok(shape)
    }

    /// Reads `count` of `<GMMACCS>`.
    pub fn accumulators(&mut self, count: usize) -> PyResult<Sums> {
        let mut all = Sums::default();
        self.longest_number = 0;
        for index in 0..count {
            let before = (all.width, all.flags, all.full);
            self.accumulator(&mut all)?;
            if index > 0 && (all.width, all.flags, all.full) != before {
                return Err(self.error(format!("pdf {index} differs from pdf 0 in width or flags")));
            }
        }
        all.longest_number = self.longest_number;
        Ok(all)
    }

    fn accumulator(&mut self, all: &mut Sums) -> PyResult<()> {
        self.expect(&["<GMMACCS>"])?;
        self.expect(&["<VECSIZE>"])?;
        let columns = self.count()?;
        self.expect(&["<NUMCOMPONENTS>"])?;
        let rows = self.count()?;
        self.expect(&["<FLAGS>"])?;
        let flags = self.flags()?;
        self.expect(&["<OCCUPANCY>"])?;
        let size = self.vector(&mut all.occupancy)?;
        self.expect(&["<MEANACCS>"])?;
        let first = self.matrix(TextAs::Double, &mut all.first)?;
        let full = !self.accept("<DIAGVARACCS>")?;
        let second = if !full {
            self.matrix(TextAs::Double, &mut all.second)?
        } else if self.accept("<FULLVARACCS>")? {
            self.triangles(first, &mut all.second)?;
            first
        } else {
            Shape::default()
        };
        self.expect(&["</GMMACCS>"])?;

        let due = |flag| if flags & flag != 0 { Shape { rows, columns } } else { Shape::default() };
        let sizes_agree = size == rows && first == due(HAS_MEANS) && second == due(HAS_VARIANCES);
        if !sizes_agree || rows * columns == 0 {
            return Err(self.error(format!(
                "the statistics before here are not of {rows} components of dimension {columns}"
            )));
        }
        all.sizes.push(rows);
        all.width = columns;
        all.flags = flags;
        all.full = full;
        Ok(())
    }

    /// Reads a symmetric matrix for each row of a matrix of this shape.
    fn triangles(&mut self, shape: Shape, into: &mut Floats) -> PyResult<()> {
        let size = shape.columns;
        for _ in 0..shape.rows {
            if self.triangle(into)? != size * (size + 1) / 2 {
                let problem = format!("expected a symmetric matrix of size {size} before here");
                return Err(self.error(problem));
            }
        }
        Ok(())
    }
}
