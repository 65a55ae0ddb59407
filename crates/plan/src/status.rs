//! A profile's status. It holds exceptions only, so a healthy node that comes or goes changes no profile.

use berth_api::{Condition, Digest, Module, Phase, ProfileStatus, names, node::HoldReason};
use jiff::{SignedDuration, Timestamp};

use crate::{
    Effect, Entry, Memory, Notice, Subject, World, Write, a_few,
    condition::Finding,
    fleet::{Straggler, Survey},
    usage::Usage,
};

/// How long a change in the list of pods waits for others to go with it.
const WORKLOAD_PATIENCE: SignedDuration = SignedDuration::from_secs(2);

pub(crate) struct Judge<'a> {
    pub world: &'a World,
    pub memory: &'a Memory,
    pub survey: &'a Survey<'a>,
    pub usage: &'a Usage<'a>,
    pub now: Timestamp,
}

/// How far one version has spread.
struct Spread {
    phase: Phase,
    message: String,
    /// The nodes to blame.
    trouble: Option<String>,
}

impl Judge<'_> {
    /// The write that brings the status up to date, if it is not.
    pub fn update(&self, entry: &Entry) -> Option<Effect> {
        let old = &entry.profile.status;
        let going = entry.profile.deleted.is_some()
            && entry.profile.is_protected()
            && !self.usage.is_held(entry);
        if going && !self.memory.is_failing(Subject::Release, entry.name()) {
            return None;
        }
        let (status, notices) = self.status(entry);
        if status == *old {
            return None;
        }
        let only_pods = *old
            == ProfileStatus {
                active_workloads: old.active_workloads.clone(),
                ..status.clone()
            };
        let patience = if only_pods {
            WORKLOAD_PATIENCE
        } else {
            SignedDuration::ZERO
        };
        Some(Effect {
            notices,
            patience,
            ..Effect::new(&entry.profile.id, Write::Status(Box::new(status)))
        })
    }

    fn status(&self, entry: &Entry) -> (ProfileStatus, Vec<Notice>) {
        let (catalog, old) = (&self.world.catalog, &entry.profile.status);
        let version = catalog.version(entry);
        let owns_file = catalog.owns_file(entry);
        let digest = self
            .world
            .published(&entry.file)
            .filter(|_| owns_file)
            .map(|published| published.digest);
        let spread = digest.map(|digest| self.spread(entry, digest));
        let (phase, message) = match (&version, &spread) {
            _ if entry.profile.deleted.is_some() => (Phase::Terminating, self.holders(entry)),
            _ if !entry.is_enabled() => (
                Phase::Disabled,
                "spec.state is Disabled, so new pods that name it wait.".into(),
            ),
            (Err(fault), Some(_)) => (
                Phase::Error,
                format!("{}. The nodes keep the last good version.", fault.message),
            ),
            (Err(fault), None) => (Phase::Error, fault.message.clone()),
            (Ok(version), Some(spread)) if digest == Some(version.digest) => {
                (spread.phase, spread.message.clone())
            }
            (Ok(_), _) => {
                let cause = self
                    .memory
                    .refusal(Subject::Publish, &entry.file.resolved_name());
                (
                    Phase::Pending,
                    format!(
                        "Its ResolvedProfile cannot be written: {}",
                        cause.unwrap_or("no answer")
                    ),
                )
            }
        };
        let reason = match phase {
            Phase::Installed => "Available",
            Phase::Pending | Phase::InProgress => "Creating",
            Phase::Terminating => "Deleting",
            Phase::Error | Phase::Partial | Phase::Disabled => "Unavailable",
        };
        let ready = self.condition(
            entry,
            Condition::READY,
            phase == Phase::Installed,
            reason,
            message,
        );
        let is_news = old
            .condition(Condition::READY)
            .is_none_or(|old| old.message != ready.message);
        let degraded = self.degraded(entry, spread.and_then(|spread| spread.trouble));
        let refused = self.finalizer_refusal(entry);

        let mut notices = Vec::new();
        if let (Err(fault), Phase::Error, true) = (&version, phase, is_news) {
            notices.push(Notice::warning(fault.reason, fault.message.clone()));
        }
        let [saved, failed] = entry.file.module().reasons();
        match phase {
            _ if old.status == Some(phase) && old.digest == digest => {}
            Phase::Installed => notices.push(Notice::normal(saved, ready.message.clone())),
            Phase::Error if version.is_ok() => {
                notices.push(Notice::warning(failed, degraded.message.clone()));
            }
            _ => {}
        }
        if let (Some(refused), None) = (&refused, old.condition(Condition::FINALIZER_REFUSED)) {
            notices.push(Notice::warning(
                Condition::FINALIZER_REFUSED,
                refused.message.clone(),
            ));
        }
        let warnings = version
            .map(|version| version.warnings.clone())
            .unwrap_or_default();
        if !warnings.is_empty() && warnings != old.warnings {
            notices.push(Notice::warning("ProfileWarning", a_few(&warnings, " | ")));
        }
        let (reference, is_type) = (
            owns_file.then(|| entry.file.to_string()),
            entry.file.module() == Module::Selinux,
        );
        let status = ProfileStatus {
            status: Some(phase),
            localhost_profile: reference.clone().filter(|_| !is_type),
            usage: reference.filter(|_| is_type),
            path: None,
            digest,
            active_workloads: self
                .usage
                .pods(entry)
                .iter()
                .map(ToString::to_string)
                .collect(),
            warnings,
            conditions: [ready, degraded].into_iter().chain(refused).collect(),
        };
        (status, notices)
    }

    /// `trouble` names the nodes that lag or fail, if any do.
    fn degraded(&self, entry: &Entry, trouble: Option<String>) -> Condition {
        match trouble {
            Some(nodes) => self.condition(
                entry,
                Condition::DEGRADED,
                true,
                "NodesBehind",
                format!("Not installed on {nodes}."),
            ),
            None => self.condition(
                entry,
                Condition::DEGRADED,
                false,
                "NoNodeBehind",
                String::new(),
            ),
        }
    }

    fn spread(&self, entry: &Entry, digest: Digest) -> Spread {
        let old = &entry.profile.status;
        let module = entry.file.module();
        if self.survey.wanted.unloadable.contains(&digest) {
            let refusing = self.survey.selected.iter().filter(|member| {
                member
                    .report
                    .is_some_and(|report| report.rejected.contains(&digest))
            });
            let nodes: Vec<String> = refusing.map(|member| member.explain(&entry.file)).collect();
            let message = format!(
                "It does not load on {}. The nodes keep any earlier version.",
                a_few(nodes.first(), "")
            );
            return Spread {
                phase: Phase::Error,
                message,
                trouble: Some(a_few(nodes, "; ")),
            };
        }
        let capable = self
            .survey
            .selected
            .iter()
            .filter(|member| member.supports(module))
            .count();
        let lacks =
            |node: &&Straggler<'_>| node.member.supports(module) && !node.member.has(digest);
        let lacking: Vec<&Straggler<'_>> = self.survey.behind.iter().filter(lacks).collect();
        let fails = |node: &Straggler<'_>| node.member.error(&entry.file).is_some();
        let was_degraded = old.holds(Condition::DEGRADED) && old.digest == Some(digest);
        let in_trouble = |node: &Straggler<'_>| {
            let member = &node.member;
            // Neither a node that is joining nor one that had the profile before a reboot is news to every profile.
            let lost = member.hold_reason() == Some(HoldReason::Lagging)
                && !member.report.is_some_and(|report| report.lists(digest));
            // A new leader's clocks start afresh, which is no reason to take the condition back.
            let overdue = !member.tainted
                && (node.due <= self.now || was_degraded && old.status != Some(Phase::Installed));
            fails(node) || lost || overdue || member.is_expired()
        };
        let trouble: Vec<&Straggler<'_>> = lacking
            .iter()
            .copied()
            .filter(|node| in_trouble(node))
            .collect();
        // A version that was Ready stays so while a node catches up in time.
        let counted = if old.digest == Some(digest) && old.holds(Condition::READY) {
            &trouble
        } else {
            &lacking
        };
        let nowhere = !counted.is_empty() && lacking.len() == capable;
        let blocking: Vec<&Straggler<'_>> = counted
            .iter()
            .copied()
            .filter(|node| nowhere || node.member.is_open())
            .collect();
        let (phase, message) = if self.world.agent.is_none() {
            (
                Phase::Pending,
                format!(
                    "The DaemonSet {} does not exist; install Berth again.",
                    names::AGENT
                ),
            )
        } else if blocking.is_empty() {
            let those = if module == Module::Seccomp {
                String::new()
            } else {
                format!(" that has {}", module.word())
            };
            (
                Phase::Installed,
                format!("Installed on every open node{those}."),
            )
        } else if blocking.iter().any(|node| fails(node)) {
            (
                Phase::Error,
                "Nodes failed to install it; the condition Degraded names them.".into(),
            )
        } else {
            (
                Phase::InProgress,
                "Waiting for the nodes to install it.".into(),
            )
        };
        let names = trouble.iter().map(|node| node.member.explain(&entry.file));
        Spread {
            phase,
            message,
            trouble: (!trouble.is_empty()).then(|| a_few(names, "; ")),
        }
    }

    fn holders(&self, entry: &Entry) -> String {
        match (self.usage.pods(entry), self.usage.children(entry)) {
            ([], []) => "Nothing uses it; only its finalizers remain.".into(),
            ([], children) => format!(
                "It stays while it is a base of these profiles: {}.",
                a_few(children, ", ")
            ),
            (pods, _) => format!("It stays while these pods use it: {}.", a_few(pods, ", ")),
        }
    }

    fn finalizer_refusal(&self, entry: &Entry) -> Option<Condition> {
        let subjects = [Subject::Finalizers, Subject::Release];
        let cause = subjects
            .into_iter()
            .find_map(|subject| self.memory.refusal(subject, entry.name()))?;
        let message = format!(
            "The API server refuses to change the finalizer {}: {cause}. Let the service account {} update this profile.",
            names::FINALIZER,
            names::CONTROLLER
        );
        Some(self.condition(
            entry,
            Condition::FINALIZER_REFUSED,
            true,
            "Forbidden",
            message,
        ))
    }

    fn condition(
        &self,
        entry: &Entry,
        type_: &str,
        holds: bool,
        reason: &'static str,
        message: String,
    ) -> Condition {
        let profile = &entry.profile;
        Finding {
            holds,
            reason,
            message,
        }
        .condition(
            type_,
            &profile.status.conditions,
            profile.generation,
            self.now,
        )
    }
}
