# Whoever has the role view, edit or admin in a namespace may read its bindings and recordings.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "berth.clusterMetadata" (list "berth-view" "readers") }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [security-profiles-operator.x-k8s.io]
    resources: [profilebindings, profilerecordings]
    verbs: [get, list, watch]
