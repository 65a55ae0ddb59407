//! A CIL module as profiles, one for each block. The text stays as it is, but for the names of renamed blocks.

mod blocks;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use berth_api::Kind;
use serde_json::json;

use self::blocks::{Block, blocks};
use super::{Imported, Run, object_name, resource};
use crate::{
    message::Quoted,
    selinux::{
        self, BASE, TEMPLATES,
        cil::{self, Fault, Node},
        grammar, permissive, raw,
        scope::{self, Scope, Use},
    },
};

pub(super) fn is_cil(text: &str) -> bool {
    let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']);
    let mut lines = lines.map(|line| cil::code_of(line).trim_start());
    let Some(first) = lines.find(|line| !line.is_empty()) else {
        return false;
    };
    // A key of YAML may start with a parenthesis too.
    let after_lists = first.rsplit(')').next().unwrap_or_default();
    let is_key = first.contains("): ") || after_lists.contains(": ") || first.ends_with(':');
    let starts_a_block = first.starts_with("(block ") && !first.contains("):");
    first.starts_with('(') && (starts_a_block || !is_key)
}

/// A block with the names that it gets.
struct Renamed<'t, 'a> {
    scope: Scope<'t, 'a>,
    object: String,
    block: String,
}

/// The blocks of one file.
struct File<'t, 'a> {
    text: &'a str,
    /// By their names in the file.
    renamed: BTreeMap<&'a str, Renamed<'t, 'a>>,
    new_blocks: BTreeSet<String>,
}

/// The changes to one block's text.
#[derive(Default)]
struct Changes {
    /// In the order of the text.
    edits: Vec<(Range<usize>, String)>,
    notes: BTreeSet<String>,
}

impl<'t, 'a> File<'t, 'a> {
    fn name(&mut self, block: &Block<'t, 'a>, object: String) -> Result<(), Fault> {
        let blame = |message: String| Fault::at(block.line, message);
        let new = selinux::block(&object).map_err(|_| {
            blame(format!(
                "no SELinux profile can be called {}; pass --name with up to 200 letters, digits and hyphens, \
                 starting with a letter, and no word of CIL or of a template",
                Quoted(&object)
            ))
        })?;
        if !self.new_blocks.insert(new.clone()) {
            return Err(blame(format!(
                "two blocks would be the profile {object}; rename one"
            )));
        }
        let renamed = Renamed {
            scope: Scope::of(block.old, block.statements()),
            object,
            block: new,
        };
        self.renamed.insert(block.old, renamed);
        Ok(())
    }

    /// Refuses what the controller would on any cluster, and gives a note for each template that needs permitting.
    fn check(&self, block: &Block) -> Result<BTreeSet<String>, Fault> {
        let mut statements = block
            .statements()
            .filter(|one| !permissive::is_the_mode(one));
        statements.try_for_each(raw::check_statement)?;
        if !block.parts.iter().any(|(_, part)| raw::has_process(part)) {
            let message = "a profile needs a type process for pods to name, and this has none; start it with \
                           (blockinherit container), or load it on the nodes as a module of its own";
            return Err(Fault::at(block.line, message));
        }
        let mut notes = BTreeSet::new();
        for (line, template) in block
            .parts
            .iter()
            .flat_map(|(_, part)| raw::templates(part))
        {
            if self.renamed.contains_key(template.trim_matches('.')) {
                let message = format!(
                    "{} is a block of this file, and a raw profile cannot inherit another; copy its statements here",
                    Quoted(template)
                );
                return Err(Fault::at(line, message));
            }
            let template = template.trim_matches('.');
            let must_be_listed = "must be in the chart value selinux.allowedSystemProfiles";
            if !TEMPLATES.contains(&template) {
                notes.insert(format!(
                    "the template {template} {must_be_listed}, and loaded on every node"
                ));
            } else if template != BASE {
                notes.insert(format!("the template {template} {must_be_listed}"));
            }
        }
        Ok(notes)
    }

    /// Finds the words that must change with the blocks' names.
    fn follow(
        &self,
        own: &Renamed<'t, 'a>,
        statement: &Node<'a>,
        is_in_macro: bool,
        changes: &mut Changes,
    ) -> Result<(), Fault> {
        if let Some(body) = grammar::body(statement) {
            return body
                .iter()
                .try_for_each(|inner| self.follow(own, inner, true, changes));
        }
        for (argument, used) in own.scope.uses(statement) {
            for node in argument.descendants() {
                let Some(word) = node.word().filter(|_| used != Use::Text) else {
                    continue;
                };
                let new = if statement.keyword() == "blockinherit" {
                    // The controller takes a template only by its bare name.
                    word.strip_prefix('.').map(Into::into)
                } else {
                    let new = self.new_word(own, word, used, is_in_macro, &mut changes.notes);
                    new.map_err(|message| Fault::at(node.line, message))?
                };
                if let Some(new) = new {
                    let token = self.text[node.span.clone()].replacen(word, &new, 1);
                    changes.edits.push((node.span.clone(), token));
                }
            }
        }
        Ok(())
    }

    /// What takes the place of a word, if it reaches into a block of the file.
    fn new_word(
        &self,
        own: &Renamed,
        word: &str,
        used: Use,
        is_in_macro: bool,
        notes: &mut BTreeSet<String>,
    ) -> Result<Option<String>, String> {
        let Some((block, member)) = scope::split(word) else {
            return Ok(None);
        };
        let Some(target) = self.renamed.get(block) else {
            // Statements with no block around them can only call it by the profile's name.
            if self.new_blocks.contains(block) && !own.scope.name.is_empty() {
                return Err(format!(
                    "{} is of another module, and would be of the imported block {block}; give that another name",
                    Quoted(word)
                ));
            }
            return Ok(None);
        };
        if used == Use::Unknown && target.block != block {
            if !target.scope.may_declare(member) {
                return Ok(None);
            }
            notes.insert(format!(
                "{word} goes to a macro of another block, and was renamed; change it back if the macro takes it as text"
            ));
        }
        if target.block != own.block {
            let other = &target.object;
            notes.insert(format!(
                "it names a part of the profile {other}, so it loads only where that is loaded"
            ));
        } else if let Use::Name(space) = used
            && !is_in_macro
            && own.scope.declares(space, member)
        {
            // The bare name holds under any later name of the profile.
            return Ok(Some(member.into()));
        }
        Ok((target.block != block).then(|| format!(".{}.{member}", target.block)))
    }

    fn profile(&self, block: &Block<'t, 'a>, own: &Renamed<'t, 'a>) -> Result<Imported, Fault> {
        let mut notes = Vec::from_iter(note_on_names(block, own));
        notes.extend(self.check(block)?);
        let (mut policy, mut changes) = (String::new(), Changes::default());
        let (mut runs, mut next_line) = (Vec::new(), 1);
        for (bytes, statements) in &block.parts {
            if let Some(first) = statements.first() {
                runs.push(Run::new(
                    next_line,
                    &self.text[bytes.start..first.span.start],
                    first.line,
                ));
            }
            for statement in *statements {
                self.follow(own, statement, false, &mut changes)?;
            }
            let (mut part, mut done) = (String::new(), bytes.start);
            for (span, token) in changes.edits.drain(..) {
                part.extend([&self.text[done..span.start], &token]);
                done = span.end;
            }
            part += &self.text[done..bytes.end];
            let part = dedented(&part);
            next_line += part.matches('\n').count();
            policy += &part;
        }
        notes.extend(changes.notes);
        let (mut kind, mut spec) = (Kind::RawSelinux, json!({"policy": policy}));
        if let Some(mode) = block.mode() {
            let message = "only a SelinuxProfile can be permissive, and that holds nothing but templates and plain \
                           allow rules for process; remove typepermissive, or the other statements";
            spec = permissive::spec_of(&policy).ok_or_else(|| Fault::at(mode.line, message))?;
            kind = Kind::Selinux;
            notes.push("raw text cannot be permissive, so this has no comments, and the cluster's deny lists apply to it".into());
        }
        let object = resource(kind, &own.object, &spec);
        Ok(Imported {
            object,
            notes,
            runs,
            left_out: Vec::new(),
        })
    }
}

fn note_on_names(block: &Block, own: &Renamed) -> Option<String> {
    let (old, new) = (block.old, &own.block);
    let has_more_names = own.scope.names().any(|name| name != "process");
    if old.is_empty() {
        return has_more_names.then(|| {
            format!("the file has no block, so each NAME that it declares is now {new}.NAME")
        });
    }
    // Every raw profile's type is also known as NAME_.process.
    let keeps_its_type = old.strip_suffix('_') == Some(new) && block.mode().is_none();
    if old == new || keeps_its_type && !has_more_names {
        return None;
    }
    let mut note =
        format!("the type {old}.process is now {new}.process; change the pods that name it");
    if has_more_names {
        note += ", and the labels and modules that name the block's other types";
    }
    Some(note)
}

/// The text without its outer blank lines, and without the indent that its lines share.
fn dedented(text: &str) -> String {
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    // The first line is what follows the block's name.
    let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
    let filled = rest.lines().filter(|line| !line.trim().is_empty());
    let shared = filled.map(indent).min().unwrap_or(0);
    let mut lines = vec![first.trim()];
    lines.extend(
        rest.lines()
            .map(|line| line[shared.min(indent(line))..].trim_end()),
    );
    lines.join("\n").trim().to_owned() + "\n"
}

fn profiles(text: &str, name: Option<&str>, fallback: &str) -> Result<Vec<Imported>, Fault> {
    let outermost = cil::parse(text)?;
    raw::check_characters(text)?;
    let blocks = blocks(text, &outermost)?;
    if let (Some(_), Some(second)) = (name, blocks.get(1)) {
        let message = "this is a second block, and each becomes a profile; leave out --name, or split the file";
        return Err(Fault::at(second.line, message));
    }
    let mut file = File {
        text,
        renamed: BTreeMap::new(),
        new_blocks: BTreeSet::new(),
    };
    for block in &blocks {
        let own = if block.old.is_empty() {
            fallback
        } else {
            block.old
        };
        file.name(block, name.map_or_else(|| object_name(own), Into::into))?;
    }
    let blocks = blocks.iter();
    blocks
        .map(|block| file.profile(block, &file.renamed[block.old]))
        .collect()
}

pub(super) fn import(
    text: &str,
    name: Option<&str>,
    fallback: &str,
) -> Result<Vec<Imported>, String> {
    // CIL ends a line, and so a comment, at a carriage return too.
    let text = text.trim_start_matches('\u{feff}');
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    profiles(&text, name, fallback).map_err(|fault| fault.to_string())
}
