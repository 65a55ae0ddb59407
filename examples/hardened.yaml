# What the runtime's default profile allows, less some parts of the kernel that exploits have needed.
apiVersion: security-profiles-operator.x-k8s.io/v1
kind: SeccompProfile
metadata:
  name: hardened
spec:
  baseProfileName: builtin://runtime-default
  block:
    - af-alg
    - ipsec
    - netfilter-netlink
    - packet-sockets
    - ptrace
    - rare-sockets
    - vsock
    # A syscall can be blocked by its own name.
    - vmsplice
