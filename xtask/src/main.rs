//! `cargo xtask`: checks the machine, builds `crates/tasks` and hands the arguments over to it.
//!
//! The tasks need nearly every dependency of Berth, which takes minutes to compile. This program needs none, so it can
//! say at once what is missing, or what is about to happen.

mod machine;

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use xtask::Step;

const TASKS: &str = "berth-tasks";

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let Err(problems) = launch(&arguments);
    for problem in problems {
        eprintln!("error: {problem}");
    }
    ExitCode::FAILURE
}

/// Becomes the task, and so returns only if there are problems.
fn launch(arguments: &[String]) -> Result<std::convert::Infallible, Vec<String>> {
    let wants_help = arguments
        .iter()
        .any(|word| word == "-h" || word == "--help");
    let task = arguments
        .first()
        .filter(|_| !wants_help)
        .map(String::as_str);
    if matches!(task, Some("demo" | "test" | "bench")) {
        let problems = machine::problems();
        if !problems.is_empty() {
            return Err(problems);
        }
    }
    // Each build is of the whole workspace, so that a dependency always has the same features and is compiled once.
    let mut build = cargo_build();
    match task {
        Some("demo") => {
            Step::Build.announce(xtask::DEMO);
            build.arg("--bins");
        }
        Some("test") => {
            Step::Build.announce(xtask::TEST);
            build.args(["--bins", "--tests"]);
        }
        _ => {
            build.args(["--bin", TASKS]);
        }
    }
    if !build.status().is_ok_and(|status| status.success()) {
        return Err(vec!["the build failed".into()]);
    }
    let is_test = task == Some("test");
    let launcher = env::current_exe().map_err(|error| vec![error.to_string()])?;
    let mut task = Command::new(launcher.with_file_name(TASKS));
    if is_test {
        // On few cores, Kubernetes' servers spend much of their time collecting garbage and waking threads.
        task.env("GOGC", "300").env("GOMAXPROCS", "1");
    }
    let error = without_package_variables(&mut task).args(arguments).exec();
    Err(vec![format!("cannot start {TASKS}: {error}")])
}

fn cargo_build() -> Command {
    let mut cargo = xtask::cargo();
    without_package_variables(&mut cargo).args(["build", "--workspace", "--locked"]);
    cargo
}

/// `cargo run` has set these for this package. Build scripts watch them, and would run again.
fn without_package_variables(command: &mut Command) -> &mut Command {
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}
