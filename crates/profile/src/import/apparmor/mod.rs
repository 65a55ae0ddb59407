//! AppArmor text as `AppArmorProfile` objects, one for each profile.
//!
//! The text is edited in place, so comments stay, and the first profile keeps the numbers of its lines.

mod includes;
mod names;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use berth_api::apparmor::AppArmorProfileSpec;
use serde_json::json;

use self::{
    includes::{edit_include, is_optional},
    names::{detached_transitions, edit_label, note_profile_name},
};
use super::{Imported, Run, object_name, resource};
use crate::{
    apparmor::{
        self,
        lengths::starts_assignment,
        raw,
        rule::Rule,
        tree::{self, Header, Kind, Statement},
        words::Word,
    },
    message::{Quoted, Warnings},
};

/// Each gets a copy of the preamble.
const MAX_PROFILES: usize = 200;

/// Judges by the first line that is no comment. In a manifest that is a key with a colon, a `---` or a bracket.
pub(super) fn is_apparmor(text: &str) -> bool {
    let mut lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let Some(line) = lines.find(|line| !line.is_empty() && !line.starts_with('#')) else {
        return false;
    };
    let mut words = line.split_whitespace();
    let (first, second) = (words.next().unwrap_or_default(), words.next());
    let is_key = first.ends_with(':') || first.contains("\":") || second == Some(":");
    let keyword = first.split(['<', '"', '/']).next().unwrap_or_default();
    let is_keyword = matches!(keyword, "abi" | "alias" | "hat" | "include" | "profile");
    let is_name = first.trim_start_matches('"').starts_with(['/', ':', '^']);
    let opens_block =
        line.ends_with('{') && !line.contains(':') && !line.starts_with(['{', '[', '-']);
    starts_assignment(line) || (!is_key && (is_keyword || is_name || opens_block))
}

/// A profile of the top level.
struct Profile<'a> {
    statement: &'a Statement<'a>,
    header: Header<'a>,
    /// The object's.
    name: String,
}

/// Changes to the text, and what they mean for its owner.
#[derive(Default)]
struct Edits {
    changes: Vec<(Range<usize>, String)>,
    notes: Warnings,
    left_out: Vec<String>,
}

pub(super) fn import(text: &str, name: Option<&str>) -> Result<Vec<Imported>, String> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    raw::check_characters(&text)?;
    let top = tree::parse(&text)?;
    let profiles = profiles(&top, name)?;
    let new_names: BTreeMap<&str, &str> = profiles
        .iter()
        .map(|profile| (profile.header.name.bare(), profile.name.as_str()))
        .collect();
    let detached = detached_transitions(&profiles);
    let preamble_end = profiles[0].statement.head.start;
    let (mut imported, mut start) = (Vec::new(), preamble_end);
    for profile in &profiles {
        let mut edits = Edits::default();
        edit_header(&text, profile, &mut edits);
        for statement in top.iter().filter(|one| one.kind != Kind::Profile) {
            edit_include(statement, &mut edits)?;
            note_profile_name(statement, profile, &mut edits);
        }
        edit_body(profile, (&new_names, &detached), &mut edits)?;
        edits.changes.sort_by_key(|(span, _)| span.start);
        let own = edits.apply(&text, start..profile.statement.end);
        let preamble = edits.apply(&text, 0..preamble_end);
        let run = Run::new(
            preamble.matches('\n').count() + 1,
            &text[start..profile.statement.head.start],
            profile.statement.line,
        );
        let policy = preamble + own.trim_start() + "\n";
        start = profile.statement.end;
        check(profile, &policy)?;
        imported.push(Imported {
            object: resource(
                berth_api::Kind::AppArmor,
                &profile.name,
                &json!({"policy": policy}),
            ),
            notes: edits.notes.finish(),
            runs: vec![run],
            left_out: edits.left_out,
        });
    }
    Ok(imported)
}

/// The profiles with the names of their objects. There is at least one.
fn profiles<'a>(top: &'a [Statement<'a>], asked: Option<&str>) -> Result<Vec<Profile<'a>>, String> {
    let (mut profiles, mut names) = (Vec::new(), BTreeSet::new());
    for statement in top {
        let refuse = |why: &str| Err(format!("line {}: {why}", statement.line));
        let Some(header) = statement.header() else {
            if statement.kind == Kind::Block {
                return refuse("this block is no profile; start it like: profile NAME {");
            }
            if !profiles.is_empty() && !is_optional(statement) {
                return refuse(
                    "this stands after a profile, and outside any; move it into one, or before the first",
                );
            }
            continue;
        };
        let own = header.name.bare();
        let name = match asked {
            Some(name) => name.to_owned(),
            None if apparmor::is_name(own) => own.to_owned(),
            None => object_name(own),
        };
        let quoted = Quoted(own);
        if own.starts_with(':') {
            return refuse(&format!(
                "{quoted} is in a policy namespace, and an object's profile cannot be; remove the :namespace: from it"
            ));
        } else if header.is_hat || own.contains("//") {
            return refuse(&format!(
                "{quoted} is a hat or a child outside its parent, and an object holds one block; move it into the parent"
            ));
        } else if asked.is_some() && !profiles.is_empty() {
            return refuse(
                "this is a second profile, and --name can name only one; leave it out, or split the file",
            );
        } else if profiles.len() == MAX_PROFILES {
            return refuse(&format!(
                "the file has more than {MAX_PROFILES} profiles; split it"
            ));
        } else if !apparmor::is_name(&name) {
            return refuse(&format!(
                "{} cannot be the name of an AppArmorProfile; give another with --name",
                Quoted(&name)
            ));
        } else if !names.insert(name.clone()) {
            return refuse(&format!(
                "{quoted} would be the second object called {name}; rename one of the profiles"
            ));
        }
        profiles.push(Profile {
            statement,
            header,
            name,
        });
    }
    if profiles.is_empty() {
        return Err("line 1: there is no profile, as in a file that others include; put the rules into: profile NAME { }".into());
    }
    Ok(profiles)
}

/// Whatever the controller would refuse, such as the size.
fn check(profile: &Profile, policy: &str) -> Result<(), String> {
    let spec = AppArmorProfileSpec {
        policy: Some(policy.into()),
        ..AppArmorProfileSpec::default()
    };
    let line = profile.statement.line;
    match apparmor::render(&profile.name, &spec) {
        Ok(_) => Ok(()),
        Err(error) => Err(format!("line {line}: {error}")),
    }
}

impl Profile<'_> {
    fn is_renamed(&self) -> bool {
        self.header.name.bare() != self.name
    }

    /// The pattern of the programs that got this profile.
    fn attachment(&self) -> Option<&str> {
        let mut candidates = self
            .header
            .attachment
            .iter()
            .take(1)
            .chain([&self.header.name]);
        let path = candidates.find(|word| word.bare().starts_with(['/', '@']));
        path.map(Word::bare)
    }
}

impl Edits {
    fn replace(&mut self, span: Range<usize>, with: impl Into<String>) {
        self.changes.push((span, with.into()));
    }

    fn note(&mut self, line: usize, text: impl FnOnce() -> String) {
        self.notes.add(|| format!("line {line}: {}", text()));
    }

    /// A part of the text with its changes, which must be in order. Each keeps the line breaks that it replaces.
    fn apply(&self, text: &str, part: Range<usize>) -> String {
        let (mut edited, mut at) = (String::new(), part.start);
        for (span, with) in &self.changes {
            if span.start < at || span.end > part.end {
                continue;
            }
            edited.push_str(&text[at..span.start]);
            let breaks = text[span.clone()].matches('\n').count();
            if with.is_empty() && text[span.end..].starts_with('\n') {
                edited.truncate(edited.trim_end_matches([' ', '\t']).len());
            }
            edited.push_str(with);
            edited.push_str(&"\n".repeat(breaks.saturating_sub(with.matches('\n').count())));
            at = span.end;
        }
        edited + &text[at..part.end]
    }
}

fn edit_header(text: &str, profile: &Profile, edits: &mut Edits) {
    let (header, name) = (&profile.header, &profile.name);
    let mut new = format!("profile {name} ");
    if let Some(span) = header.flags_span.clone() {
        let list = text[span].trim_start_matches(|c| c != '(');
        new.extend(["flags=", list, " "]);
    }
    edits.replace(profile.statement.head.clone(), new + "{");
    if profile.is_renamed() {
        edits.notes.add(|| {
            format!(
                "the profile {} is now called {name}; change any rule of another file that names it",
                Quoted(header.name.bare())
            )
        });
    }
    if profile.attachment().is_some() || !header.attachment.is_empty() {
        let note = "it no longer attaches to a program; a pod gets it by naming it";
        edits.notes.add(|| note.into());
        let mut words: Vec<&str> = header.attachment.iter().map(Word::bare).collect();
        if let Some(path) = profile.attachment().filter(|path| !words.contains(path)) {
            words.insert(0, path);
        }
        edits
            .left_out
            .push(format!("attachment {}", words.join(" ")));
    }
    if header.flags.iter().any(|flag| flag.bare() == "complain") {
        edits.note(profile.statement.line, || {
            "the flag complain is kept, so the profile only logs whatever spec.mode says; to enforce it, remove the flag".into()
        });
    }
}

fn edit_body(
    profile: &Profile,
    (new_names, detached): (&BTreeMap<&str, &str>, &BTreeSet<usize>),
    edits: &mut Edits,
) -> Result<(), String> {
    for statement in tree::all(&profile.statement.body) {
        edit_include(statement, edits)?;
        note_profile_name(statement, profile, edits);
        for label in Rule::of(statement).map_or_else(Vec::new, |rule| rule.labels()) {
            edit_label(&label, profile, new_names, edits);
        }
        if statement
            .words
            .iter()
            .any(|word| detached.contains(&word.at))
        {
            edits.note(statement.line, || {
                "this px rule may have led to a profile of this file by its attachment, which is gone; name the target with -> NAME".into()
            });
        }
    }
    Ok(())
}
