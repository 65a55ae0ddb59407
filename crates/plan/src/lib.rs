//! The controller's decisions, as pure functions.
