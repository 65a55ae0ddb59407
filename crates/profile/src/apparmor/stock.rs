//! What the files that come with AppArmor 3.0 and 4.1 define. A node's administrator may have added to them.

use super::rule::is_among;

/// The files under `tunables/` that define nothing but the variables here.
const TUNABLES: &str = "alias apparmorfs dovecot etc global home kernelvars multiarch proc run securityfs share sys \
    system xdg-user-dirs";
pub(super) const VARIABLES: &str = "DOVECOT_MAILSTORE HOME HOMEDIRS PROC XDG_DESKTOP_DIR XDG_DOCUMENTS_DIR \
    XDG_DOWNLOAD_DIR XDG_MUSIC_DIR XDG_PICTURES_DIR XDG_PUBLICSHARE_DIR XDG_TEMPLATES_DIR XDG_VIDEOS_DIR apparmorfs c d \
    etc_ro etc_rw flatpak_exports_root h hex int l multiarch pci_bus pid pids rand run securityfs sys system_share_dirs \
    tid u uid uids user_share_dirs w word";
/// The variables that the parser defines itself. Only the newest versions have the last two.
pub(super) const BUILT_IN: &str = "profile_name attach_path exec_path";

/// What `abstractions/base` lets a process read, but for its owner's eCryptfs folder.
pub(super) const BASE_READS: [&str; 14] = [
    "/dev/{random,urandom}",
    "/dev/{null,zero,full}",
    "@{run}/{uuidd/request,systemd/journal/stdout}",
    "@{etc_ro}/{locale.alias,localtime,bindresvport.blacklist,ld.so.{cache,conf,preload},ld.so.conf.d/{,*.conf}}",
    "@{etc_ro}/{locale/?**,gcrypt/{hwf.deny,random.conf}}",
    "/etc/writable/localtime",
    "/{etc,usr/share}/crypto-policies/*/*.txt",
    "/usr/share/{locale,locale-bundle,locale-langpack,zoneinfo,common-licenses}/**",
    "/usr/share/{zoneinfo/,?**/locale/?**}",
    "/{usr/,}lib{,32,64}/**",
    "/opt/*-linux-uclibc/lib/ld-uClibc*so*",
    "@{PROC}/{meminfo,stat,cpuinfo,filesystems,@{pid}/{maps,auxv,status}}",
    "@{PROC}/sys/{kernel/{version,ngroups_max,cap_last_cap},crypto/?*,vm/overcommit_memory}",
    "@{sys}/devices/system/cpu/{,online,possible}",
];
/// What it lets a process write, likewise.
pub(super) const BASE_WRITES: [&str; 5] = [
    "/dev/log",
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "@{run}/systemd/journal/{dev-log,socket,stdout}",
];

pub(super) fn is_tunable(file: &str) -> bool {
    let name = file.strip_prefix("<tunables/");
    name.is_some_and(|name| is_among(name.trim_end_matches('>'), TUNABLES))
}

/// Some come in many lengths, such as `hex32`.
pub(super) fn is_variable(name: &str) -> bool {
    let family = name.trim_end_matches(|c: char| c.is_ascii_digit());
    is_among(name, VARIABLES) || is_among(family, "hex int rand u word")
}

/// A pattern that matches what a variable usually does.
pub(super) fn value(name: &str) -> Option<&'static str> {
    Some(match name {
        "HOME" => "/{home/*,root}/",
        "HOMEDIRS" => "/home/",
        "PROC" => "/proc/",
        "apparmorfs" => "/sys/kernel/security/apparmor/",
        "etc_ro" => "/{usr/,}etc/",
        "etc_rw" => "/etc/",
        "multiarch" => "*-linux-gnu*",
        "pid" | "pids" | "tid" => {
            "{[1-9]{,[0-9]{,[0-9]{,[0-9]{,[0-9]{,[0-9]}}}}},[1-4][0-9][0-9][0-9][0-9][0-9][0-9]}"
        }
        "run" => "/{var/,}run/",
        "securityfs" => "/sys/kernel/security/",
        "sys" => "/sys/",
        _ => return None,
    })
}
