//! Writing traces to the API server.

use berth_api::{
    names,
    recording::{Trace, TraceSpec},
};
use kube::{
    Client, Error, Resource,
    api::{GetParams, Patch, PatchParams},
    core::Request,
};
use serde::Deserialize;

/// Only the spec is read, which is the agent's own. Nothing that others write can make it unreadable.
#[derive(Deserialize)]
struct Stored {
    spec: TraceSpec,
}

/// Writes a trace, and gives what is stored now. One that an earlier run wrote is read first, to be added to.
pub(super) async fn trace(
    client: &Client,
    name: &str,
    spec: TraceSpec,
    is_known: bool,
) -> kube::Result<TraceSpec> {
    let traces = Request::new(Trace::url_path(&(), None));
    if !is_known {
        let get = traces.get(name, &GetParams::default());
        match client.request(get.map_err(Error::BuildRequest)?).await {
            Ok(Stored { spec: earlier }) => return Ok(earlier),
            Err(Error::Api(status)) if status.is_not_found() => {}
            Err(error) => return Err(error),
        }
    }
    let params = PatchParams::apply(names::AGENT).force();
    let apply = traces.patch(name, &params, &Patch::Apply(Trace::new(name, spec)));
    let stored: Stored = client.request(apply.map_err(Error::BuildRequest)?).await?;
    Ok(stored.spec)
}
