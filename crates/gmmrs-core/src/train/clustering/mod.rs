//! k-means in coordinates that are free of the columns' units, which a start begins from.

mod cells;
mod scales;
pub mod seeding;
pub mod views;

pub use cells::{Cells, cells, nearest};
pub use scales::Scales;
