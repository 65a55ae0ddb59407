//! Finding the directory in which this node's kubelet looks for profiles.
//!
//! The agent sees only the `seccomp` folder of each candidate, since the rest of a kubelet directory holds every pod's
//! secrets. But the kubelet mounts files from `<its directory>/pods/<pod UID>/` into every container, and the mount
//! table shows where each mount comes from. That tells the right candidate from a wrong one.

use std::{path::PathBuf, str::FromStr};

use berth_api::{NodeError, ProfileFile, names};

use crate::Options;

/// A directory that a kubelet may use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KubeletDir {
    /// Its path on the node.
    pub on_host: String,
    /// Where the agent finds its `seccomp` folder.
    pub seccomp: PathBuf,
}

impl KubeletDir {
    pub(crate) fn folder_on_host(&self) -> String {
        format!("{}/seccomp/{}", self.on_host, ProfileFile::FOLDER)
    }
}

/// Reads `DIR`, or `DIR=MOUNT` if `DIR/seccomp` is mounted at `MOUNT`.
impl FromStr for KubeletDir {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (dir, mount) = text
            .rsplit_once('=')
            .map_or((text, None), |(dir, mount)| (dir, Some(mount)));
        let on_host = dir.trim_end_matches('/');
        if !on_host.starts_with('/') {
            return Err("give an absolute path, such as /var/lib/kubelet".into());
        }
        Ok(Self {
            on_host: on_host.into(),
            seccomp: mount
                .map_or_else(|| format!("{on_host}/seccomp"), Into::into)
                .into(),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Evidence {
    Right,
    Wrong,
    None,
}

pub(crate) struct Locator {
    candidates: Vec<(KubeletDir, Evidence)>,
    /// The kubelet's directory, relative to the file system that holds it.
    actual: String,
}

/// Where a mount comes from and where it is.
struct Mount<'a> {
    device: &'a str,
    source: &'a str,
    target: &'a str,
}

impl Locator {
    pub fn new(options: &Options) -> Self {
        let table = options
            .pod_uid
            .as_ref()
            .and_then(|_| std::fs::read_to_string("/proc/self/mountinfo").ok());
        Self::from_table(
            &options.kubelet_dirs,
            options.pod_uid.as_deref().unwrap_or_default(),
            &table.unwrap_or_default(),
        )
    }

    fn from_table(dirs: &[KubeletDir], pod_uid: &str, table: &str) -> Self {
        let parse = |line| {
            let mut fields = str::split(line, ' ').skip(2);
            Some(Mount {
                device: fields.next()?,
                source: fields.next()?,
                target: fields.next()?,
            })
        };
        let mounts: Vec<Mount<'_>> = table.lines().filter_map(parse).collect();
        let marker = format!("/pods/{pod_uid}/");
        let actual = mounts
            .iter()
            .find_map(|mount| Some((mount.device, mount.source.rsplit_once(&marker)?.0)));
        let weigh = |dir: &KubeletDir| {
            let mount = mounts
                .iter()
                .rfind(|mount| dir.seccomp.as_os_str() == mount.target);
            // A `seccomp` folder that is a file system of its own, or a link to elsewhere, proves nothing.
            match (
                mount
                    .and_then(|mount| Some((mount.device, mount.source.strip_suffix("/seccomp")?))),
                actual,
            ) {
                (Some(parent), Some(actual)) if parent == actual => Evidence::Right,
                (Some(_), Some(_)) => Evidence::Wrong,
                _ => Evidence::None,
            }
        };
        let candidates = dirs.iter().map(|dir| (dir.clone(), weigh(dir))).collect();
        Self {
            candidates,
            actual: actual.map(|(_, path)| path.into()).unwrap_or_default(),
        }
    }

    /// The directory that the evidence or else the node's label points to, or else the first that may be right.
    pub fn choose(&self, label: Option<&str>) -> Result<KubeletDir, NodeError> {
        let labelled = |dir: &KubeletDir| {
            label.is_none_or(|label| dir.on_host[1..].replace('/', "-") == label)
        };
        let proved = self
            .candidates
            .iter()
            .find(|(_, evidence)| *evidence == Evidence::Right);
        let possible = || {
            self.candidates
                .iter()
                .find(|(dir, evidence)| *evidence == Evidence::None && labelled(dir))
        };
        proved.or_else(possible).map(|(dir, _)| dir.clone()).ok_or_else(|| {
            let tried: Vec<&str> = self.candidates.iter().map(|(dir, _)| dir.on_host.as_str()).collect();
            let hint = match (self.actual.as_str(), label) {
                ("", Some(label)) => format!("; the label {} says {label}", names::KUBELET_DIR_LABEL),
                ("", None) => String::new(),
                (actual, _) => format!("; it ends in {actual}"),
            };
            let message = format!(
                "the kubelet's directory is not {}{hint}. Add it to the chart value kubelet.dirs",
                tried.join(" or ")
            );
            NodeError { profile: None, reason: "WrongKubeletDirectory".into(), message }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(
        kubelet: &str,
        first: &str,
        second: &str,
        label: Option<&str>,
    ) -> Result<String, String> {
        let dirs = [
            "/var/lib/kubelet=/k/0".parse().unwrap(),
            "/mnt/data/kubelet/=/k/1".parse().unwrap(),
        ];
        let table = format!(
            "1 0 {kubelet}/pods/UID/etc-hosts /etc/hosts rw\n2 0 {first} /k/0 rw\n3 0 {second} /k/1 rw"
        );
        Locator::from_table(&dirs, "UID", &table)
            .choose(label)
            .map(|dir| dir.on_host)
            .map_err(|error| error.message)
    }

    #[test]
    fn the_mount_table_picks_the_directory() {
        let (first, second) = ("8:1 /var/lib/kubelet/seccomp", "8:2 /kubelet/seccomp");
        assert_eq!(
            choose("8:1 /var/lib/kubelet", first, second, None).unwrap(),
            "/var/lib/kubelet"
        );
        assert_eq!(
            choose("8:2 /kubelet", first, second, None).unwrap(),
            "/mnt/data/kubelet"
        );
        assert_eq!(
            choose("8:3 ", "8:3 /seccomp", second, None).unwrap(),
            "/var/lib/kubelet",
            "on a disk of its own"
        );
        assert_eq!(
            choose("8:1 /opt/k", first, second, None).unwrap_err(),
            "the kubelet's directory is not /var/lib/kubelet or /mnt/data/kubelet; it ends in /opt/k. Add it to the \
             chart value kubelet.dirs"
        );
    }

    #[test]
    fn without_evidence_the_label_or_the_default_decides() {
        let choose = |label| choose("8:1 ", "0:1 /", "0:2 /", label);
        assert_eq!(choose(None).unwrap(), "/var/lib/kubelet");
        assert_eq!(
            choose(Some("mnt-data-kubelet")).unwrap(),
            "/mnt/data/kubelet"
        );
        assert!(
            choose(Some("opt-k"))
                .unwrap_err()
                .contains("directory-location says opt-k")
        );
    }
}
