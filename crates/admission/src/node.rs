//! Closing a node as it registers.

use berth_api::{
    names,
    node::{Hold, HoldReason, Node, is_own_taint},
};
use berth_plan::World;
use berth_shape::Editor;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Verdict;

/// Taints a node that will get an agent. Never refuses one, and adds no label: the kubelet may not set most labels, and
/// the API server would hold ours against it.
pub fn close(object: &Value, world: &World, now: Timestamp) -> Verdict {
    let Some(node) = Node::deserialize(object).ok().filter(|node| world.would_close(&node.into())) else {
        return Verdict::default();
    };
    let hold = Hold { reason: HoldReason::Joining, since: now, taint: world.settings.taint_key.clone() };
    let mut editor = Editor::new(object.clone());
    if !node.taints().iter().any(|taint| is_own_taint(taint, &hold.taint, None)) {
        editor.push(&["spec", "taints"], json!(hold.to_taint()));
    }
    editor.set(&["metadata", "annotations", names::HOLD_ANNOTATION], hold.to_annotation().into());
    Verdict { patch: editor.finish(), ..Verdict::default() }
}
