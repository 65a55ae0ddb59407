# No workload starts on a node before the security sensor is Ready there, and none is placed while it is down.
# The DaemonSet needs the toleration {key: readiness.k8s.io/berth, operator: Exists}.
apiVersion: berth.operator/v1
kind: Prerequisite
metadata:
  name: sensor
spec:
  nodeSelector:
    matchLabels: {kubernetes.io/os: linux}
  allOf:
    - daemonSet: {namespace: security, name: sensor}
  hold: Continuous
  maxHold: never
