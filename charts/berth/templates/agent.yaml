{{- $own := .Values.agent -}}
apiVersion: apps/v1
kind: DaemonSet
{{ include "berth.metadata" (list "berth-agent" "agent" .) }}
spec:
  selector:
    matchLabels:
      {{- include "berth.labels" "agent" | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    {{- include "berth.podMetadata" (list "agent" $own) | nindent 4 }}
    spec:
      serviceAccountName: berth-agent
      # A new node gets its profiles before it has a pod network or cluster DNS.
      hostNetwork: true
      dnsPolicy: Default
      terminationGracePeriodSeconds: 10
      {{- include "berth.placement" (list $own list .) | nindent 6 }}
      # Root owns the kubelet's folder, so no capability is needed. On SELinux hosts, only spc_t may write there.
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
        seLinuxOptions: {type: spc_t}
      containers:
        - name: agent
          {{- include "berth.container" . | nindent 10 }}
          args:
            - agent
            - --metrics-port={{ $own.metricsPort }}
            - --keep-removed={{ $own.keepRemoved }}
            {{- range $index, $dir := .Values.kubelet.dirs }}
            - {{ printf "--kubelet-dir=%s=/seccomp/%d" $dir $index | quote }}
            {{- end }}
          env:
            - {name: BERTH_LOG, value: {{ .Values.logLevel }}}
            - {name: NODE_NAME, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: spec.nodeName}}}
            {{- if .Values.kubelet.verify }}
            - {name: POD_UID, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.uid}}}
            {{- end }}
            {{- with $own.apiServer.host }}
            - {name: KUBERNETES_SERVICE_HOST, value: {{ quote . }}}
            - {name: KUBERNETES_SERVICE_PORT, value: {{ quote $own.apiServer.port }}}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ $own.metricsPort }}}
          {{- include "berth.probes" . | nindent 10 }}
          resources:
            {{- toYaml $own.resources | nindent 12 }}
          volumeMounts:
            {{- range $index, $_ := .Values.kubelet.dirs }}
            - {name: seccomp-{{ $index }}, mountPath: /seccomp/{{ $index }}}
            {{- end }}
      volumes:
        {{- range $index, $dir := .Values.kubelet.dirs }}
        - name: seccomp-{{ $index }}
          hostPath: {path: {{ print $dir "/seccomp" | clean | quote }}, type: DirectoryOrCreate}
        {{- end }}
