//! Speech jobs built on mixtures.

pub mod acoustic;
pub mod hmm;
pub mod masks;
pub mod trajectory;
pub mod verify;

mod utterances;

pub use utterances::Utterances;
