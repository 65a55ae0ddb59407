//! Tells what profiles deny, or would deny: as lines of JSON, as metrics and as Events.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use berth_api::{Module, names};
use berth_profile::audit::Record;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::pods::Pod;
use crate::Status;

/// How many different denials wait for their pod's status to name the container, and for how long.
const MAX_WAITING: usize = 2000;
const PATIENCE: Duration = Duration::from_secs(30);
/// In this time a pod gets one Event, and the node's pods together get at most [`MAX_EVENTS`].
const WINDOW: Duration = Duration::from_mins(1);
const MAX_EVENTS: usize = 10;
const MAX_SERIES: usize = 2000;

/// Decides whether a line is written.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Filter {
    /// Of the filters that match, the one with the lowest number decides.
    #[serde(default)]
    priority: i64,
    level: Level,
    /// Keys that the line must have. `a/b` descends.
    #[serde(default)]
    match_keys: Vec<String>,
    /// If there are any, one of those keys must have one of these values.
    #[serde(default)]
    match_values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
enum Level {
    Metadata,
    None,
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

impl Filter {
    fn matches(&self, line: &Value) -> bool {
        let found: Option<Vec<&Value>> = self
            .match_keys
            .iter()
            .map(|key| line.pointer(&format!("/{key}")))
            .collect();
        let is_listed = |value: &Value| self.match_values.contains(&text(value));
        let has_listed = |value: &&Value| {
            value
                .as_array()
                .map_or_else(|| is_listed(value), |all| all.iter().any(is_listed))
        };
        found.is_some_and(|found| self.match_values.is_empty() || found.iter().any(has_listed))
    }
}

pub(crate) type Series = (Module, Vec<(&'static str, String)>);

/// The first record, how many there were, and when it came.
type Waiting = (Record, u64, Instant, Timestamp);

#[derive(Default)]
pub(super) struct Denials {
    /// By container id. Repeats are counted, so a loop of denials makes one line a second.
    waiting: BTreeMap<(String, Module, Vec<String>), Waiting>,
    /// When each pod last got an Event.
    told: BTreeMap<String, Instant>,
    series: BTreeSet<(String, Series)>,
}

fn line(node: &str, pod: &Pod, id: &str, record: &Record) -> Option<Value> {
    let (name, container) = pod.container(id)?;
    let profile = container
        .profiles
        .get(&record.module)
        .unwrap_or(&record.label);
    let mut line = json!({
        "message": "audit", "type": record.module.word(), "node": node, "namespace": pod.namespace, "pod": pod.name,
        "container": name, "resource": {"namespace": pod.namespace, "pod": pod.name, "container": name},
        "pid": record.pid, "profile": profile, "denied": record.denied, "accesses": record.accesses,
    });
    for (key, value) in &record.details {
        line[key] = value
            .parse::<i64>()
            .ok()
            .filter(|_| *key == "syscallID")
            .map_or_else(|| json!(value), Into::into);
    }
    Some(line)
}

fn series(module: Module, line: &Value) -> Series {
    let own: &[&'static str] = match module {
        Module::Seccomp => &["syscall"],
        Module::AppArmor => &["profile", "operation", "apparmor"],
        Module::Selinux => &["scontext", "tcontext"],
    };
    let keys = ["node", "namespace", "pod", "container"].iter().chain(own);
    // The encoder does not escape values.
    let value = |key: &str| {
        text(&line[if key == "syscall" { "syscallName" } else { key }])
            .replace(['"', '\\', '\n'], "_")
    };
    (module, keys.map(|key| (*key, value(key))).collect())
}

fn event(pod: &Pod, record: &Record, line: &Value) -> Option<Event> {
    let (verb, now) = (
        if record.denied {
            "was denied"
        } else {
            "would be denied"
        },
        Timestamp::now().strftime("%FT%TZ").to_string(),
    );
    let (container, profile, accesses) = (
        text(&line["container"]),
        text(&line["profile"]),
        record.accesses.join(", "),
    );
    let accesses = &accesses[..accesses.floor_char_boundary(400)];
    let event = json!({
        "metadata": {"generateName": "berth-", "namespace": pod.namespace},
        "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid},
        "type": "Warning", "reason": "ProfileDenial", "count": 1, "firstTimestamp": now, "lastTimestamp": now,
        "source": {"component": names::AGENT, "host": line["node"]},
        "message": format!("Container {container} {verb} {accesses} by {} {profile}. `berth profile suggest` shows every denial.", record.module.word()),
    });
    serde_json::from_value(event).ok()
}

impl Denials {
    /// Says whether there was room.
    pub fn note(&mut self, container_id: &str, record: &Record) -> bool {
        let key = (
            container_id.to_owned(),
            record.module,
            record.accesses.clone(),
        );
        let fits = self.waiting.len() < MAX_WAITING || self.waiting.contains_key(&key);
        if fits {
            self.waiting
                .entry(key)
                .or_insert_with(|| (record.clone(), 0, Instant::now(), Timestamp::now()))
                .1 += 1;
        }
        fits
    }

    /// The lines and Events for the denials whose pod is known by now.
    pub fn flush(
        &mut self,
        node: &str,
        pods: &BTreeMap<String, Pod>,
        filters: &[Filter],
        status: &Status,
    ) -> (Vec<Value>, Vec<Event>) {
        let (mut lines, mut events) = (Vec::new(), Vec::new());
        self.told.retain(|_, at| at.elapsed() < WINDOW);
        self.series
            .extract_if(.., |(uid, _)| !pods.contains_key(uid))
            .for_each(|(_, series)| status.forget_audit(&series));
        self.waiting
            .retain(|(id, ..), (record, count, since, first)| {
                let Some((pod, mut line)) = pods
                    .values()
                    .find_map(|pod| Some((pod, line(node, pod, id, record)?)))
                else {
                    return since.elapsed() < PATIENCE;
                };
                (line["count"], line["timestamp"]) = (json!(count), json!(first));
                let deciding = filters
                    .iter()
                    .filter(|filter| filter.matches(&line))
                    .min_by_key(|filter| filter.priority);
                let is_recorded = pod.container(id).is_some_and(|(_, container)| {
                    container.recordings.contains_key(&record.module)
                });
                if is_recorded && !record.denied
                    || deciding.is_some_and(|filter| filter.level == Level::None)
                {
                    return false;
                }
                let key = (pod.uid.clone(), series(record.module, &line));
                if self.series.len() < MAX_SERIES || self.series.contains(&key) {
                    status.count_audit(&key.1, *count);
                    self.series.insert(key);
                }
                if self.told.len() < MAX_EVENTS && !self.told.contains_key(&pod.uid) {
                    self.told.insert(pod.uid.clone(), Instant::now());
                    events.extend(event(pod, record, &line));
                }
                lines.push(line);
                false
            });
        (lines, events)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_needs_all_of_its_keys_and_one_of_its_values() {
        let line = json!({"syscallID": 83, "resource": {"pod": "web"}, "accesses": ["mkdir"]});
        let matches = |keys: &[&str], values: &[&str]| {
            let filter = json!({"level": "None", "matchKeys": keys, "matchValues": values});
            serde_json::from_value::<Filter>(filter)
                .unwrap()
                .matches(&line)
        };
        assert!(
            matches(&["resource/pod"], &[])
                && matches(&["syscallID"], &["1", "83"])
                && matches(&["accesses"], &["mkdir"])
        );
        assert!(
            !matches(&["resource/pod", "perm"], &["web"]) && !matches(&["resource/pod"], &["db"])
        );
    }

    /// The rest of the released metrics are in `crates/berth/tests/compatibility`. These appear only after trouble.
    #[test]
    fn denials_and_failures_keep_their_released_keys_and_series() {
        let container = crate::observer::pods::Container {
            runs: [("id".into(), None)].into(),
            ..Default::default()
        };
        let pod = Pod {
            uid: "uid".into(),
            namespace: "shop".into(),
            name: "web".into(),
            replica: String::new(),
            finished: false,
            containers: [("app".into(), container)].into(),
        };
        let pods = [(pod.uid.clone(), pod)].into();
        // The module, a record of its kernel, and the keys and the labels that are its own.
        for (module, type_, text, keys, labels) in [
            (
                "seccomp",
                1326,
                "pid=7 arch=c000003e syscall=83 code=0x50000",
                "syscallID syscallName",
                "syscall",
            ),
            (
                "apparmor",
                1400,
                r#"apparmor="DENIED" operation="open" profile="a" name="/a" pid=7 denied_mask="w""#,
                "apparmor operation name",
                "profile operation apparmor",
            ),
            (
                "selinux",
                1400,
                "avc:  denied  { read } for  pid=7 scontext=u:r:a:s0 tcontext=u:r:b:s0 tclass=file permissive=0",
                "perm scontext tcontext tclass",
                "scontext tcontext",
            ),
        ] {
            let (mut denials, status) = (Denials::default(), Status::default());
            let record = berth_profile::audit::parse(type_, &format!("audit(1.0:1): {text}"));
            denials.note("id", &record.unwrap().unwrap());
            let (lines, _) = denials.flush("node", &pods, &[], &status);
            let common = "message type node namespace pod container resource pid profile denied accesses count timestamp executable";
            for key in common.split(' ').chain(keys.split(' ')) {
                assert!(
                    lines[0].get(key).is_some(),
                    "{key} is gone from {}",
                    lines[0]
                );
            }

            let error = berth_api::NodeError {
                profile: Some(format!("{module}.a")),
                reason: String::new(),
                message: String::new(),
            };
            status.update(
                &berth_api::NodeReportSpec {
                    errors: vec![error],
                    ..Default::default()
                },
                0,
                true,
            );
            let mut served = String::new();
            prometheus_client::encoding::text::encode(&mut served, &status.registry()).unwrap();
            let audit_labels = format!("node namespace pod container {labels}");
            for (series, labels) in [
                ("audit_total", audit_labels.as_str()),
                ("error_total", "reason"),
            ] {
                let name = format!("security_profiles_operator_{module}_profile_{series}{{");
                let line = served
                    .lines()
                    .find(|line| line.starts_with(&name))
                    .expect(&name);
                for label in labels.split(' ') {
                    assert!(
                        line.contains(&format!("{label}=\"")),
                        "{label} is gone from {line}"
                    );
                }
            }
        }
    }
}
