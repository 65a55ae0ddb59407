#!/usr/bin/env bash
# Unpacks QEMU, Debian's kernel and a root file system into the folder $1. Nothing is installed on this machine.
# The guest gets the containerd and runc that runtimes.sh has put in the folder $2.
set -euo pipefail
mkdir -p "$1"
cd "$1"
root=$PWD/root

apt() { apt-get -qqy -o APT::Sandbox::User=root -o Debug::NoLocking=1 "$@" >/dev/null; }

unpack() {
  local package
  for package in debs/*.deb; do dpkg -x "$package" "$1"; done
  rm -r debs
}

download() {
  mkdir -p debs/partial
  apt --no-install-recommends --download-only -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= \
    -o Dir::Cache::archives="$PWD/debs" "$@"
}

# Debian's classes and file systems with a few types. The node may do anything, and a container almost nothing.
small_policy() {
  chroot "$root" sh -c 'bzcat /usr/share/selinux/default/base.pp.bz2 | /usr/libexec/selinux/hll/pp' >base.cil
  grep -E '^\((class|common|classcommon|classorder|sid|sidorder|policycap|mls|handleunknown|category[a-z]*|sensitivity[a-z]*) ' base.cil
  awk '/^\(sid / {sub(/\)/, ""); print "(sidcontext " $2 ($2 == "kernel" ? " harness)" : " object)")}
       /^\(fsuse / || /^\(genfscon / && $3 == "\"/\"" {print $1, $2, $3, "object)"}
       /^\(class / {print "(allow kernel_t any (" $2 " (all)))"}' base.cil
  cat <<'END'
(user system_u) (role system_r) (role object_r) (userrole system_u system_r) (userrole system_u object_r)
(userlevel system_u (s0)) (userrange system_u ((s0) (s0 (range c0 c1023)))) (selinuxuserdefault system_u ((s0) (s0)))
(type kernel_t) (type unlabeled_t) (type var_log_t) (type container_file_t) (type container_t) (type spc_t)
(typeattribute any) (typeattributeset any (all)) (typeattribute domain) (typeattribute container_domain)
(roletype system_r kernel_t) (roletype system_r container_t) (roletype system_r spc_t) (roletype object_r any)
(typeattributeset container_domain (container_t spc_t))
(context harness (system_u system_r kernel_t ((s0) (s0 (range c0 c1023)))))
(context object (system_u object_r unlabeled_t ((s0) (s0))))
(filecon "/.*" any object)
(allow any any (filesystem (associate)))
(allow container_domain self (process (fork sigchld signal))) (allow container_domain self (dir (search)))
(allow container_domain self (fifo_file (all)))
(allow container_domain self (lnk_file (read))) (allow container_domain self (file (open read getattr)))
(allow container_domain kernel_t (fd (use))) (allow container_domain kernel_t (fifo_file (read write getattr ioctl)))
(allow container_domain container_file_t (file (all))) (allow container_domain container_file_t (dir (all)))
(allow container_domain container_file_t (lnk_file (all))) (allow container_domain container_file_t (chr_file (all)))
(allow container_domain unlabeled_t (chr_file (read write))) (allow container_domain unlabeled_t (dir (search)))
(allow container_domain unlabeled_t (lnk_file (read)))
(allow container_domain unlabeled_t (file (read open getattr map execute)))
END
}

apt update
# Installing QEMU could remove packages that this machine needs.
download install --reinstall qemu-system-x86 qemu-system-common qemu-system-data seabios
unpack qemu
# This kernel has NVMe and ext4 built in, so it needs no initrd.
mkdir debs
(cd debs && apt download "$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ {print $2}')")
unpack kernel
download -o Dir::State::status=/dev/null install busybox-static apparmor auditd policycoreutils secilc \
  selinux-policy-default containernetworking-plugins iptables mount kmod
rm debs/{*perl*,usrmerge_*,dpkg_*,debconf_*}.deb
unpack "$root"

mkdir -p "$root"/{dev,proc,sys,run,tmp,job,root,var/log/audit,etc/selinux/small/{policy,contexts/files}}
mv kernel/boot/vmlinuz-* vmlinuz
mv kernel/lib/modules "$root/lib/"
rm -r kernel
chroot "$root" /sbin/depmod "$(ls "$root/lib/modules")"
for applet in $(chroot "$root" /bin/busybox --list); do [[ -e $root/bin/$applet ]] || ln -s busybox "$root/bin/$applet"; done
ln -s iptables-legacy "$root/usr/sbin/iptables"
ln -s /run "$root/var/run"
# runc finds its libraries by their full path.
mkdir -p "$root$2"
cp -a "$2"/{bin,lib} "$root$2"
ln -s "$2"/bin/* "$root/usr/bin/"
echo 'root:x:0:0::/root:/bin/sh' >"$root/etc/passwd"
printf 'root:x:0:\nadm:x:4:\n' >"$root/etc/group"
printf '#!/bin/sh\nmount -t devtmpfs dev /dev\nmount -r /dev/nvme0n2 /job\nexec sh -e /job/boot.sh\n' >"$root/init"
chmod +x "$root/init"

printf 'SELINUX=enforcing\nSELINUXTYPE=small\n' >"$root/etc/selinux/config"
printf '%s = "system_u:%s:s0"\n' process system_r:container_t file object_r:container_file_t \
  >"$root/etc/selinux/small/contexts/lxc_contexts"
small_policy >"$root/small.cil"
# -n keeps the policy away from this machine's kernel.
chroot "$root" /usr/sbin/semodule -n -s small -X 100 -i /small.cil
mke2fs -q -t ext4 -O ^has_journal -d "$root" root.img 3G >/dev/null
