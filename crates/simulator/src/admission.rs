//! The webhooks' shell. The verdicts are the real ones; the reads around them go to the API in memory.

use berth_api::{Kind, names};
use berth_index::{
    Configuration, Source,
    nodes::Node,
    pods::Pod,
    profiles::Profile,
    rules::{PolicyRule, SidecarRule},
};
use berth_mutate::{Draft, binding::Binding, confine::Selection, items, policy::Policies, text};
use berth_reconcile::{Canary, Findings, Method, Outcome, Precondition};
use serde_json::{Value, json};

use crate::{
    Guard, PROFILES, Promise, Simulation,
    objects::{self, BOUND_NAMESPACE, SIDECAR_LABEL},
};

impl Simulation {
    pub(crate) fn install_webhooks(&mut self) {
        for which in Configuration::ALL {
            let mut configuration = json!({"metadata": {"name": which.name()}});
            if which == Configuration::MutatingBuiltin {
                let selector = json!({"matchExpressions": [{"key": names::BINDING_LABEL, "operator": "Exists"}]});
                configuration["webhooks"] = json!([
                    {"clientConfig": {"service": {"path": "/bindings/mutate"}}, "namespaceSelector": selector},
                    {"clientConfig": {"service": {"path": "/nodes/mutate"}}},
                ]);
            }
            self.as_user(
                Method::Create,
                &Source::Webhooks(which).path(""),
                &configuration,
            );
        }
    }

    /// The replica that the Service picks: the preferred one, unless only the other is ready.
    pub(crate) fn serving(&self, preferred: usize) -> Option<usize> {
        let mut both = [preferred, 1 - preferred].into_iter();
        both.find(|replica| self.replicas[*replica].is_ready())
    }

    /// The node as the webhook leaves it.
    pub(crate) fn admit_node(&self, replica: usize, node: &Value) -> Value {
        let index = self.index_of(replica);
        let any_cached = index.catalog().entries().len() + index.published().all().len() > 0;
        let any_profile = any_cached || !self.api.list(PROFILES).is_empty();
        let verdict = berth_admission::node::close(node, index, any_profile, self.api.now);
        let mut node = node.clone();
        assert!(
            json_patch::patch(&mut node, &verdict.patch).is_ok(),
            "{verdict:?} does not apply"
        );
        node
    }

    /// The pod as the webhooks leave it, unless they refuse it.
    pub(crate) fn admit_pod(
        &mut self,
        replica: usize,
        namespace: &str,
        pod: Value,
    ) -> Option<Value> {
        let mut draft = Draft::new(pod);
        self.inject_sidecars(&mut draft)?;
        if namespace == BOUND_NAMESPACE {
            self.give_profile(&mut draft)?;
        }
        let pod = berth_admission::pod::read(draft.pod()).ok()?;
        let mut assessment = berth_admission::pod::assess(&pod, self.index_of(replica));
        let standing = Precondition::Standing(std::mem::take(&mut assessment.rests_on));
        if assessment.wait.is_none() && !self.confirms(&standing) {
            assessment.wait = Some("Its profile has just been edited or deleted.".into());
        }
        if self.has(Guard::Gate) {
            assessment.gate(&mut draft, &pod);
        }
        self.check_no_miss(draft.pod());
        Some(draft.pod().clone())
    }

    /// The API server calls only the entries that are in the configuration.
    fn inject_sidecars(&self, draft: &mut Draft) -> Option<()> {
        let paths = self.paths(Configuration::MutatingSidecars);
        for rule in self.sidecars() {
            let own = format!("/sidecars/mutate/{}/", rule.rule.id.name());
            if let Some(sidecar) = rule.in_force()
                && paths.iter().any(|path| path.starts_with(&own))
            {
                sidecar
                    .admit(draft, &berth_api::selector::Labels::new())
                    .ok()?;
            }
        }
        Some(())
    }

    fn give_profile(&mut self, draft: &mut Draft) -> Option<()> {
        let stored = self.api.list(Source::Policies);
        let mut policies = Policies::default();
        if !self.paths(Configuration::MutatingPolicies).is_empty() {
            let rules = stored
                .iter()
                .filter_map(|one| PolicyRule::read(&one.json).ok());
            policies = rules.filter_map(|rule| rule.in_force().cloned()).collect();
        }
        let (labels, bindings) = (
            [(names::BINDING_LABEL.into(), "true".into())].into(),
            self.bindings(),
        );
        let selection = Selection::new(draft.pod(), &labels, &policies, &bindings);
        selection.bind(draft);
        selection.confine(draft).ok()?;
        let is_owed = stored.iter().any(|policy| objects::is_ready(&policy.value));
        if is_owed && objects::profile_of(draft.pod()).is_none() {
            self.broken = Some((
                Promise::NoMiss,
                format!("a Ready policy has missed {}", draft.pod()),
            ));
        }
        Some(())
    }

    fn check_no_miss(&mut self, pod: &Value) {
        let rules = self.api.list(Source::Sidecars);
        let is_selected = pod["metadata"]["labels"][SIDECAR_LABEL] == "true";
        let is_owed = is_selected && rules.iter().any(|rule| objects::is_ready(&rule.value));
        if is_owed && !pod.to_string().contains("shipper:") {
            self.broken = Some((Promise::NoMiss, format!("a Ready sidecar has missed {pod}")));
        }
    }

    /// What becomes of a canary pod.
    pub(crate) fn prove(&self, canary: &Canary) -> Outcome {
        if self.canaries_fail {
            return Outcome::Refused("it came back unchanged".into());
        }
        let mut proofs: Vec<String> = self
            .bindings()
            .iter()
            .map(|one| one.version.to_string())
            .collect();
        let paths = self.paths(Configuration::MutatingSidecars);
        if let Some(revision) = paths.iter().find_map(|path| path.strip_prefix("/canary/")) {
            let specs = self
                .sidecars()
                .into_iter()
                .filter_map(|one| one.rule.spec.ok());
            proofs.extend(specs.map(|spec| format!("{revision} {}", spec.version)));
        }
        let paths = self.paths(Configuration::MutatingPolicies);
        proofs.extend(
            paths
                .iter()
                .filter_map(|path| Some(path.strip_prefix("/canary/")?.into())),
        );
        if canary
            .proof
            .as_ref()
            .is_none_or(|proof| proofs.contains(proof))
        {
            Outcome::Done
        } else {
            Outcome::Refused("it came back without this version".into())
        }
    }

    /// Judges a precondition by fresh reads.
    pub(crate) fn confirms(&self, precondition: &Precondition) -> bool {
        let guard = match precondition {
            Precondition::None => return true,
            Precondition::Unedited(_) => Guard::Unedited,
            Precondition::Standing(_) => Guard::Standing,
            Precondition::Unused { .. } => Guard::Unused,
            Precondition::NodesSeen => Guard::NodesSeen,
        };
        let mut findings = Findings::default();
        for key in precondition.profiles() {
            let (kind, name) = Kind::split(key);
            let stored = self.api.get(Source::Profiles(kind), name);
            if let Some(profile) = stored.and_then(|stored| Profile::read(kind, &stored.json).ok())
            {
                findings.note_profile(&profile);
            }
        }
        if guard == Guard::Unused {
            let stored = self.api.list(Source::Pods);
            let pods = stored
                .iter()
                .filter_map(|pod| berth_admission::pod::read(&pod.value).ok());
            for pod in pods.filter(|pod| !pod.is_finished()) {
                findings.note_pod(&Pod::from(&pod), self.api.now);
            }
        }
        if let (Guard::NodesSeen, Some(leader)) = (guard, self.leader()) {
            for stored in self.api.list(Source::Nodes) {
                if let Ok(node) = serde_json::from_str::<berth_api::node::Node>(&stored.json) {
                    findings.note_node(&Node::from(&node), self.index_of(leader));
                }
            }
        }
        !self.has(guard) || precondition.holds(&findings)
    }

    fn bindings(&self) -> Vec<Binding> {
        let stored = self.api.list(Source::Bindings);
        let objects = stored.iter().map(|one| &one.value);
        objects
            .filter_map(|one| Binding::new(text(&one["metadata"]["name"]), &one["spec"]).ok())
            .collect()
    }

    fn sidecars(&self) -> Vec<SidecarRule> {
        let stored = self.api.list(Source::Sidecars);
        stored
            .iter()
            .filter_map(|one| SidecarRule::read(&one.json).ok())
            .collect()
    }

    fn paths(&self, which: Configuration) -> Vec<String> {
        let Some(stored) = self.api.get(Source::Webhooks(which), which.name()) else {
            return Vec::new();
        };
        let entries = items(&stored.value["webhooks"]).iter();
        entries
            .map(|entry| text(&entry["clientConfig"]["service"]["path"]).into())
            .collect()
    }
}
