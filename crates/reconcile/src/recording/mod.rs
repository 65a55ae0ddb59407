//! What becomes of recordings and of their traces.

mod fold;
pub(crate) mod recorder;
pub(crate) mod status;
pub(crate) mod trace;

pub use fold::{destination, fold};
pub use trace::is_awaited;
