//! Keeps the world up to date.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    fmt::Debug,
    sync::atomic::Ordering,
};

use berth_api::{
    self as api, Kind, NodeReport, ResolvedProfile, binding::ProfileBinding, names,
    sidecar::Sidecar, spo,
};
use berth_mutate::{binding::Binding, items, recording::Recording};
use berth_plan::{
    World,
    facts::{Agent, Identity, Node, Pod, Profile, Published},
    prerequisites::Prerequisite,
    repair::Ledger,
    rules::facts::{PullSecret, Rule, SidecarRule, Webhooks, Workload},
    rules::spo::Plain,
};
use berth_runtime::watch::{self, Change};
use futures::{FutureExt, future::BoxFuture};
use k8s_openapi::api::{
    admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
    apps::v1::DaemonSet,
    core::v1::{ConfigMap, Namespace},
    storage::v1::CSINode,
};
use kube::{
    Api, Client, Resource,
    api::{ApiResource, DynamicObject},
    core::PartialObjectMeta,
    runtime::watcher::Config,
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use crate::state::State;

/// What users write is read untyped: an object that was stored under another schema must not stall a watch.
pub fn untyped<K: Resource<DynamicType = ()>>(
    client: &Client,
    namespace: Option<&str>,
) -> Api<DynamicObject> {
    dynamic(client, namespace, &ApiResource::erase::<K>(&()))
}

pub(crate) fn dynamic(
    client: &Client,
    namespace: Option<&str>,
    kind: &ApiResource,
) -> Api<DynamicObject> {
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, kind),
        None => Api::all_with(client.clone(), kind),
    }
}

/// The profiles of one kind.
pub fn profiles(client: &Client, kind: Kind) -> Api<DynamicObject> {
    Api::all_with(client.clone(), &kind.resource())
}

pub(crate) fn webhooks(client: &Client, mutating: bool) -> Api<DynamicObject> {
    if mutating {
        untyped::<MutatingWebhookConfiguration>(client, None)
    } else {
        untyped::<ValidatingWebhookConfiguration>(client, None)
    }
}

/// Pods, as far as they can still need a profile.
pub(crate) const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// Decoded objects are several times the size of their JSON, and a page is decoded whole.
fn paged(size: u32) -> Config {
    watch::prompt().page_size(size)
}

/// Lists everything afresh and follows it. Admission needs only a part of it.
pub(crate) async fn follow(state: &State, leading: bool) -> Infallible {
    let client = &state.client;
    let feed = &Feed {
        state,
        behind: Mutex::default(),
    };
    let mut watches = vec![
        feed.agent(),
        feed.map(
            "nodes",
            Api::all(client.clone()),
            paged(200),
            |world| &mut world.nodes,
            |node: api::node::Node| Some(Node::from(&node)),
        ),
        feed.map(
            "reports",
            Api::all(client.clone()),
            paged(100),
            |world| &mut world.reports,
            |report: NodeReport| Some(report.spec.into()),
        ),
        feed.map(
            "resolved",
            Api::all(client.clone()),
            paged(100),
            |world| &mut world.published,
            |resolved: ResolvedProfile| Some(Published::read(&resolved, &state.options.policy)),
        ),
    ];
    watches.extend(Kind::ALL.map(|kind| feed.profiles(kind)));
    watches.extend(rules(feed));
    if leading {
        watches.push(feed.pods());
        watches.extend(rule_outputs(feed));
        watches.extend(evidence(feed));
    }
    futures::future::select_all(watches).await.0
}

fn rules<'a>(feed: &'a Feed<'_>) -> [Watch<'a>; 5] {
    let client = &feed.state.client;
    [
        feed.map(
            "prerequisites",
            untyped::<api::prerequisite::Prerequisite>(client, None),
            paged(50),
            |world| &mut world.prerequisites,
            |object| {
                Some(Rule::read(
                    &object.metadata,
                    &object.data,
                    Prerequisite::new,
                ))
            },
        ),
        feed.map(
            "daemonsets",
            untyped::<DaemonSet>(client, None),
            paged(50),
            |world| &mut world.daemon_sets,
            |object| placement(&object.data),
        ),
        feed.map(
            "sidecars",
            untyped::<Sidecar>(client, None),
            paged(50),
            |world| &mut world.sidecars,
            |object| Some(SidecarRule::read(&object.metadata, &object.data)),
        ),
        feed.map(
            "bindings",
            untyped::<ProfileBinding>(client, None),
            paged(250),
            |world| &mut world.bindings,
            |object| Some(Rule::read(&object.metadata, &object.data, Binding::new)),
        ),
        feed.map(
            "namespaces",
            Api::all(client.clone()),
            paged(250),
            |world| &mut world.namespaces,
            |object: PartialObjectMeta<Namespace>| Some((&object.metadata).into()),
        ),
    ]
}

/// What the leader makes from the rules.
fn rule_outputs<'a>(feed: &'a Feed<'_>) -> Vec<Watch<'a>> {
    let (client, settings) = (&feed.state.client, &feed.state.options.settings);
    let own = || watch::named(watch::prompt(), names::SIDECAR_WEBHOOKS);
    let read = |object: DynamicObject| {
        Some(Webhooks {
            id: Identity::from(&object.metadata),
            entries: items(&object.data["webhooks"]).to_vec(),
        })
    };
    let mut watches = vec![
        feed.map(
            "mutating",
            webhooks(client, true),
            own(),
            |world| &mut world.mutating,
            read,
        ),
        feed.map(
            "validating",
            webhooks(client, false),
            own(),
            |world| &mut world.validating,
            read,
        ),
    ];
    let theirs = |kind| Api::all_with(client.clone(), &spo::resource(kind));
    let plain = |object: DynamicObject| {
        Some(Plain {
            id: Identity::from(&object.metadata),
            generation: object.metadata.generation.unwrap_or_default(),
            body: object.data,
        })
    };
    watches.push(feed.map(
        "spods",
        theirs(spo::DAEMON),
        paged(50),
        |world| &mut world.daemons,
        plain,
    ));
    if settings.recording {
        let read = |object: DynamicObject| {
            Some(Rule::read(&object.metadata, &object.data, Recording::new))
        };
        watches.push(feed.map(
            "recordings",
            theirs(spo::RECORDING),
            paged(250),
            |world| &mut world.recordings,
            read,
        ));
        watches.push(feed.map(
            "traces",
            Api::all(client.clone()),
            paged(50),
            |world| &mut world.traces,
            Some,
        ));
    }
    if settings.mirror {
        watches.push(feed.map(
            "mirror",
            theirs(spo::NODE_STATUS),
            paged(500).labels(names::MIRROR_LABEL),
            |world| &mut world.node_statuses,
            plain,
        ));
    }
    if settings.supply_pull_secrets {
        let config = paged(250).fields(&format!("type={}", PullSecret::TYPE));
        watches.push(feed.map(
            "secrets",
            Api::all(client.clone()),
            config,
            |world| &mut world.secrets,
            |secret| Some(PullSecret::read(secret, &settings.namespace)),
        ));
    }
    watches
}

/// What only prerequisites and repair look at.
fn evidence<'a>(feed: &'a Feed<'_>) -> Vec<Watch<'a>> {
    let (client, settings) = (&feed.state.client, &feed.state.options.settings);
    let mut watches = vec![feed.map(
        "csinodes",
        Api::all(client.clone()),
        paged(250),
        |world| &mut world.csi_drivers,
        |node: CSINode| {
            Some(
                node.spec
                    .drivers
                    .into_iter()
                    .map(|driver| driver.name)
                    .collect(),
            )
        },
    )];
    if settings.evict {
        let (api, config) = (
            Api::namespaced(client.clone(), &settings.namespace),
            watch::named(watch::prompt(), names::LEDGER),
        );
        watches.push(feed.map(
            "ledger",
            api,
            config,
            |world| &mut world.ledger,
            |map: ConfigMap| {
                let entries = map
                    .data
                    .into_iter()
                    .flatten()
                    .filter_map(|(key, newest)| Some((key, newest.parse().ok()?)));
                Some(Ledger {
                    id: Identity::from(&map.metadata),
                    entries: entries.collect(),
                })
            },
        ));
    }
    if settings.devices.any() {
        let config = paged(250).fields("status.phase=Failed");
        watches.push(feed.map(
            "failed",
            Api::all(client.clone()),
            config,
            |world| &mut world.failed,
            |pod: api::pod::Pod| {
                Workload::read(&pod).filter(|facts| pod.has_device() && !facts.leaving)
            },
        ));
    }
    watches
}

/// Where the pods of a DaemonSet may go.
fn placement(set: &serde_json::Value) -> Option<api::pod::Placement> {
    <api::pod::PodSpec as serde::Deserialize>::deserialize(&set["spec"]["template"]["spec"])
        .ok()
        .map(|spec| spec.placement())
}

/// Stores a fact, or removes it. Says whether that made any difference.
fn store<T: PartialEq>(map: &mut BTreeMap<String, T>, key: String, fact: Option<T>) -> bool {
    match fact {
        Some(fact) if map.get(&key) == Some(&fact) => false,
        Some(fact) => {
            map.insert(key, fact);
            true
        }
        None => map.remove(&key).is_some(),
    }
}

type Watch<'a> = BoxFuture<'a, Infallible>;

struct Feed<'a> {
    state: &'a State,
    /// The watches that have not listed yet, or have broken since.
    behind: Mutex<BTreeSet<&'static str>>,
}

impl Feed<'_> {
    /// Follows one collection. `apply` says whether a change made any difference.
    fn watch<'a, K, T>(
        &'a self,
        name: &'static str,
        api: Api<K>,
        config: Config,
        convert: impl Fn(K) -> T + Send + 'a,
        apply: impl Fn(Change<T>) -> bool + Send + 'a,
    ) -> Watch<'a>
    where
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
        T: Send + 'a,
    {
        self.behind.lock().insert(name);
        self.state.current.send_replace(false);
        let on = move |change| {
            match change {
                Change::Reset(_) => self.behind.lock().remove(name),
                Change::Lost => self.behind.lock().insert(name),
                Change::Put(_) | Change::Delete(_) => false,
            };
            if apply(change) {
                let current = self.behind.lock().is_empty();
                self.state.synced.fetch_or(current, Ordering::Relaxed);
                self.state.current.send_replace(current);
            }
        };
        watch::follow(api, config, convert, on).boxed()
    }

    /// Follows a collection into one of the world's maps, leaving out objects that `convert` has no use for.
    fn map<'a, K, T>(
        &'a self,
        name: &'static str,
        api: Api<K>,
        config: Config,
        field: fn(&mut World) -> &mut BTreeMap<String, T>,
        convert: impl Fn(K) -> Option<T> + Send + 'a,
    ) -> Watch<'a>
    where
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
        T: PartialEq + Send + 'a,
    {
        let keyed = move |object: K| {
            (
                Identity::key_of(object.meta()),
                convert(object).map(Box::new),
            )
        };
        self.watch(name, api, config, keyed, move |change| {
            let mut world = self.state.world.write();
            let map = field(&mut world);
            match change {
                Change::Reset(all) => {
                    *map = all
                        .into_iter()
                        .filter_map(|(key, fact)| Some((key, *fact?)))
                        .collect();
                }
                Change::Put((key, fact)) => return store(map, key, fact.map(|fact| *fact)),
                Change::Delete((key, _)) => return store(map, key, None),
                Change::Lost => {}
            }
            true
        })
    }

    /// One watch serves both those who hold pods and those who survey them.
    fn pods(&self) -> Watch<'_> {
        let read = |pod: api::pod::Pod| {
            Box::new((
                Identity::key_of(&pod.metadata),
                Pod::read(&pod),
                Workload::read(&pod),
            ))
        };
        self.watch(
            "pods",
            Api::all(self.state.client.clone()),
            paged(250).fields(UNFINISHED),
            read,
            |change| {
                let world = &mut *self.state.world.write();
                if matches!(change, Change::Reset(_)) {
                    (world.pods, world.workloads) = Default::default();
                }
                let mut put = |(key, pod, workload): (String, _, _)| {
                    store(&mut world.pods, key.clone(), pod)
                        | store(&mut world.workloads, key, workload)
                };
                match change {
                    Change::Reset(all) => {
                        for facts in all {
                            put(*facts);
                        }
                        true
                    }
                    Change::Put(facts) => put(*facts),
                    Change::Delete(facts) => put((facts.0, None, None)),
                    Change::Lost => true,
                }
            },
        )
    }

    fn profiles(&self, kind: Kind) -> Watch<'_> {
        let read = move |object: DynamicObject| Profile::read(kind, &object.metadata, &object.data);
        self.watch(
            kind.name(),
            profiles(&self.state.client, kind),
            paged(50),
            read,
            move |change| {
                match change {
                    Change::Reset(all) => self.state.world.write().catalog.reset(kind, all),
                    Change::Put(profile) => self.state.world.write().catalog.put(profile),
                    Change::Delete(profile) => {
                        self.state.world.write().catalog.remove(&profile.id.key);
                    }
                    Change::Lost => {}
                }
                true
            },
        )
    }

    /// The DaemonSet itself says which nodes get an agent, however it was configured or patched.
    fn agent(&self) -> Watch<'_> {
        let api = untyped::<DaemonSet>(
            &self.state.client,
            Some(&self.state.options.settings.namespace),
        );
        let read = |set: DynamicObject| {
            Some(Agent {
                created: Identity::from(&set.metadata).created,
                placement: placement(&set.data)?,
            })
        };
        self.watch(
            "agent",
            api,
            watch::named(watch::prompt(), names::AGENT),
            read,
            |change| {
                match change {
                    Change::Reset(mut all) => self.state.world.write().agent = all.pop().flatten(),
                    Change::Put(agent) => self.state.world.write().agent = agent,
                    Change::Delete(_) => self.state.world.write().agent = None,
                    Change::Lost => {}
                }
                true
            },
        )
    }
}
