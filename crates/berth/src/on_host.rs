//! `berth on-host`, by which the agent runs a program of its node. The image has no `chroot` of its own.

use std::{ffi::OsString, os::unix::process::CommandExt, path::PathBuf, process::Command};

use anyhow::Context;

#[derive(clap::Args)]
pub struct Args {
    root: PathBuf,
    program: PathBuf,
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    std::os::unix::fs::chroot(&args.root)
        .with_context(|| format!("cannot enter {}", args.root.display()))?;
    let error = Command::new(&args.program)
        .args(&args.arguments)
        .current_dir("/")
        .exec();
    Err(error).with_context(|| format!("cannot run {}", args.program.display()))
}
