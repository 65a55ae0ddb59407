use berth_profile::import::policy;

use crate::{assert_says, compiled::compile};

/// The name, the text and the notes of each object.
pub fn import(
    text: &str,
    name: Option<&str>,
) -> Result<Vec<(String, String, Vec<String>)>, String> {
    let objects = policy(text, name, "file").expect(text)?.into_iter();
    let parts = objects.map(|one| {
        let text = |pointer| {
            one.object
                .pointer(pointer)
                .unwrap()
                .as_str()
                .unwrap()
                .to_owned()
        };
        (
            text("/metadata/name"),
            text("/spec/policy"),
            one.notes.clone(),
        )
    });
    Ok(parts.collect())
}

/// F41: flags without `flags=` were lost.
#[test]
fn every_form_of_header_keeps_its_flags() {
    let expected =
        compile("profile shop flags=(complain, attach_disconnected) { /a r, }\n").unwrap();
    for header in [
        "/shop (complain,attach_disconnected)",
        "\"/shop\" flags = (attach_disconnected complain)",
        "profile shop /opt/flags/{a,b} (complain, attach_disconnected)",
        "profile shop /a xattrs=(user.tag=\"a b\") flags=(complain, attach_disconnected)",
        "profile shop\n  /a # {\n  flags=(complain,\n attach_disconnected)\n",
    ] {
        let text = format!("{header} {{\n  /a r,\n}}\n");
        compile(&text).unwrap();
        let (name, policy, notes) = &import(&text, None).unwrap()[0];
        assert!(
            name == "shop" && compile(policy).unwrap() == expected,
            "{policy}"
        );
        assert_eq!(policy.lines().count(), text.lines().count());
        assert_says(notes, &["no longer attaches"]);
        assert_says(notes, &["complain is kept"]);
    }
}

/// F42: the include that ends nearly every packaged profile was refused.
#[test]
fn an_optional_include_is_left_out_with_a_note() {
    for include in [
        "include if exists <local/shop>",
        "#include <local/shop>",
        "include if exists \"/opt/more\"",
    ] {
        let text = format!(
            "profile shop {{\n  include \"/etc/apparmor.d/abstractions/nis\"\n  {include}\n}}\n"
        );
        let (_, policy, notes) = &import(&text, None).unwrap()[0];
        assert_eq!(
            policy,
            "profile shop {\n  include <abstractions/nis>\n\n}\n"
        );
        assert_says(notes, &["line 3", "is left out"]);
    }
}

#[test]
fn each_profile_becomes_an_object_and_rules_follow_the_new_names() {
    let text = "\u{feff}abi <abi/3.0>,\r\n@{D} = {/a,/b}\r\n/bin/a {\r\n signal peer=/bin/a,\r\n /bin/a r,\r\n /bin/b px -> B,\r\n /c cx -> B,\r\n \
        profile B { unix peer=(label=\"/bin/a//B\"), }\r\n}\r\n# b\r\nprofile B {\r\n change_profile -> /bin/a//&B,\r\n /bin/* px,\r\n \
        ptrace peer=[A-Z],\r\n /@{profile_name} r,\r\n}\r\n";
    let objects = import(text, None).unwrap();
    let preamble = "abi <abi/3.0>,\n@{D} = {/a,/b}\n";
    assert_eq!(
        objects
            .iter()
            .map(|(_, policy, _)| policy.strip_prefix(preamble).unwrap())
            .collect::<Vec<_>>(),
        [
            "profile bin-a {\n signal peer=bin-a,\n /bin/a r,\n /bin/b px -> b,\n /c cx -> B,\n profile B { unix peer=(label=\"bin-a//B\"), }\n}\n",
            "# b\nprofile b {\n change_profile -> bin-a//&b,\n /bin/* px,\n ptrace peer=[A-Z],\n /@{profile_name} r,\n}\n"
        ]
    );
    assert_says(&objects[1].2, &["line 13", "by its attachment"]);
    assert_says(&objects[1].2, &["line 14", "old and new names"]);
    assert_says(&objects[1].2, &["line 15", "now stands for b"]);
}

#[test]
fn what_cannot_be_kept_is_refused_with_its_line() {
    let long = format!("\nprofile a {{ {} }}", "/a r, ".repeat(50_000));
    for (text, name, reason) in [
        (
            "profile a {\ninclude <apache2.d>\n}",
            None,
            "needs \"<apache2.d>\"",
        ),
        (
            "profile a { }\nprofile a//b { }",
            None,
            "move it into the parent",
        ),
        ("\nprofile :ns:a { }", None, "namespace"),
        (
            "profile a_b { }\n/a/b { }",
            None,
            "second object called a-b",
        ),
        ("profile a { }\nprofile b { }", Some("c"), "--name"),
        ("\n/** { }", None, "give another with --name"),
        ("\nprofile a {\n/a r,", None, "never closed"),
        (&long, None, "the limit is 256 KiB"),
    ] {
        let error = import(text, name).unwrap_err();
        assert!(
            error.starts_with("line 2: ") && error.contains(reason),
            "{error}"
        );
    }
}

#[test]
fn manifests_and_policies_are_told_apart() {
    for manifest in [
        "",
        "#include <tunables/global>\nkind: AppArmorProfile\nspec:\n  policy: |\n    profile a {\n    }",
        "---\nprofile a {}",
        "profile: {}",
        "profile : {\n}",
        "\"/a\": {}",
        "/a: {\n}",
        "$schema: a",
        "{\"comment\":\n\"profile a {\"}",
        "[\n{\n}]",
        "- {\n}",
    ] {
        assert!(policy(manifest, None, "file").is_none(), "{manifest}");
    }
    for text in [
        "# apiVersion: v1\nprofile a { \"/\\\"defaultAction\\\"\" r, }",
        "\"/a b\"\n{ }",
        "@{A}=\"apiVersion\"\n/a { }",
    ] {
        assert_eq!(import(text, None).unwrap().len(), 1);
    }
}
