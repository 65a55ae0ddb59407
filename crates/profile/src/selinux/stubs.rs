//! To be replaced.
#![allow(missing_docs, unused)]
use crate::meaning::{Advice, Changed, Written};
pub fn unite(name: &str, inputs: &[Written]) -> Result<Changed, String> {
    todo!()
}
pub fn suggest(
    profile: &Written,
    denied: &std::collections::BTreeSet<String>,
) -> Result<Changed, String> {
    todo!()
}
pub fn diff(old: &str, new: &str) -> Vec<String> {
    todo!()
}
pub fn advice(content: &str, own: &crate::Spec) -> Vec<Advice> {
    Vec::new()
}
