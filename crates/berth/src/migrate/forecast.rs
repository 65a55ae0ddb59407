//! What would be different under Berth. This is a function of the stored objects.

use berth_api::selector::Labels;
use berth_api::{Kind, Module, seccomp::SeccompProfileSpec, spo};
use berth_index::profiles::{Catalog, Entry};
use berth_mutate::{Draft, binding::Binding, confine::Selection, policy::Policies, text};
use berth_profile::{Policy, Spec, import::upgrade_spec, meaning, seccomp};
use berth_reconcile::spo::unsupported;
use serde_json::Value;

use crate::profile;

/// The spec in today's spelling, with the old fields that 1.0 has pruned and that kubectl still remembers.
pub fn rescued(object: &Value) -> Value {
    let applied = text(
        &object["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"],
    );
    let (applied, mut spec) = (
        serde_json::from_str::<Value>(applied).unwrap_or_default(),
        object["spec"].clone(),
    );
    let kind = text(&object["kind"]);
    // Under 0.9 a field is absent because it was removed. Only 1.0 gives every profile a state.
    let was_pruned = spec["state"] == "Enabled" || kind == spo::DAEMON && spec.is_object();
    let written = applied["spec"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|_| was_pruned);
    for (field, value) in
        written.filter(|(field, _)| upgrade_spec(kind, &applied["spec"]).get(field).is_none())
    {
        if spec.get(field).is_none() {
            spec[field] = value.clone();
        }
    }
    upgrade_spec(kind, &spec)
}

fn title(object: &Value) -> String {
    let namespace = object["metadata"]["namespace"]
        .as_str()
        .map(|namespace| format!("{namespace}/"))
        .unwrap_or_default();
    format!(
        "{} {namespace}{}",
        text(&object["kind"]),
        text(&object["metadata"]["name"])
    )
}

/// Up to 1.0, that operator puts a base's rules in front of the child's and leaves the rest to the runtime.
fn concatenated(catalog: &Catalog, entry: &Entry) -> Option<String> {
    let spec = |key: &str| {
        if let Ok(Spec::Seccomp(spec)) = catalog.get(key)?.profile.spec() {
            Some(spec)
        } else {
            None
        }
    };
    let rules = entry
        .chain
        .iter()
        .rev()
        .filter_map(|link| spec(&link.name))
        .flat_map(|spec| spec.syscalls)
        .collect();
    let whole = SeccompProfileSpec {
        syscalls: rules,
        ..spec(entry.name())?
    };
    seccomp::render(&[(&**entry.name(), &whole)], &seccomp::AllowList::default())
        .ok()
        .map(|rendered| rendered.content)
}

fn profile_changes(catalog: &Catalog, entry: &Entry) -> Vec<String> {
    let content = match catalog.render(entry) {
        Ok(content) => content,
        Err(fault) => {
            return vec![format!(
                "Berth cannot install it, so its new pods would wait: {}",
                fault.message
            )];
        }
    };
    match entry.profile.spec() {
        Ok(Spec::Seccomp(_)) if entry.chain.len() > 1 => concatenated(catalog, entry)
            .map(|old| meaning::diff(Module::Seccomp, &old, &content))
            .unwrap_or_default(),
        Ok(Spec::AppArmor(_)) if content.contains("capability sys_rawio,") => {
            vec!["sys_rawio no longer brings mount, umount and fsck with it".into()]
        }
        Ok(Spec::Selinux(_)) if entry.chain.len() > 1 => {
            vec![
                "it does not inherit a parent's mode, and @self in a parent means this profile"
                    .into(),
            ]
        }
        _ => Vec::new(),
    }
}

/// A line for each profile, setting and pod that would be treated differently. `pods` are those under bindings.
pub fn changes(objects: &[Value], pods: &[Value]) -> Vec<String> {
    let upgraded = |object: &Value| {
        let mut object = object.clone();
        object["spec"] = rescued(&object);
        object
    };
    let catalog = profile::catalog(
        objects
            .iter()
            .map(upgraded)
            .filter_map(|object| profile::read(&object))
            .collect(),
        Policy::default(),
    );
    let mut lines = Vec::new();
    for object in objects {
        let (kind, spec, mut own) = (text(&object["kind"]), rescued(object), Vec::new());
        for field in ["state", "mode"].into_iter().filter(|field| {
            object["spec"][field].is_string() && object["spec"][field] != spec[field]
        }) {
            own.push(format!(
                "spec.{field} is {} only because 1.0 dropped an older field, and goes back to {}",
                object["spec"][field], spec[field]
            ));
        }
        if let Some(entry) = Kind::named(kind)
            .and_then(|kind| catalog.get(&kind.key(text(&object["metadata"]["name"]))))
        {
            own.extend(profile_changes(&catalog, entry));
            own.extend(
                (object["metadata"]["labels"]["spo.x-k8s.io/partial"] == "true")
                    .then(|| "it is a partial recording, and would be installed".into()),
            );
        }
        own.extend((kind == spo::RECORDING).then(|| "Berth records nothing".into()));
        own.extend(if kind == spo::DAEMON {
            unsupported(&spec, &Policy::default(), false)
        } else {
            Vec::new()
        });
        lines.extend(own.iter().map(|line| format!("{}: {line}", title(object))));
    }
    for pod in pods {
        let near = objects.iter().filter(|one| {
            one["kind"] == "ProfileBinding"
                && one["metadata"]["namespace"] == pod["metadata"]["namespace"]
        });
        let bindings: Vec<Binding> = near
            .filter_map(|one| Binding::new(text(&one["metadata"]["name"]), &one["spec"]).ok())
            .collect();
        let mut draft = Draft::new(pod.clone());
        let no_policies = Policies::default();
        let selection = Selection::new(pod, &Labels::new(), &no_policies, &bindings);
        let changing = selection
            .bind(&mut draft)
            .uses
            .into_iter()
            .filter(|(_, changed)| *changed);
        lines.extend(changing.map(|(name, _)| {
            format!(
                "{}: if it is created again, it gets the profile of ProfileBinding {name}, which it lacks now",
                title(pod)
            )
        }));
    }
    lines
}

/// The chart values that the profiles need.
pub fn values(objects: &[Value]) -> Vec<String> {
    let is_used = |module: &Module| {
        objects.iter().any(|object| {
            Kind::named(text(&object["kind"])).is_some_and(|kind| kind.module() == *module)
        })
    };
    Module::OPTIONAL
        .iter()
        .filter(|module| is_used(module))
        .map(|module| format!(" --set {}.enabled=true", module.word()))
        .collect()
}
