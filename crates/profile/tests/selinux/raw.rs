//! Raw text, and the templates that it may inherit.

use std::fs;

use berth_profile::selinux::TEMPLATES;
use berth_testbed::{product, vm};

use crate::{oracle, render_raw};

#[test]
fn the_rendering_keeps_every_byte_of_code_and_every_line() {
    let text = "  (blockinherit \"container\") ; é (\r\n\n;x\r(type hidden)\n\t(typetransition a b file \"; )\" c)\u{a0}\n";
    assert_eq!(
        render_raw("p", text).unwrap(),
        "(block p   (blockinherit \"container\")\n\n\n\t(typetransition a b file \"; )\" c)\n)\n\
         (block p_ (typealias process) (typealiasactual process .p.process))\n"
    );
}

#[test]
fn a_barred_word_is_refused_only_where_it_can_be_a_statement() {
    let with = |text: &str| render_raw("p", &format!("(blockinherit container)\n{text}"));
    let nested = |depth: usize| format!("{}a{}", "(".repeat(depth), ")".repeat(depth));
    for text in [
        "(allow a b (context (contains)))",
        "(macro m ((class c) (role r)))",
        &nested(32),
    ] {
        assert!(with(text).is_ok(), "{text}");
    }
    for (text, fault) in [
        ("(macro m () (x (IN a)))", "statement IN"),
        (
            "(<src_info> cil 1 f (typepermissive process))",
            "statement typepermissive",
        ),
        ("(macro m () (blockinherit other))", "allowedSystemProfiles"),
        ("(type \"a)", "quote"),
        (&nested(33), "too deeply"),
        (&nested(100_000), "too deeply"),
    ] {
        let error = with(text).unwrap_err();
        assert!(
            error.starts_with("spec.policy, line 2: ") && error.contains(fault),
            "{error}"
        );
    }
}

/// F41: a template of udica's was missing.
#[test]
fn each_template_compiles_on_any_policy_and_grants_where_its_types_are() {
    let folder = product::checkout().join("crates/agent/src/loader");
    let read = |path| fs::read_to_string(path).unwrap();
    let files = fs::read_dir(folder.join("templates")).unwrap();
    let templates: String = files.map(|file| read(file.unwrap().path())).collect();
    let others = TEMPLATES.into_iter().filter(|name| *name != "container");
    let inherit = |name: &str| format!("(blockinherit {name})");
    let profile = |name: &str, inherits: &str| {
        format!("(block of_{name} (blockinherit container) {inherits})\n")
    };
    let mut profiles: String = others
        .clone()
        .map(|name| profile(name, &inherit(name)))
        .collect();
    profiles += &profile("all", &others.map(inherit).collect::<String>());
    assert_eq!(oracle::compiles(&format!("{templates}{profiles}")), Ok(()));

    // This policy has Debian's classes. It gets every type that a template names.
    let mut policy = read(vm::files().unwrap().join("root/small.cil"));
    let rules = templates
        .lines()
        .filter_map(|line| line.trim().strip_prefix("(allow "));
    for type_ in rules.flat_map(|rule| rule.split(' ').take(2)) {
        if !matches!(type_, "process" | "self") && !policy.contains(&format!("(type {type_})")) {
            policy.extend(["(type ", type_, ")\n"]);
        }
    }
    policy.extend([
        read(folder.join("container.cil")),
        read(folder.join("net_container.cil")),
    ]);
    let rules = oracle::rules_in_policy(&format!("{policy}{templates}{profiles}"));
    // An optional block with a misspelt word would drop out in silence.
    for rule in templates
        .lines()
        .filter_map(|line| line.trim().strip_prefix("(allow process "))
    {
        let words: Vec<&str> = rule
            .split([' ', '(', ')'])
            .filter(|word| !word.is_empty())
            .collect();
        let target = if words[0] == "self" {
            "@.process"
        } else {
            words[0]
        };
        let compiled = format!("allow @.process {target} : {} {}", words[1], words[2]);
        assert!(rules["of_all"].contains(&compiled), "{compiled}");
    }
    let connects = "allow @.process http_port_t : tcp_socket name_connect";
    assert!(rules["of_restricted_net_container"].contains(connects));
    let writes = "allow @.process logfile : file write";
    assert!(
        rules["of_log_rw_container"].contains(writes)
            && !rules["of_log_container"].contains(writes)
    );
}
