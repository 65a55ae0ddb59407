//! The tree in which libseccomp keeps the rules of one syscall.
//!
//! A level holds tests that are tried in turn. Each result of a test leads to an outcome, to another level, or on to the
//! next test. Two results of a range or an inequality share the level of the next argument. No path is longer than 18
//! levels, three for each argument, and that bounds the recursion here.

use std::{cmp::Reverse, collections::BTreeSet};

use super::test::{Comparison, Kind, Test, Tests, Word};
use crate::seccomp::{
    rule::{Condition, Outcome},
    space::Width,
};

/// How many nodes the checks may look at, for each node that a rule brings.
const WORK_PER_NODE: usize = 64;

/// Where a result leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Edge {
    Onward,
    Outcome(Outcome),
    /// To the level of this node.
    Node(usize),
}

pub(super) struct Node {
    pub test: Test,
    /// For a test that fails, and for one that passes.
    pub edges: [Edge; 2],
    pub level: usize,
    kind: Kind,
    /// The whole number of the condition that made the node.
    value: u64,
}

/// A level is sorted by this.
type Rank = (Reverse<Word>, Kind, u32);

impl Node {
    fn rank_as(&self, kind: Kind) -> Rank {
        let datum = self.test.datum;
        let order = if kind == Kind::UpperBound {
            datum
        } else {
            !datum
        };
        (Reverse(self.test.word), kind, order)
    }

    fn rank(&self) -> Rank {
        self.rank_as(self.kind)
    }

    fn is_leaf(&self) -> bool {
        !self.edges.iter().any(|edge| matches!(edge, Edge::Node(_)))
    }
}

/// Why libseccomp does not take a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Why {
    /// It ends at a test that already has another outcome, or has one below it.
    Conflict,
    /// It is put into a shared level twice, and libseccomp then walks that level for ever.
    Loop,
}

/// The first rule that libseccomp does not take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// Its place among the rules.
    pub at: usize,
    pub why: Why,
    /// Whether the tree was still known exactly at that point.
    pub is_sure: bool,
}

pub struct Tree {
    pub(super) root: Edge,
    pub(super) nodes: Vec<Node>,
    pub(super) levels: Vec<Vec<usize>>,
    /// Whether every release of libseccomp has this very tree.
    pub is_sure: bool,
    pub refusal: Option<Refusal>,
    /// The first and the last test of each run inside a rule, with the rule's outcome.
    inner_runs: BTreeSet<(Test, Test, Outcome)>,
    work_left: usize,
}

impl Tree {
    /// Adds the rules in order. Their outcomes must be [canonical](Outcome::canonical).
    pub fn grow<'a>(
        rules: impl IntoIterator<Item = (&'a [Condition], Outcome)>,
        width: Width,
    ) -> Self {
        let mut tree = Self {
            root: Edge::Onward,
            nodes: Vec::new(),
            levels: Vec::new(),
            is_sure: true,
            refusal: None,
            inner_runs: BTreeSet::new(),
            work_left: 0,
        };
        for (at, (conditions, outcome)) in rules.into_iter().enumerate() {
            let first_new = tree.nodes.len();
            let Edge::Node(new) = tree.chain(conditions, outcome, width) else {
                // A rule without tests replaces the tree, and no later rule counts.
                tree.root = Edge::Outcome(outcome);
                tree.is_sure = true;
                break;
            };
            if tree.may_prune(first_new, new, outcome) {
                tree.is_sure = false;
            }
            match tree.join(tree.root, new) {
                Ok(root) => tree.root = root,
                Err(why) => {
                    let is_sure = tree.is_sure;
                    tree.refusal.get_or_insert(Refusal { at, why, is_sure });
                }
            }
        }
        tree
    }

    /// Makes the nodes of one rule, from its last test to its first.
    fn chain(&mut self, conditions: &[Condition], outcome: Outcome, width: Width) -> Edge {
        let mut rest = Edge::Outcome(outcome);
        for tests in (conditions.iter().rev()).filter_map(|one| Tests::of(one, width)) {
            let (if_more, if_less) = if tests.holds_if {
                (rest, Edge::Onward)
            } else {
                (Edge::Onward, rest)
            };
            rest = self.node(&tests, tests.lower, [if_less, if_more]);
            let Some(upper) = tests.upper else { continue };
            rest = self.node(&tests, upper, [if_less, rest]);
            if tests.kind != Kind::Equality {
                let comparison = Comparison::Above;
                let above = Test {
                    comparison,
                    ..upper
                };
                rest = self.node(&tests, above, [rest, if_more]);
            }
        }
        rest
    }

    fn node(&mut self, of: &Tests, test: Test, edges: [Edge; 2]) -> Edge {
        let id = self.nodes.len();
        self.nodes.push(Node {
            test,
            edges,
            level: id,
            kind: of.kind,
            value: of.value,
        });
        self.levels.push(vec![id]);
        self.work_left += WORK_PER_NODE;
        Edge::Node(id)
    }

    /// libseccomp drops a rule, or a branch, if the tests of one are found inside the other. Whether it finds them
    /// depends on much else, so this only notices that it might. The new rule has the nodes from `leaf` to `top`.
    fn may_prune(&mut self, leaf: usize, top: usize, outcome: Outcome) -> bool {
        let whole = (self.nodes[top].test, self.nodes[leaf].test, outcome);
        let mut may_prune = self.inner_runs.contains(&whole);
        for start in leaf..top {
            may_prune |= self.leads_to_a_leaf(self.root, start);
            let first = self.nodes[start].test;
            // Only a test of the same half as the top can be the top of another rule.
            if first.word.is_upper == whole.0.word.is_upper {
                let tests = self.nodes[leaf..=start].iter().map(|node| node.test);
                let ends = tests.filter(|test| !test.word.is_upper);
                self.inner_runs
                    .extend(ends.map(|last| (first, last, outcome)));
            }
        }
        may_prune
    }

    /// Whether the tests from the `new` node on are those of a whole path below `old`.
    fn leads_to_a_leaf(&mut self, old: Edge, new: usize) -> bool {
        let Edge::Node(old) = old else { return false };
        let kinds = [Kind::Equality, Kind::UpperBound, Kind::LowerBound];
        let twins = kinds.map(|kind| self.twin(self.nodes[old].level, 0, new, kind));
        for twin in twins.into_iter().flatten() {
            if self.nodes[twin].is_leaf() {
                return true;
            }
            for (old, new) in self.nodes[twin]
                .edges
                .into_iter()
                .zip(self.nodes[new].edges)
            {
                if let Edge::Node(new) = new
                    && self.leads_to_a_leaf(old, new)
                {
                    return true;
                }
            }
        }
        false
    }

    /// The node of this kind with the same test as `new`, among those of a level from `start` on.
    fn twin(&mut self, level: usize, start: usize, new: usize, kind: Kind) -> Option<usize> {
        let (test, rank) = (self.nodes[new].test, self.nodes[new].rank_as(kind));
        let ids = &self.levels[level];
        let first = ids.partition_point(|id| self.nodes[*id].rank() < rank);
        let end = ids.partition_point(|id| self.nodes[*id].rank() <= rank);
        for place in first.max(start)..end {
            self.spend()?;
            let id = self.levels[level][place];
            if self.nodes[id].test == test {
                return Some(id);
            }
        }
        None
    }

    fn spend(&mut self) -> Option<()> {
        if self.work_left == 0 {
            self.is_sure = false;
            return None;
        }
        self.work_left -= 1;
        Some(())
    }

    /// Adds a node to the level that an edge leads to, and gives the edge as it is afterwards.
    fn join(&mut self, edge: Edge, new: usize) -> Result<Edge, Why> {
        let Edge::Node(entry) = edge else {
            return Ok(Edge::Node(new));
        };
        let (level, rank) = (self.nodes[entry].level, self.nodes[new].rank());
        // The search starts at the edge's node. If the level has grown through another edge, that is not its first.
        let ids = &self.levels[level];
        let start = ids.iter().position(|id| *id == entry).unwrap_or(0);
        let place = ids.partition_point(|id| self.nodes[*id].rank() <= rank);

        if let Some(twin) = self.met_on_the_way(level, start, place.max(start), new) {
            if twin != new {
                self.overlay(twin, new)?;
            }
            return Ok(edge);
        }
        if start > 0 && place == start && self.levels[level][start - 1] == new {
            return Err(Why::Loop);
        }
        let is_in_a_level = self.levels[self.nodes[new].level] != [new];
        if is_in_a_level || (start > 0 && place <= start) {
            // libseccomp breaks its lists here, and may or may not get away with it.
            self.is_sure = false;
            return Err(Why::Loop);
        }
        self.levels[level].insert(place, new);
        self.nodes[new].level = level;
        Ok(if place == start {
            Edge::Node(new)
        } else {
            edge
        })
    }

    /// The first node with the same test, from `start` up to and including the one that `new` would go before.
    fn met_on_the_way(
        &mut self,
        level: usize,
        start: usize,
        place: usize,
        new: usize,
    ) -> Option<usize> {
        for kind in [Kind::Equality, Kind::UpperBound, Kind::LowerBound] {
            if kind <= self.nodes[new].kind
                && let Some(twin) = self.twin(level, start, new, kind)
            {
                return Some(twin);
            }
        }
        let next = *self.levels[level].get(place)?;
        (self.nodes[next].test == self.nodes[new].test).then_some(next)
    }

    /// Lays a new node over an old one that has the same test.
    fn overlay(&mut self, old: usize, new: usize) -> Result<(), Why> {
        let edges = self.nodes[new].edges;
        for result in [1, 0] {
            if let Edge::Outcome(outcome) = edges[result] {
                self.end_at(old, result, outcome, self.nodes[new].value)?;
            }
        }
        for result in [1, 0] {
            let Edge::Node(below) = edges[result] else {
                continue;
            };
            let edge = self.nodes[old].edges[result];
            if matches!(edge, Edge::Outcome(_)) {
                // The rest of the rule is lost, even what hangs on the other result.
                break;
            }
            self.nodes[old].edges[result] = self.join(edge, below)?;
        }
        Ok(())
    }

    /// Gives a result of a node the outcome of a rule whose last condition has this `value`.
    fn end_at(
        &mut self,
        id: usize,
        result: usize,
        outcome: Outcome,
        value: u64,
    ) -> Result<(), Why> {
        let node = &self.nodes[id];
        let (edge, is_upper, old_value) = (node.edges[result], node.test.word.is_upper, node.value);
        let takes_over = match edge {
            _ if self.has_only(edge, outcome) => true,
            Edge::Outcome(_) if is_upper && result == 1 => value > old_value,
            Edge::Outcome(_) if is_upper => {
                // 2.6 lets the lower number take over, and 2.5 does not.
                self.is_sure &= value >= old_value;
                value < old_value
            }
            _ => return Err(Why::Conflict),
        };
        if takes_over {
            self.nodes[id].edges[result] = Edge::Outcome(outcome);
        }
        Ok(())
    }

    /// Whether there is no other outcome at or below an edge.
    fn has_only(&mut self, edge: Edge, outcome: Outcome) -> bool {
        let level = match edge {
            Edge::Onward => return true,
            Edge::Outcome(other) => return other == outcome,
            Edge::Node(id) => self.nodes[id].level,
        };
        for place in 0..self.levels[level].len() {
            if self.spend().is_none() {
                break;
            }
            let [fails, passes] = self.nodes[self.levels[level][place]].edges;
            if !self.has_only(fails, outcome) || !self.has_only(passes, outcome) {
                return false;
            }
        }
        true
    }
}
