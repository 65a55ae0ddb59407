//! Loads the programs of `probes.c`. Each is attached for as long as its value lives.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use aya::{
    Btf, Ebpf, EbpfLoader,
    maps::{Array, HashMap, MapData},
    programs::BtfTracePoint,
};
use berth_api::recording::MARKER;
use berth_profile::seccomp::Machine;

const NAME: usize = 96;
const PLACE: usize = 3 * NAME;
const CALLED: usize = PLACE + 8;

type Containers = HashMap<MapData, u64, [u8; CALLED + Machine::SYSCALLS as usize]>;

fn attach(program: &str, tracepoint: &str) -> Result<Ebpf> {
    let machine = Machine::own().map_err(anyhow::Error::msg)?;
    let number = |name| machine.number(name).unwrap_or_default();
    let [first, third] = if machine == Machine::X86_64 {
        [14, 12]
    } else {
        [0, 2]
    };
    let settings = [MARKER, number("seccomp"), number("prctl"), first, third];
    let load = || {
        let mut loader = EbpfLoader::new();
        let mut loaded = loader
            .override_global("settings", &settings, true)
            .load(aya::include_bytes_aligned!("probes.o"))?;
        // The loader has a copy of the kernel's types, which is large.
        drop(loader);
        let program: &mut BtfTracePoint = loaded
            .program_mut(program)
            .context("no such program")?
            .try_into()?;
        program.load(tracepoint, &Btf::from_sys_fs()?)?;
        program.attach()?;
        anyhow::Ok(loaded)
    };
    load().context(
        "cannot load the BPF probe; it needs Linux 5.11 with BTF, and CAP_BPF and CAP_PERFMON",
    )
}

/// The end of a cgroup's path, from the names that the kernel has noted.
fn path(place: &[u8]) -> String {
    let names = place[..PLACE]
        .chunks(NAME)
        .rev()
        .filter_map(|name| name.split(|byte| *byte == 0).next());
    names
        .map(String::from_utf8_lossy)
        .collect::<Vec<_>>()
        .join("/")
}

/// Notes the syscalls in each cgroup in which the marked seccomp filter is loaded.
pub struct Syscalls {
    containers: Containers,
    lost: Array<MapData, u64>,
    _attached: Ebpf,
}

impl Syscalls {
    /// Starts noting.
    pub fn attach() -> Result<Self> {
        let mut loaded = attach("on_syscall", "sys_enter")?;
        let mut map = |name| loaded.take_map(name).context("no such map");
        Ok(Self {
            containers: map("containers")?.try_into()?,
            lost: map("lost")?.try_into()?,
            _attached: loaded,
        })
    }

    /// The id of each cgroup, the end of its path, and its syscalls so far.
    pub fn read(&self) -> Vec<(u64, String, BTreeSet<String>)> {
        let names = |called: &[u8]| {
            let numbers = (0..).zip(called).filter(|(_, called)| **called != 0);
            numbers
                .filter_map(|(number, _)| Some(Machine::own().ok()?.access(number)))
                .collect()
        };
        self.containers
            .iter()
            .flatten()
            .map(|(id, entry)| (id, path(&entry), names(&entry[CALLED..])))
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

/// Notes the cgroups of the last processes that ended.
pub(crate) struct Exits {
    exited: HashMap<MapData, u32, [u8; PLACE]>,
    _attached: Ebpf,
}

impl Exits {
    pub fn attach() -> Result<Self> {
        let mut loaded = attach("on_exit", "sched_process_exit")?;
        Ok(Self {
            exited: loaded
                .take_map("exited")
                .context("no such map")?
                .try_into()?,
            _attached: loaded,
        })
    }

    pub fn cgroup(&self, pid: u32) -> Option<String> {
        self.exited.get(&pid, 0).ok().map(|place| path(&place))
    }
}
