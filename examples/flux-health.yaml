# Merge this into the Kustomization that holds your rules and profiles, and give workloads a dependsOn on that.
# A rule is not current while live pods lack what it gives, or its sidecars fail.
spec:
  wait: true
  healthCheckExprs:
    - apiVersion: berth.operator/v1
      kind: Sidecar
      current: &current >-
        status.conditions.exists(c, c.type == 'Ready' && c.observedGeneration == metadata.generation && c.status == 'True')
        && !status.conditions.exists(c, c.type == 'Missed' || c.type == 'Updated' && c.reason == 'Failed')
      failed: &failed >-
        status.conditions.exists(c, c.observedGeneration == metadata.generation &&
        (c.type == 'Ready' && c.reason == 'Invalid' || c.type == 'Missed' && c.reason == 'EvictionOff' ||
        c.type == 'Updated' && c.reason == 'Failed'))
    - {apiVersion: berth.operator/v1, kind: ProfilePolicy, current: *current, failed: *failed}
    - {apiVersion: berth.operator/v1, kind: Prerequisite, current: *current, failed: *failed}
    - {apiVersion: security-profiles-operator.x-k8s.io/v1, kind: ProfileBinding, current: *current, failed: *failed}
    - {apiVersion: security-profiles-operator.x-k8s.io/v1, kind: SeccompProfile, current: *current, failed: *failed}
