//! What secilc makes of modules.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use berth_testbed::vm;

const BASE: &str = concat!(
    include_str!("base.cil"),
    include_str!("../../../agent/src/loader/container.cil"),
    include_str!("../../../agent/src/loader/net_container.cil"),
);

/// The rules of a block, one for each permission, with `@` for the block's name.
pub type Rules = BTreeSet<String>;

/// What a compiler writes, or its complaint.
fn run(program: &str, policy: &str) -> Result<Vec<u8>, String> {
    let folder = tempfile::tempdir_in(vm::files().unwrap().join("root/tmp")).unwrap();
    let inside = |file: &str| {
        format!(
            "/tmp/{}/{file}",
            folder.path().file_name().unwrap().display()
        )
    };
    fs::write(folder.path().join("in.cil"), policy).unwrap();
    let mut command = vm::program(&format!("/usr/bin/{program}")).unwrap();
    if program == "secilc" {
        command.args(["-f", &inside("contexts")]);
    }
    let output = command
        .args(["-o", &inside("out"), &inside("in.cil")])
        .output()
        .unwrap();
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(fs::read(folder.path().join("out")).unwrap())
}

pub fn compiles(modules: &str) -> Result<(), String> {
    run("secilc", &format!("{BASE}{modules}")).map(drop)
}

/// The rules of each block, once macros, templates and expressions are worked out.
pub fn rules(modules: &str) -> BTreeMap<String, Rules> {
    rules_in_policy(&format!("{BASE}{modules}"))
}

/// secil2conf is secilc with another last step: it prints the policy in the kernel's older language.
pub fn rules_in_policy(policy: &str) -> BTreeMap<String, Rules> {
    run("secilc", policy).unwrap();
    let printed = String::from_utf8(run("secil2conf", policy).unwrap()).unwrap();
    let mut rules: BTreeMap<String, Rules> = BTreeMap::new();
    let mut condition = String::new();
    for line in printed.lines().map(str::trim) {
        match line {
            "}" => condition.clear(),
            "} else {" => condition += " else",
            _ if line.starts_with("if ") => condition = line.into(),
            _ if line.starts_with("role ") || line.starts_with("typealias ") => {}
            _ => {
                if let Some((block, found)) = rules_of_line(line) {
                    let found = found.iter().map(|rule| format!("{condition}{rule}"));
                    rules.entry(block.into()).or_default().extend(found);
                }
            }
        }
    }
    rules
}

/// A line is of the first block that it names.
fn rules_of_line(line: &str) -> Option<(&str, Vec<String>)> {
    let line = line.trim_end_matches(';');
    let (start, permissions) = line.split_once(" { ").unwrap_or((line, "-"));
    let (block, _) = start.split(' ').find_map(|word| word.split_once('.'))?;
    let own = |word: &str| match word.split_once('.') {
        Some((first, rest)) if first == block => format!("@.{rest}"),
        _ => word.into(),
    };
    let mut words: Vec<String> = start.split(' ').map(own).collect();
    // An attribute's self is each of its types, and not all of them.
    if words.len() > 2 && words[2] == "self" && words[1] != "@.group" {
        let source = words[1].clone();
        words[2] = source;
    }
    let (start, permissions) = (
        words.join(" "),
        permissions.trim_end_matches(" }").split(' '),
    );
    Some((
        block,
        permissions.map(|one| format!("{start} {one}")).collect(),
    ))
}
