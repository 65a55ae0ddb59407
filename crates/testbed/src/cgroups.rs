//! The cgroups that nodes see as their roots: `<parent>/<cluster>/<node>` in every hierarchy.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

const ROOT: &str = "/sys/fs/cgroup";

/// Where this machine lets clusters put their cgroups.
pub(crate) struct Cgroups {
    parents: Vec<PathBuf>,
    unified: bool,
}

impl Cgroups {
    pub(crate) fn discover() -> Result<Self> {
        // Version 2 hands controllers down only from a cgroup without processes, which rules out our own.
        if let Ok(enabled) = fs::read_to_string(Path::new(ROOT).join("cgroup.subtree_control")) {
            for controller in ["cpu", "memory", "pids"] {
                ensure!(
                    enabled.split_whitespace().any(|name| name == controller),
                    "nodes need the {controller} controller: run `echo +{controller} > {ROOT}/cgroup.subtree_control`"
                );
            }
            return Ok(Self {
                parents: vec![ROOT.into()],
                unified: true,
            });
        }
        let parents = own_v1(
            &fs::read_to_string("/proc/self/cgroup")?,
            &fs::read_to_string("/proc/self/mountinfo")?,
        );
        ensure!(
            !parents.is_empty(),
            "nodes need cgroups, but none are mounted at {ROOT}"
        );
        Ok(Self {
            parents,
            unified: false,
        })
    }

    pub(crate) fn parents(&self) -> &[PathBuf] {
        &self.parents
    }

    /// Creates a node's cgroups, ready to take processes.
    pub(crate) fn create(&self, cluster: &str, node: &str) -> Result<Vec<PathBuf>> {
        let create = |parent: &Path| -> io::Result<PathBuf> {
            let (cluster, node) = (parent.join(cluster), parent.join(cluster).join(node));
            fs::create_dir_all(&node)?;
            if self.unified {
                for controller in
                    fs::read_to_string(cluster.join("cgroup.controllers"))?.split_whitespace()
                {
                    fs::write(
                        cluster.join("cgroup.subtree_control"),
                        format!("+{controller}"),
                    )?;
                }
            } else if parent.join("cpuset.cpus").exists() {
                // A new version 1 cpuset is empty and refuses processes.
                for file in ["cpuset.cpus", "cpuset.mems"] {
                    let value = fs::read(parent.join(file))?;
                    fs::write(cluster.join(file), &value)?;
                    fs::write(node.join(file), &value)?;
                }
            }
            Ok(node)
        };
        let groups = self.parents.iter();
        groups
            .map(|parent| {
                create(parent)
                    .with_context(|| format!("cannot create a cgroup in {}", parent.display()))
            })
            .collect()
    }
}

/// Removes a cgroup and those below it. Fails while any of them has a process.
pub(crate) fn remove(group: &Path) -> io::Result<()> {
    let entries = match fs::read_dir(group) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        entries => entries?,
    };
    for entry in entries {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove(&entry.path())?;
        }
    }
    fs::remove_dir(group)
}

/// The folder of this process's cgroup in each mounted version 1 hierarchy. Staying below it keeps its limits in force.
fn own_v1(membership: &str, mountinfo: &str) -> Vec<PathBuf> {
    let folder = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let controller = controllers.split(',').next()?;
        mountinfo.lines().find_map(|mount| {
            let (fields, options) = mount.split_once(" - cgroup ")?;
            options
                .split([' ', ','])
                .find(|option| *option == controller)?;
            let mut fields = fields.split(' ').skip(3);
            let (root, mount_point) = (fields.next()?, fields.next()?);
            Some(Path::new(mount_point).join(Path::new(path).strip_prefix(root).ok()?))
        })
    };
    membership.lines().filter_map(folder).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_folders_follow_the_mounts() {
        let membership = "3:pids:/\n2:cpu,cpuacct:/jobs/a\n1:memory:/box/b\n0::/\n";
        let mountinfo = "30 25 0:26 / /cg/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n\
                         31 25 0:27 /box /cg/memory rw - cgroup cgroup rw,memory\n\
                         32 25 0:28 / /cg/unified rw - cgroup2 cgroup2 rw\n";
        assert_eq!(
            own_v1(membership, mountinfo),
            ["/cg/cpu,cpuacct/jobs/a", "/cg/memory/b"].map(PathBuf::from)
        );
    }
}
