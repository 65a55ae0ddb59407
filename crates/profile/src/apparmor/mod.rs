//! AppArmor profiles.

mod advice;
mod changed;
mod diff;
mod faults;
pub(crate) mod lengths;
pub(crate) mod lists;
pub(crate) mod paths;
pub(crate) mod pattern;
pub(crate) mod raw;
pub(crate) mod rule;
mod spelling;
mod stock;
mod suggest;
pub(crate) mod tree;
mod unite;
mod vocabulary;
pub(crate) mod words;

use std::collections::BTreeSet;

pub use advice::advice;
use berth_api::apparmor::{Abstract, AppArmorProfileSpec, Mode, RUNTIME_RULES};
pub use diff::diff;
pub use suggest::suggest;
pub use unite::unite;

use self::{lists::List, vocabulary::CAPABILITIES};
use crate::{
    Rendered,
    message::{Quoted, Warnings},
};

/// Leaves room in a file name for what the agent adds.
const MAX_NAME: usize = 230;
/// What no wildcard in an enforcing profile may open up: the kernel's memory, its settings and the firmware's.
const GUARDS: [(&str, &str); 6] = [
    ("@{PROC}/{kcore,kmem,mem,sysrq-trigger}", "rwlkx"),
    ("/sys/firmware/efi/efivars/**", "rwlkx"),
    ("@{PROC}/*", "w"),
    (
        "@{PROC}/{acpi,asound,bus,driver,fs,irq,scsi,sysvipc,tty}/**",
        "w",
    ),
    ("@{PROC}/sys/[^k]*/**", "w"),
    ("@{PROC}/sys/kernel/{[^s],s[^h],sh[^m]}**", "w"),
];

/// Checks and renders a profile. The error names the field and the fix.
pub fn render(name: &str, spec: &AppArmorProfileSpec) -> Result<Rendered, String> {
    if !is_name(name) {
        return Err(format!(
            "metadata.name: use at most {MAX_NAME} characters, and not the word unconfined"
        ));
    }
    let complain = complains(spec);
    let mut warnings = Warnings::default();
    let allowed = spec.allowed.clone().unwrap_or_default();
    let content = match raw_text(spec) {
        Some(_) if allowed != Abstract::default() => {
            return Err("spec.policy: spec.abstract is set too; remove one of them".into());
        }
        Some(policy) => raw::render(name, policy, complain, &mut warnings)
            .map_err(|fault| format!("spec.policy, {fault}"))?,
        None => {
            let mut rules = rules(&allowed, &mut warnings)?;
            if complain {
                // A deny rule denies in complain mode too.
                rules.retain(|rule| !rule.trim_start_matches("audit ").starts_with("deny "));
            }
            text(name, complain, &rules)
        }
    };
    Rendered::of(content, warnings)
}

pub(crate) fn is_name(name: &str) -> bool {
    berth_api::is_subdomain(name) && name.len() <= MAX_NAME && name != "unconfined"
}

fn complains(spec: &AppArmorProfileSpec) -> bool {
    spec.mode == Mode::Complain || spec.complain_mode == Some(true)
}

fn raw_text(spec: &AppArmorProfileSpec) -> Option<&str> {
    let policy = spec.policy.as_deref();
    policy.filter(|policy| !policy.trim().is_empty())
}

/// The capability that a user means, who may write it like `CAP_CHOWN`.
fn capability(written: &str) -> Option<&'static str> {
    let name = written.to_lowercase();
    let mut known = CAPABILITIES.split(' ');
    known.find(|known| *known == name.trim_start_matches("cap_"))
}

/// A plain deny rule would keep its denials out of the audit log.
fn deny_rule(path: &str, letters: &str) -> String {
    format!("audit deny \"{path}\" {letters},")
}

fn text(name: &str, complain: bool, rules: &[String]) -> String {
    let mode = if complain { "complain," } else { "" };
    let body: String = rules.iter().flat_map(|rule| ["  ", rule, "\n"]).collect();
    format!(
        "#include <tunables/global>\nprofile \"{name}\" flags=({mode}attach_disconnected,mediate_deleted) {{\n  #include <abstractions/base>\n{body}}}\n"
    )
}

fn rules(allowed: &Abstract, warnings: &mut Warnings) -> Result<Vec<String>, String> {
    let read_write = BTreeSet::from_iter(List::ReadWrite.paths(allowed));
    let mut rules = Vec::from(RUNTIME_RULES.map(String::from));
    for list in List::ALL {
        let (field, (allow, deny)) = (list.field(), list.letters());
        let mut section = BTreeSet::new();
        for (index, path) in list.paths(allowed).iter().enumerate() {
            if let Some(rule) = ptrace(path) {
                section.insert(rule);
                continue;
            }
            check_path(path).map_err(|fix| format!("{field}[{index}]: {} {fix}", Quoted(path)))?;
            section.insert(format!("\"{path}\" {allow},"));
            section.extend(deny.map(|deny| deny_rule(path, deny)));
            if deny.is_some() && read_write.contains(path) {
                warnings.add(|| {
                    format!("{field}[{index}]: this overrides the same path in readWritePaths")
                });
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
        let field = format!("spec.abstract.capability.allowedCapabilities[{index}]");
        capabilities.insert(capability(written).ok_or_else(|| {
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
    rules.extend(GUARDS.map(|(path, denied)| format!("deny {path} {denied},")));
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
