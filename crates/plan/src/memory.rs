use std::collections::BTreeMap;

use berth_api::{Digest, node::HoldReason};
use jiff::{SignedDuration, Timestamp};

use crate::{
    Check, Effect, Lane, Outcome, Plan, Subject, Write, facts::Identity, fleet::Member,
    rules::survey::Surveyor,
};

/// How long a watch gets to show a write, before the write is made again.
const ECHO: SignedDuration = SignedDuration::from_secs(10);
/// The API server forgets an Event after an hour, so a pod that still waits is told again before that.
const REMINDER: SignedDuration = SignedDuration::from_mins(45);
/// The pause after the eviction of a pod that has a node. It also lets the watch show that the pod is leaving.
const EVICTION_PAUSE: SignedDuration = SignedDuration::from_secs(2);
const FIRST_RETRY: SignedDuration = SignedDuration::from_millis(250);
const LAST_RETRY: SignedDuration = SignedDuration::from_secs(16);

/// What a leader remembers. Losing it costs a repeated Event or a restarted clock, never a promise.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    attempts: BTreeMap<(Subject, String), Attempt>,
    /// The version of each node at which a write to open it was planned.
    opening: BTreeMap<String, String>,
    /// The version of each resolved profile at which its deletion was planned, and until when it may be gone unseen.
    withdrawing: BTreeMap<String, (String, Timestamp)>,
    /// Since when each node that is behind has made no progress, by UID.
    lag: BTreeMap<String, Lag>,
    /// What became of each rule's last canary, and which edit that was for.
    proofs: BTreeMap<String, (Digest, Result<(), String>)>,
    pub(crate) survey: Surveyor,
    next_eviction: Timestamp,
}

#[derive(Clone, Debug)]
struct Attempt {
    wanted_since: Timestamp,
    /// What the last try was planned on, and until when there is no point in repeating it.
    answered: Option<(String, Timestamp)>,
    failures: u32,
    retry_at: Timestamp,
    refusal: Option<String>,
}

#[derive(Clone, Debug)]
struct Lag {
    since: Timestamp,
    /// What the node had installed then.
    progress: Vec<Digest>,
}

/// What would have to change for an effect to be worth repeating at once.
fn basis(effect: &Effect) -> String {
    match (&effect.write, &effect.check) {
        (Write::Tell | Write::Report, _) => effect
            .notices
            .iter()
            .fold(effect.target.uid.clone(), |basis, notice| {
                basis + notice.reason
            }),
        (_, Check::Unedited(stamps)) => format!("{} {stamps:?}", effect.target.uid),
        (Write::Evict { .. }, _) => effect.target.uid.clone(),
        (Write::Publish(resolved), _) => {
            format!("{} {}", effect.target.version, resolved.spec.digest)
        }
        (Write::Webhooks { entries, .. }, _) => {
            format!(
                "{} {}",
                effect.target.version,
                Digest::of(entries.iter().map(ToString::to_string))
            )
        }
        _ => effect.target.version.clone(),
    }
}

impl Memory {
    /// Notes what became of an effect.
    pub fn record(&mut self, effect: &Effect, outcome: Outcome, now: Timestamp) {
        if let (Write::Withdraw, Some((_, until))) =
            (&effect.write, self.withdrawing.get_mut(&effect.target.key))
        {
            *until = match outcome {
                Outcome::Done => Timestamp::MAX,
                Outcome::Failed => now + ECHO,
                Outcome::Stale | Outcome::Refused(_) => now,
            };
        }
        if let Write::Evict { placed } = effect.write {
            self.next_eviction = now
                + if placed && outcome == Outcome::Done {
                    EVICTION_PAUSE
                } else {
                    EVICTION_PAUSE / 20
                };
        }
        if let Write::Prove(canary) = &effect.write {
            let result = match &outcome {
                Outcome::Done => Ok(()),
                Outcome::Refused(refusal) => Err(refusal.clone()),
                Outcome::Stale | Outcome::Failed => Err("there was no answer".into()),
            };
            self.proofs
                .insert(effect.target.key.clone(), (canary.edit, result));
        }
        let Some(attempt) = self
            .attempts
            .get_mut(&(effect.subject(), effect.target.key.clone()))
        else {
            return;
        };
        match outcome {
            Outcome::Done | Outcome::Stale => {
                let until = match effect.subject() {
                    Subject::Report => Timestamp::MAX,
                    Subject::Tell => now + REMINDER,
                    _ => now + ECHO,
                };
                *attempt = Attempt {
                    answered: Some((basis(effect), until)),
                    ..Attempt::new(now)
                };
            }
            Outcome::Refused(_) | Outcome::Failed => {
                attempt.retry_at =
                    now + (FIRST_RETRY * (1 << attempt.failures.min(8))).min(LAST_RETRY);
                attempt.failures = attempt.failures.saturating_add(1);
                if let Outcome::Refused(reason) = outcome {
                    attempt.refusal = Some(reason);
                }
            }
        }
    }

    /// Keeps the effects whose time has come, and forgets those that are no longer wanted.
    pub(crate) fn due(&mut self, lane: Lane, wanted: Plan, now: Timestamp) -> Plan {
        let mut earlier: BTreeMap<_, _> = self
            .attempts
            .extract_if(.., |(subject, _), _| subject.lane() == lane)
            .collect();
        let mut plan = Plan {
            effects: Vec::new(),
            wake: wanted.wake,
        };
        let mut evicting = false;
        for effect in wanted.effects {
            let key = (effect.subject(), effect.target.key.clone());
            let attempt = earlier.remove(&key).unwrap_or_else(|| Attempt::new(now));
            let echo = attempt
                .answered
                .as_ref()
                .filter(|(tried, _)| *tried == basis(&effect))
                .map(|(_, until)| *until);
            let due = (attempt.wanted_since + effect.patience)
                .max(attempt.retry_at)
                .max(echo.unwrap_or(now));
            self.attempts.insert(key, attempt);
            let is_eviction = effect.subject() == Subject::Evict;
            let due = if is_eviction {
                due.max(self.next_eviction)
            } else {
                due
            };
            if due > now || is_eviction && std::mem::replace(&mut evicting, true) {
                plan.wake_at(Some(due).filter(|due| *due < Timestamp::MAX));
                continue;
            }
            if let Write::Node { hold, .. } = &effect.write
                && hold
                    .as_ref()
                    .is_none_or(|hold| hold.reason == HoldReason::Expired)
            {
                self.opening
                    .insert(effect.target.key.clone(), effect.target.version.clone());
            }
            if matches!(effect.write, Write::Withdraw) {
                self.withdrawing.insert(
                    effect.target.key.clone(),
                    (effect.target.version.clone(), Timestamp::MAX),
                );
            }
            plan.effects.push(effect);
        }
        plan
    }

    /// Why the API server refuses this write, if it does.
    pub(crate) fn refusal(&self, subject: Subject, key: &str) -> Option<&str> {
        self.attempts
            .get(&(subject, key.into()))?
            .refusal
            .as_deref()
    }

    pub(crate) fn proof(&self, rule: &str, edit: Digest) -> Option<&Result<(), String>> {
        self.proofs
            .get(rule)
            .filter(|(of, _)| *of == edit)
            .map(|(_, result)| result)
    }

    pub(crate) fn keep_proofs(&mut self, keep: impl Fn(&str) -> bool) {
        self.proofs.retain(|rule, _| keep(rule));
    }

    /// Whether this write has gone wrong at its last try.
    pub(crate) fn is_failing(&self, subject: Subject, key: &str) -> bool {
        self.attempts
            .get(&(subject, key.into()))
            .is_some_and(|attempt| attempt.failures > 0)
    }

    /// A write to open the node succeeds only on the version that it was planned on. Until the watch shows another
    /// version, the node may therefore be open already, and pods must not be released as if it were closed.
    pub(crate) fn is_opening(&self, node: &Identity) -> bool {
        self.opening.get(&node.key) == Some(&node.version)
    }

    pub(crate) fn forget_openings(&mut self, is_current: impl Fn(&str, &str) -> bool) {
        self.opening
            .retain(|name, version| is_current(name, version));
    }

    /// While a file may have been withdrawn, a new node may open without it, so no pod is released on it.
    pub(crate) fn is_withdrawing(&self, name: &str) -> bool {
        self.withdrawing.contains_key(name)
    }

    /// Forgets the withdrawals whose outcome is clear, and says whether any are left.
    pub(crate) fn settle_withdrawals(
        &mut self,
        is_current: impl Fn(&str, &str) -> bool,
        now: Timestamp,
    ) -> bool {
        self.withdrawing
            .retain(|name, (version, until)| is_current(name, version) && now < *until);
        !self.withdrawing.is_empty()
    }

    /// Since when each of these nodes has been behind. A node that installs without error is not lagging, however
    /// often the profiles change, so progress restarts its clock.
    pub(crate) fn lag_since(&mut self, behind: &[Member<'_>], now: Timestamp) -> Vec<Timestamp> {
        let mut earlier = std::mem::take(&mut self.lag);
        let clock = |member: &Member<'_>| {
            let failing = member
                .report
                .is_some_and(|report| !report.errors.is_empty());
            let progress = member.installed();
            let lag = (earlier.remove(&member.node.id.uid))
                .filter(|lag| failing || lag.progress == progress)
                .unwrap_or_else(|| Lag {
                    since: now,
                    progress: progress.to_vec(),
                });
            let since = lag.since;
            self.lag.insert(member.node.id.uid.clone(), lag);
            since
        };
        behind.iter().map(clock).collect()
    }
}

impl Attempt {
    fn new(now: Timestamp) -> Self {
        Self {
            wanted_since: now,
            answered: None,
            failures: 0,
            retry_at: now,
            refusal: None,
        }
    }
}
