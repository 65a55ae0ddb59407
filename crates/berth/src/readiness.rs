//! The `Ready` condition of a profile or a rule, read from its raw JSON.

use berth_api::Condition;
use berth_mutate::items;
use serde_json::Value;

/// The `Ready` condition, if it is about the object's latest edit.
pub fn current(object: &Value) -> Option<&Value> {
    items(&object["status"]["conditions"]).iter().find(|one| {
        one["type"] == Condition::READY
            && one["observedGeneration"] == object["metadata"]["generation"]
    })
}

pub fn is_ready(object: &Value) -> bool {
    current(object).is_some_and(|ready| ready["status"] == "True")
}
