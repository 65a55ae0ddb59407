#!/usr/bin/env bash
# Holds a cluster's network namespace, and removes the cluster once standard input closes.
# Usage: watchdog.sh MARKER CGROUP_PARENT...
# Prints the state folder. Processes of the cluster have the variable MARKER set to that folder.
set -u
# The owner may be gone by the time there is something to tell it.
trap '' HUP INT TERM PIPE

marker=$1
shift
dir=$(mktemp -d -t testbed.XXXXXXXX) || exit
dir=$(realpath "$dir")
echo "$dir"
read -r _

# Fails if it found any. A node goes with its first process, and takes its mounts and its network along.
# The marker spares a shell that somebody has attached with nsenter.
kill_processes() {
  local process status=0
  for process in /proc/[0-9]*; do
    if [[ $process/ns/net -ef /proc/$$/ns/net ]] && grep -qszxF "$marker=$dir" "$process/environ"; then
      kill -KILL "${process#/proc/}"
      status=1
    fi
  done
  return "$status"
}

# Fails while a node still has a process.
remove_cgroups() {
  local parent
  for parent; do
    [[ ! -d $parent/${dir##*/} ]] || find "$parent/${dir##*/}" -depth -type d -exec rmdir {} + || return
  done
}

tear_down() {
  kill_processes && remove_cgroups "$@" && rm -rf --one-file-system "$dir"
}

for _ in {1..600}; do
  sleep 0.05
  tear_down "$@" 2>/dev/null && exit
done
tear_down "$@"
