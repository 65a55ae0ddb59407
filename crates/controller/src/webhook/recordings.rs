//! Recordings. Few namespaces have any, so they are always read from the API server.

use berth_admission::Verdict;
use berth_api::spo;
use berth_mutate::{Draft, policy::Policy, recording::Recording};

use super::{Call, Phase, context::Context};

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
    let mut context = Context::cached(call, namespace);
    if listed.iter().next().is_some() && context.policies.iter().any(Policy::refuses) {
        context = Context::current(call, namespace).await?;
    }
    let selection = context.select(draft.pod());
    for recording in listed
        .iter()
        .filter_map(|(name, spec)| Recording::new(name, spec).ok())
    {
        if policy.is_on(recording.method.kind().module()) {
            recording.apply(&mut draft, &selection);
        }
    }
    Ok(if phase == Phase::Mutate {
        Verdict::mutate(draft)
    } else {
        Verdict::verify(&draft, "a ProfileRecording")
    })
}
