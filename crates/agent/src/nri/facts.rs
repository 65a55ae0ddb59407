//! What is known of the node's rules, pods and profiles. Times are those of [`berth_nri::now`].

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use berth_api::{
    Digest, Module, ProfileFile,
    node::Node,
    pod::{Placement, Pod},
    prerequisite::Records,
};
use berth_nri::daemon_set_key;
use berth_runtime::feed::{self, Mirror, News};

use super::{confirm::Latest, link::KnownPods};
use crate::{
    RETRY,
    inventory::Inventory,
    view::{Source, WantedFiles},
};

/// The first pause before a profile is read again. It doubles up to [`RETRY`].
const FIRST_PAUSE: Duration = Duration::from_millis(125);
/// For this long a confirmation is expected at any moment, and worth a short wait.
const GRACE: Duration = Duration::from_secs(3);

/// A pod on the node.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct LocalPod {
    /// What the runtime knows it by.
    pub uid: String,
    /// The key of its DaemonSet if it has one, and else the same.
    pub key: String,
    /// Only its tolerations are kept.
    pub placement: Placement,
    pub tolerates_closed_nodes: bool,
    pub needs: BTreeSet<ProfileFile>,
    is_starting: bool,
}

/// How far a new pod is with learning the latest version of one of its profiles.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Confirmation {
    /// The node has had that version, or the pod was running before the agent saw it.
    Done,
    Open {
        since: Duration,
        ask_again: Duration,
        /// The last answer, once there is one.
        latest: Option<Latest>,
    },
}

/// A read of one profile, for the pods that were there when it began.
pub(super) struct Question {
    pub file: ProfileFile,
    pods: Vec<String>,
}

/// What the installer has done.
#[derive(PartialEq)]
pub(super) struct Installed {
    modules: Vec<Module>,
    digests: BTreeMap<String, Digest>,
    rejected: Vec<Digest>,
}

pub(super) struct Facts {
    pub boot_id: String,
    node: Mirror<Records>,
    pods: Mirror<Option<LocalPod>>,
    wanted: Option<WantedFiles>,
    installed: Option<Installed>,
    /// When each file was last replaced, by the name of its resolved profile.
    replaced: BTreeMap<String, Duration>,
    /// By the pod's UID and the file.
    pub confirmations: BTreeMap<(String, ProfileFile), Confirmation>,
}

impl LocalPod {
    fn read(json: &str) -> serde_json::Result<Option<Self>> {
        let pod: Pod = feed::decode(json)?;
        if pod.is_finished() {
            return Ok(None);
        }
        let metadata = &pod.metadata;
        let uid = pod
            .static_uid()
            .or(metadata.uid.as_deref())
            .unwrap_or_default();
        let namespace = metadata.namespace.as_deref().unwrap_or_default();
        let mut tolerations = pod.spec.placement().tolerations;
        if pod.is_mirror() {
            // The kubelet gives this one to every static pod, so it says nothing of its author's wish.
            tolerations
                .retain(|one| one.key.is_some() || one.effect.as_deref() != Some("NoExecute"));
        }
        Ok(Some(Self {
            uid: uid.into(),
            key: pod
                .daemon_set()
                .map_or_else(|| uid.into(), |set| daemon_set_key(namespace, set)),
            placement: Placement {
                tolerations,
                ..Placement::default()
            },
            tolerates_closed_nodes: pod.spec.tolerates_closed_nodes(),
            needs: pod.needs(),
            is_starting: pod.is_starting(),
        }))
    }
}

impl Facts {
    pub fn new(boot_id: &str) -> Self {
        Self {
            boot_id: boot_id.into(),
            node: Mirror::default(),
            pods: Mirror::default(),
            wanted: None,
            installed: None,
            replaced: BTreeMap::new(),
            confirmations: BTreeMap::new(),
        }
    }

    /// Says whether anything has changed.
    pub fn hear(&mut self, source: Source, news: &News<'_>, now: Duration) -> bool {
        let changed = match source {
            Source::Node => self
                .node
                .apply(news, |json| Ok(feed::decode::<Node>(json)?.records())),
            Source::Pods => self.pods.apply(news, LocalPod::read),
            Source::Report => false,
        };
        if changed {
            self.follow_pods(now);
        }
        changed
    }

    /// Opens a confirmation for each profile of each new pod, and drops those of the pods that have gone.
    fn follow_pods(&mut self, now: Duration) {
        let mut earlier = std::mem::take(&mut self.confirmations);
        for pod in self.pods.readable().filter_map(|(_, pod)| pod.as_ref()) {
            for file in &pod.needs {
                let key = (pod.uid.clone(), file.clone());
                let first = if pod.is_starting {
                    Confirmation::Open {
                        since: now,
                        ask_again: now,
                        latest: None,
                    }
                } else {
                    Confirmation::Done
                };
                let confirmation = earlier.remove(&key).unwrap_or(first);
                self.confirmations.insert(key, confirmation);
            }
        }
    }

    pub fn set_wanted(&mut self, wanted: Option<WantedFiles>) {
        self.wanted = wanted;
        self.close_confirmations();
    }

    /// Says whether anything has changed.
    pub fn note_installed(
        &mut self,
        modules: Vec<Module>,
        inventory: &Inventory,
        now: Duration,
    ) -> bool {
        let new = Installed {
            modules,
            digests: inventory.installed.clone(),
            rejected: inventory.rejected.clone(),
        };
        if self.installed.as_ref() == Some(&new) {
            return false;
        }
        self.replaced
            .retain(|name, _| new.digests.contains_key(name));
        for (name, digest) in &new.digests {
            if self
                .installed
                .as_ref()
                .and_then(|old| old.digests.get(name))
                != Some(digest)
            {
                self.replaced.insert(name.clone(), now);
            }
        }
        self.installed = Some(new);
        true
    }

    /// The reads that are due, and how long it is until the next.
    pub fn take_questions(
        &mut self,
        max_hold: Option<Duration>,
        now: Duration,
    ) -> (Vec<Question>, Option<Duration>) {
        let mut due: BTreeMap<ProfileFile, Vec<String>> = BTreeMap::new();
        let mut next: Option<Duration> = None;
        for ((uid, file), confirmation) in &mut self.confirmations {
            let Confirmation::Open {
                since, ask_again, ..
            } = confirmation
            else {
                continue;
            };
            let waited = now.saturating_sub(*since);
            if max_hold.is_some_and(|limit| waited >= limit) {
                *confirmation = Confirmation::Done;
            } else if *ask_again <= now {
                *ask_again = now + waited.clamp(FIRST_PAUSE, RETRY);
                due.entry(file.clone()).or_default().push(uid.clone());
            } else {
                let pause = ask_again.saturating_sub(now);
                next = Some(next.map_or(pause, |next| next.min(pause)));
            }
        }
        let questions = due.into_iter().map(|(file, pods)| Question { file, pods });
        (questions.collect(), next)
    }

    pub fn answer(&mut self, question: &Question, answer: Latest) {
        for uid in &question.pods {
            let confirmation = self
                .confirmations
                .get_mut(&(uid.clone(), question.file.clone()));
            if let Some(Confirmation::Open { latest, .. }) = confirmation {
                *latest = Some(answer);
            }
        }
        self.close_confirmations();
    }

    fn close_confirmations(&mut self) {
        let Some(installed) = &self.installed else {
            return;
        };
        for ((_, file), confirmation) in &mut self.confirmations {
            let Confirmation::Open { latest, .. } = confirmation else {
                continue;
            };
            let has_latest = match latest {
                Some(Latest::Version(digest)) => {
                    installed.digests.get(&file.resolved_name()) == Some(digest)
                }
                Some(Latest::WhateverIsPublished) => true,
                Some(Latest::Unpublished | Latest::Unknown) | None => false,
            };
            if has_latest || !installed.modules.contains(&file.module()) {
                *confirmation = Confirmation::Done;
            }
        }
    }

    /// How the node stands with each rule. `None` until all that the orders depend on has been heard once.
    pub fn records(&self) -> Option<&Records> {
        if !self.pods.is_known() || self.wanted.is_none() || self.installed.is_none() {
            return None;
        }
        self.node.readable().next().map(|(_, records)| records)
    }

    pub fn pods(&self) -> impl Iterator<Item = &LocalPod> {
        self.pods.readable().filter_map(|(_, pod)| pod.as_ref())
    }

    pub fn has_profiles(&self) -> bool {
        self.wanted
            .as_ref()
            .is_some_and(|wanted| !wanted.is_empty())
    }

    /// Whether the node could have a later version of the file than it has. One that its runtime refuses never comes.
    pub fn is_behind(&self, file: &ProfileFile) -> bool {
        let name = file.resolved_name();
        let wanted = self.wanted.as_ref().and_then(|wanted| wanted.get(&name));
        let (Some(wanted), Some(installed)) = (wanted, &self.installed) else {
            return false;
        };
        installed.modules.contains(&file.module())
            && installed.digests.get(&name) != Some(&wanted.digest)
            && !installed.rejected.contains(&wanted.digest)
    }

    /// What the agent's own connection needs besides the orders.
    pub fn for_link(&self) -> KnownPods {
        let mut known = KnownPods {
            is_current: self.pods.is_current(),
            ..KnownPods::default()
        };
        for pod in self.pods() {
            let decided_from =
                |file: &ProfileFile| match self.confirmations.get(&(pod.uid.clone(), file.clone()))
                {
                    Some(Confirmation::Open { since, .. }) => *since + GRACE,
                    Some(Confirmation::Done) | None => Duration::ZERO,
                };
            let last = pod.needs.iter().map(decided_from).max();
            known
                .decided_from
                .insert(pod.uid.clone(), last.unwrap_or_default());
            let files = pod
                .needs
                .iter()
                .filter(|file| file.module() == Module::Seccomp);
            let replaced = files
                .filter_map(|file| self.replaced.get(&file.resolved_name()))
                .max();
            known
                .file_replaced
                .extend(replaced.map(|time| (pod.uid.clone(), *time)));
        }
        known
    }
}
