//! What users and the scheduler do.

use berth_api::Kind;
use berth_index::Source;
use berth_mutate::text;
use berth_reconcile::Method;
use serde_json::{Value, json};

use crate::{Simulation, objects, truth::Owed};

/// The seccomp profiles.
pub const PROFILES: Source = Source::Profiles(Kind::Seccomp);

impl Simulation {
    /// Creates an object, or replaces its spec.
    pub fn apply(&mut self, source: Source, key: &str, spec: &Value) {
        let (namespace, name) = key.split_once('/').unwrap_or(("", key));
        if self.api.get(source, key).is_some() {
            let patch = json!([{"op": "add", "path": "/spec", "value": spec}]);
            self.as_user(Method::JsonPatch, &source.path_of(key), &patch);
        } else {
            self.as_user(
                Method::Create,
                &source.path(namespace),
                &objects::named(name, spec),
            );
        }
    }

    /// Asks for an object's deletion.
    pub fn delete(&mut self, source: Source, key: &str) {
        self.as_user(Method::Delete, &source.path_of(key), &json!({}));
    }

    /// Creates or edits a profile.
    pub fn edit_profile(&mut self, name: &str, base: Option<&str>) {
        let spec = objects::profile_spec(self.next_serial(), base);
        self.apply(PROFILES, name, &spec);
    }

    /// Makes an edit that cannot be installed.
    pub fn spoil_profile(&mut self, name: &str) {
        let spec = objects::profile_spec(self.next_serial(), Some("nowhere"));
        self.apply(PROFILES, name, &spec);
    }

    /// Turns a profile off, until its next edit.
    pub fn disable_profile(&mut self, name: &str) {
        let patch = json!({"spec": {"state": "Disabled"}});
        self.as_user(Method::MergePatch, &PROFILES.path_of(name), &patch);
    }

    /// Creates a pod through one replica's webhooks. It is refused if neither replica is ready.
    pub fn create_pod(&mut self, replica: usize, namespace: &str, mut pod: Value) {
        let Some(replica) = self.serving(replica) else {
            return;
        };
        pod["metadata"]["namespace"] = namespace.into();
        let Some(pod) = self.admit_pod(replica, namespace, pod) else {
            return;
        };
        let Ok(stored) = self
            .api
            .call(Method::Create, &Source::Pods.path(namespace), &pod)
        else {
            return;
        };
        let profile = objects::profile_of(&pod);
        let owed = Owed {
            edit: profile
                .and_then(|name| self.current_edit(name))
                .unwrap_or_default(),
            created_at: self.api.revision(),
            nodes_shown: self.replicas[replica].shown(Source::Nodes),
            is_waived: false,
        };
        let is_gated = objects::is_gated(&pod);
        self.note(format!(
            "replica {replica} admits {} with {profile:?} for {:?}, owed edit {}, gated: {is_gated}",
            stored.key,
            objects::only_node(&pod),
            owed.edit
        ));
        self.tally.passed += usize::from(profile.is_some() && !is_gated);
        self.truth.owed.insert(stored.uid().into(), owed);
    }

    /// Binds a pod to a node and starts it, if the scheduler could.
    pub fn schedule(&mut self, pod: &str, node: &str) {
        let (Some(stored), Some(target)) = (
            self.api.get(Source::Pods, pod),
            self.api.get(Source::Nodes, node),
        ) else {
            return;
        };
        let is_waiting =
            !objects::is_gated(&stored.value) && stored.value["spec"]["nodeName"].is_null();
        let fits = objects::only_node(&stored.value).is_none_or(|only| only == node);
        if is_waiting && fits && !objects::is_closed(&target.value) {
            let binding = json!({"spec": {"nodeName": node}});
            self.as_user(Method::MergePatch, &Source::Pods.path_of(pod), &binding);
        }
    }

    /// Has the kubelet report a phase, if the pod has a node and has not finished.
    pub fn set_phase(&mut self, pod: &str, phase: &str) {
        let Some(stored) = self.api.get(Source::Pods, pod) else {
            return;
        };
        if stored.value["spec"]["nodeName"].is_string()
            && stored.value["status"]["phase"] != "Succeeded"
        {
            let path = format!("{}/status", Source::Pods.path_of(pod));
            let ready = if phase == "Running" { "True" } else { "False" };
            let status =
                json!({"phase": phase, "conditions": [{"type": "Ready", "status": ready}]});
            self.as_user(Method::MergePatch, &path, &json!({"status": status}));
        }
    }

    /// Removes a pod at once, as its kubelet does when it has stopped.
    pub fn remove_pod(&mut self, pod: &str) {
        let options = json!({"gracePeriodSeconds": 0});
        self.as_user(Method::Delete, &Source::Pods.path_of(pod), &options);
    }

    /// The latest edit that goes into a profile, if it and its base exist and are sound. This is worked out from the
    /// stored objects, with none of Berth's code.
    pub(crate) fn current_edit(&self, name: &str) -> Option<u64> {
        let profile = self.api.get(PROFILES, name)?;
        let spec = &profile.value["spec"];
        let own = objects::latest_edit(spec);
        match spec["baseProfileName"].as_str() {
            Some(base) => Some(own.max(self.current_edit(base)?)),
            None => Some(own),
        }
    }

    /// Sends a request whose failure is of no concern, such as the deletion of what is gone already.
    pub(crate) fn as_user(&mut self, method: Method, path: &str, body: &Value) {
        let before = self.api.revision();
        if let Ok(object) = self.api.call(method, path, body)
            && self.api.revision() != before
        {
            let resource = path.split_once("/v1/").map_or(path, |(_, rest)| rest);
            let name = text(&object.value["metadata"]["name"]);
            self.note(format!("{method:?} {resource} ({name}) {body}"));
        }
    }
}
