//! Seccomp JSON of Docker, Podman and OCI. The first two have rules that depend on the architecture, the capabilities
//! and the kernel. A runtime that reads such a file as OCI applies all of those rules to everyone.

mod errno;
mod fields;

use std::collections::BTreeSet;

use berth_api::{
    Kind,
    seccomp::{Action, Architecture, BUILTIN, Flag, Operator},
};
use fields::{Field, Object};
use serde_json::{Value, json};

use super::{Imported, resource};
use crate::message::Quoted;

/// What containerd and Docker give a container that adds none.
pub const DEFAULT_CAPABILITIES: &str = "AUDIT_WRITE,CHOWN,DAC_OVERRIDE,FOWNER,FSETID,KILL,MKNOD,NET_BIND_SERVICE,NET_RAW,SETFCAP,SETGID,SETPCAP,SETUID,SYS_CHROOT";
/// Each architecture as these files name it, and as libseccomp does.
const ARCHITECTURES: [(&str, &str); 7] = [
    ("amd64", "X86_64"),
    ("x86", "X86"),
    ("arm64", "AARCH64"),
    ("arm", "ARM"),
    ("ppc64le", "PPC64LE"),
    ("s390x", "S390X"),
    ("riscv64", "RISCV64"),
];
/// The other names that a rule's `arches` can match.
const OTHER_ARCHITECTURES: &str =
    "x32 ppc ppc64 s390 loong64 mips mipsel mips64 mips64n32 mipsel64 mipsel64n32 mips3l64n32";

/// The keys of each object. From `state` on, those of a file are from the spec of a `SeccompProfile`.
const FILE: &str = "defaultAction defaultErrnoRet defaultErrno architectures archMap syscalls flags listenerPath \
                    listenerMetadata state disabled baseProfileName block";
const ARCH_MAP: &str = "architecture subArchitectures";
const RULE: &str = "name names action errnoRet errno args includes excludes";
const ARG: &str = "index value valueTwo op";
const CONDITION: &str = "arches caps minKernel";

/// The container that the profile is for.
pub struct Target {
    /// Its architecture, such as `amd64`.
    pub architecture: String,
    /// Its capabilities, such as `CHOWN`.
    pub capabilities: BTreeSet<String>,
}

fn without_nulls(mut object: Value) -> Value {
    if let Some(map) = object.as_object_mut() {
        map.retain(|_, value| !value.is_null() && *value != json!([]) && *value != "");
    }
    object
}

/// The API server would round a larger number.
fn exact(number: u64) -> Value {
    if i64::try_from(number).is_ok() {
        number.into()
    } else {
        number.to_string().into()
    }
}

/// A rule's `includes` or `excludes`.
struct Condition<'a> {
    arches: Vec<&'a str>,
    caps: Vec<&'a str>,
    min_kernel: Option<&'a str>,
}

/// Resolves the parts of one file.
struct Resolver<'a> {
    target: &'a Target,
    /// What the result depends on, and what was left out.
    notes: BTreeSet<String>,
}

impl Resolver<'_> {
    fn condition<'a>(&mut self, field: &Field<'a>) -> Result<Condition<'a>, String> {
        let object = field.object(CONDITION)?;
        let condition = Condition {
            arches: object.get("arches").texts()?,
            caps: object.get("caps").texts()?,
            min_kernel: object.get("minKernel").text()?,
        };
        if !condition.arches.is_empty() {
            let architecture = &self.target.architecture;
            self.notes
                .insert(format!("rules were chosen for {architecture}; see --arch"));
        }
        if !condition.caps.is_empty() {
            let note = "rules were chosen for the given capabilities, and no longer follow those of a container; see --caps";
            self.notes.insert(note.into());
        }
        if let Some(version) = condition.min_kernel {
            let version = version.escape_debug();
            self.notes.insert(format!(
                "every node is taken to run Linux {version} or later"
            ));
        }
        for name in condition
            .arches
            .iter()
            .filter(|name| !is_architecture(name))
        {
            self.notes.insert(format!(
                "{} in arches matches no machine, in Docker and Podman too; they say amd64 and arm64",
                Quoted(name)
            ));
        }
        for name in condition
            .caps
            .iter()
            .filter(|name| !is_spelt_as_capability(name))
        {
            self.notes.insert(format!(
                "{} in caps matches no container, in Docker and Podman too; write it like CAP_SYS_ADMIN",
                Quoted(name)
            ));
        }
        Ok(condition)
    }

    fn applies(&mut self, rule: &Object<'_>) -> Result<bool, String> {
        let includes = self.condition(&rule.get("includes"))?;
        let excludes = self.condition(&rule.get("excludes"))?;
        let architecture = self.target.architecture.as_str();
        let has = |name: &&str| {
            let bare = name.strip_prefix("CAP_");
            bare.is_some_and(|bare| self.target.capabilities.contains(bare))
        };
        let is_for_machine = includes.arches.is_empty() || includes.arches.contains(&architecture);
        let is_excluded = excludes.arches.contains(&architecture)
            || excludes.caps.iter().any(has)
            || excludes.min_kernel.is_some();
        Ok(is_for_machine && includes.caps.iter().all(has) && !is_excluded)
    }

    /// The rule, unless it is for other containers or its list of names is empty.
    fn rule(&mut self, field: &Field<'_>) -> Result<Option<Value>, String> {
        let rule = field.object(RULE)?;
        let mut names = rule.get("names").texts()?;
        match rule.get("name").text()? {
            Some(_) if !names.is_empty() => {
                return Err(field.fault("it has both name and names; keep one"));
            }
            Some(name) => names.push(name),
            None if rule.has("names") => {}
            None => return Err(field.fault("it names no syscall; add names")),
        }
        let mut seen = BTreeSet::new();
        names.retain(|name| seen.insert(*name));
        let args = rule.get("args").items()?;
        let args: Vec<Value> = args.map(|one| arg(&one)).collect::<Result<_, _>>()?;
        if !self.applies(&rule)? {
            return Ok(None);
        }
        for name in names.iter().filter(|name| !is_spelt_as_syscall(name)) {
            self.notes.insert(format!(
                "{} is no syscall's name, and runtimes skip it; use only a to z, digits and _",
                Quoted(name)
            ));
        }
        if names.is_empty() {
            self.notes
                .insert("a rule with an empty list of names was left out".into());
            return Ok(None);
        }
        Ok(Some(without_nulls(json!({
            "names": names,
            "action": rule.get("action").keyword::<Action>()?,
            "errnoRet": self.errno(&rule.get("errno"), &rule.get("errnoRet"))?,
            "args": args,
        }))))
    }

    /// Podman and CRI-O prefer the name. Docker and containerd know only the number.
    fn errno(&mut self, name: &Field<'_>, number: &Field<'_>) -> Result<Option<u32>, String> {
        let number = number.number()?;
        let Some(text) = name.text()? else {
            return Ok(number);
        };
        let (named, text) = (errno::number(text, &self.target.architecture), Quoted(text));
        match (named, number) {
            (None, None) => {
                let fault = format!(
                    "the error {text} is not known; use a name such as EPERM, or its number"
                );
                return Err(name.fault(&fault));
            }
            (None, Some(number)) => {
                self.notes.insert(format!(
                    "the error {text} is not known, so the number {number} was kept"
                ));
            }
            (Some(named), Some(number)) if named != number => {
                self.notes.insert(format!(
                    "the error {text} was kept, as in Podman; Docker would return the number {number} beside it"
                ));
            }
            (Some(_), _) => {}
        }
        Ok(named.or(number))
    }

    fn architectures(&mut self, file: &Object<'_>) -> Result<Vec<Architecture>, String> {
        let (native, map) = (native(self.target)?, file.get("archMap"));
        let mut names = file.get("architectures").texts()?;
        if !names.is_empty() && map.items()?.next().is_some() {
            return Err(map.fault("the file has both architectures and archMap; keep one"));
        }
        for entry in map.items()? {
            let entry = entry.object(ARCH_MAP)?;
            let own = entry.get("architecture").text()?;
            let others = entry.get("subArchitectures").texts()?;
            // Only the first entry for the machine counts.
            if names.is_empty() && own == Some(&native) {
                names.extend(own.into_iter().chain(others));
            }
        }
        let mut known = Vec::new();
        for name in names {
            match name.parse() {
                Ok(architecture) if known.contains(&architecture) => {}
                Ok(architecture) => known.push(architecture),
                Err(_) => {
                    let name = name.escape_debug();
                    self.notes.insert(format!(
                        "the architecture {name} is not known, and was left out"
                    ));
                }
            }
        }
        Ok(known)
    }
}

fn is_architecture(name: &str) -> bool {
    ARCHITECTURES.iter().any(|(word, _)| *word == name)
        || OTHER_ARCHITECTURES.split(' ').any(|word| word == name)
}

fn is_spelt_as_syscall(name: &str) -> bool {
    name.bytes()
        .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
}

fn is_spelt_as_capability(name: &str) -> bool {
    name.starts_with("CAP_") && !name.contains(char::is_lowercase)
}

fn native(target: &Target) -> Result<String, String> {
    let found = ARCHITECTURES
        .iter()
        .find(|(word, _)| *word == target.architecture);
    let Some((_, native)) = found else {
        let words = ARCHITECTURES.map(|(word, _)| word);
        return Err(format!("--arch: use one of {}", words.join(", ")));
    };
    Ok(format!("SCMP_ARCH_{native}"))
}

fn arg(field: &Field<'_>) -> Result<Value, String> {
    let arg = field.object(ARG)?;
    let second = arg.get("valueTwo").number()?.filter(|number| *number > 0);
    Ok(without_nulls(json!({
        "index": arg.get("index").number::<u32>()?.unwrap_or(0),
        "value": exact(arg.get("value").number()?.unwrap_or(0)),
        "valueTwo": second.map(exact),
        "op": arg.get("op").keyword::<Operator>()?,
    })))
}

/// Whether the text opens a JSON object. To AppArmor, a comment after `//` or a quoted name would look like a path.
pub(super) fn is_json(text: &str) -> bool {
    let mut lines = text.lines().map(str::trim_start);
    let first = lines.find(|line| !line.is_empty() && !line.starts_with("//"));
    first.is_some_and(|line| line.starts_with('{'))
}

/// Resolves a file for one kind of container. An error starts with the field as the file spells it, and has the fix.
pub fn seccomp(file: &Value, name: &str, target: &Target) -> Result<Imported, String> {
    let file = Field::root(file).object(FILE)?;
    let notes = BTreeSet::new();
    let mut resolver = Resolver { target, notes };
    let default_action: Action = file.get("defaultAction").keyword()?;
    let architectures = resolver.architectures(&file)?;
    let (mut rules, mut left_out) = (Vec::new(), Vec::new());
    for rule in file.get("syscalls").items()? {
        match resolver.rule(&rule)? {
            Some(kept) => rules.push(kept),
            None => left_out.push(rule.as_json()),
        }
    }
    let flags = file.get("flags").items()?.map(|flag| flag.keyword());
    // In a file that the Security Profiles Operator wrote, the base is merged in already. That has no built-in ones.
    let base = file.get("baseProfileName").text()?;
    let spec = json!({
        "baseProfileName": base.filter(|base| base.starts_with(BUILTIN)),
        "block": file.get("block").texts()?,
        "defaultAction": default_action,
        "defaultErrnoRet": resolver.errno(&file.get("defaultErrno"), &file.get("defaultErrnoRet"))?,
        "architectures": architectures,
        "flags": flags.collect::<Result<Vec<Flag>, _>>()?,
        "listenerPath": file.get("listenerPath").text()?,
        "listenerMetadata": file.get("listenerMetadata").text()?,
        "syscalls": rules,
    });
    Ok(Imported {
        object: resource(Kind::Seccomp, name, &without_nulls(spec)),
        notes: resolver.notes.into_iter().collect(),
        left_out,
        ..Imported::default()
    })
}

/// The index in the file of each rule that [`seccomp`] keeps.
pub fn kept_rules(file: &Value, target: &Target) -> Vec<usize> {
    let rules = Field::root(file)
        .object(FILE)
        .and_then(|file| file.get("syscalls").items());
    let notes = BTreeSet::new();
    let mut resolver = Resolver { target, notes };
    let mut kept = Vec::new();
    for (index, rule) in rules.into_iter().flatten().enumerate() {
        if let Ok(Some(_)) = resolver.rule(&rule) {
            kept.push(index);
        }
    }
    kept
}
