//! What the status of an audited profile says that enforcing it would have denied.

use berth_api::{Condition, ProfileStatus};
use serde::Deserialize;
use serde_json::Value;

use super::Evidence;

/// `None` if the profile is not audited.
pub(super) fn evidence(profile: &Value, title: &str) -> Option<Evidence> {
    let status = ProfileStatus::deserialize(&profile["status"]).unwrap_or_default();
    let audited = status.condition(Condition::AUDITED);
    let asks_for_audit = profile["spec"]["mode"] == "Audit";
    if audited.is_none() && !asks_for_audit {
        return None;
    }
    let generation = profile["metadata"]["generation"].as_i64();
    let gap = match audited {
        None => Some(format!(
            "{title} asks for an audit, but none runs; see `berth why`"
        )),
        Some(audited) if !status.holds(Condition::AUDITED) => Some(format!(
            "status.wouldDeny may leave calls out ({}): {}",
            audited.reason, audited.message
        )),
        Some(audited)
            if audited
                .observed_generation
                .is_some_and(|seen| Some(seen) < generation) =>
        {
            Some("status.wouldDeny is from before the last edit; try again in a moment".into())
        }
        Some(_) => None,
    };
    let calls = status.would_deny.iter().flatten();
    Some(Evidence {
        accesses: calls.map(|one| one.call.clone()).collect(),
        gaps: gap.into_iter().collect(),
        notes: Vec::new(),
        if_empty: format!("The audit of {title} has seen no call that enforcing it would deny."),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn audited(holds: &str, would_deny: &Value) -> Value {
        let condition = json!({
            "type": "Audited", "status": holds, "reason": "CannotObserve", "message": "node1 has no probe",
            "observedGeneration": 2, "lastTransitionTime": "2026-01-01T00:00:00Z",
        });
        let status = json!({"conditions": [condition], "wouldDeny": would_deny});
        json!({"metadata": {"generation": 2}, "spec": {"mode": "Audit"}, "status": status})
    }

    fn remarks(profile: &Value) -> String {
        evidence(profile, "web").unwrap().remarks("web").join("\n")
    }

    #[test]
    fn only_a_whole_and_current_list_says_that_nothing_would_be_denied() {
        let mut whole = audited("True", &json!([]));
        assert!(remarks(&whole).contains("has seen no call"));
        whole["metadata"]["generation"] = 3.into();
        for (profile, reason) in [
            (whole, "before the last edit"),
            (audited("False", &Value::Null), "node1 has no probe"),
            (json!({"spec": {"mode": "Audit"}}), "none runs"),
        ] {
            let told = remarks(&profile);
            assert!(told.contains(reason) && told.contains("may have been some"));
        }
        assert!(evidence(&json!({"spec": {}}), "web").is_none());
    }

    #[test]
    fn a_partial_list_is_taken_with_a_warning() {
        let profile = audited("False", &json!([{"call": "fsync", "count": 2}]));
        let accesses = evidence(&profile, "web").unwrap().accesses;
        assert_eq!(Vec::from_iter(accesses), ["fsync"]);
        assert!(remarks(&profile).starts_with("warning: status.wouldDeny may leave calls out"));
    }
}
