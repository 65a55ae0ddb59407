# What the runtime allows by default, less the kernel's crypto sockets.
apiVersion: security-profiles-operator.x-k8s.io/v1
kind: SeccompProfile
metadata:
  name: baseline
spec:
  baseProfileName: builtin://runtime-default
  defaultAction: SCMP_ACT_ERRNO
  block: [af-alg]
---
# Every new container that names no profile, or RuntimeDefault, gets it.
apiVersion: berth.operator/v1
kind: ProfilePolicy
metadata:
  name: baseline
spec:
  allPods: true
  profileRef: {kind: SeccompProfile, name: baseline}
  # With Admit, pods are let in while Berth is down, and reported later.
  whileDown: Refuse
---
# In the namespaces with this label, no container can have another.
apiVersion: berth.operator/v1
kind: ProfilePolicy
metadata:
  name: tenants
spec:
  namespaceSelector:
    matchLabels: {example.com/tenant: "true"}
  profileRef: {kind: SeccompProfile, name: baseline}
  mode: Required
