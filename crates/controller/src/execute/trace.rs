//! Putting a finished trace into its profile.

use berth_api::recording::TraceStatus;
use berth_index::{Identity, Source, rules::Trace};
use berth_mutate::text;
use berth_reconcile::{Event, Outcome, Request, Write, recording};
use serde_json::json;

use super::{events, writer::Writer};

/// The profile is written first. Doing that twice changes nothing, so a crash in between loses nothing.
pub(super) async fn finish(writer: &Writer, trace: &Trace) -> Outcome {
    let (module, name) = recording::destination(trace);
    // An agent chooses the names that this one is made of.
    if !berth_api::is_subdomain(&name) {
        let problem = format!("No profile can have the name {name:?}.");
        return set_aside(writer, trace, problem).await;
    }
    let kind = module.kinds()[0];
    let (source, mut target) = (Source::Profiles(kind), Identity::absent(kind.key(&name)));
    let stored = match writer.read(&source.path_of(&target.key)).await {
        Ok(stored) => stored,
        Err(error) => {
            tracing::warn!(profile = name, %error, "cannot read a recorded profile");
            return Outcome::Failed;
        }
    };
    let (profile, event) = match recording::fold(trace, stored) {
        Ok(folded) => folded,
        Err(problem) => return set_aside(writer, trace, problem).await,
    };
    if let Some(profile) = profile {
        target.version = text(&profile["metadata"]["resourceVersion"]).into();
        match writer.write(&Request::put(source, &target, profile)).await {
            Outcome::Done => {}
            Outcome::Refused(reason) => {
                let problem = format!("The API server refuses the profile {name}: {reason}");
                return set_aside(writer, trace, problem).await;
            }
            // After a conflict on the profile, no event on the trace would bring another try.
            Outcome::Stale | Outcome::Failed => return Outcome::Failed,
        }
    }
    let outcome = change(writer, trace, &Write::Delete).await;
    if let (Outcome::Done, Some(event)) = (&outcome, event) {
        tell_recording(writer, trace, &event).await;
    }
    outcome
}

/// Says once why the trace cannot go into its profile, and keeps it for as long as its recording exists.
async fn set_aside(writer: &Writer, trace: &Trace, problem: String) -> Outcome {
    let status = trace.status.clone().unwrap_or_default();
    if status.problem.as_ref() == Some(&problem) {
        if recording::is_awaited(&writer.replica.index.read(), trace) {
            return Outcome::Done;
        }
        return change(writer, trace, &Write::Delete).await;
    }
    let event = Event::warning("CannotCreateProfile", &problem);
    let status = TraceStatus {
        problem: Some(problem),
        ..status
    };
    let outcome = change(writer, trace, &Write::Status(json!(status))).await;
    if outcome == Outcome::Done {
        tell_recording(writer, trace, &event).await;
    }
    outcome
}

async fn change(writer: &Writer, trace: &Trace, write: &Write) -> Outcome {
    match Request::of(Source::Traces, &trace.id, write) {
        Some(request) => writer.write(&request).await,
        None => Outcome::Failed,
    }
}

async fn tell_recording(writer: &Writer, trace: &Trace, event: &Event) {
    let adopter = trace
        .status
        .as_ref()
        .map(|status| status.recording_uid.clone());
    let recording = Identity {
        uid: adopter.unwrap_or_default(),
        ..Identity::absent(trace.recording())
    };
    tracing::info!(
        recording = &*recording.key,
        event = event.message,
        "recorded"
    );
    events::post(writer, Source::Recordings, &recording, event).await;
}
