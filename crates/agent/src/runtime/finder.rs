//! Finds the node's copies of runc and crun, and reads which words of a profile they know. None of them is run.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, ErrorKind, Read},
    path::PathBuf,
};

use berth_api::seccomp::Flag;
use cap_std::{
    ambient_authority,
    fs::{Dir, MetadataExt},
};
use memchr::memmem;

use super::judge::{Demand, Program, Runtime};

const KERNEL_ACTIONS: &str = "/proc/sys/kernel/seccomp/actions_avail";
/// Where programs are under `/usr`, and the folder itself in case it is another.
const FOLDERS: [&str; 6] = [
    "local/sbin/",
    "local/bin/",
    "sbin/",
    "bin/",
    "libexec/crio/",
    "",
];

/// Every runtime has this word. A script that wraps one does not.
const ANY_RUNTIME: &str = "SCMP_ACT_";
/// What runc said to any flag before 1.2.
const NO_FLAGS: &str = "seccomp flags are not yet supported";
const WAIT_KILLABLE: &str = "SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV";
/// runc has its own table of architectures. crun asks libseccomp.
const RISCV64: &str = "SCMP_ARCH_RISCV64";
const WORDS: [&str; 4] = [ANY_RUNTIME, NO_FLAGS, WAIT_KILLABLE, RISCV64];

const CHUNK_BYTES: usize = 64 << 10;
/// More than the longest word.
const OVERLAP_BYTES: usize = 64;

/// The inode, the size and the time of a file, which tell when it was replaced.
type Stamp = (u64, u64, i64);

#[derive(Default)]
pub(crate) struct Finder {
    /// Where the node's `/usr` is mounted, or whichever folder has its runtime.
    root: Option<PathBuf>,
    read: BTreeMap<String, (Stamp, Option<Vec<Demand>>)>,
}

impl Finder {
    pub fn new(root: Option<PathBuf>) -> Self {
        Self {
            root,
            read: BTreeMap::new(),
        }
    }

    /// What is known now. A program is read again only once it has been replaced.
    pub fn look(&mut self, is_recent: bool) -> Runtime {
        Runtime {
            kernel_actions: fs::read_to_string(KERNEL_ACTIONS).ok(),
            programs: self.programs(),
            is_recent,
        }
    }

    fn programs(&mut self) -> Option<Vec<Program>> {
        // A link to an absolute path would lead into the agent's own image. This follows none.
        let Ok(root) = Dir::open_ambient_dir(self.root.as_ref()?, ambient_authority()) else {
            return Some(Vec::new());
        };
        let mut programs = Vec::new();
        for folder in FOLDERS {
            for name in ["runc", "crun"] {
                let path = format!("{folder}{name}");
                let refuses = match self.refusals(&root, &path) {
                    Err(error) if error.kind() == ErrorKind::NotFound => continue,
                    read => read.ok().flatten(),
                };
                programs.push(Program { path, refuses });
            }
        }
        Some(programs)
    }

    fn refusals(&mut self, root: &Dir, path: &str) -> io::Result<Option<Vec<Demand>>> {
        let found = root.metadata(path)?;
        if !found.is_file() {
            return Ok(None);
        }
        let stamp = (found.ino(), found.len(), found.ctime());
        if let Some((earlier, refuses)) = self.read.get(path)
            && *earlier == stamp
        {
            return Ok(refuses.clone());
        }
        let refuses = refused_by(path, &words_in(root.open(path)?)?);
        self.read.insert(path.into(), (stamp, refuses.clone()));
        Ok(refuses)
    }
}

fn refused_by(path: &str, words: &[&str]) -> Option<Vec<Demand>> {
    if !words.contains(&ANY_RUNTIME) {
        return None;
    }
    let mut refused = Vec::new();
    if words.contains(&NO_FLAGS) {
        refused.extend([Flag::Tsync, Flag::Log, Flag::SpecAllow].map(Demand::Flag));
    }
    if words.contains(&NO_FLAGS) || !words.contains(&WAIT_KILLABLE) {
        refused.push(Demand::Flag(Flag::WaitKillableRecv));
    }
    if path.ends_with("runc") && !words.contains(&RISCV64) {
        refused.push(Demand::Riscv64);
    }
    Some(refused)
}

/// Those of [`WORDS`] that a program has. It holds only a small part of it at a time.
fn words_in(mut program: impl Read) -> io::Result<Vec<&'static str>> {
    let (mut found, mut window) = (Vec::new(), Vec::new());
    while (program.by_ref().take(CHUNK_BYTES as u64)).read_to_end(&mut window)? > 0 {
        for word in WORDS {
            if !found.contains(&word) && memmem::find(&window, word.as_bytes()).is_some() {
                found.push(word);
            }
        }
        window.drain(..window.len().saturating_sub(OVERLAP_BYTES));
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_word_is_found_where_two_chunks_meet() {
        let program = [&vec![0; CHUNK_BYTES - 5], NO_FLAGS.as_bytes(), &[0; 9]].concat();
        assert_eq!(words_in(&program[..]).unwrap(), [NO_FLAGS]);
    }

    #[test]
    fn an_upgrade_is_noticed_and_a_script_or_a_link_outwards_tells_nothing() {
        let root = tempfile::tempdir().unwrap();
        let (bin, mut finder) = (
            root.path().join("bin"),
            Finder::new(Some(root.path().into())),
        );
        let mut refusals = || -> Vec<Option<usize>> {
            let programs = finder.look(false).programs.unwrap().into_iter();
            programs.map(|one| Some(one.refuses?.len())).collect()
        };
        assert_eq!(refusals(), []);
        fs::create_dir(&bin).unwrap();
        fs::write(bin.join("runc"), [ANY_RUNTIME, NO_FLAGS].concat()).unwrap();
        assert_eq!(refusals(), [Some(5)]);
        fs::write(bin.join("runc"), [ANY_RUNTIME, RISCV64].concat()).unwrap();
        assert_eq!(refusals(), [Some(1)]);

        fs::write(bin.join("runc"), "#!/bin/sh").unwrap();
        symlink("/bin/sh", bin.join("crun")).unwrap();
        assert_eq!(refusals(), [None, None]);
    }
}
