//! The counts and warnings in a rule's status, as fresh as the snapshot allows.

use berth_index::Key;
use berth_reconcile::{IDLE_BINDING, IDLE_POLICY, Write};
use serde::de::DeserializeOwned;

use super::{Finding, intention, snapshot::Snapshot};

/// The words of the warnings which say that a rule has no pod. That is normal until its workload is deployed.
const IDLE: [&str; 2] = [IDLE_BINDING, IDLE_POLICY];

/// Whether the snapshot has all that a rule's status is worked out from.
pub fn is_surveyed(snapshot: &Snapshot) -> bool {
    snapshot.has_all("Pod") && snapshot.has_all("Namespace") && snapshot.gaps.knows_rules()
}

/// The status that a leader would write now. The stored one is out of date while Berth is down, but is all that there is
/// where the snapshot lacks something.
pub fn fresh_status<S: DeserializeOwned + Clone>(snapshot: &Snapshot, key: &Key, stored: &S) -> S {
    if is_surveyed(snapshot)
        && snapshot.gaps.knows_holds()
        && let Some(effect) = intention(snapshot.index(), key)
        && let Write::Status(status) = effect.write
        && let Ok(status) = serde_json::from_value(status)
    {
        return status;
    }
    stored.clone()
}

pub fn findings(subject: &str, warnings: &[String]) -> Vec<Finding> {
    let finding = |warning: &String| {
        let is_idle = IDLE.iter().any(|words| warning.contains(words));
        let level = if is_idle { "note" } else { "warning" };
        Finding::new(level, subject, format!("{warning}."), "")
    };
    warnings.iter().map(finding).collect()
}
