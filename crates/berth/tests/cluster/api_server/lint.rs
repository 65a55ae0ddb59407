//! `lint` and `render` against kubectl, a real API server and the controller, on profiles that are damaged at random.

use std::{collections::BTreeMap, fs};

use anyhow::Result;
use berth_api::spo;
use berth_testbed::{Cluster, objects::items};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::*;

const KINDS: &str = "seccompprofiles,apparmorprofiles,selinuxprofiles,rawselinuxprofiles";

fn sound_profile(rng: &mut Rng) -> Value {
    let filter = json!({"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": 255, "valueTwo": "0x10"});
    let seccomp = json!({
        "defaultAction": "SCMP_ACT_ERRNO",
        "defaultErrnoRet": 38,
        "architectures": ["SCMP_ARCH_X86"],
        "block": ["af-alg"],
        "listenerPath": "/var/run/security-profiles-operator/a.sock",
        "syscalls": [
            {"action": "SCMP_ACT_ALLOW", "names": ["read"]},
            {"action": "SCMP_ACT_ERRNO", "errnoRet": 5, "names": ["ioctl"], "args": [filter]},
        ],
    });
    let apparmor = json!({"mode": "Enforce", "abstract": {
        "filesystem": {"readOnlyPaths": ["/etc/hosts"]},
        "network": {"allowedProtocols": {"allowTcp": true}},
        "capability": {"allowedCapabilities": ["chown"]},
    }});
    let selinux = json!({
        "permissive": false,
        "inherit": [{"kind": "System", "name": "container"}],
        "allow": {"var_log_t": {"file": ["read"]}},
    });
    let raw = json!({"state": "Enabled", "policy": "(blockinherit container)"});
    let (kind, older, spec) = match rng.u8(..8) {
        0..4 => ("SeccompProfile", "v1beta1", seccomp),
        4 => ("AppArmorProfile", "v1alpha1", apparmor),
        5 | 6 => ("SelinuxProfile", "v1alpha2", selinux),
        _ => ("RawSelinuxProfile", "v1alpha2", raw),
    };
    let version = if rng.bool() { "v1" } else { older };
    json!({
        "apiVersion": format!("{}/{version}", spo::GROUP),
        "kind": kind,
        "metadata": {"labels": {"team": "a"}, "annotations": {"note": "b"}},
        "spec": spec,
    })
}

fn odd_value(rng: &mut Rng) -> Value {
    let values = json!([
        null, null, null, "", "a b", "7", "007", "SCMP_ACT_NOTIFY", "SCMP_ACT_LOG", "/run/agent.sock", true,
        -1, 0, 6, 1.5, 2.0, 4095, 65536, i64::MAX, u64::MAX, [], [null], {}, {"a": 1},
    ]);
    rng.choice(items(&values)).unwrap().clone()
}

/// The JSON pointer of everything in a value.
fn pointers(value: &Value, at: &str, all: &mut Vec<String>) {
    let fields = value.as_object().into_iter().flatten();
    let fields = fields.map(|(key, inner)| (key.clone(), inner));
    let listed = items(value).iter().enumerate();
    for (step, inner) in fields.chain(listed.map(|(index, inner)| (index.to_string(), inner))) {
        all.push(format!("{at}/{step}"));
        pointers(inner, &format!("{at}/{step}"), all);
    }
}

fn damage(rng: &mut Rng, object: &mut Value) {
    let mut all = Vec::new();
    pointers(object, "", &mut all);
    // Without these it is no manifest, or has no name.
    all.retain(|pointer| !["/apiVersion", "/kind", "/metadata"].contains(&pointer.as_str()));
    let pointer = rng.choice(all).unwrap();
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    match (rng.u8(..6), object.pointer_mut(parent).unwrap()) {
        (0, Value::Object(fields)) => drop(fields.remove(key)),
        (1, Value::Object(fields)) => {
            let misspelt = [key.to_uppercase(), format!("{key}s"), format!("{key}!")];
            let value = fields.remove(key).unwrap();
            fields.insert(rng.choice(misspelt).unwrap(), value);
        }
        (0 | 1, Value::Array(list)) => {
            let count = rng.choice([2, 7, 513, 1025, 2049]).unwrap();
            list.resize(count, list[0].clone());
        }
        _ => *object.pointer_mut(&pointer).unwrap() = odd_value(rng),
    }
}

fn case(seed: u64) -> Value {
    let mut rng = Rng::with_seed(seed);
    let mut object = sound_profile(&mut rng);
    match rng.u8(..30) {
        0 => object["kind"] = object["kind"].as_str().unwrap().to_lowercase().into(),
        1 => object["apiVersion"] = format!("{}/v2", spo::GROUP).into(),
        2 => object["metadata"]["namespace"] = "default".into(),
        3 => object["status"] = json!({"status": "Installed"}),
        _ => damage(&mut rng, &mut object),
    }
    object["metadata"]["name"] = format!("p{seed}").into();
    object
}

/// For each stored profile, whether the controller takes it.
async fn verdicts(cluster: &Cluster) -> Result<Option<BTreeMap<String, bool>>> {
    let list: Value = serde_json::from_str(&cluster.kubectl(&["get", KINDS, "-o=json"]).await?)?;
    let verdict = |profile: &Value| {
        let name = profile["metadata"]["name"].as_str()?;
        Some((
            name.to_owned(),
            profile["status"]["status"].as_str()? != "Error",
        ))
    };
    Ok(items(&list["items"]).iter().map(verdict).collect())
}

/// F35: `lint` and `render` took profiles that the API server refuses.
#[test]
fn a_profile_passes_lint_and_render_exactly_if_the_cluster_takes_it() {
    let count: u64 = std::env::var("BERTH_TEST_CASES").map_or(150, |count| count.parse().unwrap());
    let values = [
        "controller.replicas=1",
        "apparmor.enabled=true",
        "selinux.enabled=true",
    ];
    on_api_server(&values, async |cluster, _| {
        fs::create_dir(cluster.dir().join("cases"))?;
        let files: Vec<String> = (0..count)
            .map(|seed| format!("cases/p{seed}.json"))
            .collect();
        for (seed, file) in (0..).zip(&files) {
            fs::write(cluster.dir().join(file), format!("{:#}", case(seed)))?;
        }
        // kubectl goes on after a refusal, and fails at the end.
        let mut kubectl = cluster.command("kubectl");
        kubectl.args(["create", "--validate=strict", "-f", "cases"]);
        let refusals = kubectl.current_dir(cluster.dir()).output().await?.stderr;
        let refusals = String::from_utf8(refusals)?;
        let judged = async || verdicts(cluster).await;
        let stored = berth_testbed::wait::until("every status", PATIENCE, judged).await?;

        let mut lint = vec!["profile", "lint", "-o=json"];
        lint.extend(files.iter().map(String::as_str));
        let findings: Value = serde_json::from_str(&berth_outcome(cluster, &lint).await?.1)?;
        let mut disagreements = Vec::new();
        for (seed, file) in (0..).zip(&files) {
            // Only a node can say that it does not load a profile, and there is none here.
            let is_refusal =
                |one: &&Value| one["level"] == "error" && one["rule"] != "not-loadable";
            let mut errors = items(&findings).iter().filter(is_refusal);
            let error = errors.find(|one| one["file"] == *file);
            let verdict = stored.get(&format!("p{seed}"));
            let is_taken = verdict == Some(&true);
            let renders = berth_outcome(cluster, &["profile", "render", file])
                .await?
                .0
                == 0;
            if error.is_none() != is_taken || renders != is_taken {
                let said = refusals.lines().find(|line| line.contains(file));
                disagreements.push(format!(
                    "{:.600}\n  lint: {error:?}\n  renders: {renders}\n  controller: {verdict:?}\n  kubectl: {said:?}",
                    case(seed).to_string()
                ));
            }
        }
        assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));

        let taken = stored.values().filter(|is_taken| **is_taken).count();
        let outcomes = [taken, stored.len() - taken, files.len() - stored.len()];
        println!("taken, refused by the controller, refused by the API server: {outcomes:?}");
        assert!(outcomes.iter().all(|count| *count >= 5), "{outcomes:?}");
        Ok(())
    });
}
