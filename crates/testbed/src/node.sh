#!/usr/bin/env bash
# Process 1 of a node. Starts in the node's folder, in a new process namespace and on the cluster's network.
# Reads the files that node_config.rs writes, and these variables:
#   NODE_NAME, NODE_ADDRESS, NODE_MAC, POD_SUBNET, GATEWAY, CLUSTER_NETNS, BOOT_ID
# Writes init.pid (as the machine counts) and, on each start of the kubelet, kubelet.pid (as the node counts).
set -euo pipefail

# The cgroups come first, because a cgroup namespace is rooted wherever its creator is.
enter() {
  local pid group
  read -r pid _ </proc/self/stat
  echo "$pid" >init.pid
  while read -r group; do echo $$ >"$group/cgroup.procs"; done <cgroups
  exec unshare --net --mount --uts --ipc --cgroup bash "$0" boot
}

connect() {
  nsenter --net="$CLUSTER_NETNS" ip -batch - <<END
link add $NODE_NAME type veth peer name eth0 address $NODE_MAC netns $$
link set $NODE_NAME master br0 up
route replace $POD_SUBNET via $NODE_ADDRESS
END
  ip -batch - <<END
link set lo up
address add $NODE_ADDRESS/16 dev eth0
link set eth0 up
route add default via $GATEWAY
END
}

mount_cgroups_v1() {
  local controllers controller
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while IFS=: read -r _ controllers _; do
    [[ $controllers ]] || continue
    mkdir "/sys/fs/cgroup/${controllers#name=}"
    mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "/sys/fs/cgroup/${controllers#name=}"
    if [[ $controllers == *,* ]]; then
      for controller in ${controllers//,/ }; do ln -s "$controllers" "/sys/fs/cgroup/$controller"; done
    fi
  done </proc/self/cgroup
}

mount_cgroups_v2() {
  local controllers controller
  mount -t cgroup2 cgroup2 /sys/fs/cgroup
  # The node's root is an ordinary cgroup to the kernel, so it must be empty before it can hand controllers down.
  mkdir /sys/fs/cgroup/init
  echo $$ >/sys/fs/cgroup/init/cgroup.procs
  read -ra controllers </sys/fs/cgroup/cgroup.controllers
  for controller in "${controllers[@]}"; do echo "+$controller" >/sys/fs/cgroup/cgroup.subtree_control; done
}

# A /dev of the node's own, so that a test can put stand-in devices there.
mount_devices() {
  mkdir /run/dev
  mount -t tmpfs -o mode=755 tmpfs /run/dev
  cp -a /dev/{fd,full,kmsg,null,random,stderr,stdin,stdout,tty,urandom,zero} /run/dev
  mkdir /run/dev/{pts,shm}
  mount -t devpts -o newinstance,ptmxmode=666 devpts /run/dev/pts
  ln -s pts/ptmx /run/dev/ptmx
  mount --move /run/dev /dev
}

mount_file_systems() {
  local mount_cgroups=mount_cgroups_v1
  [[ ! -e /sys/fs/cgroup/cgroup.controllers ]] || mount_cgroups=mount_cgroups_v2
  mount -t proc proc /proc
  umount --recursive /sys
  mount -t sysfs sysfs /sys
  "$mount_cgroups"
  mount -t tmpfs -o mode=755 tmpfs /run
  mount_devices
  mount --bind lib /var/lib
  mount --bind log /var/log
  show_runtime
}

# The agent looks for the runtime under /usr, where a real node has it.
show_runtime() {
  local runc place
  runc=$(command -v runc)
  mount -t tmpfs -o mode=755 tmpfs /usr/local/sbin
  touch /usr/local/sbin/runc
  for place in /usr/{local/,}{s,}bin/runc; do
    [[ ! -e $place ]] || mount --bind "$runc" "$place"
  done
}

# Covers a kernel setting with a plain file, in this node only.
stand_in() {
  local file=/run/sysctl-${1##*/}
  echo "$2" >"$file"
  [[ ! -e /proc/sys/$1 ]] || mount --bind "$file" "/proc/sys/$1"
}

start_containerd() {
  local archives archive
  containerd --config containerd.toml &
  until [[ -S /run/containerd/containerd.sock ]]; do
    kill -0 $!
    sleep 0.02
  done
  mapfile -t archives <images
  for archive in "${archives[@]}"; do ctr --namespace k8s.io images import - <"$archive"; done
}

boot() {
  local flags
  connect
  mount_file_systems
  echo "$NODE_NAME" >/proc/sys/kernel/hostname
  stand_in kernel/random/boot_id "$BOOT_ID"
  # The kubelet would otherwise set these for the whole machine.
  stand_in vm/overcommit_memory 1
  stand_in vm/panic_on_oom 0
  stand_in kernel/panic 10
  stand_in kernel/panic_on_oops 1
  stand_in kernel/keys/root_maxkeys 1000000
  stand_in kernel/keys/root_maxbytes 25000000
  # unshare has cut every tie to the machine's mounts, so this shares them with the node's pods only.
  mount --make-rshared /
  start_containerd
  mapfile -t flags <kubelet.flags
  while :; do
    kubelet "${flags[@]}" &
    echo $! >kubelet.pid
    wait $! || sleep 0.2
  done
}

case $1 in
  enter) enter ;;
  boot) boot ;;
esac
