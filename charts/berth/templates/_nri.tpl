{{/* The runtime's socket for plugins, if NRI is on. With `helm upgrade --reuse-values` the defaults can be absent. */}}
{{- define "berth.nriSocket" -}}
{{- if (.Values.nri).enabled }}{{ .Values.nri.socket | default "/var/run/nri/nri.sock" }}{{ end }}
{{- end }}

{{/* The runtime's folder of plugins, if the host plugin is on. */}}
{{- define "berth.nriPluginDir" -}}
{{- if and (.Values.nri).enabled ((.Values.nri).hostPlugin).enabled }}
{{- .Values.nri.hostPlugin.dir | default "/opt/nri/plugins" | clean }}
{{- end }}
{{- end }}
