//! `cargo xtask fuzz`: libFuzzer on Berth's parsers.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use berth_fuzz::PARSERS;
use berth_testbed::product;
use clap::builder::PossibleValuesParser;

use crate::cargo;

/// One input that takes longer counts as a hang.
const HANG_SECONDS: u32 = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Which parsers to fuzz; all by default
    #[arg(value_parser = PossibleValuesParser::new(PARSERS.iter().map(|parser| parser.name)))]
    parsers: Vec<String>,
    /// How long to fuzz each
    #[arg(long, default_value_t = 600)]
    seconds: u32,
}

/// Inputs that reached new code are kept for the next run, and one that fails is kept beside them.
pub fn run(args: &Args) -> Result<()> {
    let mut build = xtask::cargo();
    build.args(["build", "--workspace", "--locked", "--bin=berth-fuzz"]);
    build.arg("--features=berth-fuzz/libfuzzer");
    let wrapper = product::checkout().join(".cargo/fuzz-wrapper");
    cargo::run(build.env("RUSTC_WORKSPACE_WRAPPER", wrapper))?;

    let program = std::env::current_exe()?.with_file_name("berth-fuzz");
    for parser in &PARSERS {
        if !args.parsers.is_empty() && !args.parsers.iter().any(|name| name == parser.name) {
            continue;
        }
        let folder = program.with_file_name("fuzz").join(parser.name);
        let corpus = folder.join("corpus");
        fs::create_dir_all(&corpus)?;
        for (index, seed) in parser.seeds.iter().enumerate() {
            fs::write(corpus.join(format!("seed-{index}")), seed)?;
        }
        let mut fuzzer = Command::new(&program);
        fuzzer.env("BERTH_FUZZ", parser.name).current_dir(&folder);
        fuzzer.args([
            "corpus",
            "-rss_limit_mb=500",
            "-verbosity=0",
            "-print_funcs=0",
            "-print_final_stats=1",
        ]);
        fuzzer.arg(format!("-max_total_time={}", args.seconds));
        fuzzer.arg(format!("-timeout={HANG_SECONDS}"));
        eprintln!("== {} for {} s", parser.name, args.seconds);
        cargo::run(&mut fuzzer).with_context(|| format!("the input is in {}", folder.display()))?;
    }
    Ok(())
}
