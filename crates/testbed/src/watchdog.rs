//! The process that owns a cluster's network namespace and state folder, and removes the cluster.
//!
//! It acts when a pipe from this process closes. The kernel closes the pipe however this process ends, so a return,
//! a panic, Ctrl-C and `SIGKILL` all take the same path.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};

/// The variable that marks a process as the cluster's. Its value is the state folder.
pub(crate) const MARKER: &str = "BERTH_TESTBED";

pub(crate) struct Watchdog {
    child: Child,
    dir: PathBuf,
}

impl Watchdog {
    /// Starts the watchdog. In each of `cgroup_parents` it will remove the cgroup named like the state folder.
    pub(crate) fn start(cgroup_parents: &[PathBuf]) -> Result<Self> {
        let mut command = Command::new("setsid");
        command.args([
            "unshare",
            "--net",
            "bash",
            "-c",
            include_str!("watchdog.sh"),
            "watchdog",
            MARKER,
        ]);
        command
            .args(cgroup_parents)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut watchdog = Self {
            child: command.spawn().context("cannot start the watchdog")?,
            dir: PathBuf::new(),
        };

        let mut line = String::new();
        BufReader::new(
            watchdog
                .child
                .stdout
                .take()
                .context("the watchdog has no output")?,
        )
        .read_line(&mut line)?;
        if line.is_empty() {
            watchdog
                .finish()
                .context("cannot create a network namespace and a state folder; a container must be privileged")?;
        }
        watchdog.dir = line.trim_end().into();
        Ok(watchdog)
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    pub(crate) fn netns(&self) -> PathBuf {
        format!("/proc/{}/ns/net", self.child.id()).into()
    }

    /// Removes the cluster and waits until it is gone.
    pub(crate) fn finish(&mut self) -> Result<()> {
        drop(self.child.stdin.take());
        let mut complaints = String::new();
        if let Some(mut stderr) = self.child.stderr.take() {
            stderr.read_to_string(&mut complaints)?;
        }
        let status = self.child.wait()?;
        ensure!(
            status.success(),
            "the watchdog failed ({status}): {}",
            complaints.trim_end()
        );
        Ok(())
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        if self.child.stdin.is_some()
            && let Err(error) = self.finish()
        {
            eprintln!("testbed: {error:#}");
        }
    }
}
