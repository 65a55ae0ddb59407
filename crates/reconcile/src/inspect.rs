//! Counts and names that no status holds, for the metrics and the command line.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::{
    Condition, ConditionStatus, Phase, ProfileStatus,
    agentless::Agentless,
    prerequisite::{Progress, Record},
};
use berth_index::{
    Index,
    nodes::{Mark, Member},
    pods::Stage,
    profiles::{Entry, Fault},
};
use jiff::{SignedDuration, Timestamp};

use crate::{
    guards,
    node::{guarding::Guarding, hold, prerequisites},
    pod::misses::Missed,
    profile::publish,
};

/// How many nodes have the published version of a profile, and how many should.
pub fn coverage(index: &Index, entry: &Entry) -> (usize, usize) {
    let nodes = index.nodes();
    let capable = nodes.whose_cohort(|cohort| cohort.supports(entry.file.module()));
    let capable = capable.and(nodes.marked(Mark::Selected));
    let having = match index.published().of(&entry.file) {
        Some(version) => capable
            .without(&nodes.lacking(index.published(), version))
            .len(),
        None => 0,
    };
    (having, capable.len())
}

/// Which profiles a node lacks, if any.
pub fn lacking_profiles(index: &Index, member: &Member<'_>) -> Option<String> {
    member
        .is(Mark::Behind)
        .then(|| hold::shortfall(index, member))
}

/// What one node lacks.
pub fn shortfall(index: &Index, member: &Member<'_>, now: Timestamp) -> Vec<String> {
    let mut lacks = Vec::from_iter(lacking_profiles(index, member));
    for lack in prerequisites::unmet(index, member, now) {
        lacks.push(format!("Prerequisite {}: {}", lack.rule, lack.what));
    }
    lacks
}

/// What each node lacks, for those that lack anything.
pub fn shortfalls(index: &Index, now: Timestamp) -> BTreeMap<String, Vec<String>> {
    let mut all = BTreeMap::new();
    for member in index.nodes().members() {
        let lacks = shortfall(index, &member, now);
        if !lacks.is_empty() {
            all.insert(member.name().to_string(), lacks);
        }
    }
    all
}

/// How much an audit sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Audit {
    /// Every call of every container.
    Complete,
    /// No container has started under it.
    Idle,
    /// Some containers are left out, or some calls were missed.
    Partial,
    /// A node with such containers cannot see their calls.
    Blind,
}

impl Audit {
    /// `None` if the profile is not audited.
    pub fn of(status: &ProfileStatus) -> Option<Self> {
        let audited = status.condition(Condition::AUDITED)?;
        Some(match &*audited.reason {
            _ if audited.status == ConditionStatus::True => Self::Complete,
            crate::profile::audit::NO_CONTAINER => Self::Idle,
            crate::profile::audit::CANNOT_OBSERVE => Self::Blind,
            _ => Self::Partial,
        })
    }
}

/// The counts that are kept out of the objects.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    /// Pods behind the gate.
    pub pods_held: usize,
    /// How long the oldest of them has waited.
    pub longest_hold: SignedDuration,
    /// Live pods that a rule missed, by the kind of rule, zeros included.
    pub pods_missed: BTreeMap<&'static str, usize>,
    /// Live pods with another version or spelling of an image that a binding is for.
    pub pods_nearly_bound: usize,
    /// Nodes in each state, zeros included.
    pub nodes: BTreeMap<&'static str, usize>,
    /// The nodes that can never run an agent, by kind, zeros included.
    pub nodes_left_out: BTreeMap<Agentless, usize>,
    /// Nodes by how they hold containers through NRI, zeros included.
    pub nodes_nri: BTreeMap<&'static str, usize>,
    /// Prerequisites by what is wrong with them, zeros included. One can count twice.
    pub prerequisite_problems: BTreeMap<&'static str, usize>,
    /// Profiles in each phase, zeros included.
    pub profiles: BTreeMap<Phase, usize>,
    /// Profiles whose `Degraded` condition is true.
    pub profiles_degraded: usize,
    /// Audited profiles by how much the audit sees, zeros included.
    pub profiles_audited: BTreeMap<Audit, usize>,
    /// The entries in `status.wouldDeny` of all profiles.
    pub would_deny_calls: usize,
    /// Profiles whose latest edit is withheld.
    pub profiles_withheld: usize,
    /// The profiles that belong to a namespace, by what Berth makes of them, zeros included.
    pub namespace_profiles: BTreeMap<&'static str, usize>,
    /// Whether tenants are on and their ceiling is missing or invalid.
    pub is_ceiling_unusable: bool,
    /// The admission policies for tenants, and bindings of those, that are not in force.
    pub tenant_guards_missing: usize,
    /// The same for the policies that confine Berth's own accounts.
    pub token_guards_missing: usize,
    /// Whether a move from or to the Security Profiles Operator is under way.
    pub is_moving: bool,
    /// How long ago the oldest terminating profile was deleted.
    pub longest_termination: SignedDuration,
    /// Rules by their kind and by whether they are Ready, zeros included.
    pub rules: BTreeMap<(&'static str, bool), usize>,
    /// Sidecars by the state of their update, zeros included.
    pub sidecar_updates: BTreeMap<&'static str, usize>,
    /// The pods that sidecars select by what they have of each, zeros included.
    pub sidecar_pods: BTreeMap<&'static str, usize>,
}

impl Summary {
    /// Counts what is in the index.
    pub fn of(index: &Index, now: Timestamp) -> Self {
        let mut summary = Self {
            token_guards_missing: guards::missing_for_tokens(index).len(),
            nodes_nri: Guarding::count(index),
            prerequisite_problems: prerequisites::count_problems(index),
            is_moving: index.rules().current_move().is_some(),
            ..Self::default()
        };
        summary.count_pods(index, now);
        summary.count_nodes(index);
        summary.count_profiles(index, now);
        summary.count_edits(index);
        summary.count_namespace_profiles(index);
        summary.count_rules(index);
        summary
    }

    fn count_pods(&mut self, index: &Index, now: Timestamp) {
        let groups = index.pods().waiting().all().map(|(_, group)| group);
        let gated = groups.filter(|group| group.example.stage == Stage::Gated);
        for name in gated.flat_map(berth_index::pods::Group::pods) {
            let created = index.pods().get(name).map_or(now, |pod| pod.id.created);
            self.pods_held += 1;
            self.longest_hold = self.longest_hold.max(now.duration_since(created));
        }
        self.pods_nearly_bound = index.pods().survey().near_misses().len();
        self.pods_missed = ["device", "sidecar", "binding", "policy"]
            .map(|kind| (kind, 0))
            .into();
        for missed in Missed::all(index) {
            let kinds: BTreeSet<&str> = missed.misses.iter().map(|miss| miss.kind).collect();
            for kind in kinds {
                *self.pods_missed.entry(kind).or_default() += 1;
            }
        }
    }

    fn count_nodes(&mut self, index: &Index) {
        let states = [
            "current",
            "behind",
            "joining",
            "waiting",
            "lagging",
            "expired",
            "spared",
            "unselected",
        ];
        self.nodes = states.map(|state| (state, 0)).into();
        self.nodes_left_out = Agentless::ALL
            .map(|kind| (kind, index.nodes().of_kind(kind).len()))
            .into();
        for member in index.nodes().members() {
            *self.nodes.entry(node_state(&member)).or_default() += 1;
        }
    }

    fn count_profiles(&mut self, index: &Index, now: Timestamp) {
        let phases = [
            Phase::Pending,
            Phase::InProgress,
            Phase::Installed,
            Phase::Disabled,
            Phase::Terminating,
            Phase::Error,
        ];
        self.profiles = phases.map(|phase| (phase, 0)).into();
        for Entry { profile, .. } in index.catalog().entries() {
            let phase = profile.status.status.unwrap_or(Phase::Pending);
            self.profiles.entry(phase).and_modify(|count| *count += 1);
            self.profiles_degraded += usize::from(profile.status.holds(Condition::DEGRADED));
            if let Some(deleted) = profile.deleted {
                self.longest_termination =
                    self.longest_termination.max(now.duration_since(deleted));
            }
        }
    }

    fn count_edits(&mut self, index: &Index) {
        let audits = [Audit::Complete, Audit::Idle, Audit::Partial, Audit::Blind];
        self.profiles_audited = audits.map(|audit| (audit, 0)).into();
        for entry in index.catalog().entries() {
            let status = &entry.profile.status;
            if let Some(audit) = Audit::of(status) {
                *self.profiles_audited.entry(audit).or_default() += 1;
            }
            self.would_deny_calls += status.would_deny.as_ref().map_or(0, Vec::len);
            self.profiles_withheld += usize::from(status.holds(Condition::WITHHELD));
        }
    }

    fn count_namespace_profiles(&mut self, index: &Index) {
        let catalog = index.catalog();
        let refusals = [
            Fault::OVER_CEILING,
            Fault::NO_CEILING,
            Fault::OVER_QUOTA,
            Fault::FORBIDDEN_BASE,
        ];
        let verdicts = refusals.into_iter().chain(["Accepted", "Invalid"]);
        self.namespace_profiles = verdicts.map(|verdict| (verdict, 0)).collect();
        for entry in catalog.entries().filter(|entry| entry.namespace.is_some()) {
            let verdict = match catalog.version(entry) {
                Ok(version) if publish::lack_of_room(index, entry, version).is_some() => {
                    Fault::OVER_QUOTA
                }
                Ok(_) => "Accepted",
                Err(fault) if refusals.contains(&fault.reason) => fault.reason,
                Err(_) => "Invalid",
            };
            *self.namespace_profiles.entry(verdict).or_default() += 1;
        }
        self.is_ceiling_unusable = catalog.ceiling_fault().is_some();
        self.tenant_guards_missing = guards::missing_for_tenants(index).len();
    }

    fn count_sidecars(&mut self, index: &Index) {
        let sidecars = index.rules().sidecars().values();
        let statuses: Vec<_> = sidecars.map(|sidecar| &sidecar.rule.status).collect();
        for reason in crate::rollout_status::REASONS {
            let updates = statuses.iter().filter_map(|status| status.updated());
            let count = updates.filter(|update| update.reason == reason).count();
            self.sidecar_updates.insert(reason, count);
        }
        self.sidecar_pods = [("current", 0), ("outdated", 0), ("missing", 0)].into();
        for pods in statuses.iter().map(|status| status.pods) {
            let counts = [
                ("current", pods.current),
                ("outdated", pods.outdated),
                ("missing", pods.missing),
            ];
            for (state, count) in counts {
                *self.sidecar_pods.entry(state).or_default() += usize::try_from(count).unwrap_or(0);
            }
        }
    }

    fn count_rules(&mut self, index: &Index) {
        use berth_index::rules::Rule;
        self.count_sidecars(index);
        let rules = index.rules();
        self.count_kind(
            "sidecar",
            rules.sidecars().values().map(|one| one.rule.is_ready()),
        );
        self.count_kind("binding", rules.bindings().values().map(Rule::is_ready));
        self.count_kind(
            "prerequisite",
            rules
                .prerequisites()
                .values()
                .map(|one| one.rule.is_ready()),
        );
        self.count_kind(
            "policy",
            rules.policies().values().map(|one| one.rule.is_ready()),
        );
        self.count_kind("recording", rules.recordings().values().map(Rule::is_ready));
    }

    fn count_kind(&mut self, kind: &'static str, readiness: impl Iterator<Item = bool>) {
        self.rules.extend([((kind, true), 0), ((kind, false), 0)]);
        for is_ready in readiness {
            *self.rules.entry((kind, is_ready)).or_default() += 1;
        }
    }
}

fn node_state(member: &Member<'_>) -> &'static str {
    let has_record = |test: fn(&Record) -> bool| member.node.records.values().any(test);
    if has_record(|record| record.taint.is_some()) {
        "waiting"
    } else if has_record(|record| record.state == Progress::Expired) || member.is(Mark::Expired) {
        "expired"
    } else if has_record(Record::is_left_open) {
        "spared"
    } else if member.is(Mark::Tainted) && member.is(Mark::Lagging) {
        "lagging"
    } else if member.is(Mark::Tainted) {
        "joining"
    } else if !member.is(Mark::Selected) {
        "unselected"
    } else if member.is(Mark::Behind) {
        "behind"
    } else {
        "current"
    }
}

#[cfg(test)]
mod tests {
    use berth_api::Kind;
    use berth_index::{Settings, Source};
    use serde_json::json;

    use super::*;

    #[test]
    fn audits_and_withheld_edits_are_counted() {
        let now = Timestamp::UNIX_EPOCH;
        let mut index = Index::new(Settings::default(), berth_profile::Policy::default(), now);
        let conditions = [
            ("Audited", "True", "Watching"),
            ("Audited", "False", "CannotObserve"),
            ("Audited", "False", "Outdated"),
            ("Audited", "False", "Incomplete"),
            ("Withheld", "True", "FatalEdit"),
        ];
        for (type_, status, reason) in conditions {
            let condition = json!({"type": type_, "status": status, "reason": reason, "message": "", "lastTransitionTime": now});
            let calls = (reason == "Watching")
                .then(|| ["clone", "wait4"].map(|call| json!({"call": call, "count": 9})));
            let profile = json!({
                "metadata": {"name": reason.to_lowercase()},
                "spec": {"defaultAction": "SCMP_ACT_ALLOW"},
                "status": {"conditions": [condition], "wouldDeny": calls},
            });
            let object = index.read(Source::Profiles(Kind::Seccomp), &profile.to_string());
            index.apply(object.into(), now);
        }
        let summary = Summary::of(&index, now);
        let audits = [
            (Audit::Complete, 1),
            (Audit::Idle, 0),
            (Audit::Partial, 2),
            (Audit::Blind, 1),
        ];
        assert_eq!(summary.profiles_audited, audits.into());
        assert_eq!(
            (summary.would_deny_calls, summary.profiles_withheld),
            (2, 1)
        );
    }
}
