//! What a machine needs before it is worth building anything for a test cluster.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The free space that each folder needs. The three may well be on one disk, so this covers all of them together.
const NEEDED_GIB: u64 = 10;

/// Everything that is missing, each with its fix.
pub fn problems() -> Vec<String> {
    let mut problems = Vec::new();
    if output(Command::new("id").arg("-u")).is_none_or(|user| user.trim() != "0") {
        problems.push(
            "the test cluster needs root to create namespaces: run this again under \
             `sudo -E env \"PATH=$PATH\"`"
                .into(),
        );
    }
    if output(Command::new("micromamba").arg("--version")).is_none() {
        problems.push(
            "micromamba is missing, and Kubernetes is fetched with it: put the program from \
             conda-forge's `micromamba` package on PATH"
                .into(),
        );
    }
    for (purpose, variable, folder) in folders() {
        if let Some(free) = free_gib(&folder)
            && free < NEEDED_GIB
        {
            problems.push(format!(
                "too little disk for {purpose}: {} has {free} GiB free and needs {NEEDED_GIB}; \
                 make room, or point {variable} elsewhere",
                folder.display()
            ));
        }
    }
    problems
}

/// Where much is written: what for, the variable that moves it, and the folder.
fn folders() -> [(&'static str, &'static str, PathBuf); 3] {
    let home = env::home_dir().unwrap_or_default();
    let chosen =
        |variable, default| env::var_os(variable).map_or(home.join(default), PathBuf::from);
    [
        ("the build", "CARGO_HOME", chosen("CARGO_HOME", ".cargo")),
        (
            "the programs",
            "XDG_CACHE_HOME",
            chosen("XDG_CACHE_HOME", ".cache"),
        ),
        ("the clusters", "TMPDIR", env::temp_dir()),
    ]
}

/// The free space on the disk that has this folder, or will have it.
fn free_gib(folder: &Path) -> Option<u64> {
    let existing = folder.ancestors().find(|folder| folder.exists())?;
    let table = output(
        Command::new("df")
            .args(["--output=avail", "-k"])
            .arg(existing),
    )?;
    let kib: u64 = table.lines().last()?.trim().parse().ok()?;
    Some(kib >> 20)
}

/// What a command prints, if it exists and succeeds.
fn output(command: &mut Command) -> Option<String> {
    let output = command.output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    output.status.success().then_some(text)
}
