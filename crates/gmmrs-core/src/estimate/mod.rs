//! The M-step. Maximum likelihood, MAP, the regularised default, and Kaldi's and SPTK's rules are
//! settings of this one update.

mod floors;
mod formulas;
mod prior;
mod regulariser;
mod resolution;
mod rule;
mod shrinkage;
mod targets;
#[cfg(test)]
mod tests;
mod update;

pub use floors::Floors;
pub use prior::{Prior, Strength};
pub use regulariser::Regulariser;
pub use resolution::{Grid, Resolution, Tie, first_occurrences};
pub use rule::{Parts, Report, Starvation, UpdateRule};
