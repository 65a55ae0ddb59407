//! Profiles that are loaded into the kernel, by the node's own tools.
//!
//! A load can take a minute, so it runs beside the agent's loop. Changes that arrive meanwhile share the next one.

mod apparmor;
mod selinux;
mod templates;

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Arc,
    time::Duration,
};

use berth_api::{Digest, Module, NodeError, ProfileFile};
use tokio::{task::JoinHandle, time::Instant};

use crate::{
    contents::{Texts, text_of},
    inventory::Inventory,
    view::{Profile, Wanted, WantedFiles},
};

/// Changes that keep coming delay a load by no more than this.
const LONGEST_SETTLE: Duration = Duration::from_secs(10);
/// A shorter load is not worth a write to say that the node is busy.
const BUSY_AFTER: Duration = Duration::from_secs(3);
/// When a failed load is tried again, if no other has succeeded meanwhile.
const RETRY: Duration = Duration::from_mins(5);

/// Why a profile was not loaded or unloaded.
#[derive(Clone, Debug)]
struct Failure {
    reason: &'static str,
    message: String,
}

impl Failure {
    const REJECTED: &str = "Rejected";
    const CONFLICT: &str = "NameTaken";

    fn rejected(message: String) -> Self {
        Self {
            reason: Self::REJECTED,
            message,
        }
    }

    fn conflict(what: &str) -> Self {
        Self {
            reason: Self::CONFLICT,
            message: format!("the node has {what} that is not Berth's; rename the profile"),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self {
            reason: "CannotWrite",
            message: format!("{error}; check the node's disk"),
        }
    }
}

/// Berth's own profiles on the node, each with the digest of its text if that is known to be loaded.
type Held = BTreeMap<ProfileFile, Option<Digest>>;
type Failures = Vec<(ProfileFile, Failure)>;

trait Store: Send + Sync {
    fn held(&self) -> Held;
    /// Makes these changes, and gives those that failed. A failed load leaves the earlier version in force.
    fn change(&self, load: &[Profile], unload: &[ProfileFile]) -> Failures;
}

/// The node's file system, as it is mounted into the agent.
#[derive(Clone)]
struct Root(PathBuf);

impl Root {
    fn path(&self, on_host: &str) -> PathBuf {
        self.0.join(on_host.trim_start_matches('/'))
    }

    fn program(&self, name: &str) -> Option<String> {
        ["/usr/sbin", "/sbin", "/usr/bin"]
            .into_iter()
            .map(|folder| format!("{folder}/{name}"))
            .find(|path| self.path(path).is_file())
    }

    /// Runs one of the node's programs. Gives what it printed: `Err` with its complaints if it failed.
    fn run(&self, program: &str, args: &[&str], input: &str) -> io::Result<Result<String, String>> {
        let mut command = Command::new(std::env::current_exe()?);
        command
            .arg("on-host")
            .arg(&self.0)
            .arg(program)
            .args(args)
            .env_clear()
            .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let stdin = child.stdin.take();
        let output = std::thread::scope(|scope| {
            // A program that stops reading explains itself better than a broken pipe does.
            scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input.as_bytes())));
            child.wait_with_output()
        })?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
        match output.status.code() {
            Some(0) => Ok(Ok(text(&output.stdout))),
            Some(_) => Ok(Err(text(&output.stderr))),
            None => Err(io::Error::other(format!(
                "{program} was killed, perhaps for the agent's memory limit"
            ))),
        }
    }
}

fn write_durably(path: &Path, content: &str) -> io::Result<()> {
    let mut file = std::fs::File::create(path)?;
    file.write_all(content.as_bytes())?;
    file.sync_all()
}

/// A tool's complaint on one line, with the line of the policy that it is about.
fn explain(complaint: &str, content: &str, line: Option<usize>) -> String {
    let words = complaint.split_whitespace().collect::<Vec<_>>().join(" ");
    let quoted =
        line.and_then(|line| Some((line, content.lines().nth(line.checked_sub(1)?)?.trim())));
    let place = quoted
        .map(|(line, text)| format!("line {line} ({}): ", &text[..text.floor_char_boundary(120)]));
    format!(
        "{}{}",
        place.unwrap_or_default(),
        &words[..words.floor_char_boundary(300)]
    )
}

/// The number that follows `marker`.
fn number_after(text: &str, marker: &str) -> Option<usize> {
    text.split_once(marker)?
        .1
        .split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}

struct Job {
    task: JoinHandle<Failures>,
    load: Vec<Profile>,
    unload: Vec<ProfileFile>,
}

/// Keeps one module's profiles loaded.
pub(crate) struct Loader {
    pub module: Module,
    store: Arc<dyn Store>,
    /// How long changes must have stopped before a load starts.
    settle: Duration,
    held: Option<Held>,
    job: Option<Job>,
    /// What failed, in which version, and until when it is left alone.
    failed: BTreeMap<ProfileFile, (Option<Digest>, Failure, Instant)>,
    unload: BTreeSet<ProfileFile>,
    /// The work that waits, and when it last changed.
    waiting: Option<(Vec<Digest>, Instant)>,
    working_since: Option<Instant>,
}

impl Loader {
    /// `None` if the node lacks the module or its tool.
    pub fn detect(module: Module, root: &Path) -> Option<Self> {
        let root = Root(root.into());
        let (store, settle): (Arc<dyn Store>, _) = match module {
            Module::AppArmor => (Arc::new(apparmor::AppArmor::detect(root)?), Duration::ZERO),
            Module::Selinux => (
                Arc::new(selinux::Selinux::detect(root)?),
                Duration::from_secs(2),
            ),
            Module::Seccomp => return None,
        };
        let (failed, unload) = Default::default();
        Some(Self {
            module,
            store,
            settle,
            held: None,
            job: None,
            failed,
            unload,
            waiting: None,
            working_since: None,
        })
    }

    /// Makes the next pass look at the node again. During a load, what is there says nothing.
    pub fn distrust(&mut self) {
        if self.job.is_none() {
            self.held = None;
        }
    }

    /// Has a profile unloaded, unless it is wanted again by then.
    pub fn unload(&mut self, file: ProfileFile) {
        self.unload.insert(file);
    }

    /// Returns when a load has ended, with how many profiles it loaded and unloaded.
    pub async fn finished(&mut self) -> anyhow::Result<[usize; 2]> {
        let Some(job) = &mut self.job else {
            return std::future::pending().await;
        };
        let failures = (&mut job.task).await?;
        let succeeded = |file: &&ProfileFile| !failures.iter().any(|(failed, _)| failed == *file);
        let done = [
            job.load
                .iter()
                .map(|one| &one.file)
                .filter(succeeded)
                .count(),
            job.unload.iter().filter(succeeded).count(),
        ];
        let now = Instant::now();
        // One module can name a type of another, so what failed earlier may work now.
        let retry_earlier = done != [0, 0];
        self.failed
            .values_mut()
            .filter(|_| retry_earlier)
            .for_each(|(.., until)| *until = now);
        for (file, failure) in failures {
            let digest = job
                .load
                .iter()
                .find(|one| one.file == file)
                .map(|one| one.digest);
            let pause = if failure.reason == Failure::REJECTED {
                RETRY
            } else {
                RETRY / 10
            };
            tracing::warn!(%file, error = failure.message, "cannot load or unload");
            self.failed.insert(file, (digest, failure, now + pause));
        }
        (self.job, self.held) = (None, None);
        Ok(done)
    }

    /// Adds to the inventory what is loaded, starts the work that is due, and says when to come back.
    pub fn pass(
        &mut self,
        wanted: &WantedFiles,
        texts: &Texts,
        in_use: &BTreeSet<ProfileFile>,
        inventory: &mut Inventory,
    ) -> Option<Instant> {
        let (now, held) = (
            Instant::now(),
            &*self.held.get_or_insert_with(|| self.store.held()),
        );
        let wanted: BTreeMap<_, _> = wanted
            .iter()
            .filter(|(_, one)| one.file.module() == self.module)
            .map(|(name, one)| (&one.file, (name, one)))
            .collect();
        let is_loaded = |one: &Wanted| held.get(&one.file) == Some(&Some(one.content_digest));
        self.failed
            .retain(|file, (digest, ..)| match wanted.get(file) {
                Some((_, one)) => *digest == Some(one.digest) && !is_loaded(one),
                None => digest.is_none() && held.contains_key(file),
            });
        self.unload.retain(|file| {
            held.contains_key(file) && !wanted.contains_key(file) && !in_use.contains(file)
        });
        inventory.unwanted.extend(
            held.keys()
                .filter(|file| !wanted.contains_key(file) && !self.unload.contains(file))
                .cloned(),
        );
        let is_due = |file: &ProfileFile| {
            self.failed
                .get(file)
                .is_none_or(|(.., until)| *until <= now)
        };
        let changing = |file: &ProfileFile| {
            self.job.iter().any(|job| {
                job.unload.contains(file) || job.load.iter().any(|one| one.file == *file)
            })
        };
        let mut load = Vec::new();
        let mut has_new_work = false;
        for (name, one) in wanted.values() {
            if is_loaded(one) && !changing(&one.file) {
                inventory.installed.insert((*name).clone(), one.digest);
                continue;
            }
            // Trying a failed profile again is no progress, and so no excuse for lagging.
            has_new_work |= !self.failed.contains_key(&one.file);
            if is_due(&one.file) {
                match text_of(texts, one) {
                    Some(text) => load.push(text.clone()),
                    None => inventory.lacking.push((*one).clone()),
                }
            }
            if let Some((_, Failure { reason, message }, _)) = self.failed.get(&one.file) {
                inventory.errors.push(NodeError {
                    profile: Some((*name).clone()),
                    reason: (*reason).into(),
                    message: message.clone(),
                });
                inventory.rejected.extend(
                    [Failure::REJECTED, Failure::CONFLICT]
                        .contains(reason)
                        .then_some(one.digest),
                );
            }
        }
        let unload: Vec<ProfileFile> = self
            .unload
            .iter()
            .filter(|file| is_due(file))
            .cloned()
            .collect();
        self.working_since = has_new_work.then(|| self.working_since.unwrap_or(now));
        let busy_from = self.working_since.map(|since| since + BUSY_AFTER);
        match busy_from {
            Some(from) if from <= now => inventory.loading = true,
            Some(_) => inventory.starting.push(self.module),
            None => {}
        }
        let start = self.start(load, unload, now);
        let retries = self.failed.values().map(|(.., until)| *until);
        retries
            .chain(busy_from)
            .chain(start)
            .filter(|wake| *wake > now)
            .min()
    }

    fn start(
        &mut self,
        load: Vec<Profile>,
        unload: Vec<ProfileFile>,
        now: Instant,
    ) -> Option<Instant> {
        let work: Vec<Digest> = load
            .iter()
            .map(|one| one.digest)
            .chain(unload.iter().map(|file| Digest::of([file.name()])))
            .collect();
        if self.job.is_some() || work.is_empty() {
            self.waiting = None;
            return None;
        }
        let changed = self
            .waiting
            .take()
            .filter(|(earlier, _)| *earlier == work)
            .map_or(now, |(_, changed)| changed);
        let due = (changed + self.settle).min(self.working_since.unwrap_or(now) + LONGEST_SETTLE);
        if now < due {
            self.waiting = Some((work, changed));
            return Some(due);
        }
        let (store, batch) = (self.store.clone(), (load.clone(), unload.clone()));
        self.job = Some(Job {
            task: tokio::task::spawn_blocking(move || store.change(&batch.0, &batch.1)),
            load,
            unload,
        });
        None
    }
}
