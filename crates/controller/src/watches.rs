//! Keeps the world up to date.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    fmt::Debug,
    sync::atomic::Ordering,
};

use berth_api::{self as api, NodeReport, ResolvedProfile, names, seccomp::SeccompProfile};
use berth_plan::{
    Catalog, World,
    facts::{Agent, Identity, Node, Pod, Profile, Published},
};
use berth_runtime::watch::{self, Change};
use futures::{FutureExt, future::BoxFuture};
use k8s_openapi::api::apps::v1::DaemonSet;
use kube::{
    Api, Client, Resource,
    api::{ApiResource, DynamicObject},
    runtime::watcher::Config,
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use crate::state::State;

/// Profiles are read untyped: one that was stored under another schema must not stall the watch.
pub(crate) fn profiles(client: &Client) -> Api<DynamicObject> {
    Api::all_with(client.clone(), &ApiResource::erase::<SeccompProfile>(&()))
}

/// Pods, as far as they can still need a profile.
pub(crate) const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// Decoded objects are several times the size of their JSON, and a page is decoded whole.
fn paged(size: u32) -> Config {
    watch::prompt().page_size(size)
}

/// Lists everything afresh and follows it. Only the leader needs the pods.
pub(crate) async fn follow(state: &State, with_pods: bool) -> Infallible {
    let client = &state.client;
    let feed = &Feed { state, behind: Mutex::default() };
    let mut watches = vec![
        feed.profiles(),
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
            |resolved: ResolvedProfile| Some(Published::read(&resolved, &state.options.allow)),
        ),
    ];
    if with_pods {
        let config = paged(250).fields(UNFINISHED);
        watches.push(feed.map(
            "pods",
            Api::all(client.clone()),
            config,
            |world| &mut world.pods,
            |pod: api::pod::Pod| Pod::read(&pod),
        ));
    }
    futures::future::select_all(watches).await.0
}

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
    ) -> BoxFuture<'a, Infallible>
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
    ) -> BoxFuture<'a, Infallible>
    where
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
        T: Send + 'a,
    {
        let keyed = move |object: K| (Identity::key_of(object.meta()), convert(object).map(Box::new));
        self.watch(name, api, config, keyed, move |change| {
            let mut world = self.state.world.write();
            let map = field(&mut world);
            match change {
                Change::Reset(all) => *map = all.into_iter().filter_map(|(key, fact)| Some((key, *fact?))).collect(),
                Change::Put((key, Some(fact))) => drop(map.insert(key, *fact)),
                Change::Put((key, None)) | Change::Delete((key, _)) => return map.remove(&key).is_some(),
                Change::Lost => {}
            }
            true
        })
    }

    fn profiles(&self) -> BoxFuture<'_, Infallible> {
        let read = |object: DynamicObject| Profile::read(&object.metadata, &object.data);
        self.watch("profiles", profiles(&self.state.client), paged(50), read, |change| {
            match change {
                Change::Reset(all) => {
                    let catalog = Catalog::new(self.state.options.allow.clone(), all);
                    self.state.world.write().catalog = catalog;
                }
                Change::Put(profile) => self.state.world.write().catalog.put(profile),
                Change::Delete(profile) => self.state.world.write().catalog.remove(&profile.id.key),
                Change::Lost => {}
            }
            true
        })
    }

    /// The DaemonSet itself says which nodes get an agent, however it was configured or patched.
    fn agent(&self) -> BoxFuture<'_, Infallible> {
        let api = Api::<DaemonSet>::namespaced(self.state.client.clone(), &self.state.options.namespace);
        let read = |set: DaemonSet| {
            let template = serde_json::to_value(set.spec?.template.spec?).ok()?;
            let placement = serde_json::from_value::<api::pod::PodSpec>(template).ok()?.placement();
            Some(Agent { created: Identity::from(&set.metadata).created, placement })
        };
        self.watch("agent", api, watch::named(watch::prompt(), names::AGENT), read, |change| {
            match change {
                Change::Reset(mut all) => self.state.world.write().agent = all.pop().flatten(),
                Change::Put(agent) => self.state.world.write().agent = agent,
                Change::Delete(_) => self.state.world.write().agent = None,
                Change::Lost => {}
            }
            true
        })
    }
}
