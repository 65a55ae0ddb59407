//! Which gates are lifted, and what waiting pods are told.

use std::collections::BTreeMap;

use berth_api::{Digest, ProfileFile};
use jiff::{SignedDuration, Timestamp};

use crate::{
    Check, Effect, Memory, Notice, Plan, Stamp, World, Write, a_few,
    facts::{Destination, Pod, Stage},
    fleet::Member,
    hold,
    placement::fits,
};

pub(crate) fn plan(world: &World, memory: &mut Memory, now: Timestamp) -> Plan {
    let is_current = |name: &str, version: &str| {
        world
            .published
            .get(name)
            .is_some_and(|one| one.id.version == version)
    };
    // A withdrawal that is called off changes nothing that a watch would report.
    let wake = memory
        .settle_withdrawals(is_current, now)
        .then(|| now + SignedDuration::from_secs(1));
    let mut judge = Judge {
        world,
        memory,
        releases: BTreeMap::new(),
        closed: BTreeMap::new(),
    };
    let mut plan = Plan {
        wake,
        ..Plan::default()
    };
    for pod in world.pods.values().filter(|pod| pod.deadline.is_none()) {
        let effect = match &pod.stage {
            Stage::Gated(to) => {
                let limit = world
                    .settings
                    .max_hold
                    .filter(|_| to.daemon)
                    .and_then(|hold| pod.id.created.checked_add(hold).ok());
                plan.wake_at(limit.filter(|limit| *limit > now));
                Some(judge.gated(pod, to, limit.is_some_and(|limit| limit <= now)))
            }
            // The scheduler usually takes the pod before the patience runs out.
            Stage::Unscheduled(to) => judge.unscheduled(to).map(|notice| Effect {
                patience: SignedDuration::from_secs(1),
                ..tell(pod, notice)
            }),
            Stage::Starting(node) => pod
                .needs
                .iter()
                .find_map(|file| hold::missing_on_node(world, node, file))
                .map(|notice| tell(pod, notice)),
            Stage::Running => None,
        };
        plan.effects.extend(effect);
    }
    plan.effects
        .sort_by_key(|effect| (effect.subject(), effect.target.created));
    plan
}

fn tell(pod: &Pod, notice: Notice) -> Effect {
    Effect {
        notices: vec![notice],
        ..Effect::new(&pod.id, Write::Tell)
    }
}

/// The edits that a release rests on and what to say with it, or what the pod waits for.
type Release = Result<(Vec<Stamp>, Option<Notice>), Notice>;

/// Each answer costs a walk over all nodes, so pods with the same constraints share it.
struct Judge<'a> {
    world: &'a World,
    memory: &'a Memory,
    releases: BTreeMap<(Digest, &'a ProfileFile), Release>,
    closed: BTreeMap<Digest, Option<Notice>>,
}

impl<'a> Judge<'a> {
    fn gated(&mut self, pod: &'a Pod, to: &Destination, overdue: bool) -> Effect {
        let (mut stamps, mut notices) = (Vec::new(), Vec::new());
        for file in pod.needs.iter().filter(|_| self.world.settings.gate) {
            let release = self.releases.entry((to.key, file)).or_insert_with(|| {
                if let Some(stamps) = hold::is_the_nodes(self.world, &to.bound, file) {
                    return Ok((stamps, None));
                }
                hold::release(self.world, self.memory, to, file)
                    .map(|usable| (usable.entry.chain.clone(), usable.caveat()))
            });
            match release.clone() {
                Ok((chain, caveat)) => {
                    stamps.extend(chain);
                    notices.extend(caveat);
                }
                Err(wait) if overdue => {
                    let message = format!(
                        "Released after the maximum hold. It was still: {}",
                        wait.message
                    );
                    notices.push(Notice::warning("MaximumHoldReached", message));
                }
                Err(wait) => return tell(pod, wait),
            }
        }
        Effect {
            check: Check::Unedited(stamps),
            notices,
            ..Effect::new(&pod.id, Write::Ungate)
        }
    }

    fn unscheduled(&mut self, to: &Destination) -> Option<Notice> {
        let world = self.world;
        let explain = || {
            let options = Member::all(world, self.memory)
                .filter(|member| fits(&to.placement, member.node, &world.settings.taint_key));
            let closed: Vec<&str> = options
                .filter(|member| member.tainted)
                .map(|member| member.name())
                .collect();
            let message = format!(
                "Nodes that could take this pod are closed until they have every profile and prerequisite: {}.",
                a_few(&closed, ", ")
            );
            (!closed.is_empty()).then(|| Notice::normal("NodesClosed", message))
        };
        self.closed.entry(to.key).or_insert_with(explain).clone()
    }
}
