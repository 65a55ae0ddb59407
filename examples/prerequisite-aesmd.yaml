# SGX nodes take workloads only once they offer the device and aesmd listens.
# Install the chart with --set 'agent.hostPaths={/var/run/aesmd/aesm.socket}'.
apiVersion: berth.operator/v1
kind: Prerequisite
metadata:
  name: aesmd
spec:
  nodeSelector:
    matchLabels: {intel.feature.node.kubernetes.io/sgx: "true"}
  allOf:
    - resource: {name: sgx.intel.com/enclave}
    - daemonSet: {namespace: sgx, name: aesmd}
    - hostPath: {path: /var/run/aesmd/aesm.socket, type: Socket}
