//! A static program that tells what a container's seccomp filter does with a syscall, and never makes the call.
//!
//! Put it in an image with [`entry`], or in a pod with [`mount`], and ask with [`Cluster::probe`].

pub mod i386;

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use berth_api::Digest;
use serde_json::{Value, json};

use crate::image::Entry;
use crate::{Cluster, process, tools};

const SOURCE: &str = include_str!("probe.c");
/// Where a container has the program.
pub const PATH: &str = "/seccomp-probe";

const IS_X86_64: bool = cfg!(target_arch = "x86_64");
const SOCKET: u32 = if IS_X86_64 { 41 } else { 198 };
const SOCK_SEQPACKET: u64 = 5;
/// `uretprobe` and `uprobe`, which x86-64 runs without asking any filter.
const UNFILTERED: [u32; 2] = [335, 336];

/// A way to enter the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    /// The machine's own.
    Native,
    /// 32-bit x86, through `int 0x80`.
    X86,
    /// x86-64 with 32-bit pointers.
    X32,
}

/// One call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attempt {
    /// How it is made.
    pub abi: Abi,
    /// The syscall's number there, without the bit that marks x32.
    pub number: u32,
    /// Its first arguments.
    pub args: [u64; 3],
}

impl Attempt {
    /// The usual call for a socket of a family, such as 38 for `AF_ALG`.
    pub fn socket(family: u64) -> Self {
        Self {
            abi: Abi::Native,
            number: SOCKET,
            args: [family, SOCK_SEQPACKET, 0],
        }
    }

    /// Whether filters see it. The probe could not keep any other call from being made.
    pub fn is_filtered(&self) -> bool {
        !(IS_X86_64 && self.abi == Abi::Native && UNFILTERED.contains(&self.number))
    }
}

/// What the filter does with a call. The kernel may still refuse one that is allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It lets the call through, or there is no filter.
    Allowed,
    /// It returns this error.
    Denied(u16),
    /// It kills the thread.
    Killed,
    /// The machine lacks the ABI.
    Absent,
}

/// The program on this machine, compiled on first use.
pub fn program() -> Result<PathBuf> {
    let compile = |folder: &Path| {
        fs::create_dir_all(folder)?;
        fs::write(folder.join("probe.c"), SOURCE)?;
        let mut compiler = Command::new("cc");
        compiler
            .args(["-static", "-pthread", "-O1", "-s", "-o", "probe", "probe.c"])
            .current_dir(folder);
        process::output_blocking(&mut compiler).map(drop)
    };
    let folder = tools::once(&format!("probe-{}", Digest::of([SOURCE])), compile)?;
    Ok(folder.join("probe"))
}

/// The program as a file of an image.
pub fn entry() -> Result<Entry> {
    Ok(Entry::file(PATH, program()?, 0o755))
}

/// Mounts the program in every container of a pod's `spec`, from the machine.
pub fn mount(spec: &mut Value) -> Result<()> {
    let append = |list: &mut Value, item: Value| match list.as_array_mut() {
        Some(items) => items.push(item),
        None => *list = json!([item]),
    };
    let source = json!({"path": program()?, "type": "File"});
    append(
        &mut spec["volumes"],
        json!({"name": "seccomp-probe", "hostPath": source}),
    );
    let containers = spec["containers"].as_array_mut();
    for container in containers.context("this is not the spec of a pod")? {
        let mount = json!({"name": "seccomp-probe", "mountPath": PATH, "readOnly": true});
        append(&mut container["volumeMounts"], mount);
    }
    Ok(())
}

impl Cluster {
    /// The verdict on each call, in a running container that has the program.
    pub async fn probe(
        &self,
        namespace: &str,
        pod: &str,
        container: &str,
        attempts: &[Attempt],
    ) -> Result<Vec<Verdict>> {
        let mut input = String::new();
        for attempt in attempts {
            ensure!(attempt.is_filtered(), "{attempt:?} would really be made");
            let abi = format!("{:?}", attempt.abi).to_lowercase();
            let (number, [first, second, third]) = (attempt.number, attempt.args);
            writeln!(input, "{abi} {number:x} {first:x} {second:x} {third:x}")?;
        }
        let exec = [
            "exec", "-i", "-n", namespace, pod, "-c", container, "--", PATH,
        ];
        let output = self.kubectl_input(&exec, &input).await?;
        let verdicts: Vec<Verdict> = output.lines().map(verdict).collect::<Result<_>>()?;
        ensure!(
            verdicts.len() == attempts.len(),
            "the probe answered {} of {} calls",
            verdicts.len(),
            attempts.len()
        );
        Ok(verdicts)
    }
}

fn verdict(line: &str) -> Result<Verdict> {
    Ok(match (line, line.strip_prefix("denied ")) {
        ("allowed", _) => Verdict::Allowed,
        ("killed", _) => Verdict::Killed,
        ("absent", _) => Verdict::Absent,
        (_, Some(errno)) => Verdict::Denied(errno.parse()?),
        _ => bail!("the probe printed {line:?}"),
    })
}
