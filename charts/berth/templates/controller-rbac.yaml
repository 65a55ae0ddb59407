apiVersion: v1
kind: ServiceAccount
{{ include "berth.metadata" (list "berth-controller" "controller" .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "berth.clusterMetadata" (list "berth-controller" "controller") }}
rules:
  - {apiGroups: [security-profiles-operator.x-k8s.io], resources: [seccompprofiles], verbs: [get, list, watch, patch]}
  - {apiGroups: [security-profiles-operator.x-k8s.io], resources: [seccompprofiles/status], verbs: [patch]}
  - {apiGroups: [berth.operator], resources: [resolvedprofiles], verbs: [list, watch, create, update, delete]}
  - {apiGroups: [berth.operator], resources: [nodereports], verbs: [list, watch]}
  # Patches lift the gate and the taint.
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # Patches publish the CA.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [zz-berth]
    verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "berth.clusterMetadata" (list "berth-controller" "controller") }}
{{ include "berth.binding" (list "ClusterRole" "berth-controller" .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "berth.metadata" (list "berth-controller" "controller" .) }}
rules:
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [berth-agent], verbs: [list, watch]}
  # RBAC cannot narrow "create" to a name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [berth-controller], verbs: [get, update]}
  {{- with .Values.tls.secretName }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ quote . }}], verbs: [get, list, watch]}
  {{- else }}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [berth-webhook-tls], verbs: [get, list, watch, update]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "berth.metadata" (list "berth-controller" "controller" .) }}
{{ include "berth.binding" (list "Role" "berth-controller" .) }}
