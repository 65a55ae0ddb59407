//! `berth doctor`

mod autoscalers;
mod certificates;
mod leftovers;
mod objects;

use std::process::ExitCode;

use super::{
    Finding, Format,
    health::{self, CONFIGURATIONS},
    report,
    snapshot::{Snapshot, Source},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// What to print
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let snapshot = Snapshot::take(&args.source, true).await?;
    let mut findings = health::problems(&snapshot);
    findings.extend(certificates::check(&snapshot));
    if args.source.from.is_none() && admission_should_work(&snapshot) {
        let proved = crate::wait::admission(
            &args.source.connection.client().await?,
            snapshot.namespace(),
        )
        .await;
        let next = "Check that the API server can reach the controller's pods, and that you may create pods in Berth's namespace.";
        findings.extend(proved.err().map(|error| {
            Finding::new(
                "error",
                "Admission",
                format!("The canary pod failed: {error:#}"),
                next,
            )
        }));
    }
    findings.extend(objects::check(&snapshot));
    findings.extend(autoscalers::check(&snapshot));
    findings.extend(leftovers::check(&snapshot));
    findings.extend(kinds_not_in_the_file(&snapshot));
    findings.extend(
        snapshot
            .unread
            .iter()
            .map(|unread| Finding::new("warning", "Not checked", unread, "")),
    );
    if findings.is_empty() {
        findings.push(Finding::new(
            "ok",
            "Berth",
            "Webhooks, certificates, nodes, profiles, rules, pods and autoscalers show no problem.",
            "",
        ));
    }
    report(&findings, args.output)
}

/// If not, a canary would only repeat what another finding says.
fn admission_should_work(snapshot: &Snapshot) -> bool {
    health::controller(snapshot).is_none()
        && health::missing_webhooks(snapshot).is_empty()
        && certificates::check(snapshot).is_empty()
}

/// Without these, nothing says that Berth is installed at all.
fn kinds_not_in_the_file(snapshot: &Snapshot) -> Option<Finding> {
    let mut absent = vec!["Deployment"];
    absent.extend(CONFIGURATIONS);
    absent.retain(|kind| !snapshot.has_all(kind));
    if !snapshot.is_from_file || absent.is_empty() {
        return None;
    }
    Some(Finding::new(
        "warning",
        "Not checked",
        format!("The file holds no {}.", absent.join(", ")),
        "Save those in it too. If the cluster has none, install Berth.",
    ))
}
