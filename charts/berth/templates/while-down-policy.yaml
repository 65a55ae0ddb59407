# A policy for all pods makes every pod depend on Berth, so whoever applies one is told of the other choice.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "berth.clusterMetadata" (list "berth-while-down" "controller") }}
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "berth.clusterMetadata" (list "berth-while-down" "controller") }}
spec: {policyName: berth-while-down, validationActions: [Warn]}
