# Written by `cargo xtask generate`. Do not edit.
---
# Source: berth/templates/controller.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: berth-controller
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
  namespace: "placeholder-namespace"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/component: controller
---
# Source: berth/templates/agent-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-agent
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: agent
  namespace: "placeholder-namespace"
---
# Source: berth/templates/controller-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-controller
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
  namespace: "placeholder-namespace"
---
# Source: berth/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-agent
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: agent
rules:
  - {apiGroups: [berth.operator], resources: [resolvedprofiles], verbs: [list, watch]}
  - {apiGroups: [berth.operator], resources: [nodereports], verbs: [list, watch, create, update]}
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
---
# Source: berth/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-controller
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
rules:
  - apiGroups: [security-profiles-operator.x-k8s.io]
    resources: [seccompprofiles, apparmorprofiles, selinuxprofiles, rawselinuxprofiles]
    verbs: [get, list, watch, patch]
  - apiGroups: [security-profiles-operator.x-k8s.io]
    resources: [seccompprofiles/status, apparmorprofiles/status, selinuxprofiles/status, rawselinuxprofiles/status]
    verbs: [patch]
  - {apiGroups: [berth.operator], resources: [resolvedprofiles], verbs: [list, watch, create, update, patch, delete]}
  - {apiGroups: [berth.operator], resources: [profilehistories], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [berth.operator], resources: [nodereports], verbs: [list, watch]}
  - {apiGroups: [security-profiles-operator.x-k8s.io], resources: [profilebindings], verbs: [list, watch]}
  - {apiGroups: [security-profiles-operator.x-k8s.io], resources: [profilebindings/status], verbs: [patch]}
  - {apiGroups: [security-profiles-operator.x-k8s.io], resources: [securityprofilesoperatordaemons], verbs: [list, watch]}
  - {apiGroups: [security-profiles-operator.x-k8s.io], resources: [securityprofilesoperatordaemons/status], verbs: [patch]}
  # With recording off, each recording's status says so.
  - {apiGroups: [security-profiles-operator.x-k8s.io], resources: [profilerecordings], verbs: [list, watch]}
  - {apiGroups: [security-profiles-operator.x-k8s.io], resources: [profilerecordings/status], verbs: [patch]}
  - {apiGroups: [berth.operator], resources: [sidecars, profilepolicies, prerequisites], verbs: [get, list, watch]}
  - {apiGroups: [berth.operator], resources: [sidecars/status, profilepolicies/status, prerequisites/status], verbs: [patch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [list, watch]}
  # A replacement is tried first. The policy berth-canary-dry-run allows only dry runs.
  - {apiGroups: [""], resources: [pods], verbs: [get, create]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
  # Patches lift the gate and the taint.
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # Patches publish the CA, and the entries for Sidecars and ProfilePolicies.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [zz-berth-1-sidecars, zz-berth-2-builtin, zz-berth-3-policies]
    verbs: [list, watch, patch]
---
# Source: berth/templates/reader-rbac.yaml
# Whoever has the role view, edit or admin in a namespace may read its bindings and recordings.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-view
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: readers
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [security-profiles-operator.x-k8s.io]
    resources: [profilebindings, profilerecordings]
    verbs: [get, list, watch]
---
# Source: berth/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-agent
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-agent}
subjects:
  - {kind: ServiceAccount, name: berth-agent, namespace: "placeholder-namespace"}
---
# Source: berth/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-controller
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-controller}
subjects:
  - {kind: ServiceAccount, name: berth-controller, namespace: "placeholder-namespace"}
---
# Source: berth/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-controller
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
  namespace: "placeholder-namespace"
rules:
  # For canaries. The policy berth-canary-dry-run allows only dry runs.
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  # RBAC cannot narrow "create" to a name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [berth-controller], verbs: [get, update]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [berth-repairs], verbs: [list, watch, update]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [berth-webhook-tls], verbs: [get, list, watch, update]}
---
# Source: berth/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-controller
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
  namespace: "placeholder-namespace"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-controller}
subjects:
  - {kind: ServiceAccount, name: berth-controller, namespace: "placeholder-namespace"}
---
# Source: berth/templates/controller.yaml
apiVersion: v1
kind: Service
metadata:
  name: berth-webhook
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
  namespace: "placeholder-namespace"
spec:
  selector:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
# Source: berth/templates/agent.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: berth-agent
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: agent
  namespace: "placeholder-namespace"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/component: agent
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: agent
        app.kubernetes.io/name: berth
    spec:
      serviceAccountName: berth-agent
      # A new node gets its profiles before it has a pod network or cluster DNS.
      hostNetwork: true
      dnsPolicy: Default
      terminationGracePeriodSeconds: 10
      enableServiceLinks: false
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      # Root owns the kubelet's folder, so no capability is needed. On SELinux hosts, only spc_t may write there.
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
        seLinuxOptions: {type: spc_t}
      containers:
        - name: agent
          image: placeholder-image
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          args:
            - agent
            - --metrics-port=9781
            - --keep-removed=2m
            - "--kubelet-dir=/var/lib/kubelet=/seccomp/0"
            - --runtime-dir=/runtime
          env:
            - {name: BERTH_LOG, value: info}
            - {name: NODE_NAME, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: spec.nodeName}}}
            - {name: POD_UID, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.uid}}}
          ports:
            - {name: metrics, containerPort: 9781}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 5m
              memory: 16Mi
          volumeMounts:
            - {name: seccomp-0, mountPath: /seccomp/0}
            # To read which seccomp files the node's runc or crun can load. Nothing in it is run.
            - {name: runtime, mountPath: /runtime, readOnly: true, recursiveReadOnly: IfPossible}
      volumes:
        - name: runtime
          hostPath: {path: "/usr", type: Directory}
        - name: seccomp-0
          hostPath: {path: "/var/lib/kubelet/seccomp", type: DirectoryOrCreate}
---
# Source: berth/templates/controller.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth-controller
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
  namespace: "placeholder-namespace"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/component: controller
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/name: berth
    spec:
      serviceAccountName: berth-controller
      hostNetwork: false
      enableServiceLinks: false
      priorityClassName: system-cluster-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - effect: NoSchedule
          key: readiness.k8s.io/berth
          operator: Exists
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: berth
              app.kubernetes.io/component: controller
      containers:
        - name: controller
          image: "placeholder-image"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          args:
            - controller
            - --namespace=placeholder-namespace
            - --gate=true
            - --kube-system=false
            - --supply-pull-secrets=false
            - --taint=true
            - --taint-key=readiness.k8s.io/berth
            - --lag-grace=10s
            - --max-hold=5m
            - --webhook-port=9443
            - --metrics-port=9780
            - --node-status-mirror=false
            - --evict=true
            - --evict-ready=false
            - --certificate-lifetime=8760h
          env:
            - {name: BERTH_LOG, value: info}
            - {name: POD_NAME, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}}
          ports:
            - {name: webhook, containerPort: 9443}
            - {name: metrics, containerPort: 9780}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 50m
              memory: 64Mi
---
# Source: berth/templates/webhooks.yaml
# The controller owns the entries, and makes them from the rules.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: zz-berth-1-sidecars
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
---
# Source: berth/templates/webhooks.yaml
# The controller owns the entries, and makes them from the rules.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: zz-berth-3-policies
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
---
# Source: berth/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: zz-berth-2-builtin
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
webhooks:
  - name: canary.berth.operator
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: berth-webhook, namespace: "placeholder-namespace", path: /canary/builtin}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: "placeholder-namespace"}}
    objectSelector: {matchLabels: {berth.operator/canary: builtin}}
    failurePolicy: Fail
    timeoutSeconds: 10
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: Namespaced}
    matchConditions:
      - name: needs-berth
        expression: >-
          !('kubernetes.io/config.mirror' in object.metadata.?annotations.orValue({})) &&
          request.namespace != 'kube-system' &&
          (request.namespace != 'placeholder-namespace' || request.dryRun)
  # This one gates too.
  - name: binding.berth.operator
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: berth-webhook, namespace: "placeholder-namespace", path: /bindings/mutate}
    reinvocationPolicy: IfNeeded
    namespaceSelector: {matchExpressions: [{key: spo.x-k8s.io/enable-binding, operator: Exists}]}
    failurePolicy: Fail
    timeoutSeconds: 10
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: Namespaced}
    matchConditions:
      - name: needs-berth
        expression: >-
          !('kubernetes.io/config.mirror' in object.metadata.?annotations.orValue({})) &&
          request.namespace != 'kube-system' &&
          (request.namespace != 'placeholder-namespace' || request.dryRun)
  - name: ephemeral.berth.operator
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: berth-webhook, namespace: "placeholder-namespace", path: /ephemeral/mutate}
    reinvocationPolicy: IfNeeded
    namespaceSelector: {matchExpressions: [{key: spo.x-k8s.io/enable-binding, operator: Exists}]}
    failurePolicy: Fail
    timeoutSeconds: 10
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/ephemeralcontainers], scope: Namespaced}
    matchConditions:
      - name: needs-berth
        expression: >-
          !('kubernetes.io/config.mirror' in object.metadata.?annotations.orValue({})) &&
          request.namespace != 'kube-system' &&
          (request.namespace != 'placeholder-namespace' || request.dryRun)
  - name: gate.berth.operator
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: berth-webhook, namespace: "placeholder-namespace", path: /pods/mutate}
    reinvocationPolicy: IfNeeded
    namespaceSelector: {matchExpressions: [{key: spo.x-k8s.io/enable-binding, operator: DoesNotExist}]}
    failurePolicy: Fail
    timeoutSeconds: 10
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: Namespaced}
    matchConditions:
      - name: needs-berth
        expression: >-
          (([object.spec] + object.spec.containers + object.spec.?initContainers.orValue([])).exists(c,
          c.?securityContext.?seccompProfile.?localhostProfile.orValue('').startsWith('operator/'))) &&
          !('kubernetes.io/config.mirror' in object.metadata.?annotations.orValue({})) &&
          request.namespace != 'kube-system' &&
          (request.namespace != 'placeholder-namespace' || request.dryRun)
  - name: taint.berth.operator
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: berth-webhook, namespace: "placeholder-namespace", path: /nodes/mutate}
    reinvocationPolicy: IfNeeded
    # Nodes must be able to join while Berth is down.
    failurePolicy: Ignore
    # This includes the time that the API server itself needs for a burst of nodes.
    timeoutSeconds: 5
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [nodes], scope: Cluster}
---
# Source: berth/templates/webhooks.yaml
# The controller owns the entries, and makes them from the rules.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: zz-berth-1-sidecars
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
---
# Source: berth/templates/webhooks.yaml
# The controller owns the entries, and makes them from the rules.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: zz-berth-3-policies
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
---
# Source: berth/templates/webhooks.yaml
# A later webhook can change a pod that the mutating ones have already let pass.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: zz-berth-2-builtin
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
webhooks:
  # This one gates too.
  - name: binding.berth.operator
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: berth-webhook, namespace: "placeholder-namespace", path: /bindings/validate}
    namespaceSelector: {matchExpressions: [{key: spo.x-k8s.io/enable-binding, operator: Exists}]}
    failurePolicy: Fail
    timeoutSeconds: 10
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: Namespaced}
    matchConditions:
      - name: needs-berth
        expression: >-
          !('kubernetes.io/config.mirror' in object.metadata.?annotations.orValue({})) &&
          request.namespace != 'kube-system' &&
          (request.namespace != 'placeholder-namespace' || request.dryRun)
  - name: ephemeral.berth.operator
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: berth-webhook, namespace: "placeholder-namespace", path: /ephemeral/validate}
    namespaceSelector: {matchExpressions: [{key: spo.x-k8s.io/enable-binding, operator: Exists}]}
    failurePolicy: Fail
    timeoutSeconds: 10
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/ephemeralcontainers], scope: Namespaced}
    matchConditions:
      - name: needs-berth
        expression: >-
          !('kubernetes.io/config.mirror' in object.metadata.?annotations.orValue({})) &&
          request.namespace != 'kube-system' &&
          (request.namespace != 'placeholder-namespace' || request.dryRun)
  - name: verify.berth.operator
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: berth-webhook, namespace: "placeholder-namespace", path: /pods/validate}
    namespaceSelector: {matchExpressions: [{key: spo.x-k8s.io/enable-binding, operator: DoesNotExist}]}
    failurePolicy: Fail
    timeoutSeconds: 10
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: Namespaced}
    matchConditions:
      - name: needs-berth
        expression: >-
          (!('berth.operator/policies' in object.metadata.?annotations.orValue({}))) &&
          (([object.spec] + object.spec.containers + object.spec.?initContainers.orValue([])).exists(c,
          c.?securityContext.?seccompProfile.?localhostProfile.orValue('').startsWith('operator/'))) &&
          (object.spec.?nodeName.orValue('') == '' &&
          !object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'berth.operator/ready')) &&
          !('kubernetes.io/config.mirror' in object.metadata.?annotations.orValue({})) &&
          request.namespace != 'kube-system' &&
          (request.namespace != 'placeholder-namespace' || request.dryRun)
---
# Source: berth/templates/agent-queue.yaml
# Each schema gets queues of its own, so that a report does not wait behind the lists of joining nodes.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: berth-agent-reads
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: agent
spec:
  priorityLevelConfiguration: {name: berth-agent}
  # Ahead of the built-in schema for service accounts, at 9000.
  matchingPrecedence: 8000
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: berth-agent, namespace: "placeholder-namespace"}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch], namespaces: ["*"], clusterScope: true}
---
# Source: berth/templates/agent-queue.yaml
# Each schema gets queues of its own, so that a report does not wait behind the lists of joining nodes.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: berth-agent-writes
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: agent
spec:
  priorityLevelConfiguration: {name: berth-agent}
  # Ahead of the built-in schema for service accounts, at 9000.
  matchingPrecedence: 8000
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: berth-agent, namespace: "placeholder-namespace"}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: [create, update, patch], namespaces: ["*"], clusterScope: true}
---
# Source: berth/templates/controller-queue.yaml
# The Lease goes where Kubernetes renews its own, so that no amount of work costs the leader its place.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: berth-controller-lease
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 7800
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: berth-controller, namespace: "placeholder-namespace"}
      resourceRules:
        - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: ["*"], namespaces: ["placeholder-namespace"]}
---
# Source: berth/templates/controller-queue.yaml
# Admission gets single objects, and lists the policies and the rules of one namespace. Watches list the whole cluster.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: berth-controller-admission
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
spec:
  priorityLevelConfiguration: {name: berth-admission}
  matchingPrecedence: 7900
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: berth-controller, namespace: "placeholder-namespace"}
      resourceRules:
        - apiGroups: [security-profiles-operator.x-k8s.io, berth.operator]
          resources: ["*"]
          verbs: [get]
          clusterScope: true
        - apiGroups: [security-profiles-operator.x-k8s.io, fpga.intel.com]
          resources: ["*"]
          verbs: [list]
          namespaces: ["*"]
        - {apiGroups: [berth.operator], resources: [profilepolicies], verbs: [list], clusterScope: true}
        - {apiGroups: [""], resources: [namespaces], verbs: [get], namespaces: ["*"], clusterScope: true}
---
# Source: berth/templates/controller-queue.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: berth-controller-reads
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
spec:
  priorityLevelConfiguration: {name: berth-controller}
  matchingPrecedence: 8000
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: berth-controller, namespace: "placeholder-namespace"}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch], namespaces: ["*"], clusterScope: true}
---
# Source: berth/templates/controller-queue.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: berth-controller-writes
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
spec:
  priorityLevelConfiguration: {name: berth-controller}
  matchingPrecedence: 8000
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: berth-controller, namespace: "placeholder-namespace"}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: [create, update, patch, delete], namespaces: ["*"], clusterScope: true}
---
# Source: berth/templates/agent-queue.yaml
# All agents share one account, and all report at once when a profile changes. The API server's default level queues
# 300 requests of an account and tells the others to come back seconds later, by when their nodes count as lagging.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: berth-agent
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: agent
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 30
    lendablePercent: 50
    limitResponse:
      type: Queue
      queuing: {queues: 64, handSize: 2, queueLengthLimit: 5000}
---
# Source: berth/templates/controller-queue.yaml
# A pod keeps its seat in the API server while admission reads for it. In a level that pods can fill, those reads would
# wait for the very pods that wait for them. The controller's own dry runs are such pods too.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: berth-admission
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 15
    lendablePercent: 50
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 2, queueLengthLimit: 500}
---
# Source: berth/templates/controller-queue.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: berth-controller
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 30
    lendablePercent: 50
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 2, queueLengthLimit: 500}
---
# Source: berth/templates/agent-rbac.yaml
# All agents share one account, but each token says which node its pod is on.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-own-report
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: agent
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [berth.operator], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [nodereports, traces]}
  matchConditions:
    - name: agent
      expression: request.userInfo.username == 'system:serviceaccount:placeholder-namespace:berth-agent'
  validations:
    - expression: >-
        [object, oldObject].all(one, one == null ||
        (request.resource.resource == 'traces' ? one.spec.node : one.metadata.name) in
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]))
      message: an agent may write only its own node's report
---
# Source: berth/templates/dry-run-policy.yaml
# RBAC cannot tell a dry run from a real one.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-canary-dry-run
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: canary
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: canary
      expression: >-
        request.userInfo.username in ['system:serviceaccount:placeholder-namespace:berth-canary',
        'system:serviceaccount:placeholder-namespace:berth-controller']
  validations:
    - {expression: request.dryRun, message: Berth may create pods only as a dry run}
---
# Source: berth/templates/sidecar-policy.yaml
# The chart has these configurations with no entries, and the controller fills them. A tool that replaces objects
# whole would empty them, and pods would then pass without their sidecars and profiles.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-keep-sidecars
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
        resourceNames: [zz-berth-1-sidecars, zz-berth-3-policies]
  matchConditions:
    - name: not-the-controller
      expression: request.userInfo.username != 'system:serviceaccount:placeholder-namespace:berth-controller'
  validations:
    - expression: object.?webhooks.orValue([]).size() > 0 || oldObject.?webhooks.orValue([]).size() == 0
      message: >-
        this would empty the field webhooks, and pods would pass without their sidecars or profiles; apply the object
        instead of replacing it, or delete the Sidecars and ProfilePolicies first
---
# Source: berth/templates/tenant-rights.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-tenant-profiles
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: tenants
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [security-profiles-operator.x-k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [seccompprofiles]
  variables:
    # The request has no name if it is generated, or if a whole collection is deleted.
    - name: name
      expression: "string(request.operation == 'DELETE' ? oldObject.metadata.name : object.metadata.name)"
    - name: verb
      expression: "request.operation == 'CREATE' ? 'create' : request.operation == 'DELETE' ? 'delete' : 'patch'"
    # The wide role leaves these two verbs out, so they tell who has rights of their own.
    - name: hasOtherVerb
      expression: >-
        authorizer.group('security-profiles-operator.x-k8s.io').resource('seccompprofiles').name(variables.name).check('update').allowed() ||
        (request.operation == 'DELETE' && authorizer.group('security-profiles-operator.x-k8s.io').resource('seccompprofiles').name(variables.name).check('deletecollection').allowed())
    - name: hasVerbWhileOff
      expression: >-
        !authorizer.group('tenants.berth.operator').resource('wide-role').check('hold').allowed() &&
        authorizer.group('security-profiles-operator.x-k8s.io').resource('seccompprofiles').name(variables.name).check(variables.verb).allowed()
    # Asked about in this way, a service account is not in the group that the wide role is bound to.
    - name: account
      expression: request.userInfo.username.split(':')
    - name: hasVerbAsAccount
      expression: >-
        request.userInfo.username.startsWith('system:serviceaccount:') && variables.account.size() == 4 &&
        authorizer.serviceAccount(variables.account[2], variables.account[3]).group('security-profiles-operator.x-k8s.io').resource('seccompprofiles').name(variables.name).check(variables.verb).allowed()
    - name: hasOwnRights
      expression: variables.hasOtherVerb || variables.hasVerbWhileOff || variables.hasVerbAsAccount
    # Any other name could mean another namespace's file, or a file of no namespace.
    - name: isTenantName
      expression: >-
        variables.name.size() <= 200 && variables.name.indexOf('--in--') == variables.name.lastIndexOf('--in--') &&
        variables.name.matches('^[-.a-z0-9]*[a-z0-9]--in--[a-z0-9][-a-z0-9]*$')
    - name: home
      expression: "variables.isTenantName ? variables.name.split('--in--')[1] : ''"
    - name: isAdminThere
      expression: >-
        authorizer.group('tenants.berth.operator').resource('profiles').namespace(variables.home).check('write').allowed()
    - name: old
      expression: "request.operation == 'CREATE' ? dyn({}) : dyn(oldObject.metadata)"
    - name: keepsItsTies
      expression: >-
        request.operation == 'DELETE' ||
        (object.metadata.?finalizers.orValue([]) == variables.old.?finalizers.orValue([]) &&
        object.metadata.?ownerReferences.orValue([]) == variables.old.?ownerReferences.orValue([]))
    - name: labelsAreItsOwn
      expression: >-
        request.operation == 'DELETE' || object.metadata.?labels.orValue({}).all(key,
        !(key.startsWith('berth.operator/') || key.startsWith('spo.x-k8s.io/')) ||
        (key in variables.old.?labels.orValue({}) && variables.old.labels[key] == object.metadata.labels[key]))
    - name: annotationsAreItsOwn
      expression: >-
        request.operation == 'DELETE' || object.metadata.?annotations.orValue({}).all(key,
        !(key.startsWith('berth.operator/') || key.startsWith('spo.x-k8s.io/')) ||
        (key in variables.old.?annotations.orValue({}) && variables.old.annotations[key] == object.metadata.annotations[key]))
  validations:
    - expression: variables.hasOwnRights || variables.isTenantName
      reason: Forbidden
      message: >-
        metadata.name: you may write only the profiles of your own namespace; name it NAME--in--NAMESPACE, with one
        --in--, nothing after the namespace, and at most 200 characters
    - expression: variables.hasOwnRights || !variables.isTenantName || variables.isAdminThere
      reason: Forbidden
      messageExpression: >-
        'metadata.name: only the admins of the namespace ' + variables.home + ' may write this profile; end the name
        with --in-- and your own namespace'
    - expression: variables.hasOwnRights || variables.keepsItsTies
      reason: Forbidden
      message: metadata.finalizers and metadata.ownerReferences are not for a namespace's admins to change; leave them as they are
    - expression: variables.hasOwnRights || (variables.labelsAreItsOwn && variables.annotationsAreItsOwn)
      reason: Forbidden
      message: metadata.labels and metadata.annotations under berth.operator/ and spo.x-k8s.io/ are Berth's to set; use other keys
---
# Source: berth/templates/while-down-policy.yaml
# A policy for all pods makes every pod depend on Berth, so whoever applies one is told of the other choice.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-while-down
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [berth.operator], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [profilepolicies]}
  validations:
    - expression: "!object.spec.allPods || object.spec.dryRun || has(object.spec.whileDown)"
      message: >-
        while no Berth controller runs, every pod that this policy selects is refused; set spec.whileDown to Admit to let
        them in unconfined and have them reported later, or to Refuse to confirm this
---
# Source: berth/templates/agent-rbac.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-own-report
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: agent
spec: {policyName: berth-own-report, validationActions: [Deny]}
---
# Source: berth/templates/dry-run-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-canary-dry-run
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: canary
spec: {policyName: berth-canary-dry-run, validationActions: [Deny]}
---
# Source: berth/templates/sidecar-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-keep-sidecars
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
spec: {policyName: berth-keep-sidecars, validationActions: [Deny]}
---
# Source: berth/templates/tenant-rights.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-tenant-profiles
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: tenants
spec: {policyName: berth-tenant-profiles, validationActions: [Deny]}
---
# Source: berth/templates/while-down-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-while-down
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
spec: {policyName: berth-while-down, validationActions: [Warn]}
