//! Checks, merges and renders security profiles.
