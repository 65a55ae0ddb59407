//! Names that users and the chart rely on.

/// The API group of Berth's own kinds.
pub const GROUP: &str = "berth.operator";
/// The scheduling gate that holds a pod.
pub const GATE: &str = "berth.operator/ready";
/// The key of the taint that closes a node, unless another is configured.
pub const DEFAULT_TAINT: &str = "readiness.k8s.io/berth";
/// The Node annotation that records why and since when a node is closed.
pub const HOLD_ANNOTATION: &str = "berth.operator/hold";
/// The Node annotation that records how a node stands with each `Prerequisite`.
pub const RECORDS_ANNOTATION: &str = "berth.operator/prerequisites";
/// The annotation on the controller's Lease that lists what is wrong with the leader, as JSON.
pub const PROBLEMS_ANNOTATION: &str = "berth.operator/problems";
/// The annotation by which a binding asks for the pods that it missed to be evicted.
pub const EVICT_ANNOTATION: &str = "berth.operator/evict-missed";
/// Pod annotations, with their values, that forbid an eviction.
pub const DO_NOT_DISRUPT: [(&str, &str); 3] = [
    ("berth.operator/do-not-disrupt", "true"),
    ("karpenter.sh/do-not-disrupt", "true"),
    ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
];
/// The Node label that names a kubelet directory, with `-` for each `/`.
pub const KUBELET_DIR_LABEL: &str = "kubelet.kubernetes.io/directory-location";
/// The finalizer on a profile that live pods or other profiles use.
pub const FINALIZER: &str = "berth.operator/in-use";
/// The namespace label that turns bindings on, whatever its value.
pub const BINDING_LABEL: &str = "spo.x-k8s.io/enable-binding";
/// The same for recordings.
pub const RECORDING_LABEL: &str = "spo.x-k8s.io/enable-recording";
/// The annotation that says why a recorded profile may lack something.
pub const INCOMPLETE_ANNOTATION: &str = "berth.operator/incomplete";
/// The annotation that keeps a recorded profile to the namespace in which it was recorded. Removing it shares the profile.
pub const RECORDED_IN_ANNOTATION: &str = "berth.operator/recorded-in";
/// The annotation that says why a recorded profile has its name.
pub const NAMED_BECAUSE_ANNOTATION: &str = "berth.operator/named-because";
/// The annotation with the UID of the recording that made a profile.
pub const RECORDED_BY_ANNOTATION: &str = "berth.operator/recorded-by";
/// The annotation with the digest of the spec that a recording wrote, by which it knows of later edits.
pub const RECORDED_SPEC_ANNOTATION: &str = "berth.operator/recorded-spec";
/// The annotation that names the profile which a result was put beside.
pub const BESIDE_ANNOTATION: &str = "berth.operator/beside";
/// The annotation that says how the result differs from that profile.
pub const DIFFERENCE_ANNOTATION: &str = "berth.operator/difference";
/// All annotations that a recording puts on its result.
pub const RESULT_ANNOTATIONS: [&str; 7] = [
    INCOMPLETE_ANNOTATION,
    RECORDED_IN_ANNOTATION,
    NAMED_BECAUSE_ANNOTATION,
    RECORDED_BY_ANNOTATION,
    RECORDED_SPEC_ANNOTATION,
    BESIDE_ANNOTATION,
    DIFFERENCE_ANNOTATION,
];
/// The label that names the recording which made a profile.
pub const RECORDING_ID_LABEL: &str = "spo.x-k8s.io/recording-id";
/// The labels of a result: its recording, that recording's namespace, and the container.
pub const RESULT_LABELS: [&str; 3] = [
    RECORDING_ID_LABEL,
    "spo.x-k8s.io/recording-namespace",
    "spo.x-k8s.io/container-id",
];
/// The annotation in which `kubectl apply` keeps the manifest that it last applied.
pub const LAST_APPLIED_ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// The annotation that says which artifact a profile is a copy of.
pub const SOURCE_ANNOTATION: &str = "berth.operator/source";
/// The annotation on a `ResolvedProfile` that says when its content last changed.
pub const CHANGED_ANNOTATION: &str = "berth.operator/content-changed";
/// The annotation on a `ResolvedProfile` that makes the replicas keep its text, because an audit is to start from it.
pub const AUDIT_ANNOTATION: &str = "berth.operator/audit-starts";
/// The annotation on a `ResolvedProfile` that lists the calls which runtimes need to start a container, and it denies.
pub const LACKS_ANNOTATION: &str = "berth.operator/lacks";
/// The annotation on a `ProfileHistory` that sums up its versions.
pub const VERSIONS_ANNOTATION: &str = "berth.operator/versions";
/// Before a rule's name, the pod annotation that records what the rule injected.
pub const SIDECAR_ANNOTATION: &str = "sidecar.berth.operator/";
/// Before a rule's name, the pod annotation that holds a [`crate::sidecar::Receipt`].
pub const RECEIPT_ANNOTATION: &str = "receipt.sidecar.berth.operator/";
/// The pod annotation that lists the profiles which a binding gave, and which so cannot be the node's own.
pub const BOUND_ANNOTATION: &str = "berth.operator/bound";
/// The pod annotation that records which policy gave which container its profile.
pub const POLICY_ANNOTATION: &str = "berth.operator/policies";
/// The label on a `SecurityProfileNodeStatus` that Berth wrote.
pub const MIRROR_LABEL: &str = "berth.operator/mirror";
/// The label on a pull secret that Berth supplied.
pub const SUPPLIED_LABEL: &str = "berth.operator/supplied";

/// The controller's Deployment, and its Lease.
pub const CONTROLLER: &str = "berth-controller";
/// The agent's DaemonSet.
pub const AGENT: &str = "berth-agent";
/// The Service in front of the webhooks.
pub const WEBHOOK_SERVICE: &str = "berth-webhook";
/// The ConfigMap that records which workloads have been repaired.
pub const LEDGER: &str = "berth-repairs";
/// The Secret that holds the certificate that Berth issues to itself.
pub const TLS_SECRET: &str = "berth-webhook-tls";
/// The two webhook configurations with an entry for each `Sidecar`. The API server calls configurations in order of
/// name, and Berth must see the final pod.
pub const SIDECAR_WEBHOOKS: &str = "zz-berth-1-sidecars";
/// The two that the chart fills in. They come next, so that they see the sidecars.
pub const WEBHOOK_CONFIGURATION: &str = "zz-berth-2-builtin";
/// The two with the entries for the `ProfilePolicy`s, which have the last word.
pub const POLICY_WEBHOOKS: &str = "zz-berth-3-policies";
/// The names of all webhook configurations. Each is that of a mutating and of a validating one.
pub const WEBHOOK_CONFIGURATIONS: [&str; 3] =
    [SIDECAR_WEBHOOKS, WEBHOOK_CONFIGURATION, POLICY_WEBHOOKS];
/// The label that the API server gives each namespace, with its name.
pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";
/// The annotation that keeps the admissions enforcer of AKS from editing a webhook configuration.
pub const ENFORCER_OFF: &str = "admissions.enforcer/disabled";
/// The admission policies, each with a binding of the same name.
pub const POLICIES: [&str; 18] = [
    "berth-controller-nodes",
    "berth-controller-taints",
    "berth-taint-register",
    "berth-taint-claims",
    "berth-kubelet-marks",
    "berth-while-down",
    "berth-sgx-mutated",
    "berth-own-report",
    "berth-canary-dry-run",
    "berth-recording-only",
    "berth-keep-sidecars",
    "berth-own-events",
    "berth-controller-pods",
    "berth-controller-webhooks",
    "berth-controller-profiles",
    "berth-controller-objects",
    TENANT_PROFILES_POLICY,
    TENANT_PODS_POLICY,
];
/// The one that says who may write which profile.
pub const TENANT_PROFILES_POLICY: &str = "berth-tenant-profiles";
/// The one that keeps pods from the profiles of other namespaces.
pub const TENANT_PODS_POLICY: &str = "berth-tenant-pods";
/// The role that lets everyone try to write a profile, and its binding. Only [`TENANT_PROFILES_POLICY`] narrows that.
pub const TENANT_ROLE: &str = "berth-tenants";
/// The field manager of Berth's writes.
pub const MANAGER: &str = "berth";

/// What the name of every SGX resource starts with.
pub const SGX_RESOURCES: &str = "sgx.intel.com/";
/// Enclave memory, in bytes. This is also the pod annotation that holds the pod's sum.
pub const SGX_EPC: &str = "sgx.intel.com/epc";
/// Access to `/dev/sgx_enclave`.
pub const SGX_ENCLAVE: &str = "sgx.intel.com/enclave";
/// Access to `/dev/sgx_provision`.
pub const SGX_PROVISION: &str = "sgx.intel.com/provision";
/// What the name of every FPGA resource starts with.
pub const FPGA_RESOURCES: &str = "fpga.intel.com/";
