{{/* The controller owns caBundle. If the chart set it too, upgrades would conflict. */}}
{{- define "berth.webhook" -}}
admissionReviewVersions: [v1]
sideEffects: None
clientConfig:
  service: {name: berth-webhook, namespace: {{ (index . 1).Release.Namespace | quote }}, path: {{ index . 0 }}}
{{- end }}

{{/* These webhooks fail closed, so they must match no pod that does not need them. */}}
{{- define "berth.podsWithProfiles" -}}
failurePolicy: Fail
timeoutSeconds: 10
rules:
  - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: Namespaced}
matchConditions:
  - name: names-a-profile
    expression: >-
      ([object.spec] + object.spec.containers + object.spec.?initContainers.orValue([])).exists(c,
      c.?securityContext.?seccompProfile.?localhostProfile.orValue('').startsWith('operator/'))
  - name: not-a-mirror-pod
    expression: "!('kubernetes.io/config.mirror' in object.metadata.?annotations.orValue({}))"
  # In Berth's own namespace only dry runs are sent, for the canary.
  - name: namespace-not-exempt
    expression: >-
      request.namespace == '{{ .Release.Namespace }}' ? request.dryRun :
      {{ ternary "true" "request.namespace != 'kube-system'" .Values.gate.kubeSystem }}
{{- end }}

{{- if or .Values.gate.enabled .Values.taint.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "berth.clusterMetadata" (list "zz-berth" "controller") }}
webhooks:
  {{- if .Values.gate.enabled }}
  - name: gate.berth.operator
    {{- include "berth.webhook" (list "/pods/mutate" .) | nindent 4 }}
    reinvocationPolicy: IfNeeded
    {{- include "berth.podsWithProfiles" . | nindent 4 }}
  {{- end }}
  {{- if .Values.taint.enabled }}
  - name: taint.berth.operator
    {{- include "berth.webhook" (list "/nodes/mutate" .) | nindent 4 }}
    # Nodes must be able to join while Berth is down.
    failurePolicy: Ignore
    timeoutSeconds: 2
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [nodes], scope: Cluster}
  {{- end }}
{{- end }}
{{- if .Values.gate.enabled }}
---
# A later webhook can add a profile to a pod that the mutating one has already let pass.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "berth.clusterMetadata" (list "zz-berth" "controller") }}
webhooks:
  - name: verify.berth.operator
    {{- include "berth.webhook" (list "/pods/validate" .) | nindent 4 }}
    {{- include "berth.podsWithProfiles" . | nindent 4 }}
      - name: could-be-gated-and-is-not
        expression: >-
          object.spec.?nodeName.orValue('') == '' &&
          !object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'berth.operator/ready')
{{- end }}
