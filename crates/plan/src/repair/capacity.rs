//! Enclave memory on the Node. No device plugin can offer a resource that is counted in bytes, and agents may not write
//! Nodes, so the controller copies it from their reports. The kubelet zeroes it when it registers anew.

use crate::{Effect, World, Write};

pub(super) fn plan(world: &World) -> impl Iterator<Item = Effect> {
    world
        .nodes
        .values()
        .filter(|_| world.settings.devices.sgx)
        .filter_map(|node| {
            let bytes = world
                .report_on(node)?
                .epc_bytes
                .filter(|bytes| Some(*bytes) != node.offer.epc)?;
            Some(Effect::new(&node.id, Write::Capacity(Some(bytes))))
        })
}
