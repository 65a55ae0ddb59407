{{- if .Values.agent.apiShares }}
# All agents share one account, and all report at once when a profile changes. The API server's default level queues
# 300 requests of an account and tells the others to come back seconds later, by when their nodes count as lagging.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
{{ include "berth.clusterMetadata" (list "berth-agent" "agent") }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: {{ .Values.agent.apiShares }}
    lendablePercent: 50
    limitResponse:
      type: Queue
      queuing: {queues: 64, handSize: 2, queueLengthLimit: 5000}
{{- range $flow, $verbs := dict "reads" "[get, list, watch]" "writes" "[create, update, patch]" }}
---
# Each schema gets queues of its own, so that a report does not wait behind the lists of joining nodes.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
{{ include "berth.clusterMetadata" (list (print "berth-agent-" $flow) "agent") }}
spec:
  priorityLevelConfiguration: {name: berth-agent}
  # Ahead of the built-in schema for service accounts, at 9000.
  matchingPrecedence: 8000
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: berth-agent, namespace: {{ $.Release.Namespace | quote }}}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: {{ $verbs }}, namespaces: ["*"], clusterScope: true}
{{- end }}
{{- end }}
