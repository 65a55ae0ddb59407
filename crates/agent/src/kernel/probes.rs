//! Loads the programs of `probes.c`. Each is attached for as long as its [`Probe`] lives.

use anyhow::{Context, Result};
use aya::{
    Btf, Ebpf, EbpfLoader,
    maps::{Map, MapError},
    programs::BtfTracePoint,
};
use berth_api::recording::MARKER;
use berth_profile::seccomp::Machine;

const NAME: usize = 96;
/// The size of a `struct place`.
pub(super) const PLACE: usize = 3 * NAME;

/// The maps that take megabytes of the kernel's memory. A probe gets only those that it uses at their full size.
const LARGE_MAPS: [&str; 5] = ["containers", "exited", "tallies", "quotas", "returned"];

/// One copy of the programs, with maps of its own.
pub(super) struct Probe {
    loaded: Ebpf,
}

/// The kernel's types, which are large, and are needed only to attach programs.
pub(super) struct Types(Btf);

/// The fields of `settings` in `kernel.h`.
fn settings(machine: Machine) -> Vec<u32> {
    let call = |name| machine.number(name).unwrap_or_default();
    let is_x86 = u32::from(machine == Machine::X86_64);
    let (number_register, native, of_32_bits) = match machine {
        Machine::X86_64 => (15, [14, 13, 12, 7, 9, 8], [5, 11, 12, 13, 14, 4]),
        Machine::Aarch64 => (35, [0, 1, 2, 3, 4, 5], [0, 1, 2, 3, 4, 5]),
    };
    [
        &[
            MARKER,
            call("seccomp"),
            call("prctl"),
            is_x86,
            number_register,
        ][..],
        &[machine as u32],
        &native,
        &[machine.audit_value_of_32_bits()],
        &of_32_bits,
    ]
    .concat()
}

pub(super) fn machine() -> Result<Machine> {
    Machine::own().map_err(anyhow::Error::msg)
}

impl Probe {
    /// Creates the maps. No program runs yet.
    pub fn load(large_maps: &[&str]) -> Result<(Self, Types)> {
        let settings = settings(machine()?);
        let mut loader = EbpfLoader::new();
        for map in LARGE_MAPS.iter().filter(|map| !large_maps.contains(map)) {
            loader.map_max_entries(map, 1);
        }
        let loaded = loader
            .override_global("settings", settings.as_slice(), true)
            .load(aya::include_bytes_aligned!("probes.o"))?;
        // The loader has its own copy of the kernel's types.
        drop(loader);
        Ok((Self { loaded }, Types(Btf::from_sys_fs()?)))
    }

    /// Loads a probe of one program, which runs at a tracepoint.
    pub fn at_tracepoint(program: &str, tracepoint: &str, large_map: &str) -> Result<Self> {
        let start = || {
            let (mut probe, types) = Self::load(&[large_map])?;
            probe.attach(program, tracepoint, &types)?;
            anyhow::Ok(probe)
        };
        start().context(CANNOT_LOAD)
    }

    pub fn attach(&mut self, program: &str, tracepoint: &str, Types(types): &Types) -> Result<()> {
        let program = self
            .loaded
            .program_mut(program)
            .context("no such program")?;
        let program: &mut BtfTracePoint = program.try_into()?;
        program.load(tracepoint, types)?;
        program.attach()?;
        Ok(())
    }

    pub fn take_map<T: TryFrom<Map, Error = MapError>>(&mut self, name: &str) -> Result<T> {
        let map = self.loaded.take_map(name).context("no such map")?;
        Ok(map.try_into()?)
    }
}

pub(super) const CANNOT_LOAD: &str =
    "cannot load the BPF probe; it needs Linux 5.11 with BTF, and CAP_BPF and CAP_PERFMON";

/// The names in a C array of strings, each in `width` bytes, from the last to the first.
pub(super) fn names(array: &[u8], width: usize) -> Vec<String> {
    let texts = array.chunks(width).rev();
    let names = texts.filter_map(|text| text.split(|byte| *byte == 0).next());
    names
        .map(|name| String::from_utf8_lossy(name).into())
        .collect()
}

/// The end of a cgroup's path, from a `struct place`.
pub(super) fn cgroup_path(place: &[u8]) -> String {
    names(&place[..PLACE], NAME).join("/")
}
