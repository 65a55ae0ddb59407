//! What becomes of recordings and of their traces.

mod fold;
mod naming;
pub(crate) mod recorder;
pub(crate) mod status;
pub(crate) mod trace;

pub use fold::{Folded, fold};
pub use naming::{Names, Stored};
pub use trace::{is_awaited, may_wait};
