//! `berth profile lint`

use std::{path::PathBuf, process::ExitCode};

use berth_index::profiles::Entry;
use berth_profile::meaning;
use serde_json::{Value, json};

use super::{Input, lines::Lines};
use crate::{documents, output};

#[derive(clap::Args)]
pub struct Args {
    /// Files of profiles in any format that import takes, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// What to print
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
    #[command(flatten)]
    input: Input,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
}

#[derive(serde::Serialize)]
struct Finding {
    file: String,
    line: u64,
    level: &'static str,
    rule: &'static str,
    message: String,
}

fn rule_of(warning: &str) -> &'static str {
    if warning.contains("not a known syscall") {
        "unknown-syscall"
    } else {
        "ineffective-rule"
    }
}

fn findings(args: &Args) -> anyhow::Result<Vec<Finding>> {
    let (mut findings, mut sources) = (Vec::new(), Vec::new());
    for path in &args.files {
        let (file, text) = (documents::label(path), documents::text(path)?);
        match args.input.profiles_in(path, &text) {
            Ok(objects) => sources.push((file, Lines::of(&text), objects)),
            Err(error) => {
                let message = format!("{error:#}")
                    .lines()
                    .next()
                    .unwrap_or_default()
                    .to_owned();
                findings.push(Finding {
                    line: Lines::of(&text).find(&Value::Null, &message),
                    file,
                    level: "error",
                    rule: "unreadable",
                    message,
                });
            }
        }
    }
    let all = || {
        sources
            .iter()
            .flat_map(|(.., objects)| objects)
            .filter_map(super::read)
    };
    for (file, lines, objects) in &sources {
        for (object, profile) in objects
            .iter()
            .filter_map(|object| Some((object, super::read(object)?)))
        {
            // Files may hold other versions of the same profile, so each is judged with only the rest as its bases.
            let key = profile.id.key.clone();
            let has_bases = profile
                .spec()
                .is_ok_and(|spec| !spec.parents().1.is_empty());
            let catalog = super::catalog(
                all().filter(|_| has_bases).chain([profile]).collect(),
                args.input.limits.policy(),
            );
            let mut add = |level, rule, message: String| {
                let (line, title) = (
                    lines.find(object, &message),
                    catalog
                        .get(&key)
                        .map_or_else(|| key.to_string(), Entry::title),
                );
                findings.push(Finding {
                    file: file.clone(),
                    line,
                    level,
                    rule,
                    message: format!("{title}: {message}"),
                });
            };
            let Some(entry) = catalog.get(&key) else {
                add(
                    "error",
                    "invalid",
                    "metadata.name: use lower-case letters, digits, - and .".into(),
                );
                continue;
            };
            match catalog.version(entry) {
                Ok(version) => {
                    for warning in &version.warnings {
                        add("warning", rule_of(warning), warning.clone());
                    }
                }
                Err(fault) => add("error", "invalid", fault.message),
            }
            if let Ok(own) = entry.profile.spec()
                && let Ok(content) = catalog.render(entry)
            {
                for advice in meaning::advice(&own, &content) {
                    add("warning", advice.rule, advice.message);
                }
            }
        }
    }
    findings.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
    Ok(findings)
}

fn sarif(findings: &[Finding]) -> Value {
    let result = |one: &Finding| {
        let place = json!({"artifactLocation": {"uri": one.file.replace('%', "%25").replace(' ', "%20")}, "region": {"startLine": one.line}});
        json!({"ruleId": one.rule, "level": one.level, "message": {"text": one.message}, "locations": [{"physicalLocation": place}]})
    };
    let tool = json!({"driver": {"name": "berth", "version": env!("CARGO_PKG_VERSION")}});
    json!({"version": "2.1.0", "runs": [{"tool": tool, "results": findings.iter().map(result).collect::<Vec<_>>()}]})
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let findings = findings(args)?;
    let line = |one: &Finding| {
        format!(
            "{}:{}: {}: {} [{}]\n",
            one.file,
            one.line,
            output::paint(one.level),
            one.message,
            one.rule
        )
    };
    output::print(&match args.output {
        Format::Text => findings.iter().map(line).collect(),
        Format::Json => format!("{:#}\n", json!(findings)),
        Format::Sarif => format!("{:#}\n", sarif(&findings)),
    })?;
    Ok(output::attention(
        findings
            .iter()
            .any(|one| args.strict || one.level == "error"),
    ))
}
