# The controller publishes its CA, and writes the entries for Sidecars and ProfilePolicies. An entry that called another
# server, or was for another resource, would hand that server the cluster's Secrets.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "berth.clusterMetadata" (list "berth-controller-webhooks" "controller") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  {{- include "berth.onlyTheController" . | nindent 2 }}
  variables:
    - {name: entries, expression: "dyn(object).?webhooks.orValue([])"}
    - {name: oldEntries, expression: "dyn(oldObject).?webhooks.orValue([])"}
    - {name: isOfTheChart, expression: "request.name == 'zz-berth-2-builtin'"}
    # Only entries that cannot change an object may be called for the update of a pod or a namespace.
    - name: requests
      expression: >-
        request.resource.resource == 'mutatingwebhookconfigurations' ?
        (request.name == 'zz-berth-1-sidecars' ? ['CREATE pods'] : ['CREATE pods', 'UPDATE pods/ephemeralcontainers']) :
        ['CREATE pods', 'UPDATE pods/ephemeralcontainers', 'UPDATE pods', 'UPDATE pods/status', 'UPDATE pods/resize',
        'UPDATE namespaces', 'UPDATE namespaces/status', 'UPDATE namespaces/finalize']
  validations:
    - expression: >-
        {{ include "berth.sameBut" (list "object.metadata" "oldObject.metadata" "managedFields" "generation" "resourceVersion") }}
      reason: Forbidden
      message: "metadata: Berth may not change that of its webhook configurations"
    - expression: >-
        !variables.isOfTheChart ||
        (variables.entries.map(entry, entry.name) == variables.oldEntries.map(old, old.name) &&
        variables.entries.all(entry, variables.oldEntries.all(old, old.name != entry.name ||
        ({{ include "berth.sameBut" (list "entry" "old" "clientConfig") }} &&
        {{ include "berth.sameBut" (list "entry.clientConfig" "old.clientConfig" "caBundle") }}))))
      reason: Forbidden
      message: "webhooks: in the chart's own entries, Berth may change only clientConfig.caBundle"
    - expression: >-
        variables.isOfTheChart || variables.entries.all(entry, has(entry.clientConfig.service) &&
        entry.clientConfig.service.name == 'berth-webhook' &&
        entry.clientConfig.service['namespace'] == '{{ .Release.Namespace }}')
      reason: Forbidden
      message: "webhooks[].clientConfig: Berth's entries may call only the Service berth-webhook in {{ .Release.Namespace }}"
    - expression: >-
        variables.isOfTheChart || variables.entries.all(entry, entry.?rules.orValue([]).all(rule,
        rule.apiGroups == [''] &&
        rule.operations.all(operation, rule.resources.all(resource, operation + ' ' + resource in variables.requests))))
      reason: Forbidden
      messageExpression: "'webhooks[].rules: these entries may be called only for ' + variables.requests.join(', ')"
---
{{ include "berth.denyingBinding" (list "berth-controller-webhooks" "controller") }}
