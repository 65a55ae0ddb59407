//! What the kernel tells about processes: probes in BPF, and the audit records.

pub(crate) mod audit;
mod exits;
mod probes;
mod syscalls;
mod verdicts;

pub(crate) use exits::Exits;
pub use syscalls::Syscalls;
pub(crate) use verdicts::{Tally, Verdicts};

/// The container that a process is in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub pod_uid: String,
    pub container_id: String,
}

impl Place {
    /// Reads a cgroup's path, as any runtime and cgroup driver makes it.
    pub fn of(path: &str) -> Option<Self> {
        let words = || path.split(['/', '\n', ':', '.']);
        let is_id =
            |word: &&str| word.len() == 64 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        let container_id = words()
            .filter_map(|word| word.rsplit('-').next())
            .rfind(is_id)?
            .into();
        let uid = words()
            .filter_map(|word| Some(word.rsplit_once("pod")?.1))
            .rfind(|uid| uid.len() == 36);
        Some(Self {
            container_id,
            pod_uid: uid.unwrap_or_default().replace('_', "-"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_layout_of_cgroups_names_the_container_and_the_pod() {
        let (uid, id) = ("01f2338b-a7c5-4923-8b4b-505fbf4e405d", "c0".repeat(32));
        let slice = format!("kubepods-burstable-pod{}.slice", uid.replace('-', "_"));
        for path in [
            format!("5:pids:/kubepods/besteffort/pod{uid}/{id}\n0::/\n"),
            format!("0::/../../{slice}/cri-containerd-{id}.scope\n"),
            format!("{slice}/crio-{id}.scope/container"),
        ] {
            assert_eq!(
                Place::of(&path),
                Some(Place {
                    pod_uid: uid.into(),
                    container_id: id.clone()
                }),
                "{path}"
            );
        }
        assert_eq!(Place::of("0::/system.slice/sshd.service\n"), None);
    }
}
