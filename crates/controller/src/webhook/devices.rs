//! SGX and FPGA requests. Mappings are read for each pod that needs them, so there is no cache to be behind.

use berth_admission::Verdict;
use berth_api::fpga::{AcceleratorFunction, FpgaRegion};
use berth_runtime::within;
use berth_shape::{Draft, devices::Mappings};
use kube::{Resource, ResourceExt, api::ListParams};

use super::{Phase, READ_TIMEOUT, unreadable};
use crate::{state::State, watches};

async fn read<K: Resource<DynamicType = ()>>(
    state: &State,
    namespace: &str,
    mappings: &mut Mappings,
) -> Result<(), Verdict> {
    let listed = within(
        READ_TIMEOUT,
        watches::untyped::<K>(&state.client, Some(namespace)).list(&ListParams::default()),
    )
    .await;
    for object in listed.map_err(|error| unreadable("the namespace's FPGA mappings", &error))? {
        mappings.add(&K::kind(&()), &object.name_any(), &object.data["spec"]);
    }
    Ok(())
}

pub(super) async fn admit(
    state: &State,
    namespace: &str,
    mut draft: Draft,
    phase: Phase,
) -> Result<Verdict, Verdict> {
    let (devices, mut mappings) = (&state.options.settings.devices, Mappings::default());
    if devices.needs_mappings(&draft) {
        read::<AcceleratorFunction>(state, namespace, &mut mappings).await?;
        read::<FpgaRegion>(state, namespace, &mut mappings).await?;
    }
    devices.apply(&mut draft, namespace, &mappings)?;
    Ok(if phase == Phase::Mutate {
        Verdict::mutate(draft)
    } else {
        Verdict::verify(&draft, "the device mutation")
    })
}
