use std::collections::BTreeSet;

use berth_api::Module;
use berth_profile::{
    apparmor, learn,
    meaning::{Changed, Written},
};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    assert_says, cases,
    compiled::{Automaton, MAP, READ, WRITE, combinations},
    files, render, texts,
};

fn set(accesses: &[&str]) -> BTreeSet<String> {
    accesses.iter().map(ToString::to_string).collect()
}

fn suggest(spec: &Value, accesses: &[&str]) -> Changed {
    let profile = Written {
        name: "p",
        spec,
        bases: Vec::new(),
    };
    apparmor::suggest(&profile, &set(accesses)).unwrap()
}

fn compiled(spec: &Value) -> Automaton {
    Automaton::of_files(&render("p", spec).unwrap())
}

/// F38: a write below a read-only pattern stayed denied, and the file could no longer be read.
#[test]
fn a_write_below_a_read_only_pattern_is_allowed_and_nothing_else() {
    let changed = suggest(&files(&["/srv/**"], &[], &[]), &["write /srv/tmp/a"]);
    let result = compiled(&changed.spec);
    assert_eq!(
        [result.allows("/srv/tmp/a"), result.allows("/srv/tmp/b")],
        [READ | WRITE, READ]
    );
    assert_says(
        &changed.warnings,
        &["spec.policy", "\"/srv/**\" in readOnlyPaths"],
    );
    assert_says(&changed.warnings, &["linked and locked"]);
}

/// F38: a netlink socket became `network raw` without a word.
#[test]
fn raw_sockets_come_with_a_warning() {
    let changed = suggest(
        &json!({}),
        &["network netlink raw", "network netlink dgram"],
    );
    assert_eq!(
        changed.spec,
        json!({"abstract": {"network": {"allowRaw": true}}})
    );
    assert_says(
        &changed.warnings,
        &["network netlink raw", "every other family"],
    );
    assert_says(
        &changed.warnings,
        &["\"network netlink dgram\" stays denied"],
    );
    assert_says(
        &suggest(&json!({}), &["network tcp"]).warnings,
        &["SOCK_RAW"],
    );
}

#[test]
fn the_change_is_small() {
    let mut spec = files(&["/z", "/a", "/logs/*"], &[], &[]);
    spec["abstract"]["capability"] = json!({"allowedCapabilities": ["CAP_KILL"]});
    let changed = suggest(&spec, &["read /b", "read /logs/old", "capability kill"]);
    spec["abstract"]["filesystem"]["readOnlyPaths"] = json!(["/z", "/a", "/logs/*", "/b"]);
    assert_eq!((changed.spec, changed.warnings), (spec, Vec::new()));
    // The last can be read already, thanks to `abstractions/base`.
    let changed = suggest(
        &files(&["/a"], &[], &[]),
        &["write /a", "write /b", "write /usr/lib/c"],
    );
    assert_eq!(changed.spec, files(&[], &["/b"], &["/a", "/usr/lib/c"]));
}

#[test]
fn what_stays_denied_is_named() {
    let spec = files(&["/d/keys/**"], &[], &["/d/**"]);
    for (access, why) in [
        ("write /d/keys/new", "\"/d/keys/**\" in readOnlyPaths"),
        ("write /proc/sys/vm/swappiness", "guard the kernel"),
        ("read /a{b", "may hold only"),
        ("capability flying", "no capability"),
        ("other mount", "no field"),
    ] {
        let changed = suggest(&spec, &[access]);
        assert_eq!(changed.spec, spec);
        assert_says(&changed.warnings, &[access, "stays denied", why]);
    }
}

#[test]
fn what_else_is_allowed_is_named() {
    assert_says(
        &suggest(&json!({}), &["read /caf??"]).warnings,
        &["is a pattern"],
    );
    assert_says(
        &suggest(&json!({}), &["run /bin/a"]).warnings,
        &["also allows reading"],
    );
    assert_eq!(
        suggest(&json!({}), &["run /bin/a", "read /bin/a"]).warnings,
        [""; 0]
    );
    let mut complaining = files(&["/srv/**"], &[], &[]);
    complaining["mode"] = "Complain".into();
    let changed = suggest(&complaining, &["write /srv/a"]);
    assert_says(
        &changed.warnings,
        &["once the profile is enforced", "\"/srv/**\""],
    );
}

/// Some accesses, and for each a plain rule that allows it alone.
fn accesses(rng: &mut Rng) -> Vec<(String, String)> {
    let verbs = [
        ("read", "r"),
        ("write", "wlk"),
        ("write", "wlk"),
        ("run", "ix"),
        ("map", "m"),
    ];
    let paths = [
        "/d/a",
        "/d/a/b",
        "/d/?",
        "/d/x.log",
        "/e",
        "/usr/lib/x",
        "/dev/log",
        "/proc/@{pid}/maps",
        "/proc/sys/vm/x",
    ];
    let one = |_| {
        let ((verb, letters), path) = (rng.choice(verbs).unwrap(), rng.choice(paths).unwrap());
        (format!("{verb} {path}"), format!("{path} {letters},"))
    };
    (0..3).map(one).collect()
}

fn plainly<'a>(rules: impl Iterator<Item = &'a str>) -> Automaton {
    Automaton::of_files(&format!(
        "include <tunables/global>\nprofile p {{ deny /none r, {} }}\n",
        rules.collect::<Vec<_>>().join(" ")
    ))
}

#[test]
fn on_every_path_the_change_is_what_was_denied_or_a_warning_tells() {
    let (mut lists, mut raw, mut given_up) = (0, 0, 0);
    for seed in 0..cases(10) {
        let rng = &mut Rng::with_seed(seed);
        let (mut spec, mut asked) = (texts::spec(rng), accesses(rng));
        if seed % 2 == 0 {
            spec["abstract"]["filesystem"]["readOnlyPaths"] = json!(["/d/**"]);
            asked.push(("write /d/new".into(), "/d/new wlk,".into()));
        }
        let changed = suggest(
            &spec,
            &asked.iter().map(|one| one.0.as_str()).collect::<Vec<_>>(),
        );
        let says = |text: &str| {
            changed
                .warnings
                .iter()
                .any(|warning| warning.contains(text))
        };
        asked.retain(|(access, ..)| !says(&format!("{access:?} stays denied")));
        let needed = plainly(asked.iter().map(|one| one.1.as_str()));
        for (permissions, path) in
            combinations(&[&compiled(&spec), &needed, &compiled(&changed.spec)])
        {
            let (expected, mut result) = (permissions[0] | permissions[1], permissions[2]);
            if permissions[1] & MAP != 0 && says("also allows reading") {
                result &= expected | !READ;
            }
            assert_eq!(
                result, expected,
                "seed {seed}: {path}\n{spec}\n{asked:?}\n{changed:?}"
            );
        }
        raw += usize::from(changed.spec["policy"].is_string());
        lists += usize::from(changed.spec["abstract"].is_object());
        given_up += usize::from(says("stays denied"));
    }
    println!("{lists} abstract, {raw} raw, {given_up} with an access that stays denied");
    assert!(
        lists > 0 && raw > 0 && given_up > 0,
        "{lists}, {raw}, {given_up}"
    );
}

#[test]
fn a_recording_denies_nothing_that_was_seen_or_that_the_base_allows() {
    let mut spec = learn::blank(Module::AppArmor);
    let seen = [
        "read /d/?",
        "write /d/a",
        "read /e",
        "write /usr/lib/x",
        "write /t",
        "run /t",
        "network packet raw",
    ];
    assert_eq!(
        learn::widen(Module::AppArmor, &mut spec, &set(&seen)),
        [""; 0]
    );
    assert_eq!(
        spec["abstract"]["filesystem"],
        json!({"readOnlyPaths": ["/e"], "readWritePaths": ["/d/?", "/d/a", "/t", "/usr/lib/x"]})
    );
    assert_eq!(spec["abstract"]["network"]["allowRaw"], true);

    let blank = compiled(&json!({}));
    for seed in 0..cases(4) {
        let (mut seen, mut spec) = (accesses(&mut Rng::with_seed(seed)), json!({}));
        seen.retain(|(access, ..)| !access.starts_with("write /proc/sys"));
        learn::widen(
            Module::AppArmor,
            &mut spec,
            &seen.iter().map(|one| one.0.clone()).collect(),
        );
        let needed = plainly(seen.iter().map(|one| one.1.as_str()));
        for (permissions, path) in combinations(&[&blank, &needed, &compiled(&spec)]) {
            assert_eq!(
                (permissions[0] | permissions[1]) & !permissions[2],
                0,
                "seed {seed}: {path}\n{spec}"
            );
        }
    }
}
