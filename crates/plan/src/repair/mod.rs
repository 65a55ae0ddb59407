//! Pods that a rule missed: saying so, and replacing them where that is safe.

mod capacity;
pub mod job;

use std::collections::{BTreeMap, BTreeSet};

use berth_api::{Digest, names};
use berth_mutate::sidecar::Injection;
use jiff::{SignedDuration, Timestamp};

use crate::{
    Effect, Memory, Notice, Plan, Subject, World, Write,
    facts::Identity,
    rules::{
        facts::{Owner, Workload},
        survey::{Standing, Survey, standing},
    },
};

/// The kinds of owner that are known to replace a pod.
const REPLACERS: [&str; 5] = [
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
    "DaemonSet",
    "Job",
];
/// How long an entry of the ledger outlasts the last missed pod of its owner.
const LEDGER_LINGER: SignedDuration = SignedDuration::from_mins(10);

/// For each revision of an owner that is being repaired, when the newest of its missed pods was created. Only pods up to
/// that age are evicted, so a replacement that is missed again starts no loop, even under a new leader.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ledger {
    /// The ConfigMap that holds it.
    pub id: Identity,
    /// The entries.
    pub entries: BTreeMap<String, Timestamp>,
}

/// What one pod lacks.
#[derive(Debug, PartialEq)]
pub(crate) struct Miss {
    /// The kind of rule, for the metric.
    pub kind: &'static str,
    what: String,
    /// Tells this version of the rule from others.
    edit: Digest,
    /// Why the rule evicts nothing here, if it does not.
    forbears: Option<String>,
}

pub(crate) fn misses(world: &World, pod: &Workload, standing: &Standing) -> Vec<Miss> {
    let device = standing.device.iter().map(|resource| Miss {
        kind: "device",
        what: format!("the device mutation for {resource}"),
        edit: Digest::default(),
        forbears: (pod.ready && !world.settings.evict_ready)
            .then(|| "it is Ready, and the chart value repair.readyPods is off".into()),
    });
    let sidecars = standing
        .sidecars
        .iter()
        .filter(|(_, has)| *has == Injection::Missing)
        .filter_map(|(name, _)| {
            let sidecar = world
                .sidecars
                .get(name)
                .filter(|sidecar| sidecar.rule.is_ready())?;
            let spec = sidecar.in_force().filter(|spec| !spec.spec.dry_run)?;
            let forbears = (!spec.spec.evict_missed)
                .then(|| format!("Sidecar {name} does not set spec.evictMissed"));
            Some(Miss {
                kind: "sidecar",
                what: format!("Sidecar {name}"),
                edit: sidecar.rule.edit(),
                forbears,
            })
        });
    let bindings = standing
        .bindings
        .iter()
        .filter(|(_, lacks)| **lacks)
        .filter_map(|(name, _)| {
            let rule = world
                .bindings
                .get(&format!("{}/{name}", pod.id.split().0?))
                .filter(|rule| rule.is_ready())?;
            let forbears = (!rule.evict_missed).then(|| {
                format!(
                    "ProfileBinding {name} lacks the annotation {}=true",
                    names::EVICT_ANNOTATION
                )
            });
            Some(Miss {
                kind: "binding",
                what: format!("the profile of ProfileBinding {name}"),
                edit: rule.edit(),
                forbears,
            })
        });
    device.chain(sidecars).chain(bindings).collect()
}

/// What a pod that has just come through admission still lacks.
pub fn still_missed(world: &World, pod: &Workload) -> Option<String> {
    let name = pod.id.split().0?;
    let standing = standing(world, name, world.namespaces.get(name)?, &pod.outline);
    misses(world, pod, &standing)
        .into_iter()
        .next()
        .map(|miss| miss.what)
}

/// The pod's owner and its key in the ledger, or why it must be left alone.
fn warrant<'a>(
    world: &World,
    pod: &'a Workload,
    misses: &[Miss],
) -> Result<(&'a Owner, String), String> {
    let owner = pod
        .owner
        .as_ref()
        .ok_or("it has no owner that would replace it")?;
    let Some(cause) = misses.iter().find(|miss| miss.forbears.is_none()) else {
        return Err(misses
            .iter()
            .find_map(|miss| miss.forbears.clone())
            .unwrap_or_default());
    };
    if !world.settings.evict {
        Err("the chart value repair.evict is off".into())
    } else if !REPLACERS.contains(&owner.kind.as_str()) {
        Err(format!("its {} may not replace it", owner.kind))
    } else if pod.pinned {
        Err("it is marked not to be disrupted".into())
    } else {
        Ok((owner, ledger_key(owner, cause)))
    }
}

fn ledger_key(owner: &Owner, miss: &Miss) -> String {
    Digest::of([owner.revision, miss.edit].map(|part| part.to_string())).to_string()
}

pub(crate) fn plan(world: &World, memory: &mut Memory) -> Plan {
    let survey: Survey<'_> = memory.survey.take(world);
    let missed = survey
        .iter()
        .map(|(pod, standing)| (*pod, misses(world, pod, standing)));
    let missed: Vec<_> = missed.filter(|(_, misses)| !misses.is_empty()).collect();
    let stored = world.ledger.get(&ledger_id(world).key);
    let (mut added, mut in_use) = (BTreeMap::<String, Timestamp>::new(), BTreeSet::new());
    let (mut reports, mut evictions, mut unplaced) = (Vec::new(), Vec::new(), false);
    let unsettled = if missed.is_empty() {
        BTreeSet::new()
    } else {
        unsettled(world, &missed)
    };
    for (pod, misses) in &missed {
        in_use.extend(
            pod.owner
                .iter()
                .flat_map(|owner| misses.iter().map(|miss| ledger_key(owner, miss))),
        );
        let what = misses
            .iter()
            .map(|miss| miss.what.as_str())
            .collect::<Vec<_>>()
            .join(" and ");
        let warrant = warrant(world, pod, misses).and_then(|(owner, key)| {
            match stored.and_then(|ledger| ledger.entries.get(&key)) {
                Some(newest) if pod.id.created > *newest => Err(format!(
                    "an earlier eviction did not help its {}",
                    owner.kind
                )),
                newest => Ok((owner, newest.is_none().then_some(key))),
            }
        });
        let refusal = memory
            .refusal(Subject::Evict, &pod.id.key)
            .filter(|_| warrant.is_ok());
        let notice = match (&warrant, refusal) {
            (Err(why), _) => Notice::warning(
                "MissedMutation",
                format!(
                    "The pod was created without {what}. Berth leaves it, because {why}. Create it again."
                ),
            ),
            (_, Some(why)) => Notice::warning(
                "RepairBlocked",
                format!("The pod was created without {what}, and cannot be replaced now: {why}"),
            ),
            (Ok(_), None) => Notice::warning(
                "MissedMutation",
                format!(
                    "The pod was created without {what}. Berth will replace it if that is safe."
                ),
            ),
        };
        reports.push(report(pod, notice));
        let Ok((owner, new_key)) = warrant else {
            continue;
        };
        unplaced |= pod.node.is_none()
            && refusal.is_none()
            && memory
                .refusal(Subject::Ledger, &ledger_id(world).key)
                .is_none();
        if let Some(key) = new_key {
            let newest = added.entry(key).or_insert(pod.id.created);
            *newest = pod.id.created.max(*newest);
        } else if !pod.ready || !unsettled.contains(&owner.uid) {
            let notice = Notice::normal(
                "Repaired",
                format!(
                    "Evicted, so that its {} replaces it with a pod that has {what}.",
                    owner.kind
                ),
            );
            evictions.push(Effect {
                notices: vec![notice],
                ..Effect::new(
                    &pod.id,
                    Write::Evict {
                        placed: pod.node.is_some(),
                    },
                )
            });
        }
    }
    evictions.sort_by_key(|effect| matches!(effect.write, Write::Evict { placed: true }));
    let mut effects: Vec<Effect> = ledger(world, stored, added, &in_use).into_iter().collect();
    // Given room, a missed pod that waits for it would start without its device before it is evicted.
    effects.extend(capacity::plan(world).filter(|_| !unplaced));
    effects.extend(reports.into_iter().chain(failures(world)).chain(evictions));
    Plan {
        effects,
        wake: None,
    }
}

/// The owners with a pod that is leaving, or a replacement that is not Ready. Their Ready pods must stay meanwhile.
fn unsettled(world: &World, missed: &[(&Workload, Vec<Miss>)]) -> BTreeSet<Digest> {
    let missed: BTreeSet<&str> = missed.iter().map(|(pod, _)| pod.id.key.as_str()).collect();
    let changing = world
        .workloads
        .values()
        .filter(|pod| pod.leaving || !pod.ready && !missed.contains(pod.id.key.as_str()));
    changing
        .filter_map(|pod| Some(pod.owner.as_ref()?.uid))
        .collect()
}

fn ledger_id(world: &World) -> Identity {
    Identity {
        key: format!("{}/{}", world.settings.namespace, names::LEDGER),
        ..Identity::default()
    }
}

fn ledger(
    world: &World,
    stored: Option<&Ledger>,
    added: BTreeMap<String, Timestamp>,
    in_use: &BTreeSet<String>,
) -> Option<Effect> {
    let Ledger { id, mut entries } = stored.cloned().unwrap_or_else(|| Ledger {
        id: ledger_id(world),
        entries: BTreeMap::new(),
    });
    if !added.is_empty() {
        entries.extend(added);
        return Some(Effect::new(&id, Write::Ledger(entries)));
    }
    let unused = entries
        .extract_if(.., |key, _| !in_use.contains(key))
        .count();
    (unused > 0).then(|| Effect {
        patience: LEDGER_LINGER,
        ..Effect::new(&id, Write::Ledger(entries))
    })
}

fn report(pod: &Workload, notice: Notice) -> Effect {
    Effect {
        notices: vec![notice],
        ..Effect::new(&pod.id, Write::Report)
    }
}

/// Pods with a device that have failed for good. Nothing is left to evict, so they are only explained.
fn failures(world: &World) -> impl Iterator<Item = Effect> {
    world.failed.values().filter_map(|pod| {
        let next = match pod.owner.as_ref().map(|owner| owner.kind.as_str()) {
            None => "It has no owner, so create it again.",
            Some("Job") => "If its Job has no retry left, Berth cannot save that: create the Job again.",
            Some(_) => "Its owner replaces it.",
        };
        let draft = berth_mutate::Draft::new(serde_json::from_str(&pod.outline).ok()?);
        let notice = if pod.rejected {
            let cause = "The kubelet refused the pod for good, because its device was not available, as happens just after a reboot.";
            Notice::warning("DeviceUnavailable", format!("{cause} {next}"))
        } else {
            let resource = world.settings.devices.missed(&draft)?;
            Notice::warning("MissedMutation", format!("The pod was created without the device mutation for {resource}, and failed. {next}"))
        };
        Some(report(pod, notice))
    })
}
