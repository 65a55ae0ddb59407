//! Admission verdicts and patches, as pure functions of the raw object.
//!
//! Objects are decoded only to be read. Every patch is computed on the JSON that the API server sent, so fields that
//! are newer than Berth's types are never touched.

pub mod node;
pub mod pod;
pub mod profile;
mod review;

pub use review::{Request, Verdict};
