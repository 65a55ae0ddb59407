//! Finding the line of the field that a message names.

use berth_documents::{Document, Lines};
use berth_mutate::{items, text};
use serde_json::Value;
use similar::{Algorithm, DiffOp};

/// Where the parts of an object stand in its file.
pub enum Origin {
    Manifest(Lines),
    /// An import drops the rules that are for other containers, so `rules` has the file's index for each of the rest.
    SeccompJson {
        lines: Lines,
        rules: Vec<usize>,
    },
    /// The line of the file for each line of `spec.policy`.
    Policy(Vec<u64>),
}

impl Origin {
    pub fn of_seccomp(document: Document, object: &Value) -> Self {
        let count = items(&object["spec"]["syscalls"]).len();
        Self::SeccompJson {
            lines: document.lines,
            rules: (0..count).collect(),
        }
    }

    pub fn of_policy(file: &str, object: &Value) -> Self {
        let trimmed = |text| str::lines(text).map(str::trim).collect::<Vec<_>>();
        let (old, new) = (trimmed(file), trimmed(text(&object["spec"]["policy"])));
        let mut lines = Vec::new();
        for step in similar::capture_diff_slices(Algorithm::Patience, &old, &new) {
            let first = step.old_range().start as u64 + 1;
            let is_kept = matches!(step, DiffOp::Equal { .. });
            let offsets = 0..step.new_range().len() as u64;
            lines.extend(offsets.map(|offset| if is_kept { first + offset } else { first }));
        }
        Self::Policy(lines)
    }

    /// The line of the field that a message about `object` names.
    pub fn line_of_message(&self, _object: &Value, message: &str) -> u64 {
        let mut words = message.split([' ', ':', ',']);
        let field = words.find(|word| word.starts_with("spec.") || word.starts_with("metadata."));
        let path = steps(field.unwrap_or("spec"));
        let within = message.split_once("spec.policy, ");
        let within = within.map(|(_, rest)| split_line(rest).0);
        match (self, within) {
            (Self::Manifest(lines), Some(number)) => lines.within(&path, number),
            (Self::Manifest(lines), None) => lines.of(&path),
            (Self::Policy(lines), _) => {
                let index = usize::try_from(within.unwrap_or(1).saturating_sub(1));
                let line = index.ok().and_then(|index| lines.get(index));
                line.or(lines.last()).copied().unwrap_or(1)
            }
            (Self::SeccompJson { lines, rules }, _) => {
                let mut path = path.strip_prefix(&["spec"]).unwrap_or_default().to_vec();
                let index = path.get(1).and_then(|index| index.parse::<usize>().ok());
                let rule = index
                    .and_then(|index| rules.get(index))
                    .map(usize::to_string);
                if let (["syscalls", index, ..], Some(rule)) = (&mut path[..], &rule) {
                    *index = rule;
                }
                lines.of(&path)
            }
        }
    }

    /// The line of the field that a fault of seccomp JSON starts with.
    pub fn line_in_json(lines: &Lines, fault: &str) -> u64 {
        let field = fault.split_once(": ").map_or("", |(field, _)| field);
        lines.of(&steps(field))
    }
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
