//! Offers one device file to the kubelet, as a number of units that all lead to it.

use std::{
    convert::Infallible,
    fs,
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::Path,
    time::Duration,
};

use anyhow::Context;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::{
    net::UnixListener,
    time::{sleep, timeout},
};
use tonic::{Request, Response, Status, transport::Server};

use self::api::{
    DeviceFile, Empty, Grant, Grants, RegisterRequest, Unit, Units,
    device_plugin_server::{DevicePlugin, DevicePluginServer},
    registration_client::RegistrationClient,
};
use super::SgxOptions;
use crate::host::POLL;

#[allow(missing_docs, clippy::pedantic, reason = "generated")]
mod api {
    tonic::include_proto!("v1beta1");
}

#[derive(Clone)]
pub(super) struct Plugin {
    pub options: SgxOptions,
    pub resource: &'static str,
    /// The device's name in `/dev`.
    pub file: &'static str,
}

/// Tells a socket from a later one at the same path.
fn identity(path: &Path) -> Option<(u64, i64, i64)> {
    fs::metadata(path)
        .ok()
        .map(|found| (found.ino(), found.mtime(), found.mtime_nsec()))
}

impl Plugin {
    pub fn is_healthy(&self) -> bool {
        fs::metadata(self.options.dev.join(self.file))
            .is_ok_and(|found| found.file_type().is_char_device())
    }

    /// A node that has never had the device is offered nothing, not even unhealthy units.
    pub async fn run(&self) -> Infallible {
        while !self.is_healthy() {
            sleep(POLL).await;
        }
        loop {
            if let Err(error) = self.serve().await {
                tracing::warn!(
                    resource = self.resource,
                    error = format!("{error:#}"),
                    "cannot offer the device"
                );
                sleep(POLL * 2).await;
            }
        }
    }

    /// Serves until the kubelet restarts. It then forgets every plugin, and removes their sockets.
    async fn serve(&self) -> anyhow::Result<()> {
        let endpoint = format!("berth-{}.sock", self.file);
        let (own, kubelet) = (
            self.options.sockets.join(&endpoint),
            self.options.sockets.join("kubelet.sock"),
        );
        fs::remove_file(&own).ok();
        let listener = UnixListener::bind(&own)
            .with_context(|| format!("cannot listen on {}", own.display()))?;
        let connections = stream::poll_fn(|context| {
            listener
                .poll_accept(context)
                .map(|accepted| Some(accepted.map(|(socket, _)| socket)))
        });
        let register = async {
            let sockets = || [identity(&own), identity(&kubelet)];
            let registered_with = sockets();
            let request = RegisterRequest {
                version: "v1beta1".into(),
                endpoint,
                resource_name: self.resource.into(),
            };
            let call = async {
                anyhow::Ok(
                    RegistrationClient::connect(format!("unix://{}", kubelet.display()))
                        .await?
                        .register(request)
                        .await?,
                )
            };
            timeout(Duration::from_secs(15), call)
                .await?
                .context("the kubelet does not accept the registration")?;
            tracing::info!(resource = self.resource, "registered");
            while sockets() == registered_with {
                sleep(POLL).await;
            }
            Ok(())
        };
        tokio::select! {
            ended = Server::builder().serve_with_incoming(DevicePluginServer::new(self.clone()), connections) => Ok(ended?),
            ended = register => ended,
        }
    }

    fn units(&self, healthy: bool) -> Units {
        let health = if healthy { "Healthy" } else { "Unhealthy" };
        let unit = |n| Unit {
            id: format!("{}-{n}", self.file.replace('_', "-")),
            health: health.into(),
        };
        Units {
            units: (0..self.options.limit).map(unit).collect(),
        }
    }
}

#[tonic::async_trait]
impl DevicePlugin for Plugin {
    type ListAndWatchStream = BoxStream<'static, Result<Units, Status>>;

    async fn get_device_plugin_options(
        &self,
        _: Request<Empty>,
    ) -> Result<Response<Empty>, Status> {
        Ok(Response::new(Empty {}))
    }

    async fn list_and_watch(
        &self,
        _: Request<Empty>,
    ) -> Result<Response<Self::ListAndWatchStream>, Status> {
        let next = |(plugin, told): (Self, Option<bool>)| async move {
            while told == Some(plugin.is_healthy()) {
                sleep(POLL).await;
            }
            let healthy = plugin.is_healthy();
            tracing::info!(resource = plugin.resource, healthy, "device health");
            Some((Ok(plugin.units(healthy)), (plugin, Some(healthy))))
        };
        Ok(Response::new(
            stream::unfold((self.clone(), None), next).boxed(),
        ))
    }

    async fn allocate(&self, request: Request<api::Request>) -> Result<Response<Grants>, Status> {
        let path = format!("/dev/{}", self.file);
        let file = DeviceFile {
            container_path: path.clone(),
            host_path: path,
            permissions: "rw".into(),
        };
        Ok(Response::new(Grants {
            containers: vec![Grant { files: vec![file] }; request.get_ref().containers.len()],
        }))
    }
}
