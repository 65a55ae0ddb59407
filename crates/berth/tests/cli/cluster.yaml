# A cluster with every trouble that `berth why` and `berth doctor` are meant to name.
apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: berth-controller, namespace: berth}
    spec: {template: {spec: {containers: [{args: [controller, --sgx, --fpga, --selinux]}], tolerations: [{key: readiness.k8s.io/berth}]}}}
    status: {readyReplicas: 2}
  - {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: berth-agent, namespace: berth}, spec: {template: {spec: {tolerations: [{operator: Exists}]}}}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {spo.x-k8s.io/enable-binding: "true"}}}
  - {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: zz-berth-1-sidecars}}
  - {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: zz-berth-1-sidecars}}
  - {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: zz-berth-2-builtin}, webhooks: [{name: gate.berth.operator}]}
  - {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: zz-berth-3-policies}}
  - {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: zz-berth-3-policies}}
  - {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: spo-mutating-webhook-configuration}}

  # Autoscalers that do not know the taint.
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: spot}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: told}, spec: {template: {spec: {startupTaints: [{key: readiness.k8s.io/berth}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: cluster-autoscaler, namespace: kube-system}}

  # A node that has just joined, and one whose kubelet is elsewhere.
  - apiVersion: v1
    kind: Node
    metadata:
      name: new
      annotations: {berth.operator/hold: '{"reason":"Joining","since":"2026-01-01T00:00:00Z","taint":"readiness.k8s.io/berth"}'}
    spec: {taints: [{key: readiness.k8s.io/berth, effect: NoSchedule}]}
  - {apiVersion: v1, kind: Node, metadata: {name: odd, uid: odd}}
  - apiVersion: berth.operator/v1
    kind: NodeReport
    metadata: {name: odd}
    spec: {nodeUid: odd, bootId: "", errors: [{reason: WrongKubeletDirectory, message: "the kubelet's directory is not /var/lib/kubelet"}]}
  - {apiVersion: berth.operator/v1, kind: ResolvedProfile, metadata: {name: seccomp.web}, spec: {module: seccomp, path: operator/web.json, digest: "00000000000000aa", content: "{}"}}

  # Deletions that hang.
  - apiVersion: security-profiles-operator.x-k8s.io/v1
    kind: SeccompProfile
    metadata: {name: web, deletionTimestamp: "2026-01-01T00:00:00Z", finalizers: [berth.operator/in-use]}
    spec: {defaultAction: SCMP_ACT_LOG}
    status:
      conditions:
        - {type: FinalizerRefused, status: "True", reason: Forbidden, message: A policy refuses to change the finalizer., lastTransitionTime: "2026-01-01T00:00:00Z"}
  - apiVersion: security-profiles-operator.x-k8s.io/v1
    kind: SelinuxProfile
    metadata: {name: logs, deletionTimestamp: "2026-01-01T00:00:00Z", finalizers: [a-deleted, b-deleted, c-deleted, d-deleted, in-use-by-active-pods]}

  # Pods that raced with their profile, or with a webhook.
  - apiVersion: v1
    kind: Pod
    metadata: {name: early, namespace: default}
    spec: {schedulingGates: [{name: berth.operator/ready}], securityContext: {seccompProfile: {type: Localhost, localhostProfile: operator/absent.json}}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: pending, namespace: default}
    spec: {securityContext: &web {seccompProfile: {type: Localhost, localhostProfile: operator/web.json}}}
    status: {conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: 1 node(s) had untolerated taint.}]}
  - apiVersion: v1
    kind: Pod
    metadata: {name: bound, namespace: default}
    spec: {nodeName: odd, securityContext: *web}
    status: {containerStatuses: [{name: app, state: {waiting: {reason: CreateContainerError, message: cannot load seccomp profile}}}]}
  - apiVersion: v1
    kind: Pod
    metadata: {name: enclave, namespace: default}
    spec: {nodeName: odd, containers: [{name: app, resources: {limits: {sgx.intel.com/epc: 1Mi}}}]}
  - apiVersion: v1
    kind: Pod
    metadata: {name: fpga-1-a, namespace: default, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: fpga-1, uid: "1", controller: true}]}
    spec: {containers: [{name: app, resources: {limits: {fpga.intel.com/demo: "1"}}}]}
  - apiVersion: security-profiles-operator.x-k8s.io/v1
    kind: ProfileBinding
    metadata: {name: dangling, namespace: default, generation: 1}
    spec: {profileRef: {kind: SeccompProfile, name: absent}, image: other}
    status:
      conditions:
        - {type: Ready, status: "False", observedGeneration: 1, reason: ProfileMissing, message: There is no SeccompProfile absent., lastTransitionTime: "2026-01-01T00:00:00Z"}

  # Workloads whose pods are refused.
  - apiVersion: v1
    kind: Event
    metadata: {name: a, namespace: default}
    involvedObject: {kind: StatefulSet, namespace: default, name: privileged}
    message: 'Internal error occurred: add operation does not apply: doc is missing path: "/metadata/annotations/container.apparmor.security.beta.kubernetes.io~1sensor"'
  - apiVersion: v1
    kind: Event
    metadata: {name: b, namespace: default}
    involvedObject: {kind: ReplicaSet, namespace: default, name: shop-5d8f}
    message: 'failed calling webhook "binding.berth.operator": no endpoints available'
