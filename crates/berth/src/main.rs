//! Holds pods until their node has the security profiles they need.
fn main() {}
