# Needs the chart value apparmor.enabled. A pod names it as {type: Localhost, localhostProfile: read-logs}.
apiVersion: security-profiles-operator.x-k8s.io/v1
kind: AppArmorProfile
metadata:
  name: read-logs
spec:
  abstract:
    executable:
      allowedExecutables: [/bin/*]
    filesystem:
      readOnlyPaths: [/var/log/**]
