//! `berth profile suggest`

mod audit;
mod logs;

use std::{collections::BTreeSet, path::PathBuf, process::ExitCode};

use anyhow::{Context, ensure};
use berth_api::{
    Kind, ProfileFile,
    seccomp::{RUNTIME_DEFAULT, SeccompProfileSpec},
};
use berth_profile::{Spec, learn, seccomp};
use serde_json::Value;

use super::{blocks, stored};
use crate::{args, objects, output};

#[derive(clap::Args)]
pub struct Args {
    /// The profile
    name: String,
    /// Its kind
    #[arg(long, default_value = "SeccompProfile", value_parser = ["SeccompProfile", "AppArmorProfile", "SelinuxProfile"], ignore_case = true)]
    kind: String,
    /// Read the denials from this file of JSON lines [default: the agents' logs]
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// For an audited profile, allow not only the calls in status.wouldDeny, but also those in the agents' logs
    #[arg(long, conflicts_with = "file")]
    with_denied: bool,
    /// Print the whole changed profile instead of a diff
    #[arg(short, long, value_enum)]
    output: Option<output::Format>,
    #[command(flatten)]
    connection: args::Connection,
    #[command(flatten)]
    install: args::Namespace,
}

/// What one source knows of a profile's denials.
#[derive(Debug, Default)]
struct Evidence {
    accesses: BTreeSet<String>,
    /// Why there may have been more, each with its fix.
    gaps: Vec<String>,
    /// What it means if there are neither accesses nor gaps.
    if_empty: String,
}

impl Evidence {
    fn remarks(&self, title: &str) -> Vec<String> {
        let mut remarks = Vec::new();
        if self.accesses.is_empty() && self.gaps.is_empty() {
            remarks.push(self.if_empty.clone());
        } else if self.accesses.is_empty() {
            remarks.push(format!(
                "No denial of {title} is known, but there may have been some."
            ));
        }
        remarks.extend(self.gaps.iter().map(|gap| format!("warning: {gap}")));
        remarks
    }
}

pub async fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (kind, name) = (stored::kind_named(&args.kind), &args.name);
    let title = format!("{kind} {name}");
    let file = ProfileFile::of(kind.module(), name)
        .with_context(|| format!("no profile can be called {name:?}"))?;
    let client = args.connection.client().await?;
    let profile = stored::get(&client, kind, name).await?;
    ensure!(
        profile["spec"]["policy"].is_null(),
        "{title} is raw text; add the accesses in the agents' logs by hand"
    );

    let mut sources = Vec::from_iter(audit::evidence(&profile, &title));
    if let Some(path) = &args.file {
        sources.push(logs::in_file(path, &file, &title)?);
    } else if sources.is_empty() || args.with_denied {
        sources.push(logs::of_agents(&client, &args.install.namespace, &file, &title).await?);
    } else {
        eprintln!(
            "note: {title} is audited, so only status.wouldDeny counts. To allow what its enforced version has denied \
             too, pass --with-denied."
        );
    }
    let mut denied = BTreeSet::new();
    for source in sources {
        for remark in source.remarks(&title) {
            eprintln!("{remark}");
        }
        denied.extend(source.accesses);
    }

    let mut bases = Vec::new();
    if kind == Kind::Seccomp && !denied.is_empty() {
        match stored::bases(&client, kind, &profile).await {
            Ok(found) => bases = found,
            Err(error) => eprintln!("warning: {error:#}; a base may overrule the change"),
        }
    }
    let old = stored::manifest(kind, &profile);
    let (new, warnings) = widened(kind, &old, &bases, &denied);
    for warning in warnings {
        eprintln!("warning: {warning}");
    }
    if let Some(format) = args.output {
        return format.print(&[new]).map(|()| ExitCode::SUCCESS);
    }
    let (old, new) = (output::yaml([&old])?, output::yaml([&new])?);
    output::print(
        &similar::TextDiff::from_lines(&old, &new)
            .unified_diff()
            .header(name, &format!("{name} (suggested)"))
            .to_string(),
    )?;
    Ok(output::attention(old != new))
}

/// The manifest that allows these accesses too, and a warning for each that it will go on denying.
fn widened(
    kind: Kind,
    old: &Value,
    bases: &[Value],
    denied: &BTreeSet<String>,
) -> (Value, Vec<String>) {
    let mut new = old.clone();
    if denied.is_empty() {
        return (new, Vec::new());
    }
    let left_out = learn::widen(kind.module(), &mut new["spec"], denied);
    let no_field = |access: &&str| format!("a {kind} has no field for {access}");
    let mut warnings: Vec<String> = left_out.iter().map(no_field).collect();
    if kind == Kind::Seccomp {
        if inherits_architectures(old, bases)
            && let Some(spec) = new["spec"].as_object_mut()
        {
            spec.remove("architectures");
        }
        for call in blocks::named_in(bases.iter().chain([old])) {
            let blocked = call.to_string();
            if denied
                .iter()
                .any(|one| seccomp::Convention::split(one).1 == blocked)
            {
                warnings.push(format!(
                    "{call} stays denied until you remove it from spec.block"
                ));
            }
        }
        let known = warnings_of_rendering(old, bases);
        let caused = warnings_of_rendering(&new, bases).into_iter();
        warnings.extend(caused.filter(|warning| !known.contains(warning)));
    }
    new.sort_all_objects();
    (new, warnings)
}

/// The built-in base gives all architectures to a profile that lists none, so listing one would take the others away.
fn inherits_architectures(profile: &Value, bases: &[Value]) -> bool {
    let mut chain = bases.iter().chain([profile]);
    profile["spec"]["architectures"][0].is_null()
        && chain.any(|one| one["spec"]["baseProfileName"] == RUNTIME_DEFAULT)
}

/// They tell of a rule that a base's filter overrules.
fn warnings_of_rendering(profile: &Value, bases: &[Value]) -> Vec<String> {
    let mut specs: Vec<(&str, SeccompProfileSpec)> = Vec::new();
    for one in [profile].into_iter().chain(bases) {
        if let Ok(Spec::Seccomp(spec)) = Spec::read(Kind::Seccomp, &one["spec"]) {
            specs.push((objects::name(one), spec));
        }
    }
    let chain: Vec<_> = specs.iter().map(|(name, spec)| (*name, spec)).collect();
    match seccomp::render(&chain, &seccomp::AllowList::default()) {
        Ok(rendered) => rendered.warnings,
        Err(error) => vec![error.to_string()],
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn suggest(spec: &Value, bases: &[Value], calls: &[&str]) -> (Value, String) {
        let old = json!({"metadata": {"name": "web"}, "spec": spec});
        let calls = calls.iter().map(ToString::to_string).collect();
        let (mut new, warnings) = widened(Kind::Seccomp, &old, bases, &calls);
        (new["spec"].take(), warnings.join("\n"))
    }

    #[test]
    fn a_32_bit_call_adds_its_name_and_its_architecture() {
        let spec = json!({"defaultAction": "SCMP_ACT_ERRNO", "mode": "Audit"});
        let (new, warnings) = suggest(&spec, &[], &["fsync", "x86/mmap2"]);
        let rule = json!({"action": "SCMP_ACT_ALLOW", "names": ["fsync", "mmap2"]});
        assert_eq!(new["syscalls"], json!([rule]));
        assert_eq!(new["architectures"], json!(["SCMP_ARCH_X86"]));
        assert_eq!((&new["mode"], &*warnings), (&spec["mode"], ""));
    }

    #[test]
    fn a_profile_on_the_builtin_base_keeps_what_it_inherits() {
        let direct = json!({"baseProfileName": RUNTIME_DEFAULT});
        let base = [json!({"metadata": {"name": "base"}, "spec": direct})];
        let indirect = json!({"baseProfileName": "base", "defaultAction": "SCMP_ACT_ERRNO"});
        for (mut spec, bases) in [(direct, &[][..]), (indirect, &base)] {
            let (new, warnings) = suggest(&spec, bases, &["x86/keyctl"]);
            spec["syscalls"] = json!([{"action": "SCMP_ACT_ALLOW", "names": ["keyctl"]}]);
            assert_eq!((new, &*warnings), (spec, ""));
        }
    }

    #[test]
    fn a_call_that_would_stay_denied_gets_a_warning() {
        let spec = json!({"baseProfileName": RUNTIME_DEFAULT, "block": ["chroot"]});
        let calls = ["x86/chroot", "personality", "other syscall 999"];
        let (_, warnings) = suggest(&spec, &[], &calls);
        for part in [
            "chroot stays denied",
            r#"left out for "personality""#,
            "no field for other syscall 999",
        ] {
            assert!(warnings.contains(part), "{part} is not in: {warnings}");
        }
    }
}
