use fastrand::Rng;
use serde_json::json;

use crate::{
    cases,
    compiled::compile,
    render,
    texts::{Policy, damaged},
};

#[test]
fn no_spelling_hides_an_include() {
    for rules in [
        "mount #x, include \"/absent\"",
        "/a px -> #x, include \"/absent\"",
        "\"/a\\\\\" #\" r, include \"/absent\"",
        "include <abstractions/\\056\\056/absent>",
        "include <abstractions/a /../../absent>",
        "/a #include \"/absent\"\n r,",
    ] {
        let policy = format!("profile p {{\n{rules}\n}}\n");
        assert!(compile(&policy).unwrap_err().contains("absent"), "{rules}");
        let error = render("p", &json!({"policy": policy})).unwrap_err();
        assert!(
            error.starts_with("spec.policy, line 2: only <abstractions"),
            "{error}"
        );
    }
}

#[test]
fn no_variable_hides_an_attachment() {
    for start in [
        "@{A} =",
        "@{A}\n=",
        "@{A} include if exists <tunables/absent>\n=",
    ] {
        let policy = format!("{start} profile p {{ mount\nprofile p /bin/sh {{ /a r,\n}}\n");
        assert!(compile(&policy).unwrap()[0].is_attached(), "{start}");
        assert!(render("p", &json!({"policy": policy})).is_err(), "{start}");
    }
}

#[test]
fn a_carriage_return_hides_no_include() {
    let policy = "profile p {\nmount /a,\r\n-> fstype=b #c, include \"/absent\"\n}\n";
    let error = render("p", &json!({"policy": policy})).unwrap_err();
    assert!(
        error.contains("line 3: this -> belongs to no rule"),
        "{error}"
    );
}

#[test]
fn complain_mode_rewrites_only_the_flags() {
    for (header, expected) in [
        ("profile p {", "profile p flags=(complain) {"),
        ("profile \"p\"{", "profile \"p\" flags=(complain) {"),
        (
            "profile p (kill audit){",
            "profile p flags=(complain,audit) {",
        ),
        (
            "profile p\u{a0}flags\n=(audit) {",
            "profile p flags=(complain,audit)\n {",
        ),
        ("profile p flags () {", "profile p flags=(complain) {"),
        (
            "profile p flags = (enforce, # why (\n kill.signal=hup)\n{",
            "profile p flags=(complain,kill.signal=hup)\n\n {",
        ),
    ] {
        let spec = json!({"policy": format!("# a\n{header} /a r, }} # b\n\n"), "mode": "Complain"});
        assert_eq!(
            render("p", &spec),
            Ok(format!("# a\n{expected} /a r, }} # b\n"))
        );
    }
}

#[test]
fn deep_or_long_text_is_refused() {
    for (policy, fault) in [
        ("profile p {".repeat(101), "100 deep"),
        ("/a r, ".repeat(200_000), "1024 KiB"),
    ] {
        assert!(
            render("p", &json!({"policy": policy}))
                .unwrap_err()
                .contains(fault)
        );
    }
}

#[test]
fn text_is_taken_if_it_loads_as_one_unattached_profile_and_only_then() {
    let signs = [
        "\"", "#", " #", ",", "\\", "{", "}", " ", "\n", "\r", "(", ")", "=",
    ];
    let (mut taken, mut refused) = (0, 0);
    for seed in 0..cases(150) {
        let rng = &mut Rng::with_seed(seed);
        let mut policy = Policy::new(rng).text(rng);
        if rng.bool() {
            let line_ends: Vec<usize> = policy.match_indices('\n').map(|(at, _)| at).collect();
            let extra = [" include \"/absent\" ", " } profile q { "];
            policy.insert_str(rng.choice(line_ends).unwrap(), rng.choice(extra).unwrap());
        }
        policy = damaged(rng, &policy, &signs).trim_end().to_owned() + "\n";
        let (rendered, compiled) = (render("p", &json!({"policy": policy})), compile(&policy));
        let is_harmless = match &compiled {
            Ok(profiles) => {
                let mut top = profiles.iter().filter(|one| !one.name.starts_with("p//"));
                !profiles.is_empty() && top.all(|one| one.name == "p" && !one.is_attached())
            }
            Err(complaint) => !complaint.contains("Could not open '/absent"),
        };
        match rendered {
            Ok(_) => assert!(is_harmless, "seed {seed}: {policy}"),
            // The parser takes a quote that spans lines, which is never what was meant.
            Err(error) if error.contains("quote") || error.contains("inside a rule") => {}
            Err(error) => assert!(
                !is_harmless || compiled.is_err(),
                "seed {seed}: {error}\n{policy}"
            ),
        }
        taken += usize::from(is_harmless && compiled.is_ok());
        refused += usize::from(!is_harmless);
    }
    println!("{taken} load, {refused} must be refused");
    assert!(taken > 10 && refused > 5, "{taken}, {refused}");
}
