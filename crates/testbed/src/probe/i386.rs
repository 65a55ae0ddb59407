//! A 32-bit x86 program, for recording.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use berth_api::Digest;

use crate::{process, tools};

const SOURCE: &str = include_str!("i386.c");
/// A call that it makes, and that 64-bit programs do not have.
pub const OWN_CALL: &str = "socketcall";
/// What x86-64 has under the number of another of its calls.
pub const MISTAKEN_CALL: &str = "init_module";

/// The program on this machine, compiled on first use.
pub fn program() -> Result<PathBuf> {
    let compile = |folder: &Path| {
        fs::create_dir_all(folder)?;
        fs::write(folder.join("i386.c"), SOURCE)?;
        let mut compiler = Command::new("cc");
        compiler.args([
            "-m32",
            "-nostdlib",
            "-static",
            "-fno-pic",
            "-o",
            "i386",
            "i386.c",
        ]);
        process::output_blocking(compiler.current_dir(folder)).map(drop)
    };
    Ok(tools::once(&format!("i386-{}", Digest::of([SOURCE])), compile)?.join("i386"))
}
