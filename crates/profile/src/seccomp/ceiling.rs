//! Whether one filter allows more than another.

use std::collections::BTreeSet;

use berth_api::seccomp::{Action, Flag};

use super::{
    Filter,
    filter::Decision,
    rule::is_open,
    space::{Found, Search, Space, Truth, Width},
    ways::Multiplexer,
};
use crate::message::Quoted;

impl Filter {
    /// The first thing that this filter allows and the ceiling does not, with the field and the fix.
    ///
    /// Argument filters that are too intricate to compare count as more.
    pub fn exceeds(&self, ceiling: &Self) -> Option<String> {
        self.setting_beyond(ceiling)
            .or_else(|| self.syscall_beyond(ceiling))
    }

    fn setting_beyond(&self, ceiling: &Self) -> Option<String> {
        let default = self.default.otherwise;
        if goes_beyond(default, ceiling.default.otherwise) {
            return Some(format!(
                "spec.defaultAction: {default} lets through syscalls that the ceiling does not; use SCMP_ACT_ERRNO"
            ));
        }
        if let Some(architecture) = self.architectures.difference(&ceiling.architectures).next() {
            return Some(format!(
                "spec.architectures: the ceiling allows no calls of {architecture}; list the architectures without it"
            ));
        }
        if self.listener.is_some() && self.listener != ceiling.listener {
            return Some(
                "spec.listenerPath: a listener can let calls through, and the ceiling does not have this one with this \
                 metadata; remove the field, and the rules with SCMP_ACT_NOTIFY"
                    .into(),
            );
        }
        let weakening = Flag::SpecAllow;
        if self.flags.contains(&weakening) && !ceiling.flags.contains(&weakening) {
            return Some(format!(
                "spec.flags: {weakening} turns off a defence against speculative execution, and the ceiling does not \
                 have it; remove the flag"
            ));
        }
        None
    }

    fn syscall_beyond(&self, ceiling: &Self) -> Option<String> {
        let named = self.by_syscall.keys().chain(ceiling.by_syscall.keys());
        // Multiplexers come last, because the rule that opens one is mostly a better thing to point at.
        let named: BTreeSet<(bool, &String)> = named
            .map(|syscall| (Multiplexer::is_one(syscall), syscall))
            .collect();
        let mut search = Search::new();
        for (_, syscall) in named {
            let (own, limit) = (self.decision(syscall), ceiling.decision(syscall));
            if own == limit {
                continue;
            }
            for width in self.widths(syscall) {
                match calls_beyond(own, limit, width, &mut search) {
                    Found::Nothing => {}
                    Found::Calls(space) => return Some(describe(syscall, limit, width, &space)),
                    Found::Unknown => {
                        return Some(format!(
                            "spec.syscalls: the args for {} are too intricate to compare with the ceiling; use fewer \
                             conditions, or the ceiling's own",
                            Quoted(syscall)
                        ));
                    }
                }
            }
        }
        None
    }
}

/// A ceiling that hands a call to a tracer or a listener permits only the same.
fn goes_beyond(action: Action, limit: Action) -> bool {
    is_open(action) && action != limit && !matches!(limit, Action::Allow | Action::Log)
}

fn calls_beyond(own: &Decision, limit: &Decision, width: Width, search: &mut Search) -> Found {
    let rules = own.size() + limit.size();
    let actions: BTreeSet<Action> = own.actions().filter(|action| is_open(*action)).collect();
    for action in actions {
        let found = search.find(rules, |space| {
            Truth::all([
                limit.may_get(|limit| goes_beyond(action, limit), width, space),
                own.may_get(|own| own == action, width, space),
            ])
        });
        if found != Found::Nothing {
            return found;
        }
    }
    Found::Nothing
}

fn describe(syscall: &str, limit: &Decision, width: Width, example: &Space) -> String {
    let name = Quoted(syscall);
    if Multiplexer::is_one(syscall) {
        return format!(
            "spec.syscalls: 32-bit programs get calls through {name} that the ceiling does not allow; add {name} to \
             spec.block"
        );
    }
    if limit.cases.is_empty() {
        return format!(
            "spec.syscalls: it allows {name}, and the ceiling does not; remove the syscall, or add it to spec.block"
        );
    }
    let decided = (0..example.bits.len()).filter(|index| example.decided[*index] != 0);
    let values: Vec<String> = decided
        .map(|index| format!("argument {index} is {:#x}", example.bits[index]))
        .collect();
    let condition = if values.is_empty() {
        String::new()
    } else {
        format!(" when {}", values.join(" and "))
    };
    let programs = match width {
        Width::Bits32 => " to 32-bit programs",
        Width::Bits64 => "",
    };
    format!(
        "spec.syscalls: it allows {name}{programs}{condition}, and the ceiling does not; narrow it with args, or build on \
         the ceiling with spec.baseProfileName"
    )
}
