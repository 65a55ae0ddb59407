//! Seccomp JSON of Docker, Podman and OCI. The first two have rules that depend on the architecture, the capabilities
//! and the kernel. A runtime that reads such a file as OCI applies all of those rules to everyone.

use std::collections::BTreeSet;

use berth_api::{
    Kind,
    seccomp::{Architecture, BUILTIN},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Imported, resource};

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
/// The errors that such files name, whose numbers are the same on each of those.
const ERRORS: [(&str, u32); 5] = [
    ("EPERM", 1),
    ("ENOENT", 2),
    ("EACCES", 13),
    ("EINVAL", 22),
    ("ENOSYS", 38),
];

/// The container that the profile is for.
pub struct Target {
    /// Its architecture, such as `amd64`.
    pub architecture: String,
    /// Its capabilities, such as `CHOWN`.
    pub capabilities: BTreeSet<String>,
}

// A key that is not known could be a condition, so none is ignored.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct File {
    default_action: String,
    default_errno_ret: Option<u32>,
    default_errno: Option<String>,
    architectures: Option<Vec<String>>,
    arch_map: Option<Vec<ArchMap>>,
    syscalls: Option<Vec<Value>>,
    flags: Option<Vec<String>>,
    listener_path: Option<String>,
    listener_metadata: Option<String>,
    #[serde(rename = "state", alias = "comment")]
    _state: Option<String>,
    /// In a file that the Security Profiles Operator wrote, the base is merged in already. That has no built-in ones.
    base_profile_name: Option<String>,
    block: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ArchMap {
    architecture: String,
    sub_architectures: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Rule {
    name: Option<String>,
    names: Option<Vec<String>>,
    action: String,
    errno_ret: Option<u32>,
    errno: Option<String>,
    args: Option<Vec<Arg>>,
    includes: Option<Condition>,
    excludes: Option<Condition>,
    #[serde(rename = "comment")]
    _comment: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Arg {
    #[serde(default)]
    index: u32,
    #[serde(default)]
    value: u64,
    #[serde(default)]
    value_two: u64,
    op: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Condition {
    arches: Option<Vec<String>>,
    caps: Option<Vec<String>>,
    min_kernel: Option<String>,
}

fn errno(number: Option<u32>, name: Option<&str>) -> Result<Option<u32>, String> {
    let Some(name) = name.filter(|name| !name.is_empty()) else {
        return Ok(number);
    };
    let known = ERRORS
        .iter()
        .find(|(known, _)| *known == name)
        .map(|(_, number)| *number)
        .or(name.parse().ok());
    known
        .or(number)
        .map(Some)
        .ok_or_else(|| format!("the error {name:?} is not known; give its number as errnoRet"))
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

impl Rule {
    /// The rule, if it applies. What that depended on goes into `notes`.
    fn resolve(
        self,
        target: &Target,
        notes: &mut BTreeSet<String>,
    ) -> Result<Option<Value>, String> {
        let mut names = match (
            self.name.filter(|name| !name.is_empty()),
            self.names.filter(|names| !names.is_empty()),
        ) {
            (Some(name), None) => vec![name],
            (None, Some(names)) => names,
            (Some(_), Some(_)) => return Err("it has both name and names; keep one".into()),
            (None, None) => return Err("it names no syscall; add names".into()),
        };
        let mut seen = BTreeSet::new();
        names.retain(|name| seen.insert(name.clone()));
        let (includes, excludes) = (
            self.includes.unwrap_or_default(),
            self.excludes.unwrap_or_default(),
        );
        let has = |capability: &String| {
            target
                .capabilities
                .contains(capability.trim_start_matches("CAP_"))
        };
        for condition in [&includes, &excludes] {
            notes.extend(
                condition
                    .arches
                    .iter()
                    .flatten()
                    .map(|_| format!("rules were chosen for {}; see --arch", target.architecture)),
            );
            notes.extend(condition.caps.iter().flatten().map(|_| "rules were chosen for the given capabilities, and no longer follow those of a container; see --caps".into()));
            notes.extend(
                condition
                    .min_kernel
                    .iter()
                    .map(|version| format!("every node is taken to run Linux {version} or later")),
            );
        }
        let included = includes
            .arches
            .filter(|all| !all.is_empty())
            .is_none_or(|all| all.contains(&target.architecture))
            && includes.caps.iter().flatten().all(has);
        let excluded = excludes
            .arches
            .is_some_and(|all| all.contains(&target.architecture))
            || excludes.caps.iter().flatten().any(has)
            || excludes.min_kernel.is_some();
        let arg = |arg: Arg| {
            without_nulls(
                json!({"index": arg.index, "value": exact(arg.value), "valueTwo": (arg.value_two > 0).then(|| exact(arg.value_two)), "op": arg.op}),
            )
        };
        let args: Vec<Value> = self.args.into_iter().flatten().map(arg).collect();
        let rule = json!({"names": names, "action": self.action, "errnoRet": errno(self.errno_ret, self.errno.as_deref())?, "args": args});
        Ok((included && !excluded).then(|| without_nulls(rule)))
    }
}

/// Resolves a file for one kind of container. The error names the rule and the fix.
pub fn seccomp(file: &Value, name: &str, target: &Target) -> Result<Imported, String> {
    let file = File::deserialize(file).map_err(|error| error.to_string())?;
    let native = ARCHITECTURES
        .iter()
        .find(|(word, _)| *word == target.architecture)
        .map(|(_, native)| format!("SCMP_ARCH_{native}"));
    let native = native.ok_or_else(|| {
        format!(
            "--arch: use one of {}",
            ARCHITECTURES.map(|(word, _)| word).join(", ")
        )
    })?;
    let (mut notes, mut rules) = (BTreeSet::new(), Vec::new());
    for (index, rule) in file.syscalls.iter().flatten().enumerate() {
        let rule = Rule::deserialize(rule)
            .map_err(|error| error.to_string())
            .and_then(|rule| rule.resolve(target, &mut notes));
        rules.extend(rule.map_err(|fault| format!("syscalls[{index}]: {fault}"))?);
    }
    let mut architectures = match (
        file.architectures.filter(|all| !all.is_empty()),
        file.arch_map.filter(|all| !all.is_empty()),
    ) {
        (Some(_), Some(_)) => return Err("it has both architectures and archMap; keep one".into()),
        (None, Some(map)) => {
            let own = map.into_iter().filter(|entry| entry.architecture == native);
            own.flat_map(|entry| {
                [entry.architecture]
                    .into_iter()
                    .chain(entry.sub_architectures.unwrap_or_default())
            })
            .collect()
        }
        (listed, None) => listed.unwrap_or_default(),
    };
    let unknown = architectures.extract_if(.., |name: &mut String| {
        name.parse::<Architecture>().is_err()
    });
    notes.extend(
        unknown.map(|name| format!("the architecture {name} is not known, and was left out")),
    );
    let spec = json!({
        "baseProfileName": file.base_profile_name.filter(|base| base.starts_with(BUILTIN)),
        "block": file.block,
        "defaultAction": file.default_action,
        "defaultErrnoRet": errno(file.default_errno_ret, file.default_errno.as_deref())?,
        "architectures": architectures,
        "flags": file.flags,
        "listenerPath": file.listener_path,
        "listenerMetadata": file.listener_metadata,
        "syscalls": rules,
    });
    Ok(Imported {
        object: resource(Kind::Seccomp, name, &without_nulls(spec)),
        notes: notes.into_iter().collect(),
    })
}
