//! Tells what profiles deny, or would deny, as lines of JSON and as metrics.

use std::collections::BTreeSet;

use berth_api::Module;
use serde_json::{Value, json};

use super::{
    filter::{Filter, is_told, text},
    pods::Pod,
    waiting::Finding,
};
use crate::Status;

const MAX_SERIES: usize = 2000;

pub(crate) type Series = (Module, Vec<(&'static str, String)>);

#[derive(Default)]
pub(super) struct Denials {
    /// The series of each pod, by its UID.
    series: BTreeSet<(String, Series)>,
}

fn line(node: &str, finding: &Finding<'_>) -> Value {
    let (pod, name, sighting) = (finding.pod, finding.container_name, &finding.sighting);
    let record = &sighting.record;
    let own_profile = finding.container.profiles.get(&record.module);
    let mut line = json!({
        "message": "audit", "type": record.module.word(), "node": node, "namespace": pod.namespace, "pod": pod.name,
        "container": name, "resource": {"namespace": pod.namespace, "pod": pod.name, "container": name},
        "pid": record.pid, "profile": own_profile.unwrap_or(&record.label), "denied": record.denied,
        "accesses": record.accesses, "count": sighting.count, "timestamp": sighting.first,
    });
    for (key, value) in &record.details {
        line[key] = match value.parse::<i64>() {
            Ok(number) if *key == "syscallID" => json!(number),
            _ => json!(value),
        };
    }
    line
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

impl Denials {
    /// Counts a finding and gives its line, unless it is not to be told.
    pub fn tell(
        &mut self,
        node: &str,
        finding: &Finding<'_>,
        filters: &[Filter],
        status: &Status,
    ) -> Option<Value> {
        let record = &finding.sighting.record;
        let is_recorded = finding.container.recordings.contains_key(&record.module);
        if is_recorded && !record.denied {
            return None;
        }
        let line = line(node, finding);
        if !is_told(filters, &line) {
            return None;
        }
        let key = (finding.pod.uid.clone(), series(record.module, &line));
        if self.series.len() < MAX_SERIES || self.series.contains(&key) {
            status.count_audit(&key.1, finding.sighting.count);
            self.series.insert(key);
        }
        Some(line)
    }

    /// Drops the series of all other pods.
    pub fn keep_series_of(&mut self, pods: &[&Pod], status: &Status) {
        let uids: BTreeSet<&String> = pods.iter().map(|pod| &pod.uid).collect();
        for (_, series) in self.series.extract_if(.., |(uid, _)| !uids.contains(uid)) {
            status.forget_audit(&series);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::observer::samples;

    /// The rest of the released metrics are in `crates/berth/tests/compatibility`. These appear only after trouble.
    #[test]
    fn denials_and_failures_keep_their_released_keys_and_series() {
        let pod = samples::pod("web", None, 0);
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
            let finding = samples::finding(&pod, &record.unwrap().unwrap(), 1);
            let line = denials.tell("node", &finding, &[], &status).unwrap();
            let common = "message type node namespace pod container resource pid profile denied accesses count timestamp executable";
            for key in common.split(' ').chain(keys.split(' ')) {
                assert!(line.get(key).is_some(), "{key} is gone from {line}");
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
