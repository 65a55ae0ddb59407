//! The feed, against a server in this process that answers as each test tells it to.

#![allow(clippy::unwrap_used)]

use std::{convert::Infallible, time::Duration};

use axum::{
    Router,
    body::Body,
    http::{Response, Uri},
};
use berth_runtime::feed::{self, Collection, News, Pace};
use kube::Client;
use serde_json::{Value, json};
use tokio::sync::{
    mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    oneshot,
};

const PATIENCE: Duration = Duration::from_secs(30);

/// A request that waits for its answer.
struct Call {
    query: String,
    reply: oneshot::Sender<Response<Body>>,
}

/// The body of an answer. Dropping it ends the answer.
struct Answer(UnboundedSender<String>);

impl Call {
    fn answer(self, code: u16) -> Answer {
        let (sender, mut chunks) = unbounded_channel::<String>();
        let chunks = futures::stream::poll_fn(move |context| {
            let chunk = chunks.poll_recv(context);
            chunk.map(|chunk| chunk.map(Ok::<_, Infallible>))
        });
        let response = Response::builder().status(code);
        let response = response.body(Body::from_stream(chunks)).unwrap();
        self.reply.send(response).unwrap();
        Answer(sender)
    }

    fn page(self, revision: u64, items: &[Value], token: &str) {
        let metadata = json!({"resourceVersion": revision.to_string(), "continue": token});
        let list = json!({"items": items, "metadata": metadata});
        self.answer(200).text(&list.to_string());
    }
}

impl Answer {
    fn text(&self, text: &str) {
        self.0.send(text.into()).unwrap();
    }

    fn event(&self, kind: &str, object: &Value) {
        self.text(&format!("{}\n", json!({"type": kind, "object": object})));
    }
}

fn object(name: &str, revision: u64) -> Value {
    json!({"metadata": {"name": name, "resourceVersion": revision.to_string()}})
}

struct Scene {
    calls: UnboundedReceiver<Call>,
    news: UnboundedReceiver<String>,
}

impl Scene {
    fn start(pace: Pace) -> Self {
        let (call_sender, calls) = unbounded_channel();
        let server = Router::new().fallback(async move |uri: Uri| {
            let (reply, response) = oneshot::channel();
            let query = format!("{}&", uri.query().unwrap());
            call_sender.send(Call { query, reply }).unwrap();
            response.await.unwrap_or_default()
        });
        let (news_sender, news) = unbounded_channel();
        tokio::spawn(async move {
            let client = Client::new(server, "default");
            let pods = Collection::at("/api/v1/pods").with_labels("app");
            let on = move |news: News<'_>| drop(news_sender.send(describe(&news)));
            feed::follow_at(pace, &client, &pods, on).await
        });
        Self { calls, news }
    }

    /// A feed that listed at revision 10, then heard of `b` at 12 and of a bookmark at 20.
    async fn watching(pace: Pace) -> (Self, Answer) {
        let mut scene = Self::start(pace);
        scene.list().await.page(10, &[object("a", 5)], "");
        let watch = scene.watch(10).await;
        watch.event("ADDED", &object("b", 12));
        watch.event("BOOKMARK", &object("", 20));
        scene.hears("Listing, Put a, Listed, Reached(10)").await;
        scene.hears("Put b, Reached(12), Reached(20)").await;
        (scene, watch)
    }

    /// That feed after its watch broke, and after it read the store's revision.
    async fn broken(revision: u64) -> Self {
        let (mut scene, watch) = Self::watching(Pace::PROMPT).await;
        drop(watch);
        scene.hears("Lost").await;
        scene.call("limit=1&").await.page(revision, &[], "");
        scene
    }

    async fn call(&mut self, part: &str) -> Call {
        let call = tokio::time::timeout(PATIENCE, self.calls.recv()).await;
        let call = call.unwrap().unwrap();
        assert!(call.query.contains(part), "{} lacks {part}", call.query);
        call
    }

    async fn list(&mut self) -> Call {
        self.call("labelSelector=app&limit=50&").await
    }

    async fn watch(&mut self, after: u64) -> Answer {
        let call = self.call(&format!("resourceVersion={after}&")).await;
        assert!(call.query.contains("watch=true") && call.query.contains("labelSelector=app"));
        call.answer(200)
    }

    async fn hears(&mut self, expected: &str) {
        for expected in expected.split(", ") {
            let news = tokio::time::timeout(PATIENCE, self.news.recv()).await;
            assert_eq!(news.unwrap().unwrap(), expected);
        }
    }

    async fn lists_again(&mut self) {
        self.list().await.page(30, &[object("z", 7)], "");
        self.hears("Listing, Put z, Listed, Reached(30)").await;
    }
}

fn describe(news: &News<'_>) -> String {
    let name = |json| {
        let object: Value = serde_json::from_str(json).unwrap_or_default();
        object["metadata"]["name"]
            .as_str()
            .unwrap_or("?")
            .to_owned()
    };
    match news {
        News::Put(json) => format!("Put {}", name(json)),
        News::Delete(json) => format!("Delete {}", name(json)),
        News::Lost(_) => "Lost".into(),
        other => format!("{other:?}"),
    }
}

#[tokio::test]
async fn a_broken_watch_resumes_when_its_last_event_is_replayed() {
    let mut scene = Scene::broken(25).await;
    let watch = scene.watch(11).await;
    watch.event("ADDED", &object("b", 12));
    watch.event("DELETED", &object("a", 22));
    scene.hears("Resumed, Delete a, Reached(22)").await;
}

#[tokio::test]
async fn a_revision_that_went_back_means_a_new_list() {
    Scene::broken(19).await.lists_again().await;
}

#[tokio::test]
async fn a_restored_store_that_passed_the_old_position_means_a_new_list() {
    let mut scene = Scene::broken(25).await;
    let watch = scene.watch(11).await;
    watch.event("ADDED", &object("other", 12));
    scene.lists_again().await;
}

#[tokio::test]
async fn a_last_event_that_is_not_replayed_means_a_new_list() {
    let mut scene = Scene::broken(25).await;
    let _silent = scene.watch(11).await;
    scene.lists_again().await;
}

#[tokio::test]
async fn a_new_event_before_the_old_position_means_a_new_list() {
    let mut scene = Scene::broken(25).await;
    let watch = scene.watch(11).await;
    watch.event("ADDED", &object("b", 12));
    watch.event("ADDED", &object("c", 15));
    scene.hears("Resumed, Lost").await;
    scene.lists_again().await;
}

#[tokio::test]
async fn an_expired_position_means_a_new_list() {
    let (mut scene, watch) = Scene::watching(Pace::PROMPT).await;
    watch.event("ERROR", &json!({"kind": "Status", "code": 410}));
    scene.hears("Lost").await;
    scene.lists_again().await;
}

#[tokio::test]
async fn a_watch_that_ends_on_time_is_renewed_and_a_silent_one_is_lost() {
    let pace = Pace {
        watch: Duration::from_secs(1),
        grace: Duration::from_secs(3),
        ..Pace::PROMPT
    };
    let (mut scene, watch) = Scene::watching(pace).await;
    tokio::time::sleep(pace.watch).await;
    drop(watch);
    let watch = scene.watch(20).await;
    watch.event("MODIFIED", &object("a", 21));
    scene.hears("Put a, Reached(21), Lost").await;
}

#[tokio::test]
async fn a_missing_collection_is_asked_for_again() {
    let mut scene = Scene::start(Pace::PROMPT);
    scene.list().await.answer(404).text("404 page not found");
    scene.hears("Missing").await;
    scene.lists_again().await;
}

#[tokio::test]
async fn objects_are_passed_on_before_their_page_ends_and_a_cut_page_is_no_list() {
    let mut scene = Scene::start(Pace::PROMPT);
    let page = scene.list().await.answer(200);
    page.text(r#"{"metadata":{"resourceVersion":"9"},"items":["#);
    page.text(&object("a", 5).to_string());
    scene.hears("Listing, Put a").await;
    drop(page);
    scene.hears("Lost").await;
    scene.lists_again().await;
}

#[tokio::test]
async fn pages_shrink_for_heavy_objects_and_grow_for_light_ones() {
    let mut scene = Scene::start(Pace::PROMPT);
    let mut heavy = object("heavy", 1);
    heavy["ballast"] = "x".repeat(1_000_000).into();
    scene.list().await.page(10, &[heavy], "one");
    let call = scene.call("limit=8&continue=one").await;
    call.page(10, &[object("light", 2)], "two");
    scene.call("limit=500&continue=two").await.page(10, &[], "");
    scene.hears("Listing, Put heavy, Put light, Listed").await;
}

#[tokio::test]
async fn an_object_that_no_decoder_takes_breaks_nothing() {
    let (mut scene, watch) = Scene::watching(Pace::PROMPT).await;
    let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
    let odd = format!(r#"{{"a":{deep},"b":1e999,"metadata":{{"resourceVersion":"21"}}}}"#);
    watch.text(&format!("{{\"type\":\"ADDED\",\"object\":{odd}}}\n"));
    watch.event("ADDED", &object("c", 22));
    scene.hears("Put ?, Reached(21), Put c").await;
}
