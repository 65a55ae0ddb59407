# Needs the chart value selinux.enabled. A pod names it as seLinuxOptions: {type: read-logs.process}.
apiVersion: security-profiles-operator.x-k8s.io/v1
kind: SelinuxProfile
metadata:
  name: read-logs
spec:
  allow:
    var_log_t:
      dir: [getattr, open, read, search]
      file: [getattr, open, read]
