{{- if and .Values.hooks.enabled .Values.gate.enabled (gt (int .Values.controller.replicas) 0) }}
{{- $events := "post-install,post-upgrade" }}
{{ include "berth.hookJob" (list "canary" $events (list "wait" (print "--timeout=" .Values.hooks.timeout)) .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "berth.metadata" (list "berth-canary" "canary" .) }}
  {{- include "berth.hook" (list $events 0) | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "berth.metadata" (list "berth-canary" "canary" .) }}
  {{- include "berth.hook" (list $events 0) | nindent 2 }}
{{ include "berth.binding" (list "Role" "berth-canary" .) }}
---
# RBAC cannot tell a dry run from a real one.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "berth.clusterMetadata" (list "berth-canary-dry-run" "canary") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: canary
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:berth-canary'
  validations:
    - {expression: request.dryRun, message: the canary may create pods only as a dry run}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "berth.clusterMetadata" (list "berth-canary-dry-run" "canary") }}
spec: {policyName: berth-canary-dry-run, validationActions: [Deny]}
{{- end }}
