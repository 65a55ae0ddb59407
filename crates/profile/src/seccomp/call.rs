//! What can be blocked, and asked about: a syscall or a named rule.

use std::{fmt, str::FromStr};

use super::{
    NAMED_RULES, NamedRule, names,
    ways::{Way, ways_to_syscalls},
};
use crate::message::Quoted;

/// A syscall or a named rule. A name that is both, such as `ptrace`, stands for the rule, which includes the syscall.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Call(&'static str);

impl Call {
    /// Reads a name. The error suggests a near one, and lists the named rules.
    pub fn parse(name: &str) -> Result<Self, String> {
        let rules = || NAMED_RULES.iter().map(|rule| rule.name);
        if let Some(known) = rules().find(|rule| *rule == name).or(names::known(name)) {
            return Ok(Self(known));
        }
        let as_rule = name.replace('_', "-");
        let near = names::closest_among(&as_rule, rules()).or_else(|| names::closest(name));
        let fix = near.map_or("check the spelling.".into(), |near| {
            format!("did you mean {near:?}?")
        });
        Err(format!(
            "{} is neither a syscall nor a named rule; {fix} The named rules are {}",
            Quoted(name),
            rules().collect::<Vec<_>>().join(", ")
        ))
    }

    /// The named rule, if it is one.
    pub fn named_rule(&self) -> Option<&'static NamedRule> {
        NAMED_RULES.iter().find(|rule| rule.name == self.0)
    }

    pub(super) fn ways(self) -> Vec<Way> {
        match self.named_rule() {
            Some(rule) => (rule.ways)(),
            None => ways_to_syscalls(self.0),
        }
    }
}

impl FromStr for Call {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::parse(name)
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0)
    }
}
