//! The words that some version of `apparmor_parser` up to 4.1 takes, separated by spaces.

pub(super) const CAPABILITIES: &str = "audit_control audit_read audit_write block_suspend bpf checkpoint_restore chown \
    dac_override dac_read_search fowner fsetid ipc_lock ipc_owner kill lease linux_immutable mac_admin mac_override mknod \
    net_admin net_bind_service net_broadcast net_raw perfmon setfcap setgid setpcap setuid sys_admin sys_boot sys_chroot \
    sys_module sys_nice sys_pacct sys_ptrace sys_rawio sys_resource sys_time sys_tty_config syslog wake_alarm";
pub(super) const KEYWORDS: &str = "abi alias all capability change_profile dbus file io_uring link mount mqueue network \
    pivot_root ptrace remount set signal umount unix unmount userns";
pub(super) const MODES: &str = "enforce complain kill unconfined default_allow prompt";
pub(super) const FLAGS: &str = "attach_disconnected attach_disconnected.ipc attach_disconnected.path audit chroot_attach \
    chroot_no_attach chroot_relative debug delegate_deleted error interruptible kill.signal mediate_deleted \
    namespace_relative no_attach_disconnected";
pub(super) const FAMILIES: &str = "alg appletalk ash atmpvc atmsvc ax25 bluetooth bridge caif can econet ib ieee802154 \
    inet inet6 ipx irda isdn iucv kcm key llc mctp mpls netbeui netlink netrom nfc packet phonet pppox qipcrtr rds rose \
    rxrpc security smc sna tipc unix unspec vsock wanpipe x25 xdp";
pub(super) const SOCKET_TYPES: &str = "stream dgram seqpacket rdm raw packet tcp udp icmp";
pub(super) const SOCKET_PERMISSIONS: &str = "accept bind connect create getattr getopt listen read receive send setattr setopt shutdown write";
pub(super) const SIGNALS: &str = "abrt alrm bus chld cont emt exists fpe hup ill int io kill pipe prof pwr quit segv \
    stkflt stop stp sys term trap ttin ttou urg usr1 usr2 vtalrm winch xcpu xfsz";
pub(super) const LIMITS: &str = "as core cpu data fsize locks memlock msgqueue nice nofile nproc ofile rss rtprio rttime sigpending stack";

/// The permissions and the conditions of a rule that has nothing else.
pub(super) fn of_rule(keyword: &str) -> Option<(&'static str, &'static str)> {
    Some(match keyword {
        "signal" => ("send receive read write", "set peer"),
        "ptrace" => ("read readby trace tracedby write", "peer"),
        "unix" => (SOCKET_PERMISSIONS, "addr attr label opt peer protocol type"),
        "dbus" => (
            "bind eavesdrop read receive send write",
            "bus interface member name path peer",
        ),
        "userns" => ("create", ""),
        "io_uring" => ("override_creds sqpoll", "label"),
        _ => return None,
    })
}

/// The end of a message about a word that is in none of the lists: the nearest one that is, or else `fix`.
pub(super) fn nearest_or<'a>(
    word: &str,
    lists: impl IntoIterator<Item = &'a str>,
    fix: &str,
) -> String {
    let lower = word.to_lowercase();
    let typed = lower.trim_start_matches("cap_");
    let typed = typed.strip_prefix("af_").unwrap_or(typed);
    let known = lists.into_iter().flat_map(|list| list.split(' '));
    let nearest = known
        .filter(|known| known.len().abs_diff(typed.len()) <= 3 && known.len() <= 64)
        .map(|known| (strsim::osa_distance(typed, &known.to_lowercase()), known))
        .min();
    match nearest {
        Some((distance, known)) if distance <= (typed.len() / 3).clamp(1, 3) => {
            format!("did you mean {known}?")
        }
        _ => fix.into(),
    }
}
