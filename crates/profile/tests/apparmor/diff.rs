use berth_profile::apparmor::diff;
use fastrand::Rng;

use crate::{
    cases,
    compiled::{are_alike, compile},
    texts::Policy,
};

fn of_rules(old: &str, new: &str) -> Vec<String> {
    diff(
        &format!("profile p {{\n{old}\n}}\n"),
        &format!("profile p {{\n{new}\n}}\n"),
    )
}

/// F34: a rule that left a child profile was not seen.
#[test]
fn a_rule_that_moves_out_of_a_child_is_a_change() {
    assert_eq!(
        of_rules("profile tool { /keys r, }", "/keys r, profile tool { }"),
        ["+ /keys r,", "- profile tool { /keys r, }"]
    );
    assert_eq!(
        of_rules("^a { }", "profile a { ^b { /x w, } }"),
        [
            "- hat a { }",
            "+ profile a { }",
            "+ profile a { hat b { } }",
            "+ profile a { hat b { /x w, } }"
        ]
    );
}

/// F34: two rules that span lines could swap their permissions unseen.
#[test]
fn a_rule_is_read_across_lines() {
    assert_eq!(
        of_rules("deny /keys\n r,\n/out\n w,", "deny /keys\n w,\n/out\n r,"),
        [
            "- /out w,",
            "- deny /keys r,",
            "+ /out r,",
            "+ deny /keys w,"
        ]
    );
}

#[test]
fn spelling_plays_no_part() {
    for (old, new) in [
        ("/a rw, # why\n/b k,", "k \"/b\",\nallow file /a w, /a r,"),
        (
            "capability chown kill,",
            "capability kill, capability chown,",
        ),
        (
            "signal (send, receive) set=(hup, int) peer=q,",
            "signal receive peer=\"q\" set=(int hup), signal (send) set=(hup,int) peer=q,",
        ),
        (
            "#include <abstractions/a>\ninclude <abstractions/b>",
            "include <abstractions/b>\ninclude <abstractions/a>",
        ),
        (
            "^a { } profile b { }",
            "profile \"b\" flags=(enforce) { } hat a { }",
        ),
        (
            "set rlimit nproc <= 1, set rlimit nice <= 2,",
            "set rlimit nice<=2, set rlimit nproc <= 1,",
        ),
    ] {
        assert_eq!(of_rules(old, new), [""; 0], "{old}");
    }
}

#[test]
fn all_that_the_parser_heeds_counts() {
    for (old, new, line) in [
        (
            "profile p {}",
            "profile p (complain) {}",
            "+ flags=(complain)",
        ),
        (
            "@{A}=/a\nprofile p {}",
            "@{A}=/a /b\nprofile p {}",
            "+ @{A} = /b",
        ),
        (
            "profile p {}",
            "alias /a -> /b,\nprofile p {}",
            "+ alias /a -> /b,",
        ),
        (
            "profile p {}",
            "abi <abi/3.0>,\nprofile p {}",
            "+ abi <abi/3.0>,",
        ),
        (
            "profile p { /a px -> b, }",
            "profile p { /a px -> c, }",
            "+ /a px -> c,",
        ),
        ("profile p { /a Px, }", "profile p { /a px, }", "- /a Px,"),
        (
            "profile p { include <abstractions/a> }",
            "profile p { include if exists <abstractions/a> }",
            "- include <abstractions/a>",
        ),
        (
            "profile p { profile c /a {} }",
            "profile p { profile c /b {} }",
            "+ profile c { attached to /b }",
        ),
        (
            "profile p { /a r, }",
            "profile p { owner { /a r, } }",
            "+ owner { /a r, }",
        ),
        (
            "profile p { set rlimit nice <= 1, set rlimit nice <= 2, }",
            "profile p { set rlimit nice <= 2, set rlimit nice <= 1, }",
            "+ in this order: set rlimit nice <= 2; set rlimit nice <= 1",
        ),
    ] {
        let lines = diff(old, new);
        assert!(lines.iter().any(|one| one == line), "{lines:?}");
    }
}

#[test]
fn carriage_returns_count() {
    let [plain, windows] =
        ["\n", "\r\n"].map(|end| format!("profile p {{ umount /a,{end} /b r, }}\n"));
    assert!(compile(&plain).is_ok() && compile(&windows).is_err());
    crate::assert_says(&diff(&plain, &windows), &["carriage returns"]);
}

#[test]
fn the_name_counts_only_where_a_rule_depends_on_it() {
    let renamed = |old: &str, new: &str| {
        diff(
            &format!("profile web {{ {old} }}"),
            &format!("profile shop {{ {new} }}"),
        )
    };
    assert_eq!(
        renamed(
            "signal peer=web, /a px -> web//c,",
            "signal peer=shop, /a px -> shop//c,"
        ),
        [""; 0]
    );
    for rule in [
        "signal peer=@{profile_name},",
        "ptrace peer=**,",
        "signal peer=other,",
    ] {
        assert_eq!(renamed(rule, rule), [""; 0], "{rule}");
    }
    for rule in [
        "signal peer=web,",
        "signal peer=w*,",
        "/run/@{profile_name} w,",
        "unix peer=(label=shop),",
    ] {
        assert_ne!(renamed(rule, rule), [""; 0], "{rule}");
    }
    let [old, new] =
        ["web", "shop"].map(|name| crate::render(name, &crate::files(&["/a"], &[], &[])).unwrap());
    assert_eq!(diff(&old, &new), [""; 0]);
}

#[test]
fn the_oracle_sees_one_permission() {
    let of = |rule: &str| compile(&format!("profile p {{ {rule} }}\n")).unwrap();
    for other in [
        "/a w,",
        "/b r,",
        "audit /a r,",
        "owner /a r,",
        "/a r, signal,",
    ] {
        assert!(!are_alike(&of("/a r,"), &of(other)), "{other}");
    }
}

#[test]
fn policies_that_are_called_the_same_compile_to_the_same() {
    let (mut same, mut different) = (0, 0);
    for seed in 0..cases(150) {
        let rng = &mut Rng::with_seed(seed);
        let policy = Policy::new(rng);
        let (old, new) = (policy.text(rng), policy.varied(rng).text(rng));
        if !diff(&old, &new).is_empty() {
            different += 1;
            continue;
        }
        match (compile(&old), compile(&new)) {
            (Ok(one), Ok(other)) if are_alike(&one, &other) => same += 1,
            (Err(_), Err(_)) => {}
            _ => panic!("seed {seed}:\n{old}\n{new}"),
        }
    }
    println!("{same} the same, {different} different");
    assert!(same > 30 && different > 30, "{same}, {different}");
}
