#!/bin/sh
# Process 1 of a virtual node. /job holds the node's folder, and `vars` sets NODE_NAME, NODE_ADDRESS, GATEWAY and CLUSTER_DIR.
set -e
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
# shellcheck source=/dev/null
. /job/vars
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t tmpfs run /run
mount -t securityfs securityfs /sys/kernel/security
mount -t cgroup2 cgroup2 /sys/fs/cgroup
# As under systemd. In the root group each thread of the kubelet would outweigh all pods together.
mkdir /sys/fs/cgroup/system
echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
echo 40 >/sys/fs/cgroup/system/cpu.weight
echo $$ >/sys/fs/cgroup/system/cgroup.procs
mkdir -p /dev/pts "$CLUSTER_DIR" /srv/host
mount -t devpts devpts /dev/pts
mount --make-rshared /
ln -sfn /job/pki "$CLUSTER_DIR/pki"
modprobe -a virtio_pci virtio_net overlay bridge veth

hostname "$NODE_NAME"
echo '127.0.0.1 localhost' >/etc/hosts
: >/etc/resolv.conf
[ -s /etc/machine-id ] || tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
ip link set lo up
ip address add "$NODE_ADDRESS/16" dev eth0
ip link set eth0 up
ip route add default via "$GATEWAY"
auditd

# As a distribution does, before any runtime starts.
if [ -d /sys/kernel/security/apparmor ]; then
  apparmor_parser --replace --skip-cache /etc/apparmor.d
  cat /sys/kernel/security/apparmor/profiles >/run/loaded-at-boot
else
  mount -t selinuxfs selinuxfs /sys/fs/selinux
  load_policy
  setenforce 1
fi

cd /job
export GOGC=400
containerd --config containerd.toml >/var/log/containerd.log 2>&1 &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.2; done
if [ ! -e /var/lib/imported ]; then
  for archive in *.tar; do ctr --namespace k8s.io images import "$archive"; done
  touch /var/lib/imported
fi
# The test's shell. Only the cluster's own network namespace can reach it.
nc -ll -p 2323 -e /bin/sh &
exec xargs ./kubelet --housekeeping-interval=1m <kubelet.flags
