//! AppArmor profiles.

mod raw;
mod stubs;
pub use stubs::*;

use std::collections::BTreeSet;

use berth_api::apparmor::{Abstract, AppArmorProfileSpec, Mode, RUNTIME_RULES};

use crate::{
    Rendered,
    message::{Quoted, Warnings},
};

/// Leaves room in a file name for what the agent adds.
const MAX_NAME: usize = 230;
const CAPABILITIES: &str = "audit_control audit_read audit_write block_suspend bpf checkpoint_restore chown dac_override \
    dac_read_search fowner fsetid ipc_lock ipc_owner kill lease linux_immutable mac_admin mac_override mknod net_admin \
    net_bind_service net_broadcast net_raw perfmon setfcap setgid setpcap setuid sys_admin sys_boot sys_chroot sys_module \
    sys_nice sys_pacct sys_ptrace sys_rawio sys_resource sys_time sys_tty_config syslog wake_alarm";
/// What no wildcard in an enforcing profile may open up: the kernel's memory, its settings and the firmware's.
const GUARDS: [&str; 6] = [
    "deny @{PROC}/{kcore,kmem,mem,sysrq-trigger} rwlkx,",
    "deny /sys/firmware/efi/efivars/** rwlkx,",
    "deny @{PROC}/* w,",
    "deny @{PROC}/{acpi,asound,bus,driver,fs,irq,scsi,sysvipc,tty}/** w,",
    "deny @{PROC}/sys/[^k]*/** w,",
    "deny @{PROC}/sys/kernel/{[^s],s[^h],sh[^m]}** w,",
];

/// Checks and renders a profile. The error names the field and the fix.
pub fn render(name: &str, spec: &AppArmorProfileSpec) -> Result<Rendered, String> {
    if !berth_api::is_subdomain(name) || name.len() > MAX_NAME || name == "unconfined" {
        return Err(format!(
            "metadata.name: use at most {MAX_NAME} characters, and not the word unconfined"
        ));
    }
    let complain = spec.mode == Mode::Complain || spec.complain_mode == Some(true);
    let mut warnings = Warnings::default();
    let allowed = spec.allowed.clone().unwrap_or_default();
    let content = match spec
        .policy
        .as_deref()
        .filter(|policy| !policy.trim().is_empty())
    {
        Some(_) if allowed != Abstract::default() => {
            return Err("spec.policy: spec.abstract is set too; remove one of them".into());
        }
        Some(policy) => raw::render(name, policy, complain, &mut warnings)
            .map_err(|fault| format!("spec.policy, {fault}"))?,
        None => {
            // A deny rule denies in complain mode too.
            let rules = rules(&allowed, &mut warnings)?.into_iter().filter(|rule| {
                !complain || !rule.trim_start_matches("audit ").starts_with("deny ")
            });
            let flags = format!(
                "{}attach_disconnected,mediate_deleted",
                if complain { "complain," } else { "" }
            );
            let body = rules
                .collect::<Vec<_>>()
                .iter()
                .fold(String::new(), |body, rule| body + "  " + rule + "\n");
            format!(
                "#include <tunables/global>\nprofile \"{name}\" flags=({flags}) {{\n  #include <abstractions/base>\n{body}}}\n"
            )
        }
    };
    Rendered::of(content, warnings)
}

fn rules(allowed: &Abstract, warnings: &mut Warnings) -> Result<Vec<String>, String> {
    let (code, files) = (
        allowed.executable.clone().unwrap_or_default(),
        allowed.filesystem.clone().unwrap_or_default(),
    );
    let mut rules = Vec::from(RUNTIME_RULES.map(String::from));
    for (field, paths, allow, deny) in [
        (
            "executable.allowedExecutables",
            &code.allowed_executables,
            "ixr",
            None,
        ),
        (
            "executable.allowedLibraries",
            &code.allowed_libraries,
            "mr",
            None,
        ),
        (
            "filesystem.readOnlyPaths",
            &files.read_only_paths,
            "r",
            Some("wlk"),
        ),
        (
            "filesystem.writeOnlyPaths",
            &files.write_only_paths,
            "wlk",
            Some("r"),
        ),
        (
            "filesystem.readWritePaths",
            &files.read_write_paths,
            "rwlk",
            None,
        ),
    ] {
        let mut section = BTreeSet::new();
        for (index, path) in paths.iter().enumerate() {
            if let Some(rule) = ptrace(path) {
                section.insert(rule);
                continue;
            }
            check_path(path)
                .map_err(|fix| format!("spec.abstract.{field}[{index}]: {} {fix}", Quoted(path)))?;
            section.insert(format!("\"{path}\" {allow},"));
            // A plain deny rule would keep its denials out of the audit log.
            section.extend(deny.map(|deny| format!("audit deny \"{path}\" {deny},")));
            if deny.is_some() && files.read_write_paths.contains(path) {
                warnings
                    .add(|| format!("spec.abstract.{field}[{index}]: this overrides the same path in readWritePaths"));
            }
        }
        rules.extend(section);
    }
    if let Some(network) = &allowed.network {
        let protocols = network.allowed_protocols.clone().unwrap_or_default();
        let on = [("tcp", protocols.allow_tcp), ("udp", protocols.allow_udp)]
            .into_iter()
            .filter(|(_, on)| *on == Some(true));
        rules.extend(on.map(|(protocol, _)| format!("network {protocol},")));
        rules.push(
            if network.allow_raw == Some(true) {
                "network raw,"
            } else {
                "audit deny network raw,"
            }
            .into(),
        );
    }
    let mut capabilities = BTreeSet::new();
    for (index, written) in allowed
        .capability
        .iter()
        .flat_map(|list| &list.allowed_capabilities)
        .enumerate()
    {
        let name = written.to_lowercase();
        let known = CAPABILITIES
            .split(' ')
            .find(|known| *known == name.trim_start_matches("cap_"));
        let field = format!("spec.abstract.capability.allowedCapabilities[{index}]");
        capabilities.insert(known.ok_or_else(|| {
            format!(
                "{field}: {} is not a capability; write one such as net_admin",
                Quoted(written)
            )
        })?);
    }
    rules.extend(
        capabilities
            .into_iter()
            .map(|name| format!("capability {name},")),
    );
    rules.extend(GUARDS.map(Into::into));
    Ok(rules)
}

/// Recorded profiles carry their ptrace rule among the paths.
fn ptrace(path: &str) -> Option<String> {
    let access = path
        .strip_prefix("ptrace (")?
        .split_once("),")
        .filter(|(_, rest)| matches!(rest.trim_start().chars().next(), None | Some('#')))?
        .0;
    ["read", "readby", "trace", "tracedby"]
        .contains(&access)
        .then(|| format!("ptrace ({access}),"))
}

/// Nothing that passes can end the quotes that it is put in.
fn check_path(path: &str) -> Result<(), &'static str> {
    let mut parts = path.split("@{");
    let mut literals = vec![parts.next().unwrap_or_default()];
    for part in parts {
        let is_name = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphabetic())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        literals.push(
            part.split_once('}')
                .filter(|(name, _)| is_name(name))
                .ok_or("has a broken variable; write one like @{pid}")?
                .1,
        );
    }
    if !path.starts_with('/') && !path.starts_with("@{") {
        Err("is not absolute; start it with /")
    } else if !literals
        .concat()
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || " _./*?+@-:=~%".contains(c))
    {
        Err(
            "may hold only letters, digits, spaces and _ . / * ? + @ - : = ~ %; put ? for any other character, or use spec.policy",
        )
    } else if path.split('/').any(|step| step == "..") {
        Err("would never match; write it without ..")
    } else if path.len() > 4096 {
        Err("is longer than any path; shorten it")
    } else {
        Ok(())
    }
}
