//! What `apparmor_parser` makes of a text: the bytes for the kernel, and the automaton of the file rules in them.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
};

use berth_testbed::vm;

/// A folder in which another version of Debian's packages is unpacked, with their libraries, to test against instead.
pub fn other_root() -> Option<PathBuf> {
    std::env::var_os("BERTH_TEST_APPARMOR_ROOT").map(PathBuf::from)
}

/// The folder that the parser runs in.
pub fn root() -> PathBuf {
    other_root().unwrap_or_else(|| vm::files().unwrap().join("root"))
}

fn parser() -> Command {
    const PARSER: &str = "/sbin/apparmor_parser";
    let mut command = vm::program(PARSER).unwrap();
    if let Some(root) = other_root() {
        command = Command::new("chroot");
        command.arg(root).arg(PARSER);
    }
    command.args(["--skip-kernel-load", "--skip-cache", "--quiet", "--jobs=0"]);
    // Without differential encoding, one look-up gives an automaton's next state.
    command.arg("-Ono-diff-encode");
    // Otherwise it leaves out what this machine's kernel lacks.
    command.arg("--features-file=/usr/share/apparmor-features/features");
    command
}

/// One value of the kernel's format.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Item {
    Key(String),
    Text(String),
    Automaton(Vec<u8>),
    Other(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Profile {
    pub name: String,
    attachment: Vec<Item>,
    rest: Vec<Item>,
}

pub fn compile(text: &str) -> Result<Vec<Profile>, String> {
    compile_with(&[], text)
}

/// The profiles and their children by name, or the parser's complaint.
pub fn compile_with(flags: &[&str], text: &str) -> Result<Vec<Profile>, String> {
    let mut command = parser();
    command.arg("--stdout").args(flags);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // It stops reading at the first error.
    child.stdin.take().unwrap().write_all(text.as_bytes()).ok();
    let output = child.wait_with_output().unwrap();
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    let items = items(&output.stdout);
    let is_key = |item: &Item, key: &str| *item == Item::Key(key.into());
    let mut profiles = Vec::new();
    for items in items.split(|item| is_key(item, "profile")).skip(1) {
        // The next profile's version follows the end of this one's structure.
        let end = items
            .iter()
            .rposition(|item| *item == Item::Other(vec![8]))
            .unwrap();
        let flags = items.iter().position(|item| is_key(item, "flags")).unwrap();
        let Item::Text(name) = &items[1] else {
            panic!("a profile starts with its name");
        };
        profiles.push(Profile {
            name: name.clone(),
            attachment: items[2..flags].to_vec(),
            rest: items[flags..end].to_vec(),
        });
    }
    profiles.sort();
    Ok(profiles)
}

fn items(mut bytes: &[u8]) -> Vec<Item> {
    let mut items = Vec::new();
    while let [tag, rest @ ..] = bytes {
        let number = |size: usize| {
            rest[..size]
                .iter()
                .rev()
                .fold(0, |all, byte| all << 8 | usize::from(*byte))
        };
        let (skipped, length) = match tag {
            0..=3 => (0, 1 << tag),
            4 | 5 => (2, number(2)),
            6 => (4, number(4)),
            11 => (0, 2),
            _ => (0, 0),
        };
        let value = &rest[skipped..skipped + length];
        let text = || String::from_utf8_lossy(&value[..length - 1]).into_owned();
        items.push(match tag {
            4 => Item::Key(text()),
            5 => Item::Text(text()),
            // Zeros before it align it in the whole.
            6 => Item::Automaton(
                value
                    .iter()
                    .copied()
                    .skip_while(|byte| *byte == 0)
                    .collect(),
            ),
            _ => Item::Other(bytes[..=length].to_vec()),
        });
        bytes = &rest[skipped + length..];
    }
    items
}

impl Profile {
    pub fn is_attached(&self) -> bool {
        !self.attachment.is_empty()
    }

    pub fn detach(&mut self) {
        self.attachment.clear();
    }

    /// Whether both mean the same. The parser may number the states of equal automata differently.
    pub fn is_like(&self, other: &Self) -> bool {
        let is_like = |pair: (&Item, &Item)| match pair {
            (one, other) if one == other => true,
            (Item::Automaton(one), Item::Automaton(other)) => {
                Automaton::read(one).is_like(&Automaton::read(other))
            }
            _ => false,
        };
        let [own, others] = [self, other].map(|one| [&one.attachment[..], &one.rest].concat());
        self.name == other.name && own.len() == others.len() && own.iter().zip(&others).all(is_like)
    }
}

pub fn are_alike(one: &[Profile], other: &[Profile]) -> bool {
    one.len() == other.len() && one.iter().zip(other).all(|(one, other)| one.is_like(other))
}

/// With appending, linking and locking.
pub const WRITE: usize = 2 | 8 | LINK | 32;
pub const READ: usize = 4;
const LINK: usize = 16;
pub const MAP: usize = 64;

/// The tables of an automaton, by the kernel's numbers.
pub struct Automaton(BTreeMap<usize, Vec<usize>>);

impl Automaton {
    /// That of the file rules of a profile, which is its last.
    pub fn of_files(text: &str) -> Self {
        let profiles = compile(text).unwrap_or_else(|error| panic!("{error}\n{text}"));
        let last = profiles[0].rest.iter().rev().find_map(|item| match item {
            Item::Automaton(bytes) => Some(bytes),
            _ => None,
        });
        Self::read(last.unwrap())
    }

    fn read(whole: &[u8]) -> Self {
        let number = |bytes: &[u8]| {
            bytes
                .iter()
                .fold(0, |all, byte| all << 8 | usize::from(*byte))
        };
        let (mut bytes, mut tables) = (&whole[number(&whole[4..8])..], BTreeMap::new());
        while !bytes.is_empty() {
            let (width, count) = (number(&bytes[2..4]), number(&bytes[8..12]));
            let values = bytes[12..12 + width * count].chunks(width).map(number);
            tables.insert(number(&bytes[..2]), values.collect());
            bytes = &bytes[(12 + width * count).next_multiple_of(8)..];
        }
        Self(tables)
    }

    /// Whether both have the same permissions, and the same audit bits, after any bytes.
    fn is_like(&self, other: &Self) -> bool {
        let verdict =
            |one: &Self, state: usize| [1, 7].map(|table| one.0.get(&table).map(|all| all[state]));
        let (mut ahead, mut seen) = (vec![(1, 1)], BTreeSet::new());
        while let Some((own, others)) = ahead.pop() {
            if verdict(self, own) != verdict(other, others) {
                return false;
            }
            let next =
                (0..=u8::MAX).map(|byte| (self.walk(own, &[byte]), other.walk(others, &[byte])));
            ahead.extend(next.filter(|pair| seen.insert(*pair)));
        }
        true
    }

    fn walk(&self, state: usize, bytes: &[u8]) -> usize {
        let [base, check, default, next] = [2, 3, 4, 8].map(|table| &self.0[&table]);
        bytes.iter().fold(state, |state, byte| {
            let byte = usize::from(*byte);
            let class = self.0.get(&5).map_or(byte, |classes| classes[byte]);
            let at = (base[state] & 0xff_ffff) + class;
            if check[at] == state {
                next[at]
            } else {
                default[state]
            }
        })
    }

    /// What a process may do that does not own the file. A link is judged with its target, which follows a zero.
    fn permissions(&self, state: usize) -> usize {
        let of = |state: usize| self.0[&1][state] >> 14 & 0x7f;
        of(state) & !LINK | of(self.walk(state, b"\0/x")) & LINK
    }

    pub fn allows(&self, path: &str) -> usize {
        self.permissions(self.walk(1, path.as_bytes()))
    }
}

/// Each combination of permissions that the automata give to some path, with such a path.
pub fn combinations(automata: &[&Automaton]) -> BTreeMap<Vec<usize>, String> {
    let step = |states: &[usize], byte: u8| -> Vec<usize> {
        let pairs = automata.iter().zip(states);
        pairs
            .map(|(files, state)| files.walk(*state, &[byte]))
            .collect()
    };
    let mut ahead = VecDeque::from([(step(&vec![1; automata.len()], b'/'), String::from("/"))]);
    let (mut seen, mut found) = (BTreeSet::new(), BTreeMap::new());
    while let Some((states, path)) = ahead.pop_front() {
        for byte in (b'+'..=b'z').filter(|byte| *byte != b'/' || !path.ends_with('/')) {
            let next = step(&states, byte);
            if seen.insert((next.clone(), byte == b'/')) {
                ahead.push_back((next, format!("{path}{}", char::from(byte))));
            }
        }
        let pairs = automata.iter().zip(&states);
        let permissions = pairs.map(|(files, state)| files.permissions(*state));
        found.entry(permissions.collect()).or_insert(path);
    }
    found
}
