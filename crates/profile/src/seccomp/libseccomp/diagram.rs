//! The outcome of every call of one syscall, as an ordered binary decision diagram.
//!
//! Equal diagrams are one object, so two programs behave alike exactly if they have the same one. A path decides each
//! of the 384 bits of the arguments at most once, and that bounds the recursion here.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet, VecDeque},
};

use super::{
    steps::{Next, Step, Steps},
    test::{Comparison, Test, Word},
};
use crate::seccomp::{
    rule::Outcome,
    space::{Bit, Space},
};

/// The bits of the arguments are numbered from the highest of the first. A leaf comes after them all.
const LEAF: usize = 6 * 64;
/// The work that may be done grows with the programs, up to a limit. It is counted in nodes looked at.
const WORK_AT_FIRST: usize = 200_000;
const WORK_PER_STEP: usize = 400;
const MAX_WORK: usize = 4_000_000;

/// The outcomes that a call may get lie between these, in the order of [`Outcome::leniency`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Possible {
    pub least: Outcome,
    pub most: Outcome,
}

impl Possible {
    pub fn is_known(&self) -> bool {
        self.least == self.most
    }

    fn only(outcome: Outcome) -> Self {
        Self {
            least: outcome,
            most: outcome,
        }
    }

    fn either(self, other: Self) -> Self {
        Self {
            least: std::cmp::min_by_key(self.least, other.least, |one| one.leniency()),
            most: self.most.or_more_lenient(other.most),
        }
    }

    fn more_lenient(self, other: Self) -> Self {
        Self {
            least: self.least.or_more_lenient(other.least),
            most: self.most.or_more_lenient(other.most),
        }
    }
}

/// A diagram among some [`Diagrams`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Diagram(usize);

#[derive(Clone, Copy)]
enum Node {
    Leaf(Possible),
    /// A bit, and what follows if it is 0 and if it is 1.
    Fork(usize, [Diagram; 2]),
}

/// The word and the mask in the register of a call that has gone astray. `None` if the register is as a step expects.
type Stale = Option<(Word, u32)>;

/// Makes diagrams. Each method gives `None` once the work has run out.
pub struct Diagrams {
    nodes: Vec<Node>,
    leaves: BTreeMap<Possible, Diagram>,
    /// For each bit.
    forks: Vec<BTreeMap<[Diagram; 2], Diagram>>,
    work_done: usize,
    work_allowed: usize,
}

impl Diagrams {
    pub fn new() -> Self {
        Self {
            nodes: Vec::new(),
            leaves: BTreeMap::new(),
            forks: vec![BTreeMap::new(); LEAF],
            work_done: 0,
            work_allowed: WORK_AT_FIRST,
        }
    }

    /// What a program does.
    pub fn of(&mut self, steps: &Steps) -> Option<Diagram> {
        self.work_allowed = MAX_WORK.min(self.work_allowed + WORK_PER_STEP * steps.list.len());
        let mut arrivals = vec![BTreeSet::from([None]); steps.list.len()];
        for (at, step) in steps.list.iter().enumerate().rev() {
            for stale in arrivals[at].clone() {
                self.spend()?;
                for next in step.next {
                    if let Next::Step(next) = next {
                        arrivals[next].insert(arrival(&as_run(step, stale), &steps.list[next]));
                    }
                }
            }
        }

        let mut made: Vec<BTreeMap<Stale, Diagram>> = Vec::new();
        for (step, arrivals) in steps.list.iter().zip(arrivals) {
            let mut own = BTreeMap::new();
            for stale in arrivals {
                let test = as_run(step, stale);
                let next = step.next.map(|next| match next {
                    Next::Outcome(outcome) => self.leaf(Possible::only(outcome)),
                    Next::Step(next) => made[next][&arrival(&test, &steps.list[next])],
                });
                let mut diagram = self.branch(&test, 32, next, &mut BTreeMap::new())?;
                // The load may have been put back.
                if let Some(loaded) = own.get(&None) {
                    let both = [diagram, *loaded];
                    diagram = self.combine(both, Possible::either, &mut BTreeMap::new())?;
                }
                own.insert(stale, diagram);
            }
            made.push(own);
        }
        Some(match steps.start {
            Next::Outcome(outcome) => self.leaf(Possible::only(outcome)),
            Next::Step(start) => made[start][&None],
        })
    }

    /// For each call, the most lenient of its outcomes. `None` also if there is no diagram.
    pub fn union(&mut self, all: Vec<Diagram>) -> Option<Diagram> {
        // Joining those of like size first keeps a large one from being walked again for each small one.
        let mut queue = VecDeque::from(all);
        loop {
            let first = queue.pop_front()?;
            let Some(second) = queue.pop_front() else {
                return Some(first);
            };
            let both = [first, second];
            queue.push_back(self.combine(both, Possible::more_lenient, &mut BTreeMap::new())?);
        }
    }

    /// The pairs of outcomes that some call has.
    pub fn pairs(&mut self, one: Diagram, other: Diagram) -> Option<BTreeSet<[Possible; 2]>> {
        let (mut pairs, mut seen) = (BTreeSet::new(), BTreeSet::new());
        let mut open = vec![[one, other]];
        while let Some(both) = open.pop() {
            if let [Node::Leaf(one), Node::Leaf(other)] = both.map(|it| self.nodes[it.0]) {
                pairs.insert([one, other]);
            } else if seen.insert(both) {
                self.spend()?;
                open.extend(self.halves(both, self.first_bit(both)));
            }
        }
        Some(pairs)
    }

    /// Pieces that do not overlap, for the calls whose outcome is wanted. `None` also if there are over `limit`.
    pub fn pieces(
        &mut self,
        diagram: Diagram,
        is_wanted: impl Fn(Outcome) -> bool,
        limit: usize,
    ) -> Option<Vec<(Space, Outcome)>> {
        let (mut pieces, mut open) = (Vec::new(), vec![(Space::default(), diagram)]);
        while let Some((space, diagram)) = open.pop() {
            self.spend()?;
            match self.nodes[diagram.0] {
                Node::Leaf(leaf) if is_wanted(leaf.most) => pieces.push((space, leaf.most)),
                Node::Leaf(_) => {}
                Node::Fork(bit, halves) => {
                    let (index, mask) = (bit / 64, 1 << (63 - bit % 64));
                    let spaces = space.split(Bit { index, mask });
                    open.extend(spaces.into_iter().zip(halves).rev());
                }
            }
            if pieces.len() > limit {
                return None;
            }
        }
        Some(pieces)
    }

    /// Chooses by a test, for the calls that equal its number in all but the lowest `bits_left`.
    fn branch(
        &mut self,
        test: &Test,
        bits_left: usize,
        next: [Diagram; 2],
        known: &mut BTreeMap<(usize, [Diagram; 2]), Diagram>,
    ) -> Option<Diagram> {
        if bits_left == 0 || next[0] == next[1] {
            return Some(next[usize::from(test.comparison != Comparison::Above)]);
        }
        if let Some(diagram) = known.get(&(bits_left, next)) {
            return Some(*diagram);
        }
        self.spend()?;
        let start_of_word = test.word.index as usize * 64 + if test.word.is_upper { 0 } else { 32 };
        let (own_bit, mask) = (start_of_word + 32 - bits_left, 1 << (bits_left - 1));
        let bit = own_bit.min(self.first_bit(next));

        let mut halves = [next[0]; 2];
        for (value, next) in self.halves(next, bit).into_iter().enumerate() {
            let is_set = value == 1 && test.mask & mask != 0;
            halves[value] = match is_set.cmp(&(test.datum & mask != 0)) {
                _ if bit < own_bit => self.branch(test, bits_left, next, known)?,
                Ordering::Equal => self.branch(test, bits_left - 1, next, known)?,
                Ordering::Greater if test.comparison >= Comparison::Above => next[1],
                Ordering::Greater | Ordering::Less => next[0],
            };
        }
        let diagram = self.fork(bit, halves);
        known.insert((bits_left, next), diagram);
        Some(diagram)
    }

    fn combine(
        &mut self,
        both: [Diagram; 2],
        join: fn(Possible, Possible) -> Possible,
        known: &mut BTreeMap<[Diagram; 2], Diagram>,
    ) -> Option<Diagram> {
        if both[0] == both[1] {
            return Some(both[0]);
        }
        if let [Node::Leaf(one), Node::Leaf(other)] = both.map(|it| self.nodes[it.0]) {
            return Some(self.leaf(join(one, other)));
        }
        if let Some(diagram) = known.get(&both) {
            return Some(*diagram);
        }
        self.spend()?;
        let bit = self.first_bit(both);
        let [clear, set] = self.halves(both, bit);
        let halves = [
            self.combine(clear, join, known)?,
            self.combine(set, join, known)?,
        ];
        let diagram = self.fork(bit, halves);
        known.insert(both, diagram);
        Some(diagram)
    }

    fn first_bit(&self, both: [Diagram; 2]) -> usize {
        let [one, other] = both.map(|diagram| match self.nodes[diagram.0] {
            Node::Leaf(_) => LEAF,
            Node::Fork(bit, _) => bit,
        });
        one.min(other)
    }

    /// Both diagrams for the calls in which the bit is 0, and both for those in which it is 1.
    fn halves(&self, both: [Diagram; 2], bit: usize) -> [[Diagram; 2]; 2] {
        [0, 1].map(|value| {
            both.map(|diagram| match self.nodes[diagram.0] {
                Node::Fork(own, halves) if own == bit => halves[value],
                _ => diagram,
            })
        })
    }

    fn leaf(&mut self, possible: Possible) -> Diagram {
        *self.leaves.entry(possible).or_insert_with(|| {
            self.nodes.push(Node::Leaf(possible));
            Diagram(self.nodes.len() - 1)
        })
    }

    fn fork(&mut self, bit: usize, halves: [Diagram; 2]) -> Diagram {
        if halves[0] == halves[1] {
            return halves[0];
        }
        *self.forks[bit].entry(halves).or_insert_with(|| {
            self.nodes.push(Node::Fork(bit, halves));
            Diagram(self.nodes.len() - 1)
        })
    }

    fn spend(&mut self) -> Option<()> {
        if self.work_done == self.work_allowed {
            return None;
        }
        self.work_done += 1;
        Some(())
    }
}

/// The test that a step makes of what is in the register.
fn as_run(step: &Step, stale: Stale) -> Test {
    let Some((word, mut mask)) = stale else {
        return step.test;
    };
    if step.masks {
        mask &= step.test.mask;
    }
    Test {
        word,
        mask,
        ..step.test
    }
}

/// The state in which a call comes to a step after a test.
fn arrival(after: &Test, step: &Step) -> Stale {
    let stale = Some((after.word, after.mask));
    if step.loads || as_run(step, stale) == step.test {
        return None;
    }
    stale
}
