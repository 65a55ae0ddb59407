use berth_profile::selinux::diff;
use fastrand::Rng;
use serde_json::json;

use crate::{cases, modules::Writer, oracle, render, render_raw};

fn changes(old: &str, new: &str) -> String {
    let module = |body: &str| format!("(block shop (blockinherit container) {body})");
    diff(&module(old), &module(new)).join("\n")
}

/// F34: lines were compared, so `not` gave nonsense.
#[test]
fn a_plain_list_differs_by_permission_and_an_expression_as_a_whole() {
    let rule = |permissions: &str| format!("(allow process var_log_t {permissions})");
    let plain = rule("(file (read write))");
    for (other, added) in [
        ("(file (not (write read)))", "file (not (read write))"),
        ("(file (all))", "file (all)"),
        ("(file (and (read) (write)))", "file (and (read) (write))"),
        ("named", "named"),
    ] {
        let start = "allow process var_log_t";
        assert_eq!(
            changes(&plain, &rule(other)),
            format!("- {start} file read\n- {start} file write\n+ {start} {added}")
        );
    }
}

/// F34: a rule that left what held it was not seen.
#[test]
fn a_statement_is_compared_with_what_holds_it() {
    let rule = "(allow process etc_t (file (read)))";
    for (start, end, title) in [
        ("(macro m ()", ")", "macro m"),
        ("(optional o", ")", "optional o"),
        ("(booleanif day (true", "))", "booleanif day true"),
    ] {
        assert_eq!(
            changes(
                &format!("{start} {rule}{end}"),
                &format!("{start}{end} {rule}")
            ),
            format!("- {title}: allow process etc_t file read\n+ allow process etc_t file read")
        );
    }
}

#[test]
fn what_only_looks_the_same_differs() {
    for (old, new) in [
        ("(type a)", "(type a) (type a)"),
        ("(call m (a b))", "(call m (b a))"),
        (
            "(macro m ((type a) (type b)))",
            "(macro m ((type b) (type a)))",
        ),
        ("(allow process etc_t p)", "(allow process shop.etc_t p)"),
        ("(allow a b (file (read)))", "(allow a b file read)"),
        ("(allow domain self p)", "(allow domain domain p)"),
        (
            "(optional o (type a) (type b))",
            "(optional o (type a)) (optional o (type b))",
        ),
        (
            "(userlevel u a) (userlevel u b)",
            "(userlevel u b) (userlevel u a)",
        ),
        (
            "(typetransition a b file \"shop.process\" c)",
            "(typetransition a b file \"process\" c)",
        ),
        ("(type a)", "(type a"),
    ] {
        assert_ne!(changes(old, new), "", "{old} and {new}");
    }
    let body = "(blockinherit container) (allow process a.process (file (read)))";
    assert!(!diff(&format!("(block a {body})"), &format!("(block b {body})")).is_empty());
}

#[test]
fn the_two_kinds_can_be_compared_and_the_mode_counts() {
    let mut spec = json!({"allow": {"@self": {"file": ["read", "open"]}}});
    let text = "(allow .b.process self (file (open))) (blockinherit container) (allow process b_.process (file (read)))";
    let raw = render_raw("b", text).unwrap();
    assert_eq!(diff(&render(&[("a", &spec)]), &raw), [""; 0]);
    spec["mode"] = "Permissive".into();
    assert_eq!(
        diff(&raw, &render(&[("a", &spec)])),
        ["+ typepermissive process"]
    );
}

#[test]
fn a_long_name_is_not_repeated_for_each_member() {
    let name = "n".repeat(20_000);
    let words = (0..5000).map(|n| format!("p{n}")).collect::<Vec<_>>();
    let (list, calls) = (words.join(" "), words.join(") (call "));
    let body = format!(
        "(allow {name} a (file ({list}))) (allow a a ({name} ({list}))) (macro {name} () (call {calls}))"
    );
    assert!(changes("", &body).len() < 2 * body.len());
}

#[test]
fn modules_with_no_difference_compile_to_the_same_rules() {
    let (mut pairs, mut all) = (Vec::new(), String::new());
    for seed in 0..cases(400) {
        let rng = &mut Rng::with_seed(seed);
        let old: Vec<u64> = (0..rng.u8(1..4)).map(|_| rng.u64(..)).collect();
        let mut new = old.clone();
        if rng.u8(..3) > 0 {
            new[0] = rng.u64(..);
        }
        let mut write = |side: &str, seeds: &[u64]| {
            let (block, style) = (format!("{side}{seed}"), rng.fork());
            Writer {
                block,
                style,
                has_conditions: true,
            }
            .module(seeds)
        };
        let texts = [write("old", &old), write("new", &new)];
        all.extend(texts.clone());
        pairs.push((seed, old == new, texts));
    }
    let rules = oracle::rules(&all);
    let (mut same, mut different) = (0, 0);
    for (seed, is_unchanged, [old, new]) in pairs {
        let lines = diff(&old, &new);
        let agree = rules[&format!("old{seed}")] == rules[&format!("new{seed}")];
        assert!(agree || !lines.is_empty(), "{old}{new}");
        assert!(!is_unchanged || lines.is_empty(), "{old}{new}{lines:?}");
        same += usize::from(lines.is_empty());
        different += usize::from(!agree);
    }
    assert!(same > 100 && different > 100, "{same} {different}");
}
