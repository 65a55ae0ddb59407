//! Clients of redis and nginx. The test cluster has no proxy for Services, so they pick the pods that one would.

use std::{cell::Cell, convert::Infallible, time::Duration};

use anyhow::{Context, Result, ensure};
use berth_testbed::{Cluster, objects::*, servers::Server};
use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::sleep,
};

/// The pods of an app that are Ready and stay.
pub async fn serving(cluster: &Cluster, app: &str) -> Result<Vec<Value>> {
    let mut pods = cluster.own_pods().select(&format!("app={app}")).await?;
    pods.retain(|pod| {
        condition(pod, "Ready")["status"] == "True"
            && pod["metadata"]["deletionTimestamp"].is_null()
    });
    Ok(pods)
}

async fn ask(pod: &Value, server: Server, request: &str) -> Result<String> {
    let address = pod["status"]["podIP"].as_str().context("no address")?;
    let mut stream = TcpStream::connect((address, server.port())).await?;
    stream.write_all(request.as_bytes()).await?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await?;
    Ok(answer)
}

pub async fn ask_redis(pod: &Value, command: &str) -> Result<String> {
    ask(pod, Server::Redis, &format!("{command}\r\nQUIT\r\n")).await
}

async fn request(cluster: &Cluster, server: Server, app: &str) -> Result<()> {
    let pods = serving(cluster, app).await?;
    ensure!(!pods.is_empty(), "no pod serves");
    for pod in &pods {
        let answer = match server {
            Server::Redis => ask_redis(pod, "SET word PONG\r\nGET word").await?,
            Server::Nginx => ask(pod, server, "GET / HTTP/1.0\r\n\r\n").await?,
        };
        ensure!(answer.contains("PONG"), "{} answered {answer:?}", name(pod));
    }
    Ok(())
}

/// Sends each app request after request while `work` runs. Fails with the first that fails, or gives their number.
pub async fn under_load(
    cluster: &Cluster,
    apps: &[(Server, &str)],
    work: impl Future<Output = Result<()>>,
) -> Result<usize> {
    let requests = Cell::new(0);
    let load = async {
        loop {
            for (server, app) in apps {
                let outcome = request(cluster, *server, app).await;
                outcome.with_context(|| format!("a request to {app} failed"))?;
                requests.set(requests.get() + 1);
            }
            sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        failed = load => Result::<Infallible>::map(failed, |never| match never {}),
        done = work => done.map(|()| requests.get()),
    }
}
