//! Admission verdicts and patches, as pure functions.
