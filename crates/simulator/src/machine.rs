//! A model of a node's disk and of its agent.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::Digest;
use berth_index::Source;
use berth_mutate::text;
use serde_json::{Value, json};

use crate::{
    api::{Api, Stored},
    objects,
};

/// How an agent is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agent {
    /// It installs and reports.
    Working,
    /// It cannot write the file of this profile, and says so.
    FailingOn(&'static str),
    /// It does nothing.
    Dead,
}

/// How a report says what is installed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// By a list, as an agent of the first release does.
    List,
    /// By a digest of the set, as with `agent.listProfiles=false`.
    Set,
    /// In both ways.
    Both,
}

/// One version of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct File {
    pub digest: Digest,
    /// The serial number of the latest edit that went into it.
    pub edit: u64,
}

impl File {
    /// What a `ResolvedProfile` carries.
    pub fn of(resolved: &Stored) -> Self {
        let spec = &resolved.value["spec"];
        let content = serde_json::from_str(text(&spec["content"])).unwrap_or_default();
        Self {
            digest: text(&spec["digest"]).parse().unwrap_or_default(),
            edit: objects::latest_edit(&content),
        }
    }
}

/// The machine behind a Node.
#[derive(Debug)]
pub(crate) struct Machine {
    pub agent: Agent,
    pub form: Form,
    /// What its report says of audited versions, if anything.
    pub audits: Vec<Value>,
    pub node_uid: String,
    pub boot_id: String,
    /// The files, by the name of their `ResolvedProfile`. One that is withdrawn lingers.
    pub disk: BTreeMap<String, File>,
    /// What the agent's watch has shown.
    wanted: BTreeMap<String, File>,
    /// The revision that the watch has come to; `None` until it has listed.
    shown: Option<u64>,
}

impl Machine {
    pub fn new(node_uid: &str, boot_id: &str, agent: Agent) -> Self {
        Self {
            agent,
            form: Form::Both,
            audits: Vec::new(),
            node_uid: node_uid.into(),
            boot_id: boot_id.into(),
            disk: BTreeMap::new(),
            wanted: BTreeMap::new(),
            shown: None,
        }
    }

    /// The files are lost, as what is loaded into a kernel is.
    pub fn reboot(&mut self, boot_id: &str) {
        self.boot_id = boot_id.into();
        self.disk.clear();
        self.relist();
    }

    pub fn relist(&mut self) {
        self.shown = None;
    }

    /// Takes in at most this many changes, and installs what is then wanted.
    pub fn install(&mut self, api: &Api, at_most: usize) {
        if self.agent == Agent::Dead {
            return;
        }
        if let Some(shown) = self.shown {
            for change in api.changes("resolvedprofiles", shown).iter().take(at_most) {
                self.shown = Some(change.revision);
                if change.is_removal {
                    self.wanted.remove(&change.object.key);
                } else {
                    self.wanted
                        .insert(change.object.key.clone(), File::of(&change.object));
                }
            }
        } else {
            let listed = api.list(Source::Published);
            self.wanted = listed
                .iter()
                .map(|one| (one.key.clone(), File::of(one)))
                .collect();
            self.shown = Some(api.revision());
        }
        for (name, file) in &self.wanted {
            if !matches!(self.agent, Agent::FailingOn(profile) if *name == objects::resolved_name(profile))
            {
                self.disk.insert(name.clone(), *file);
            }
        }
    }

    /// The spec of the report that the agent would write now.
    pub fn report(&self) -> Option<Value> {
        if self.agent == Agent::Dead || self.shown.is_none() {
            return None;
        }
        let mut installed = BTreeMap::new();
        let mut except = BTreeSet::new();
        let mut errors = Vec::new();
        for (name, file) in &self.wanted {
            if self.disk.get(name) == Some(file) {
                installed.insert(name, file.digest);
            } else {
                except.insert(file.digest);
                errors.push(json!({"profile": name, "reason": "CannotWrite", "message": "the disk is full"}));
            }
        }
        let mut spec = json!({
            "nodeUid": self.node_uid,
            "bootId": self.boot_id,
            "capabilities": ["seccomp"],
            "errors": errors,
        });
        if !self.audits.is_empty() {
            spec["audits"] = json!(self.audits);
        }
        if self.form != Form::Set {
            spec["profiles"] = json!(installed);
        }
        if self.form != Form::List {
            let set = Digest::of_set(self.wanted.values().map(|file| file.digest));
            spec["installed"] = json!({"seccomp": {"set": set, "except": except}});
        }
        Some(spec)
    }
}
