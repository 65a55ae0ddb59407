//! Checks each field by itself. The schema refuses much of this too, but an object may predate the schema.

use berth_api::seccomp::{
    self as api, Action, Architecture, ArgValue, BUILTIN, Flag, RUNTIME_DEFAULT, SeccompProfileSpec,
};

use super::{
    Error, Fault,
    file::present,
    rule::{ArgFilter, Condition, Outcome, Rule},
};
use crate::message::Warnings;

const SYSCALL_ARGS: u32 = 6;
/// libseccomp wants an error number below the kernel's `MAX_ERRNO`, 4095.
const MAX_ERRNO: u32 = 4094;
/// A filter's result has 16 bits for data.
const MAX_DATA: u32 = 0xffff;

/// Checks the fields that are not inherited, and gives the default outcome.
pub(super) fn settings(
    profile: &str,
    spec: &SeccompProfileSpec,
    warnings: &mut Warnings,
) -> Result<Outcome, Error> {
    if spec.default_action == Action::Notify {
        return Err(Error::invalid(
            profile,
            "spec.defaultAction",
            Fault::NotifyByDefault,
        ));
    }
    if present(spec.listener_metadata.as_ref()).is_some()
        && present(spec.listener_path.as_ref()).is_none()
    {
        return Err(Error::invalid(
            profile,
            "spec.listenerMetadata",
            Fault::MetadataWithoutListener,
        ));
    }
    if let Some(index) = spec
        .architectures
        .iter()
        .position(|one| is_big_endian(*one))
    {
        let fault = Fault::BigEndian(spec.architectures[index]);
        return Err(Error::invalid(
            profile,
            format!("spec.architectures[{index}]"),
            fault,
        ));
    }
    warn_of_flags(spec, warnings);
    outcome(
        profile,
        "spec.defaultErrnoRet",
        spec.default_action,
        spec.default_errno_ret,
        warnings,
    )
}

/// A filter always has its node's own architecture, and libseccomp keeps all of a filter's in one byte order.
fn is_big_endian(architecture: Architecture) -> bool {
    use Architecture::{Mips, Mips64, Mips64N32, Parisc, Parisc64, Ppc, Ppc64, S390, S390X};
    matches!(
        architecture,
        Mips | Mips64 | Mips64N32 | Parisc | Parisc64 | Ppc | Ppc64 | S390 | S390X
    )
}

/// Some runtime loads each of these, so they are no errors.
fn warn_of_flags(spec: &SeccompProfileSpec, warnings: &mut Warnings) {
    let has_listener = present(spec.listener_path.as_ref()).is_some();
    for (index, flag) in spec.flags.iter().enumerate() {
        let trouble = match flag {
            Flag::WaitKillableRecv if !has_listener => {
                "does nothing without spec.listenerPath, and runc 1.3 refuses it"
            }
            Flag::Tsync if has_listener => {
                "does nothing under runc, and crun cannot load it with a listener"
            }
            _ => continue,
        };
        warnings.add(|| format!("spec.flags[{index}]: {flag} {trouble}; remove it"));
    }
}

/// Refuses a base that looks built in and is not.
pub(super) fn base(profile: &str, spec: &SeccompProfileSpec) -> Result<(), Error> {
    match &spec.base_profile_name {
        Some(base) if base.starts_with(BUILTIN) && base != RUNTIME_DEFAULT => {
            let fault = Fault::UnknownBuiltin(base.clone());
            Err(Error::invalid(profile, "spec.baseProfileName", fault))
        }
        _ => Ok(()),
    }
}

/// The built-in base denies by leaving a syscall out, so it needs a default action that denies.
pub(super) fn default_over_builtin(
    profile: &str,
    default: Outcome,
    warnings: &mut Warnings,
) -> Result<(), Error> {
    if default.action == Action::Log {
        warnings.add(|| {
            format!(
                "spec.defaultAction: SCMP_ACT_LOG lets through what {RUNTIME_DEFAULT} denies, and only logs it; use \
                 SCMP_ACT_ERRNO once you have read the logs"
            )
        });
    } else if !default.blocks() {
        let fault = Fault::OpenOverBuiltin(default.action);
        return Err(Error::invalid(profile, "spec.defaultAction", fault));
    }
    Ok(())
}

/// Checks `spec.syscalls`.
pub(super) fn rules<'a>(
    profile: &str,
    spec: &'a SeccompProfileSpec,
    warnings: &mut Warnings,
) -> Result<Vec<Rule<'a>>, Error> {
    let rules = spec.syscalls.iter().enumerate();
    rules
        .map(|(index, written)| {
            rule(
                profile,
                &format!("spec.syscalls[{index}]"),
                written,
                warnings,
            )
        })
        .collect()
}

fn rule<'a>(
    profile: &str,
    field: &str,
    rule: &'a api::Rule,
    warnings: &mut Warnings,
) -> Result<Rule<'a>, Error> {
    let invalid =
        |part: &str, fault| Err(Error::invalid(profile, format!("{field}.{part}"), fault));
    if rule.names.is_empty() {
        return invalid("names", Fault::NoNames);
    }
    for (index, name) in rule.names.iter().enumerate() {
        let fault = match name.as_str() {
            "" => Fault::EmptyName,
            "write" if rule.action == Action::Notify => Fault::NotifyOnWrite,
            _ => continue,
        };
        return invalid(&format!("names[{index}]"), fault);
    }
    if rule.args.len() > SYSCALL_ARGS as usize {
        return invalid("args", Fault::TooManyArgs(rule.args.len()));
    }

    let outcome = outcome(
        profile,
        &format!("{field}.errnoRet"),
        rule.action,
        rule.errno_ret,
        warnings,
    )?;
    let args = rule.args.iter().enumerate();
    let args = args
        .map(|(index, arg)| condition(profile, &format!("{field}.args[{index}]"), arg))
        .collect::<Result<Vec<_>, _>>()?;
    let filters = ArgFilter::alternatives(&args);
    if filters.len() > 1 {
        warnings.add(|| {
            format!(
                "{field}.args: an argument is tested twice, so runtimes apply the rule when any one condition holds; \
                 test each argument once, and write alternatives as separate rules"
            )
        });
    }
    Ok(Rule {
        names: &rule.names,
        outcome,
        args,
        filters,
    })
}

fn condition(profile: &str, field: &str, arg: &api::Arg) -> Result<Condition, Error> {
    let invalid = |part: &str, fault| Error::invalid(profile, format!("{field}.{part}"), fault);
    let number = |part, value: &ArgValue| match value {
        ArgValue::Number(number) => Ok(*number),
        ArgValue::Text(text) => value
            .get()
            .ok_or_else(|| invalid(part, Fault::Value(text.clone()))),
    };
    if arg.index >= SYSCALL_ARGS {
        return Err(invalid("index", Fault::Index(arg.index)));
    }
    Ok(Condition {
        index: arg.index,
        value: arg
            .value
            .as_ref()
            .map_or(Ok(0), |value| number("value", value))?,
        value_two: arg
            .value_two
            .as_ref()
            .map(|value| number("valueTwo", value))
            .transpose()?,
        op: arg.op,
    })
}

fn outcome(
    profile: &str,
    field: &str,
    action: Action,
    errno: Option<u32>,
    warnings: &mut Warnings,
) -> Result<Outcome, Error> {
    let outcome = Outcome::new(action, errno);
    let max = if action == Action::Errno {
        MAX_ERRNO
    } else {
        MAX_DATA
    };
    match errno {
        Some(errno) if errno > max => return Err(Error::invalid(profile, field, Fault::Errno { errno, max })),
        Some(0) if action == Action::Errno => warnings
            .add(|| format!("{field}: with 0, a blocked call appears to succeed; remove the field to return EPERM")),
        Some(1..) if outcome.errno.is_none() => {
            warnings.add(|| format!("{field}: left out, because {action} returns no error number; remove the field"));
        }
        _ => {}
    }
    Ok(outcome)
}
