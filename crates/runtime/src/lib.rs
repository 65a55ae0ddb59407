//! Watches, probes and metrics serving for both roles.
