//! The requests that stand for each row of the page's table of refusals, and the objects that they are about.

use anyhow::Result;
use berth_api::{
    names,
    recording::{Trace, TraceSpec},
};
use berth_testbed::{Cluster, objects::*, rules::helper};
use http::Method;
use serde_json::{Value, json};

const PODS: &str = "/api/v1/namespaces/default/pods";
const MARKER: &str = "/metadata/annotations/sidecar.berth.operator~1side";
const OWN: &str = "/api/v1/namespaces/berth";
const NODE: &str = "/api/v1/nodes/sim1";
const REGISTER: &str = "/api/v1/namespaces/berth/services/berth-taints";
const EVENTS: &str = "/api/v1/namespaces/default/events";
const BERTH: &str = "/apis/berth.operator/v1";
const SPO: &str = "/apis/security-profiles-operator.x-k8s.io/v1";
const MUTATING: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
const VALIDATING: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

/// A request. It is a dry run unless `is_real`.
#[derive(Debug)]
pub struct Attempt {
    pub method: Method,
    pub path: String,
    pub body: Value,
    pub is_real: bool,
}

fn attempt(method: Method, path: impl Into<String>, body: Value) -> Attempt {
    Attempt {
        method,
        path: path.into(),
        body,
        is_real: false,
    }
}

fn create(path: impl Into<String>, object: Value) -> Attempt {
    attempt(Method::POST, path, object)
}

/// A list is sent as a JSON patch, and an object as a merge patch.
fn patch(path: impl Into<String>, patch: Value) -> Attempt {
    attempt(Method::PATCH, path, patch)
}

fn set(field: &str, value: impl Into<Value>) -> Value {
    json!({"op": "add", "path": field, "value": value.into()})
}

fn remove(field: &str) -> Value {
    json!({"op": "remove", "path": field})
}

/// A change of the pod `held`, made while Berth's gate is lifted.
fn on_release(change: &Value) -> Attempt {
    patch(
        format!("{PODS}/held"),
        json!([change, remove("/spec/schedulingGates/0")]),
    )
}

/// The same with the gate left on.
fn on_pod(change: &Value) -> Attempt {
    patch(format!("{PODS}/held"), json!([change]))
}

/// The same, made while its sidecar gets another image.
fn with_sidecar_image(change: &Value) -> Attempt {
    let image = set("/spec/initContainers/0/image", "localhost/next");
    patch(format!("{PODS}/held"), json!([change, image]))
}

fn either_way(changes: &[Value]) -> Vec<Attempt> {
    changes
        .iter()
        .flat_map(|change| [on_pod(change), on_release(change)])
        .collect()
}

/// A required node affinity with one test.
fn only_on(list: &str, key: &str, operator: &str, value: &str) -> Value {
    let term = json!({list: [{"key": key, "operator": operator, "values": [value]}]});
    json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}})
}

fn owners() -> Value {
    json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "1"}])
}

fn eviction(pods: &str, name: &str, options: &Value) -> Attempt {
    let body = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}, "deleteOptions": options});
    create(format!("{pods}/{name}/eviction"), body)
}

fn service(namespace: &str, name: &str) -> Value {
    json!({"service": {"namespace": namespace, "name": name}})
}

fn entry(all: &str, name: &str, client: &Value, (operation, resource): (&str, &str)) -> Attempt {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": [resource]});
    let entry = json!({"name": "a.berth.operator", "admissionReviewVersions": ["v1"], "sideEffects": "None", "clientConfig": client, "rules": [rule]});
    patch(format!("{all}/{name}"), json!({"webhooks": [entry]}))
}

fn on_builtin(change: &Value) -> Attempt {
    patch(
        format!("{MUTATING}/{}", names::WEBHOOK_CONFIGURATION),
        json!([change]),
    )
}

fn on_profile(change: Value) -> Attempt {
    patch(format!("{SPO}/seccompprofiles/web"), change)
}

fn secret(name: &str, type_: &str) -> Value {
    let annotations = json!({"kubernetes.io/service-account.name": "default"});
    let metadata = json!({"name": name, "labels": {names::SUPPLIED_LABEL: "true"}, "annotations": annotations});
    json!({"metadata": metadata, "type": type_, "stringData": {".dockerconfigjson": "{}"}})
}

fn event(component: &str, host: &str, reason: &str) -> Attempt {
    let about = json!({"kind": "Pod", "namespace": "default", "name": "held"});
    let source = json!({"component": component, "host": host});
    create(
        EVENTS,
        json!({"metadata": {"name": "told"}, "involvedObject": about, "reason": reason, "source": source}),
    )
}

fn report(node: &str, finalizers: &[&str]) -> Attempt {
    let (metadata, spec) = (
        json!({"name": node, "finalizers": finalizers}),
        json!({"nodeUid": "a", "bootId": "b"}),
    );
    let report = json!({"apiVersion": "berth.operator/v1", "kind": "NodeReport", "metadata": metadata, "spec": spec});
    create(format!("{BERTH}/nodereports"), report)
}

fn trace(node: &str) -> Attempt {
    let spec = TraceSpec {
        node: node.into(),
        ..TraceSpec::default()
    };
    create(format!("{BERTH}/traces"), json!(Trace::new("trace", spec)))
}

/// Writes of the controller that look like refused ones.
pub fn rightful() -> Vec<Attempt> {
    let off_windows = only_on("matchExpressions", "kubernetes.io/os", "NotIn", "windows");
    let own = service("berth", names::WEBHOOK_SERVICE);
    vec![
        on_release(&set("/spec/affinity", off_windows)),
        on_release(&set(
            "/metadata/annotations/openshift.io~1scc",
            "restricted-v2",
        )),
        with_sidecar_image(&set(
            "/metadata/annotations/receipt.sidecar.berth.operator~1side",
            "{}",
        )),
        eviction(PODS, "held", &json!({})),
        entry(VALIDATING, names::POLICY_WEBHOOKS, &own, ("UPDATE", "pods")),
        on_builtin(&set("/webhooks/0/clientConfig/caBundle", "e30=")),
        patch(
            format!("{SPO}/seccompprofiles/leaving"),
            json!({"metadata": {"finalizers": ["example.com/keep"]}}),
        ),
    ]
}

pub async fn create_their_objects(cluster: &Cluster) -> Result<()> {
    let node = json!({"metadata": {"name": "sim1"}, "spec": {"taints": [{"key": "example.com/gpu", "effect": "NoSchedule"}]}});
    cluster.nodes().create(&node).await?;
    // No controller runs here, and the first leader would set this.
    let enforce = [
        "annotate",
        "-n",
        "berth",
        "service/berth-taints",
        "berth.operator/taints-enforced=true",
    ];
    cluster.kubectl(&enforce).await?;
    let mut held = plain_pod("held");
    held["metadata"]["labels"] = json!({"app": "web"});
    held["metadata"]["annotations"] = json!({
        names::POLICY_ANNOTATION: "{}",
        "sidecar.berth.operator/side": r#"{"containers":["side"],"volumes":["probe"]}"#,
    });
    held["spec"]["initContainers"] = json!([helper("side"), helper("containers")]);
    held["spec"]["schedulingGates"] = json!([{"name": names::GATE}, {"name": "example.com/quota"}]);
    held["spec"]["tolerations"] =
        json!([{"key": "a", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60}]);
    cluster.pods("default").create(&held).await?;
    cluster.pods("berth").create(&plain_pod("own")).await?;
    let mut web = profile("web", Version::First);
    web["metadata"]["finalizers"] = json!(["example.com/keep"]);
    cluster.profiles().create(&web).await?;
    let mut leaving = profile("leaving", Version::First);
    leaving["metadata"]["finalizers"] =
        json!(["in-use-by-active-pods", "node1-deleted", "example.com/keep"]);
    cluster.profiles().create(&leaving).await?;
    cluster.profiles().delete("leaving").await?;
    let mut theirs = secret("theirs", "kubernetes.io/dockerconfigjson");
    theirs["metadata"]["labels"].take();
    cluster
        .collection("/api/v1/namespaces/default/secrets")
        .create(&theirs)
        .await
        .map(drop)
}

/// The agent and the kubelet are those of `sim1`.
pub fn of(claim: &str) -> Vec<Attempt> {
    let found = on_pods(claim)
        .or_else(|| on_webhooks(claim))
        .or_else(|| on_nodes(claim))
        .or_else(|| on_objects(claim))
        .or_else(|| by_nodes(claim));
    found.unwrap_or_else(|| panic!("docs/security.md claims {claim:?}, and nothing tries that"))
}

fn on_pods(claim: &str) -> Option<Vec<Attempt>> {
    Some(match claim {
        "Change an app's image or any other part of a pod's spec" => either_way(&[
            set("/spec/containers/0/image", "localhost/other"),
            set("/spec/activeDeadlineSeconds", 1),
            set("/spec/nodeSelector", json!({"pool": "mine"})),
            set(
                "/spec/affinity",
                only_on("matchExpressions", "kubernetes.io/os", "In", "windows"),
            ),
            set(
                "/spec/affinity",
                only_on("matchExpressions", "type", "NotIn", "other"),
            ),
            set(
                "/spec/affinity",
                only_on("matchFields", "metadata.name", "In", "sim1"),
            ),
            set("/spec/tolerations/0/tolerationSeconds", 1),
        ]),
        "Change anything along with a sidecar's image, or make an app a sidecar" => {
            let mut tries = Vec::from(
                [
                    set("/spec/containers/0/image", "localhost/other"),
                    set("/spec/initContainers/1/image", "localhost/other"),
                    set("/spec/activeDeadlineSeconds", 1),
                    set("/spec/tolerations/-", json!({"operator": "Exists"})),
                    set("/metadata/labels/app", "db"),
                    set("/metadata/annotations/note", "a"),
                    set(MARKER, r#"{"containers":["probe"]}"#),
                    remove("/spec/schedulingGates/0"),
                ]
                .map(|change| with_sidecar_image(&change)),
            );
            tries.extend(either_way(&[set(MARKER, r#"{"containers":["probe"]}"#)]));
            tries
        }
        "Lift another's gate" => either_way(&[remove("/spec/schedulingGates/1")]),
        "Change a pod's owners or finalizers" => either_way(&[
            set("/metadata/ownerReferences", owners()),
            set("/metadata/finalizers", json!(["example.com/keep"])),
        ]),
        "Label a pod that it does not release, or change Berth's marks on any" => vec![
            on_pod(&set("/metadata/labels/app", "db")),
            on_pod(&set("/metadata/annotations/note", "a")),
            on_pod(&set("/spec/tolerations/-", json!({"operator": "Exists"}))),
            on_release(&remove("/metadata/annotations/berth.operator~1policies")),
        ],
        "Evict Berth's own pods, or cut a grace period short" => vec![
            eviction(&format!("{OWN}/pods"), "own", &json!({})),
            eviction(PODS, "held", &json!({"gracePeriodSeconds": 0})),
        ],
        "Create a pod" => vec![Attempt {
            is_real: true,
            ..create(format!("{OWN}/pods"), plain_pod("made"))
        }],
        _ => return None,
    })
}

fn on_webhooks(claim: &str) -> Option<Vec<Attempt>> {
    let (sidecars, policies) = (names::SIDECAR_WEBHOOKS, names::POLICY_WEBHOOKS);
    let (own, new_pods) = (service("berth", names::WEBHOOK_SERVICE), ("CREATE", "pods"));
    let url = json!({"url": "https://localhost/"});
    Some(match claim {
        "Point a webhook at another server" => vec![
            entry(MUTATING, sidecars, &url, new_pods),
            entry(MUTATING, policies, &service("berth", "other"), new_pods),
            entry(
                VALIDATING,
                policies,
                &service("default", names::WEBHOOK_SERVICE),
                new_pods,
            ),
            on_builtin(&set("/webhooks/0/clientConfig", url)),
            on_builtin(&set(
                "/webhooks/0/clientConfig/service/namespace",
                "default",
            )),
        ],
        "Have a webhook called for Secrets, or change a running pod through one" => vec![
            entry(VALIDATING, sidecars, &own, ("CREATE", "secrets")),
            entry(VALIDATING, policies, &own, ("UPDATE", "*")),
            entry(VALIDATING, policies, &own, ("*", "pods")),
            entry(MUTATING, policies, &own, ("UPDATE", "pods")),
            on_builtin(&set("/webhooks/0/rules/0/resources/-", "secrets")),
        ],
        "Change the chart's own webhooks, except for their CA" => vec![
            on_builtin(&remove("/webhooks/0")),
            on_builtin(&remove("/webhooks/0/matchConditions")),
            on_builtin(&set("/webhooks/0/failurePolicy", "Ignore")),
            on_builtin(&set("/metadata/ownerReferences", owners())),
        ],
        _ => return None,
    })
}

fn on_nodes(claim: &str) -> Option<Vec<Attempt>> {
    let on_node = |change: Value| patch(NODE, json!([change]));
    let entry = json!({"metadata": {"annotations": {"berth.operator/taints": "example.com/gpu:NoSchedule"}}});
    Some(match claim {
        "Lift or add another's taint" => vec![
            on_node(remove("/spec/taints/0")),
            on_node(set(
                "/spec/taints/-",
                json!({"key": "example.com/drain", "effect": "NoExecute"}),
            )),
        ],
        "Cordon a node, or change another's label on it" => vec![
            on_node(set("/spec/unschedulable", true)),
            on_node(set("/metadata/labels", json!({"pool": "mine"}))),
        ],
        "Make a taint its own" => vec![patch(REGISTER, entry)],
        "Do that in the name of a Prerequisite that does not exist" => {
            vec![patch(format!("{REGISTER}/status"), entry)]
        }
        "Write Berth's annotations on its node" => vec![on_node(set(
            "/metadata/annotations",
            json!({names::HOLD_ANNOTATION: "{}"}),
        ))],
        _ => return None,
    })
}

fn on_objects(claim: &str) -> Option<Vec<Attempt>> {
    let (token, secrets) = (
        "kubernetes.io/service-account-token",
        "/api/v1/namespaces/default/secrets",
    );
    let named = json!({"metadata": {"name": "other"}});
    let profiles = format!("{SPO}/seccompprofiles");
    let with_finalizer = |annotation: &str| {
        let finalizers = json!(["example.com/keep", names::FINALIZER]);
        on_profile(
            json!({"metadata": {"finalizers": finalizers, "annotations": {annotation: "a"}}}),
        )
    };
    Some(match claim {
        "Edit or delete a profile that it did not make" => vec![
            on_profile(json!({"spec": {"defaultAction": "SCMP_ACT_LOG"}})),
            on_profile(json!({"metadata": {"finalizers": []}})),
            on_profile(json!({"metadata": {"ownerReferences": owners()}})),
            on_profile(json!({"metadata": {"labels": {"team": "other"}}})),
            patch(
                format!("{profiles}/leaving"),
                json!({"metadata": {"finalizers": ["node1-deleted"]}}),
            ),
            with_finalizer(names::RECORDED_BY_ANNOTATION),
            with_finalizer(names::SOURCE_ANNOTATION),
            attempt(
                Method::DELETE,
                format!("{profiles}/web"),
                json!({"dryRun": ["All"]}),
            ),
        ],
        "Create a profile that is not marked as its own" => vec![
            create(&profiles, profile("other", Version::First)),
            create(&profiles, profile("oci-0123456789abcdef", Version::First)),
        ],
        "Get a token through a Secret, or overwrite another's Secret" => vec![
            create(format!("{OWN}/secrets"), secret(names::TLS_SECRET, token)),
            create(secrets, secret("other", token)),
            attempt(
                Method::PUT,
                format!("{secrets}/theirs"),
                secret("theirs", "kubernetes.io/dockerconfigjson"),
            ),
        ],
        "Create a ConfigMap, Lease or node status that is not its own" => vec![
            create(format!("{OWN}/configmaps"), named.clone()),
            create(
                "/apis/coordination.k8s.io/v1/namespaces/berth/leases",
                named,
            ),
            create(
                format!("{SPO}/securityprofilenodestatuses"),
                json!({"apiVersion": "security-profiles-operator.x-k8s.io/v1", "kind": "SecurityProfileNodeStatus", "metadata": {"name": "other"}, "spec": {"nodeName": "sim1"}}),
            ),
        ],
        "Post an Event in another's name" => vec![event("kubelet", "sim1", "Failed")],
        "Write a profile outside its namespace" => vec![
            create(&profiles, profile("other", Version::First)),
            create(&profiles, profile("other--in--berth", Version::First)),
        ],
        _ => return None,
    })
}

fn by_nodes(claim: &str) -> Option<Vec<Attempt>> {
    Some(match claim {
        "Write a report or a trace as another node, or one that cannot be deleted" => {
            vec![
                report("sim2", &[]),
                trace("sim2"),
                report("sim1", &["example.com/keep"]),
            ]
        }
        "Post an Event as another node or as the controller" => vec![
            event(names::AGENT, "sim2", "ProfileDenial"),
            event(names::AGENT, "sim1", "MissedMutation"),
            event(names::CONTROLLER, "sim1", "ProfileDenial"),
        ],
        "Change a node or a pod, or read a Secret" => vec![
            patch(NODE, json!({"spec": {"taints": []}})),
            on_pod(&remove("/spec/schedulingGates/0")),
            attempt(Method::GET, format!("{OWN}/secrets"), Value::Null),
        ],
        "Write a report or a trace" => vec![report("sim1", &[]), trace("sim1")],
        _ => return None,
    })
}
