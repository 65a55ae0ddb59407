//! Which pods are to be replaced, and whether their profiles are ready for that.

use std::collections::BTreeSet;

use berth_api::{Condition, Digest, Kind as ProfileKind, Phase, ProfileFile};
use berth_coverage::{Age, Inspector, Scope, replaceable_from};
use berth_index::{Index, Source, pods::Pod, profiles::Entry};
use jiff::Timestamp;

use super::workload::{Kind, Reference};
use crate::coverage::view::View;

/// What must be read to tell which containers are outdated.
const NEEDED: [Source; 4] = [
    Source::Published,
    Source::Nodes,
    Source::Reports,
    Source::Profiles(ProfileKind::Seccomp),
];

/// A pod with a container that runs under an earlier version, or may do so.
pub struct Outdated {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// The files that it has an earlier version of.
    pub files: BTreeSet<ProfileFile>,
    /// Its controller and the digest of that one's UID, if it is of a kind that replaces pods.
    pub owner: Option<(Reference, Digest)>,
    /// Why it must stay, if it must.
    pub spared: Option<String>,
}

/// Why nothing may be replaced now.
#[derive(Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// It will pass by itself.
    Passing(String),
    /// Someone must act.
    Lasting(String),
}

#[derive(Default)]
pub struct Survey {
    pub pods: Vec<Outdated>,
    /// From when on their replacements can be told to be current.
    pub replaceable_from: Option<Timestamp>,
}

impl Survey {
    /// `profile` narrows it to the containers that name one profile.
    pub fn of(view: &View, profile: Option<&str>) -> Result<Self, Obstacle> {
        let index = &view.index;
        if !NEEDED.iter().all(|one| index.watches().is_known(*one)) {
            let unseen = view.unseen.join(" ");
            let message = format!("cannot tell which containers are outdated. {unseen}");
            return Err(Obstacle::Lasting(message));
        }
        let mut only = None;
        if let Some(name) = profile {
            let missing = format!("there is no SeccompProfile {name}; correct --profile");
            let entry = index.catalog().get(name);
            let entry = entry.ok_or(Obstacle::Lasting(missing))?;
            check_arrival(index, entry)?;
            only = Some(&entry.file);
        }

        let (mut survey, contents) = (Self::default(), view.contents(None));
        let mut inspector = Inspector::new(&contents);
        for pod in view.pods.live.iter().filter(|pod| !pod.is_leaving()) {
            let inspection = inspector.inspect(index, pod);
            let mut files = BTreeSet::new();
            for finding in &inspection.findings {
                let Some(file) = &finding.seccomp_file else {
                    continue;
                };
                if only.is_none_or(|only| only == file) && is_due(index, file, finding.age)? {
                    files.insert(file.clone());
                }
            }
            let is_left_out = inspection.scope == Scope::Exempt && view.wanted.namespace.is_none();
            if !files.is_empty() {
                survey.add(index, pod, files, is_left_out)?;
            }
        }
        survey.add_unreadable(view, only);
        Ok(survey)
    }

    fn add(
        &mut self,
        index: &Index,
        pod: &Pod,
        files: BTreeSet<ProfileFile>,
        is_left_out: bool,
    ) -> Result<(), Obstacle> {
        let mut spared = reason_to_spare(pod, is_left_out);
        for file in &files {
            if spared.is_none() {
                spared = lack_on_node(index, pod, file)?;
            }
            if let Some(version) = index.published().of(file) {
                let from = replaceable_from(index, pod, version);
                self.replaceable_from = self.replaceable_from.max(from);
            }
        }
        self.pods.push(Outdated {
            namespace: pod.id.namespace().into(),
            name: pod.id.name().into(),
            uid: pod.id.uid.clone(),
            files,
            owner: owner(pod),
            spared,
        });
        Ok(())
    }

    /// A pod that cannot be looked into is not known to be current.
    fn add_unreadable(&mut self, view: &View, only: Option<&ProfileFile>) {
        let is_too_large = |pod: &&Pod| {
            let mut needs = pod.template.needs.iter();
            pod.template.outline.is_none() && needs.any(|file| only.is_none_or(|only| only == file))
        };
        let large = view.pods.live.iter().filter(is_too_large);
        let unreadable = view.pods.unreadable.iter().map(|(key, _)| key.as_str());
        for key in large.map(|pod| &*pod.id.key).chain(unreadable) {
            let (namespace, name) = key.split_once('/').unwrap_or(("", key));
            self.pods.push(Outdated {
                namespace: namespace.into(),
                name: name.into(),
                uid: String::new(),
                files: BTreeSet::new(),
                owner: None,
                spared: Some("it cannot be read; berth coverage says why".into()),
            });
        }
    }
}

/// Whether a container is to be replaced. An edit that is on its way is waited for, since it may outdate any. One that
/// was refused matters only to a container that is outdated already.
fn is_due(index: &Index, file: &ProfileFile, age: Option<Age>) -> Result<bool, Obstacle> {
    let Some(age) = age else {
        return Ok(false);
    };
    let entry = index.catalog().owner(file);
    match entry.map_or(Ok(()), |entry| check_arrival(index, entry)) {
        Err(Obstacle::Lasting(_)) if age == Age::Current => Ok(false),
        Err(obstacle) => Err(obstacle),
        Ok(()) => Ok(age != Age::Current),
    }
}

/// Fails unless the profile, as it is written now, is on every open node.
fn check_arrival(index: &Index, entry: &Entry) -> Result<(), Obstacle> {
    let (title, status) = (entry.title(), &entry.profile.status);
    let bases = entry.bases().filter_map(|name| index.catalog().get(name));
    if let Some(unseen) = bases.chain([entry]).find(|one| !is_observed(one)) {
        let message = format!("Berth has not seen the last edit of {}", unseen.title());
        return Err(Obstacle::Passing(message));
    }
    let published = index.published().of(&entry.file).map(|one| one.digest);
    let ready = status.condition(Condition::READY);
    let why = ready.map_or("", |ready| &ready.message);
    match status.status {
        Some(Phase::Installed) if status.digest == published => Ok(()),
        Some(Phase::Installed | Phase::Pending | Phase::InProgress) | None => Err(
            Obstacle::Passing(format!("{title} is not on every node yet")),
        ),
        Some(_) => Err(Obstacle::Lasting(format!(
            "the nodes do not have {title} as it is written, so nothing was restarted: {why}"
        ))),
    }
}

fn is_observed(entry: &Entry) -> bool {
    let ready = entry.profile.status.condition(Condition::READY);
    ready.is_some_and(|ready| ready.observed_generation == Some(entry.profile.generation))
}

/// Why a replacement on the pod's node might not get the present version.
fn lack_on_node(index: &Index, pod: &Pod, file: &ProfileFile) -> Result<Option<String>, Obstacle> {
    let entry = index.catalog().owner(file);
    let (Some(entry), Some(version)) = (entry, index.published().of(file)) else {
        return Ok(Some(format!("no profile gives {file}. Create that")));
    };
    let name = pod.node.as_deref().unwrap_or_default();
    let Some(node) = index.nodes().get(name) else {
        return Ok(Some(format!("its node, {name}, is gone")));
    };
    if node.cohort.has(index.published(), version) {
        return Ok(None);
    }
    let lack = format!("the node {name} lacks the present version of {file}");
    // The reports are read before the status, so they may only be older than it.
    if node.report().is_some() && !entry.profile.status.holds(Condition::DEGRADED) {
        return Err(Obstacle::Passing(lack));
    }
    Ok(Some(format!("{lack}. Run: berth why node/{name}")))
}

fn reason_to_spare(pod: &Pod, is_left_out: bool) -> Option<String> {
    if pod.template.mirror {
        return Some("it is a static pod. Restart it on its node".into());
    }
    let Some(controller) = pod.owner() else {
        return Some("nothing would replace it. Create it again".into());
    };
    if &*controller.kind == "Job" {
        return Some("its Job would lose its work. The next run gets the present version".into());
    }
    if owner(pod).is_none() {
        let kind = &controller.kind;
        return Some(format!(
            "Berth cannot tell that its {kind} would replace it. Delete it, if so"
        ));
    }
    if pod.template.pinned {
        return Some("an annotation says that it is not to be disrupted".into());
    }
    let namespace = pod.id.namespace();
    is_left_out.then(|| format!("-A leaves out the exempt namespaces. Use -n {namespace}"))
}

/// Whoever creates a pod chooses the text of its owner's name.
fn owner(pod: &Pod) -> Option<(Reference, Digest)> {
    let owner = pod
        .owner()
        .filter(|one| berth_api::is_subdomain(&one.name))?;
    let reference = Reference {
        namespace: pod.id.namespace().into(),
        kind: Kind::of_owner(&owner.kind)?,
        name: owner.name.to_string(),
    };
    Some((reference, owner.uid))
}

#[cfg(test)]
mod tests {
    use berth_api::names;
    use serde_json::{Value, json};

    use super::*;
    use crate::coverage::view::Wanted;

    const DIGEST: &str = "00000000000000aa";

    /// A pod of a ReplicaSet that started before its profile's last change, with these fields merged in.
    fn pod(name: &str, fields: &Value) -> Value {
        let profile = json!({"type": "Localhost", "localhostProfile": "operator/p.json"});
        let running = json!({"running": {"startedAt": "2026-01-05T09:00:00Z"}});
        let mut pod = json!({
            "metadata": {"namespace": "a", "name": name, "ownerReferences": owned_by("ReplicaSet")},
            "spec": {"nodeName": "whole", "securityContext": {"seccompProfile": profile}, "containers": [{"name": "app"}]},
            "status": {"containerStatuses": [{"name": "app", "state": running}]},
        });
        json_patch::merge(&mut pod, fields);
        pod
    }

    fn owned_by(kind: &str) -> Value {
        json!([{"apiVersion": "v1", "kind": kind, "name": "o", "uid": "o", "controller": true}])
    }

    /// The node `whole` has the profile `p`, and `behind` does not. `fields` are merged into the profile.
    fn view(fields: &Value, is_degraded: bool, pods: &[Value]) -> View {
        let wanted = Wanted {
            namespace: None,
            unused: false,
            statuses: true,
        };
        let mut view = View::new(wanted, &[]);
        let changed = "2026-01-05T10:00:00Z";
        let condition = |type_: &str, holds: bool| {
            let status = if holds { "True" } else { "False" };
            json!({"type": type_, "status": status, "reason": "", "message": "why", "observedGeneration": 1, "lastTransitionTime": changed})
        };
        let conditions = [condition("Ready", true), condition("Degraded", is_degraded)];
        let mut profile = json!({
            "metadata": {"name": "p", "generation": 1},
            "spec": {"defaultAction": "SCMP_ACT_ALLOW"},
            "status": {"status": "Installed", "digest": DIGEST, "conditions": conditions},
        });
        json_patch::merge(&mut profile, fields);
        view.add(Source::Profiles(ProfileKind::Seccomp), &profile.to_string());
        let file = json!({
            "metadata": {"name": "seccomp.p", "annotations": {names::CHANGED_ANNOTATION: changed}},
            "spec": {"module": "seccomp", "path": "operator/p.json", "digest": DIGEST, "content": "{}"},
        });
        view.add(Source::Published, &file.to_string());
        for (name, digest) in [("whole", DIGEST), ("behind", "00000000000000bb")] {
            let metadata = json!({"name": name, "uid": name});
            view.add(Source::Nodes, &json!({"metadata": metadata}).to_string());
            let spec = json!({"nodeUid": name, "profiles": {"seccomp.p": digest}});
            let report = json!({"metadata": metadata, "spec": spec});
            view.add(Source::Reports, &report.to_string());
        }
        for source in NEEDED {
            view.end_list(source);
        }
        for pod in pods {
            view.pods.add(&pod.to_string());
        }
        view.finish();
        view
    }

    #[test]
    fn a_pod_that_would_not_come_back_whole_is_spared_with_the_reason() {
        let metadata = |metadata: Value| json!({"metadata": metadata});
        let annotated = |key: &str| metadata(json!({"annotations": {key: "true"}}));
        let owner = |owners: Value| metadata(json!({"ownerReferences": owners}));
        for (fields, why) in [
            (json!({}), None),
            (owner(Value::Null), Some("nothing would replace it")),
            (owner(owned_by("Job")), Some("its Job")),
            (owner(owned_by("CloneSet")), Some("its CloneSet")),
            (annotated("kubernetes.io/config.mirror"), Some("static pod")),
            (
                annotated("berth.operator/do-not-disrupt"),
                Some("not to be disrupted"),
            ),
            (
                metadata(json!({"namespace": "kube-system"})),
                Some("-n kube-system"),
            ),
            (
                json!({"spec": {"nodeName": "behind"}}),
                Some("node behind lacks"),
            ),
            (json!({"spec": {"containers": 7}}), Some("cannot be read")),
        ] {
            let survey = Survey::of(&view(&json!({}), true, &[pod("x", &fields)]), None).unwrap();
            let spared = survey.pods[0].spared.as_deref();
            assert_eq!(spared.is_some(), why.is_some(), "{fields}");
            assert!(
                spared.unwrap_or("").contains(why.unwrap_or("")),
                "{spared:?}"
            );
        }
    }

    #[test]
    fn nothing_starts_before_the_profile_is_on_the_nodes_as_it_is_written() {
        let old = [pod("old", &json!({}))];
        let obstacle = |fields: Value, pods: &[Value], profile| match Survey::of(
            &view(&fields, false, pods),
            profile,
        ) {
            Ok(_) => "none",
            Err(Obstacle::Passing(_)) => "passing",
            Err(Obstacle::Lasting(_)) => "lasting",
        };
        let phase = |phase: &str| json!({"status": {"status": phase}});
        assert_eq!(obstacle(json!({}), &old, Some("p")), "none");
        assert_eq!(obstacle(json!({}), &old, Some("q")), "lasting");
        assert_eq!(obstacle(phase("InProgress"), &old, None), "passing");
        assert_eq!(obstacle(phase("Error"), &old, None), "lasting");
        let earlier = json!({"status": {"digest": "00000000000000bb"}});
        assert_eq!(obstacle(earlier, &old, None), "passing");
        let behind = [pod("old", &json!({"spec": {"nodeName": "behind"}}))];
        assert_eq!(obstacle(json!({}), &behind, None), "passing");

        let new = [pod(
            "new",
            &json!({"metadata": {"creationTimestamp": "2026-01-05T11:00:00Z"}}),
        )];
        assert_eq!(
            obstacle(json!({"metadata": {"generation": 2}}), &new, None),
            "passing"
        );
        assert_eq!(obstacle(phase("Error"), &new, None), "none");
        assert_eq!(obstacle(phase("Error"), &new, Some("p")), "lasting");
    }
}
