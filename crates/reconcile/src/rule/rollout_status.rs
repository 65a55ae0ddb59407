//! The condition `Updated`, which says how the update of a sidecar stands, and what it waits for.

use berth_api::{Condition, ConditionStatus, sidecar::Strategy};
use berth_index::{Index, pods::Course, rules::SidecarRule};

use super::rollout::{Choice, Plan};
use crate::{condition::Finding, text::a_few};

/// Its reason once every pod has the latest version.
pub const COMPLETE: &str = "Complete";
/// Its reason while updated sidecars fail.
pub const FAILED: &str = "Failed";
/// Its reason when the pods that are left cannot be updated.
pub const BLOCKED: &str = "Blocked";
const PROGRESSING: &str = "Progressing";
const CANARY: &str = "Canary";
const PAUSED: &str = "Paused";
/// All its reasons.
pub const REASONS: [&str; 6] = [COMPLETE, PROGRESSING, CANARY, PAUSED, FAILED, BLOCKED];

pub(super) fn judge(
    index: &Index,
    sidecar: &SidecarRule,
    plan: &Plan<'_>,
    choice: &Choice<'_>,
) -> Finding {
    let (counts, unproved) = (plan.counts(), &plan.progress.unproved);
    if plan.has_stopped() {
        return failed(plan);
    }
    if counts.waiting + counts.blocked == 0 && (unproved.is_empty() || was_complete(sidecar)) {
        return Finding::yes(COMPLETE, "Every pod that has the sidecar has this version.");
    }
    if plan.update.paused {
        return Finding::no(PAUSED, "Set spec.update.paused to false to go on.");
    }
    if !sidecar.rule.is_ready() {
        return Finding::no(PROGRESSING, "No pod is updated until the rule is Ready.");
    }
    if !unproved.is_empty() {
        let message = format!("It waits for {} to be ready.", a_few(unproved, ", "));
        return Finding::no(PROGRESSING, message);
    }
    if choice.pods.len() > choice.refused.len() {
        return Finding::no(PROGRESSING, "It starts on the next pods.");
    }
    if let Some((pod, reason)) = choice.refused.first() {
        return Finding::no(BLOCKED, format!("Berth cannot update {pod} now: {reason}"));
    }
    if counts.waiting > 0 && plan.update.canary.is_some() {
        let message = "The canary has this version. Widen or remove spec.update.canary to go on.";
        return Finding::no(CANARY, message);
    }
    blocked(index, sidecar, plan)
        .unwrap_or_else(|| Finding::no(PROGRESSING, "It waits for pods that are leaving."))
}

/// The pods that come and go after an update do not start it again.
fn was_complete(sidecar: &SidecarRule) -> bool {
    let rule = &sidecar.rule;
    rule.status.conditions.iter().any(|old| {
        old.type_ == Condition::UPDATED
            && old.status == ConditionStatus::True
            && old.observed_generation == Some(rule.generation)
    })
}

fn failed(plan: &Plan<'_>) -> Finding {
    let failed = plan.progress.failed.iter();
    let pods = a_few(failed.map(|(pod, how)| format!("{pod} ({how})")), ", ");
    let repair = if plan.update.strategy == Strategy::Evict {
        "Undo the edit"
    } else {
        "Go back to the earlier image"
    };
    let message = format!(
        "No further pod is updated while this version fails in {pods}. {repair} to repair that, or raise \
         spec.update.maxFailed."
    );
    Finding::no(FAILED, message)
}

fn blocked(index: &Index, sidecar: &SidecarRule, plan: &Plan<'_>) -> Option<Finding> {
    let first = plan.rollout.blocked().next()?;
    let courses = &index.pods().standing(first)?.courses;
    let Course::Blocked(reason) = courses.get(&*sidecar.rule.id.key)? else {
        return None;
    };
    let message = format!("Berth cannot update {first}, because {reason}.");
    Some(Finding::no(BLOCKED, message))
}
