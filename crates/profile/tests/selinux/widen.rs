//! `merge` and `suggest`, which both make a profile allow more.

use std::collections::BTreeSet;

use berth_profile::{
    meaning::{Changed, Written},
    selinux::{suggest, unite},
};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{cases, oracle, render};

fn alone<'a>(name: &'a str, spec: &'a Value) -> Written<'a> {
    let bases = Vec::new();
    Written { name, spec, bases }
}

fn module(profile: &Written) -> String {
    render(&[&[(profile.name, profile.spec)], &profile.bases[..]].concat())
}

fn access<'a>(rng: &mut Rng, types: &[&'a str]) -> [&'a str; 3] {
    let (class, permission) = (rng.choice(["file", "dir"]), rng.choice(["read", "write"]));
    [
        rng.choice(types).unwrap(),
        class.unwrap(),
        permission.unwrap(),
    ]
}

/// A random profile and its parent.
struct Family {
    names: [String; 2],
    specs: [Value; 2],
}

impl Family {
    fn random(rng: &mut Rng, name: String) -> Self {
        let own = format!("{name}.process");
        let mut specs = [(); 2].map(|()| {
            let template = rng.choice(["container", "extra_container"]).unwrap();
            let mut spec = json!({"inherit": [{"name": template}], "permissive": rng.u8(..6) == 0});
            for _ in 0..rng.u8(..4) {
                let [type_, class, permission] =
                    access(rng, &["@self", "self", "process", &own, "etc_t", "data"]);
                spec["allow"][type_][class] = json!([permission]);
            }
            spec
        });
        let parent = format!("{name}-parent");
        let inherit = specs[0]["inherit"].as_array_mut().unwrap();
        inherit.push(json!({"kind": "SelinuxProfile", "name": parent}));
        Self {
            names: [name, parent],
            specs,
        }
    }

    fn written(&self) -> Written<'_> {
        Written {
            bases: vec![(&self.names[1], &self.specs[1])],
            ..alone(&self.names[0], &self.specs[0])
        }
    }
}

#[test]
fn a_merged_profile_compiles_alone_to_the_rules_of_all_its_inputs() {
    let (mut inputs, mut results, mut warned) = (String::new(), String::new(), BTreeSet::new());
    for seed in 0..cases(300) {
        let rng = &mut Rng::with_seed(seed);
        let families = ["a", "b"].map(|side| Family::random(rng, format!("{side}{seed}")));
        let (name, written) = (format!("m{seed}"), families.each_ref().map(Family::written));
        let merged = unite(&name, &written).unwrap();
        inputs.extend(written.iter().map(module));
        results += &module(&alone(&name, &merged.spec));
        warned.extend((!merged.warnings.is_empty()).then_some(seed));
    }
    let (inputs, results) = (oracle::rules(&inputs), oracle::rules(&results));
    for seed in 0..cases(300) {
        let [a, b] = ["a", "b"].map(|side| &inputs[&format!("{side}{seed}")]);
        assert_eq!(results[&format!("m{seed}")], a | b, "seed {seed}");
        let enforces = |rules: &oracle::Rules| !rules.contains("permissive @.process -");
        assert_eq!(
            warned.contains(&seed),
            enforces(a) != enforces(b),
            "seed {seed}"
        );
    }
    assert!(warned.len() > 20);
}

/// F36: enforcement ended without a word.
#[test]
fn a_merge_tells_when_it_enforces_less() {
    let merged = |a: Value, b: Value| unite("m", &[alone("a", &a), alone("b", &b)]).unwrap();
    let Changed { spec, warnings } =
        merged(json!({"mode": "Enforcing"}), json!({"permissive": true}));
    assert!(spec["mode"] == "Permissive" && warnings[0].contains("Permissive, like b"));
    let Changed { spec, warnings } = merged(json!({"disabled": true}), Value::Null);
    assert!(spec["state"].is_null() && warnings[0].contains("disabled now: a"));
    let Changed { spec, warnings } =
        merged(json!({"disabled": true}), json!({"state": "Disabled"}));
    assert!(spec["state"] == "Disabled" && warnings.is_empty());
}

#[test]
fn the_results_type_takes_the_place_of_the_inputs() {
    let (reads_b, empty) = (
        json!({"allow": {"b.process": {"file": ["read"]}}}),
        json!({}),
    );
    let merged = unite("m", &[alone("a", &reads_b), alone("b", &empty)]).unwrap();
    assert_eq!(merged.spec["allow"], json!({"@self": {"file": ["read"]}}));
    assert!(merged.warnings[0].contains("not to pods that keep that type"));
    let raw = json!({"policy": "(blockinherit container)"});
    let orphan = json!({"inherit": [{"kind": "SelinuxProfile", "name": "gone"}]});
    for (name, spec, fault) in [
        ("b", &reads_b, "another name"),
        ("m.n", &empty, "metadata.name"),
        ("m", &raw, "raw text"),
        ("m", &orphan, "inherits gone"),
    ] {
        assert!(
            unite(name, &[alone("a", spec)])
                .unwrap_err()
                .contains(fault),
            "{fault}"
        );
    }
}

#[test]
fn a_suggestion_compiles_to_the_old_rules_and_the_denied_accesses() {
    let (mut before, mut after, mut all) = (String::new(), String::new(), Vec::new());
    for seed in 0..cases(300) {
        let rng = &mut Rng::with_seed(seed);
        let family = Family::random(rng, format!("p{seed}"));
        let denied = BTreeSet::from([(); 2].map(|()| access(rng, &["@self", "etc_t"]).join(" ")));
        let changed = suggest(&family.written(), &denied).unwrap();
        before += &module(&family.written());
        after += &module(&Written {
            spec: &changed.spec,
            ..family.written()
        });
        let words = |spec: &Value| {
            ["\"read\"", "\"write\""].map(|word| spec.to_string().matches(word).count())
        };
        let added = words(&changed.spec).iter().sum::<usize>()
            - words(&family.specs[0]).iter().sum::<usize>();
        all.push((format!("p{seed}"), denied, added, changed.warnings.len()));
    }
    let (before, after) = (oracle::rules(&before), oracle::rules(&after));
    assert!(all.iter().filter(|(.., warnings)| *warnings > 0).count() > 20);
    for (name, denied, added, warnings) in all {
        let rule = |access: &String| {
            let access = access.replace("@self", "@.process").replacen(' ', " : ", 1);
            format!("allow @.process {access}")
        };
        let needed: oracle::Rules = denied.iter().map(rule).collect();
        assert_eq!(after[&name], &before[&name] | &needed, "{name}");
        let missing = needed.difference(&before[&name]).count();
        assert_eq!(
            (added, warnings),
            (missing, needed.len() - missing),
            "{name}"
        );
    }
}

/// F38: a suggestion could leave an access denied, or make the profile invalid, with no warning.
#[test]
fn an_access_that_stays_denied_gets_a_warning() {
    let spec = json!({"allow": {"etc_t": {"file": ["read"]}}});
    let suggested =
        |spec: &Value, access: &str| suggest(&alone("p", spec), &[access.into()].into()).unwrap();
    for (access, part) in [
        ("etc_t file read", "MCS"),
        ("shadow_t file read", "selinux.allowedTypes"),
        ("@self capability chown", "selinux.allowedClasses"),
        ("etc_t dir mounton", "selinux.allowedPermissions"),
        ("etc_t file 0x2000000", "cannot name it"),
        ("etc_t file all", "cannot name it"),
    ] {
        let changed = suggested(&spec, access);
        assert!(
            changed.spec == spec && changed.warnings[0].contains(part),
            "{changed:?}"
        );
    }
    assert!(suggested(&spec, "db.process file read").warnings[0].contains("loads only where"));
    let capable = json!({"allow": {"@self": {"capability": ["kill"]}}});
    let changed = suggested(&capable, "@self capability chown");
    assert_eq!(
        changed.spec["allow"]["@self"]["capability"],
        json!(["chown", "kill"])
    );
}
