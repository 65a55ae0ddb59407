//! Seeded values and YAML text, made of the pieces on which readers disagree.

use fastrand::Rng;
use serde_json::{Value, json};

const WORDS: &str = "y Y n N yes Yes YES yEs no NO on On ON oN off Off true True tRUE false null Null NULL nULL ~ = << \
    0 -0 +1 007 0644 -0644 08 0o17 0O17 0x1F -0x1f 0X1f 0x 0b101 0b-1 -0b1 0B1 1_000 _1 1_ 0_x1 1:20 190:20:30 1.0 1. .5 \
    -.5 +.5 .5_0 ._5 1_0.5 1e3 1E-3 1e+21 1e999 .e1 1.2.3 0.1 3.14159265358979 123456789.125 1e7 0.00001 +inf -nan \
    Infinity 9223372036854775807 9223372036854775808 -9223372036854775808 -9223372036854775809 18446744073709551616 \
    2001-12-14 2001-12-14T21:59:43.10-05:00 2001-1-2 a-b a:b a#b --flag ---x ...x café 512Mi /etc/hosts";
const DIGITS: [&str; 16] = [
    "0",
    "0",
    "1",
    "7",
    "9",
    "_",
    ".",
    "-",
    "+",
    "e",
    "E",
    "x",
    "b",
    "o",
    "f",
    "12345678901",
];
const PIECES: [&str; 48] = [
    " ",
    " ",
    "  ",
    "\t",
    "\n",
    "\n",
    "\n",
    "\n\n",
    "\r",
    "\r\n",
    "---",
    "\n---\n",
    "\n...\n",
    "#",
    " #",
    ": ",
    ":",
    "- ",
    "-",
    "? ",
    "?",
    "'",
    "\"",
    "\\",
    "|",
    ">",
    "&a",
    "*a",
    "!",
    "%",
    "@",
    "`",
    "[",
    "]",
    "{",
    "}",
    ",",
    "\0",
    "\u{1b}",
    "\u{7f}",
    "\u{85}",
    "\u{a0}",
    "\u{2028}",
    "\u{2029}",
    "\u{feff}",
    "\u{fffe}",
    "\u{fffd}",
    "\u{1f600}",
];

fn pick<'a>(rng: &mut Rng, all: &[&'a str]) -> &'a str {
    all[rng.usize(..all.len())]
}

/// A scalar that needs no quotes, and often is no string without them.
fn word(rng: &mut Rng) -> String {
    if rng.bool() {
        return pick(rng, &WORDS.split(' ').collect::<Vec<_>>()).into();
    }
    (0..rng.usize(2..6)).map(|_| pick(rng, &DIGITS)).collect()
}

fn string(rng: &mut Rng) -> String {
    let piece = |rng: &mut Rng| match rng.u8(..20) {
        0..6 => word(rng),
        6 => "several words ".repeat(rng.usize(..12)),
        7..11 => pick(rng, &PIECES[..8]).into(),
        _ => pick(rng, &PIECES).into(),
    };
    let most = if rng.bool() { 1 } else { 6 };
    (0..rng.usize(..=most)).map(|_| piece(rng)).collect()
}

/// A key of over 1,024 characters needs a syntax of its own.
fn long_at_times(rng: &mut Rng) -> String {
    let length = if rng.u8(..30) == 0 {
        rng.usize(1010..1030)
    } else {
        0
    };
    "k".repeat(length) + &string(rng)
}

pub fn value(rng: &mut Rng, depth: u32) -> Value {
    match rng.u8(..if depth == 0 { 8 } else { 14 }) {
        0 => [
            json!(null),
            json!(true),
            json!(rng.i64(..)),
            json!(1e21),
            json!(5e-324),
        ][rng.usize(..5)]
        .clone(),
        1 => json!(0.5 + rng.f64() / 4.0),
        2..8 => string(rng).into(),
        8..11 => (0..rng.usize(..4)).map(|_| value(rng, depth - 1)).collect(),
        _ => (0..rng.usize(..4))
            .map(|_| (long_at_times(rng), value(rng, depth - 1)))
            .collect(),
    }
}

/// The text of a value that follows a key or a dash at this indentation. `*word` and `*map` must be defined.
pub fn yaml(rng: &mut Rng, indent: usize) -> String {
    let pad = " ".repeat(indent + 2);
    let lines = |rng: &mut Rng, line: &dyn Fn(&mut Rng) -> String| -> String {
        (0..rng.usize(1..4)).map(|_| line(rng)).collect()
    };
    match rng.u8(..if indent > 4 { 6 } else { 12 }) {
        0..4 => {
            let (space, end) = (
                pick(rng, &[" ", "  "]),
                pick(rng, &["", "", " ", "\t", " # c", "\n"]),
            );
            format!("{space}{}{end}\n", flow(rng, 2))
        }
        4 => {
            let header = pick(rng, &["|", "|-", "|+", ">", ">-", ">+", "|2", "| # c"]);
            let line = |rng: &mut Rng| {
                format!(
                    "{pad}{}\n",
                    pick(rng, &["a b", "", " c", "\td", "# e", "---", "f: g "])
                )
            };
            format!(" {header}\n{pad}first\n{}", lines(rng, &line))
        }
        5 => pick(
            rng,
            &["\n", " one\n          two\n", " 'it''s\n\n         so'\n"],
        )
        .into(),
        6..8 => "\n".to_owned() + &lines(rng, &|rng| format!("{pad}-{}", yaml(rng, indent + 2))),
        _ => {
            let entry = |rng: &mut Rng| match rng.u8(..6) {
                0 => format!(
                    "{pad}<<: {}\n",
                    pick(rng, &["*map", "[{a: 3}, *map]", "{b: 4}"])
                ),
                _ => format!("{pad}{}:{}", key(rng), yaml(rng, indent + 2)),
            };
            format!(
                "{}\n{}",
                pick(rng, &["", "", " &other", " !!map"]),
                lines(rng, &entry)
            )
        }
    }
}

/// kubectl picks at random between two keys of different types that it prints alike, so these all differ.
fn key(rng: &mut Rng) -> &'static str {
    let keys = "a a b b \"a\" on No 0x10 010 -3 1.5 1e3 1e7 .00001 3.14159265358979 2001-12-14 '<<' .inf =";
    pick(rng, &keys.split(' ').collect::<Vec<_>>())
}

fn flow(rng: &mut Rng, depth: u32) -> String {
    let several = |rng: &mut Rng, one: &dyn Fn(&mut Rng) -> String| {
        let all: Vec<String> = (0..rng.usize(..4)).map(|_| one(rng)).collect();
        all.join(pick(rng, &[", ", ",\t", ",\n         "]))
    };
    match rng.u8(..if depth == 0 { 9 } else { 12 }) {
        0..6 => word(rng),
        6 => format!(
            "{} {}",
            pick(rng, &["!!str", "!own", "!", "&other"]),
            word(rng)
        ),
        7 => format!("'{}'", word(rng)),
        8 => {
            let tagged = [
                "*word",
                "*map",
                "!!int \"0x10\"",
                "!!float 1",
                "!!bool 'on'",
                "!!binary aGk=",
                "!!null ''",
            ];
            let quoted = [
                "\"\\t\\x41\\u00e9\\N\\L\\e\\ \\_\"",
                "\"it\\'s\"",
                "\"a\u{2028}b\"",
                "[cat, -]",
            ];
            pick(rng, &[&tagged[..], &quoted].concat()).into()
        }
        9..11 => format!("[{}]", several(rng, &|rng| flow(rng, depth - 1))),
        _ => format!(
            "{{{}}}",
            several(rng, &|rng| format!(
                "{}: {}",
                key(rng),
                flow(rng, depth - 1)
            ))
        ),
    }
}

/// The text with a few slips of the hand.
pub fn damaged(rng: &mut Rng, text: &str) -> String {
    let mut text = text.to_owned();
    for _ in 0..rng.usize(1..4) {
        let at = text.floor_char_boundary(rng.usize(..=text.len()));
        let end = text.floor_char_boundary(at + rng.usize(..2));
        text.replace_range(at..end, pick(rng, &PIECES));
    }
    text
}
