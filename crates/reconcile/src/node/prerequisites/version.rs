//! Which version of a prerequisite is in force: the present spec, the last good one, or none.

use berth_api::prerequisite::{Record, Requirement};
use berth_index::{
    Identity, Index,
    nodes::Node,
    rules::{INVALID, Prerequisite, PrerequisiteRule},
};

/// One version of one rule.
#[derive(Clone, Copy)]
pub(crate) struct Version<'a> {
    pub id: &'a Identity,
    pub rule: &'a Prerequisite,
}

impl Version<'_> {
    /// The node's record for this rule, and not for an earlier one of the same name.
    pub fn record_on<'a>(&self, node: &'a Node) -> Option<&'a Record> {
        let record = node.records.get(&*self.id.key);
        record.filter(|record| record.uid == self.id.uid)
    }

    /// Whether its taint may be put on nodes yet. Until then the rule changes nothing on any.
    pub fn is_registered(&self, index: &Index) -> bool {
        let taint = self.rule.taint(index.settings());
        index.own_taints().may_write(&taint)
    }
}

/// What is wrong with a spec.
pub(crate) struct Flaw {
    pub reason: &'static str,
    /// The field and the fix.
    pub message: String,
}

/// What Berth makes of a rule.
pub(crate) enum Chosen<'a> {
    /// Its spec is sound.
    Present(&'a Prerequisite),
    /// Its spec has a flaw that the last good one has by now too. To drop the rule would open nodes that it guards.
    PresentDespite(&'a Prerequisite, Flaw),
    /// An edit has broken it.
    LastGood(&'a Prerequisite, Flaw),
    /// It holds no node.
    Nothing(Flaw),
}

impl<'a> Chosen<'a> {
    pub fn rule(&self) -> Option<&'a Prerequisite> {
        match self {
            Self::Present(rule) | Self::PresentDespite(rule, _) | Self::LastGood(rule, _) => {
                Some(rule)
            }
            Self::Nothing(_) => None,
        }
    }
}

pub(crate) fn choose<'a>(index: &Index, stored: &'a PrerequisiteRule) -> Chosen<'a> {
    if stored.rule.is_deleted {
        return Chosen::Nothing(Flaw {
            reason: "Deleting",
            message: "metadata.finalizers: the rule is deleted, and only these keep the object"
                .into(),
        });
    }
    let last_good = stored.last_good.as_deref();
    let last_good = last_good.filter(|rule| lacking_chart_value(index, rule).is_none());
    let fall_back = |flaw: Flaw| match last_good {
        Some(rule) => Chosen::LastGood(rule, flaw),
        None => Chosen::Nothing(flaw),
    };
    let present: &Prerequisite = match &stored.rule.spec {
        Ok(present) => present,
        Err(message) => {
            return fall_back(Flaw {
                reason: INVALID,
                message: message.clone(),
            });
        }
    };
    // Whoever turns a rule into a dry run wants its nodes open, whatever else is wrong with it.
    if present.spec.dry_run {
        let flaw =
            lacking_chart_value(index, present).or_else(|| lacking_toleration(index, present));
        return flaw.map_or(Chosen::Present(present), Chosen::Nothing);
    }
    if let Some(flaw) = lacking_chart_value(index, present) {
        return fall_back(flaw);
    }
    if let Some(flaw) = lacking_toleration(index, present) {
        if last_good.is_some_and(|rule| lacking_toleration(index, rule).is_some()) {
            return Chosen::PresentDespite(present, flaw);
        }
        return fall_back(flaw);
    }
    // A new rule may come before its DaemonSet. But an edit does not exchange one that exists for one that does not.
    if let Some(flaw) = lacking_daemon_set(index, present)
        && last_good.is_some_and(|rule| lacking_daemon_set(index, rule).is_none())
    {
        return fall_back(flaw);
    }
    Chosen::Present(present)
}

/// The version of each rule that holds nodes.
pub(super) fn in_force(index: &Index) -> impl Iterator<Item = Version<'_>> {
    index.rules().prerequisites().values().filter_map(|stored| {
        let rule = choose(index, stored).rule()?;
        let id = &stored.rule.id;
        (!rule.spec.dry_run).then_some(Version { id, rule })
    })
}

/// Those that select the node.
pub(super) fn selecting<'a>(index: &'a Index, node: &'a Node) -> impl Iterator<Item = Version<'a>> {
    in_force(index).filter(|version| version.rule.selects(&node.labels))
}

fn lacking_chart_value(index: &Index, rule: &Prerequisite) -> Option<Flaw> {
    let settings = index.settings();
    if !settings.taint {
        return Some(Flaw {
            reason: "TaintsOff",
            message: "the chart value taint.enabled is false; set it to true".into(),
        });
    }
    rule.requirements().find_map(|(field, requirement)| {
        let path = &requirement.host_path.as_ref()?.path;
        (!settings.host_paths.contains(path)).then(|| Flaw {
            reason: "PathNotWatched",
            message: format!(
                "{field}.hostPath.path: the agents cannot see {path}; add it to the chart value agent.hostPaths"
            ),
        })
    })
}

fn lacking_toleration(index: &Index, rule: &Prerequisite) -> Option<Flaw> {
    let taint = rule.taint(index.settings());
    rule.requirements().find_map(|(field, requirement)| {
        let key = requirement.daemon_set.as_ref()?.key();
        let placement = index.rules().daemon_sets().get(key.as_str())?;
        (!placement.tolerates(&taint)).then(|| Flaw {
            reason: "TaintNotTolerated",
            message: format!(
                "{field}.daemonSet: {key} could not start on a node that waits for it; give it the toleration \
                 {{key: {}, operator: Exists}}",
                taint.key
            ),
        })
    })
}

/// A DaemonSet that does not exist, if the rule cannot be met without it.
fn lacking_daemon_set(index: &Index, rule: &Prerequisite) -> Option<Flaw> {
    let absent = |requirement: &Requirement| {
        let key = requirement.daemon_set.as_ref()?.key();
        let exists = index.rules().daemon_sets().contains_key(key.as_str());
        (!exists).then_some(key)
    };
    let (all_of, any_of) = (&rule.spec.all_of, &rule.spec.any_of);
    let (field, key) = if let Some(key) = all_of.iter().find_map(absent) {
        ("spec.allOf", key)
    } else if any_of.iter().all(|one| absent(one).is_some()) {
        ("spec.anyOf", absent(any_of.first()?)?)
    } else {
        return None;
    };
    Some(Flaw {
        reason: "DaemonSetMissing",
        message: format!("{field}: there is no DaemonSet {key}; create it, or correct its name"),
    })
}
