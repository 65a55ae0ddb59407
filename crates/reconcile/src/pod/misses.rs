//! What a pod lacks, and whether it may be evicted for that.

use berth_api::{Digest, names};
use berth_index::{
    Index,
    pods::{Owner, Pod, Standing},
};
use berth_mutate::{confine::Compliance, sidecar::Injection};

/// One thing that a pod lacks.
pub(crate) struct Miss {
    /// The kind of rule, for the metric.
    pub kind: &'static str,
    what: String,
    /// How the pod differs from the rule, if it claims to have what that gives.
    pub forgery: Option<String>,
    /// Tells this version of the rule from others.
    edit: Digest,
    /// Why the rule evicts nothing here, if it does not.
    forbears: Option<String>,
}

/// A pod that lacks what a Ready rule gives.
pub(crate) struct Missed<'a> {
    pub pod: &'a Pod,
    pub misses: Vec<Miss>,
}

/// The right to evict a pod.
pub(crate) struct Warrant<'a> {
    pub owner: &'a Owner,
    /// The key of its entry in the ledger.
    pub entry: String,
    /// Whether the ledger has that entry already. No pod is evicted before.
    pub is_recorded: bool,
}

fn device_miss(index: &Index, pod: &Pod, resource: &str) -> Miss {
    let is_spared = pod.ready && !index.settings().evict_ready;
    Miss {
        kind: "device",
        forgery: None,
        what: format!("the device mutation for {resource}"),
        edit: Digest::default(),
        forbears: is_spared
            .then(|| "it is Ready, and the chart value repair.readyPods is off".into()),
    }
}

fn sidecar_miss(index: &Index, name: &str, forgery: Option<&String>) -> Option<Miss> {
    let sidecar = index.rules().sidecars().get(name)?;
    let spec = &sidecar.in_force()?.spec;
    if !sidecar.rule.is_ready() || spec.dry_run {
        return None;
    }
    Some(Miss {
        kind: "sidecar",
        what: format!("Sidecar {name}"),
        forgery: forgery.cloned(),
        edit: sidecar.rule.edit(),
        forbears: (!spec.evict_missed)
            .then(|| format!("Sidecar {name} does not set spec.evictMissed")),
    })
}

fn binding_miss(index: &Index, pod: &Pod, name: &str) -> Option<Miss> {
    let key = format!("{}/{name}", pod.id.namespace());
    let rule = index.rules().bindings().get(key.as_str())?;
    if !rule.is_ready() {
        return None;
    }
    let annotation = names::EVICT_ANNOTATION;
    Some(Miss {
        kind: "binding",
        forgery: None,
        what: format!("the profile of ProfileBinding {name}"),
        edit: rule.edit(),
        forbears: (!rule.evict_missed)
            .then(|| format!("ProfileBinding {name} lacks the annotation {annotation}=true")),
    })
}

fn policy_miss(index: &Index, name: &str, compliance: Compliance) -> Option<Miss> {
    let policy = index.rules().policies().get(name)?;
    let spec = &policy.in_force()?.spec;
    if compliance < Compliance::Lacking || !policy.rule.is_ready() || spec.dry_run {
        return None;
    }
    let forbears = if compliance == Compliance::Forbidden {
        Some(format!(
            "ProfilePolicy {name} would refuse its replacement, which is privileged or names another profile"
        ))
    } else if spec.evict_missed {
        None
    } else {
        Some(format!(
            "ProfilePolicy {name} does not set spec.evictMissed"
        ))
    };
    Some(Miss {
        kind: "policy",
        forgery: None,
        what: format!("the profile of ProfilePolicy {name}"),
        edit: policy.rule.edit(),
        forbears,
    })
}

fn misses(index: &Index, pod: &Pod, standing: &Standing) -> Vec<Miss> {
    let mut misses = Vec::new();
    if let Some(resource) = &standing.device {
        misses.push(device_miss(index, pod, resource));
    }
    for (name, injection) in &standing.sidecars {
        if *injection == Injection::Missing {
            misses.extend(sidecar_miss(index, name, standing.forgeries.get(name)));
        }
    }
    for (name, lacks) in &standing.bindings {
        if *lacks {
            misses.extend(binding_miss(index, pod, name));
        }
    }
    for (name, compliance) in &standing.policies {
        misses.extend(policy_miss(index, name, *compliance));
    }
    misses
}

/// What a pod that has just come through admission still lacks.
pub fn still_missed(index: &Index, pod: &Pod) -> Option<String> {
    let standing = Standing::of(pod, index);
    let first = misses(index, pod, &standing).into_iter().next()?;
    Some(match first.forgery {
        Some(difference) => format!("{} ({difference})", first.what),
        None => first.what,
    })
}

fn ledger_entry(owner: &Owner, miss: &Miss) -> String {
    Digest::of([owner.revision, miss.edit].map(|part| part.to_string())).to_string()
}

impl<'a> Missed<'a> {
    /// `None` if there is no such pod, or it lacks nothing.
    pub fn find(index: &'a Index, name: &str) -> Option<Self> {
        let pod = index.pods().get(name)?;
        let misses = misses(index, pod, index.pods().standing(name)?);
        (!misses.is_empty()).then_some(Self { pod, misses })
    }

    /// Every missed pod.
    pub fn all(index: &'a Index) -> impl Iterator<Item = Self> {
        let lacking = index.pods().survey().lacking();
        lacking.filter_map(|name| Self::find(index, name))
    }

    /// All that it lacks, for messages.
    pub fn what(&self) -> String {
        let each: Vec<&str> = self.misses.iter().map(|miss| miss.what.as_str()).collect();
        each.join(" and ")
    }

    /// The entries of the ledger that are about it.
    pub fn ledger_entries(&self) -> Vec<String> {
        let Some(owner) = self.pod.owner() else {
            return Vec::new();
        };
        self.misses
            .iter()
            .map(|miss| ledger_entry(owner, miss))
            .collect()
    }

    /// The right to evict it, or why it must be left alone.
    pub fn warrant(&self, index: &Index) -> Result<Warrant<'a>, String> {
        let replacer = self.pod.replacer(index.settings());
        let cause = self.misses.iter().find(|miss| miss.forbears.is_none());
        let (owner, cause) = match (replacer, cause) {
            (Ok(owner), Some(cause)) => (owner, cause),
            // No setting of a rule would help a pod that has no owner, so that is said first.
            (Err(why), _) if cause.is_some() || self.pod.owner().is_none() => return Err(why),
            _ => {
                let mut reasons = self.misses.iter().filter_map(|miss| miss.forbears.clone());
                return Err(reasons.next().unwrap_or_default());
            }
        };
        let entry = ledger_entry(owner, cause);
        let newest = index
            .rules()
            .ledger()
            .and_then(|ledger| ledger.entries.get(&entry));
        if newest.is_some_and(|newest| self.pod.id.created > *newest) {
            return Err(format!(
                "an earlier eviction did not help its {}",
                owner.kind
            ));
        }
        Ok(Warrant {
            owner,
            entry,
            is_recorded: newest.is_some(),
        })
    }
}
