//! The agent's side of `exits.c`.

use anyhow::Result;
use aya::maps::{HashMap, MapData};

use super::probes::{PLACE, Probe, cgroup_path};

/// Notes the cgroups of the last processes that ended.
pub(crate) struct Exits {
    exited: HashMap<MapData, u32, [u8; PLACE]>,
    _probe: Probe,
}

impl Exits {
    pub fn attach() -> Result<Self> {
        let mut probe = Probe::at_tracepoint("on_exit", "sched_process_exit", "exited")?;
        Ok(Self {
            exited: probe.take_map("exited")?,
            _probe: probe,
        })
    }

    pub fn cgroup(&self, pid: u32) -> Option<String> {
        let place = self.exited.get(&pid, 0).ok()?;
        Some(cgroup_path(&place))
    }
}
