//! The agent's side of `syscalls.c`, the recorder.

use std::collections::BTreeSet;

use anyhow::Result;
use aya::maps::{Array, HashMap, MapData};
use berth_profile::seccomp::{Convention, Machine};

use super::probes::{PLACE, Probe, cgroup_path, machine};

const TABLE: usize = 576;
/// Where `called` begins in a `struct container`.
const CALLED: usize = PLACE + 8;

/// Notes the syscalls in each cgroup in which the marked seccomp filter is loaded.
pub struct Syscalls {
    machine: Machine,
    containers: HashMap<MapData, u64, [u8; CALLED + 3 * TABLE]>,
    lost: Array<MapData, u64>,
    _probe: Probe,
}

/// The names of the calls that are marked in the three tables.
fn accesses(machine: Machine, called: &[u8]) -> BTreeSet<String> {
    let tables = match machine {
        Machine::X86_64 => [
            (Convention::Native(machine), 0),
            (Convention::X86, 0),
            (Convention::X32, Convention::X32_BIT),
        ],
        Machine::Aarch64 => [
            (Convention::Native(machine), 0),
            (Convention::Arm, 0),
            (Convention::Arm, Convention::ARM_PRIVATE),
        ],
    };
    let mut accesses = BTreeSet::new();
    for ((convention, first), marks) in tables.into_iter().zip(called.chunks(TABLE)) {
        let marked = (first..).zip(marks).filter(|(_, mark)| **mark != 0);
        accesses.extend(marked.map(|(number, _)| convention.access(number)));
    }
    accesses
}

impl Syscalls {
    /// Starts noting.
    pub fn attach() -> Result<Self> {
        let mut probe = Probe::at_tracepoint("on_syscall", "sys_enter", "containers")?;
        Ok(Self {
            machine: machine()?,
            containers: probe.take_map("containers")?,
            lost: probe.take_map("lost")?,
            _probe: probe,
        })
    }

    /// The id of each cgroup, the end of its path, and its syscalls so far.
    pub fn read(&self) -> Vec<(u64, String, BTreeSet<String>)> {
        let entries = self.containers.iter().flatten();
        entries
            .map(|(id, entry)| {
                (
                    id,
                    cgroup_path(&entry),
                    accesses(self.machine, &entry[CALLED..]),
                )
            })
            .collect()
    }

    pub(crate) fn forget(&mut self, id: u64) {
        self.containers.remove(&id).ok();
    }

    /// How many cgroups there was no room for.
    pub(crate) fn lost(&self) -> u64 {
        self.lost.get(&0, 0).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_table_has_its_own_names() {
        let mut called = [0; 3 * TABLE];
        for table in 0..3 {
            called[table * TABLE + 1] = 1;
        }
        let names = |machine| Vec::from_iter(accesses(machine, &called));
        assert_eq!(names(Machine::X86_64), ["write", "x32/write", "x86/exit"]);
        assert_eq!(
            names(Machine::Aarch64),
            ["arm/breakpoint", "arm/exit", "io_destroy"]
        );
    }
}
