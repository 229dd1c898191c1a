//! Fitting a model: a start from a sample, then EM on all the rows, for each candidate in turn.

mod accelerate;
mod attempt;
mod choice;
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
mod variational;

pub use accelerate::Accelerator;
pub use attempt::Job;
pub use choice::bic;
pub use em::{Em, Fit, Observer, Step};
pub use history::{Entry, History};
pub use lbg::{Codebook, Lbg};
pub use settings::{Criterion, Given, Init, RoughStart, Trainer};
pub use source::{Census, Passes, Source, classification_log_likelihood, least_likely, rows_along};
pub use start::{Scales, cells};
pub use variational::{VariationalPrior, WeightPrior};
