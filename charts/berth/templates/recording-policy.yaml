{{- if .Values.recording.enabled }}
# The profiles of a recording deny nothing, yet Pod Security accepts every Localhost profile. The test is for a part of
# the name, because the kubelet takes many spellings of a path for the same file.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "berth.clusterMetadata" (list "berth-recording-only" "controller") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector: {matchExpressions: [{key: spo.x-k8s.io/enable-recording, operator: DoesNotExist}]}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/ephemeralcontainers]}
  matchConditions:
    - name: not-exempt
      expression: >-
        {{- include "berth.notExempt" . | nindent 8 }}
  variables:
    - name: holders
      expression: >-
        request.operation == 'CREATE' ?
        dyn([object.spec]) + dyn(object.spec.containers) + dyn(object.spec.?initContainers.orValue([])) :
        dyn(object.spec.?ephemeralContainers.orValue([]))
    - name: annotations
      expression: "request.operation == 'CREATE' ? object.metadata.?annotations.orValue({}) : {}"
    - name: named
      expression: >-
        (variables.holders.map(c, c.?securityContext.?seccompProfile.?localhostProfile.orValue('')) +
        variables.holders.map(c, c.?securityContext.?appArmorProfile.?localhostProfile.orValue('')) +
        variables.holders.map(c, c.?securityContext.?seLinuxOptions.?type.orValue('')) +
        variables.annotations.map(key, key.startsWith('container.apparmor.security.beta.kubernetes.io/'),
        variables.annotations[key])).filter(name, name.contains('berth-recording'))
  validations:
    - expression: variables.named.size() == 0
      messageExpression: >-
        'the securityContext names ' + string(variables.named[0]) + ', which is only for recordings; name another
        profile, or give the namespace the label spo.x-k8s.io/enable-recording'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "berth.clusterMetadata" (list "berth-recording-only" "controller") }}
spec: {policyName: berth-recording-only, validationActions: [Deny]}
{{- end }}
