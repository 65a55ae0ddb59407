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

/// The controller's Deployment, and its Lease.
pub const CONTROLLER: &str = "berth-controller";
/// The agent's DaemonSet.
pub const AGENT: &str = "berth-agent";
/// The Service in front of the webhooks.
pub const WEBHOOK_SERVICE: &str = "berth-webhook";
/// The Secret that holds the certificate that Berth issues to itself.
pub const TLS_SECRET: &str = "berth-webhook-tls";
/// Both webhook configurations. The API server calls them in order of name, and Berth must see the final pod.
pub const WEBHOOK_CONFIGURATION: &str = "zz-berth";
/// The admission policies, each with a binding of the same name.
pub const POLICIES: [&str; 2] = ["berth-own-report", "berth-canary-dry-run"];
/// The field manager of Berth's writes.
pub const MANAGER: &str = "berth";

/// The security module of seccomp profiles, in reports and resolved profiles.
pub const SECCOMP: &str = "seccomp";
