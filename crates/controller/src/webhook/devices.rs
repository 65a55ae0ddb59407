//! SGX and FPGA requests. Mappings are read for each pod that needs them, so there is no cache to be behind.

use berth_admission::Verdict;
use berth_api::fpga::{AcceleratorFunction, FpgaRegion};
use berth_mutate::{Draft, devices::Mappings};
use kube::api::ApiResource;

use super::{Call, Phase};

async fn mappings(call: &Call<'_>, namespace: &str) -> Result<Mappings, Verdict> {
    let mut mappings = Mappings::default();
    for kind in [
        ApiResource::erase::<AcceleratorFunction>(&()),
        ApiResource::erase::<FpgaRegion>(&()),
    ] {
        for (name, spec) in call.rules(&kind, namespace).await?.iter() {
            mappings.add(&kind.kind, name, spec);
        }
    }
    Ok(mappings)
}

pub(super) async fn admit(
    call: &Call<'_>,
    namespace: &str,
    mut draft: Draft,
    phase: Phase,
) -> Result<Verdict, Verdict> {
    let devices = &call.replica.options.settings.devices;
    let mappings = if devices.needs_mappings(&draft) {
        mappings(call, namespace).await?
    } else {
        Mappings::default()
    };
    devices.apply(&mut draft, namespace, &mappings)?;
    Ok(if phase == Phase::Mutate {
        Verdict::mutate(draft)
    } else {
        Verdict::verify(&draft, "the device mutation")
    })
}
