use berth_profile::{
    apparmor::unite,
    meaning::{Changed, Written},
};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    assert_says, cases,
    compiled::{Automaton, READ, WRITE, combinations, compile},
    files, render, texts,
};

fn merge(specs: &[Value]) -> Result<Changed, String> {
    let named = ["one", "two", "three"].into_iter().zip(specs);
    let inputs = named.map(|(name, spec)| Written {
        name,
        spec,
        bases: Vec::new(),
    });
    unite("p", &inputs.collect::<Vec<_>>())
}

fn compiled(spec: &Value) -> Automaton {
    Automaton::of_files(&render("p", spec).unwrap())
}

/// F36: a reader's deny rule took the writes of a writer below it.
#[test]
fn a_writer_keeps_its_writes() {
    let merged = merge(&[
        files(&["/srv/**"], &[], &[]),
        files(&[], &[], &["/srv/tmp/**"]),
    ])
    .unwrap();
    let result = compiled(&merged.spec);
    assert_eq!(
        [result.allows("/srv/tmp/a"), result.allows("/srv/a")],
        [READ | WRITE, READ]
    );
    assert_says(
        &merged.warnings,
        &["spec.policy", "\"/srv/**\" in readOnlyPaths"],
    );
}

#[test]
fn the_result_is_abstract_where_it_can_be() {
    let merged = merge(&[
        files(&["/a", "/b/c", "/d"], &[], &[]),
        files(&[], &["/a", "/e"], &["/b/*"]),
    ])
    .unwrap();
    assert_eq!(
        merged.spec,
        files(&["/d"], &["/e"], &["/a", "/b/*", "/b/c"])
    );
    assert_eq!(merged.warnings, [""; 0]);
}

/// F36: a complaining input ended enforcement without a word.
#[test]
fn a_result_that_enforces_less_says_so() {
    for (other, field, value, word) in [
        (
            json!({"mode": "Complain"}),
            "mode",
            "Complain",
            "enforces nothing",
        ),
        (
            json!({"complainMode": true}),
            "mode",
            "Complain",
            "enforces nothing",
        ),
        (
            json!({"state": "Disabled"}),
            "state",
            "Disabled",
            "is disabled",
        ),
        (
            json!({"disabled": true}),
            "state",
            "Disabled",
            "is disabled",
        ),
    ] {
        let merged = merge(&[json!({"mode": "Enforce"}), other.clone()]).unwrap();
        assert_eq!(merged.spec[field], value);
        assert_says(&merged.warnings, &[word, "although one", "because two"]);
        assert_eq!(merge(&[other.clone(), other]).unwrap().warnings, [""; 0]);
    }
}

#[test]
fn what_no_rules_express_is_refused_with_both_paths() {
    let error = merge(&[
        files(&["/d/keys/**"], &[], &["/d/**"]),
        files(&[], &["/d/keys/new"], &[]),
    ])
    .unwrap_err();
    assert_says(
        &[error],
        &[
            "\"/d/keys/**\" in readOnlyPaths of one",
            "\"/d/keys/new\" in writeOnlyPaths of two",
            "narrow",
        ],
    );
    let error = merge(&[json!({}), json!({"policy": "profile two {}"})]).unwrap_err();
    assert_says(&[error], &["spec.policy of two", "by hand"]);
    let knots: Vec<String> = ('a'..='z').map(|letter| format!("/**{letter}**")).collect();
    let knots: Vec<&str> = knots.iter().map(String::as_str).collect();
    assert_says(
        &[merge(&[files(&knots, &[], &[])]).unwrap_err()],
        &["too many ways"],
    );
}

#[test]
fn sockets_and_capabilities_add_up() {
    let of = |network: Value, capabilities: &[&str]| json!({"abstract": {"network": network, "capability": {"allowedCapabilities": capabilities}}});
    let tcp = of(
        json!({"allowRaw": false, "allowedProtocols": {"allowTcp": true}}),
        &["CAP_KILL"],
    );
    let merged = merge(&[
        tcp.clone(),
        of(json!({"allowRaw": true}), &["kill", "chown"]),
    ])
    .unwrap();
    let expected = of(
        json!({"allowRaw": true, "allowedProtocols": {"allowTcp": true}}),
        &["chown", "kill"],
    );
    assert_eq!((merged.spec, merged.warnings), (expected, Vec::new()));

    // The warning is true: the rule against raw sockets takes something from `abstractions/base`.
    assert_says(&merge(&[tcp, json!({})]).unwrap().warnings, &["SOCK_RAW"]);
    let [without, with] = ["", "audit deny network unix raw,"].map(|rule| {
        compile(&format!(
            "profile p {{ unix (create), audit deny network raw, {rule} }}\n"
        ))
        .unwrap()
    });
    assert!(with == without);
    assert_eq!(
        merge(&[of(json!({}), &[]), json!({})]).unwrap().spec,
        json!({"abstract": {}})
    );
}

#[test]
fn the_result_allows_on_every_path_what_some_input_does() {
    let (mut lists, mut raw, mut refused) = (0, 0, 0);
    for seed in 0..cases(12) {
        let rng = &mut Rng::with_seed(seed);
        let inputs: Vec<Value> = (0..2 + u8::from(seed % 4 == 3))
            .map(|_| texts::spec(rng))
            .collect();
        let Ok(merged) = merge(&inputs) else {
            refused += 1;
            continue;
        };
        let automata: Vec<Automaton> = [&merged.spec]
            .into_iter()
            .chain(&inputs)
            .map(compiled)
            .collect();
        for (permissions, path) in combinations(&automata.iter().collect::<Vec<_>>()) {
            let any = permissions[1..].iter().fold(0, |all, one| all | one);
            assert_eq!(
                permissions[0],
                any,
                "seed {seed}: {path}\n{}\n{}",
                json!(inputs),
                merged.spec
            );
        }
        raw += usize::from(merged.spec["policy"].is_string());
        lists += usize::from(merged.spec["abstract"].is_object());
    }
    println!("{lists} abstract, {raw} raw, {refused} refused");
    assert!(lists > 0 && raw > 0, "{lists}, {raw}, {refused}");
}
