//! Names that users and the chart rely on.

/// The scheduling gate that holds a pod.
pub const GATE: &str = "berth.operator/ready";
/// The key of the taint that closes a node, unless another is configured.
pub const DEFAULT_TAINT: &str = "readiness.k8s.io/berth";
/// The Node annotation that records why and since when a node is closed.
pub const HOLD_ANNOTATION: &str = "berth.operator/hold";
/// The Node label that names a kubelet directory, with `-` for each `/`.
pub const KUBELET_DIR_LABEL: &str = "kubelet.kubernetes.io/directory-location";
/// The finalizer on a profile that live pods or other profiles use.
pub const FINALIZER: &str = "berth.operator/in-use";
/// The namespace label that turns bindings on, whatever its value.
pub const BINDING_LABEL: &str = "spo.x-k8s.io/enable-binding";
/// Before a rule's name, the pod annotation that records what the rule injected.
pub const SIDECAR_ANNOTATION: &str = "sidecar.berth.operator/";
/// The label on a pull secret that Berth supplied.
pub const SUPPLIED_LABEL: &str = "berth.operator/supplied";

/// The controller's Deployment, and its Lease.
pub const CONTROLLER: &str = "berth-controller";
/// The agent's DaemonSet.
pub const AGENT: &str = "berth-agent";
/// The Service in front of the webhooks.
pub const WEBHOOK_SERVICE: &str = "berth-webhook";
/// The Secret that holds the certificate that Berth issues to itself.
pub const TLS_SECRET: &str = "berth-webhook-tls";
/// The two webhook configurations with an entry for each `Sidecar`. The API server calls configurations in order of
/// name, and Berth must see the final pod.
pub const SIDECAR_WEBHOOKS: &str = "zz-berth-1-sidecars";
/// The two that the chart fills in. They come last, so that they see the sidecars.
pub const WEBHOOK_CONFIGURATION: &str = "zz-berth-2-builtin";
/// The admission policies, each with a binding of the same name.
pub const POLICIES: [&str; 2] = ["berth-own-report", "berth-canary-dry-run"];
/// The field manager of Berth's writes.
pub const MANAGER: &str = "berth";

/// The security module of seccomp profiles, in reports and resolved profiles.
pub const SECCOMP: &str = "seccomp";
