//! Thousands of agents in one process, for benchmarks.
//!
//! Each runs the real loop and writes its own report. They share one watch of each collection, write no files, and take
//! turns, because one machine has neither the sockets nor the disk for so many.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc};

use berth_runtime::feed::{self, News};
use futures::future::select_all;
use kube::Client;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::Semaphore;

use crate::{
    Agent, Options,
    folder::{Alarm, Folder},
    view::{Local, Profiles, Source, View},
};

/// What the simulated agents of one process share.
pub struct Simulation {
    profiles: Arc<Profiles>,
    nodes: Mutex<Nodes>,
    turns: Arc<Semaphore>,
}

#[derive(Default)]
struct Nodes {
    by_name: BTreeMap<String, Arc<Local>>,
    /// How far each watch is, so that a node that appears later can be told.
    phases: BTreeMap<Source, Phase>,
}

#[derive(Clone, Copy)]
enum Phase {
    Listing,
    Current,
    Lost,
}

impl Simulation {
    /// At most this many agents are at work at once.
    pub fn new(at_once: usize) -> Self {
        Self {
            profiles: Arc::default(),
            nodes: Mutex::default(),
            turns: Arc::new(Semaphore::new(at_once)),
        }
    }

    /// Runs the shared watches.
    pub async fn follow(&self, client: &Client) -> Infallible {
        let collection = Profiles::collection();
        let profiles = feed::follow(client, &collection, |news| {
            self.profiles.hear(&news);
            // Nobody needs the text.
            if matches!(news, News::Reached(_)) {
                self.profiles.take();
            }
        });
        let others = Source::ALL.map(|source| {
            Box::pin(async move {
                let on = |news: News<'_>| self.nodes.lock().hear(source, &news);
                feed::follow(client, &source.of_cluster(), on).await
            })
        });
        tokio::select! {
            never = profiles => never,
            (never, ..) = select_all(others) => never,
        }
    }

    /// Runs one agent, which uses `client` only to write its report.
    pub async fn run_agent(&self, client: Client, options: Options) -> anyhow::Result<()> {
        let local = self.nodes.lock().local(&options.node);
        let view = View::new(self.profiles.clone(), local);
        let mut agent = Agent::new(&client, &options, Folder::imagined(), Arc::default());
        agent.turns = Some(self.turns.clone());
        agent.run(view, Alarm::default()).await
    }
}

impl Nodes {
    fn local(&mut self, node: &str) -> Arc<Local> {
        let local = self.by_name.entry(node.into()).or_insert_with(|| {
            let local = Local::default();
            for (&source, phase) in &self.phases {
                let story: &[News<'_>] = match phase {
                    Phase::Listing => &[News::Listing],
                    Phase::Current => &[News::Listing, News::Listed],
                    Phase::Lost => &[News::Listing, News::Listed, News::Missing],
                };
                for news in story {
                    local.hear(source, news);
                }
            }
            Arc::new(local)
        });
        local.clone()
    }

    fn hear(&mut self, source: Source, news: &News<'_>) {
        let phase = match news {
            News::Put(json) | News::Delete(json) => {
                if let Some(node) = node_of(source, json) {
                    self.local(&node).hear(source, news);
                }
                return;
            }
            News::Reached(_) => return,
            News::Listing => Phase::Listing,
            News::Listed | News::Resumed => Phase::Current,
            News::Lost(_) | News::Missing => Phase::Lost,
        };
        self.phases.insert(source, phase);
        for local in self.by_name.values() {
            local.hear(source, news);
        }
    }
}

/// The node whose agent would have been sent this object.
fn node_of(source: Source, json: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Metadata,
        spec: Option<Spec>,
    }
    #[derive(Deserialize)]
    struct Metadata {
        name: String,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Spec {
        node_name: Option<String>,
    }
    let object: Object = serde_json::from_str(json).ok()?;
    match source {
        Source::Node | Source::Report => Some(object.metadata.name),
        Source::Pods => object.spec?.node_name,
    }
}
