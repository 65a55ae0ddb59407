//! Seeded policies and specs.

use fastrand::Rng;
use serde_json::{Value, json};

/// Each line is a family of rules. Some mean the same as their neighbours, and some only nearly.
///
/// Transitions have one target between them, because the parser numbers targets in their order.
const FAMILIES: [&str; 24] = [
    "/a rw, | /a wr, | rw /a, | file \"/a\" rw, | /a r, /a w, | allow /a\n rw, | /a r, | /a ra, | /a r, /a a, /a w, | /a RW,",
    "deny /a w, | deny w /a, | audit deny /a w, | deny /a r, | deny owner /a w, | deny /a a, deny /a w,",
    "deny /b rl, | deny /b r, deny /b l, | deny /b l, | deny /b rk,",
    "/b lk, | /b l, /b k, | l /b -> /a, | link /b -> /a, | link subset /b -> /a,",
    "audit /b rw, | audit /b r, audit /b w, | audit /b r, /b w, | /b rw,",
    "owner /{a,b}/** rk, | owner \"/{a,b}/**\" kr, | owner { /{a,b}/** rk, } | /{a,b}/** rk, | other /{a,b}/** rk,",
    "\"/a b\" r, | /a\\ b r, | \"/a  b\" r, | \"/a,b\" r, | /a,b r, | /a#b r, | /a # b\n r,",
    "/x ix, | /x rix, | /x ixr, | /x r, /x ix, | /x px, | /x Px, | /x pix, | unsafe /x Px,",
    "/y rpx -> t, | /y r, /y px -> t, | px /y -> \"t\", r /y, | /y rcx -> t, | /y rpx,",
    "/z* ix, | /z? px, | /z* ux, | deny /z* x,",
    "capability chown kill, | capability kill,capability chown, | capability chown, | capability, | audit { capability chown kill, }",
    "deny capability kill, | audit deny capability kill, | deny capability\n kill,",
    "network inet stream, | network  inet\n stream, | network tcp, | network inet, | deny network inet stream,",
    "signal (send, receive) peer=q, | signal (receive send) peer=\"q\", | signal send peer=q, signal (receive) peer=q, | signal peer=q, | signal send peer=q,",
    "signal set=(hup, int) peer=p, | signal peer=p set=(\"int\" hup), | signal set=hup peer=p, | signal set=(hup) peer=p,",
    "ptrace (read, trace), | ptrace read, ptrace trace, | ptrace (trace read) peer=@{profile_name}, | deny ptrace (read, trace),",
    "unix (send, connect) type=stream peer=(label=q, addr=none), | unix (connect send) type=stream peer=(addr=none label=\"q\"), | unix send type=stream peer=(label=q addr=none), unix connect type=stream peer=(label=q addr=none), | unix (send, connect) type=stream,",
    "dbus (send, receive) bus=system path=/a, | dbus receive path=/a bus=system, dbus send bus=\"system\" path=/a, | dbus bind name=a,",
    "mount options=(ro, bind) /a -> /b, | mount options=(ro bind) \"/a\" -> /b, | mount options in (ro, bind) /a -> /b, | mount options=(ro, bind) /b -> /a, | umount /a,",
    "set rlimit nofile <= 5, | set rlimit nofile<=5, | set rlimit nofile <= 6, | set rlimit data <= 5M,",
    "set rlimit ofile <= 7, | set rlimit nproc <= 7,",
    "/@{V}/f r, | \"/@{V}/f\" r, | if ${B} { /f r, } | if ${B} { /f r, } else { /g r, } | if not ${B} { /f r, } else { /g r, }",
    "change_profile -> q, | change_profile -> \"q\", | change_profile /x -> q, | change_profile,",
    "pivot_root /a, | pivot_root oldroot=/b /a, | pivot_root,",
];
const PREAMBLES: &str = "@{V}=a b\n${B}=true | ${B} = true\n@{V} = \"b\" a | @{V}=a\n@{V}+=b\n${B}=true | @{V}=a\n${B}=true \
    | @{V}=a b\n${B}=false | @{V}=a b\n${B}=true\nalias /a -> /c, | abi <abi/3.0>,\n@{V}=a b\n${B}=true";
const FLAGS: &str = " | flags=(enforce) | flags=(audit, attach_disconnected) | (attach_disconnected audit) | flags=(complain)";
const CHILDREN: &str =
    "profile c | profile \"c\" | ^c | hat c | profile c /x | profile c (complain) | profile d";

fn pick(rng: &mut Rng, family: &'static str) -> &'static str {
    rng.choice(family.split('|').collect::<Vec<_>>())
        .unwrap()
        .trim()
}

/// A profile `p` with a child. Each part is a family and the choice from it.
#[derive(Clone)]
pub struct Policy {
    /// The preamble, the flags, the child's header, and then the rules.
    parts: Vec<(&'static str, &'static str)>,
    /// The rules from here on are the child's.
    child_start: usize,
}

impl Policy {
    pub fn new(rng: &mut Rng) -> Self {
        let mut families = vec![PREAMBLES, FLAGS, CHILDREN];
        families.extend((0..rng.usize(2..7)).map(|_| rng.choice(FAMILIES).unwrap()));
        Self {
            child_start: rng.usize(4..=families.len()),
            parts: families
                .into_iter()
                .map(|family| (family, pick(rng, family)))
                .collect(),
        }
    }

    /// Chooses one part anew, reorders the parent's rules, and now and then moves one into the child.
    pub fn varied(&self, rng: &mut Rng) -> Self {
        let mut other = self.clone();
        let part = &mut other.parts[rng.usize(..self.parts.len())];
        part.1 = pick(rng, part.0);
        rng.shuffle(&mut other.parts[3..self.child_start]);
        other.child_start -= usize::from(rng.u8(..10) == 0);
        other
    }

    pub fn text(&self, rng: &mut Rng) -> String {
        let mut lines = |parts: &[(&str, &str)]| -> String {
            let ends = ["\n", " ", "\n\n\t", " # } \"\n"];
            parts
                .iter()
                .flat_map(|(_, rule)| [*rule, rng.choice(ends).unwrap()])
                .collect()
        };
        let (own, childs) = (
            lines(&self.parts[3..self.child_start]),
            lines(&self.parts[self.child_start..]),
        );
        let [preamble, flags, child] = [0, 1, 2].map(|at| self.parts[at].1);
        format!("{preamble}\nprofile p {flags} {{\n{own}{child} {{\n{childs}}}\n}}\n")
    }
}

/// The text with a few characters removed, or with one of `insertions` in it.
pub fn damaged(rng: &mut Rng, text: &str, insertions: &[&str]) -> String {
    let (mut text, at) = (text.to_owned(), rng.usize(..text.len()));
    if rng.u8(..3) == 0 {
        text.replace_range(at..(at + rng.usize(1..3)).min(text.len()), "");
    } else {
        text.insert_str(at, rng.choice(insertions).unwrap());
    }
    text
}

/// They overlap each other, the guards and `abstractions/base`.
const PATHS: [&str; 17] = [
    "/d/**",
    "/d/*",
    "/d/a",
    "/d/b",
    "/d/?",
    "/d/a/**",
    "/d/a/b",
    "/d/*/b",
    "/d/**.log",
    "/d//a",
    "/e",
    "/**",
    "/dev/*",
    "/proc/@{pid}/*",
    "@{PROC}/1/maps",
    "/usr/lib/x",
    "/proc/sys/**",
];

pub fn spec(rng: &mut Rng) -> Value {
    let mut paths = |most: u8| -> Vec<&str> {
        (0..rng.u8(..=most))
            .map(|_| rng.choice(PATHS).unwrap())
            .collect()
    };
    let mut spec = crate::files(&paths(2), &paths(1), &paths(1));
    spec["abstract"]["executable"] =
        json!({"allowedExecutables": paths(1), "allowedLibraries": paths(1)});
    spec
}
