//! Printing a report.

use berth_api::Module;
use berth_coverage::{Age, Answer, Confinement, Counts, Mode, Role, Versions};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Format,
    cells::{self, Table},
    report::{Question, Report, Row},
};
use crate::output;

/// How many pods a row names, unless the output is wide.
const FEW_PODS: usize = 3;

pub fn print(report: &Report<'_>, format: Format) -> anyhow::Result<()> {
    match format {
        Format::Text | Format::Wide => {
            let table = table(report, format == Format::Wide);
            output::print(&table.with_closing(&closing(report)))
        }
        Format::Json => output::print(&cells::json(&document(report))?),
        Format::Csv => {
            output::print(&records(report).csv()?)?;
            eprint!("{}", cells::sentences(&closing(report)));
            Ok(())
        }
    }
}

fn table(report: &Report<'_>, is_wide: bool) -> Table {
    let mut modules = report.rows.keys().map(|row| row.line.module);
    let has_other_module = modules.any(|module| module != Module::Seccomp);
    let columns = [
        ("NAMESPACE", report.namespace.is_none()),
        ("WORKLOAD", true),
        ("CONTAINER", true),
        ("IMAGE", is_wide),
        ("MODULE", has_other_module),
        ("ALLOWED", matches!(report.question, Question::Allows(_))),
        ("VERSION", matches!(report.question, Question::Outdated)),
        ("STATE", matches!(report.question, Question::State)),
        ("PROFILE", true),
        ("MODE", report.counts().audited > 0),
        ("FROM", true),
        ("WHY", true),
        ("PODS", true),
    ];
    let mut table = Table::new(&columns);
    for (row, pods) in &report.rows {
        table.push([
            row.namespace.clone(),
            row.workload.to_string(),
            match row.role {
                Role::Main => row.container.clone(),
                role => format!("{} ({})", row.container, role.word()),
            },
            row.image.clone(),
            row.line.module.word().into(),
            row.allows.map_or("", Answer::word).into(),
            row.age.map_or("", Age::word).into(),
            row.line.confinement.word().into(),
            row.line.profile.clone(),
            row.line.mode.map_or("", Mode::word).into(),
            row.line.rule.clone(),
            row.line.reason.clone(),
            named(pods, is_wide),
        ]);
    }
    table
}

fn named(pods: &[&str], is_wide: bool) -> String {
    if is_wide || pods.len() <= FEW_PODS {
        return pods.join(",");
    }
    let more = pods.len() - FEW_PODS;
    format!("{} and {more} more", pods[..FEW_PODS].join(","))
}

/// A record for each pod, so that a spreadsheet can count and filter them.
fn records(report: &Report<'_>) -> Table {
    let columns = [
        ("namespace", true),
        ("workload", true),
        ("pod", true),
        ("container", true),
        ("role", true),
        ("image", true),
        ("module", true),
        ("state", true),
        ("allowed", matches!(report.question, Question::Allows(_))),
        ("version", matches!(report.question, Question::Outdated)),
        ("profile", true),
        ("from", true),
        ("why", true),
        ("mode", true),
    ];
    let mut table = Table::new(&columns);
    for (row, pods) in &report.rows {
        for pod in pods {
            table.push([
                row.namespace.clone(),
                row.workload.to_string(),
                (*pod).into(),
                row.container.clone(),
                row.role.word().into(),
                row.image.clone(),
                row.line.module.word().into(),
                row.line.confinement.word().into(),
                row.allows.map_or("", Answer::word).into(),
                row.age.map_or("", Age::word).into(),
                row.line.profile.clone(),
                row.line.rule.clone(),
                row.line.reason.clone(),
                row.line.mode.map_or("", Mode::word).into(),
            ]);
        }
    }
    table
}

fn summary(question: Question, counts: &Counts) -> String {
    let total = cells::counted(counts.total(), "container");
    match (question, counts.allowing.first()) {
        (Question::Allows(call), Some(allowing)) => format!(
            "{total}, of which {} can use {call}, {} cannot and {} unknown",
            allowing.yes, allowing.no, allowing.unknown
        ),
        (Question::Outdated, _) => {
            let Versions {
                current,
                outdated,
                unknown,
            } = counts.versions;
            format!(
                "{} under Berth's seccomp profiles, of which {current} current, {outdated} outdated and {unknown} unknown",
                cells::counted(current + outdated + unknown, "running container")
            )
        }
        _ => format!(
            "{total}, of which {} confined, {} unconfined and {} unknown",
            counts.confined, counts.unconfined, counts.unknown
        ),
    }
}

/// The counts, and all that the rows leave out.
fn closing(report: &Report<'_>) -> Vec<String> {
    let listed = summary(report.question, report.counts());
    let mut sentences = vec![match report.namespace {
        Some(namespace) => format!("In {namespace}: {listed}."),
        None => format!("{listed}."),
    }];
    if report.counts().audited > 0 {
        sentences.push(format!(
            "Under a profile in Audit mode, which denies only what its last enforced version did: {}.",
            cells::counted(report.counts().audited, "container")
        ));
    }
    if matches!(report.question, Question::Outdated) && !report.rows.is_empty() {
        let scope = report
            .namespace
            .map_or("-A".into(), |name| format!("-n {name}"));
        sentences.push(format!("To replace them, run: berth restart {scope}"));
    }
    if !report.left_out.is_empty() {
        let namespaces: Vec<&str> = report.left_out.iter().copied().collect();
        let namespaces = namespaces.join(" and ");
        sentences.push(format!(
            "Not listed, since no rule acts in {namespaces}: {}. Add --include-exempt to list them.",
            summary(report.question, report.left_out_counts())
        ));
    }
    if report.windows_pods() > 0 {
        let pods = cells::counted(report.windows_pods(), "pod");
        sentences.push(format!(
            "Not listed, since Windows has no such profiles: {pods}."
        ));
    }
    sentences.extend_from_slice(report.unseen);
    sentences
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    call: Option<String>,
    containers: Vec<Item<'a>>,
    counts: Value,
    left_out: Value,
    unseen: &'a [String],
}

#[derive(Serialize)]
struct Item<'a> {
    namespace: &'a str,
    workload: String,
    container: &'a str,
    role: Role,
    image: &'a str,
    module: &'static str,
    state: Confinement,
    #[serde(skip_serializing_if = "Option::is_none")]
    allowed: Option<Answer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<&'static str>,
    profile: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    mode: Option<Mode>,
    from: &'a str,
    why: &'a str,
    pods: &'a [&'a str],
}

fn document<'a>(report: &'a Report<'_>) -> Document<'a> {
    let counts = |counts: &Counts| {
        let mut object = json!(counts);
        if let Some(allowing) = counts.allowing.first() {
            object["allowed"] = json!(allowing);
        }
        object
    };
    let rows = report.rows.iter();
    Document {
        call: report.question.call().map(|call| call.to_string()),
        containers: rows.map(|(row, pods)| item(row, pods)).collect(),
        counts: counts(report.counts()),
        left_out: json!({
            "namespaces": report.left_out,
            "counts": counts(report.left_out_counts()),
            "windowsPods": report.windows_pods(),
        }),
        unseen: report.unseen,
    }
}

fn item<'a>(row: &'a Row, pods: &'a [&'a str]) -> Item<'a> {
    Item {
        namespace: &row.namespace,
        workload: row.workload.to_string(),
        container: &row.container,
        role: row.role,
        image: &row.image,
        module: row.line.module.word(),
        state: row.line.confinement,
        allowed: row.allows,
        version: row.age.map(Age::word),
        profile: &row.line.profile,
        mode: row.line.mode,
        from: &row.line.rule,
        why: &row.line.reason,
        pods,
    }
}
