//! An API server that remembers every state, so that a watch can show any earlier one.

use std::{collections::BTreeMap, rc::Rc};

use berth_api::{ResolvedProfile, pod::Placement};
use berth_plan::{
    Catalog, Check, Effect, Outcome, Settings, World, Write,
    facts::{Agent, Destination, Identity, Node, Pod, Profile, Published, Report, Stage},
};
use berth_profile::Policy;
use jiff::Timestamp;

/// One kind of object, in each state that it has been in.
pub struct History<T>(Vec<Rc<BTreeMap<String, T>>>);

impl<T> Default for History<T> {
    fn default() -> Self {
        Self(vec![Rc::default()])
    }
}

impl<T: Clone> History<T> {
    pub fn now(&self) -> &BTreeMap<String, T> {
        self.at(self.end())
    }

    pub fn at(&self, position: usize) -> &BTreeMap<String, T> {
        &self.0[position]
    }

    pub fn end(&self) -> usize {
        self.0.len() - 1
    }

    pub fn set(&mut self, key: &str, object: Option<T>) {
        let mut next = self.now().clone();
        match object {
            Some(object) => next.insert(key.into(), object),
            None => next.remove(key),
        };
        self.0.push(Rc::new(next));
    }
}

/// How far each of a replica's five watches has come.
pub type Positions = [usize; 5];

#[derive(Default)]
pub struct Store {
    pub profiles: History<Profile>,
    pub resolved: History<ResolvedProfile>,
    pub nodes: History<Node>,
    pub reports: History<Report>,
    pub pods: History<Pod>,
    revision: u64,
}

pub fn anywhere() -> Destination {
    Destination::from(&berth_api::pod::Pod::default())
}

fn published(resolved: &ResolvedProfile) -> Published {
    Published::read(resolved, &Policy::default())
}

impl Store {
    pub fn revise(&mut self) -> String {
        self.revision += 1;
        self.revision.to_string()
    }

    pub fn identity(&mut self, key: &str, created: Timestamp) -> Identity {
        let version = self.revise();
        Identity {
            key: key.into(),
            uid: format!("uid-{version}"),
            version,
            created,
        }
    }

    pub fn end(&self) -> Positions {
        [
            self.profiles.end(),
            self.resolved.end(),
            self.nodes.end(),
            self.reports.end(),
            self.pods.end(),
        ]
    }

    pub fn world(&self, [profiles, resolved, nodes, reports, pods]: Positions) -> World {
        World {
            // A node that the maximum hold opens is a stated exception to the order.
            settings: Settings {
                max_hold: None,
                ..Settings::default()
            },
            catalog: Catalog::new(
                Policy::default(),
                self.profiles.at(profiles).values().cloned(),
            ),
            published: self
                .resolved
                .at(resolved)
                .iter()
                .map(|(key, one)| (key.clone(), published(one)))
                .collect(),
            nodes: self.nodes.at(nodes).clone(),
            reports: self.reports.at(reports).clone(),
            pods: self.pods.at(pods).clone(),
            agent: Some(Agent {
                created: Timestamp::UNIX_EPOCH,
                placement: Placement::default(),
            }),
            ..World::default()
        }
    }

    pub fn confirms(&self, check: &Check) -> bool {
        match check {
            Check::None => true,
            Check::Unedited(stamps) => stamps.iter().all(|(name, edit)| {
                self.profiles.now().get(name).map(|profile| profile.edit) == *edit
            }),
            Check::Standing(stamps) => {
                let is_deleted = |name| {
                    self.profiles
                        .now()
                        .get(name)
                        .is_some_and(|profile: &Profile| profile.deleted.is_some())
                };
                self.confirms(&Check::Unedited(stamps.clone()))
                    && !stamps.iter().any(|(name, _)| is_deleted(name))
            }
            Check::Unused { files, by_gated } => !self.pods.now().values().any(|pod| {
                (*by_gated || !matches!(pod.stage, Stage::Gated(_)))
                    && pod.uses.iter().any(|file| files.contains(file))
            }),
        }
    }

    /// Stores a profile, or lets it go if nothing holds it any more.
    pub fn put_profile(&mut self, mut profile: Profile) {
        profile.id.version = self.revise();
        let key = profile.id.key.clone();
        self.profiles.set(
            &key,
            Some(profile).filter(|profile| profile.deleted.is_none() || profile.is_protected()),
        );
    }

    pub fn put_node(&mut self, mut node: Node) {
        node.id.version = self.revise();
        self.nodes.set(&node.id.key.clone(), Some(node));
    }

    pub fn apply(&mut self, effect: &Effect, check_version: bool) -> Outcome {
        self.try_apply(effect, check_version)
            .map_or(Outcome::Stale, |()| Outcome::Done)
    }

    fn try_apply(
        &mut self,
        Effect { target, write, .. }: &Effect,
        check_version: bool,
    ) -> Option<()> {
        let key = &target.key;
        let is_seen = |version: &str| !check_version || version == target.version;
        let profile = self
            .profiles
            .now()
            .get(key)
            .filter(|profile| is_seen(&profile.id.version))
            .cloned();
        let resolved = self
            .resolved
            .now()
            .get(key)
            .map(|stored| published(stored).id.version)
            .unwrap_or_default();
        match write {
            Write::Publish(object) => {
                is_seen(&resolved).then_some(())?;
                let mut object = object.as_ref().clone();
                object.metadata.resource_version = Some(self.revise());
                self.resolved.set(key, Some(object));
            }
            Write::Withdraw => is_seen(&resolved).then(|| self.resolved.set(key, None))?,
            Write::Finalizers(finalizers) | Write::Release(finalizers) => {
                self.put_profile(Profile {
                    finalizers: finalizers.clone(),
                    ..profile?
                });
            }
            Write::Status(status) => self.put_profile(Profile {
                status: status.as_ref().clone(),
                ..profile?
            }),
            Write::Node { taints, hold, .. } => {
                let node = self
                    .nodes
                    .now()
                    .get(key)
                    .filter(|node| is_seen(&node.id.version))?
                    .clone();
                self.put_node(Node {
                    taints: taints.clone(),
                    hold: hold.clone(),
                    ..node
                });
            }
            Write::Ungate => {
                let mut pod = self
                    .pods
                    .now()
                    .get(key)
                    .filter(|pod| pod.id.uid == target.uid)?
                    .clone();
                if let Stage::Gated(to) = pod.stage {
                    (pod.stage, pod.id.version) = (Stage::Unscheduled(to), self.revise());
                    self.pods.set(key, Some(pod));
                }
            }
            Write::Tell => {}
            other => panic!("the model has no rules, so it cannot cause {other:?}"),
        }
        Some(())
    }
}
