//! Leader election. A candidate times the holder's silence on its own clock, so clocks need not agree.

use std::time::Duration;

/// How long a lease must stay unchanged before another replica takes it.
pub const DURATION: Duration = Duration::from_secs(15);
/// How long after sending its last successful renewal a leader may act. The rest of [`DURATION`] lets its writes land.
pub const TENURE: Duration = Duration::from_secs(10);
/// How often the leader renews, and the others look.
pub const PERIOD: Duration = Duration::from_secs(2);

/// One replica's view of the lease.
#[derive(Debug)]
pub struct Candidate {
    identity: String,
    /// The version last seen, and when it was first seen.
    seen: Option<(String, Duration)>,
}

impl Candidate {
    /// A replica with a name that no other has.
    pub fn new(identity: String) -> Self {
        Self {
            identity,
            seen: None,
        }
    }

    /// Whether to write this replica in as the holder, on top of `version`. `now` is any monotonic time.
    pub fn may_claim(&mut self, holder: Option<&str>, version: &str, now: Duration) -> bool {
        let since = self
            .seen
            .take()
            .filter(|(seen, _)| seen == version)
            .map_or(now, |(_, since)| since);
        self.seen = Some((version.into(), since));
        holder.is_none_or(|holder| holder.is_empty() || holder == self.identity)
            || now >= since + DURATION
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_is_taken_only_when_free_or_silent_for_its_whole_duration() {
        let at = Duration::from_secs;
        let mut candidate = Candidate::new("me".into());
        assert!(!candidate.may_claim(Some("other"), "1", at(100)));
        assert!(!candidate.may_claim(Some("other"), "1", at(114)));
        assert!(
            !candidate.may_claim(Some("other"), "2", at(116)),
            "a renewal restarts the clock"
        );
        assert!(!candidate.may_claim(Some("other"), "2", at(130)));
        assert!(candidate.may_claim(Some("other"), "2", at(131)));
        assert!(candidate.may_claim(Some("me"), "3", at(132)));
        assert!(candidate.may_claim(None, "4", at(133)));
    }
}
