{{- if .Values.crds.install }}
{{ .Files.Get "files/crds.yaml" }}
{{- if .Values.devices.fpga.enabled }}
{{ .Files.Get "files/fpga-crds.yaml" }}
{{- end }}
{{- end }}
