//! The program that libseccomp writes for a tree.

use std::collections::BTreeMap;

use super::{
    test::Test,
    tree::{Edge, Tree},
};
use crate::seccomp::rule::Outcome;

/// A shared level is written once for each place that it can fall back to. This limits that.
const STEPS_PER_NODE: usize = 16;

/// What follows a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Next {
    Outcome(Outcome),
    /// Always an earlier one in the list.
    Step(usize),
}

/// One test of a program.
///
/// libseccomp leaves out the load if the test before it in the level has the right word. But a call that entered that
/// test's branch and matched nothing arrives with another word. Whether the load is put back depends on the layout of
/// the whole filter. If it is not, the call goes astray.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub test: Test,
    /// Whether it surely loads its word.
    pub loads: bool,
    /// Whether it surely applies its mask.
    pub masks: bool,
    /// For a test that fails, and for one that passes.
    pub next: [Next; 2],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Steps {
    pub list: Vec<Step>,
    pub start: Next,
}

impl Test {
    /// Whether what `earlier` has left in the register has all that this test reads.
    pub fn can_follow(&self, earlier: &Self) -> bool {
        self.word == earlier.word && self.mask & !earlier.mask == 0
    }
}

impl Steps {
    /// `None` if the program would be far longer than the rules.
    pub fn of(tree: &Tree, default: Outcome) -> Option<Self> {
        let mut writer = Writer {
            tree,
            list: Vec::new(),
            written: BTreeMap::new(),
        };
        let start = writer.write(tree.root, Next::Outcome(default), None)?;
        let list = writer.list;
        let mut steps = Self { list, start };
        steps.put_back_loads();
        Some(steps)
    }

    /// libseccomp lays the steps out depth first, with the passing result before the failing one. It puts a load back if
    /// the step that first leads there has another word. Steps for lower halves are left as they are: other syscalls and
    /// 32-bit architectures share those, and may get to them first.
    fn put_back_loads(&mut self) {
        let mut is_laid_out = vec![false; self.list.len()];
        let mut open = vec![(self.start, None)];
        while let Some((next, word_before)) = open.pop() {
            let Next::Step(at) = next else { continue };
            if is_laid_out[at] {
                continue;
            }
            is_laid_out[at] = true;
            let step = &mut self.list[at];
            let word = step.test.word;
            if word.is_upper && word_before != Some(word) {
                step.loads = true;
            }
            open.extend(step.next.map(|next| (next, Some(word))));
        }
    }
}

struct Writer<'a> {
    tree: &'a Tree,
    list: Vec<Step>,
    written: BTreeMap<(usize, Next, Option<Test>), Next>,
}

impl Writer<'_> {
    /// Writes what an edge leads to. It recurses as deep as the tree is.
    fn write(&mut self, edge: Edge, mut onward: Next, parent: Option<Test>) -> Option<Next> {
        let tree = self.tree;
        let level = match edge {
            Edge::Onward => return Some(onward),
            Edge::Outcome(outcome) => return Some(Next::Outcome(outcome)),
            Edge::Node(id) => tree.nodes[id].level,
        };
        let ids = &tree.levels[level];
        let parent = parent.filter(|parent| tree.nodes[ids[0]].test.can_follow(parent));
        let key = (level, onward, parent);
        if let Some(start) = self.written.get(&key) {
            return Some(*start);
        }
        for (place, id) in ids.iter().enumerate().rev() {
            if self.list.len() > STEPS_PER_NODE * tree.nodes.len() {
                return None;
            }
            let (test, [fails, passes]) = (tree.nodes[*id].test, tree.nodes[*id].edges);
            let next = [
                self.write(fails, onward, Some(test))?,
                self.write(passes, onward, Some(test))?,
            ];
            let before = match place.checked_sub(1) {
                Some(place) => Some(tree.nodes[ids[place]].test),
                None => parent,
            };
            let before = before.filter(|before| test.can_follow(before));
            onward = Next::Step(self.list.len());
            self.list.push(Step {
                test,
                loads: before.is_none(),
                masks: before.is_none_or(|before| before.mask != test.mask),
                next,
            });
        }
        self.written.insert(key, onward);
        Some(onward)
    }
}
