//! Pods that are only ever created as a dry run, to prove that admission acts.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{Draft, sidecar::Sidecar, text};

/// The name of every canary pod.
pub const NAME: &str = "berth-canary";
/// As a label, the kind of rule to prove. As an annotation, which rule.
pub const KEY: &str = "berth.operator/canary";
/// The annotation in which the webhook says what it applied.
pub const PROOF: &str = "berth.operator/proof";
/// The value of the label for a `Sidecar`.
pub const SIDECAR: &str = "sidecar";
/// The value of the label for all `ProfilePolicy`s together.
pub const POLICY: &str = "policy";
/// The value of the label for a `ProfileBinding`. With no rule named, the answer lists the features that are on.
pub const BUILTIN: &str = "builtin";

/// A pod that meets the restricted level of Pod Security, and any quota that demands limits.
pub fn plain() -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": NAME},
        "spec": {
            "automountServiceAccountToken": false,
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": NAME,
                "image": "localhost/berth:canary",
                "resources": {"limits": {"cpu": "10m", "memory": "16Mi"}},
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            }],
        },
    })
}

/// A pod that asks for one rule, whatever that rule selects.
pub fn asking_for(kind: &str, rule: &str) -> Value {
    let mut pod = plain();
    pod["metadata"]["labels"] = json!({KEY: kind});
    pod["metadata"]["annotations"] = json!({KEY: rule});
    pod
}

/// The same for a sidecar, with the command and the volumes that the rule expects a pod to bring.
pub fn for_sidecar(sidecar: &Sidecar) -> Value {
    let mut pod = asking_for(SIDECAR, &sidecar.name);
    let app = &mut pod["spec"]["containers"][0];
    app["command"] = json!(["true"]);
    // In a Guaranteed pod the rule's requests would be replaced, and so go unchecked.
    app["resources"]["requests"] = json!({"cpu": "10m", "memory": "15Mi"});
    let is_foreign = |name: &&str| {
        !sidecar
            .spec
            .volumes
            .iter()
            .any(|volume| volume["name"] == *name)
    };
    let foreign: BTreeSet<&str> = sidecar
        .mounts()
        .map(|mount| text(&mount["name"]))
        .filter(is_foreign)
        .collect();
    pod["spec"]["volumes"] = foreign
        .into_iter()
        .map(|name| json!({"name": name, "emptyDir": {}}))
        .collect();
    pod
}

/// The kind and the name of the rule that a pod asks for.
pub fn request(pod: &Value) -> (&str, &str) {
    (
        text(&pod["metadata"]["labels"][KEY]),
        text(&pod["metadata"]["annotations"][KEY]),
    )
}

/// Writes the webhook's answer into the pod.
pub fn answer(draft: &mut Draft, proof: &str) {
    draft.annotate(PROOF, proof);
}

/// The answer in a pod that has come back.
pub fn proof(pod: &Value) -> &str {
    text(&pod["metadata"]["annotations"][PROOF])
}

/// Whether the pod was admitted by an SCC that its creator may use, but neither its service account nor everybody.
pub fn is_admitted_on_its_creators_rights(pod: &Value) -> bool {
    let annotations = &pod["metadata"]["annotations"];
    // Whoever has logged in may use these, which OpenShift does not count as a right of the account.
    let is_for_everybody = matches!(
        text(&annotations["openshift.io/scc"]),
        "restricted-v2" | "restricted-v3"
    );
    annotations["security.openshift.io/validated-scc-subject-type"] == "user" && !is_for_everybody
}
