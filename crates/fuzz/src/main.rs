//! Runs libFuzzer on the parser that `BERTH_FUZZ` names.

#![no_main]

use std::sync::LazyLock;

use berth_fuzz::{PARSERS, Parser};

static PARSER: LazyLock<&Parser> = LazyLock::new(|| {
    let name = std::env::var("BERTH_FUZZ").unwrap_or_default();
    let found = PARSERS.iter().find(|parser| parser.name == name);
    found.unwrap_or_else(|| {
        eprintln!("error: BERTH_FUZZ names no parser; run cargo xtask fuzz");
        std::process::exit(2)
    })
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    (PARSER.run)(&String::from_utf8_lossy(bytes));
});
