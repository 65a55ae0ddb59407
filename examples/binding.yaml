apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {spo.x-k8s.io/enable-binding: "true"}
---
# Every pod of the namespace that has no seccomp profile of its own gets the one from seccomp.yaml.
apiVersion: security-profiles-operator.x-k8s.io/v1
kind: ProfileBinding
metadata:
  name: default
  namespace: shop
spec:
  profileRef: {kind: SeccompProfile, name: no-mkdir}
  image: "*"
