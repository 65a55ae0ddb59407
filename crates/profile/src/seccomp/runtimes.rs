//! What some runtimes cannot load. What none can load is refused by [`render`](super::render).
//!
//! containerd and CRI-O only decode the file and pass it on, so the limits are those of runc and crun.

use berth_api::seccomp::{Architecture, Flag, SeccompProfileSpec};

use super::{
    libseccomp::Why,
    loaded::{Loaded, Table, tree_of},
    names,
    ways::MULTIPLEXERS,
};
use crate::message::Quoted;

/// A message for each thing that keeps a runtime from loading the file. `own` is the spec as written.
pub(super) fn cannot_load(file: &Loaded, own: &SeccompProfileSpec) -> Vec<String> {
    let mut messages = Vec::new();
    if !own.flags.is_empty() {
        messages.push(
            "spec.flags: runc before 1.2 refuses a profile that has flags; remove them, or update such nodes".into(),
        );
    }
    // Rendering warns of this flag if there is no listener.
    if file.spec.listener_path.is_some()
        && let Some(index) = (own.flags.iter()).position(|flag| *flag == Flag::WaitKillableRecv)
    {
        messages.push(format!(
            "spec.flags[{index}]: runc up to 1.3 refuses {}; remove it, or use crun",
            own.flags[index]
        ));
    }
    if let Some(index) = (own.architectures.iter()).position(|one| *one == Architecture::Riscv64) {
        messages.push(format!(
            "spec.architectures[{index}]: runc 1.1.5 does not know {}, and refuses the profile; remove it",
            own.architectures[index]
        ));
    }
    messages.extend(doubtful_rules(file));
    messages
}

/// Rendering lets these pass, because libseccomp may have dropped one of the two rules by then.
fn doubtful_rules(file: &Loaded) -> Vec<String> {
    let tables = Table::all_of(file.spec.architectures.iter().copied());
    let mut syscalls: Vec<&str> = file
        .named
        .keys()
        .filter_map(|it| names::known(it))
        .collect();
    syscalls.extend(MULTIPLEXERS.iter().map(|multiplexer| multiplexer.syscall));
    syscalls.sort_unstable();
    syscalls.dedup();

    let mut messages = Vec::new();
    for syscall in syscalls {
        let refusal = |table: Table| tree_of(file.given(syscall, table), table.width).refusal;
        let mut tables = Table::distinct_for(syscall, &tables).into_iter();
        let trouble = match tables.find_map(refusal).map(|refusal| refusal.why) {
            None => continue,
            Some(Why::Conflict) => "refuse",
            Some(Why::Loop) => "never finish compiling",
        };
        messages.push(format!(
            "spec.syscalls: runc and crun may {trouble} the rules for {}, whose args overlap; make them exclude each \
             other, or try the profile on one pod first",
            Quoted(syscall)
        ));
    }
    messages
}
