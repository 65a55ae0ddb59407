//! What a check says when it fails.

use std::fmt;

/// How many of the last steps are printed, unless the alternate form `{:#}` asks for all.
const SHORT_TRACE: usize = 50;

/// What was not kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    /// A pod that the scheduler may take finds its profile, new enough, on every open node.
    Order,
    /// A pod that a Ready rule selects is mutated.
    NoMiss,
    /// A profile or a file that is in use stays.
    InUse,
    /// `Ready` is true.
    Green,
    /// Writes come to an end.
    Bounded,
    /// The queue knows of every key that has something to do.
    NoMissedKey,
    /// Once faults stop, everything that should happen does, in time.
    Progress,
}

/// A broken promise, and the steps that led to it.
pub struct Failure {
    /// Which promise.
    pub promise: Promise,
    pub(crate) message: String,
    pub(crate) trace: Vec<String>,
    pub(crate) seed: Option<u64>,
}

impl Failure {
    /// The last line, without the trace.
    pub(crate) fn verdict(&self) -> String {
        let seed = self.seed.map(|seed| format!("seed {seed}: "));
        format!(
            "{}{:?}: {}",
            seed.unwrap_or_default(),
            self.promise,
            self.message
        )
    }

    pub(crate) fn of_seed(self, seed: u64) -> Self {
        Self {
            seed: Some(seed),
            ..self
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = if f.alternate() {
            usize::MAX
        } else {
            SHORT_TRACE
        };
        for line in &self.trace[self.trace.len().saturating_sub(shown)..] {
            writeln!(f, "{line}")?;
        }
        f.write_str(&self.verdict())
    }
}

/// A test that returns a failure prints this.
impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n{self}")
    }
}

impl std::error::Error for Failure {}
