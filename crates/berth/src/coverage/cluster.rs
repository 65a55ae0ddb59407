//! Reading a view from the API server. The small kinds are listed while the pods are, so they add little to the wait.

use std::{
    sync::{Mutex, MutexGuard, PoisonError, mpsc},
    time::Duration,
};

use anyhow::bail;
use berth_api::{Kind, names};
use berth_index::Source;
use berth_runtime::{
    RequestError,
    feed::{self, Collection},
    within,
};
use futures::future::{try_join, try_join_all};
use kube::Client;
use tokio::task::spawn_blocking;

use super::view::{Pods, View, Wanted};
use crate::objects::{self, Objects};

const TIMEOUT: Duration = Duration::from_mins(1);
/// The most pods that are held whole, which is the largest page.
const PODS_IN_WAITING: usize = 500;

pub async fn read(client: &Client, wanted: Wanted) -> anyhow::Result<View> {
    let namespace = wanted.namespace.clone();
    let pods = read_pods(client, namespace.as_deref());
    let (pods, mut view) = try_join(pods, read_all_else(client, wanted)).await?;
    view.pods = pods;
    Ok(view)
}

async fn read_pods(client: &Client, namespace: Option<&str>) -> anyhow::Result<Pods> {
    let collection = Collection {
        fields: Source::Pods.fields(),
        ..Collection::at(Source::Pods.path(namespace.unwrap_or_default()))
    };
    // Another thread decodes a page while the API server prepares the next.
    let (sender, receiver) = mpsc::sync_channel::<String>(PODS_IN_WAITING);
    let decoded = spawn_blocking(move || {
        let mut pods = Pods::default();
        for json in receiver {
            pods.add(&json);
        }
        pods
    });
    let pass_on = move |json: &str| drop(sender.send(json.into()));
    match feed::list(client, &collection, pass_on).await {
        Ok(_) => Ok(decoded.await?),
        Err(error) if code(&error) == Some(403) => match namespace {
            Some(namespace) => {
                bail!("you may not list the pods of {namespace}; name another namespace with -n")
            }
            None => bail!("you may not list the pods of all namespaces; name one with -n"),
        },
        Err(error) => bail!("cannot list the pods: {error}"),
    }
}

async fn read_all_else(client: &Client, wanted: Wanted) -> anyhow::Result<View> {
    let (namespace, sources) = (wanted.namespace.clone(), wanted.sources());
    let deployments = Objects::of(client, "apps/v1", "Deployment")
        .with_fields(&format!("metadata.name={}", names::CONTROLLER))
        .list()
        .await;
    let reader = Reader {
        client,
        namespace: namespace.as_deref(),
        view: Mutex::new(View::new(
            wanted,
            deployments.as_deref().unwrap_or_default(),
        )),
        forbidden: Mutex::default(),
    };
    match deployments {
        Ok(found) if found.is_empty() => reader.note("Berth is not installed.".into()),
        Ok(_) => {}
        Err(error) => reader.note_failure("Berth's Deployment".into(), &error)?,
    }
    try_join_all(sources.iter().map(|source| reader.read(*source))).await?;
    if reader.with_view(|view| view.wanted.statuses || view.has_edited_profile()) {
        reader.read(Source::Profiles(Kind::Seccomp)).await?;
    }
    Ok(reader.finish())
}

/// Lists that are under way at once fill one view.
struct Reader<'a> {
    client: &'a Client,
    namespace: Option<&'a str>,
    view: Mutex<View>,
    /// What the user may not read.
    forbidden: Mutex<Vec<String>>,
}

impl Reader<'_> {
    async fn read(&self, source: Source) -> anyhow::Result<()> {
        let result = match (source, self.namespace) {
            (Source::Namespaces, Some(name)) => self.get_namespace(name).await,
            (Source::Bindings | Source::Recordings, Some(name)) => self.list(source, name).await,
            _ => self.list(source, "").await,
        };
        match result {
            Err(error) if !objects::is_absent(&error) => {
                return self.note_failure(source.plural(), &error);
            }
            Err(_) if source == Source::Namespaces => {
                let name = self.namespace.unwrap_or_default();
                bail!("there is no namespace {name}; correct -n, or use -A");
            }
            // A kind that is not served has no objects.
            Err(_) | Ok(()) => self.with_view(|view| view.end_list(source)),
        }
        Ok(())
    }

    async fn list(&self, source: Source, namespace: &str) -> Result<(), RequestError> {
        let collection = Collection::at(source.path(namespace));
        let visit = |json: &str| self.with_view(|view| view.add(source, json));
        feed::list(self.client, &collection, visit).await.map(drop)
    }

    /// Whoever may read in a namespace may get that one, and may not list them.
    async fn get_namespace(&self, name: &str) -> Result<(), RequestError> {
        let request = http::Request::get(Source::Namespaces.path_of(name)).body(Vec::new());
        let request = request.map_err(kube::Error::HttpError)?;
        let json = within(TIMEOUT, self.client.request_text(request)).await?;
        self.with_view(|view| view.add(Source::Namespaces, &json));
        Ok(())
    }

    /// A refusal of one request leaves a gap. No answer, or a login that is refused, ends the command.
    fn note_failure(&self, what: String, error: &RequestError) -> anyhow::Result<()> {
        match code(error) {
            None | Some(401) => bail!("cannot read the cluster: {error}"),
            Some(403) => locked(&self.forbidden).push(what),
            Some(_) => self.note(format!("Cannot read {what}: {error}.")),
        }
        Ok(())
    }

    fn note(&self, sentence: String) {
        self.with_view(|view| view.unseen.push(sentence));
    }

    fn with_view<T>(&self, step: impl FnOnce(&mut View) -> T) -> T {
        step(&mut locked(&self.view))
    }

    fn finish(self) -> View {
        let mut forbidden = std::mem::take(&mut *locked(&self.forbidden));
        if !forbidden.is_empty() {
            forbidden.sort();
            self.note(format!("You may not read {}.", forbidden.join(", ")));
        }
        let mut view = self
            .view
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        view.finish();
        view
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn code(error: &RequestError) -> Option<u16> {
    error.status().map(|status| status.code)
}
