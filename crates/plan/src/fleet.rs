//! Nodes joined with their reports.

use std::collections::BTreeSet;

use berth_api::{
    ConditionStatus, Digest, Module, NodeError, ProfileFile,
    node::{HoldReason, is_own_taint},
};
use jiff::Timestamp;

use crate::{
    Memory, World,
    facts::{Node, Report},
};

/// A node and what its agent says.
#[derive(Clone, Copy)]
pub(crate) struct Member<'a> {
    pub node: &'a Node,
    /// The report, if it is about this Node and not an earlier one of the same name.
    pub report: Option<&'a Report>,
    /// Whether the node carries Berth's taint.
    pub tainted: bool,
    /// Whether a write that lifts the taint may have gone through unseen.
    pub opening: bool,
}

impl<'a> Member<'a> {
    pub fn of(world: &'a World, memory: &Memory, node: &'a Node) -> Self {
        let tainted = node
            .taints
            .iter()
            .any(|taint| is_own_taint(taint, &world.settings.taint_key, node.hold.as_ref()));
        let report = world
            .reports
            .get(&node.id.key)
            .filter(|report| report.node_uid == node.id.uid);
        Self {
            node,
            report,
            tainted,
            opening: tainted && memory.is_opening(&node.id),
        }
    }

    pub fn all(world: &'a World, memory: &'a Memory) -> impl Iterator<Item = Self> {
        world
            .nodes
            .values()
            .map(|node| Self::of(world, memory, node))
    }

    pub fn name(&self) -> &'a str {
        &self.node.id.key
    }

    pub fn is_open(&self) -> bool {
        !self.tainted || self.opening
    }

    pub fn hold_reason(&self) -> Option<HoldReason> {
        self.node.hold.as_ref().map(|hold| hold.reason)
    }

    pub fn is_expired(&self) -> bool {
        self.hold_reason() == Some(HoldReason::Expired)
    }

    /// What the node has proved to have since it last booted, sorted.
    pub fn installed(&self) -> &'a [Digest] {
        self.report
            .filter(|report| report.boot_id == self.node.boot_id)
            .map_or(&[], |report| &report.digests)
    }

    pub fn has(&self, digest: Digest) -> bool {
        self.installed().binary_search(&digest).is_ok()
    }

    /// Whether the node can have this module's profiles. One that has not reported is taken to.
    pub fn supports(&self, module: Module) -> bool {
        module == Module::Seccomp
            || self
                .report
                .is_none_or(|report| report.modules.contains(&module))
    }

    /// The error that explains why the node lacks `file`.
    pub fn error(&self, file: &ProfileFile) -> Option<&'a NodeError> {
        let errors = &self.report?.errors;
        let name = (!errors.is_empty()).then(|| file.resolved_name())?;
        let own = errors.iter().find(|error| {
            error
                .profile
                .as_ref()
                .is_none_or(|profile| *profile == name)
        });
        // A full list has left errors out, most likely of the same cause.
        own.or_else(|| errors.get(berth_api::NodeReportSpec::MAX_ERRORS - 1))
    }

    /// The node's name, and its error if it has one.
    pub fn explain(&self, file: &ProfileFile) -> String {
        self.error(file).map_or_else(
            || self.name().into(),
            |error| format!("{} ({})", self.name(), error.message),
        )
    }
}

/// A node that should have an agent and lacks something.
pub(crate) struct Straggler<'a> {
    pub member: Member<'a>,
    /// When it has lagged for long enough to be closed.
    pub due: Timestamp,
}

/// The nodes that are not up to date.
pub(crate) struct Survey<'a> {
    /// The nodes that should have an agent.
    pub selected: Vec<Member<'a>>,
    /// What they should have.
    pub wanted: Wanted,
    /// Those of them that lack something, by name.
    pub behind: Vec<Straggler<'a>>,
}

impl<'a> Survey<'a> {
    /// Compares every node with what is published, and starts or stops its lag clock.
    pub fn take(world: &'a World, memory: &mut Memory, now: Timestamp) -> Self {
        let wanted = Wanted::of(world);
        let selected = world.nodes.values().filter(|node| world.selects(node));
        let members: Vec<Member<'a>> = selected
            .map(|node| Member::of(world, memory, node))
            .collect();
        let behind: Vec<Member<'a>> = members
            .iter()
            .filter(|member| !wanted.is_on(member))
            .copied()
            .collect();
        let since = memory.lag_since(&behind, now);
        let behind = behind
            .into_iter()
            .zip(since)
            .map(|(member, since)| Straggler {
                due: due(world, &member, since),
                member,
            });
        Self {
            selected: members,
            wanted,
            behind: behind.collect(),
        }
    }

    pub fn straggler(&self, name: &str) -> Option<&Straggler<'a>> {
        self.behind
            .binary_search_by_key(&name, |straggler| straggler.member.name())
            .ok()
            .map(|index| &self.behind[index])
    }

    /// The next moment at which a node's grace ends.
    pub fn next_due(&self, now: Timestamp) -> Option<Timestamp> {
        self.behind
            .iter()
            .map(|straggler| straggler.due)
            .filter(|due| *due > now)
            .min()
    }
}

/// The time that the agents of a new install get to pull their image and report, before a live node is closed.
const FIRST_INSTALL: jiff::SignedDuration = jiff::SignedDuration::from_mins(5);

/// The time that a node gets while it says that it is loading. Its agent may have died saying so.
const LOADING: jiff::SignedDuration = jiff::SignedDuration::from_mins(5);

fn due(world: &World, member: &Member<'_>, since: Timestamp) -> Timestamp {
    // A node that is not Ready takes no pods anyway, so nothing is gained by waiting.
    let ready = member.node.ready == ConditionStatus::True;
    let loading = member.report.is_some_and(|report| report.loading);
    let grace = if loading {
        world.settings.lag_grace.max(LOADING)
    } else {
        world.settings.lag_grace
    };
    let due = if ready { since + grace } else { since };
    match &world.agent {
        Some(agent) if member.report.is_none() && member.node.id.created <= agent.created => {
            due.max(agent.created + FIRST_INSTALL)
        }
        _ => due,
    }
}

/// What nodes should have.
pub(crate) struct Wanted {
    /// The digests for each module, sorted.
    digests: [(Module, Vec<Digest>); 3],
    /// Versions that some node's tools refuse and no node has. The fault is theirs, so no node is closed for them.
    pub unloadable: BTreeSet<Digest>,
}

impl Wanted {
    pub fn of(world: &World) -> Self {
        let mut unloadable: BTreeSet<Digest> = world
            .reports
            .values()
            .flat_map(|report| &report.rejected)
            .copied()
            .collect();
        unloadable.retain(|digest| !world.reports.values().any(|report| report.lists(*digest)));
        let digests = [Module::Seccomp, Module::AppArmor, Module::Selinux].map(|module| {
            let published = world.published.values().filter(|one| {
                one.file
                    .as_ref()
                    .is_some_and(|file| file.module() == module)
            });
            let sorted: BTreeSet<Digest> = published
                .map(|one| one.digest)
                .filter(|digest| !unloadable.contains(digest))
                .collect();
            (module, sorted.into_iter().collect())
        });
        Self {
            digests,
            unloadable,
        }
    }

    /// Whether the node has all that it can have.
    pub fn is_on(&self, member: &Member<'_>) -> bool {
        self.digests.iter().all(|(module, digests)| {
            !member.supports(*module) || covers(member.installed(), digests)
        })
    }
}

/// Whether one sorted list holds all of another.
fn covers(installed: &[Digest], wanted: &[Digest]) -> bool {
    let mut rest = installed.iter();
    installed == wanted
        || wanted
            .iter()
            .all(|digest| rest.any(|other| other == digest))
}
