use berth_profile::import::{Imported, policy};
use fastrand::Rng;
use serde_json::json;

use crate::{cases, modules::Writer, oracle, render, render_raw};

fn import(text: &str, name: Option<&str>) -> Result<Vec<Imported>, String> {
    policy(text, name, "file").unwrap()
}

fn text_of(imported: &Imported) -> &str {
    imported.object["spec"]["policy"].as_str().unwrap()
}

fn rendered(all: &[Imported]) -> String {
    let render = |one: &Imported| {
        render_raw(
            one.object["metadata"]["name"].as_str().unwrap(),
            text_of(one),
        )
    };
    all.iter().map(|one| render(one).unwrap()).collect()
}

/// F41: a renamed block no longer compiled.
#[test]
fn a_renamed_block_keeps_its_references_and_its_text() {
    let text = r#"; Outside.
(block my_shop ; First.
    (blockinherit .container)
    (type data)
    (allow my_shop.process .my_shop.data (file (read))) ; my_shop.data )
    (typetransition process tmp_t file "my_shop.data" my_shop.data)
    (macro m ((type data) (name n))
        (typetransition process data dir n my_shop.data))
    (call my_shop.m (my_shop.data my_shop.process)))"#;
    let imported = import(text, None).unwrap();
    let expected = r#"; First.
(blockinherit container)
(type data)
(allow process data (file (read))) ; my_shop.data )
(typetransition process tmp_t file "my_shop.data" data)
(macro m ((type data) (name n))
    (typetransition process data dir n .my-shop.data))
(call m (data my_shop.process))
"#;
    assert_eq!(text_of(&imported[0]), expected);
    assert!(imported[0].notes[0].starts_with("the type my_shop.process is now my-shop.process"));
    assert_eq!(
        oracle::rules(&rendered(&imported))["my-shop"],
        oracle::rules(text)["my_shop"]
    );
}

#[test]
fn each_block_becomes_a_profile() {
    let text = "(block the_web (blockinherit container) (allow process the_db.process (file (read))))\r\
                (block the_db (blockinherit container) (blockinherit net_container)) ; comment\r\
                (in after the_db (allow process etc_t (file (read))))";
    let imported = import(text, None).unwrap();
    let rules = oracle::rules(&rendered(&imported));
    assert!(rules["the-web"].contains("allow @.process the-db.process : file read"));
    assert_eq!(rules["the-db"], oracle::rules(text)["the_db"]);
    assert!(imported[0].notes[1].contains("the profile the-db"));
    assert!(imported[1].notes[1].contains("net_container must be in the chart value"));
    assert!(
        import(text, Some("one"))
            .unwrap_err()
            .starts_with("line 2: this is a second block")
    );
}

#[test]
fn what_berth_renders_comes_back_with_its_mode() {
    let spec = json!({"mode": "Permissive", "allow": {"@self": {"file": ["read"]}, "etc_t": {"dir": ["open", "read"]}}});
    let permissive = render(&[("shop", &spec)]);
    let imported = import(&permissive, None).unwrap();
    assert_eq!(imported[0].object["kind"], "SelinuxProfile");
    assert_eq!(render(&[("shop", &imported[0].object["spec"])]), permissive);
    assert!(imported[0].notes[0].contains("deny lists"));

    let raw = render_raw("shop", "(blockinherit container)\n").unwrap();
    assert_eq!(rendered(&import(&raw, None).unwrap()), raw);
}

#[test]
fn a_type_that_pods_can_go_on_naming_gets_no_note() {
    for (text, name) in [
        ("(block shop_ (blockinherit container))", None),
        (
            "(block web_shop (blockinherit container))",
            Some("web--in--shop"),
        ),
        ("\u{feff}(blockinherit container)", None),
    ] {
        let imported = import(text, name).unwrap();
        assert_eq!(text_of(&imported[0]), "(blockinherit container)\n");
        assert_eq!(imported[0].notes, [""; 0], "{text}");
    }
}

#[test]
fn what_no_profile_can_hold_is_refused_with_its_line() {
    let block = |name: &str, body: &str| format!("(block {name} (blockinherit container) {body})");
    for (second_line, fault) in [
        (
            "(allow a_b.process etc_t (file (read)))".into(),
            "outside the file's blocks",
        ),
        (
            "(in container (type a))".into(),
            "outside the file's blocks",
        ),
        ("(block b (type data))".into(), "needs a type process"),
        (block("b", "(optional o)"), "statement optional"),
        (
            block("b", "(typepermissive process) (type data)"),
            "only a SelinuxProfile",
        ),
        (block("b", "(blockinherit a_b)"), "a block of this file"),
        (
            block("b", "(allow process a-b.process (file (read)))"),
            "of another module",
        ),
        (block("a-b", ""), "two blocks would be"),
        (block("a_b", ""), "twice"),
        (block("Container", ""), "no SELinux profile can be called"),
        ("(block b".into(), "never closed"),
    ] {
        let error = import(&format!("{}\n{second_line}", block("a_b", "")), None).unwrap_err();
        assert!(
            error.starts_with("line 2: ") && error.contains(fault),
            "{error}"
        );
    }
}

#[test]
fn yaml_and_json_are_not_taken_for_cil() {
    for text in [
        "(note): see (this)\nkind: SelinuxProfile",
        "(a) b:\n  c: d",
        "(block a): b",
        "# (block a)\nspec:\n  policy: |\n    (blockinherit container)",
        "[\n\"(block a)\"\n]",
    ] {
        assert!(policy(text, None, "file").is_none(), "{text}");
    }
}

#[test]
fn an_imported_module_compiles_to_the_same_rules() {
    let (mut originals, mut results) = (String::new(), String::new());
    for seed in 0..cases(300) {
        let mut style = Rng::with_seed(seed);
        let seeds: Vec<u64> = (0..6).map(|_| style.u64(..)).collect();
        let block = format!("My_{seed}");
        let text = Writer {
            block,
            style,
            has_conditions: false,
        }
        .module(&seeds);
        results += &rendered(&import(&text, None).unwrap());
        originals += &text;
    }
    assert!(results.matches(" .my-").count() > 20);
    let (before, after) = (oracle::rules(&originals), oracle::rules(&results));
    for seed in 0..cases(300) {
        assert_eq!(
            before[&format!("My_{seed}")],
            after[&format!("my-{seed}")],
            "seed {seed}"
        );
    }
}
