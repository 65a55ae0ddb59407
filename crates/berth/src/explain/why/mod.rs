//! `berth why`

use std::process::ExitCode;

use anyhow::{Context, anyhow};
use berth_api::{Condition, Kind, names, spo};
use berth_mutate::{items, text};
use berth_plan::{Entry, Lane, Subject, inspect, rules::facts::Rule};
use jiff::Timestamp;
use serde_json::Value;

use super::{
    Finding, Format, health, intentions, report,
    snapshot::{Snapshot, Source},
    some,
};
use crate::{
    kinds::{KnownKind, Reference, Role},
    readiness,
};

#[derive(clap::Args)]
pub struct Args {
    /// A pod, node, profile, rule or workload, such as pod/web-0, sp/strict, binding/shop/web or deployment/web
    #[arg(value_name = "KIND/NAME")]
    object: String,
    #[command(flatten)]
    source: Source,
    /// The object's namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// What to print
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let reference = Reference::parse(&args.object).map_err(|mistake| anyhow!(mistake))?;
    let snapshot = Snapshot::take(&args.source, false).await?;
    let namespace = match reference.namespace.clone().or(args.namespace) {
        Some(namespace) => namespace,
        None if snapshot.is_from_file => "default".into(),
        None => args.source.connection.config().await?.default_namespace,
    };
    let name = &reference.name;
    let found = reference
        .kinds
        .iter()
        .find_map(|kind| explain(&snapshot, kind, &namespace, name));
    let mut findings = found.with_context(|| not_found(&snapshot, &reference))?;

    // A rule's status can be left over from before its webhook or the controller went.
    let is_void =
        reference.kind().role == Role::Rule && health::why_no_rule_acts(&snapshot).is_some();
    if is_void {
        findings.retain(|one| one.level != "ok");
        findings.extend(health::missing_webhooks(&snapshot));
    }
    if is_void || findings.iter().any(|one| one.level != "ok") {
        findings.extend(health::controller(&snapshot));
        findings.extend(health::missing_crds(&snapshot));
        findings.extend(health::leader(&snapshot));
    }
    report(&findings, args.output)
}

fn not_found(snapshot: &Snapshot, reference: &Reference) -> String {
    let kind = match reference.kinds[..] {
        [kind] => kind.name,
        _ => reference.word(),
    };
    let hint = match snapshot.unread.first() {
        Some(unread) => format!(", or it cannot be read ({unread})"),
        None => String::new(),
    };
    format!(
        "there is no {kind} {} that Berth can say anything about; check -n{hint}",
        reference.name
    )
}

/// `None` if there is no such object.
fn explain(
    snapshot: &Snapshot,
    known: &KnownKind,
    namespace: &str,
    name: &str,
) -> Option<Vec<Finding>> {
    let (world, kind) = (&snapshot.world, known.name);
    let key = if known.namespaced {
        format!("{namespace}/{name}")
    } else {
        name.into()
    };
    if let Some(error) = snapshot.unreadable.get(kind).and_then(|all| all.get(&key)) {
        return Some(vec![health::unreadable(kind, &key, error)]);
    }
    match known.role {
        Role::Pod => pod(snapshot, &key),
        Role::Node => world.nodes.contains_key(name).then(|| node(snapshot, name)),
        Role::Workload => workload(snapshot, kind, namespace, name),
        Role::Profile => {
            let entry = world.catalog.get(&Kind::named(kind)?.key(name))?;
            Some(profile(snapshot, entry))
        }
        Role::Rule => any_rule(snapshot, kind, &key),
    }
}

fn any_rule(snapshot: &Snapshot, kind: &str, key: &str) -> Option<Vec<Finding>> {
    let world = &snapshot.world;
    match kind {
        "Sidecar" => Some(vec![rule(kind, &world.sidecars.get(key)?.rule)]),
        "ProfileBinding" => Some(vec![rule(kind, world.bindings.get(key)?)]),
        "Prerequisite" => {
            let found = world.prerequisites.get(key)?;
            let waiting = found
                .status
                .waiting
                .iter()
                .map(|node| Finding::new("waiting", format!("{kind} {key}"), node, ""));
            Some(waiting.chain([rule(kind, found)]).collect())
        }
        spo::RECORDING => Some(vec![recording(key, snapshot.get(kind, key)?)]),
        _ => None,
    }
}

pub(super) fn recording(key: &str, object: &Value) -> Finding {
    let level = if readiness::is_ready(object) {
        "ok"
    } else {
        "error"
    };
    let message = readiness::current(object)
        .map_or("Its latest edit has not been judged yet.", |ready| {
            text(&ready["message"])
        });
    Finding::new(level, format!("{} {key}", spo::RECORDING), message, "")
}

pub(super) fn rule<T, S>(kind: &str, rule: &Rule<T, S>) -> Finding {
    let message = rule
        .ready
        .as_ref()
        .map_or("Its latest edit has not been judged yet.", |ready| {
            &ready.message
        });
    Finding::new(
        if rule.is_ready() { "ok" } else { "error" },
        format!("{kind} {}", rule.id.key),
        message,
        "",
    )
}

/// What the scheduler and the kubelet say in a pod's status.
fn complaints(subject: &str, status: &Value) -> Vec<Finding> {
    let mut findings = Vec::new();
    let unscheduled = items(&status["conditions"])
        .iter()
        .filter(|one| one["type"] == "PodScheduled" && one["reason"] == "Unschedulable");
    findings.extend(unscheduled.map(|one| {
        Finding::new(
            "waiting",
            subject,
            format!("The scheduler says: {}", text(&one["message"])),
            "",
        )
    }));
    for container in [
        &status["initContainerStatuses"],
        &status["containerStatuses"],
    ]
    .into_iter()
    .flat_map(items)
    {
        let waiting = &container["state"]["waiting"];
        let cause = || {
            format!(
                "Container {} is in {}: {}",
                text(&container["name"]),
                text(&waiting["reason"]),
                text(&waiting["message"])
            )
        };
        findings.extend(
            waiting["message"]
                .is_string()
                .then(|| Finding::new("error", subject, cause(), "")),
        );
    }
    findings
}

fn pod(snapshot: &Snapshot, key: &str) -> Option<Vec<Finding>> {
    let (world, subject) = (&snapshot.world, format!("Pod {key}"));
    let status = snapshot.get("Pod", key).map(|pod| &pod["status"]);
    let node_name = world
        .workloads
        .get(key)
        .or(world.failed.get(key))
        .map(|pod| pod.node.as_deref());
    if node_name.is_none() && status.is_none() {
        return None;
    }
    let mut findings = Vec::new();
    for effect in [Lane::Pods, Lane::Repair]
        .into_iter()
        .flat_map(|lane| intentions(world, lane))
        .filter(|effect| effect.target.key == key)
    {
        match effect.subject() {
            Subject::Ungate => findings.push(Finding::new(
                "waiting",
                &subject,
                "It has the gate, and nothing is left to wait for.",
                "If that lasts, run berth doctor.",
            )),
            Subject::Tell | Subject::Report => {
                let level = if effect.notices.iter().any(|notice| notice.warning) {
                    "error"
                } else {
                    "waiting"
                };
                findings.extend(
                    effect
                        .notices
                        .iter()
                        .map(|notice| Finding::new(level, &subject, &notice.message, "")),
                );
                let closed = effect.notices.iter().any(|notice| {
                    matches!(
                        notice.reason,
                        "NodesClosed" | "WaitingForNodes" | "ProfileNotOnNode"
                    )
                });
                let named = |node: &&String| {
                    effect.notices.iter().any(|notice| {
                        notice
                            .message
                            .split([' ', ','])
                            .any(|word| word.trim_end_matches('.') == *node)
                    })
                };
                findings.extend(
                    world
                        .nodes
                        .keys()
                        .filter(|_| closed)
                        .filter(named)
                        .flat_map(|name| node(snapshot, name)),
                );
            }
            _ => {}
        }
    }
    let status = status.unwrap_or(&Value::Null);
    findings.extend(complaints(&subject, status));
    if findings.is_empty() {
        findings.push(Finding::new(
            "ok",
            subject,
            "It waits for nothing of Berth's, and lacks nothing that a rule gives.",
            "",
        ));
    }
    Some(findings)
}

fn node(snapshot: &Snapshot, name: &str) -> Vec<Finding> {
    let (world, subject) = (&snapshot.world, format!("Node {name}"));
    let agent = format!(
        "kubectl -n {} get pods -o wide --field-selector spec.nodeName={name}, and read the agent's log.",
        world.settings.namespace
    );
    let lacks = inspect::shortfalls(world, Timestamp::now())
        .remove(name)
        .unwrap_or_default();
    let hold = world
        .nodes
        .get(name)
        .and_then(|node| node.hold.as_ref())
        .map(|hold| format!(" ({:?} since {})", hold.reason, hold.since));
    let explain = |what: String| {
        let of_rule = what.starts_with("Prerequisite");
        Finding::new(
            "waiting",
            &subject,
            format!(
                "{what}{}.",
                hold.as_deref().filter(|_| !of_rule).unwrap_or_default()
            ),
            if of_rule { "" } else { &agent },
        )
    };
    let mut findings: Vec<Finding> = lacks.into_iter().map(explain).collect();
    let unreadable_reports = snapshot.unreadable.get("NodeReport");
    if let Some(error) = unreadable_reports.and_then(|all| all.get(name)) {
        findings.push(health::unreadable("NodeReport", name, error));
    }
    if findings.is_empty() {
        vec![Finding::new(
            "ok",
            subject,
            "It lacks nothing that Berth asks of it.",
            "",
        )]
    } else {
        findings
    }
}

pub(super) fn profile(snapshot: &Snapshot, entry: &Entry) -> Vec<Finding> {
    let (status, subject) = (&entry.profile.status, entry.title());
    let mut findings = Vec::new();
    let (leftovers, others): (Vec<&String>, Vec<_>) = entry
        .profile
        .finalizers
        .iter()
        .filter(|name| *name != names::FINALIZER)
        .partition(|name| spo::is_finalizer(name));
    if !leftovers.is_empty() {
        let cause = format!(
            "It has finalizers of the Security Profiles Operator, which Berth does not remove by itself: {}.",
            some(&leftovers)
        );
        findings.push(Finding::new(
            if entry.profile.deleted.is_some() {
                "error"
            } else {
                "warning"
            },
            &subject,
            cause,
            "berth migrate",
        ));
    }
    if entry.profile.deleted.is_some() && !others.is_empty() {
        findings.push(Finding::new(
            "error",
            &subject,
            format!("Finalizers of others hold it: {}.", some(&others)),
            "Ask their controllers, or remove them.",
        ));
    }
    let troubles = [Condition::FINALIZER_REFUSED, Condition::DEGRADED]
        .into_iter()
        .filter(|type_| status.holds(type_));
    findings.extend(
        troubles
            .filter_map(|type_| status.condition(type_))
            .map(|one| Finding::new("error", &subject, &one.message, "")),
    );
    let is_ready = status.holds(Condition::READY) && entry.profile.deleted.is_none();
    let users: Vec<&String> = snapshot
        .world
        .pods
        .iter()
        .filter(|(_, pod)| pod.uses.contains(&entry.file))
        .map(|(key, _)| key)
        .collect();
    findings.push(
        match (
            snapshot.world.catalog.version(entry),
            status.condition(Condition::READY),
        ) {
            _ if entry.profile.deleted.is_some() && !users.is_empty() => Finding::new(
                "waiting",
                subject,
                format!(
                    "It is being deleted, and stays while these pods use it: {}.",
                    some(&users)
                ),
                "Delete them, or give them another profile.",
            ),
            (Err(fault), _) => Finding::new("error", subject, fault.message, ""),
            (_, Some(ready)) => Finding::new(
                if is_ready { "ok" } else { "waiting" },
                subject,
                &ready.message,
                "",
            ),
            (_, None) => Finding::new(
                "waiting",
                subject,
                "Berth has written no status for it.",
                "",
            ),
        },
    );
    findings
}

/// Who refused a pod, from the API server's words.
fn refusal(subject: String, message: &str) -> Finding {
    let ours = message.contains("berth.operator\"") || message.contains("'berth-");
    let next = match (message.contains("failed calling webhook"), ours) {
        (true, true) => "No Berth controller answers; run berth doctor.",
        (true, false) => "That webhook is not Berth's. Repair it, or narrow its selectors.",
        (false, true) => "Do as the message says; berth inject tries a change with no cluster.",
        _ if message.contains("operation does not apply") || message.contains("doc is missing") => {
            "Another injector's patch writes into a map or list that the pod lacks. Give the pod template one, such as any annotation, or replace that injector with a Sidecar."
        }
        _ => "This refusal is not Berth's.",
    };
    Finding::new(
        "error",
        subject,
        format!("Its pods are refused: {message}"),
        next,
    )
}

fn workload(snapshot: &Snapshot, kind: &str, namespace: &str, name: &str) -> Option<Vec<Finding>> {
    // A Deployment's ReplicaSets have its name and one more part.
    let is_it = |own_kind: &str, own: &str| match kind {
        "Deployment" => {
            own_kind == "ReplicaSet"
                && own
                    .rsplit_once('-')
                    .is_some_and(|(deployment, _)| deployment == name)
        }
        _ => own_kind == kind && own == name,
    };
    let subject = format!("{kind} {namespace}/{name}");
    let owned = snapshot
        .world
        .workloads
        .values()
        .chain(snapshot.world.failed.values());
    let pods: Vec<_> = owned
        .filter(|pod| {
            pod.id.split().0 == Some(namespace)
                && pod
                    .owner
                    .as_ref()
                    .is_some_and(|owner| is_it(&owner.kind, &owner.name))
        })
        .collect();
    let time = |event: &Value| {
        event["lastTimestamp"]
            .as_str()
            .and_then(|time| time.parse::<Timestamp>().ok())
    };
    let about = |event: &&Value| {
        let object = &event["involvedObject"];
        object["namespace"] == namespace && is_it(text(&object["kind"]), text(&object["name"]))
    };
    // A refusal that is older than a pod has been overcome.
    let latest = snapshot
        .all("Event")
        .map(|(_, event)| event)
        .filter(about)
        .max_by_key(|event| time(event));
    let current = latest.filter(|event| {
        pods.iter()
            .all(|pod| time(event).is_none_or(|time| pod.id.created <= time))
    });
    let mut findings: Vec<Finding> = current
        .map(|event| refusal(subject.clone(), text(&event["message"])))
        .into_iter()
        .collect();
    let example = pods.iter().find(|pod| !pod.ready).or(pods.first());
    findings.extend(
        example
            .and_then(|example| pod(snapshot, &example.id.key))
            .into_iter()
            .flatten(),
    );
    (!findings.is_empty()).then_some(findings)
}
