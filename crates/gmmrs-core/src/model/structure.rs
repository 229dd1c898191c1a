//! The constraints that a model's covariances may be under.

use crate::{Error, Layout, Result, ensure};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Structure {
    /// One variance for each component.
    Spherical,
    Diagonal,
    /// One full covariance for all components.
    Tied,
    Full,
    /// Columns are cut into consecutive blocks of these sizes, and are linked within a block.
    BlockDiagonal(Vec<usize>),
    /// Columns are linked when they have the same offset in blocks of the same size.
    BlockwiseDiagonal(Vec<usize>),
    /// Pairs of columns are the real and imaginary parts of circularly symmetric complex numbers,
    /// whose covariance has the inner structure.
    Circular(Box<Structure>),
}

impl Structure {
    /// Reads the `covariance` and `blocks` settings of the user interfaces.
    pub fn parse(covariance: &str, blocks: Option<Vec<usize>>) -> Result<Self> {
        ensure!(
            blocks.iter().flatten().all(|&size| size > 0),
            "every block needs at least one column"
        );
        if let Some(inner) = covariance.strip_prefix("complex ") {
            ensure!(blocks.is_none(), "complex rows cannot have blocks");
            return Ok(Self::Circular(Box::new(Self::parse(inner, None)?)));
        }
        match (covariance, blocks) {
            ("spherical", None) => Ok(Self::Spherical),
            ("diag", None) => Ok(Self::Diagonal),
            ("tied", None) => Ok(Self::Tied),
            ("full", None) => Ok(Self::Full),
            ("diag", Some(sizes)) => Ok(Self::BlockwiseDiagonal(sizes)),
            ("full", Some(sizes)) => Ok(Self::BlockDiagonal(sizes)),
            ("spherical" | "tied", Some(_)) => Err(Error::Invalid(format!(
                "blocks need covariance 'diag' or 'full', not '{covariance}'"
            ))),
            _ => Err(Error::Invalid(format!(
                "covariance must be 'diag', 'spherical', 'tied' or 'full', not '{covariance}'"
            ))),
        }
    }

    /// The `covariance` setting that [`Self::parse`] reads.
    pub fn name(&self) -> String {
        match self {
            Self::Spherical => "spherical".into(),
            Self::Diagonal | Self::BlockwiseDiagonal(_) => "diag".into(),
            Self::Tied => "tied".into(),
            Self::Full | Self::BlockDiagonal(_) => "full".into(),
            Self::Circular(inner) => format!("complex {}", inner.name()),
        }
    }

    pub fn is_tied(&self) -> bool {
        match self {
            Self::Circular(inner) => inner.is_tied(),
            other => *other == Self::Tied,
        }
    }

    pub fn blocks(&self) -> Option<&[usize]> {
        match self {
            Self::BlockDiagonal(sizes) | Self::BlockwiseDiagonal(sizes) => Some(sizes),
            _ => None,
        }
    }

    /// What remains of the structure among some of the columns.
    pub fn of_marginal(&self) -> Self {
        match (self.blocks(), self.layout()) {
            (None, _) => self.clone(),
            (_, Layout::Diagonal) => Self::Diagonal,
            (_, Layout::Full) => Self::Full,
        }
    }

    pub fn layout(&self) -> Layout {
        match self {
            Self::Circular(inner) => inner.layout(),
            Self::Spherical | Self::Diagonal => Layout::Diagonal,
            Self::BlockwiseDiagonal(sizes) if sizes.len() == 1 => Layout::Diagonal,
            _ => Layout::Full,
        }
    }

    pub fn check_width(&self, d: usize) -> Result<()> {
        let total =
            self.blocks().map_or(d, |sizes| sizes.iter().fold(0, |sum, &s| s.saturating_add(sum)));
        ensure!(total == d, "the blocks add up to {total} columns, but there are {d}");
        ensure!(
            d.is_multiple_of(2) || !matches!(self, Self::Circular(_)),
            "complex numbers need pairs of columns"
        );
        Ok(())
    }

    /// For block structures, a label for each column; those with equal labels are linked.
    fn links(&self) -> Option<Vec<(usize, usize)>> {
        let label = |(block, &size): (usize, &usize)| {
            (0..size).map(move |offset| match self {
                Self::BlockDiagonal(_) => (block, 0),
                _ => (size, offset),
            })
        };
        Some(self.blocks()?.iter().enumerate().flat_map(label).collect())
    }

    /// Replaces a sample covariance by the most likely covariance of this structure.
    ///
    /// Tying involves all components, so the caller pools them.
    pub fn project(&self, covariance: &mut [f64], d: usize) {
        if let Self::Circular(inner) = self {
            inner.project(covariance, d);
            make_circular(inner.layout(), covariance, d);
        }
        if *self == Self::Spherical && covariance.iter().any(|&v| v != covariance[0]) {
            covariance.fill(covariance.iter().sum::<f64>() / d as f64);
        }
        if let Some(links) = self.links().filter(|_| self.layout() == Layout::Full) {
            for (row, own) in covariance.chunks_exact_mut(d).zip(&links) {
                row.iter_mut()
                    .zip(&links)
                    .filter(|(_, other)| *other != own)
                    .for_each(|(v, _)| *v = 0.0);
            }
        }
    }

    /// The free parameters of `k` components in `d` dimensions, with their weights and means.
    pub fn parameters(&self, k: usize, d: usize) -> usize {
        let triangle = d * (d + 1) / 2;
        let covariances = match (self, self.links()) {
            (_, Some(links)) => {
                k * (0..d)
                    .map(|i| links[..=i].iter().filter(|&&l| l == links[i]).count())
                    .sum::<usize>()
            }
            (Self::Spherical, _) => k,
            (Self::Diagonal, _) => k * d,
            (Self::Tied, _) => triangle,
            (Self::Circular(inner), _) => match **inner {
                Self::Spherical => k,
                Self::Diagonal => k * d / 2,
                Self::Tied => d * d / 4,
                _ => k * d * d / 4,
            },
            _ => k * triangle,
        };
        k - 1 + k * d + covariances
    }
}

/// Averages a covariance with that of the same numbers times i, so that each 2 x 2 block has the
/// form [[p, −q], [q, p]].
fn make_circular(layout: Layout, covariance: &mut [f64], d: usize) {
    if layout == Layout::Diagonal {
        return covariance
            .chunks_exact_mut(2)
            .for_each(|pair| pair.fill(pair[0].midpoint(pair[1])));
    }
    for rows in covariance.chunks_exact_mut(2 * d) {
        let (real, imaginary) = rows.split_at_mut(d);
        for (upper, lower) in
            real.as_chunks_mut::<2>().0.iter_mut().zip(imaginary.as_chunks_mut::<2>().0)
        {
            let (p, q) = (upper[0].midpoint(lower[1]), lower[0].midpoint(-upper[1]));
            (*upper, *lower) = ([p, -q], [q, p]);
        }
    }
}
