//! To a Job, an evicted pod is a failed one.

use berth_mutate::items;
use serde_json::Value;

/// Why evicting the Job's pods could fail it, if it could.
pub fn at_risk(job: &Value) -> Option<&'static str> {
    let (spec, status) = (&job["spec"], &job["status"]);
    let rules = items(&spec["podFailurePolicy"]["rules"]);
    let on_disruption = |rule: &Value| {
        items(&rule["onPodConditions"]).iter().any(|test| {
            test["type"] == "DisruptionTarget"
                && test["status"] != "False"
                && test["status"] != "Unknown"
        })
    };
    // The first rule that matches decides.
    if rules
        .iter()
        .take_while(|rule| rule["action"] == "Ignore")
        .any(on_disruption)
    {
        return None;
    }
    if rules
        .iter()
        .any(|rule| rule["action"] == "FailJob" || rule["action"] == "FailIndex")
    {
        return Some("its Job's podFailurePolicy could fail the Job");
    }
    let count = |field: &str| status[field].as_u64().unwrap_or_default();
    // Every running pod may have to go, and some may have gone without being counted yet.
    let uncounted = items(&status["uncountedTerminatedPods"]["failed"]).len() as u64;
    let failures = count("failed") + uncounted + count("terminating") + count("active").max(1);
    let limits = [&spec["backoffLimit"], &spec["backoffLimitPerIndex"]];
    limits
        .iter()
        .filter_map(|limit| limit.as_u64())
        .any(|limit| failures > limit)
        .then_some("its Job has no retry left for it")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_job_is_safe_only_with_retries_to_spare_or_a_policy_that_ignores_evictions() {
        let policy = |action: &str| json!({"rules": [{"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]}]});
        for (spec, status, safe) in [
            (json!({"backoffLimit": 0}), json!({}), false),
            (json!({"backoffLimit": 1}), json!({"active": 1}), true),
            (json!({"backoffLimit": 1}), json!({"active": 2}), false),
            (
                json!({"backoffLimit": 2}),
                json!({"active": 1, "failed": 1, "uncountedTerminatedPods": {"failed": ["a"]}}),
                false,
            ),
            (
                json!({"backoffLimit": 99, "backoffLimitPerIndex": 0}),
                json!({"active": 1}),
                false,
            ),
            (
                json!({"backoffLimit": 0, "podFailurePolicy": policy("Ignore")}),
                json!({"active": 1}),
                true,
            ),
            (
                json!({"backoffLimit": 9, "podFailurePolicy": policy("FailJob")}),
                json!({"active": 1}),
                false,
            ),
        ] {
            assert_eq!(
                at_risk(&json!({"spec": spec, "status": status})).is_none(),
                safe,
                "{spec} {status}"
            );
        }
    }
}
