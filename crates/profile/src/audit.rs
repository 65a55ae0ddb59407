//! Reads the kernel's audit records about seccomp, AppArmor and SELinux.

use std::collections::BTreeMap;

use berth_api::Module;

use crate::seccomp::Convention;

pub(crate) const SECCOMP: u16 = 1326;
pub(crate) const ACCESS_VECTOR: u16 = 1400;

/// What a seccomp filter did with a call. The kernel tells of each in a different way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// It let the call through, under `SCMP_ACT_LOG`.
    Logged,
    /// It ended the thread or the process.
    Killed,
    /// It skipped the call, as under `SCMP_ACT_ERRNO` and `SCMP_ACT_TRAP`.
    Refused,
}

impl Verdict {
    /// Reads what a filter returned.
    fn of(code: u32) -> Self {
        match code >> 16 {
            0x7ffc => Self::Logged,
            0 | 0x8000 => Self::Killed,
            _ => Self::Refused,
        }
    }
}

/// Something that a process did, or tried to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// Who reports it.
    pub module: Module,
    /// The process, as the node counts.
    pub pid: u32,
    /// Whether it was stopped. If not, it was only logged.
    pub denied: bool,
    /// What the filter did, if the record is from seccomp.
    pub verdict: Option<Verdict>,
    /// What a profile has to allow, in the words of [`crate::learn::widen`].
    pub accesses: Vec<String>,
    /// The AppArmor profile or SELinux type of the process.
    pub label: String,
    /// The details, under the keys of the Security Profiles Operator's log enricher.
    pub details: Vec<(&'static str, String)>,
}

impl Record {
    /// A syscall that a seccomp filter has judged.
    pub fn of_call(
        pid: u32,
        executable: String,
        convention: Convention,
        number: i64,
        verdict: Verdict,
    ) -> Self {
        let name = convention.access(number);
        Self {
            module: Module::Seccomp,
            pid,
            denied: verdict != Verdict::Logged,
            verdict: Some(verdict),
            accesses: vec![name.clone()],
            label: String::new(),
            details: vec![
                ("executable", executable),
                ("syscallID", number.to_string()),
                ("syscallName", name),
            ],
        }
    }
}

/// A record of a known type that lacks something.
#[derive(Debug, PartialEq, Eq)]
pub struct Unparsable;

/// The kernel writes a value that a process can choose in quotes, or in hex if it holds a space, a quote or a control
/// character. So no such value can pose as a field.
struct Fields<'a>(BTreeMap<&'a str, &'a str>);

impl<'a> Fields<'a> {
    fn of(text: &'a str) -> Self {
        Self(
            text.split([' ', '\x1d'])
                .rev()
                .filter_map(|word| word.split_once('='))
                .collect(),
        )
    }

    fn word(&self, key: &str) -> Result<&'a str, Unparsable> {
        self.0
            .get(key)
            .map(|value| value.trim_matches('"'))
            .ok_or(Unparsable)
    }

    fn bytes(&self, key: &str) -> Result<Vec<u8>, Unparsable> {
        let raw = self.0.get(key).ok_or(Unparsable)?;
        let byte = |at: usize| u8::from_str_radix(raw.get(at..at + 2)?, 16).ok();
        let decoded: Option<Vec<u8>> = (0..raw.len()).step_by(2).map(byte).collect();
        Ok(decoded.unwrap_or_else(|| raw.trim_matches('"').into()))
    }

    fn text(&self, key: &str) -> String {
        String::from_utf8_lossy(&self.bytes(key).unwrap_or_default()).into()
    }

    fn hexadecimal(&self, key: &str) -> Result<u32, Unparsable> {
        u32::from_str_radix(self.word(key)?.trim_start_matches("0x"), 16).map_err(|_| Unparsable)
    }

    fn pid(&self) -> Result<u32, Unparsable> {
        self.word("pid")?.parse().map_err(|_| Unparsable)
    }

    /// What the records of AppArmor and SELinux have in common.
    fn record(&self, module: Module, denied: bool) -> Result<Record, Unparsable> {
        let details = vec![("executable", self.text("comm"))];
        Ok(Record {
            module,
            pid: self.pid()?,
            denied,
            verdict: None,
            accesses: Vec::new(),
            label: String::new(),
            details,
        })
    }
}

/// Reads one record. Those that are about no access of a process give `None`.
pub fn parse(type_: u16, text: &str) -> Result<Option<Record>, Unparsable> {
    if type_ != SECCOMP && type_ != ACCESS_VECTOR {
        return Ok(None);
    }
    let body = text
        .strip_prefix("audit(")
        .and_then(|rest| rest.split_once("): "))
        .ok_or(Unparsable)?
        .1;
    let fields = Fields::of(body.trim_end_matches(['\0', '\n']));
    if type_ == SECCOMP {
        seccomp(&fields).map(Some)
    } else if let Some(rest) = body.strip_prefix("avc:") {
        selinux(rest, &fields)
    } else if matches!(
        fields.word("apparmor")?,
        "DENIED" | "ALLOWED" | "AUDIT" | "KILL"
    ) {
        apparmor(&fields).map(Some)
    } else {
        Ok(None)
    }
}

fn seccomp(fields: &Fields) -> Result<Record, Unparsable> {
    let number: i64 = fields.word("syscall")?.parse().map_err(|_| Unparsable)?;
    let convention = Convention::of_audit(fields.hexadecimal("arch")?, number).ok_or(Unparsable)?;
    let verdict = Verdict::of(fields.hexadecimal("code")?);
    let executable = fields.text("exe");
    Ok(Record::of_call(
        fields.pid()?,
        executable,
        convention,
        number,
        verdict,
    ))
}

fn selinux(rest: &str, fields: &Fields) -> Result<Option<Record>, Unparsable> {
    // A packet that is checked in an interrupt has no process.
    if !rest.trim_start().starts_with("denied") || fields.word("pid").is_err() {
        return Ok(None);
    }
    let permissions = rest
        .split_once('{')
        .and_then(|(_, rest)| rest.split_once('}'))
        .ok_or(Unparsable)?
        .0
        .trim();
    // An access vector has 32 bits.
    if permissions.split_whitespace().count() > 32 {
        return Err(Unparsable);
    }
    let type_of = |key| fields.word(key)?.split(':').nth(2).ok_or(Unparsable);
    let (source, target, class) = (
        type_of("scontext")?,
        type_of("tcontext")?,
        fields.word("tclass")?,
    );
    let target = if target == source { "@self" } else { target };
    let mut record = fields.record(Module::Selinux, fields.word("permissive") != Ok("1"))?;
    record.accesses = permissions
        .split_whitespace()
        .map(|permission| format!("{target} {class} {permission}"))
        .collect();
    record.label = source.into();
    record.details.push(("perm", permissions.into()));
    for key in ["scontext", "tcontext", "tclass"] {
        record.details.push((key, fields.word(key)?.into()));
    }
    Ok(Some(record))
}

fn apparmor(fields: &Fields) -> Result<Record, Unparsable> {
    let (verdict, operation) = (fields.word("apparmor")?, fields.word("operation")?);
    let mut record = fields.record(Module::AppArmor, matches!(verdict, "DENIED" | "KILL"))?;
    let path = fields
        .bytes("name")
        .ok()
        .filter(|path| path.starts_with(b"/"));
    let protocol = match (fields.word("family"), fields.word("sock_type")) {
        (Ok("inet" | "inet6"), Ok("raw")) => Some("raw".to_owned()),
        (Ok("inet" | "inet6"), Ok("stream")) => Some("tcp".to_owned()),
        (Ok("inet" | "inet6"), Ok("dgram")) => Some("udp".to_owned()),
        (Ok("inet" | "inet6") | Err(_), _) | (_, Err(_)) => None,
        (Ok(family), Ok(type_)) => Some(format!("{family} {type_}")),
    };
    record.accesses = if let Ok(name) = fields.word("capname") {
        vec![format!("capability {name}")]
    } else if let Some(protocol) = protocol {
        vec![format!("network {protocol}")]
    } else if let (Some(path), Ok(mask)) = (
        path,
        fields.word("denied_mask").or(fields.word("requested_mask")),
    ) {
        let (path, verbs) = (
            pattern(&path),
            [
                ("read", "r"),
                ("write", "wacdlk"),
                ("run", "x"),
                ("map", "m"),
            ],
        );
        let asked = verbs
            .into_iter()
            .filter(|(_, letters)| mask.contains(|letter| letters.contains(letter)));
        asked.map(|(verb, _)| format!("{verb} {path}")).collect()
    } else {
        vec![format!("other {operation}")]
    };
    record.label = fields.text("profile");
    record.details.extend([
        ("apparmor", verdict.into()),
        ("operation", operation.into()),
        ("name", fields.text("name")),
    ]);
    Ok(record)
}

/// A pattern for this path that also holds in the next run. A wildcard in a file's name must not act as one.
fn pattern(path: &[u8]) -> String {
    let plain = |byte: &u8| {
        if byte.is_ascii_alphanumeric() || b" _./+-:=~%".contains(byte) {
            *byte as char
        } else {
            '?'
        }
    };
    let path: String = path.iter().map(plain).collect();
    let mut steps: Vec<&str> = path.split('/').collect();
    for at in 1..steps.len() {
        let is_number =
            !steps[at].is_empty() && steps[at].bytes().all(|byte| byte.is_ascii_digit());
        if is_number && steps[1] == "proc" {
            steps[at] = "@{pid}";
        } else if steps[at].starts_with("..20") {
            // The kubelet keeps a volume's files in a folder that is named after the time.
            steps[at] = "..20*";
        }
    }
    steps.join("/")
}
