//! Checking the fields that fit a rule to each pod, and its update.

use std::collections::BTreeSet;

use berth_api::sidecar::{FromApp, SidecarSpec, Update};

use super::{amounts, variables};
use crate::text;

pub(super) fn check(spec: &SidecarSpec, warnings: &mut Vec<String>) -> Result<(), String> {
    check_extensions(spec)?;
    check_sizing(spec)?;
    spec.from_app.iter().try_for_each(check_from_app)?;
    spec.update.iter().try_for_each(check_update)?;
    if let Some(wrap) = &spec.wrap
        && wrap.prefix.first().is_none_or(String::is_empty)
    {
        return Err("spec.wrap.prefix: this must start with a program; name one".into());
    }
    if spec.shares_processes() && spec.is_for_windows() {
        return Err("spec.shareProcessNamespace: Windows pods cannot have it; remove it".into());
    }
    if spec.is_protected() && !spec.native_sidecars {
        warnings.push(
            "spec.nativeSidecars: a pod's init containers run before these sidecars and can keep them from starting; \
             set it to true"
                .into(),
        );
    }
    Ok(())
}

/// A name that every supported API server takes, and that can stand in `$(NAME)`.
fn check_variable(name: &str, field: &str) -> Result<(), String> {
    if variables::is_key(name) && !name.starts_with(|first: char| first.is_ascii_digit()) {
        return Ok(());
    }
    Err(format!(
        "{field}: {name:?} is not the name of a variable; use letters, digits, '_', '-' and '.', and no digit first"
    ))
}

fn check_extensions(spec: &SidecarSpec) -> Result<(), String> {
    let mut seen: BTreeSet<&str> = spec.env.iter().map(|one| text(&one["name"])).collect();
    for (index, extension) in spec.extend_env.iter().enumerate() {
        let (field, name) = (format!("spec.extendEnv[{index}]"), &extension.name);
        check_variable(name, &format!("{field}.name"))?;
        if !seen.insert(name) {
            return Err(format!(
                "{field}.name: {name:?} is in spec.env or spec.extendEnv already; remove one of the two"
            ));
        }
        let pieces: Vec<&String> = extension.prepend.iter().chain(&extension.append).collect();
        if pieces.is_empty() || pieces.iter().any(|piece| piece.is_empty()) {
            return Err(format!(
                "{field}: it has nothing to add; set prepend or append to some text"
            ));
        }
    }
    Ok(())
}

fn check_from_app(from: &FromApp) -> Result<(), String> {
    let copied = from.env.iter().enumerate();
    let mut names: Vec<(String, &String)> = copied
        .map(|(index, name)| (format!("env[{index}]"), name))
        .collect();
    names.extend(from.name_as.iter().map(|name| ("nameAs".into(), name)));
    names.extend(from.image_as.iter().map(|name| ("imageAs".into(), name)));
    let mut seen = BTreeSet::new();
    for (key, name) in names {
        let field = format!("spec.fromApp.{key}");
        check_variable(name, &field)?;
        if !seen.insert(name) {
            return Err(format!("{field}: {name:?} is there twice; change one"));
        }
    }
    match &from.mounts_under {
        Some(folder) if folder.trim_matches('/').is_empty() || !folder.starts_with('/') => {
            Err(format!(
                "spec.fromApp.mountsUnder: {folder:?} is no folder below the root; write it like /app"
            ))
        }
        _ => Ok(()),
    }
}

fn check_sizing(spec: &SidecarSpec) -> Result<(), String> {
    let containers = spec.init_containers.iter().chain(&spec.containers);
    let mut unsized_yet: BTreeSet<&str> = containers.map(|one| text(&one["name"])).collect();
    for (index, sizing) in spec.sizing.iter().enumerate() {
        let (field, name) = (format!("spec.sizing[{index}]"), sizing.container.as_str());
        if !unsized_yet.remove(name) {
            return Err(format!(
                "{field}.container: {name:?} is no container of the rule, or is sized twice; name another"
            ));
        }
        for (resource, share) in sizing.shares() {
            let least = if resource == "cpu" { 1 } else { 1000 };
            let bound = |key: &str, value| {
                let amount = amounts::read(value).filter(|amount| *amount >= least);
                amount.ok_or_else(|| {
                    format!(
                        "{field}.{resource}.{key}: {value} is not an amount of {resource} above zero; write it like 100m \
                         for cpu or 64Mi for memory"
                    )
                })
            };
            if bound("min", &share.min)? > bound("max", &share.max)? {
                return Err(format!(
                    "{field}.{resource}.min: it is above max; lower it, or raise that"
                ));
            }
        }
    }
    Ok(())
}

fn check_update(update: &Update) -> Result<(), String> {
    if update.most_unavailable(0).is_none() {
        return Err(
            "spec.update.maxUnavailable: write a number above zero, or a share from 1% to 100%"
                .into(),
        );
    }
    let Some(canary) = &update.canary else {
        return Ok(());
    };
    if canary.selector.is_none() && canary.percent.is_none() {
        return Err("spec.update.canary: it would be every pod; set selector or percent".into());
    }
    let mut selector = canary.selector.iter();
    selector.try_for_each(|selector| selector.check("spec.update.canary.selector"))
}
