//! What changes between two rendered profiles.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    enosys,
    libseccomp::Diagrams,
    loaded::{Loaded, Rules, Table},
    ways::{MULTIPLEXERS, Multiplexer},
    words,
};

/// What changes between two rendered profiles, a line each. There is none only if libseccomp's programs for them, and
/// what runc adds to those, surely behave alike.
pub fn diff(old: &str, new: &str) -> Vec<String> {
    let [Ok(old), Ok(new)] = [old, new].map(Loaded::read) else {
        return vec!["(unreadable)".into()];
    };
    let mut lines = Vec::new();
    for ((what, was), (_, is)) in settings(&old).into_iter().zip(settings(&new)) {
        if was != is {
            lines.push(format!("({what}): was {was}; is {is}"));
        }
    }
    lines.extend(changed_syscalls(&old, &new));

    // Last, since it follows from the lines above.
    let [was, is] = [&old, &new].map(|file| words::outcome(file.default));
    if let Some(calls) = enosys::lost(&old, &new) {
        lines.push(format!("(under runc) {calls}: was ENOSYS; is {is}"));
    }
    if let Some(calls) = enosys::lost(&new, &old) {
        lines.push(format!("(under runc) {calls}: was {was}; is ENOSYS"));
    }
    if lines.is_empty() {
        let names = enosys::may_move(&old, &new);
        if !names.is_empty() {
            lines.push(format!(
                "(under runc): only one profile names {}, which may change the calls that get ENOSYS",
                words::some_of(&names)
            ));
        }
    }
    lines
}

fn settings(file: &Loaded) -> [(&'static str, String); 5] {
    fn list(items: &[impl ToString]) -> String {
        let words: BTreeSet<String> = items.iter().map(ToString::to_string).collect();
        if words.is_empty() {
            return "none".into();
        }
        Vec::from_iter(words).join(" ")
    }
    let spec = &file.spec;
    let path = spec.listener_path.as_deref().map(words::name);
    let metadata = (spec.listener_metadata.as_ref()).map(|text| format!("{text:?}"));
    [
        ("any other syscall", words::outcome(file.default)),
        ("architectures", list(&spec.architectures)),
        ("flags", list(&spec.flags)),
        ("listener", list(path.as_slice())),
        ("listener metadata", list(metadata.as_slice())),
    ]
}

fn changed_syscalls(old: &Loaded, new: &Loaded) -> Vec<String> {
    // An architecture that only one has is a line of its own.
    let mut tables = old.tables.clone();
    tables.retain(|table| new.tables.contains(table));
    let mut diagrams = Diagrams::new();
    let mut change = |syscall: &str| {
        Table::distinct_for(syscall, &tables)
            .into_iter()
            .find_map(|table| {
                let [was, is] = [old, new].map(|file| file.rules(syscall, table));
                (!was.act_like(is, &mut diagrams)).then(|| line(syscall, table, was, is))
            })
    };

    let mut lines = BTreeMap::new();
    let names = old.names_of_both(new);
    for syscall in names.iter().filter(|name| !Multiplexer::is_one(name)) {
        lines.extend(change(syscall).map(|line| (*syscall, line)));
    }
    for multiplexer in &MULTIPLEXERS {
        let syscall = multiplexer.syscall;
        let [was, is] = [old, new].map(|file| file.given(syscall, Table::NATIVE));
        let is_explained =
            old.default != new.default || multiplexer.calls().any(|call| lines.contains_key(call));
        if was != is || !is_explained {
            lines.extend(change(syscall).map(|line| (syscall, line)));
        }
    }
    lines.into_values().collect()
}

fn line(syscall: &str, table: Table, old: Rules, new: Rules) -> String {
    let cases = |rules: Rules| -> Vec<String> { rules.cases.iter().map(words::case).collect() };
    let (mut was, mut is) = (cases(old), cases(new));
    let [was_sorted, is_sorted] = [&was, &is].map(|cases| BTreeSet::from_iter(cases.clone()));
    let mut remark = "";
    if was_sorted == is_sorted && old.otherwise == new.otherwise {
        remark = " (the order of these rules may matter to libseccomp)";
    } else {
        (was, is) = (Vec::from_iter(was_sorted), Vec::from_iter(is_sorted));
    }
    was.push(words::outcome(old.otherwise));
    is.push(words::outcome(new.otherwise));

    let is_as_written = table == Table::NATIVE || Multiplexer::is_one(syscall);
    let place = if is_as_written { "" } else { " (32-bit)" };
    let (name, was, is) = (
        words::name(syscall),
        was.join(", else "),
        is.join(", else "),
    );
    format!("{name}{place}: was {was}; is {is}{remark}")
}
