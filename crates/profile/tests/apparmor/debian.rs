//! The profiles that Debian ships.

use std::{
    fs,
    path::{Path, PathBuf},
};

use berth_testbed::tools;
use serde_json::json;

use crate::{
    compiled::{Profile, are_alike, compile_with, other_root, root},
    errors,
    import::import,
};

/// Each file's name and text.
fn packaged(package: &Path) -> Vec<(String, String)> {
    let folders = [
        "etc/apparmor.d",
        "etc/apparmor.d/apache2.d",
        "usr/share/apparmor/extra-profiles",
    ];
    let entries = folders
        .iter()
        .flat_map(|folder| fs::read_dir(package.join(folder)).unwrap());
    let mut files: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.is_file() && !file.ends_with("README"));
    files.sort();
    let read = |file: &PathBuf| {
        (
            file.file_name().unwrap().display().to_string(),
            fs::read_to_string(file).unwrap(),
        )
    };
    files.iter().map(read).collect()
}

fn package() -> PathBuf {
    other_root().unwrap_or_else(|| tools::apparmor_profiles().unwrap())
}

/// Checks a refusal against the line that it names, and against the parser.
fn assert_true(reason: &str, text: &str) {
    let number: usize = reason["line ".len()..reason.find(':').unwrap()]
        .parse()
        .unwrap();
    let line = text.lines().nth(number - 1).unwrap().trim();
    let named = reason.split('"').nth(1).unwrap();
    assert!(line.contains(named), "{reason}: {line}");
    if reason.contains("outside its parent") {
        // The file is meant to be included, and by itself defines nothing but the hat.
        let profiles = compile_with(&[], &format!("include <tunables/global>\n{text}")).unwrap();
        assert!(line.starts_with('^') && profiles.len() == 1 && profiles[0].name == named);
    } else if reason.contains("namespace") {
        assert!(line.starts_with("profile :"), "{line}");
    } else {
        assert!(
            reason.contains("can be included") && line.contains("include "),
            "{reason}"
        );
        assert!(
            !line.contains("<abstractions/") && !line.contains("if exists"),
            "{line}"
        );
    }
}

#[test]
fn debians_profiles_import_without_errors_or_are_refused_for_a_true_reason() {
    let (mut imported, mut refused) = (0, 0);
    for (file, text) in packaged(&package()) {
        match import(&text, None) {
            Ok(objects) => {
                for (name, policy, _) in objects {
                    assert_eq!(errors(&name, &json!({"policy": policy})), [""; 0], "{file}");
                }
                imported += 1;
            }
            Err(reason) => {
                println!("{file}: {reason}");
                assert_true(&reason, &text);
                refused += 1;
            }
        }
    }
    println!("{imported} imported, {refused} refused");
    assert!(imported > 120 && refused < 10, "{imported}, {refused}");
}

/// The text with a profile's name replaced in its header and where a rule names it. Its attachment stays.
fn renamed(text: &str, old: &str, new: &str) -> String {
    let mut text = text.replace(&format!("\n{old} "), &format!("\nprofile {old} "));
    for before in ["\nprofile ", "peer=", "label=", "x -> "] {
        for after in [" ", ",", ")", "//"] {
            text = text.replace(
                &format!("{before}{old}{after}"),
                &format!("{before}{new}{after}"),
            );
        }
    }
    text
}

#[test]
#[ignore = "compiles some 400 large profiles"]
fn debians_profiles_compile_to_the_same_policy_after_import() {
    // The package's installation creates an empty file for each `<local/...>`.
    let folder = tempfile::tempdir_in(root().join("tmp")).unwrap();
    fs::create_dir(folder.path().join("local")).unwrap();
    let search = format!("-I/tmp/{}", folder.path().file_name().unwrap().display());
    let (mut same, mut broken) = (0, 0);
    for (file, text) in packaged(&package()) {
        let Ok(objects) = import(&text, None) else {
            continue;
        };
        for rest in text.split("<local/").skip(1) {
            fs::write(
                folder
                    .path()
                    .join("local")
                    .join(rest.split('>').next().unwrap()),
                "",
            )
            .unwrap();
        }
        let original = |text: &str| compile_with(&["-I/etc/apparmor.d", &search], text);
        let results: Vec<_> = objects
            .iter()
            .map(|(_, policy, _)| compile_with(&[], policy))
            .collect();
        let Ok(before) = original(&text) else {
            println!(
                "{file} does not compile as it is shipped: {}",
                original(&text).unwrap_err()
            );
            assert!(results.iter().any(Result::is_err), "{file}");
            broken += 1;
            continue;
        };
        let mut expected = format!("\n{text}");
        for old in before
            .iter()
            .map(|one| &one.name)
            .filter(|name| !name.contains("//"))
        {
            if objects.iter().all(|(name, ..)| name != old) {
                expected = renamed(&expected, old, &berth_profile::import::object_name(old));
            }
        }
        let mut expected = original(&expected).unwrap();
        expected
            .iter_mut()
            .filter(|one| !one.name.contains("//"))
            .for_each(Profile::detach);
        let mut after: Vec<Profile> = results
            .into_iter()
            .flat_map(|one| one.expect(&file))
            .collect();
        after.sort();
        assert!(are_alike(&after, &expected), "{file}");
        same += 1;
    }
    println!("{same} compile to the same policy, and {broken} neither before nor after");
    assert!(same > 120, "{same}");
}
