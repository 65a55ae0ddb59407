//! `berth run` and `berth record`, for a program on this machine.

use std::{
    ffi::OsString,
    fs,
    os::unix::process::{CommandExt, ExitStatusExt},
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use anyhow::{Context, anyhow, bail, ensure};
use berth_agent::kernel::Syscalls;
use berth_api::{Kind, Module, names, recording::Method, seccomp::SeccompProfileSpec};
use berth_profile::{
    import::{object_name, resource},
    learn,
    seccomp::{Machine, compile},
};

use crate::{output, process, profile};

#[derive(clap::Args)]
pub struct RunArgs {
    /// A seccomp profile in any format that `profile import` takes, with its bases
    #[arg(
        short,
        long,
        value_name = "FILE",
        required_unless_present = "record_in"
    )]
    profile: Option<PathBuf>,
    #[arg(long, hide = true)]
    record_in: Option<PathBuf>,
    #[command(flatten)]
    input: profile::Input,
    /// The program and its arguments
    #[arg(required = true, last = true)]
    command: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct RecordArgs {
    /// Where to write the profile, or - for standard output
    #[arg(short, long, default_value = "profile.yaml", value_name = "FILE")]
    output_file: PathBuf,
    /// What to write
    #[arg(short, long, value_enum, default_value_t)]
    r#type: Type,
    /// The profile's name [default: the program's]
    #[arg(long)]
    name: Option<String>,
    /// Leave out what a container runtime needs to start the program
    #[arg(long)]
    no_base_syscalls: bool,
    /// The program and its arguments
    #[arg(required = true, last = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Type {
    /// A SeccompProfile
    #[default]
    Seccomp,
    /// The JSON that runtimes read
    RawSeccomp,
}

/// The search has to be over before the filter is loaded, which may forbid saying that it failed.
fn find(program: &OsString) -> anyhow::Result<PathBuf> {
    let folders: Vec<PathBuf> = if program.as_encoded_bytes().contains(&b'/') {
        vec![".".into()]
    } else {
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect()
    };
    let found = folders
        .iter()
        .map(|folder| folder.join(program))
        .find(|path| path.is_file());
    found.with_context(|| format!("there is no program {}", program.display()))
}

pub fn run(args: &RunArgs) -> anyhow::Result<()> {
    let spec: SeccompProfileSpec = match (&args.profile, &args.record_in) {
        (Some(file), _) => match &args.input.leaves(&args.input.profiles(file)?)?[..] {
            [(Module::Seccomp, _, content)] => serde_json::from_str(content)?,
            _ => bail!(
                "{} must hold one seccomp profile, and otherwise only its bases",
                file.display()
            ),
        },
        (None, cgroup) => {
            fs::write(
                cgroup.clone().unwrap_or_default().join("cgroup.procs"),
                std::process::id().to_string(),
            )?;
            serde_json::from_value(Method::Bpf.spec())?
        }
    };
    ensure!(
        spec.listener_path.is_none(),
        "spec.listenerPath: only a container runtime can connect a listener"
    );
    let program = compile(&spec, Machine::own().map_err(anyhow::Error::msg)?)?;
    let program: Vec<_> = program
        .into_iter()
        .map(|(code, jt, jf, k)| seccompiler::sock_filter { code, jt, jf, k })
        .collect();
    let text = |bytes: &[u8]| std::ffi::CString::new(bytes);
    let path = text(find(&args.command[0])?.as_os_str().as_encoded_bytes())?;
    let words = args
        .command
        .iter()
        .map(|word| text(word.as_encoded_bytes()))
        .collect::<Result<Vec<_>, _>>()?;
    // This cannot succeed, but it restores the signals that Rust ignores. The standard library would do that after the
    // filter is loaded, and fail if the profile has no rule for it.
    drop(Command::new("/").exec());
    seccompiler::apply_filter(&program)
        .map_err(|error| anyhow!("the kernel refuses the filter: {error}"))?;
    let Err(error) = nix::unistd::execv(&path, &words);
    Err(error).with_context(|| {
        format!(
            "cannot start {}; the profile must allow execve",
            args.command[0].display()
        )
    })
}

/// A cgroup for the program alone, by which the probe tells it from others.
struct Cgroup(PathBuf);

impl Cgroup {
    fn create(name: &str) -> anyhow::Result<Self> {
        let root = Path::new("/sys/fs/cgroup");
        let own = fs::read_to_string("/proc/self/cgroup")?;
        let version_1 = own
            .lines()
            .find_map(|line| Some(root.join("memory").join(line.split_once(":memory:/")?.1)));
        let path = version_1.unwrap_or_else(|| root.into()).join(name);
        fs::create_dir(&path)
            .with_context(|| format!("cannot create {}; run this as root", path.display()))?;
        Ok(Self(path))
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        if fs::remove_dir(&self.0).is_err() {
            eprintln!(
                "warning: processes still run in {}, and what they do from now on is not recorded",
                self.0.display()
            );
        }
    }
}

pub async fn record(args: RecordArgs) -> anyhow::Result<ExitCode> {
    let program = find(&args.command[0])?;
    let own = format!("berth-record-{}", std::process::id());
    let (cgroup, probe) = (Cgroup::create(&own)?, Syscalls::attach()?);
    // Ctrl-C ends the program, and the profile is written all the same.
    let _survives = process::stop_signal()?;
    let mut inner = tokio::process::Command::new(std::env::current_exe()?);
    let ended = inner
        .args(["run", "--record-in"])
        .arg(&cgroup.0)
        .arg("--")
        .args(&args.command)
        .status()
        .await?;
    let found = probe
        .read()
        .into_iter()
        .find(|(_, path, _)| path.ends_with(&own));
    let called = found
        .context("nothing was recorded; the kernel needs its memory cgroup turned on")?
        .2;

    let mut spec = if args.no_base_syscalls {
        learn::blank_without_runtimes()
    } else {
        learn::blank(Module::Seccomp)
    };
    let left_out = learn::widen(Module::Seccomp, &mut spec, &called);
    for call in &left_out {
        eprintln!("warning: the profile has no rule for {call}");
    }
    let machine = Machine::own().map_err(anyhow::Error::msg)?;
    learn::cover_architectures(&mut spec, &machine.architecture().to_string());
    let name = args
        .name
        .unwrap_or_else(|| object_name(&program.file_name().unwrap_or_default().to_string_lossy()));
    let mut manifest = resource(Kind::Seccomp, &name, &spec);
    if !left_out.is_empty() {
        let gap = format!("it has no rule for {}", left_out.join(", "));
        manifest["metadata"]["annotations"][names::INCOMPLETE_ANNOTATION] = gap.into();
    }
    let text = match args.r#type {
        Type::Seccomp => output::yaml([&manifest])?,
        Type::RawSeccomp => output::json(&[spec]),
    };
    output::save(&args.output_file, &text)?;
    let code = ended.code().or(ended.signal().map(|signal| 128 + signal));
    Ok(ExitCode::from(
        code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1),
    ))
}
