//! How a container last failed, from the kubelet's status.

use berth_mutate::text;
use jiff::Timestamp;
use serde_json::Value;

/// The exit code of a process that `SIGSYS` has killed.
const SIGSYS: i64 = 128 + 31;

/// What runc and crun say when a call fails in their hands. The first that matches counts.
const PHRASES: [(&str, &str); 21] = [
    ("statx(", "statx"),
    ("openat2 ", "openat2"),
    ("fstatfs ", "fstatfs"),
    (" is on procfs", "fstatfs"),
    ("fstat ", "fstat"),
    ("stat /", "newfstatat"),
    ("readdirent ", "getdents64"),
    ("close log pipe", "close"),
    ("open exec fifo", "openat"),
    ("open /proc", "openat"),
    ("read /proc", "read"),
    ("setgroups:", "setgroups"),
    ("setresgid", "setresgid"),
    ("setresuid", "setresuid"),
    ("chdir to cwd", "chdir"),
    ("working directory is safe", "getcwd"),
    ("bounding", "prctl"),
    ("capability version", "capget"),
    ("apply caps", "capset"),
    ("exec /", "execve"),
    ("exec container process", "execve"),
];

pub(super) struct Failure<'a> {
    /// `None` if the runtime made no container.
    exit_code: Option<i64>,
    message: &'a str,
    /// When that attempt began, if the status says.
    pub started: Option<Timestamp>,
    /// Whether the container has come up since.
    pub is_over: bool,
}

/// A start that fails has the time 0.
fn time(value: &Value) -> Option<Timestamp> {
    let time: Timestamp = value.as_str()?.parse().ok()?;
    (time > Timestamp::UNIX_EPOCH).then_some(time)
}

/// What Berth has told the runtime, if it holds the container with this status.
pub(super) fn nri_refusal(status: &Value) -> Option<&str> {
    let message = text(&status["state"]["waiting"]["message"]);
    Some(&message[message.find(berth_nri::REFUSAL)?..])
}

impl<'a> Failure<'a> {
    /// `None` if the container has not failed, or not in a way that a profile can cause.
    pub fn of(status: &'a Value) -> Option<Self> {
        if nri_refusal(status).is_some() {
            return None;
        }
        let (state, waiting) = (&status["state"], &status["state"]["waiting"]);
        let ends = [&state["terminated"], &status["lastState"]["terminated"]];
        if let Some(end) = ends.into_iter().find(|end| end.is_object()) {
            let has_failed = end["exitCode"] != 0 && end["reason"] != "OOMKilled";
            return has_failed.then(|| Self {
                exit_code: end["exitCode"].as_i64(),
                message: text(&end["message"]),
                started: time(&end["startedAt"]).or_else(|| time(&end["finishedAt"])),
                is_over: state["running"].is_object() && status["ready"] == true,
            });
        }
        let is_refused = matches!(
            text(&waiting["reason"]),
            "CreateContainerError" | "RunContainerError"
        );
        is_refused.then(|| Self {
            exit_code: None,
            message: text(&waiting["message"]),
            started: None,
            is_over: false,
        })
    }

    /// What happened, to follow the container's name.
    pub fn what(&self) -> String {
        match self.exit_code {
            None => "cannot start".into(),
            Some(SIGSYS) => "was killed by SIGSYS, which a seccomp filter sends".into(),
            Some(code) => match self.message.trim().lines().last() {
                Some(line) => format!("ended with the code {code} ({})", line.escape_debug()),
                None => format!("ended with the code {code}"),
            },
        }
    }

    /// The call that the runtime says it could not make, with an error that filters give.
    pub fn refused_call(&self) -> Option<&'static str> {
        let message = self.message.to_lowercase();
        let errors = ["operation not permitted", "function not implemented"];
        let line = message
            .lines()
            .find(|line| errors.iter().any(|error| line.contains(error)))?;
        let is_the_runtimes = line.starts_with("exec ") || line.contains("oci runtime");
        let (_, call) = PHRASES.iter().find(|(phrase, _)| line.contains(phrase))?;
        is_the_runtimes.then_some(*call)
    }
}
