# RBAC cannot tell a dry run from a real one.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "berth.clusterMetadata" (list "berth-canary-dry-run" "canary") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    {{- if not .Values.repair.evict }}
    # Only for evictions may the controller create pods elsewhere. Other pods are spared the condition below.
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}}
    {{- end }}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: canary
      expression: >-
        request.userInfo.username in ['system:serviceaccount:{{ .Release.Namespace }}:berth-canary',
        'system:serviceaccount:{{ .Release.Namespace }}:berth-controller']
  validations:
    - {expression: request.dryRun, message: Berth may create pods only as a dry run}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "berth.clusterMetadata" (list "berth-canary-dry-run" "canary") }}
spec: {policyName: berth-canary-dry-run, validationActions: [Deny]}
