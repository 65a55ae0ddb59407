//! Lines, duplicates, errors and limits.

use berth_documents::{Budget, Document, Duplicate, decode, parse, parse_within};
use serde_json::{Value, json};

fn values(text: &str) -> Vec<Value> {
    let documents = parse(text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    documents.into_iter().map(|one| one.value).collect()
}

fn only(text: &str) -> Document {
    let [document] = parse(text).unwrap().try_into().unwrap();
    document
}

#[test]
fn every_way_of_saving_two_objects_reads_the_same() {
    let yaml = "kind: A\nmode: 0644\n---\nkind: B\n";
    let wide = |unit: fn(u16) -> [u8; 2]| {
        let marked = format!("\u{feff}{yaml}");
        marked.encode_utf16().flat_map(unit).collect()
    };
    let texts = [
        yaml.to_owned(),
        yaml.replace('\n', "\r"),
        format!("\u{feff}{}", yaml.replace('\n', "\r\n")),
        "\u{feff}kind: A\nmode: 0644\n\u{feff}---\nkind: B".into(),
        format!("# a comment\n--- # another\n---#\n{yaml}---\n# only a comment\n...\n"),
        "kind: List\nitems:\n- {kind: A, mode: 0644}\n- {kind: B}\n".into(),
        "// a comment\n{\n\t// another\n\t\"kind\": \"A\",\n\t\"mode\": 420\n}{\"kind\": \"B\"}\n// the last".into(),
        "{\"kind\": \"A\", \"mode\": 4.2e2}\n---\nkind: B".into(),
        "[{kind: A, mode: 0x1a4}, {kind: B,}]".into(),
    ];
    let files = texts.map(String::into_bytes).into_iter();
    for bytes in files.chain([wide(u16::to_le_bytes), wide(u16::to_be_bytes)]) {
        assert_eq!(
            values(&decode(&bytes).unwrap()),
            [json!({"kind": "A", "mode": 420}), json!({"kind": "B"})]
        );
    }
}

#[test]
fn bytes_that_are_no_text_are_refused_with_their_line() {
    for bytes in [&b"a: 1\nb: caf\xe9\n"[..], b"a\n\0b\0"] {
        let error = decode(bytes).unwrap_err().to_string();
        assert!(error.starts_with("line 2: it is not text"), "{error}");
    }
    assert_eq!(decode("\u{fffd}".as_bytes()).unwrap(), "\u{fffd}");
}

#[test]
fn each_part_of_yaml_has_its_line() {
    let text = "kind: A
---
# A comment
kind: List
items:
- kind: B
  names:
  - read

  - write
  policy: |

    one
    two
  quoted: \"one\\ntwo\"
  base: &base
    mode: 1
  copy:
    <<: *base
";
    let lines = &parse(text).unwrap()[1].lines;
    assert_eq!(lines.of(&[]), 6);
    assert_eq!(lines.of(&["absent"]), 6);
    assert_eq!(lines.of(&["names"]), 7);
    assert_eq!(lines.of(&["names", "1"]), 10);
    assert_eq!(lines.of(&["names", "2", "deeper"]), 7);
    assert_eq!(lines.of(&["policy"]), 11);
    assert_eq!(lines.within(&["policy"], 3), 14);
    assert_eq!(lines.within(&["quoted"], 2), 15);
    assert_eq!(lines.of(&["copy", "mode"]), 17);
}

#[test]
fn each_part_of_json_has_its_line() {
    let text = "{}\n\n{\n  // A comment\n  \"a\":\n  [\n    1\n    ,\n    {\"b\": 2.5\n    },\n    \"c\"\n  ]\n}";
    let lines = &parse(text).unwrap()[1].lines;
    let paths: [&[&str]; 5] = [&[], &["a"], &["a", "0"], &["a", "1", "b"], &["a", "2"]];
    assert_eq!(paths.map(|path| lines.of(path)), [3, 5, 7, 9, 11]);
}

/// F43: a key that was given twice was an error, and kubectl takes the last.
#[test]
fn the_last_value_of_a_key_counts_and_a_different_one_is_reported() {
    let duplicate = |path: &str, ignored_line, line| Duplicate {
        path: path.into(),
        line,
        ignored_line,
    };
    let same = only("app: a\napp: a\n");
    assert_eq!((same.value, same.duplicates), (json!({"app": "a"}), vec![]));
    for text in [
        "rules:\n- action: deny\n  action: allow\n",
        "{\"rules\": [\n{\"action\": \"deny\",\n\"action\": \"allow\"}]}",
        "rules:\n- action: deny\n  <<: {action: allow}\n",
    ] {
        let document = only(text);
        assert_eq!(document.value, json!({"rules": [{"action": "allow"}]}));
        assert_eq!(document.duplicates, [duplicate("rules[0].action", 2, 3)]);
    }
    assert_eq!(only("<<: [{a: 1}, {a: 2}]\na: 3\n").duplicates, []);
    let list = only("kind: List\nitems: [{kind: A}]\nitems: [{kind: B}]\n");
    assert_eq!(list.duplicates, [duplicate("items", 2, 3)]);
}

#[test]
fn an_error_has_the_line_and_the_fix_on_one_line() {
    for (text, line, words) in [
        ("a: 1\n---\nb: 1\n\tc: 2\n", 4, "spaces"),
        ("a: 1\n\t\nb: 2\n", 2, "spaces"),
        ("a: 1\n--- b\n", 2, "only a comment"),
        ("a: 1\n...\nb: 2\n", 3, "would ignore"),
        ("a: &x 1\n---\nb: *x\n", 3, "same document"),
        ("a: &x\n- *x\n", 2, "inside the value"),
        ("a: 1\nname: {{ x }}\n", 2, "template"),
        ("a: 1\n# a comment\u{2028}hidden: true\n", 2, "invisible"),
        ("a: 1\nb: \u{1b}[0m\n", 2, "U+001B"),
        ("a: 1\nb: {c:, d: 1}\n", 2, "add the space"),
        ("{\n\"a\": 1\n\"b\": 2}", 3, "commas"),
        ("{\"a\": [\n\"b\", // why\n\"c\"]}", 2, "comment"),
        ("{\"a\": [\n1,\n", 2, "close"),
        ("a: 1\nb: [!c, d]\n", 2, "for a tag"),
        ("a: 1\nb: |\n  \tc\n", 3, "state its indentation"),
        ("a: 1\nb: &c:d 1\n", 2, "rename it"),
        ("a: 1\nb: [c?d]\n", 2, "in quotes"),
        ("a: 1\nb: \"\\/\"\n", 2, "only in JSON"),
        ("```yaml\na: 1\n```\n", 1, "Markdown"),
        ("a:\u{a0}1\nb: 2\n", 2, "no-break"),
        ("kind: List\nitems: {a: 1}\n", 2, "dash"),
    ] {
        let error = parse(text).unwrap_err();
        let is_plain = error.message.contains("; ") && !error.message.contains('\n');
        let is_right = error.line == line && error.message.contains(words);
        assert!(
            is_plain && is_right && !error.is_past_limit,
            "{text:?}: {error}"
        );
    }
}

/// F44: nothing but the length of a file was limited.
#[test]
fn each_limit_is_named() {
    let levels = |count: u32, uses: usize| {
        let level = |n: u32| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(uses));
        "a0: &a0 {a: 1}\n".to_owned() + &(1..count).map(level).collect::<String>()
    };
    let long = "x".repeat(1 << 20);
    for (text, words) in [
        ("[".repeat(100_000), "over 100 deep"),
        ("a: ".to_owned() + &"{a: ".repeat(100_000), "over 100 deep"),
        ("- ".repeat(100_000), "over 100 deep"),
        (levels(200, 1), "over 100 deep"),
        (levels(12, 9), "the input would take over 300 MB"),
        (levels(6, 9), "this object would take over 25 MB"),
        (format!("[&a {long}, {}]", "*a, ".repeat(999)), "300 MB"),
        ("---\n".repeat(100_001), "over 100000 documents"),
        ("{}".repeat(100_001), "over 100000 documents"),
    ] {
        let error = parse(&text).unwrap_err();
        assert!(
            error.is_past_limit && error.message.contains(words),
            "{error}"
        );
    }
    let error = parse_within(&levels(12, 9), &mut Budget::of_object()).unwrap_err();
    assert!(error.message.contains("over 25 MB"), "{error}");
    let (mut shared, file) = (Budget::of_object(), levels(5, 10));
    assert!(parse_within(&file, &mut shared).is_ok());
    assert!(parse_within(&file, &mut shared).is_err());
    let nested = |depth| format!("{}1{}", "{\"a\": ".repeat(depth), "}".repeat(depth));
    for start in ["", "# YAML\n"] {
        assert!(parse(&(start.to_owned() + &nested(100))).is_ok());
        assert!(parse(&(start.to_owned() + &nested(101))).is_err());
    }
}
