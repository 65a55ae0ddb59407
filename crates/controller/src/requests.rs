//! Requests to the API server, with objects as plain JSON, so that no odd field can fail one.

use axum::http::{self, header};
use berth_api::names;
use berth_reconcile::{Method, Request};
use kube::Client;
use serde_json::Value;

/// Spares the API server from sending back the whole of what was written.
const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

/// The JSON at a path, if anything is there.
pub(crate) async fn get_text(client: &Client, path: &str) -> kube::Result<Option<String>> {
    let request = http::Request::get(path).body(Vec::new());
    match client
        .request_text(request.map_err(kube::Error::HttpError)?)
        .await
    {
        Ok(json) => Ok(Some(json)),
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        Err(error) => Err(error),
    }
}

/// The same, parsed.
pub(crate) async fn get(client: &Client, path: &str) -> kube::Result<Option<Value>> {
    let text = get_text(client, path).await?;
    let parsed = text.map(|text| serde_json::from_str(&text));
    parsed.transpose().map_err(kube::Error::SerdeError)
}

/// Makes a write.
pub(crate) async fn send(client: &Client, request: &Request) -> kube::Result<()> {
    let (verb, content_type) = match request.method {
        Method::Create => (http::Method::POST, "application/json"),
        Method::Replace => (http::Method::PUT, "application/json"),
        Method::MergePatch => (http::Method::PATCH, "application/merge-patch+json"),
        Method::JsonPatch => (http::Method::PATCH, "application/json-patch+json"),
        Method::StrategicPatch => (
            http::Method::PATCH,
            "application/strategic-merge-patch+json",
        ),
        Method::Delete => (http::Method::DELETE, "application/json"),
    };
    let request = http::Request::builder()
        .method(verb)
        .uri(format!("{}?fieldManager={}", request.path, names::MANAGER))
        .header(header::CONTENT_TYPE, content_type)
        .header(header::ACCEPT, METADATA_ONLY)
        .body(request.body.to_string().into_bytes())
        .map_err(kube::Error::HttpError)?;
    client.request_text(request).await.map(drop)
}
