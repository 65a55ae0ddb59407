//! Finding the line of the field that a message names.

use berth_documents::{Document, Lines};
use berth_profile::import::Run;
use serde_json::Value;

/// Where the parts of an object stand in its file.
pub enum Origin {
    Manifest(Lines),
    /// An import drops the rules that are for other containers, so `rules` has the file's index for each of the rest.
    SeccompJson {
        file: Document,
        rules: Vec<usize>,
    },
    Policy(Vec<Run>),
}

impl Origin {
    /// The line of the field that a message names.
    pub fn line_of_message(&self, message: &str) -> u64 {
        let mut words = message.split([' ', ':', ',']);
        let field = words.find(|word| word.starts_with("spec.") || word.starts_with("metadata."));
        let path = steps(field.unwrap_or("spec"));
        let within = message.split_once("spec.policy, ");
        let within = within.map(|(_, rest)| split_line(rest).0);
        match (self, within) {
            (Self::Manifest(lines), Some(number)) => lines.within(&path, number),
            (Self::Manifest(lines), None) => lines.of(&path),
            (Self::Policy(runs), within) => {
                let within = within.and_then(|line| usize::try_from(line).ok());
                Run::line_in_file(runs, within) as u64
            }
            (Self::SeccompJson { file, rules }, _) => {
                let mut path = path.strip_prefix(&["spec"]).unwrap_or_default().to_vec();
                let index = path.get(1).and_then(|index| index.parse::<usize>().ok());
                let rule = index
                    .and_then(|index| rules.get(index))
                    .map(usize::to_string);
                if let (["syscalls", index, ..], Some(rule)) = (&mut path[..], &rule) {
                    *index = rule;
                }
                file.lines.of(&as_spelt(&file.value, &path))
            }
        }
    }

    /// The line of the field that a fault of seccomp JSON starts with.
    pub fn line_in_json(lines: &Lines, fault: &str) -> u64 {
        let field = fault.split_once(": ").map_or("", |(field, _)| field);
        lines.of(&steps(field))
    }
}

/// The path with the keys as the file has them, since seccomp JSON may have them in any case.
fn as_spelt<'a>(mut value: &'a Value, path: &[&'a str]) -> Vec<&'a str> {
    let mut spelt = Vec::new();
    for step in path {
        let mut fields = value.as_object().into_iter().flatten();
        if let Some((key, inner)) = fields.find(|(key, _)| key.eq_ignore_ascii_case(step)) {
            spelt.push(key.as_str());
            value = inner;
        } else if let Some(item) = step.parse().ok().and_then(|index: usize| value.get(index)) {
            spelt.push(step);
            value = item;
        } else {
            break;
        }
    }
    spelt
}

fn steps(field: &str) -> Vec<&str> {
    let steps = field.split(['.', '[', ']']);
    steps.filter(|step| !step.is_empty()).collect()
}

/// The number and the rest of a fault that starts as in `line 3: `.
pub fn split_line(fault: &str) -> (u64, &str) {
    let parts = fault
        .strip_prefix("line ")
        .and_then(|rest| rest.split_once(": "));
    let parts = parts.and_then(|(number, rest)| Some((number.parse().ok()?, rest)));
    parts.unwrap_or((1, fault))
}
