//! The kernel's audit records, as auditd, ausearch, dmesg and journalctl print them.

use std::{collections::BTreeMap, fmt::Write};

use berth_api::Module;

use super::{Found, Subject, looks_like_a_denial};
use crate::audit::{self, ACCESS_VECTOR, Record, SECCOMP};

/// The fields that a program chooses, which the kernel writes in quotes or in hex.
const CHOSEN: [&str; 4] = ["comm", "exe", "name", "profile"];

/// Several times what the kernel writes, with a path in hex.
const MAX_RECORD_BYTES: usize = 64 * 1024;

/// Where a record starts in a line: at its type or, as the journal has it, at the name of its type or at its body.
pub(super) fn start_in(line: &str) -> Option<usize> {
    let typed = line.match_indices("type=").find(|(at, _)| {
        let after_type = line[at + 5..].trim_start_matches(is_in_a_type);
        after_type.starts_with(" msg=audit(") || after_type.starts_with(" audit(")
    });
    let starts_a_message = |at: &usize| {
        let before = &line[..*at];
        let before = before.strip_suffix("AVC ").unwrap_or(before);
        before.is_empty() || [": ", "] ", "\t"].iter().any(|end| before.ends_with(end))
    };
    let untyped = ["SECCOMP ", "USER_AVC ", "apparmor=", "avc: "].map(|word| {
        let mut places = line.match_indices(word).map(|(at, _)| at);
        places.find(starts_a_message)
    });
    let starts = untyped.into_iter().flatten();
    starts.chain(typed.map(|(at, _)| at)).min()
}

fn is_in_a_type(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_[]".contains(c)
}

/// Reads the record that the text starts with.
pub(super) fn read(text: &str) -> Found {
    if text.len() > MAX_RECORD_BYTES {
        return Found::one_unreadable();
    }
    // A record in a value of logfmt has its quotes escaped.
    let is_escaped = text.contains(" comm=\\\"");
    let text = if is_escaped {
        &text.replace("\\\"", "\"")
    } else {
        text
    };
    // auditd adds its own fields after the byte 0x1d, which rsyslog writes as #035.
    let text = text.split('\x1d').next().unwrap_or_default();
    let text = text.split("#035AUID=").next().unwrap_or_default();
    // Fluent Bit's own format closes its brackets after the record.
    let text = text.trim_end().trim_end_matches(['}', ']']);
    let (type_, body, is_interpreted) = match text.strip_prefix("type=") {
        Some(typed) => {
            let type_ = typed.split(' ').next().unwrap_or_default();
            let after_stamp = typed.split_once(')').map_or("", |(_, after)| after);
            let body = after_stamp.trim_start_matches([' ', ':']);
            (type_, body, after_stamp.starts_with(" :"))
        }
        None => match text.split_once(' ') {
            Some((type_ @ ("SECCOMP" | "USER_AVC"), body)) => (type_, body, false),
            _ => ("AVC", text, false),
        },
    };
    let type_ = match type_ {
        "SECCOMP" | "1326" => SECCOMP,
        "AVC" | "1400" | "APPARMOR_DENIED" | "APPARMOR_ALLOWED" => ACCESS_VECTOR,
        // Programs such as D-Bus write these, and not the kernel.
        "USER_AVC" | "1107" if looks_like_a_denial(body) => return Found::one_unreadable(),
        // Other records hold any text, such as the arguments of a command.
        _ => return Found::default(),
    };
    let part = if is_interpreted {
        interpreted(type_, body)
    } else {
        raw(type_, body)
    };
    part.unwrap_or_else(Found::one_unreadable)
}

fn raw(type_: u16, body: &str) -> Option<Found> {
    match audit::parse(type_, &format!("audit(0:0): {body}")).ok()? {
        // AppArmor's `audit` rules log what they allow.
        Some(record) if detail(&record, "apparmor") == "AUDIT" => Some(Found::default()),
        Some(record) if record.accesses.is_empty() => None,
        Some(record) => Some(Found::denial(subject(&record)?, record.accesses)),
        None if looks_like_a_denial(body) => None,
        None => Some(Found::default()),
    }
}

fn detail<'r>(record: &'r Record, key: &str) -> &'r str {
    let found = record.details.iter().find(|(name, _)| *name == key);
    found.map_or("", |(_, value)| value)
}

fn subject(record: &Record) -> Option<Subject> {
    // In complain mode, a program that no rule lets run gets a profile such as `web//null-/bin/cat`.
    let label = record.label.split("//null-").next().unwrap_or_default();
    let profile = match record.module {
        Module::Seccomp => None,
        _ if label.is_empty() => return None,
        _ => Some(label.into()),
    };
    Some(Subject {
        module: record.module,
        profile,
        executable: detail(record, "executable").into(),
    })
}

/// What comes before the fields of `ausearch -i`, and the fields. It leaves out quotes, so a value runs to the next key.
///
/// A key that is there twice gives nothing, since one of the two is a part of a file's name.
fn interpreted_fields(body: &str) -> Option<(String, BTreeMap<&str, String>)> {
    let (mut start, mut fields) = (String::new(), Vec::<(&str, String)>::new());
    let is_key =
        |key: &str| !key.is_empty() && key.chars().all(|c| c.is_ascii_lowercase() || c == '_');
    for word in body.split(' ') {
        if let Some((key, value)) = word.split_once('=').filter(|(key, _)| is_key(key)) {
            fields.push((key, value.into()));
        } else {
            let open = fields.last_mut().map_or(&mut start, |(_, value)| value);
            open.extend([" ", word]);
        }
    }
    let count = fields.len();
    let fields = BTreeMap::from_iter(fields);
    (fields.len() == count).then_some((start, fields))
}

fn interpreted(type_: u16, body: &str) -> Option<Found> {
    let (start, fields) = interpreted_fields(body)?;
    if type_ == SECCOMP {
        return interpreted_call(&fields);
    }
    let mut body = start.trim_start().to_owned();
    for (key, value) in fields {
        write!(body, " {key}=").ok()?;
        if !CHOSEN.contains(&key) {
            body += &value;
            continue;
        }
        for byte in value.trim_matches('"').bytes() {
            write!(body, "{byte:02X}").ok()?;
        }
    }
    raw(type_, &body)
}

fn interpreted_call(fields: &BTreeMap<&str, String>) -> Option<Found> {
    let (architecture, prefix) = match fields.get("arch")?.as_str() {
        "x86_64" => ("c000003e", ""),
        "aarch64" => ("c00000b7", ""),
        "i386" => ("40000003", "x86/"),
        // ausearch takes the little-endian ARM for the big-endian one.
        "arm" | "armeb" => ("40000028", "arm/"),
        _ => return None,
    };
    let call = fields.get("syscall")?;
    let access = if let Some(number) = call.strip_prefix("unknown-syscall(") {
        let number = number.trim_end_matches(')');
        let body = format!("audit(0:0): pid=0 code=0 arch={architecture} syscall={number}");
        audit::parse(SECCOMP, &body).ok()??.accesses.pop()?
    } else {
        format!("{prefix}{}", kernels_name(call)?)
    };
    // It is the last field, so the name before it is whole.
    fields.get("code")?;
    let subject = Subject {
        module: Module::Seccomp,
        profile: None,
        executable: fields.get("exe").cloned().unwrap_or_default(),
    };
    Some(Found::denial(subject, vec![access]))
}

/// ausearch has names of its own for a few calls.
fn kernels_name(call: &str) -> Option<&str> {
    let is_name = call.starts_with(|c: char| !c.is_ascii_digit())
        && call.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name.then_some(match call {
        "newfstat" => "fstat",
        "newselect" => "_newselect",
        "pread" => "pread64",
        "pwrite" => "pwrite64",
        "sched_rr_get_interval64" => "sched_rr_get_interval_time64",
        "sys_kexec_load" => "kexec_load",
        "sysctl" => "_sysctl",
        other => other,
    })
}
