# The image of the controller, the agent and the hooks.
image: localhost/berth:dev
# A digest such as sha256:0123…, which then decides in place of the image's tag or its own digest.
imageDigest: ""
imagePullPolicy: IfNotPresent
# As in a pod: [{name: my-secret}]
imagePullSecrets: []
# error, warn, info, debug or trace.
logLevel: info

crds:
  # The CRDs are upgraded with the chart, and are kept when it is uninstalled.
  install: true

hooks:
  # Prove admission after an install or upgrade, and clear gates, taints and finalizers before an uninstall.
  enabled: true
  # How long the proof may take.
  timeout: 4m

gate:
  # Hold a pod until its profile is on the nodes that it could land on.
  enabled: true

# Hold and change pods in kube-system too. Those that need Berth are then refused while it is down.
kubeSystem: false

# Let a Sidecar have its pull secrets copied to the namespaces that it selects. The controller can then read and write
# every Secret of the cluster.
supplyPullSecrets: false

sidecars:
  # Let a Sidecar with update.strategy: InPlace change its images in pods that run. The controller can then give any
  # image to any injected container.
  inPlace: false

# Keep a SecurityProfileNodeStatus for each profile and node, for scripts that read them. That many objects and writes
# are what Berth otherwise avoids.
nodeStatusMirror: false

taint:
  # Close a node until it has every profile and meets every Prerequisite.
  enabled: true
  # Cluster Autoscaler needs a key under startup-taint.cluster-autoscaler.kubernetes.io/.
  key: readiness.k8s.io/berth
  # The key for a node that had been open and is closed for lagging. Empty means the key above. Cluster Autoscaler needs
  # one under status-taint.cluster-autoscaler.kubernetes.io/.
  statusKey: ""
  # How long a node may lag or fail before it is closed.
  lagGrace: 10s

# How long a node, a DaemonSet's pod or a container is held at most. "never" means no limit.
maxHold: 5m

nri:
  # Let the runtime create a container only when its profile is current and its node meets every Prerequisite. It needs
  # containerd 2 or CRI-O 1.30. The agent gets the runtime's socket for plugins, which is as good as root on the node.
  enabled: false
  # That socket.
  socket: /var/run/nri/nri.sock
  # Hold the control plane's static pods too. A node with the only API server then waits out the maximum hold at each boot.
  holdControlPlane: false
  hostPlugin:
    # With nri.enabled, hold containers right after a boot too, by a small program that the agent puts on the node.
    enabled: false
    # The folder whose programs the runtime starts as plugins.
    dir: /opt/nri/plugins

kubelet:
  # Every kubelet directory in the cluster. Each agent finds out which one its node uses.
  dirs: [/var/lib/kubelet]
  # With false, an agent takes the directory that its node's label names, or else the first, unchecked.
  verify: true

seccomp:
  # If not empty, a profile that allows any other syscall is refused.
  allowedSyscalls: []
  # The actions that count as allowing. Empty means SCMP_ACT_ALLOW, _LOG, _TRACE and _NOTIFY.
  allowedActions: []

tenants:
  # Let a namespace's admins write the SeccompProfiles named NAME--in--NAMESPACE, which only that namespace can use.
  # Everyone who can log in may then read all SeccompProfiles.
  enabled: false
  # The most that those may allow: the name of a SeccompProfile, or builtin://runtime-default.
  ceiling: builtin://runtime-default
  quota:
    # How many profiles each namespace may have.
    profiles: 20
    # How many KiB they may have together. Each counts with the larger of its spec and its file.
    kibibytes: 512

# Either of these two makes the agent privileged, with the node's file system mounted, to run the node's own loader.
apparmor:
  # While Berth is down, any pod that names a Localhost AppArmor profile is then refused.
  enabled: false

selinux:
  enabled: false
  # The templates that a profile may inherit besides container, such as net_container.
  allowedSystemProfiles: []
  # What to take off the built-in deny lists of SelinuxProfile, and what to add to them.
  allowedTypes: []
  allowedClasses: []
  allowedPermissions: []
  deniedTypes: []
  deniedClasses: []
  deniedPermissions: []
  # The agent's memory limit in place of the one below: semodule compiles the node's whole policy.
  agentMemory: 1Gi

devices:
  sgx:
    # Give a container that asks for sgx.intel.com/epc the enclave device, and refuse one that has not got it.
    enabled: false
    # The namespaces that may have the provisioning device. It can identify the processor.
    provisionNamespaces: ["*"]
    plugin:
      # Offer the devices and the enclave memory from Berth's agent. Turn this off to keep Intel's plugin.
      enabled: true
      # How many containers of a node may have each device.
      limit: 110
      # The enclave memory of every node with the device, such as 64Mi. If empty, each processor is asked.
      epcSize: ""
      # The kubelet keeps this folder here whatever its own directory is.
      socketDir: /var/lib/kubelet/device-plugins
  fpga:
    # Translate fpga.intel.com/NAME by the AcceleratorFunctions and FpgaRegions of the pod's namespace.
    enabled: false

repair:
  # Evict a pod that missed a device mutation and is not Ready, or that missed a rule which asks for evictions.
  # The controller can then evict any pod. With false, missed pods only get an Event.
  evict: true
  # Evict a pod that missed a device mutation even if it is Ready.
  readyPods: false

recording:
  # Act on ProfileRecordings. The agent gets the node's process namespace and capabilities for BPF and audit, and the
  # controller may create and delete profiles.
  enabled: false

denials:
  # Tell what profiles deny, in the agent's log, in metrics and in Events. The agent gets the same rights as for recording,
  # and its probe adds a little to every syscall on the node. An audit of a profile needs this or recording.enabled.
  enabled: false
  # Which denials are told. Each filter has priority, level (Metadata or None), matchKeys and matchValues.
  filters: []
  file:
    # A file on the node that gets the lines too.
    path: ""
    # The size at which it is rotated.
    maxSize: 100Mi
    # How many older files are kept.
    backups: 3

oci:
  # Pull oci:// base profiles. The controller may then create and delete SeccompProfiles.
  enabled: false
  # The public keys, in PEM, whose signatures are trusted.
  publicKeys: []
  # The trusted keyless signers. Each has a subject and an issuer, both regular expressions that must match the whole.
  identities: []
  # The trusted root of your own Sigstore instance, in JSON. If empty, it is that of the public one.
  trustedRoot: ""
  # Accept any artifact, signed or not.
  insecureSkipSignatures: false
  # The names of pull secrets in Berth's namespace.
  pullSecrets: []
  # Certificate authorities for registries, in PEM, besides the public ones.
  ca: ""
  # The registries that have no TLS, each as HOST:PORT.
  plainHttp: []
  # How often a tag is looked up again.
  refresh: 1h
  # Whose profile every node gets, if an artifact has several.
  platform: linux/amd64

# Refuse a first install where the pods of the controller or the agent would not be created.
preflight: true

# Create a ResourceQuota that permits the priority classes of the controller and the agent. GKE needs one.
priorityQuota: false

webhooks:
  # On each webhook configuration. They also get admissions.enforcer/disabled: "true", for AKS, unless it is set here.
  annotations: {}
  # Let an upgrade keep the tests that a platform has added to a namespaceSelector. Otherwise Helm 4 fails on them.
  keepPlatformEdits: true

openshift:
  # Create SCCs for the agent and the canary, and let OpenShift choose the controller's user. The controller may then use
  # every SCC, which it needs to lift gates.
  enabled: false
  # For each key, an SCC like restricted-v2 that allows more profiles. Each has serviceAccounts, such as [shop/web, bank/*],
  # and seccompProfiles, such as [operator/web.json], or a selinuxType, or both.
  workloads: {}

tls:
  # A Secret with tls.crt, tls.key and ca.crt for berth-webhook.NAMESPACE.svc. If empty, Berth issues its own.
  secretName: ""
  # How long Berth's own certificate is valid. It is replaced after two thirds of that.
  lifetime: 8760h

monitoring:
  # A PodMonitor and a PrometheusRule. Both need the CRDs of the Prometheus Operator.
  podMonitor: false
  alerts: false
  # A ConfigMap that Grafana's dashboard sidecar picks up.
  dashboard: false
  # Labels on those three, for the selectors of your Prometheus.
  labels: {}

controller:
  replicas: 2
  priorityClassName: system-cluster-critical
  # For clusters whose API server cannot reach the pod network.
  hostNetwork: false
  webhookPort: 9443
  metricsPort: 9780
  # The controller's share of the API server's concurrency. Admission gets half as much again. 0 creates no priority level.
  apiShares: 30
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}
  nodeSelector:
    kubernetes.io/os: linux
  affinity: {}
  # Berth's own taint is always tolerated. Add the taint of any Prerequisite that could close every node;
  # otherwise that taint is kept off the controller's last node.
  tolerations: []
  podLabels: {}
  podAnnotations: {}

agent:
  priorityClassName: system-node-critical
  # A port of the node, since the agent uses the host's network.
  metricsPort: 9781
  # How long the file of a removed profile outlasts the last pod on the node that names it.
  keepRemoved: 2m
  # Whether each NodeReport lists every profile in spec.profiles. Turn it off in a large cluster, and on before a rollback.
  listProfiles: true
  # The files and sockets that Prerequisites may ask for. The folder of each is mounted read-only, and created if absent.
  hostPaths: []
  # A folder that every node has, with runc or crun in it or in its bin, sbin or local. It is mounted read-only. "" turns that off.
  runtimeDir: /usr
  # The agents' share of the API server's concurrency, in a priority level with a long queue. 0 creates no level.
  apiShares: 30
  # The API server's own address, for nodes that have no Service routing until the CNI runs.
  apiServer:
    host: ""
    port: 443
  resources:
    requests: {cpu: 5m, memory: 16Mi}
    limits: {memory: 256Mi}
  # Nodes that these leave out get no profiles and are never closed.
  nodeSelector:
    kubernetes.io/os: linux
  affinity: {}
  tolerations:
    - operator: Exists
  podLabels: {}
  podAnnotations: {}
