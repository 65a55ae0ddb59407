//! Recordings. Few namespaces have any, so they are always read from the API server.

use berth_admission::Verdict;
use berth_runtime::within;
use berth_shape::{Draft, recording::Recording};
use kube::{ResourceExt, api::ListParams};

use super::{Phase, READ_TIMEOUT, unreadable};
use crate::{recordings, state::State};

pub(super) async fn admit(
    state: &State,
    namespace: &str,
    mut draft: Draft,
    phase: Phase,
) -> Result<Verdict, Verdict> {
    let listed = within(
        READ_TIMEOUT,
        recordings::api(&state.client, Some(namespace)).list(&ListParams::default()),
    )
    .await;
    let listed = listed.map_err(|error| unreadable("the namespace's ProfileRecordings", &error))?;
    for recording in listed
        .iter()
        .filter_map(|object| Recording::new(&object.name_any(), &object.data["spec"]).ok())
    {
        if state.options.policy.is_on(recording.method.kind().module()) {
            recording.apply(&mut draft);
        }
    }
    Ok(if phase == Phase::Mutate {
        Verdict::mutate(draft)
    } else {
        Verdict::verify(&draft, "a ProfileRecording")
    })
}
