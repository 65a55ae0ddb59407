# The chart has these configurations with no entries, and the controller fills them. A tool that replaces objects
# whole would empty them, and pods would then pass without their sidecars and profiles.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "berth.clusterMetadata" (list "berth-keep-sidecars" "controller") }}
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
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:berth-controller'
  validations:
    - expression: object.?webhooks.orValue([]).size() > 0 || oldObject.?webhooks.orValue([]).size() == 0
      message: >-
        this would empty the field webhooks, and pods would pass without their sidecars or profiles; apply the object
        instead of replacing it, or delete the Sidecars and ProfilePolicies first
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "berth.clusterMetadata" (list "berth-keep-sidecars" "controller") }}
spec: {policyName: berth-keep-sidecars, validationActions: [Deny]}
