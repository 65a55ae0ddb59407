//! How a policy stands with the pods that it selects.

use berth_api::policy::{PolicyCounts, WhileDown};
use berth_index::{Index, Key, Name, rules::PolicyRule};
use berth_mutate::{confine::Compliance, policy::Policy};

use super::{Finding, snapshot::Snapshot, some, warnings};

pub fn subject(policy: &PolicyRule) -> String {
    format!("ProfilePolicy {}", policy.rule.id.key)
}

pub fn counts(snapshot: &Snapshot, policy: &PolicyRule) -> PolicyCounts {
    if !warnings::is_surveyed(snapshot) {
        return policy.rule.status.pods;
    }
    let survey = snapshot.index().pods().survey();
    survey.policy_counts(&policy.rule.id.key)
}

/// Its mode, its profile and its counts.
pub fn summary(policy: &Policy, pods: PolicyCounts) -> String {
    let dry_run = if policy.spec.dry_run { ", dry run" } else { "" };
    format!(
        "{:?}{dry_run}, {}: {} current, {} missing, {} opted out",
        policy.spec.mode,
        policy.profile(),
        pods.current,
        pods.missing,
        pods.opted_out
    )
}

/// Whether the pods that it selects cannot be created while no controller runs.
pub fn refuses_while_down(policy: &Policy) -> bool {
    !policy.spec.dry_run && policy.spec.while_down != Some(WhileDown::Admit)
}

pub fn while_down(subject: &str, policy: &Policy) -> Finding {
    let (cause, next) = if policy.spec.dry_run {
        (
            "It is a dry run, so it changes and refuses no pod, whether a controller runs or not.",
            "Remove spec.dryRun to put it in force.",
        )
    } else if refuses_while_down(policy) {
        (
            "While no controller runs, the new pods that it selects are refused.",
            "",
        )
    } else {
        (
            "While no controller runs, the new pods that it selects start without the profile, and are reported later.",
            "",
        )
    };
    Finding::new("note", subject, cause, next)
}

/// The warnings in its status.
pub fn warnings(snapshot: &Snapshot, policy: &PolicyRule) -> Vec<Finding> {
    let key = Key::Policy(policy.rule.id.key.clone());
    let status = warnings::fresh_status(snapshot, &key, &policy.rule.status);
    warnings::findings(&subject(policy), &status.warnings)
}

fn pods_that_are<'a>(index: &'a Index, policy: &Policy, wanted: Compliance) -> Vec<&'a Name> {
    let is_wanted = |key: &&Name| {
        let standing = index.pods().standing(key);
        standing.and_then(|one| one.policies.get(&policy.name)) == Some(&wanted)
    };
    let keys = index.pods().all().map(|pod| &pod.id.key);
    keys.filter(is_wanted).collect()
}

fn how_to_replace(index: &Index, policy: &Policy) -> &'static str {
    if policy.spec.dry_run {
        ""
    } else if policy.spec.evict_missed && index.settings().evict {
        "Berth replaces those that it safely can. For one that stays, run berth why pod/NAMESPACE/NAME."
    } else {
        "Create them again, as kubectl rollout restart does, or set spec.evictMissed."
    }
}

/// The pods that do not have its profile.
pub fn exceptions(snapshot: &Snapshot, rule: &PolicyRule) -> Vec<Finding> {
    let (index, pods) = (snapshot.index(), counts(snapshot, rule));
    let Some(policy) = rule.in_force() else {
        return Vec::new();
    };
    let level = if policy.spec.dry_run {
        "note"
    } else {
        "warning"
    };
    let mut findings = Vec::new();
    if !warnings::is_surveyed(snapshot) {
        if pods.missing > 0 {
            let cause = format!(
                "Its status counts pods that lack its profile: {}.",
                pods.missing
            );
            let next = how_to_replace(index, policy);
            findings.push(Finding::new(level, subject(rule), cause, next));
        }
        return findings;
    }
    let mut tell = |level, compliance, what: &str, next: &str| {
        let pods = pods_that_are(index, policy, compliance);
        if !pods.is_empty() {
            let cause = format!("These pods {what}: {}.", some(&pods));
            findings.push(Finding::new(level, subject(rule), cause, next));
        }
    };
    if pods.missing > 0 {
        let next = how_to_replace(index, policy);
        tell(level, Compliance::Lacking, "lack its profile", next);
        tell(
            level,
            Compliance::Forbidden,
            "are privileged or name another profile, so it would refuse their replacements",
            "Change their pod templates, or add their profile to spec.allowed, or narrow the policy.",
        );
    }
    if pods.opted_out > 0 {
        tell(
            "note",
            Compliance::OptedOut,
            "have opted out, by privilege, Unconfined or another profile",
            "berth why pod/NAMESPACE/NAME names the container. With mode: Required, such pods are refused.",
        );
    }
    findings
}
