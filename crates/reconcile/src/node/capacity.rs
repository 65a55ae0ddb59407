//! Enclave memory on the Node. No device plugin can offer a resource that is counted in bytes, and agents may not write
//! Nodes, so the controller copies it from their reports. The kubelet zeroes it when it registers anew.

use berth_api::Digest;
use berth_index::{Index, Key, Source};

use crate::{
    effect::{Decision, Effect, Write},
    pod::misses,
    state::State,
};

pub(crate) fn reconcile(index: &Index, state: &State, name: &str) -> Option<Effect> {
    let member = index.nodes().get(name)?;
    let bytes = member.report()?.epc_bytes?;
    if !index.settings().devices.sgx || member.node.epc == Some(bytes) || must_wait(index, state) {
        return None;
    }
    Some(Effect::new(
        Source::Nodes,
        &member.node.id,
        Write::Capacity(Some(bytes)),
    ))
}

pub(crate) fn summarise(index: &Index, state: &State) -> Decision {
    let waits = index.settings().devices.sgx && must_wait(index, state);
    Decision {
        summary: Some(Digest::of([[u8::from(waits)]])),
        ..Decision::default()
    }
}

/// Given room, a missed pod that waits for it would start without its device before it is evicted.
fn must_wait(index: &Index, state: &State) -> bool {
    if state.refusal(&Key::Ledger).is_some() {
        return false;
    }
    let unplaced = index.pods().survey().lacking_without_node();
    let mut unrefused =
        unplaced.filter(|pod| state.refusal(&Key::Eviction((*pod).clone())).is_none());
    unrefused
        .any(|pod| misses::Missed::find(index, pod).is_some_and(|pod| pod.warrant(index).is_ok()))
}
