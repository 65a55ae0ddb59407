{{- $own := .Values.controller -}}
apiVersion: apps/v1
kind: Deployment
{{ include "berth.metadata" (list "berth-controller" "controller" .) }}
spec:
  replicas: {{ $own.replicas }}
  selector:
    matchLabels:
      {{- include "berth.labels" "controller" | nindent 6 }}
  strategy:
    {{- /* On the host's network, an extra pod would need an extra node. */}}
    rollingUpdate: {maxSurge: 1, maxUnavailable: {{ ternary 1 0 $own.hostNetwork }}}
  template:
    {{- include "berth.podMetadata" (list "controller" $own) | nindent 4 }}
    spec:
      serviceAccountName: berth-controller
      {{- if $own.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- include "berth.controllerPod" . | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "berth.labels" "controller" | nindent 14 }}
      containers:
        - name: controller
          {{- include "berth.container" . | nindent 10 }}
          args:
            - controller
            - --namespace={{ .Release.Namespace }}
            - --gate={{ .Values.gate.enabled }}
            - --kube-system={{ .Values.kubeSystem }}
            - --supply-pull-secrets={{ .Values.supplyPullSecrets }}
            {{- include "berth.taintArgs" . | nindent 12 }}
            - --max-hold={{ .Values.maxHold }}
            - --webhook-port={{ $own.webhookPort }}
            - --metrics-port={{ $own.metricsPort }}
            - --node-status-mirror={{ .Values.nodeStatusMirror }}
            - --evict={{ .Values.repair.evict }}
            - --evict-ready={{ .Values.repair.readyPods }}
            {{- if (.Values.sidecars).inPlace }}
            - --sidecars-in-place
            {{- end }}
            {{- if (.Values.nri).enabled }}
            - --nri
            {{- end }}
            {{- if .Values.devices.sgx.enabled }}
            - --sgx
            - {{ print "--sgx-provision-namespaces=" (join "," .Values.devices.sgx.provisionNamespaces) | quote }}
            {{- end }}
            {{- if .Values.recording.enabled }}
            - --recording
            {{- end }}
            {{- if (.Values.tenants).enabled }}
            - --tenants
            {{- /* An upgrade with --reuse-values lacks the defaults that its last release did not have. */}}
            {{- with .Values.tenants.ceiling }}
            - --tenant-ceiling={{ . }}
            {{- end }}
            {{- with (.Values.tenants.quota).profiles }}
            - --tenant-profiles={{ . }}
            {{- end }}
            {{- with (.Values.tenants.quota).kibibytes }}
            - --tenant-kib={{ . }}
            {{- end }}
            {{- end }}
            {{- if .Values.devices.fpga.enabled }}
            - --fpga
            {{- end }}
            {{- range .Values.agent.hostPaths }}
            - {{ print "--host-path=" . | quote }}
            {{- end }}
            {{- with .Values.tls.secretName }}
            - --tls-secret={{ . }}
            {{- else }}
            - --certificate-lifetime={{ .Values.tls.lifetime }}
            {{- end }}
            {{- range list "apparmor" "selinux" }}
            {{- if (get $.Values .).enabled }}
            - --{{ . }}
            {{- end }}
            {{- end }}
            {{- range $key, $words := omit .Values.selinux "enabled" "agentMemory" }}
            {{- with $words }}
            - --{{ kebabcase $key }}={{ join "," . }}
            {{- end }}
            {{- end }}
            {{- with .Values.seccomp.allowedSyscalls }}
            - --allowed-syscalls={{ join "," . }}
            {{- end }}
            {{- with .Values.seccomp.allowedActions }}
            - --allowed-actions={{ join "," . }}
            {{- end }}
          env:
            - {name: BERTH_LOG, value: {{ .Values.logLevel }}}
            - {name: POD_NAME, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}}
            - {name: BERTH_CHART_VALUES, value: {{ include "berth.comparedValues" . | quote }}}
            {{- if .Values.oci.enabled }}
            - {name: BERTH_OCI, value: {{ toJson .Values.oci | replace "$" "$$" | quote }}}
            {{- end }}
          ports:
            - {name: webhook, containerPort: {{ $own.webhookPort }}}
            - {name: metrics, containerPort: {{ $own.metricsPort }}}
          {{- include "berth.probes" . | nindent 10 }}
          resources:
            {{- toYaml $own.resources | nindent 12 }}
---
apiVersion: v1
kind: Service
{{ include "berth.metadata" (list "berth-webhook" "controller" .) }}
spec:
  selector:
    {{- include "berth.labels" "controller" | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "berth.metadata" (list "berth-controller" "controller" .) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "berth.labels" "controller" | nindent 6 }}
