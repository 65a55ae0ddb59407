//! Child processes: short ones run for their output, and daemons.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Output, Stdio};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::AsyncWriteExt;

/// Runs a command on `input` and gives its standard output. An error carries its standard error.
pub(crate) async fn output(command: &mut tokio::process::Command, input: &str) -> Result<String> {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command
        .spawn()
        .with_context(|| format!("cannot start `{}`", describe(command.as_std())))?;
    let mut stdin = child
        .stdin
        .take()
        .context("the child has no standard input")?;
    // A child that stops reading explains itself through its exit status better than a broken pipe does.
    let feed = async move { stdin.write_all(input.as_bytes()).await.ok() };
    let (_, output) = tokio::join!(feed, child.wait_with_output());
    stdout(command.as_std(), &output?)
}

/// Like [`output`], without a runtime and without input.
pub(crate) fn output_blocking(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .with_context(|| format!("cannot start `{}`", describe(command)))?;
    stdout(command, &output)
}

fn stdout(command: &Command, output: &Output) -> Result<String> {
    let (stdout, stderr) = (
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr),
    );
    ensure!(
        output.status.success(),
        "`{}` failed ({}): {}",
        describe(command),
        output.status,
        format!("{stderr}{stdout}").trim_end()
    );
    Ok(stdout.into_owned())
}

fn describe(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    words
        .map(|word| word.to_string_lossy())
        .collect::<Vec<_>>()
        .join(" ")
}

pub(crate) fn signal(pid: i32, signal: Signal) -> Result<()> {
    let target = Pid::from_raw(pid.max(0)).with_context(|| format!("{pid} is not a process id"))?;
    kill_process(target, signal).with_context(|| format!("cannot signal process {pid}"))
}

/// The processes below `ancestor` whose command line, with spaces between the arguments, contains `text`.
pub(crate) fn descendants(ancestor: i32, text: &str) -> Vec<i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let parents: BTreeMap<i32, i32> = pids.filter_map(|pid| Some((pid, parent(pid)?))).collect();
    let is_below = |pid: &i32| {
        std::iter::successors(parents.get(pid), |pid| parents.get(pid)).any(|pid| *pid == ancestor)
    };
    let matches = |pid: &i32| {
        fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| {
            String::from_utf8_lossy(&line)
                .replace('\0', " ")
                .contains(text)
        })
    };
    parents
        .keys()
        .copied()
        .filter(is_below)
        .filter(matches)
        .collect()
}

fn parent(pid: i32) -> Option<i32> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status
        .lines()
        .find_map(|line| line.strip_prefix("PPid:"))?
        .trim()
        .parse()
        .ok()
}

/// A long-running child that writes to a log file and is killed when dropped.
pub(crate) struct Daemon {
    name: String,
    child: Child,
}

impl Daemon {
    /// Starts `command` with its output appended to `<name>.log` in `logs`.
    pub(crate) fn spawn(name: &str, command: &mut Command, logs: &Path) -> Result<Self> {
        let log = File::options()
            .create(true)
            .append(true)
            .open(logs.join(format!("{name}.log")))?;
        // Its own process group keeps Ctrl-C away, so a caller that handles the signal still has a cluster.
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .process_group(0);
        let child = command
            .spawn()
            .with_context(|| format!("cannot start {name}"))?;
        Ok(Self {
            name: name.to_owned(),
            child,
        })
    }

    pub(crate) fn pid(&self) -> i32 {
        self.child.id().cast_signed()
    }

    /// How the process ended, if it has.
    pub(crate) fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    pub(crate) fn ensure_running(&mut self) -> Result<()> {
        match self.exit_status()? {
            Some(status) => bail!("{} has ended ({status})", self.name),
            None => Ok(()),
        }
    }

    /// Blocks until the process has ended.
    pub(crate) fn wait(&mut self) {
        self.child.wait().ok();
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.wait();
    }
}
