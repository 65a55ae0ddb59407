//! What runs in the kernel while it is needed, and what the agent can see with it.

use std::{fs, sync::Arc, time::Duration};

use berth_api::recording::Method;
use berth_profile::audit::Verdict;
use jiff::Timestamp;
use tokio::time::Instant;

use super::{listener::Listener, sight::Sight};
use crate::kernel::{Syscalls, Verdicts, audit::Socket};

/// How long a source that failed to start is left alone. Loading a probe takes a fraction of a second.
const RETRY: Duration = Duration::from_secs(30);
/// The seccomp actions that the kernel writes audit records of.
const ACTIONS_LOGGED: &str = "/proc/sys/kernel/seccomp/actions_logged";
const NOT_RECORDING: &str = "this agent does not record; turn on the chart value recording.enabled";

#[derive(Default)]
pub(super) enum Source<T> {
    #[default]
    Off,
    On(T, Timestamp),
    Failed(String, Instant),
}

impl<T> Source<T> {
    fn keep(&mut self, is_needed: bool, start: fn() -> anyhow::Result<T>) {
        match self {
            _ if !is_needed => *self = Self::Off,
            Self::On(..) => {}
            Self::Failed(_, at) if at.elapsed() < RETRY => {}
            // Whatever needs the source reports the error, if it matters there.
            Self::Off | Self::Failed(..) => {
                *self = match start() {
                    Ok(source) => Self::On(source, Timestamp::now()),
                    Err(error) => Self::Failed(format!("{error:#}"), Instant::now()),
                };
            }
        }
    }

    pub fn get(&mut self) -> Option<&mut T> {
        match self {
            Self::On(source, _) => Some(source),
            _ => None,
        }
    }

    /// Why it did not start.
    fn error(&self) -> Option<String> {
        match self {
            Self::Failed(error, _) => Some(error.chars().take(400).collect()),
            _ => None,
        }
    }

    fn since(&self) -> Option<Timestamp> {
        match self {
            Self::On(_, since) => Some(*since),
            _ => None,
        }
    }
}

/// What the sources are needed for.
#[expect(
    clippy::struct_excessive_bools,
    reason = "any of them can hold with any other"
)]
pub(super) struct Needs {
    pub denials: bool,
    pub audits: bool,
    pub recording_with_probe: bool,
    pub recording_with_records: bool,
}

#[derive(Default)]
pub(super) struct Sources {
    pub syscalls: Source<Syscalls>,
    pub verdicts: Source<Verdicts>,
    pub listener: Source<Listener>,
}

impl Sources {
    pub fn adjust(&mut self, needs: &Needs) {
        self.syscalls
            .keep(needs.recording_with_probe, Syscalls::attach);
        if needs.denials {
            self.verdicts.keep(true, Verdicts::attach_for_denials);
        } else {
            self.verdicts
                .keep(needs.audits, Verdicts::attach_for_audits);
        }
        // The probe comes first, since the kernel drops records when a busy process makes many.
        let audits_need_records = needs.audits && !self.probe_sees(Verdict::Logged);
        let needs_records = needs.denials || needs.recording_with_records || audits_need_records;
        self.listener.keep(needs_records, Listener::open);
    }

    /// Whether the probe counts this verdict. An audit record of it would then be a second count.
    pub fn probe_sees(&self, verdict: Verdict) -> bool {
        matches!(&self.verdicts, Source::On(probe, _) if probe.sees(verdict))
    }

    /// Since when the source of a recording has run, or why it does not.
    pub fn recorder_since(&self, method: Method) -> Result<Timestamp, String> {
        let (since, error) = if method.reads_audit() {
            let with_fix = |error| format!("{error}; record syscalls with Bpf");
            (self.listener.since(), self.listener.error().map(with_fix))
        } else {
            (self.syscalls.since(), self.syscalls.error())
        };
        since.ok_or_else(|| error.unwrap_or_else(|| NOT_RECORDING.into()))
    }

    pub fn socket(&mut self) -> Option<Arc<Socket>> {
        Some(self.listener.get()?.socket.clone())
    }

    pub fn sight(&self) -> Sight {
        let probe_sees_logged = self.probe_sees(Verdict::Logged);
        let relies_on_records = !probe_sees_logged && self.listener.since().is_some();
        Sight {
            probe_sees_logged,
            probe_error: self.verdicts.error(),
            records_error: self.listener.error(),
            is_logging_off: relies_on_records && is_logging_off(),
        }
    }
}

fn is_logging_off() -> bool {
    let actions = fs::read_to_string(ACTIONS_LOGGED);
    actions.is_ok_and(|actions| !actions.split_whitespace().any(|action| action == "log"))
}
