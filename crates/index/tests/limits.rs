//! The limits on one profile, and on all of them together.

#![allow(clippy::unwrap_used, reason = "helpers fail their test")]

use berth_api::Kind;
use berth_index::{
    Event, Index, Key, Object, Settings, Source,
    profiles::{Fault, MAX_ALL_FILES, MAX_ALL_SPECS, MAX_CHAIN, MAX_PROFILES},
};
use berth_profile::Policy;
use jiff::Timestamp;
use serde_json::{Value, json};

const KIB: usize = 1024;
const NOW: Timestamp = Timestamp::UNIX_EPOCH;
const SECCOMP: Source = Source::Profiles(Kind::Seccomp);

fn empty_index() -> Index {
    Index::new(Settings::default(), Policy::default(), NOW)
}

fn name(n: usize) -> String {
    format!("p{n}")
}

/// A higher number is a newer profile. The names sort in another order.
fn profile(n: usize, spec: &Value) -> String {
    let created = Timestamp::from_second(n.try_into().unwrap()).unwrap();
    json!({"metadata": {"name": name(n), "creationTimestamp": created}, "spec": spec}).to_string()
}

fn small() -> Value {
    json!({"defaultAction": "SCMP_ACT_LOG"})
}

/// A spec of exactly this size, most of which is `filler`.
fn of_size(bytes: usize, filler: &str) -> Value {
    let allowing = |name: String| {
        let rule = json!({"names": [name], "action": "SCMP_ACT_ALLOW"});
        json!({"defaultAction": "SCMP_ACT_LOG", "syscalls": [rule]})
    };
    let frame = allowing(String::new()).to_string().len();
    allowing(filler.repeat(bytes - frame))
}

fn built_on(base: usize) -> Value {
    json!({"defaultAction": "SCMP_ACT_LOG", "baseProfileName": name(base)})
}

/// Gives the keys that became dirty.
fn apply(index: &mut Index, event: Event) -> Vec<Key> {
    let mut dirty = index.apply(event, NOW);
    while !index.is_settled() {
        dirty.extend(index.settle());
    }
    dirty
}

fn put(index: &mut Index, n: usize, spec: &Value) -> Vec<Key> {
    let object = index.read(SECCOMP, &profile(n, spec));
    apply(index, object.into())
}

fn delete(index: &mut Index, n: usize) -> Vec<Key> {
    apply(
        index,
        Object::deleted(SECCOMP, &profile(n, &small())).into(),
    )
}

fn fault(index: &Index, n: usize) -> Fault {
    let entry = index.catalog().get(&name(n)).unwrap();
    index.catalog().version(entry).unwrap_err()
}

fn refused(index: &Index) -> Vec<String> {
    let catalog = index.catalog();
    let refused = catalog
        .entries()
        .filter(|entry| catalog.version(entry).is_err());
    refused.map(|entry| entry.name().to_string()).collect()
}

/// Whether any field of the index holds a run of this filler.
fn holds(index: &Index, filler: &str) -> bool {
    format!("{index:?}").contains(&filler.repeat(KIB))
}

#[track_caller]
fn assert_is_looked_at(dirty: &[Key], n: usize) {
    assert!(dirty.contains(&Key::Publish(name(n).into())));
    assert!(dirty.contains(&Key::ProfileStatus(name(n).into())));
}

#[test]
fn a_spec_past_its_limit_is_refused_with_its_size_and_is_not_kept() {
    let mut index = empty_index();
    put(&mut index, 0, &small());
    put(&mut index, 1, &of_size(512 * KIB, "a"));
    assert!(fault(&index, 1).message.contains("the file would have"));
    assert!(holds(&index, "a"));

    put(&mut index, 1, &of_size(512 * KIB + 1, "a"));
    assert_eq!(
        fault(&index, 1).message,
        "spec of p1: it has 513 KiB, and the limit is 512 KiB; remove rules"
    );
    assert!(!holds(&index, "a"));
    assert_eq!(refused(&index), [name(1)]);

    put(&mut index, 1, &small());
    assert_eq!(refused(&index), [""; 0]);
}

#[test]
fn a_malformed_spec_is_not_kept_even_in_its_message() {
    let mut index = empty_index();
    put(
        &mut index,
        0,
        &json!({"defaultAction": "a".repeat(400 * KIB)}),
    );
    assert_eq!(fault(&index, 0).reason, "InvalidSeccompProfile");
    assert!(!holds(&index, "a"));
}

#[test]
fn only_the_profile_that_makes_a_chain_too_long_is_refused() {
    let mut index = empty_index();
    put(&mut index, 0, &small());
    for n in 1..=MAX_CHAIN {
        put(&mut index, n, &built_on(n - 1));
    }
    assert_eq!(refused(&index), [name(MAX_CHAIN)]);
    assert!(fault(&index, MAX_CHAIN).message.contains("at most 15"));

    assert_is_looked_at(&put(&mut index, 1, &small()), MAX_CHAIN);
    assert_eq!(refused(&index), [""; 0]);
}

#[test]
fn only_the_newest_profile_is_past_the_count_whichever_comes_last() {
    let mut index = empty_index();
    for n in 1..=MAX_PROFILES {
        put(&mut index, n, &small());
    }
    assert_eq!(refused(&index), [""; 0]);

    assert_is_looked_at(&put(&mut index, 0, &small()), MAX_PROFILES);
    assert_eq!(refused(&index), [name(MAX_PROFILES)]);
    let expected = Fault {
        reason: "TooManyProfiles",
        message: "the cluster has over 2000 profiles; delete some to make room for this one".into(),
    };
    assert_eq!(fault(&index, MAX_PROFILES), expected);

    assert_is_looked_at(&delete(&mut index, 7), MAX_PROFILES);
    assert_eq!(refused(&index), [""; 0]);
}

#[test]
fn a_spec_past_the_total_is_dropped_and_is_read_again_once_there_is_room() {
    let mut index = empty_index();
    // These fill the limit to the byte.
    let (spec, fitting) = (of_size(256 * KIB, "a"), MAX_ALL_SPECS / (256 * KIB));
    for n in 0..fitting {
        put(&mut index, n, &spec);
    }
    assert_eq!(refused(&index), [""; 0]);

    let (newest, its_spec) = (fitting, of_size(100 * KIB, "b"));
    put(&mut index, newest, &its_spec);
    assert_eq!(refused(&index), [name(newest)]);
    let expected = Fault {
        reason: "TooManyProfiles",
        message: "the specs of all profiles may have 64 MiB together, and the older ones leave no room for this spec \
                  of 100 KiB; delete some"
            .into(),
    };
    assert_eq!(fault(&index, newest), expected);
    let entry = index.catalog().get(&name(newest)).unwrap();
    assert!(!format!("{entry:?}").contains(&"b".repeat(KIB)));
    assert!(!index.catalog().needs_listing(Kind::Seccomp));

    delete(&mut index, 7);
    assert!(index.catalog().needs_listing(Kind::Seccomp));
    assert!(!index.catalog().needs_listing(Kind::AppArmor));
    assert_is_looked_at(&put(&mut index, newest, &its_spec), newest);
    assert_eq!(refused(&index), [""; 0]);
    assert!(!index.catalog().needs_listing(Kind::Seccomp));
}

#[test]
fn a_file_past_the_total_waits_for_room() {
    let mut index = empty_index();
    // The base and each child have a file of the base's size, and together fill the limit to the byte.
    let fitting = MAX_ALL_FILES / (256 * KIB);
    put(&mut index, 0, &of_size(256 * KIB, "a"));
    for n in 1..fitting {
        put(&mut index, n, &built_on(0));
    }
    assert_eq!(refused(&index), [""; 0]);

    let newest = fitting;
    put(&mut index, newest, &built_on(0));
    assert_eq!(refused(&index), [name(newest)]);
    let expected = Fault {
        reason: "TooManyProfiles",
        message: "the files of all profiles may have 128 MiB together, and the older ones leave no room for this file \
                  of 256 KiB; delete some"
            .into(),
    };
    assert_eq!(fault(&index, newest), expected);
    let entry = index.catalog().get(&name(newest)).unwrap();
    assert_eq!(index.catalog().render(entry), Err(expected));
    let kept = format!("{index:?}").len();
    assert!(kept < MAX_ALL_FILES / 50, "the index keeps {kept} bytes");

    assert_is_looked_at(&delete(&mut index, 7), newest);
    assert_eq!(refused(&index), [""; 0]);
}
