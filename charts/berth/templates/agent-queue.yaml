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
      queuing: {queues: 1, handSize: 1, queueLengthLimit: 10000}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
{{ include "berth.clusterMetadata" (list "berth-agent" "agent") }}
spec:
  priorityLevelConfiguration: {name: berth-agent}
  # Ahead of the built-in schema for service accounts, at 9000.
  matchingPrecedence: 8000
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: berth-agent, namespace: {{ .Release.Namespace | quote }}}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
{{- end }}
