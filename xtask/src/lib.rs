//! What the launcher and the tasks in `crates/tasks` share: the steps of a long task, and how Cargo is called.

use std::env;
use std::path::Path;
use std::process::Command;

/// A part of a long task. The launcher does the first, and the task does the rest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// Compiling.
    Build,
    /// Downloading the programs that a cluster is made of.
    Fetch,
    /// Compiling the last release, for the test of upgrades.
    BuildRelease,
    /// Starting a cluster and installing the chart.
    StartCluster,
    /// The demo itself.
    Show,
    /// The tests themselves.
    Test,
}

/// The steps of `cargo xtask demo`.
pub const DEMO: &[Step] = &[Step::Build, Step::Fetch, Step::StartCluster, Step::Show];

/// The steps of `cargo xtask test`.
pub const TEST: &[Step] = &[
    Step::Build,
    Step::Fetch,
    Step::BuildRelease,
    Step::StartCluster,
    Step::Test,
];

impl Step {
    fn title(self) -> &'static str {
        match self {
            Self::Build => "Build Berth (the first time, about 6 minutes on two cores)",
            Self::Fetch => "Fetch Kubernetes and the runtimes (the first time, about 1 minute)",
            Self::BuildRelease => "Build the last release (the first time, about 1 minute)",
            Self::StartCluster => "Start a cluster and install the chart (about 30 seconds)",
            Self::Show => "Show a pod being held and a node joining (about 30 seconds)",
            Self::Test => "Run the tests (about 20 minutes)",
        }
    }

    /// Says on standard error that this step of `task` begins, and which are left.
    pub fn announce(self, task: &[Self]) {
        let done = task.iter().take_while(|step| **step != self).count();
        eprintln!("\n[{}/{}] {}", done + 1, task.len(), self.title());
        for later in task.iter().skip(done + 1) {
            eprintln!("      then: {}", later.title());
        }
    }
}

/// The root of the checkout that this was built from.
pub fn checkout() -> &'static Path {
    let own = Path::new(env!("CARGO_MANIFEST_DIR"));
    own.parent().unwrap_or(own)
}

/// Cargo in the checkout.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(checkout());
    cargo
}
