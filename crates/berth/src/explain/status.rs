//! `berth status`. Nodes are counted, and only the exceptions are named.

use std::{collections::BTreeMap, process::ExitCode, time::Duration};

use berth_api::{Condition, Phase, spo};
use berth_index::{Index, rules::Rule};
use berth_mutate::items;
use berth_reconcile::inspect::{self, Summary};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::{
    Finding, Format, health,
    snapshot::{Snapshot, Source},
};
use crate::{kinds, output, readiness};

const MAX_NODES: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// Show only the bindings and recordings of this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// Print again whenever something changes
    #[arg(short, long, conflicts_with = "from")]
    watch: bool,
    /// What to print; wide has every message and every node that lacks something
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(PartialEq, Serialize)]
struct Row {
    name: String,
    ready: bool,
    state: String,
    /// Nodes or pods that have it, out of those that should.
    coverage: String,
    message: String,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    profiles: Vec<Row>,
    rules: Vec<Row>,
    nodes: BTreeMap<&'static str, usize>,
    /// What each node lacks that lacks anything.
    exceptions: BTreeMap<String, Vec<String>>,
    pods_held: usize,
    pods_missed: usize,
    /// What is wrong with Berth itself.
    problems: Vec<Finding>,
}

impl Status {
    fn needs_attention(&self) -> bool {
        let mut rows = self.profiles.iter().chain(&self.rules);
        rows.any(|row| !row.ready && row.state != "Disabled")
            || !self.exceptions.is_empty()
            || self.pods_held + self.pods_missed > 0
            || !self.problems.is_empty()
    }
}

fn rule_row<T, S>(kind: &str, rule: &Rule<T, S>, coverage: String) -> Row {
    let (state, message) = rule
        .ready
        .as_ref()
        .map_or(("Pending", ""), |ready| (&ready.reason, &ready.message));
    Row {
        name: format!("{}/{}", kinds::word_for(kind), rule.id.key),
        ready: rule.is_ready(),
        state: state.into(),
        coverage,
        message: message.into(),
    }
}

fn recording_row(key: &str, recording: &Value) -> Row {
    let ready = readiness::current(recording).unwrap_or(&Value::Null);
    let pods = items(&recording["status"]["activeWorkloads"]).len();
    Row {
        name: format!("{}/{key}", kinds::word_for(spo::RECORDING)),
        ready: readiness::is_ready(recording),
        state: ready["reason"].as_str().unwrap_or("Pending").into(),
        coverage: format!("{pods} pods listed"),
        message: ready["message"].as_str().unwrap_or_default().into(),
    }
}

fn profile_rows(index: &Index) -> Vec<Row> {
    let profiles = index.catalog().entries().map(|entry| {
        let (status, (have, capable)) = (&entry.profile.status, inspect::coverage(index, entry));
        let ready = status.condition(Condition::READY);
        Row {
            name: entry.title().to_lowercase().replace(' ', "/"),
            ready: status.holds(Condition::READY)
                && ready.and_then(|ready| ready.observed_generation)
                    == Some(entry.profile.generation),
            state: format!("{:?}", status.status.unwrap_or(Phase::Pending)),
            coverage: format!("{have}/{capable} nodes"),
            message: ready.map(|ready| ready.message.clone()).unwrap_or_default(),
        }
    });
    profiles.collect()
}

fn rule_rows(snapshot: &Snapshot, namespace: Option<&str>) -> Vec<Row> {
    let index = snapshot.index();
    let sidecars = index.rules().sidecars().values().map(|sidecar| {
        let pods = sidecar.rule.status.pods;
        rule_row(
            "Sidecar",
            &sidecar.rule,
            format!(
                "{}/{} pods",
                pods.current,
                pods.current + pods.outdated + pods.missing
            ),
        )
    });
    let bindings = index
        .rules()
        .bindings()
        .values()
        .filter(|rule| namespace.is_none_or(|wanted| rule.id.namespace() == wanted));
    let bindings = bindings.map(|rule| {
        rule_row(
            "ProfileBinding",
            rule,
            format!("{} pods listed", rule.status.active_workloads.len()),
        )
    });
    let prerequisites = index.rules().prerequisites().values().map(|rule| {
        let states: Vec<_> = index
            .nodes()
            .members()
            .filter_map(|member| Some(member.node.records.get(&*rule.id.key)?.state))
            .collect();
        let met = states
            .iter()
            .filter(|state| **state == berth_api::prerequisite::Progress::Met)
            .count();
        rule_row(
            "Prerequisite",
            rule,
            format!("{met}/{} nodes", states.len()),
        )
    });
    let mut rows: Vec<Row> = sidecars.chain(bindings).chain(prerequisites).collect();
    for (key, recording) in snapshot.all(spo::RECORDING) {
        if namespace.is_none_or(|wanted| recording["metadata"]["namespace"] == wanted) {
            rows.push(recording_row(key, recording));
        }
    }
    if let Some((reason, message)) = health::why_no_rule_acts(snapshot) {
        for row in rows.iter_mut().filter(|row| row.ready) {
            row.ready = false;
            row.state = reason.into();
            row.message = message.into();
        }
    }
    rows
}

fn status(snapshot: &Snapshot, namespace: Option<&str>) -> Status {
    let (index, now) = (snapshot.index(), Timestamp::now());
    let mut summary = Summary::of(index, now);
    summary.nodes.retain(|_, count| *count > 0);
    Status {
        profiles: profile_rows(index),
        problems: health::problems(snapshot),
        rules: rule_rows(snapshot, namespace),
        nodes: summary.nodes,
        exceptions: inspect::shortfalls(index, now),
        pods_held: summary.pods_held,
        pods_missed: summary.pods_missed.values().sum(),
    }
}

fn text(status: &Status, wide: bool) -> String {
    let mut lines = Vec::new();
    let rows: Vec<&Row> = status.profiles.iter().chain(&status.rules).collect();
    let width =
        |field: fn(&Row) -> &String| rows.iter().map(|row| field(row).len()).fold(5, usize::max);
    let (names, states, coverages) = (
        width(|row| &row.name),
        width(|row| &row.state),
        width(|row| &row.coverage),
    );
    lines.extend((!rows.is_empty()).then(|| {
        format!(
            "{:names$}  READY  {:states$}  {:coverages$}  MESSAGE",
            "NAME", "STATE", "ON"
        )
    }));
    for Row {
        name,
        ready,
        state,
        coverage,
        message,
    } in rows
    {
        let (word, message) = (
            if *ready { "yes  " } else { "no   " },
            if wide || !ready { message.as_str() } else { "" },
        );
        lines.push(
            format!(
                "{name:names$}  {}  {state:states$}  {coverage:coverages$}  {message}",
                output::paint(word)
            )
            .trim_end()
            .into(),
        );
    }
    let counts: Vec<String> = status
        .nodes
        .iter()
        .map(|(state, count)| format!("{count} {state}"))
        .collect();
    lines.push(format!(
        "\nNodes: {}",
        if counts.is_empty() {
            "none".into()
        } else {
            counts.join(", ")
        }
    ));
    let shown = if wide { usize::MAX } else { MAX_NODES };
    lines.extend(
        status
            .exceptions
            .iter()
            .take(shown)
            .map(|(node, lacks)| format!("  {node}: {}", lacks.join("; "))),
    );
    lines.extend((status.exceptions.len() > shown).then(|| {
        format!(
            "  and {} more; see -o wide",
            status.exceptions.len() - shown
        )
    }));
    lines.push(format!(
        "Pods: {} held, {} missed\n",
        status.pods_held, status.pods_missed
    ));
    if !status.problems.is_empty() {
        lines.push(status.problems.iter().map(Finding::to_string).collect());
    }
    lines.join("\n").trim_start().into()
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut last = None;
    loop {
        let started = std::time::Instant::now();
        let snapshot = Snapshot::take(&args.source, false).await?;
        let status = status(&snapshot, args.namespace.as_deref());
        if last.as_ref() != Some(&status) {
            for unread in &snapshot.unread {
                eprintln!("warning: cannot read {unread}");
            }
            output::print(if last.is_none() {
                ""
            } else if args.output == Format::Yaml {
                "---\n"
            } else {
                "\n"
            })?;
            args.output
                .print(&status, || text(&status, args.output == Format::Wide))?;
        }
        if !args.watch {
            return Ok(output::attention(status.needs_attention()));
        }
        last = Some(status);
        // Each round lists the cluster, so a large one is asked less often.
        tokio::time::sleep((started.elapsed() * 5).max(Duration::from_secs(2))).await;
    }
}
