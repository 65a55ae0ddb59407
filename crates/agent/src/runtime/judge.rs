//! What a file demands of a node, and whether what is known of the node meets that.

use berth_api::seccomp::{Action, Architecture, Flag};
use serde::Deserialize;

/// Something in a file that not every node can load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Demand {
    Action(Action),
    Flag(Flag),
    /// The one architecture that some releases of runc know, and others do not.
    Riscv64,
}

impl Demand {
    /// Those of a file, or `None` if it is no seccomp profile.
    pub fn all_of(content: &[u8]) -> Option<Vec<Self>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct File {
            default_action: Action,
            #[serde(default)]
            architectures: Vec<Architecture>,
            #[serde(default)]
            flags: Vec<Flag>,
            #[serde(default)]
            syscalls: Vec<Rule>,
        }
        #[derive(Deserialize)]
        struct Rule {
            action: Action,
        }
        let file: File = serde_json::from_slice(content).ok()?;
        let actions = file.syscalls.iter().map(|rule| rule.action);
        let actions = actions.chain([file.default_action]);
        let late = actions.filter(|action| kernel_word(*action).is_some());
        let mut demands: Vec<Self> = late.map(Self::Action).collect();
        demands.extend(file.flags.into_iter().map(Self::Flag));
        if file.architectures.contains(&Architecture::Riscv64) {
            demands.push(Self::Riscv64);
        }
        demands.sort_unstable();
        demands.dedup();
        demands.shrink_to_fit();
        Some(demands)
    }

    /// The field of the profile, and the word in it.
    fn place(self) -> (&'static str, String) {
        match self {
            Self::Action(action) => ("spec.syscalls or spec.defaultAction", action.to_string()),
            Self::Flag(flag) => ("spec.flags", flag.to_string()),
            Self::Riscv64 => ("spec.architectures", Architecture::Riscv64.to_string()),
        }
    }
}

/// The kernel's name for an action that it has not always had.
fn kernel_word(action: Action) -> Option<&'static str> {
    match action {
        Action::KillProcess => Some("kill_process"),
        Action::Log => Some("log"),
        Action::Notify => Some("user_notif"),
        _ => None,
    }
}

/// A copy of runc or crun.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Program {
    /// Where it is, under the folder that was searched.
    pub path: String,
    /// What it does not know. `None` if it cannot be read, or is not what its name says.
    pub refuses: Option<Vec<Demand>>,
}

/// What is known of the node.
#[derive(Clone, Debug, Default)]
pub(crate) struct Runtime {
    /// The kernel's `actions_avail`, if it can be read.
    pub kernel_actions: Option<String>,
    /// `None` if the agent is not to look for any.
    pub programs: Option<Vec<Program>>,
    /// Whether the Node says that its default runtime has user namespaces. That takes runc 1.2 or crun 1.9.
    pub is_recent: bool,
}

/// Whether a node can load a file. The worst answer is the greatest, and each text has the field and the fix.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Answer {
    Yes,
    Unknown(String),
    No(String),
}

impl Runtime {
    pub fn loads(&self, demands: &[Demand]) -> Answer {
        let answers = demands.iter().map(|demand| match *demand {
            Demand::Action(action) => self.kernel_has(action),
            _ => self.program_knows(*demand),
        });
        answers.max().unwrap_or(Answer::Yes)
    }

    fn kernel_has(&self, action: Action) -> Answer {
        // The list is missing only where /proc/sys is hidden, and every kernel of the last years has these actions.
        let Some(available) = &self.kernel_actions else {
            return Answer::Yes;
        };
        let mut words = available.split_whitespace();
        if words.any(|word| Some(word) == kernel_word(action)) {
            return Answer::Yes;
        }
        let (field, word) = Demand::Action(action).place();
        Answer::No(format!(
            "{field}: the node's kernel does not have {word}; use another action, or upgrade the kernel"
        ))
    }

    fn program_knows(&self, demand: Demand) -> Answer {
        let Some(programs) = &self.programs else {
            return Answer::Yes;
        };
        if self.is_recent && demand != Demand::Flag(Flag::WaitKillableRecv) {
            return Answer::Yes;
        }
        let refuses = |program: &Program| Some(program.refuses.as_ref()?.contains(&demand));
        let all_say = |what: bool| programs.iter().all(|one| refuses(one) == Some(what));
        let (field, word) = demand.place();
        match programs.first() {
            Some(_) if all_say(false) => Answer::Yes,
            Some(Program { path, .. }) if all_say(true) => Answer::No(format!(
                "{field}: the node's runtime, {path} under the chart value agent.runtimeDir, cannot load {word}; remove \
                 that, or upgrade runc"
            )),
            _ => Answer::Unknown(format!(
                "cannot tell which runtime the node uses, and some start no container with {word} in {field}; remove \
                 that, or set the chart value agent.runtimeDir to the folder of the runtime"
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOG: Demand = Demand::Flag(Flag::Log);
    const WAIT: Demand = Demand::Flag(Flag::WaitKillableRecv);

    fn answer(programs: &[Option<&[Demand]>], is_recent: bool, demand: Demand) -> &'static str {
        let program = |refuses: Option<&[Demand]>| Program {
            path: "bin/runc".into(),
            refuses: refuses.map(<[Demand]>::to_vec),
        };
        let runtime = Runtime {
            kernel_actions: Some("kill_process kill_thread trap errno trace log allow\n".into()),
            programs: Some(programs.iter().copied().map(program).collect()),
            is_recent,
        };
        match runtime.loads(&[Demand::Action(Action::Log), demand]) {
            Answer::Yes => "yes",
            Answer::Unknown(_) => "unknown",
            Answer::No(_) => "no",
        }
    }

    #[test]
    fn a_file_is_refused_only_if_every_runtime_that_may_be_in_use_refuses_it() {
        let (old, new) = (Some(&[LOG, WAIT][..]), Some(&[WAIT][..]));
        assert_eq!(answer(&[old], false, LOG), "no");
        assert_eq!(answer(&[new], false, LOG), "yes");
        assert_eq!(answer(&[old, new], false, WAIT), "no");
        for programs in [&[][..], &[old, new], &[old, None]] {
            assert_eq!(answer(programs, false, LOG), "unknown");
        }
    }

    #[test]
    fn the_nodes_status_outweighs_an_old_program_that_lies_about() {
        let old = Some(&[LOG, WAIT][..]);
        assert_eq!(answer(&[old], true, LOG), "yes");
        assert_eq!(answer(&[], true, LOG), "yes");
        assert_eq!(answer(&[], true, WAIT), "unknown");
    }

    #[test]
    fn an_action_that_the_kernel_lacks_is_refused() {
        assert_eq!(answer(&[], true, Demand::Action(Action::Notify)), "no");
        assert_eq!(
            answer(&[], true, Demand::Action(Action::KillProcess)),
            "yes"
        );
    }

    #[test]
    fn only_the_fields_count_and_not_words_elsewhere() {
        let file = br#"{"defaultAction": "SCMP_ACT_LOG", "flags": ["SECCOMP_FILTER_FLAG_LOG"],
            "architectures": ["SCMP_ARCH_RISCV64"], "syscalls": [{"names": ["SCMP_ACT_NOTIFY"], "action": "SCMP_ACT_ERRNO"}]}"#;
        let demands = [Demand::Action(Action::Log), LOG, Demand::Riscv64];
        assert_eq!(Demand::all_of(file).unwrap(), demands);
        assert_eq!(Demand::all_of(b"{}"), None);
    }
}
