//! Fitting a model: a start from a sample, then EM on all the rows, for each candidate in turn.

mod accelerate;
mod attempt;
mod batch;
mod census;
mod choice;
pub(crate) mod clustering;
mod em;
mod history;
mod lbg;
pub mod online;
mod screening;
mod settings;
mod source;
mod start;
mod stopping;
mod strays;
mod survey;
#[cfg(test)]
mod tests;
mod variational;

pub use accelerate::Accelerator;
pub use attempt::Job;
pub use census::{Census, rows_along};
pub use choice::bic;
pub use em::{Em, Fit, Observer, Step};
pub use history::{Entry, History};
pub use lbg::{Codebook, Lbg};
pub use settings::{Criterion, Given, Init, RoughStart, Trainer};
pub use source::{Passes, Source, classification_log_likelihood, least_likely};
pub use variational::{VariationalPrior, WeightPrior};
