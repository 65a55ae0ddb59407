//! What the lease's thread and the rest of a replica tell each other.

use std::time::Duration;

use berth_api::Problem;
use tokio::{sync::watch, time::Instant};

/// The work gives a sign of life every second. After this long without one it counts as stuck.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

/// One unbroken stretch of leading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Term {
    pub began: Instant,
}

/// The term that is running, and until when the lease covers it.
#[derive(Default)]
pub(crate) struct Tenure(watch::Sender<Option<(Term, Instant)>>);

impl Tenure {
    pub fn extend(&self, term: Term, until: Instant) {
        self.0.send_replace(Some((term, until)));
    }

    pub fn end(&self) {
        self.0.send_replace(None);
    }

    /// Whether a write of this term may be sent now. It goes by the clock, so a process that was frozen sends nothing.
    pub fn covers(&self, term: Term) -> bool {
        let running = *self.0.borrow();
        running.is_some_and(|(running, until)| running == term && Instant::now() < until)
    }

    /// Returns once this replica leads.
    pub async fn begun(&self) -> Term {
        let mut changes = self.0.subscribe();
        loop {
            if let Some((term, _)) = *changes.borrow_and_update() {
                return term;
            }
            let _ = changes.changed().await;
        }
    }

    /// Returns once this term is over, even if another has begun since.
    pub async fn ended(&self, term: Term) {
        let mut changes = self.0.subscribe();
        let is_over =
            |running: &Option<(Term, Instant)>| running.is_none_or(|(one, _)| one != term);
        let _ = changes.wait_for(is_over).await;
    }
}

/// The latest sign of life from the work.
#[derive(Clone, Debug)]
pub(crate) struct Pulse {
    pub at: Instant,
    /// What a leader lists on its Lease.
    pub problems: Vec<Problem>,
    /// Why another replica should get to try, if it should.
    pub obstacle: Option<String>,
}

impl Pulse {
    pub fn healthy() -> Self {
        Self {
            at: Instant::now(),
            problems: Vec::new(),
            obstacle: None,
        }
    }

    pub fn is_silent(&self) -> bool {
        self.at.elapsed() > LONGEST_SILENCE
    }

    /// Why this replica must not lead, if it must not.
    pub fn reason_not_to_lead(&self) -> Option<String> {
        if self.is_silent() {
            return Some(format!("its work has been stuck for {LONGEST_SILENCE:?}"));
        }
        self.obstacle.clone()
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_write_is_covered_only_in_its_own_term_and_in_time() {
        let (tenure, now) = (Tenure::default(), Instant::now());
        let (first, second) = (
            Term {
                began: now - SECOND,
            },
            Term { began: now },
        );
        assert!(!tenure.covers(first));
        tenure.extend(first, now + 60 * SECOND);
        assert!(tenure.covers(first));
        assert_eq!(tenure.ended(first).now_or_never(), None);

        tenure.extend(first, now);
        assert!(!tenure.covers(first), "the lease has run out");

        tenure.extend(second, now + 60 * SECOND);
        assert!(!tenure.covers(first), "another may have led in between");
        assert_eq!(tenure.ended(first).now_or_never(), Some(()));
    }

    #[test]
    fn a_replica_whose_work_is_stuck_must_not_lead() {
        let mut pulse = Pulse::healthy();
        assert_eq!(pulse.reason_not_to_lead(), None);
        pulse.at -= LONGEST_SILENCE + SECOND;
        assert!(
            pulse
                .reason_not_to_lead()
                .is_some_and(|why| why.contains("stuck"))
        );
    }
}
