//! The leader's counts of what containers run under, which are those of `berth coverage -A`.
//!
//! They are worked out in the background, a few pods at a time, so a scrape costs nothing and no lock is held for long.

use std::{collections::BTreeSet, convert::Infallible, time::Duration};

use berth_api::{Digest, Kind, Module, ResolvedProfileSpec};
use berth_coverage::{Answer, Confinement, Contents, Counts, Inspection, Inspector, Tally, Unused};
use berth_index::{Index, Name, Source};
use berth_profile::seccomp::{Call, NAMED_RULES};
use berth_runtime::feed;
use jiff::Timestamp;
use prometheus_client::{
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};
use serde::Deserialize;
use tokio::{
    task::{spawn_blocking, yield_now},
    time::{Instant, sleep},
};

use crate::{
    metrics::{Labels, add, count},
    replica::Replica,
    watches,
};

/// How long the index is locked at a time.
const SLICE: Duration = Duration::from_millis(2);
/// The least time between two counts.
const REST: Duration = Duration::from_secs(3);
/// The rest is at least this many times as long as the count was, which bounds its share of a core.
const REST_PER_WORK: u32 = 50;
/// How soon the watches are looked at again while one is behind.
const RETRY: Duration = Duration::from_millis(250);
/// The most text of profiles that is held at once. What does not fit is read for the next count.
const MAX_TEXT_BYTES: usize = 8 << 20;

/// Only a leader whose watches are current has these series. A zero from any other replica would read as good news.
pub(crate) struct Gauges {
    containers: Family<Labels<2>, Gauge>,
    allowing: Family<Labels<3>, Gauge>,
    audited: Family<Labels<1>, Gauge>,
    versions: Family<Labels<2>, Gauge>,
    unused: Family<Labels<1>, Gauge>,
}

impl Gauges {
    pub fn register(registry: &mut Registry) -> Self {
        Self {
            containers: add(
                registry,
                "containers",
                "Containers of live pods by what they run under, on the leader",
            ),
            allowing: add(
                registry,
                "containers_allowed",
                "Containers that can break a named rule, or of which that cannot be told, on the leader",
            ),
            audited: add(
                registry,
                "containers_audited",
                "Containers whose seccomp profile is only audited, on the leader",
            ),
            versions: add(
                registry,
                "containers_by_version",
                "Running containers by whether they have the present version of their seccomp profile, on the leader",
            ),
            unused: add(
                registry,
                "unused",
                "Profiles and rules that match no live pod, on the leader",
            ),
        }
    }

    pub fn clear(&self) {
        self.containers.clear();
        self.allowing.clear();
        self.audited.clear();
        self.versions.clear();
        self.unused.clear();
    }

    fn set(&self, calls: &[Call], tally: &Tally, unused: &[Unused]) {
        self.set_scope("ruled", calls, &tally.ruled);
        self.set_scope("exempt", calls, &tally.exempt);
        for kind in Unused::kinds() {
            let of_kind = unused.iter().filter(|one| one.kind == kind).count();
            let labels = [("kind", kind.into())];
            self.unused.get_or_create(&labels).set(count(of_kind));
        }
    }

    fn set_scope(&self, scope: &str, calls: &[Call], counts: &Counts) {
        for (state, containers) in [
            (Confinement::Confined, counts.confined),
            (Confinement::Unconfined, counts.unconfined),
            (Confinement::Unknown, counts.unknown),
        ] {
            let labels = [("scope", scope.into()), ("state", state.word().into())];
            self.containers
                .get_or_create(&labels)
                .set(count(containers));
        }
        let labels = [("scope", scope.into())];
        self.audited
            .get_or_create(&labels)
            .set(count(counts.audited));
        for (version, containers) in [
            ("current", counts.versions.current),
            ("outdated", counts.versions.outdated),
            ("unknown", counts.versions.unknown),
        ] {
            let labels = [("scope", scope.into()), ("version", version.into())];
            self.versions.get_or_create(&labels).set(count(containers));
        }
        for (call, allowing) in calls.iter().zip(&counts.allowing) {
            for (answer, containers) in [
                (Answer::Yes, allowing.yes),
                (Answer::Unknown, allowing.unknown),
            ] {
                let labels = [
                    ("scope", scope.into()),
                    ("rule", call.to_string()),
                    ("answer", answer.word().into()),
                ];
                self.allowing.get_or_create(&labels).set(count(containers));
            }
        }
    }
}

/// Keeps the gauges up to date, while this replica leads.
pub(crate) async fn count_for_ever(replica: &Replica) -> Infallible {
    let gauges = &replica.metrics.coverage;
    let mut known: Option<Contents> = None;
    loop {
        if !has_current_view(&replica.index.read()) {
            gauges.clear();
            sleep(RETRY).await;
            continue;
        }
        let mut work = Duration::ZERO;
        known = learn(replica, known).await;
        if let Some(contents) = &known {
            let (tally, unused) = count_all(replica, contents, &mut work).await;
            gauges.set(contents.calls(), &tally, &unused);
        }
        sleep(REST.max(work * REST_PER_WORK)).await;
    }
}

fn has_current_view(index: &Index) -> bool {
    let others = [
        Source::Pods,
        Source::Published,
        Source::Nodes,
        Source::Reports,
        Source::Namespaces,
        Source::Policies,
        Source::Bindings,
        Source::Recordings,
        Source::Sidecars,
    ];
    let mut sources = Kind::ALL.map(Source::Profiles).into_iter().chain(others);
    sources.all(|source| index.watches().is_known(source))
}

/// Brings `known` up to the files that pods use. Reading a filter can take a while, so another thread does it.
async fn learn(replica: &Replica, mut known: Option<Contents>) -> Option<Contents> {
    let wanted = unknown_versions(&replica.index.read(), known.as_mut());
    if known.is_some() && wanted.is_empty() {
        return known;
    }
    let texts = fetch(replica, wanted).await;
    let read = move || {
        let rules = NAMED_RULES.iter();
        let calls = rules.filter_map(|rule| Call::parse(rule.name).ok());
        let mut contents = known.unwrap_or_else(|| Contents::new(calls.collect()));
        for (module, text) in texts {
            contents.learn(module, &text);
        }
        contents
    };
    spawn_blocking(read).await.ok()
}

/// The digests of the texts that pods use and that `known` lacks. It forgets those that are no longer published.
fn unknown_versions(index: &Index, mut known: Option<&mut Contents>) -> BTreeSet<Digest> {
    if let Some(known) = &mut known {
        known.keep_only(index.published());
    }
    let mut wanted = BTreeSet::new();
    for version in index.published().all() {
        let mut users = index.pods().usage().pods(&version.file, Timestamp::MIN);
        let is_known = known.as_ref().is_some_and(|known| known.knows(version));
        if !is_known && users.next().is_some() {
            wanted.insert(version.content_digest);
        }
    }
    wanted
}

/// The index keeps no text. Containers under one that cannot be fetched count as unknown.
async fn fetch(replica: &Replica, mut wanted: BTreeSet<Digest>) -> Vec<(Module, String)> {
    #[derive(Deserialize)]
    struct Stored {
        spec: ResolvedProfileSpec,
    }
    let (mut texts, mut bytes) = (Vec::new(), 0);
    if wanted.is_empty() {
        return texts;
    }
    let visit = |json: &str| {
        if bytes < MAX_TEXT_BYTES
            && let Ok(Stored { spec }) = serde_json::from_str(json)
            && let Some(module) = Module::of_word(&spec.module)
            && wanted.remove(&Digest::of([&spec.content]))
        {
            bytes += spec.content.len();
            texts.push((module, spec.content));
        }
    };
    let collection = watches::collection(replica, Source::Published);
    if let Err(error) = feed::list(&replica.client, &collection, visit).await {
        tracing::warn!(%error, "cannot read the profiles for the coverage metrics");
    }
    texts
}

/// Goes through every pod, and adds the time that it took to `work`.
async fn count_all(
    replica: &Replica,
    contents: &Contents,
    work: &mut Duration,
) -> (Tally, Vec<Unused>) {
    let mut inspector = Inspector::new(contents);
    let mut tally = Tally::new(contents.calls().len());
    let mut next = Some(Name::default());
    while let Some(from) = next {
        let began = Instant::now();
        next = count_slice(&replica.index.read(), &from, &mut inspector, &mut tally);
        *work += began.elapsed();
        yield_now().await;
    }
    let index = replica.index.read();
    for (source, key, error) in index.watches().unreadable() {
        if source == Source::Pods && index.pods().get(key).is_none() {
            let (namespace, _) = key.split_once('/').unwrap_or_default();
            tally.add(&Inspection::of_unreadable(&index, namespace, error));
        }
    }
    (tally, inspector.into_matches().unused(&index))
}

/// Counts pods for one slice of time, and gives the key of the first that is left.
fn count_slice(
    index: &Index,
    from: &Name,
    inspector: &mut Inspector<'_>,
    tally: &mut Tally,
) -> Option<Name> {
    let began = Instant::now();
    let mut pods = index.pods().starting_at(from);
    for pod in pods.by_ref() {
        tally.add(&inspector.inspect(index, pod));
        if began.elapsed() > SLICE {
            break;
        }
    }
    pods.next().map(|pod| pod.id.key.clone())
}
