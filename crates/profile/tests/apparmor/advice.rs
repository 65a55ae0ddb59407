use fastrand::Rng;
use serde_json::json;

use crate::{
    assert_says, cases,
    compiled::{compile, other_root},
    errors, files, render,
    texts::{Policy, damaged},
};

#[test]
fn what_the_parser_refuses_is_an_error_with_its_line_and_a_fix() {
    for (rules, fix) in [
        ("capabilty chown,", "did you mean capability?"),
        ("capability net_admn,", "did you mean net_admin?"),
        ("capability CAP_CHOWN,", "did you mean chown?"),
        ("/a rz,", "has 'z'"),
        ("/a wa,", "keep w"),
        ("/a rx,", "write ix"),
        ("deny /a ix,", "plain x"),
        ("etc/hosts r,", "absolute path"),
        ("/a/{b r,", "broken pattern"),
        ("network inte stream,", "did you mean inet?"),
        ("network inet straem,", "did you mean stream?"),
        ("signal (sned),", "did you mean send?"),
        ("signal set=(trem),", "did you mean term?"),
        ("ptrace pear=a,", "did you mean peer?"),
        ("profile c flags=(complian) { }", "did you mean complain?"),
        ("profile c (kill, complain) { }", "keep one"),
        ("deny audit /a r,", "out of order"),
        ("/a r\n/b r,", "a comma is missing after \"r\""),
        (
            "capability chown\nnetwork tcp,",
            "a comma is missing after \"chown\"",
        ),
        (
            "network inet tcp\n/b r,",
            "a comma is missing after \"tcp\"",
        ),
        ("signal peer=a\n/b r,", "a comma is missing after \"a\""),
        ("/a r", "a comma is missing"),
        ("@{HOEM}/a r,", "did you mean HOME?"),
        ("@{A}=/a", "move this line"),
        ("/a ix, /a px,", "conflicting x modifiers for \"/a\""),
        ("/a* ix, /*b ux,", "conflicting x modifiers for \"/ab\""),
        ("^c { } ^c { }", "two children"),
    ] {
        let policy = format!("include <tunables/global>\nprofile p {{\n{rules}\n}}\n");
        assert!(compile(&policy).is_err(), "{rules}");
        assert_says(
            &errors("p", &json!({"policy": policy})),
            &["spec.policy, line 3: ", fix],
        );
    }
    let bare = json!({"policy": "profile p {\ninclude <abstractions/base>\n}"});
    assert_says(
        &errors("p", &bare),
        &["line 2", "add include <tunables/global>"],
    );
}

#[test]
fn a_variable_that_the_nodes_may_define_is_only_a_warning() {
    let spec = files(&["@{OUR_OWN_DATA}/a"], &[], &[]);
    let content = render("p", &spec).unwrap();
    let advice = berth_profile::apparmor::advice(&content, &serde_json::from_value(spec).unwrap());
    assert!(advice.len() == 1 && !advice[0].is_error, "{advice:?}");
}

#[test]
fn an_abstract_profiles_error_names_the_field() {
    let spec = files(&["/proc/@{pid}/a", "/proc/@{pdi}/b"], &[], &[]);
    assert!(compile(&render("p", &spec).unwrap()).is_err());
    let expected = "spec.abstract.filesystem.readOnlyPaths[1]: the variable \"pdi\" is not defined; did you mean pid?";
    assert_eq!(errors("p", &spec), [expected]);
}

#[test]
fn the_syntax_of_apparmor_4_is_no_error() {
    let policy = r#"abi <abi/4.0>,
        include <tunables/global>
        @{own} = /a "/b c" # a comment, with a comma
        profile p flags=(default_allow, attach_disconnected.path=/lost, kill.signal=hup, interruptible, error=EPERM) {
          userns, userns create, deny userns create,
          mqueue (create, read) type=posix /queue, mqueue r type=sysv label=p 12,
          io_uring sqpoll, io_uring (override_creds) label=p,
          network (bind, listen) inet stream ip=127.0.0.1 port=80-90, network connect inet6 peer=(ip=::1 port=53),
          priority=-1 audit deny @{own}/@{hex32} w, priority=1 /x ix, /x px,
          deny { /c r, }
          profile c { allow all, }
        }"#;
    if other_root().is_some() {
        compile(policy).unwrap();
    }
    assert_eq!(errors("p", &json!({"policy": policy})), [""; 0]);
}

#[test]
fn no_text_that_loads_gets_an_error() {
    let (mut loaded, mut found, mut missed) = (0, 0, 0);
    for seed in 0..cases(150) {
        let rng = &mut Rng::with_seed(seed);
        let policy = Policy::new(rng).text(rng);
        let insertions = [
            "x", "r", "w", " ", ",", "\n", "*", "@{U}", "#", " deny ", "\"\"",
        ];
        let spec = json!({"policy": damaged(rng, &policy, &insertions)});
        let Ok(content) = render("p", &spec) else {
            continue;
        };
        let errors = errors("p", &spec);
        if compile(&content).is_ok() {
            assert_eq!(errors, [""; 0], "seed {seed}: {content}");
            loaded += 1;
        } else if errors.is_empty() {
            missed += 1;
        } else {
            found += 1;
        }
    }
    println!("{loaded} load, {found} faults found, {missed} missed");
    assert!(loaded > 15 && found > missed, "{loaded}, {found}, {missed}");
}
