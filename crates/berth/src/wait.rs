//! `berth wait`

use std::time::Duration;

use anyhow::{bail, ensure};
use berth_api::{names, pod::Pod};
use berth_controller::canary::dry_run;
use berth_shape::canary;
use kube::Client;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::args;

/// Each call may reach another replica.
const IN_A_ROW: u32 = 5;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    connection: args::Connection,
    #[command(flatten)]
    install: args::Namespace,
    /// When to give up
    #[arg(long, default_value = "4m", value_parser = args::duration)]
    timeout: Duration,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (client, namespace) = (args.connection.client().await?, &args.install.namespace);
    let deadline = Instant::now() + args.timeout;
    let (mut passed, mut last_problem) = (0, String::new());
    while passed < IN_A_ROW {
        let Err(error) = canary(&client, namespace).await else {
            passed += 1;
            continue;
        };
        let problem = error.to_string();
        if Instant::now() >= deadline {
            bail!(
                "admission does not work after {:?}: {problem}. Look at `kubectl -n {namespace} logs deployment/{}`, \
                 and check that the API server can reach its pods",
                args.timeout,
                names::CONTROLLER
            );
        }
        if problem != last_problem {
            eprintln!("waiting: {problem}");
        }
        (passed, last_problem) = (0, problem);
        sleep(Duration::from_millis(250)).await;
    }
    println!("Admission works.");
    Ok(())
}

/// Creates, as a dry run, a pod whose profile does not exist. It must come back with the gate.
async fn canary(client: &Client, namespace: &str) -> anyhow::Result<()> {
    let mut pod = canary::plain();
    pod["spec"]["securityContext"]["seccompProfile"] =
        json!({"type": "Localhost", "localhostProfile": "operator/canary.berth.invalid.json"});
    let admitted: Pod = serde_json::from_value(dry_run(client, namespace, &pod).await?)?;
    ensure!(admitted.spec.is_gated(), "the canary pod came back without the gate {}", names::GATE);
    Ok(())
}
