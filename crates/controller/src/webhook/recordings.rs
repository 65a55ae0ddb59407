//! Recordings. Few namespaces have any, so they are always read from the API server.

use berth_admission::Verdict;
use berth_api::spo;
use berth_mutate::{Draft, recording::Recording};

use super::{Call, Phase};

pub(super) async fn admit(
    call: &Call<'_>,
    namespace: &str,
    mut draft: Draft,
    phase: Phase,
) -> Result<Verdict, Verdict> {
    let policy = &call.replica.options.policy;
    let listed = call
        .rules(&spo::resource(spo::RECORDING), namespace)
        .await?;
    for recording in listed
        .iter()
        .filter_map(|(name, spec)| Recording::new(name, spec).ok())
    {
        if policy.is_on(recording.method.kind().module()) {
            recording.apply(&mut draft);
        }
    }
    Ok(if phase == Phase::Mutate {
        Verdict::mutate(draft)
    } else {
        Verdict::verify(&draft, "a ProfileRecording")
    })
}
