//! Everything that can go wrong, each with its cause and its place.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An argument or parameter that makes no sense; the text says which and why.
    #[error("{0}")]
    Invalid(String),

    #[error("the data has no rows")]
    NoRows,

    #[error("the data has {found} columns, but the model has {expected}")]
    Width { expected: usize, found: usize },

    /// Kept apart from its text so that a reader of batches can renumber the row.
    #[error("row {row}{fault}")]
    Row { row: usize, fault: RowFault },

    #[error("the covariance of component {component} is not positive definite")]
    NotPositiveDefinite { component: usize },

    /// An update gave parameters that make no model, for the reason inside.
    #[error(
        "the update failed: {0}. A component has collapsed or a column is constant; raise the \
         floor or reg_covar, leave them at their defaults, or use fewer components"
    )]
    Collapsed(Box<Error>),

    #[error("this job needs about {} MiB more memory, and there is not that much", bytes >> 20)]
    Memory { bytes: usize },

    /// Raised by the caller's own code: a data source, a callback or an interrupt check.
    #[error(transparent)]
    External(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// For the parameters that an update gave: their failure to make a model is a collapse.
    pub fn in_update(self) -> Self {
        match self {
            Self::External(_) | Self::Memory { .. } => self,
            cause => Self::Collapsed(Box::new(cause)),
        }
    }

    /// For a job that saw some of the rows: gives a row that it blames its number among all.
    pub fn renumbered(self, number: impl FnOnce(usize) -> usize) -> Self {
        match self {
            Self::Row { row, fault } => Self::Row { row: number(row), fault },
            other => other,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum RowFault {
    #[error(", column {column} is {value}; {}", remedy(*value))]
    NotFinite { column: usize, value: f64 },

    #[error(" has weight {0}; weights must be finite and not negative")]
    Weight(f64),

    #[error(" is so far from every component that its score is too large to represent in {0}")]
    Overflow(&'static str),

    /// What is wrong with the row's list of components.
    #[error("{0}")]
    List(String),
}

fn remedy(value: f64) -> &'static str {
    if value.is_nan() {
        "if it stands for a missing value, give --missing (missing=True in Python)"
    } else {
        "remove or replace values that are not finite"
    }
}

/// For an attempt that may fail without harm. A lack of memory, or an error of the
/// caller's own, still ends the job.
pub fn unless_invalid<T>(attempt: Result<T>) -> Result<Option<T>> {
    match attempt {
        Err(error @ (Error::External(_) | Error::Memory { .. })) => Err(error),
        other => Ok(other.ok()),
    }
}

/// Returns [`Error::Invalid`] with a formatted message unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    };
}
