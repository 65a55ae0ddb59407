//! A short run of every parser on its seeds, damaged at random.

use berth_fuzz::{PARSERS, Parser};
use fastrand::Rng;

const CASES: u64 = 2000;
const HOSTILE: [&str; 20] = [
    "\"", "'", "(", ")", "{", "}", "[", "\n", "\t", "é", "\u{85}", "\u{2003}", "#", ";", "\\", ",",
    ": ", "@{", "*", "9",
];

/// Up to `most` bytes from anywhere in a text.
fn some_part(rng: &mut Rng, text: &str, most: usize) -> std::ops::Range<usize> {
    let start = text.floor_char_boundary(rng.usize(..=text.len()));
    start..text.floor_char_boundary(start + rng.usize(..=most))
}

fn damaged(parser: &Parser, seed: u64) -> String {
    let mut rng = Rng::with_seed(seed);
    let mut text = parser.seeds[rng.usize(..parser.seeds.len())].to_owned();
    for _ in 0..rng.u8(1..4) {
        let other = parser.seeds[rng.usize(..parser.seeds.len())];
        let piece = match rng.u8(..3) {
            0 => "",
            1 => HOSTILE[rng.usize(..HOSTILE.len())],
            _ => &other[some_part(&mut rng, other, 30)],
        };
        text.replace_range(some_part(&mut rng, &text, 4), piece);
    }
    text
}

#[test]
fn no_damaged_text_crashes_a_parser() {
    for parser in &PARSERS {
        for seed in parser.seeds {
            assert!(
                (parser.run)(seed),
                "{} refuses its seed:\n{seed}",
                parser.name
            );
        }
        let mut taken = 0;
        for seed in 0..CASES {
            let text = damaged(parser, seed);
            let result = std::panic::catch_unwind(|| (parser.run)(&text));
            assert!(result.is_ok(), "{} crashed on {text:?}", parser.name);
            taken += u64::from(result.is_ok_and(|is_taken| is_taken));
        }
        assert!(taken > CASES / 50, "{} took only {taken}", parser.name);
    }
}
