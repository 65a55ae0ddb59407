//! The API server's record of who wrote what.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::Cluster;

const LOG: &str = "audit.jsonl";

/// One write request that the API server answered. Text that does not apply is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AuditEntry {
    /// When the request arrived.
    pub time: Timestamp,
    /// Who authenticated.
    pub user: String,
    /// Whom that user acted as.
    pub impersonated: Option<String>,
    /// `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    /// The plural name, without its group.
    pub resource: String,
    /// For example `status`.
    pub subresource: String,
    /// The object's namespace.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// The HTTP status of the reply.
    pub code: u16,
    /// Whether the URL asked for a dry run. A delete may ask in its body instead, which the log does not show.
    pub dry_run: bool,
}

impl Cluster {
    /// Every write so far, in the order they finished. Needs [`Options::audit`](crate::Options::audit).
    ///
    /// A request is logged as its reply goes out, so the very latest may still be missing.
    pub fn audit_writes(&self) -> Result<Vec<AuditEntry>> {
        ensure!(
            self.options.audit,
            "this cluster keeps no audit log: set `Options::audit`"
        );
        let log = fs::read(self.dir().join(LOG)).context("cannot read the audit log")?;
        // The last line may be half written.
        let lines = log
            .split_inclusive(|byte| *byte == b'\n')
            .filter(|line| line.ends_with(b"\n"));
        lines
            .map(|line| {
                parse(line)
                    .with_context(|| format!("bad audit line {}", String::from_utf8_lossy(line)))
            })
            .collect()
    }
}

/// Writes the audit policy into `dir` and gives the API server flags that turn it on.
pub(crate) fn configure(dir: &Path) -> Result<[String; 3]> {
    let policy = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived", "ResponseStarted", "Panic"],
        "rules": [{"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]}],
    });
    let path = dir.join("audit-policy.json");
    fs::write(&path, policy.to_string())?;
    Ok([
        format!("--audit-policy-file={}", path.display()),
        format!("--audit-log-path={}", dir.join(LOG).display()),
        // In megabytes. Rotation would hide earlier writes.
        "--audit-log-maxsize=1000000".into(),
    ])
}

fn parse(line: &[u8]) -> Result<AuditEntry> {
    let event: Value = serde_json::from_slice(line)?;
    let optional = |pointer| {
        event
            .pointer(pointer)
            .and_then(Value::as_str)
            .map(str::to_owned)
    };
    let text = |pointer| optional(pointer).unwrap_or_default();
    Ok(AuditEntry {
        time: text("/requestReceivedTimestamp").parse()?,
        user: text("/user/username"),
        impersonated: optional("/impersonatedUser/username"),
        verb: text("/verb"),
        resource: text("/objectRef/resource"),
        subresource: text("/objectRef/subresource"),
        namespace: text("/objectRef/namespace"),
        name: text("/objectRef/name"),
        code: event["responseStatus"]["code"]
            .as_u64()
            .unwrap_or_default()
            .try_into()?,
        dry_run: text("/requestURI")
            .split(['?', '&'])
            .any(|parameter| parameter == "dryRun=All"),
    })
}
