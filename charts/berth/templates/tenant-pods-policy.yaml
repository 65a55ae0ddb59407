{{- if (.Values.tenants).enabled }}
# A tenant's profile is the file operator/NAMESPACE/NAME.json. The kubelet takes many spellings of that path, so it is
# taken apart as the kubelet does. The API server itself refuses a path that is absolute or has "..".
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "berth.clusterMetadata" (list "berth-tenant-pods" "tenants") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/ephemeralcontainers]}
  matchConditions:
    # Most pods fail the first test, and cost no more than that.
    - name: names-a-local-profile
      expression: >-
        (request.operation != 'CREATE' ||
        (dyn([object.spec]) + dyn(object.spec.containers) + dyn(object.spec.?initContainers.orValue([]))).exists(c,
        c.?securityContext.?seccompProfile.?localhostProfile.hasValue())) &&
        !('kubernetes.io/config.mirror' in object.metadata.?annotations.orValue({}))
  variables:
    - name: holders
      expression: >-
        request.operation == 'CREATE' ?
        dyn([object.spec]) + dyn(object.spec.containers) + dyn(object.spec.?initContainers.orValue([])) :
        dyn(object.spec.?ephemeralContainers.orValue([]).filter(c,
        !oldObject.spec.?ephemeralContainers.orValue([]).exists(old, old.name == c.name)))
    - name: ofTenants
      expression: >-
        variables.holders.map(c, string(c.?securityContext.?seccompProfile.?localhostProfile.orValue(''))).filter(path,
        path.matches('^([.]?/)*operator(/[.]?)*/[^/.]+(/[.]?)*/[^/]*[^/.]'))
    - name: foreign
      expression: >-
        variables.ofTenants.filter(path, path.split('/').filter(step, step != '' && step != '.')[1] != request.namespace)
  validations:
    - expression: variables.foreign.size() == 0
      reason: Forbidden
      messageExpression: >-
        'the seccompProfile ' + string(variables.foreign[0]) + ' belongs to another namespace, and can be used only
        there; name one under operator/' + request.namespace + '/, or one of the cluster'
      message: the seccompProfile belongs to another namespace, and can be used only there; name another
    # Berth's webhook, which keeps pods from a version that is over the ceiling, sees only paths that start so.
    - expression: variables.ofTenants.all(path, path.startsWith('operator/'))
      message: write the localhostProfile of a namespace's own profile as operator/NAMESPACE/NAME.json
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "berth.clusterMetadata" (list "berth-tenant-pods" "tenants") }}
spec: {policyName: berth-tenant-pods, validationActions: [Deny]}
{{- end }}
