//! The next step for each profile: publish it, protect it, or say how it stands.

use berth_api::{ResolvedProfile, ResolvedProfileSpec, names};
use jiff::{SignedDuration, Timestamp};

use crate::{
    Effect, Entry, Memory, Plan, World, Write, deletion::without_finalizer, facts::Identity,
    fleet::Survey, status::Judge, usage::Usage,
};

/// How long the finalizer outlasts the last pod, so that a run of short Jobs does not cost two writes each.
const LINGER: SignedDuration = SignedDuration::from_secs(10);

pub(crate) fn plan(world: &World, memory: &mut Memory, now: Timestamp) -> Plan {
    let survey = Survey::take(world, memory, now);
    let usage = Usage::of(world, now);
    let judge = Judge {
        world,
        memory,
        survey: &survey,
        usage: &usage,
        now,
    };
    let mut plan = Plan {
        wake: survey.next_due(now),
        ..Plan::default()
    };
    plan.wake_at(usage.next_deadline);
    for entry in world.catalog.entries() {
        let steps: Vec<Effect> = publish(world, &usage, entry)
            .into_iter()
            .chain(protect(&usage, entry))
            .collect();
        // A step that is about to succeed would outdate the status at once, or make its write conflict.
        let imminent = |step: &Effect| {
            step.patience.is_zero() && !memory.is_failing(step.subject(), &step.target.key)
        };
        if !steps.iter().any(imminent) {
            plan.effects.extend(judge.update(entry));
        }
        plan.effects.extend(steps);
    }
    plan.effects.sort_by_key(Effect::subject);
    plan
}

fn publish(world: &World, usage: &Usage<'_>, entry: &Entry) -> Option<Effect> {
    let version = world
        .catalog
        .version(entry)
        .ok()
        .filter(|_| usage.wants_file(entry))?;
    let intact = |published: &crate::facts::Published| {
        (published.digest, published.content) == (version.digest, version.content_digest)
    };
    if world.published(&entry.file).is_some_and(intact) {
        return None;
    }
    let name = entry.file.resolved_name();
    let spec = ResolvedProfileSpec {
        module: entry.file.module().word().into(),
        path: entry.file.to_string(),
        digest: version.digest,
        content: version.content.to_string(),
    };
    let write = Write::Publish(Box::new(ResolvedProfile::new(&name, spec)));
    Some(match world.published.get(&name) {
        Some(published) => Effect::new(&published.id, write),
        None => Effect::new(
            &Identity {
                key: name,
                ..Identity::default()
            },
            write,
        ),
    })
}

/// The finalizer is there only while it holds something, so an unused profile can be deleted with Berth down.
fn protect(usage: &Usage<'_>, entry: &Entry) -> Option<Effect> {
    let profile = &entry.profile;
    match (
        profile.deleted,
        usage.is_held(entry),
        profile.is_protected(),
    ) {
        (None, true, false) => {
            let finalizers = profile
                .finalizers
                .iter()
                .cloned()
                .chain([names::FINALIZER.into()])
                .collect();
            Some(Effect::new(&profile.id, Write::Finalizers(finalizers)))
        }
        (None, false, true) => Some(Effect {
            patience: LINGER,
            ..Effect::new(&profile.id, Write::Finalizers(without_finalizer(entry)))
        }),
        _ => None,
    }
}
