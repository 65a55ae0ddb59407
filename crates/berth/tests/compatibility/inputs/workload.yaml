apiVersion: berth.operator/v1
kind: Sidecar
metadata: {name: helper}
spec:
  podSelector: {matchLabels: {app: web}}
  containers: [{name: helper, image: helper}]
---
apiVersion: v1
kind: Pod
metadata: {name: web, labels: {app: web}}
spec:
  containers: [{name: web, image: web}]
