//! Giving one pod the latest version of a sidecar, once its turn has come.

use berth_api::sidecar::{Strategy, Swap};
use berth_index::{Index, Name, Source, pods::Pod};
use berth_mutate::{Draft, sidecar::Sidecar};
use jiff::Timestamp;
use serde_json::json;

use crate::{
    effect::{Decision, Effect, Event, Write},
    rule::rollout::Plan,
    state::State,
};

pub(crate) fn reconcile(
    index: &Index,
    state: &State,
    (rule, pod): (&Name, &Name),
    now: Timestamp,
) -> Option<Decision> {
    let sidecar = index.rules().sidecars().get(rule)?;
    let plan = Plan::of(index, sidecar, now)?;
    let choice = plan.choose(state);
    if !choice.pods.contains(&pod) {
        return None;
    }
    let pod = index.pods().get(pod)?;
    let effect = if plan.update.strategy == Strategy::Evict {
        eviction(rule, pod)
    } else {
        swap(index, sidecar.in_force()?, pod, now)?
    };
    Some(Decision {
        objects_visited: choice.visited + plan.progress.unavailable(),
        ..Some(effect).into()
    })
}

fn eviction(rule: &str, pod: &Pod) -> Effect {
    let message =
        format!("Evicted, so that its replacement has the latest version of Sidecar {rule}.");
    let placed = pod.node.is_some();
    Effect {
        events: vec![Event::normal("SidecarUpdated", message)],
        ..Effect::new(Source::Pods, &pod.id, Write::Evict { placed })
    }
}

fn swap(index: &Index, sidecar: &Sidecar, pod: &Pod, now: Timestamp) -> Option<Effect> {
    let restarts = pod.vitals(&sidecar.name)?.next_restarts.iter();
    let swap = Swap {
        at: now,
        was_ready: pod.ready,
        restarts: restarts
            .map(|(name, count)| (name.to_string(), *count))
            .collect(),
    };
    let mut draft = Draft::new(pod.outline(index.nodes())?);
    sidecar.swap_images(&mut draft, swap);
    let write = Write::SwapImages {
        version: sidecar.version,
        patch: json!(draft.editor.finish()),
    };
    let message = format!("Gave it the latest images of Sidecar {}.", sidecar.name);
    Some(Effect {
        events: vec![Event::normal("SidecarUpdated", message)],
        ..Effect::new(Source::Pods, &pod.id, write)
    })
}
