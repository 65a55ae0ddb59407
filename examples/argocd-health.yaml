# Merge this into the ConfigMap argocd-cm. A rule or profile is Healthy once its latest edit is Ready, so a later sync
# wave starts only when it acts. A rule is not Healthy while live pods lack what it gives, or its sidecars fail.
data:
  resource.customizations.health.berth.operator_Sidecar: &check |
    local conditions = {}
    for _, condition in ipairs(obj.status and obj.status.conditions or {}) do
      if condition.observedGeneration == obj.metadata.generation then
        conditions[condition.type] = condition
      end
    end
    local ready, missed = conditions.Ready, conditions.Missed
    if ready == nil then
      return {status = "Progressing", message = "Berth has not judged this edit yet."}
    end
    if ready.status == "True" and missed ~= nil then
      return {status = missed.reason == "Evicting" and "Progressing" or "Degraded", message = missed.message}
    end
    if conditions.Updated ~= nil and conditions.Updated.reason == "Failed" then
      return {status = "Degraded", message = conditions.Updated.message}
    end
    local status = "Progressing"
    if ready.status == "True" then
      status = "Healthy"
    elseif obj.status.status == "Disabled" then
      status = "Suspended"
    elseif ready.reason == "Invalid" or ready.reason == "Unavailable" then
      status = "Degraded"
    end
    return {status = status, message = ready.message}
  resource.customizations.health.berth.operator_ProfilePolicy: *check
  resource.customizations.health.berth.operator_Prerequisite: *check
  resource.customizations.health.security-profiles-operator.x-k8s.io_ProfileBinding: *check
  resource.customizations.health.security-profiles-operator.x-k8s.io_SeccompProfile: *check
  resource.customizations.health.security-profiles-operator.x-k8s.io_AppArmorProfile: *check
  resource.customizations.health.security-profiles-operator.x-k8s.io_SelinuxProfile: *check
  resource.customizations.health.security-profiles-operator.x-k8s.io_RawSelinuxProfile: *check
