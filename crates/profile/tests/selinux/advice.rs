use berth_api::Kind;
use berth_profile::meaning::{Advice, advice};
use fastrand::Rng;
use serde_json::json;

use crate::{cases, modules::Writer, oracle, render, render_raw, spec_of};

/// The advice on raw text and its rendering, unless the controller refuses it.
fn advised(policy: &str) -> Option<(Vec<Advice>, String)> {
    let content = render_raw("shop", policy).ok()?;
    let spec = spec_of(Kind::RawSelinux, &json!({"policy": policy}));
    Some((advice(&spec, &content), content))
}

fn on_line_2(text: &str) -> (Vec<Advice>, String) {
    advised(&format!("(blockinherit container) (type cache)\n{text}")).unwrap()
}

#[test]
fn what_secilc_refuses_everywhere_is_an_error() {
    for (text, part) in [
        (
            "(alow process etc_t (file (read)))",
            "did you mean \"allow\"",
        ),
        ("(macro m () (Type a))", "did you mean \"type\""),
        (
            "(allow process (file (read)))",
            "(allow SOURCE TARGET PERMISSIONS)",
        ),
        (
            "(allow process etc_t (file read))",
            "(CLASS (PERMISSION ...))",
        ),
        ("(allow process etc_t (file ()))", "empty"),
        ("(allow process etc_t (file (read all)))", "operator"),
        ("(allow process etc_t (file (not read write)))", "takes 1"),
        ("(typeattribute cache)", "line 1 too"),
        ("(type process)", "line 1 too"),
        ("(blockinherit container)", "line 1 too"),
        ("(type a.b)", "cannot be declared"),
        ("(boolean b yes)", "true|false"),
        (
            "(allow process shop.cahce (file (read)))",
            "did you mean \"cache\"",
        ),
        (
            "(blockinherit nte_container)",
            "did you mean \"net_container\"",
        ),
        (
            "(macro m ((type a))) (call m)",
            "has 1 parameters and gets 0",
        ),
        ("(macro m ((typ a)))", "did you mean \"type\""),
        ("(macro m () (blockinherit net_container))", "cannot hold"),
        ("((type a))", "starts with its keyword"),
    ] {
        let (found, content) = on_line_2(text);
        assert_eq!(found.len(), 1, "{text}: {found:?}");
        let Advice {
            rule,
            is_error,
            message,
        } = &found[0];
        assert!(*is_error && *rule == "not-loadable", "{text}");
        assert!(
            message.starts_with("spec.policy, line 2: ") && message.contains(part),
            "{message}"
        );
        assert!(oracle::compiles(&content).is_err(), "{text}");
    }
}

#[test]
fn what_depends_on_the_node_is_a_warning() {
    for (text, part) in [
        (
            "(allow process etc_t (fiel (read)))",
            "did you mean \"file\"",
        ),
        (
            "(allow process etc_t (file (not (raed))))",
            "did you mean \"read\"",
        ),
        ("(allow process shop.socket (sock_file (read)))", "udica"),
        ("(blockinherit extra_container)", "load it on every node"),
    ] {
        let (found, _) = on_line_2(text);
        assert!(
            found.len() == 1 && !found[0].is_error && found[0].message.contains(part),
            "{text}: {found:?}"
        );
    }
    for text in [
        "(macro m () (type made)) (call m) (allow process shop.made (file (read)))",
        "(call elsewhere.m) (allow process shop.made (file (read)))",
        "(macro never ((class c)) (allow process shop.absent (c (anything))))",
        "(macro cache ()) (allow process etc_t (dbus (send_msg)))",
        "(typetransition process tmp_t file \"shop.sock\" cache)",
    ] {
        assert_eq!(on_line_2(text).0, [], "{text}");
    }
}

#[test]
fn the_fields_of_a_spec_are_checked_too() {
    let spec = json!({"allow": {"etc_t": {"dir": ["serach"], "fiel": ["read"]}, "shop.data": {"file": ["read"]}}});
    let found = advice(&spec_of(Kind::Selinux, &spec), &render(&[("shop", &spec)]));
    let fields = found
        .iter()
        .map(|one| (one.message.split(':').next().unwrap(), one.is_error));
    assert_eq!(
        fields.collect::<Vec<_>>(),
        [
            ("spec.allow.etc_t.dir", false),
            ("spec.allow.etc_t.fiel", false),
            ("spec.allow.shop.data", true)
        ]
    );
}

#[test]
fn no_module_that_compiles_gets_an_error() {
    let (mut errors, mut clean) = (0, 0);
    for seed in 0..cases(200) {
        let mut rng = Rng::with_seed(seed);
        let seeds: Vec<u64> = (0..5).map(|_| rng.u64(..)).collect();
        let (block, style) = ("shop".into(), rng.fork());
        let module = Writer {
            block,
            style,
            has_conditions: false,
        }
        .module(&seeds);
        let body = module
            .split_once("(block shop")
            .unwrap()
            .1
            .strip_suffix(")\n")
            .unwrap();
        let spaced = body.replace(')', " )");
        let mut words: Vec<&str> = spaced.split(' ').collect();
        let at = rng.usize(..words.len());
        let others = [
            "",
            "()",
            "all",
            "shop.x",
            "(read)",
            "data",
            "(type data)",
            "(not (open))",
        ];
        let is_damaged = seed % 4 > 0 && !words[at].contains(['(', ')']);
        if is_damaged {
            words[at] = rng.choice(others).unwrap();
        }
        let Some((found, content)) = advised(&words.join(" ")) else {
            continue;
        };
        assert!(is_damaged || found.is_empty(), "{content}{found:?}");
        if found.iter().any(|one| one.is_error) {
            assert!(oracle::compiles(&content).is_err(), "{content}{found:?}");
            errors += 1;
        }
        clean += usize::from(found.is_empty());
    }
    assert!(errors > 10 && clean > 10, "{errors} {clean}");
}
