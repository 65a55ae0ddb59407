//! Finds the blocks of a module, with all that the module adds to each.

use std::{collections::BTreeMap, ops::Range};

use crate::{
    message::Quoted,
    selinux::{
        cil::{Fault, Node},
        permissive, raw,
    },
};

/// Far more than a module has. The commands look through the whole file for the lines of each block.
const MAX_BLOCKS: usize = 100;

/// What becomes one profile.
pub(super) struct Block<'t, 'a> {
    /// Its name in the file. Statements with no block around them have none.
    pub old: &'a str,
    pub line: usize,
    /// The bytes and the statements of its body, and then those of each `in` that adds to it.
    pub parts: Vec<(Range<usize>, &'t [Node<'a>])>,
}

impl<'t, 'a> Block<'t, 'a> {
    pub fn statements(&self) -> impl Iterator<Item = &'t Node<'a>> + Clone {
        self.parts.iter().flat_map(|(_, statements)| *statements)
    }

    /// The statement that makes it permissive.
    pub fn mode(&self) -> Option<&'t Node<'a>> {
        self.statements().find(|one| permissive::is_the_mode(one))
    }
}

/// What follows the item at `index` in a list.
fn part_after<'t, 'a>(list: &'t Node<'a>, index: usize) -> (Range<usize>, &'t [Node<'a>]) {
    let end = list.span.end - 1;
    let start = list.items().get(index).map_or(end, |item| item.span.end);
    (start..end, list.items_from(index + 1))
}

/// Whether this is the block that Berth renders after each raw profile, and will again.
fn is_alias(text: &str, block: &Node, earlier: &BTreeMap<&str, usize>) -> bool {
    let owner = block.word_at(1).and_then(|name| name.strip_suffix('_'));
    owner.is_some_and(|owner| {
        earlier.contains_key(owner) && text[block.span.clone()] == raw::alias_block(owner)
    })
}

pub(super) fn blocks<'t, 'a>(
    text: &str,
    outermost: &'t [Node<'a>],
) -> Result<Vec<Block<'t, 'a>>, Fault> {
    let (declared, others): (Vec<_>, Vec<_>) =
        outermost.iter().partition(|one| one.keyword() == "block");
    if declared.is_empty() {
        // This is how spec.policy holds a profile.
        return Ok(vec![Block {
            old: "",
            line: outermost.first().map_or(1, |first| first.line),
            parts: vec![(0..text.len(), outermost)],
        }]);
    }
    let (mut blocks, mut places) = (Vec::new(), BTreeMap::new());
    for list in declared {
        let line = list.line;
        let Some(old) = list.word_at(1).filter(|name| !name.is_empty()) else {
            return Err(Fault::at(
                line,
                "this block has no name; write (block NAME ...)",
            ));
        };
        if is_alias(text, list, &places) {
            continue;
        }
        if blocks.len() == MAX_BLOCKS {
            let message = format!("the file has over {MAX_BLOCKS} blocks; split it");
            return Err(Fault::at(line, message));
        }
        if places.insert(old, blocks.len()).is_some() {
            let message = format!("the block {} is there twice; remove one", Quoted(old));
            return Err(Fault::at(line, message));
        }
        let parts = vec![part_after(list, 1)];
        blocks.push(Block { old, line, parts });
    }
    for other in others {
        // The forms are (in NAME ...), (in before NAME ...) and (in after NAME ...).
        let index = if other.word_at(2).is_some() { 2 } else { 1 };
        let target = other.word_at(index).filter(|_| other.keyword() == "in");
        let Some(&place) = target.and_then(|name| places.get(name.trim_matches('.'))) else {
            let message = format!(
                "the statement {} is outside the file's blocks, and a profile is one block; move it into one, or load \
                 it on the nodes as a module of its own",
                Quoted(other.keyword())
            );
            return Err(Fault::at(other.line, message));
        };
        blocks[place].parts.push(part_after(other, index));
    }
    Ok(blocks)
}
