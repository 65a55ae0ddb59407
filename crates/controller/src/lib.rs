//! The controller: admission server and reconcilers.
