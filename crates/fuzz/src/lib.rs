//! Every parser of Berth's own, with all that the commands do with what it has read.
//!
//! The test of this crate damages the seeds for a moment, and `cargo xtask fuzz` hands them to libFuzzer.

mod seeds;

use std::collections::BTreeSet;

use berth_api::{Kind, Module};
use berth_profile::{
    Spec, apparmor, denials,
    import::{self, Target},
    learn,
    meaning::{self, Written},
    seccomp, selinux, validity,
};
use berth_registry::{LoginFile, Reference, stored_login};
use serde_json::{Value, json};

/// One parser, and what to start from.
pub struct Parser {
    /// What `cargo xtask fuzz` calls it.
    pub name: &'static str,
    /// Texts that it takes.
    pub seeds: &'static [&'static str],
    /// Says whether the text was taken, and panics if something is wrong.
    pub run: fn(&str) -> bool,
}

/// All of them.
pub static PARSERS: [Parser; 6] = [
    Parser {
        name: "apparmor",
        seeds: &seeds::APPARMOR,
        run: |text| policy(Kind::AppArmor, text),
    },
    Parser {
        name: "cil",
        seeds: &seeds::CIL,
        run: |text| policy(Kind::RawSelinux, text),
    },
    Parser {
        name: "seccomp",
        seeds: &seeds::SECCOMP,
        run: seccomp_json,
    },
    Parser {
        name: "manifests",
        seeds: &seeds::MANIFESTS,
        run: manifests,
    },
    Parser {
        name: "denials",
        seeds: &seeds::DENIALS,
        run: log,
    },
    Parser {
        name: "logins",
        seeds: &seeds::LOGINS,
        run: logins,
    },
];

/// Raw text, both as a file to import and as the `spec.policy` of an object.
fn policy(kind: Kind, text: &str) -> bool {
    let mut is_taken = profile(kind, "shop", &json!({"policy": text}));
    if let Some(Ok(all)) = import::policy(text, None, "shop") {
        for imported in all {
            is_taken |= object(&imported.object);
        }
    }
    is_taken
}

fn seccomp_json(text: &str) -> bool {
    let target = Target {
        architecture: "amd64".into(),
        capabilities: ["SYS_ADMIN".into()].into(),
    };
    let Ok(file) = serde_json::from_str(text) else {
        return false;
    };
    import::seccomp(&file, "shop", &target).is_ok_and(|imported| object(&imported.object))
}

fn manifests(text: &str) -> bool {
    let Ok(documents) = berth_documents::parse(text) else {
        return false;
    };
    for document in &documents {
        document.lines.within(&["spec", "policy"], 2);
        // Only a map can be a manifest, and so only a map is ever written.
        if document.value.is_object() {
            let written = berth_documents::to_yaml(&document.value);
            let read = berth_documents::parse(&written).map(|all| all.into_iter().next());
            let is_same = matches!(&read, Ok(Some(again)) if again.value == document.value);
            assert!(is_same, "{} was written as:\n{written}", document.value);
        }
        object(&import::upgrade(&document.value, true).object);
    }
    !documents.is_empty()
}

/// A log, as `suggest` reads it, and as the agents and recordings use its accesses.
fn log(text: &str) -> bool {
    let found = denials::read(text);
    for (subject, accesses) in &found.denials {
        let (module, spec) = (subject.module, learn::blank(subject.module));
        learn::widen(module, &mut spec.clone(), accesses);
        // A syscall is only a name, and a path is text that ends up in a policy.
        if module != Module::Seccomp {
            let blank = Written {
                name: "shop",
                spec: &spec,
                bases: Vec::new(),
            };
            drop(meaning::suggest(module, &blank, accesses));
        }
    }
    !found.denials.is_empty()
}

/// A reference on the first line, and a file of logins on the rest.
fn logins(text: &str) -> bool {
    let (reference, file) = text.split_once('\n').unwrap_or((text, ""));
    let (Ok(reference), Ok(file)) = (
        reference.parse::<Reference>(),
        LoginFile::parse(file.as_bytes()),
    ) else {
        return false;
    };
    file.own_helper(&reference);
    file.store(&reference);
    stored_login(&[file], &reference).is_ok()
}

fn object(object: &Value) -> bool {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    let is_valid = validity::violations(object).is_empty();
    let kind = validity::profile_kind(object);
    kind.is_some_and(|kind| profile(kind, name, &object["spec"])) && is_valid
}

fn profile(kind: Kind, name: &str, spec: &Value) -> bool {
    let Ok(read) = Spec::read(kind, spec) else {
        return false;
    };
    let Some(content) = render(name, &read) else {
        return false;
    };
    let module = kind.module();
    meaning::advice(&read, &content);
    let changes = meaning::diff(module, &content, &content);
    assert!(changes.is_empty(), "it differs from itself: {changes:?}");

    // A profile with a base would not have resolved.
    if read.parents().1.is_empty() {
        let written = Written {
            name,
            spec,
            bases: Vec::new(),
        };
        if let Ok(wider) = meaning::suggest(module, &written, &denied(module)) {
            let other = Written {
                spec: &wider.spec,
                ..written.clone()
            };
            if let Some(widened) =
                (Spec::read(kind, other.spec).ok()).and_then(|spec| render(name, &spec))
            {
                meaning::diff(module, &content, &widened);
                drop(meaning::merge(module, name, &[written, other]));
            }
        }
    }
    true
}

fn render(name: &str, spec: &Spec) -> Option<String> {
    let limits = selinux::Limits::default();
    let rendered = match spec {
        Spec::Seccomp(spec) => {
            seccomp::render(&[(name, spec)], &seccomp::AllowList::default()).ok()
        }
        Spec::AppArmor(spec) => apparmor::render(name, spec).ok(),
        Spec::Selinux(spec) => selinux::render(&[(name, spec)], &limits).ok(),
        Spec::RawSelinux(spec) => selinux::render_raw(name, spec, &limits).ok(),
    };
    Some(rendered?.content)
}

fn denied(module: Module) -> BTreeSet<String> {
    let accesses: &[&str] = match module {
        Module::Seccomp => &["socket", "x86/clone3"],
        Module::AppArmor => &["write /data/cache/a", "network netlink raw"],
        Module::Selinux => &["var_log_t file write"],
    };
    accesses.iter().map(|access| (*access).into()).collect()
}
