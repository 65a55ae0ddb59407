//! Putting a finished trace into its profile.

use berth_api::recording::TraceStatus;
use berth_index::{Identity, Source, rules::Trace};
use berth_mutate::text;
use berth_reconcile::{
    Event, Outcome, Request, Write,
    recording::{self, Folded, Names, Stored},
};
use berth_runtime::RequestError;
use jiff::Timestamp;
use serde_json::json;

use super::{events, writer::Writer};

/// The profile is written first. Doing that twice changes nothing, so a crash in between loses nothing.
pub(super) async fn finish(writer: &Writer, trace: &Trace) -> Outcome {
    let names = match Names::of(trace) {
        Ok(names) => names,
        Err(problem) => return set_aside(writer, trace, problem).await,
    };
    let stored = match read(writer, &names).await {
        Ok(stored) => stored,
        Err(error) => {
            tracing::warn!(profile = names.usual, %error, "cannot read a recorded profile");
            return Outcome::Failed;
        }
    };
    let now = Timestamp::now();
    let folded = recording::fold(&writer.replica.index.read(), trace, &names, stored, now);
    let Folded { profile, event } = match folded {
        Ok(folded) => folded,
        Err(problem) => return set_aside(writer, trace, problem).await,
    };
    if let Some(profile) = profile {
        let kind = names.module.kinds()[0];
        let name = text(&profile["metadata"]["name"]).to_owned();
        let target = Identity {
            version: text(&profile["metadata"]["resourceVersion"]).into(),
            ..Identity::absent(kind.key(&name))
        };
        let source = Source::Profiles(kind);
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

async fn read(writer: &Writer, names: &Names) -> Result<Stored, RequestError> {
    let kind = names.module.kinds()[0];
    let path = |name: &str| Source::Profiles(kind).path_of(&kind.key(name));
    Ok(Stored {
        usual: writer.read(&path(&names.usual)).await?,
        qualified: writer.read(&path(&names.qualified)).await?,
    })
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
    if !recording::may_wait(&writer.replica.index.read(), trace) {
        let message = format!(
            "The result of pod {} is dropped, since too many of this namespace wait. {problem}",
            trace.spec.pod
        );
        let outcome = change(writer, trace, &Write::Delete).await;
        if outcome == Outcome::Done {
            tell_recording(writer, trace, &Event::warning("ResultDropped", message)).await;
        }
        return outcome;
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
