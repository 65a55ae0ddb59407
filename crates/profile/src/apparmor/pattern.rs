//! What patterns match, and where they overlap.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::{lengths, stock};

/// Longer than the name of any object.
const MAX_MATCHED_BYTES: usize = 256;
/// In one class. It bounds the work of a step.
const MAX_RANGES: usize = 32;

/// One step of a pattern. The next one follows it in the list.
enum Node {
    Byte(u8),
    /// One of `[a-z]`, or with `is_negated` of `[^a-z]`. `?` is `[^/]`.
    Class {
        ranges: Vec<(u8, u8)>,
        is_negated: bool,
    },
    /// `*`, or with slashes `**`.
    Repeat {
        takes_slash: bool,
    },
    /// Goes on at each of these steps, and takes no byte.
    Fork(Vec<usize>),
    End,
}

impl Node {
    fn any_but_slash() -> Self {
        Self::Class {
            ranges: vec![(b'/', b'/')],
            is_negated: true,
        }
    }

    fn takes(&self, byte: u8) -> bool {
        match self {
            Self::Byte(own) => *own == byte,
            Self::Class { ranges, is_negated } => {
                let is_in = |(low, high): &(u8, u8)| (*low..=*high).contains(&byte);
                ranges.iter().any(is_in) != *is_negated
            }
            Self::Repeat { takes_slash } => *takes_slash || byte != b'/',
            Self::Fork(_) | Self::End => false,
        }
    }
}

/// The paths that the same patterns match.
pub(crate) struct Region {
    /// One of the shortest.
    pub example: String,
    /// The numbers of those patterns, in order.
    pub patterns: Vec<usize>,
}

/// Patterns that are matched side by side. Each has the number of its turn.
#[derive(Default)]
pub(crate) struct Patterns {
    nodes: Vec<Node>,
    starts: Vec<usize>,
}

/// Whether a pattern matches a profile's name, if that can be told without a node.
pub(crate) fn matches(pattern: &str, name: &str) -> Option<bool> {
    let mut patterns = Patterns::default();
    if variables(pattern).next().is_some() || name.len() > MAX_MATCHED_BYTES {
        return None;
    }
    patterns.compile(pattern.as_bytes())?;
    let mut state = patterns.reach(vec![0]);
    for byte in name.bytes() {
        state = patterns.step(state.iter(), byte);
    }
    Some(!patterns.ended(&state).is_empty())
}

/// The names of the variables in a pattern.
pub(crate) fn variables(pattern: &str) -> impl Iterator<Item = &str> {
    pattern.match_indices("@{").filter_map(|(at, _)| {
        let name = lengths::name(&pattern[at + 2..]);
        let is_closed = pattern[at + 2 + name.len()..].starts_with('}');
        (!name.is_empty() && is_closed && !pattern[..at].ends_with('\\')).then_some(name)
    })
}

/// A path with the usual values for its variables, and single slashes. Any other variable matches only itself.
fn expanded(path: &str) -> Vec<u8> {
    let mut parts = path.split("@{");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (name, rest) = part.split_once('}').unwrap_or((part, ""));
        match stock::value(name) {
            Some(value) => text.push_str(value),
            None => text.extend(["@\\{", name, "\\}"]),
        }
        text.push_str(rest);
    }
    // The parser keeps exactly two slashes at the start, and then no path matches.
    let keeps_two = text.starts_with("//") && !text.starts_with("///");
    let mut bytes = text.into_bytes();
    bytes.dedup_by(|next, previous| *next == b'/' && *previous == b'/');
    if keeps_two {
        bytes.insert(0, b'/');
    }
    bytes
}

impl Patterns {
    /// Adds the pattern of a path. One that is broken, or spells a character by its code, gives false and matches nothing.
    pub fn add(&mut self, path: &str) -> bool {
        let start = self.nodes.len();
        let is_understood = self.compile(&expanded(path)).is_some();
        if !is_understood {
            self.nodes.truncate(start);
            self.nodes.push(Node::Fork(Vec::new()));
        }
        is_understood
    }

    fn compile(&mut self, pattern: &[u8]) -> Option<()> {
        self.starts.push(self.nodes.len());
        // For each open brace, where its alternatives start. A fork stands before each of those.
        let mut braces: Vec<Vec<usize>> = Vec::new();
        let mut at = 0;
        while let Some(&byte) = pattern.get(at) {
            at += 1;
            let node = match byte {
                b'\\' => {
                    at += 1;
                    let escaped = pattern.get(at - 1)?;
                    (!escaped.is_ascii_alphanumeric()).then_some(Node::Byte(*escaped))?
                }
                b'?' => Node::any_but_slash(),
                b'*' => {
                    let more = pattern[at..].iter().take_while(|next| **next == b'*');
                    let (more, follows_slash) = (more.count(), pattern[..at].ends_with(b"/*"));
                    at += more;
                    // A step of a path that is only stars is never empty.
                    if follows_slash && matches!(pattern.get(at), None | Some(b'/')) {
                        self.nodes.push(Node::any_but_slash());
                    }
                    Node::Repeat {
                        takes_slash: more > 0,
                    }
                }
                b'[' => {
                    let length = pattern[at..].iter().position(|next| *next == b']')?;
                    at += length + 1;
                    class(&pattern[at - 1 - length..at - 1])?
                }
                b']' => return None,
                b'{' => {
                    braces.push(vec![self.nodes.len() + 1]);
                    Node::Fork(Vec::new())
                }
                b',' if !braces.is_empty() => {
                    braces.last_mut()?.push(self.nodes.len() + 1);
                    Node::Fork(Vec::new())
                }
                b'}' => {
                    self.close(braces.pop().filter(|starts| starts.len() > 1)?);
                    continue;
                }
                _ => Node::Byte(byte),
            };
            self.nodes.push(node);
        }
        self.nodes.push(Node::End);
        braces.is_empty().then_some(())
    }

    /// Leads the `{` to each alternative, and each comma past the `}`.
    fn close(&mut self, starts: Vec<usize>) {
        let (opening, after) = (starts[0] - 1, self.nodes.len());
        for start in &starts[1..] {
            self.nodes[start - 1] = Node::Fork(vec![after]);
        }
        self.nodes[opening] = Node::Fork(starts);
    }

    /// These steps and all that follow them without a byte, in order.
    fn reach(&self, mut ahead: Vec<usize>) -> Vec<usize> {
        let mut found = BTreeSet::new();
        while let Some(at) = ahead.pop() {
            if found.insert(at) {
                match &self.nodes[at] {
                    Node::Fork(targets) => ahead.extend(targets),
                    Node::Repeat { .. } => ahead.push(at + 1),
                    _ => {}
                }
            }
        }
        Vec::from_iter(found)
    }

    fn step<'a>(&self, state: impl Iterator<Item = &'a usize>, byte: u8) -> Vec<usize> {
        let taking = state.filter(|at| self.nodes[**at].takes(byte));
        let next = taking.map(|at| match self.nodes[*at] {
            Node::Repeat { .. } => *at,
            _ => at + 1,
        });
        self.reach(next.collect())
    }

    fn ended(&self, state: &[usize]) -> Vec<usize> {
        let ends = state
            .iter()
            .filter(|at| matches!(self.nodes[**at], Node::End));
        ends.map(|at| self.starts.partition_point(|start| start <= at) - 1)
            .collect()
    }

    /// The state after each byte that may lead somewhere of its own, and the work that this took.
    fn successors(&self, state: &[usize]) -> (Vec<(u8, Vec<usize>)>, usize) {
        let (mut by_byte, mut wild) = (BTreeMap::<u8, Vec<usize>>::new(), Vec::new());
        let mut range_ends = BTreeSet::from([b'/']);
        for &at in state {
            match &self.nodes[at] {
                Node::Byte(byte) => by_byte.entry(*byte).or_default().push(at),
                Node::Class { ranges, .. } => {
                    wild.push(at);
                    range_ends.extend(ranges.iter().flat_map(|(low, high)| [*low, *high]));
                }
                Node::Repeat { .. } => wild.push(at),
                Node::Fork(_) | Node::End => {}
            }
        }
        if !wild.is_empty() {
            // The bytes between two ends of ranges are all alike, so the first that no pattern spells stands for the rest.
            let mut bytes: Vec<u8> = range_ends.iter().copied().collect();
            for after in [b'w', 0].iter().chain(&range_ends) {
                let is_spelt = |byte: &u8| by_byte.contains_key(byte);
                bytes.extend((after.saturating_add(1)..=u8::MAX).find(|byte| !is_spelt(byte)));
            }
            for byte in bytes {
                by_byte.entry(byte).or_default();
            }
        }
        let mut next: Vec<_> = by_byte
            .iter()
            .map(|(byte, own)| (*byte, self.step(own.iter().chain(&wild), *byte)))
            .collect();
        // Examples read best with letters.
        next.sort_by_key(|(byte, _)| (!byte.is_ascii_lowercase(), !byte.is_ascii_graphic()));
        let reached: usize = next.iter().map(|(_, state)| state.len()).sum();
        let work = reached + next.len() * wild.len();
        (next, work)
    }

    /// Every way in which the patterns overlap inside the first `count` of them.
    ///
    /// There may be exponentially many, so this gives up after `limit` steps of work.
    pub fn regions(&self, count: usize, limit: usize) -> Option<Vec<Region>> {
        let boundary = self.starts.get(count).copied().unwrap_or(usize::MAX);
        let first = self.reach(self.starts.clone());
        // For each state, the earlier state and the byte that led to it.
        let mut trail = vec![(0, 0)];
        let mut ahead = VecDeque::from([(0, first)]);
        let (mut seen, mut found, mut work) = (BTreeSet::new(), BTreeMap::new(), 0);
        while let Some((number, state)) = ahead.pop_front() {
            found.entry(self.ended(&state)).or_insert(number);
            let (successors, effort) = self.successors(&state);
            work += effort;
            for (byte, next) in successors {
                let is_path = byte != b'/' || trail[number].1 != b'/';
                let is_inside = next.first().is_some_and(|at| *at < boundary);
                if is_path && is_inside && seen.insert((byte == b'/', next.clone())) {
                    ahead.push_back((trail.len(), next));
                    trail.push((number, byte));
                    work += 8;
                }
            }
            if work > limit {
                return None;
            }
        }
        let mut regions = Vec::new();
        for (patterns, mut number) in found {
            if patterns.first().is_none_or(|first| *first >= count) {
                continue;
            }
            let mut bytes = Vec::new();
            while number > 0 {
                bytes.push(trail[number].1);
                number = trail[number].0;
            }
            work += bytes.len();
            if work > limit {
                return None;
            }
            bytes.reverse();
            let example = String::from_utf8_lossy(&bytes).into_owned();
            regions.push(Region { example, patterns });
        }
        Some(regions)
    }

    /// The same for all patterns, with as much work as their length warrants.
    pub fn quick_regions(&self) -> Option<Vec<Region>> {
        self.regions(self.starts.len(), 100 * self.nodes.len())
    }
}

fn class(inside: &[u8]) -> Option<Node> {
    let mut rest = inside.strip_prefix(b"^").unwrap_or(inside);
    let is_negated = rest.len() < inside.len();
    let mut ranges = BTreeSet::new();
    loop {
        rest = match rest {
            [] => break,
            [b'\\' | b'*' | b'?', ..] => return None,
            [low, b'-', high, rest @ ..] => {
                ranges.insert((*low, *high));
                rest
            }
            [byte, rest @ ..] => {
                ranges.insert((*byte, *byte));
                rest
            }
        };
    }
    let ranges = Vec::from_iter(ranges);
    let is_fine = (1..=MAX_RANGES).contains(&ranges.len());
    is_fine.then_some(Node::Class { ranges, is_negated })
}
