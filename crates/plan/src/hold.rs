//! Whether a pod has to wait. Admission and the leader ask the same questions here.

use berth_api::{Condition, Digest, Module, ProfileFile};

use crate::{
    Entry, Fault, Memory, Notice, Stamp, World, a_few,
    facts::Destination,
    fleet::Member,
    placement::{fits, tolerates},
};

/// The version of a file that a new pod is to run under.
pub struct Usable<'a> {
    /// The profile.
    pub entry: &'a Entry,
    /// The version.
    pub digest: Digest,
    /// What is wrong with the latest edit, if this is the version before it.
    pub bad_edit: Option<Fault>,
}

impl Usable<'_> {
    /// What the pod's owner should be told about a bad edit.
    pub fn caveat(&self) -> Option<Notice> {
        let (name, fault) = (self.entry.title(), self.bad_edit.as_ref()?);
        let message = format!(
            "Using the last good version of {name}, whose latest edit failed: {}",
            fault.message
        );
        Some(Notice::warning("LastGoodProfile", message))
    }
}

/// Whether a name that no profile has is taken to be a policy of the node's own. If so, gives what that rests on.
pub fn is_the_nodes(world: &World, bound: &str, file: &ProfileFile) -> Option<Vec<Stamp>> {
    if file.module() == Module::Seccomp || bound.split(',').any(|name| name == file.resolved_name())
    {
        return None;
    }
    if !world.catalog.policy().is_on(file.module()) {
        return Some(Vec::new());
    }
    let absent = file
        .module()
        .kinds()
        .iter()
        .map(|kind| (kind.key(file.name()), None));
    world
        .catalog
        .owner(file)
        .is_none()
        .then(|| absent.collect())
}

/// The version of `file` for a new pod, or why there is none yet.
pub fn usable<'a>(world: &'a World, file: &ProfileFile) -> Result<Usable<'a>, Notice> {
    let Some(entry) = world.catalog.owner(file) else {
        let message = format!(
            "Waiting for {} {}, which does not exist. Create it, or correct the reference {file}.",
            file.module().kinds()[0],
            file.stem()
        );
        return Err(Notice::warning("ProfileMissing", message));
    };
    let name = entry.title();
    if !entry.is_enabled() {
        let message =
            format!("Waiting for {name}, which is disabled. Set its spec.state to Enabled.");
        return Err(Notice::warning("ProfileDisabled", message));
    }
    match (world.catalog.version(entry), world.published(file)) {
        (Ok(version), Some(published)) if published.digest == version.digest => Ok(Usable {
            entry,
            digest: version.digest,
            bad_edit: None,
        }),
        (Ok(_), _) => Err(on_its_way(&name)),
        (Err(fault), Some(published)) if published.allowed => Ok(Usable {
            entry,
            digest: published.digest,
            bad_edit: Some(fault),
        }),
        (Err(fault), _) => {
            let message = format!(
                "Waiting for {name}, which cannot be installed: {}",
                fault.message
            );
            Err(Notice::warning("ProfileInvalid", message))
        }
    }
}

fn on_its_way(name: &str) -> Notice {
    Notice::normal(
        "WaitingForProfile",
        format!("Waiting for {name} to be installed."),
    )
}

/// The nodes that lack `digest` and that the pod could be sent to, open or not.
fn lacking<'a>(
    world: &'a World,
    memory: &'a Memory,
    to: &'a Destination,
    digest: Digest,
) -> impl Iterator<Item = Member<'a>> {
    Member::all(world, memory).filter(move |member| {
        !member.has(digest) && fits(&to.placement, member.node, &world.settings.taint_key)
    })
}

/// A DaemonSet's pod has only its own node, so it waits for that one even while it is closed. No pod waits for a node
/// whose maximum hold is over, or one broken node would stop the cluster.
fn holds_up(member: &Member<'_>, to: &Destination) -> bool {
    (to.daemon || member.is_open()) && !member.is_expired()
}

/// The version that the pod can be released with, or what it waits for. Having no node to go to is no reason to wait:
/// autoscalers do not see a gated pod.
pub(crate) fn release<'a>(
    world: &'a World,
    memory: &Memory,
    to: &Destination,
    file: &ProfileFile,
) -> Result<Usable<'a>, Notice> {
    let usable = usable(world, file)?;
    let name = usable.entry.title();
    if memory.is_withdrawing(&file.resolved_name()) {
        return Err(on_its_way(&name));
    }
    let (served, unserved): (Vec<_>, Vec<_>) = lacking(world, memory, to, usable.digest)
        .filter(|member| holds_up(member, to))
        .partition(|member| world.selects(member.node));
    let mut failing: Vec<_> = served
        .iter()
        .copied()
        .filter(|member| member.error(file).is_some())
        .collect();
    // No node is kept closed for a version that none can load, so its pods must not be let go to wait for one.
    if file.module() != Module::Seccomp
        && !world
            .reports
            .values()
            .any(|report| report.lists(usable.digest))
    {
        let refuses = |member: &Member<'_>| {
            member
                .report
                .is_some_and(|report| report.rejected.contains(&usable.digest))
        };
        failing.extend(
            Member::all(world, memory)
                .find(refuses)
                .filter(|_| failing.is_empty()),
        );
    }
    if !unserved.is_empty() {
        let message = format!(
            "Waiting for {name}: the pod could land on nodes that run no Berth agent ({}). Keep it off \
             them with a node selector, or widen the chart's agent.nodeSelector.",
            a_few(unserved.iter().map(Member::name), ", ")
        );
        Err(Notice::warning("NodeWithoutAgent", message))
    } else if !failing.is_empty() {
        let nodes = a_few(failing.iter().map(|member| member.explain(file)), "; ");
        Err(Notice::warning(
            "ProfileFailing",
            format!("Waiting for {name}, which failed on {nodes}."),
        ))
    } else if !served.is_empty() {
        let nodes = a_few(served.iter().map(Member::name), ", ");
        Err(Notice::normal(
            "WaitingForNodes",
            format!("Waiting for {name} to be installed on {nodes}."),
        ))
    } else {
        Ok(usable)
    }
}

/// The edits that must be [`crate::Check::Standing`] for a pod to be admitted with no gate, or why it needs one.
///
/// This is stricter than [`release`], because any replica may ask, and only the leader knows which nodes it is about to
/// open. A pod that is gated in doubt is released by the leader at once.
pub fn pass(world: &World, to: &Destination, file: &ProfileFile) -> Result<Vec<Stamp>, Notice> {
    let memory = Memory::default();
    let usable = release(world, &memory, to, file)?;
    if let Some(caveat) = usable.caveat() {
        return Err(caveat);
    }
    let (status, digest) = (&usable.entry.profile.status, usable.digest);
    // Once the leader has written this digest, it opens no node without it.
    let adopted = status.digest == Some(digest);
    // Ready covers the nodes that it opened before. Failing that, each of those reported before any node reported this
    // digest, so a watch that shows the one has shown the other.
    let nowhere_lacking = || {
        world.reports.values().any(|report| report.lists(digest))
            && world
                .reports
                .iter()
                .all(|(name, report)| report.lists(digest) || world.nodes.contains_key(name))
            && lacking(world, &memory, to, digest).all(|member| member.is_expired())
    };
    let mut chain = usable
        .entry
        .chain
        .iter()
        .filter_map(|(name, _)| world.catalog.get(name));
    let standing = chain.all(|entry| entry.profile.deleted.is_none());
    if adopted && standing && (status.holds(Condition::READY) || nowhere_lacking()) {
        Ok(usable.entry.chain.clone())
    } else {
        Err(on_its_way(&usable.entry.title()))
    }
}

/// A node that lacks `file` and that nothing keeps the pod from: it was opened by the maximum hold, or the pod
/// tolerates the taint.
pub fn unguarded_node<'a>(
    world: &'a World,
    to: &Destination,
    file: &ProfileFile,
) -> Option<&'a str> {
    let digest = world.published(file)?.digest;
    let tolerant = !to.daemon && tolerates(&to.placement, &world.settings.own_taint());
    let memory = Memory::default();
    let mut members = world
        .nodes
        .values()
        .map(|node| Member::of(world, &memory, node));
    let found = members.find(|member| {
        (member.is_expired() || tolerant && member.tainted)
            && !member.has(digest)
            && fits(&to.placement, member.node, &world.settings.taint_key)
    });
    found.map(|member| member.name())
}

/// For a pod that is already bound: what is wrong if its node lacks the current version of `file`.
pub fn missing_on_node(world: &World, node: &str, file: &ProfileFile) -> Option<Notice> {
    if is_the_nodes(world, "", file).is_some() {
        return None;
    }
    let member = world
        .nodes
        .get(node)
        .map(|node| Member::of(world, &Memory::default(), node));
    let current = world
        .catalog
        .owner(file)
        .and_then(|entry| world.catalog.version(entry).ok());
    let digest = current
        .map(|version| version.digest)
        .or(world.published(file).map(|published| published.digest));
    if member
        .zip(digest)
        .is_some_and(|(member, digest)| member.has(digest))
    {
        return None;
    }
    let message = format!(
        "Node {} does not have the current {file}, and a pod that is bound to a node cannot be held. Its containers \
         start once the file is there, or under an earlier version if the node has one.",
        member.map_or_else(|| node.into(), |member| member.explain(file))
    );
    Some(Notice::warning("ProfileNotOnNode", message))
}
