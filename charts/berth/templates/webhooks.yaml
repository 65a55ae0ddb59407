{{/* The controller owns caBundle. If the chart set it too, upgrades would conflict. Takes a name, a path and the root context. */}}
{{- define "berth.webhook" -}}
name: {{ index . 0 }}.berth.operator
admissionReviewVersions: [v1]
sideEffects: None
clientConfig:
  service: {name: berth-webhook, namespace: {{ (index . 2).Release.Namespace | quote }}, path: {{ index . 1 }}}
{{- if hasSuffix "/mutate" (index . 1) }}
reinvocationPolicy: IfNeeded
{{- end }}
{{- end }}

{{/*
Pod webhooks fail closed, so they must match no pod that does not need them. This ends in the list of conditions.
Takes an operation, a resource and the root context.
*/}}
{{- define "berth.podWebhook" -}}
failurePolicy: Fail
timeoutSeconds: 10
rules:
  - {apiGroups: [""], apiVersions: [v1], operations: [{{ index . 0 }}], resources: [{{ index . 1 }}], scope: Namespaced}
matchConditions:
  {{- include "berth.notExempt" (index . 2) | nindent 2 }}
{{- end }}

{{/* In Berth's own namespace only dry runs count, for the canaries. */}}
{{- define "berth.notExempt" -}}
- name: not-a-mirror-pod
  expression: "!('kubernetes.io/config.mirror' in object.metadata.?annotations.orValue({}))"
- name: namespace-not-exempt
  expression: >-
    request.namespace == '{{ .Release.Namespace }}' ? request.dryRun :
    {{ ternary "true" "request.namespace != 'kube-system'" .Values.kubeSystem }}
{{- end }}

{{/* The webhooks that come as a pair. Takes "mutate" or "validate", and the root context. */}}
{{- define "berth.twins" -}}
{{- $phase := index . 0 }}
{{- $root := index . 1 }}
{{- $bound := "namespaceSelector: {matchExpressions: [{key: spo.x-k8s.io/enable-binding, operator: %s}]}" -}}
{{- $prefixes := list }}
{{- range $device := list "sgx" "fpga" }}
{{- if (get $root.Values.devices $device).enabled }}
{{- $prefixes = append $prefixes (print $device ".intel.com/") }}
{{- end }}
{{- end }}
{{- if $prefixes }}
- {{ include "berth.webhook" (list "devices" (print "/devices/" $phase) $root) | indent 2 | trim }}
  {{- include "berth.podWebhook" (list "CREATE" "pods" $root) | nindent 2 }}
    - name: asks-for-a-device
      expression: >-
        (dyn(object.spec.containers) + dyn(object.spec.?initContainers.orValue([]))).exists(c,
        [c.?resources.?limits.orValue({}), c.?resources.?requests.orValue({})].exists(amounts,
        amounts.exists(name, {{ toJson $prefixes }}.exists(prefix, name.startsWith(prefix)))))
{{- end }}
{{- if $root.Values.recording.enabled }}
- {{ include "berth.webhook" (list "recording" (print "/recordings/" $phase) $root) | indent 2 | trim }}
  namespaceSelector: {matchExpressions: [{key: spo.x-k8s.io/enable-recording, operator: Exists}]}
  {{- include "berth.podWebhook" (list "CREATE" "pods" $root) | nindent 2 }}
{{- end }}
# This one gates too.
- {{ include "berth.webhook" (list "binding" (print "/bindings/" $phase) $root) | indent 2 | trim }}
  {{ printf $bound "Exists" }}
  {{- include "berth.podWebhook" (list "CREATE" "pods" $root) | nindent 2 }}
- {{ include "berth.webhook" (list "ephemeral" (print "/ephemeral/" $phase) $root) | indent 2 | trim }}
  {{ printf $bound "Exists" }}
  {{- include "berth.podWebhook" (list "UPDATE" "pods/ephemeralcontainers" $root) | nindent 2 }}
{{- if $root.Values.gate.enabled }}
- {{ include "berth.webhook" (list (ternary "gate" "verify" (eq $phase "mutate")) (print "/pods/" $phase) $root) | indent 2 | trim }}
  {{ printf $bound "DoesNotExist" }}
  {{- include "berth.podWebhook" (list "CREATE" "pods" $root) | nindent 2 }}
    - name: names-a-profile
      expression: >-
        ([object.spec] + object.spec.containers + object.spec.?initContainers.orValue([])).exists(c,
        {{- if $root.Values.selinux.enabled }}
        c.?securityContext.?seLinuxOptions.?type.orValue('').endsWith('.process') ||
        {{- end }}
        {{- if $root.Values.apparmor.enabled }}
        c.?securityContext.?appArmorProfile.?type.orValue('') == 'Localhost' ||
        {{- end }}
        c.?securityContext.?seccompProfile.?localhostProfile.orValue('').startsWith('operator/'))
        {{- if $root.Values.apparmor.enabled }}
        || object.metadata.?annotations.orValue({}).exists(key,
        key.startsWith('container.apparmor.security.beta.kubernetes.io/') &&
        object.metadata.annotations[key].startsWith('localhost/'))
        {{- end }}
    {{- if eq $phase "validate" }}
    - name: could-be-gated-and-is-not
      expression: >-
        object.spec.?nodeName.orValue('') == '' &&
        !object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'berth.operator/ready')
    {{- end }}
{{- end }}
{{- end }}

{{- range list "Mutating" "Validating" }}
---
# The controller owns the entries: one for each Sidecar.
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}WebhookConfiguration
{{ include "berth.clusterMetadata" (list "zz-berth-1-sidecars" "controller") }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "berth.clusterMetadata" (list "zz-berth-2-builtin" "controller") }}
webhooks:
  - {{ include "berth.webhook" (list "canary" "/canary/builtin" .) | indent 4 | trim }}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}}
    objectSelector: {matchLabels: {berth.operator/canary: builtin}}
    {{- include "berth.podWebhook" (list "CREATE" "pods" .) | nindent 4 }}
  {{- include "berth.twins" (list "mutate" .) | nindent 2 }}
  {{- if .Values.taint.enabled }}
  - {{ include "berth.webhook" (list "taint" "/nodes/mutate" .) | indent 4 | trim }}
    # Nodes must be able to join while Berth is down.
    failurePolicy: Ignore
    # This includes the time that the API server itself needs for a burst of nodes.
    timeoutSeconds: 5
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [nodes], scope: Cluster}
  {{- end }}
---
# A later webhook can change a pod that the mutating ones have already let pass.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "berth.clusterMetadata" (list "zz-berth-2-builtin" "controller") }}
webhooks:
  {{- include "berth.twins" (list "validate" .) | nindent 2 }}
