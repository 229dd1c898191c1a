//! Left-to-right hidden Markov models over an acoustic model.
//!
//! Each unit is a chain of states, whose pdfs follow those of the unit before it. A path through a
//! transcript takes one alternative at each place, and visits each of its states for a frame or more.

mod band;
mod emissions;
mod flat_start;
mod graph;
mod model;
mod train;
mod trellis;

pub use flat_start::Pauses;
pub use graph::Choice;
pub use model::GmmHmm;
pub use train::{HmmTrainer, Trained};
