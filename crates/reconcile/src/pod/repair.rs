//! Pods that a rule missed: saying so, and replacing them where that is safe.

use berth_index::{
    Index, Key, Name, Source,
    pods::{Owner, Pod},
};
use berth_mutate::Draft;

use super::misses::Missed;
use crate::{
    effect::{Effect, Event, Write},
    state::State,
};

/// Tells a pod, once, what it lacks and what will become of it.
pub(crate) fn report(index: &Index, state: &State, name: &Name) -> Option<Effect> {
    let (pod, event) = if let Some(missed) = Missed::find(index, name) {
        (missed.pod, explain_miss(index, state, &missed))
    } else {
        let pod = index.pods().failed().get(name)?;
        (pod, explain_failure(index, pod)?)
    };
    Some(Effect {
        events: vec![event],
        repeat_after: None,
        ..Effect::new(Source::Pods, &pod.id, Write::Tell)
    })
}

fn explain_miss(index: &Index, state: &State, missed: &Missed<'_>) -> Event {
    let fact = match missed.misses.iter().find_map(|miss| miss.forgery.as_ref()) {
        Some(difference) => format!("The pod lacks {}: {difference}", missed.what()),
        None => format!("The pod was created without {}", missed.what()),
    };
    let refusal = state.refusal(&Key::Eviction(missed.pod.id.key.clone()));
    match (missed.warrant(index), refusal) {
        (Err(why), _) => {
            let message = format!("{fact}. Berth leaves it, because {why}. Create it again.");
            Event::warning("MissedMutation", message)
        }
        (Ok(_), Some(why)) => {
            let message = format!("{fact}, and cannot be replaced now: {why}");
            Event::warning("RepairBlocked", message)
        }
        (Ok(_), None) => {
            let message = format!("{fact}. Berth will replace it if that is safe.");
            Event::warning("MissedMutation", message)
        }
    }
}

/// A pod with a device that has failed for good. Nothing is left to evict, so it is only explained.
fn explain_failure(index: &Index, pod: &Pod) -> Option<Event> {
    let next = match pod.owner().map(|owner| &*owner.kind) {
        None => "It has no owner, so create it again.",
        Some("Job") => {
            "If its Job has no retry left, Berth cannot save that: create the Job again."
        }
        Some(_) => "Its owner replaces it.",
    };
    if pod.rejected {
        let message = format!(
            "The kubelet refused the pod for good, because its device was not available, as happens just after a \
             reboot. {next}"
        );
        return Some(Event::warning("DeviceUnavailable", message));
    }
    let outline = pod.outline(index.nodes())?;
    let resource = index.settings().devices.missed(&Draft::new(outline))?;
    let message = format!(
        "The pod was created without the device mutation for {resource}, and failed. {next}"
    );
    Some(Event::warning("MissedMutation", message))
}

pub(crate) fn evict(index: &Index, name: &str) -> Option<Effect> {
    let missed = Missed::find(index, name)?;
    let (pod, warrant) = (missed.pod, missed.warrant(index).ok()?);
    if !warrant.is_recorded || (pod.ready && is_replacing_another(index, warrant.owner)) {
        return None;
    }
    let message = format!(
        "Evicted, so that its {} replaces it with a pod that has {}.",
        warrant.owner.kind,
        missed.what()
    );
    let write = Write::Evict {
        placed: pod.node.is_some(),
    };
    Some(Effect {
        events: vec![Event::normal("Repaired", message)],
        ..Effect::new(Source::Pods, &pod.id, write)
    })
}

/// Whether the owner has a pod that is leaving, or a replacement that is not Ready. Its Ready pods must stay meanwhile.
fn is_replacing_another(index: &Index, owner: &Owner) -> bool {
    let mut unready = index.pods().survey().unready_of(owner.uid);
    unready.any(|name| Missed::find(index, name).is_none())
}
