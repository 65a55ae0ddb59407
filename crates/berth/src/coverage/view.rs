//! What `coverage` knows of the cluster: the pods, cut down, and an index of all else.

use std::collections::BTreeMap;

use berth_api::{self as api, Digest, Kind, Module, ResolvedProfileSpec, names};
use berth_coverage::Contents;
use berth_index::{Event, Index, Settings, Source, clip, pods::Pod, profiles::Change};
use berth_mutate::{items, text};
use berth_profile::{Policy, seccomp::Call};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::{controller, objects};

/// What the command was asked about.
pub struct Wanted {
    /// `None` stands for all.
    pub namespace: Option<String>,
    pub unused: bool,
    /// Whether the seccomp profiles are needed even if none has been edited.
    pub statuses: bool,
}

impl Wanted {
    /// The kinds that the answer depends on, besides pods and the profiles of [`View::has_edited_profile`].
    pub fn sources(&self) -> Vec<Source> {
        let mut sources = vec![Source::Namespaces, Source::Bindings];
        if !self.unused {
            sources.extend([Source::Policies, Source::Published]);
            sources.extend([Source::Nodes, Source::Reports]);
            return sources;
        }
        sources.push(Source::Recordings);
        if self.namespace.is_none() {
            sources.extend([Source::Policies, Source::Sidecars]);
            sources.extend(Kind::ALL.map(Source::Profiles));
        }
        sources
    }
}

/// The pods that have not finished. Replicas that follow each other share their template.
#[derive(Default)]
pub struct Pods {
    pub live: Vec<Pod>,
    /// The key of each pod that cannot be read, and why.
    pub unreadable: Vec<(String, String)>,
}

impl Pods {
    pub fn add(&mut self, json: &str) {
        let pod: api::pod::Pod = match serde_json::from_str(json) {
            Ok(pod) => pod,
            Err(error) => {
                let key = objects::key(&serde_json::from_str(json).unwrap_or_default());
                let error = clip(&error.to_string(), 200).into();
                return self.unreadable.push((key, error));
            }
        };
        if pod.is_finished() {
            return;
        }
        let mut pod = Pod::read(&pod, json);
        if let Some(last) = self.live.last()
            && last.template == pod.template
        {
            pod.template = last.template.clone();
        }
        self.live.push(pod);
    }
}

pub struct View {
    pub wanted: Wanted,
    pub index: Index,
    pub pods: Pods,
    /// What could not be seen, each as a sentence.
    pub unseen: Vec<String>,
    /// The published files, by the digest of their text.
    texts: BTreeMap<Digest, (Module, String)>,
}

impl View {
    /// `deployments` are those with the controller's name. They say which namespaces are exempt.
    pub fn new(wanted: Wanted, deployments: &[Value]) -> Self {
        let (settings, policy) = configuration(deployments).unwrap_or_default();
        let now = Timestamp::now();
        let mut index = Index::new(settings, policy, now);
        index.lead(now);
        Self {
            wanted,
            index,
            pods: Pods::default(),
            unseen: Vec::new(),
            texts: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, source: Source, json: &str) {
        let listed = (source == Source::Reports).then(|| by_its_list(json));
        let object = self
            .index
            .read(source, listed.flatten().as_deref().unwrap_or(json));
        self.index.apply(object.into(), Timestamp::now());
        if source == Source::Published {
            self.keep_text(json);
        }
    }

    /// Notes that every object of a kind has been added.
    pub fn end_list(&mut self, source: Source) {
        self.index.apply(Event::Listed(source), Timestamp::now());
    }

    /// Does the work that the index has put off, and notes the objects that it could not read.
    pub fn finish(&mut self) {
        while !self.index.is_settled() {
            self.index.settle();
        }
        for (source, key, error) in self.index.watches().unreadable() {
            let kind = source.api().1;
            self.unseen
                .push(format!("{kind} {key} cannot be read: {error}."));
        }
    }

    /// Whether the content of a seccomp profile has ever changed. Its status then says when the last node had it.
    pub fn has_edited_profile(&self) -> bool {
        let mut all = self.index.published().all();
        all.any(|version| matches!(version.change, Some(Change::At(_))))
    }

    /// What the files that the pods use say to a call.
    pub fn contents(&self, call: Option<Call>) -> Contents {
        let mut contents = Contents::new(Vec::from_iter(call));
        for file in self.pods.live.iter().flat_map(|pod| &pod.template.needs) {
            if let Some(version) = self.index.published().of(file)
                && !contents.knows(version)
                && let Some((module, text)) = self.texts.get(&version.content_digest)
            {
                contents.learn(*module, text);
            }
        }
        contents
    }

    fn keep_text(&mut self, json: &str) {
        #[derive(Deserialize)]
        struct Stored {
            spec: ResolvedProfileSpec,
        }
        if let Ok(Stored { spec }) = serde_json::from_str(json)
            && let Some(module) = Module::of_word(&spec.module)
        {
            let digest = Digest::of([&spec.content]);
            self.texts.insert(digest, (module, spec.content));
        }
    }
}

/// The oldest counts. Anyone may give a Deployment that name, and it must not exempt their namespace.
fn configuration(deployments: &[Value]) -> Option<(Settings, Policy)> {
    let named = deployments.iter();
    let oldest = named
        .filter(|one| objects::name(one) == names::CONTROLLER)
        .min_by_key(|one| text(&one["metadata"]["creationTimestamp"]))?;
    let flags = items(&oldest["spec"]["template"]["spec"]["containers"][0]["args"]);
    controller::configured_by(flags.iter().map(text))
}

/// A report without its digests of sets, if it lists its profiles too. A node that is behind on one profile names an
/// earlier set, which only an index that was there at the time knows.
fn by_its_list(json: &str) -> Option<String> {
    let mut report: Value = serde_json::from_str(json).ok()?;
    let spec = report.get_mut("spec")?.as_object_mut()?;
    if spec.get("profiles")?.as_object()?.is_empty() {
        return None;
    }
    spec.remove("installed");
    Some(report.to_string())
}
