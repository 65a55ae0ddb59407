# Merge this into the ConfigMap argocd-cm. A rule or profile is Healthy once its latest edit is Ready, so a later sync
# wave starts only when it acts.
data:
  resource.customizations.health.berth.operator_Sidecar: &check |
    for _, condition in ipairs(obj.status and obj.status.conditions or {}) do
      if condition.type == "Ready" and condition.observedGeneration == obj.metadata.generation then
        local status = "Progressing"
        if condition.status == "True" then
          status = "Healthy"
        elseif obj.status.status == "Disabled" then
          status = "Suspended"
        elseif condition.reason == "Invalid" or condition.reason == "Unavailable" then
          status = "Degraded"
        end
        return {status = status, message = condition.message}
      end
    end
    return {status = "Progressing", message = "Berth has not judged this edit yet."}
  resource.customizations.health.berth.operator_ProfilePolicy: *check
  resource.customizations.health.berth.operator_Prerequisite: *check
  resource.customizations.health.security-profiles-operator.x-k8s.io_ProfileBinding: *check
  resource.customizations.health.security-profiles-operator.x-k8s.io_SeccompProfile: *check
