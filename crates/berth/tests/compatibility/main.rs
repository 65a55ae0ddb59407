//! A program that was written against the last release keeps working.
//!
//! The files in `released` list what that release offers, one thing to a line. Each module finds out the same about any
//! build. This checkout must offer every line, and the release must offer exactly those, so a line cannot be dropped to
//! get a test to pass. With `BERTH_BLESS` set, the lists are written from the release.

#![allow(clippy::unwrap_used, reason = "helpers fail their test")]

mod chart;
mod commands;
mod output;
mod served;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::{env, fs};

use berth_testbed::{product, release::Release};

type Offer = BTreeSet<String>;

/// A binary and its chart.
struct Build {
    binary: PathBuf,
    chart: PathBuf,
}

impl Build {
    /// Runs `berth` in the checkout.
    fn berth(&self, line: &str) -> Output {
        let mut command = Command::new(&self.binary);
        command
            .args(line.split_whitespace())
            .current_dir(product::checkout());

        command.output().unwrap()
    }
}

fn list_file(list: &str) -> PathBuf {
    product::checkout().join(format!(
        "crates/berth/tests/compatibility/released/{list}.txt"
    ))
}

fn listed(list: &str) -> Offer {
    let text = fs::read_to_string(list_file(list)).unwrap();
    text.lines().map(Into::into).collect()
}

fn assert_still_offered(list: &str, offer_of: fn(&Build) -> Offer) {
    let offered = offer_of(&Build {
        binary: env!("CARGO_BIN_EXE_berth").into(),
        chart: product::chart(),
    });
    let released = listed(list);
    let gone: Vec<_> = released.difference(&offered).collect();
    assert!(
        gone.is_empty(),
        "the last release offers these, and they are gone: {gone:#?}"
    );
}

fn assert_listed_rightly(list: &str, offer_of: fn(&Build) -> Offer) {
    let Release { binary, chart, .. } = Release::get().unwrap();
    let offered = offer_of(&Build { binary, chart });
    assert!(!offered.is_empty(), "nothing was found");
    if env::var_os("BERTH_BLESS").is_some() {
        let lines: String = offered.iter().flat_map(|line| [line, "\n"]).collect();
        fs::write(list_file(list), lines).unwrap();
    }
    let released = listed(list);
    let wrong: Vec<_> = released.symmetric_difference(&offered).collect();
    assert!(
        wrong.is_empty(),
        "{list}.txt and the release disagree on these: {wrong:#?}"
    );
}

/// The two tests of each list.
macro_rules! lists {
    ($($list:ident: $offer_of:path),*) => {
        mod nothing_is_gone {
            use super::*;
            $(#[test] fn $list() { assert_still_offered(stringify!($list), $offer_of); })*
        }
        mod the_list_is_the_releases {
            use super::*;
            $(#[test] fn $list() { assert_listed_rightly(stringify!($list), $offer_of); })*
        }
    };
}

lists!(
    crd_fields: chart::crd_fields,
    chart_values: chart::values,
    flags: commands::flags,
    exit_codes: output::exit_codes,
    json_keys: output::json_keys,
    metrics_and_routes: served::metrics_and_routes
);
