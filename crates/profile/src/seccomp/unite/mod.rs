//! One profile that allows exactly what any of several allows.
//!
//! Rules cannot simply be put together: libseccomp may refuse the mix, or compile it to something else. So for each
//! syscall some [candidates] are tried, and one is taken only if libseccomp's program for it is right.

mod candidates;
mod losses;
mod syscall;
mod write;

use std::collections::{BTreeMap, BTreeSet};

use berth_api::seccomp::{MAX_BLOCKS, MAX_RULES, Mode, SeccompProfileSpec, State};

use self::{syscall::Uniter, write::Draft};
use super::{
    Call, Filter,
    chain::Chain,
    libseccomp::Diagrams,
    loaded::{Loaded, Table},
    rule::Outcome,
    ways::{MULTIPLEXERS, Multiplexer},
};
use crate::{
    meaning::{Changed, Written},
    message::Quoted,
};

/// One of the profiles that are merged.
struct Input<'a> {
    name: &'a str,
    chain: Chain<'a>,
    file: Loaded,
}

/// A spec that stands alone and allows exactly what any of the inputs allows, or why there is none.
pub fn unite(name: &str, inputs: &[Written]) -> Result<Changed, String> {
    let mut read = Vec::new();
    for input in inputs {
        let chain = Chain::read(input)?;
        let (name, file) = (input.name, chain.load()?);
        read.push(Input { name, chain, file });
    }
    let inputs = read;
    let mut draft = settings(&inputs)?;
    add_rules(&mut draft, &inputs)?;

    let mut spec = draft.spec();
    if spec.syscalls.len() > MAX_RULES {
        return Err(format!(
            "spec.syscalls: the result would have {} rules, and the limit is {MAX_RULES}; use fewer rules with args",
            spec.syscalls.len()
        ));
    }
    let block_warnings = keep_blocks(name, &mut spec, &inputs)?;
    let rendered = Chain::alone(name, spec.clone()).render()?;
    let result = Loaded::read(&rendered.content)?;

    let mut warnings = rendered.warnings;
    warnings.extend(block_warnings);
    warnings.extend(losses::of(&inputs, &result));
    let spec = write::manifest(&spec)?;
    Ok(Changed { spec, warnings })
}

/// All of the result but its rules.
fn settings(inputs: &[Input]) -> Result<Draft, String> {
    let defaults = inputs.iter().map(|input| input.file.default);
    let default = defaults.reduce(Outcome::or_more_lenient);
    let default = default.ok_or("there is no profile to merge")?;
    let mut spec = SeccompProfileSpec {
        state: State::Enabled,
        disabled: None,
        mode: None,
        allow_fatal: false,
        base_profile_name: None,
        block: Vec::new(),
        default_action: default.action,
        default_errno_ret: write::errno(default),
        architectures: Vec::new(),
        listener_path: None,
        listener_metadata: None,
        syscalls: Vec::new(),
        flags: Vec::new(),
    };
    for Input { name, file, .. } in inputs {
        add_new(&mut spec.architectures, &file.spec.architectures);
        add_new(&mut spec.flags, &file.spec.flags);
        let listener = (&file.spec.listener_path, &file.spec.listener_metadata);
        if spec.listener_path.is_none() {
            spec.listener_path.clone_from(listener.0);
            spec.listener_metadata.clone_from(listener.1);
        } else if listener.0.is_some() && listener != (&spec.listener_path, &spec.listener_metadata)
        {
            return Err(format!(
                "profile {}: spec.listenerPath: a filter has one listener, and an earlier profile has another, or other \
                 metadata; make them the same",
                Quoted(name)
            ));
        }
    }
    Ok(Draft {
        settings: spec,
        default,
        cases: BTreeMap::new(),
        named_for_enosys: BTreeSet::new(),
    })
}

fn add_new<T: Copy + PartialEq>(list: &mut Vec<T>, items: &[T]) {
    for item in items {
        if !list.contains(item) {
            list.push(*item);
        }
    }
}

fn add_rules(draft: &mut Draft, inputs: &[Input]) -> Result<(), String> {
    let files: Vec<&Loaded> = inputs.iter().map(|input| &input.file).collect();
    let mut uniter = Uniter::new(&files, draft.default, Loaded::of(&draft.settings)?.tables);
    let names = files.iter().flat_map(|file| file.named.keys());
    let names: BTreeSet<&str> = names.map(String::as_str).collect();

    let multiplexes = uniter.tables.contains(&Table::X86);
    for syscall in &names {
        if !(multiplexes && Multiplexer::is_one(syscall)) {
            let cases = uniter.unite(syscall).ok_or_else(|| refusal(syscall))?;
            draft.cases.insert((*syscall).into(), cases);
        }
    }
    // Last, because libseccomp repeats the rules of the other syscalls for these.
    for multiplexer in MULTIPLEXERS.iter().filter(|_| multiplexes) {
        let syscall = multiplexer.syscall;
        let cases = uniter.unite_multiplexer(multiplexer, draft).ok_or_else(|| {
            format!(
                "spec.syscalls: on 32-bit x86 the rules of several calls hold for {syscall} too, and no rules that libseccomp \
                 compiles reliably allow exactly what the profiles allow of it; give {syscall} a rule without args in \
                 each profile, or remove SCMP_ARCH_X86"
            )
        })?;
        draft.cases.insert(syscall.into(), cases);
    }
    draft.keep_highest(&names)
}

fn refusal(syscall: &str) -> String {
    format!(
        "spec.syscalls: Berth finds no rules for {} that libseccomp compiles reliably and that allow exactly what the \
         profiles allow; give it the same rules in each, or allow it without args in one",
        Quoted(syscall)
    )
}

/// Lists in `spec.block` what an input blocks and the result still denies, so that its children are bound too.
fn keep_blocks(
    name: &str,
    spec: &mut SeccompProfileSpec,
    inputs: &[Input],
) -> Result<Vec<String>, String> {
    let blocked: BTreeSet<Call> = inputs.iter().flat_map(|it| it.chain.blocks()).collect();
    if blocked.is_empty() {
        return Ok(Vec::new());
    }
    let content = Chain::alone(name, spec.clone()).render()?.content;
    let (filter, unblocked) = (Filter::read(&content)?, Loaded::read(&content)?);
    let (reopened, held): (Vec<Call>, Vec<Call>) =
        blocked.into_iter().partition(|call| filter.allows(call));
    let reopens = |call: &Call| {
        format!(
            "the result allows {call}, because not every profile blocks it; to deny it, add it to spec.block"
        )
    };
    let mut warnings: Vec<String> = reopened.iter().map(reopens).collect();

    // A block cuts rules anew and closes a multiplexer whole, so it can take away more than the calls that it names.
    spec.block = held.iter().map(ToString::to_string).collect();
    let with_blocks = Chain::alone(name, spec.clone()).load();
    let is_harmless = with_blocks.is_ok_and(|file| allow_the_same(&file, &unblocked));
    if !is_harmless || spec.block.len() > MAX_BLOCKS {
        warnings.push(format!(
            "spec.block: the result denies {} by its rules, but does not list that, since it could take away more; a \
             profile that is built on the result can allow it again",
            std::mem::take(&mut spec.block).join(", ")
        ));
    }
    Ok(warnings)
}

fn allow_the_same(one: &Loaded, other: &Loaded) -> bool {
    let mut diagrams = Diagrams::new();
    let mut syscalls = one.names_of_both(other);
    syscalls.extend(MULTIPLEXERS.iter().map(|multiplexer| multiplexer.syscall));
    syscalls.into_iter().all(|syscall| {
        Table::distinct_for(syscall, &one.tables)
            .into_iter()
            .all(|table| {
                let [one, other] = [one, other].map(|file| file.rules(syscall, table));
                syscall::covers(one, other, &mut diagrams)
                    && syscall::covers(other, one, &mut diagrams)
            })
    })
}

impl Input<'_> {
    fn is_audited(&self) -> bool {
        self.chain.own().mode == Some(Mode::Audit)
    }

    fn is_disabled(&self) -> bool {
        let own = self.chain.own();
        own.state == State::Disabled || own.disabled == Some(true)
    }
}
