//! The kinds that commands take and print, and every word for each.

use berth_api::spo;

pub const BERTH_API: &str = "berth.operator/v1";
pub const SPO_API: &str = "security-profiles-operator.x-k8s.io/v1";
/// The word for a profile of any kind.
const ANY_PROFILE: &str = "profile";

/// What objects of a kind are to Berth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Pod,
    Node,
    /// It owns pods.
    Workload,
    Profile,
    /// It acts on pods or nodes, and has a `Ready` condition that says whether it does.
    Rule,
}

#[derive(Debug, PartialEq, Eq)]
pub struct KnownKind {
    /// Its name in the API.
    pub name: &'static str,
    pub api_version: &'static str,
    /// The word that Berth prints for it.
    pub word: &'static str,
    /// Its short name in kubectl.
    short: Option<&'static str>,
    pub namespaced: bool,
    pub role: Role,
}

const fn kind(
    api_version: &'static str,
    name: &'static str,
    word: &'static str,
    short: Option<&'static str>,
    namespaced: bool,
    role: Role,
) -> KnownKind {
    KnownKind {
        name,
        api_version,
        word,
        short,
        namespaced,
        role,
    }
}

#[rustfmt::skip]
pub static KINDS: [KnownKind; 16] = [
    //   API version  name                 word                 short name      namespaced
    kind("v1",       "Pod",               "pod",               Some("po"),     true,  Role::Pod),
    kind("v1",       "Node",              "node",              Some("no"),     false, Role::Node),
    kind("apps/v1",  "Deployment",        "deployment",        Some("deploy"), true,  Role::Workload),
    kind("apps/v1",  "ReplicaSet",        "replicaset",        Some("rs"),     true,  Role::Workload),
    kind("apps/v1",  "StatefulSet",       "statefulset",       Some("sts"),    true,  Role::Workload),
    kind("apps/v1",  "DaemonSet",         "daemonset",         Some("ds"),     true,  Role::Workload),
    kind("batch/v1", "Job",               "job",               None,           true,  Role::Workload),
    kind(SPO_API,    "SeccompProfile",    "seccompprofile",    Some("sp"),     false, Role::Profile),
    kind(SPO_API,    "AppArmorProfile",   "apparmorprofile",   Some("aa"),     false, Role::Profile),
    kind(SPO_API,    "SelinuxProfile",    "selinuxprofile",    None,           false, Role::Profile),
    kind(SPO_API,    "RawSelinuxProfile", "rawselinuxprofile", None,           false, Role::Profile),
    kind(BERTH_API,  "Sidecar",           "sidecar",           None,           false, Role::Rule),
    kind(SPO_API,    "ProfileBinding",    "binding",           None,           true,  Role::Rule),
    kind(BERTH_API,  "ProfilePolicy",     "policy",            None,           false, Role::Rule),
    kind(BERTH_API,  "Prerequisite",      "prerequisite",      Some("prereq"), false, Role::Rule),
    kind(SPO_API,    spo::RECORDING,      "recording",         None,           true,  Role::Rule),
];

pub fn with_role(role: Role) -> impl Iterator<Item = &'static KnownKind> {
    KINDS.iter().filter(move |kind| kind.role == role)
}

/// The word that Berth prints for the kind that has this name in the API.
pub fn word_for(name: &str) -> &str {
    let known = KINDS.iter().find(|kind| kind.name == name);
    known.map_or(name, |kind| kind.word)
}

fn singular_of(word: &str) -> String {
    match word.strip_suffix("ies") {
        Some(stem) => format!("{stem}y"),
        None => word.trim_end_matches('s').into(),
    }
}

/// The kinds that a word can mean: one, or for `profile` several. Case, a plural and a group after a dot are all taken.
fn meant_by(word: &str) -> Vec<&'static KnownKind> {
    let word = word.split('.').next().unwrap_or(word).to_lowercase();
    let singular = singular_of(&word);
    if singular == ANY_PROFILE {
        return with_role(Role::Profile).collect();
    }
    let is_meant = |kind: &&KnownKind| {
        kind.name.eq_ignore_ascii_case(&singular)
            || kind.word == singular
            || kind.short == Some(word.as_str())
    };
    KINDS.iter().filter(is_meant).collect()
}

/// An object as the user named it.
#[derive(Clone, Debug)]
pub struct Reference {
    /// The kinds that it may be of, the likeliest first. There is at least one, and all have the same role and scope.
    pub kinds: Vec<&'static KnownKind>,
    pub namespace: Option<String>,
    pub name: String,
}

impl Reference {
    /// Reads `KIND/NAME` or `KIND/NAMESPACE/NAME`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (word, namespace, name) = match text.split('/').collect::<Vec<_>>()[..] {
            [word, name] => (word, None, name),
            [word, namespace, name] => (word, Some(namespace), name),
            _ => return Err("write the object as KIND/NAME, such as sp/strict".into()),
        };
        let kinds = meant_by(word);
        let Some(first) = kinds.first() else {
            let words: Vec<&str> = KINDS.iter().map(|kind| kind.word).collect();
            return Err(format!(
                "there is no kind {word}; the kinds are {ANY_PROFILE}, {}",
                words.join(", ")
            ));
        };
        if namespace.is_some() && !first.namespaced {
            return Err(format!("a {word} has no namespace; write {word}/{name}"));
        }
        Ok(Self {
            kinds,
            namespace: namespace.map(Into::into),
            name: name.into(),
        })
    }

    /// The likeliest kind.
    pub fn kind(&self) -> &'static KnownKind {
        self.kinds[0]
    }

    /// The word for what was named.
    pub fn word(&self) -> &'static str {
        match self.kinds[..] {
            [kind] => kind.word,
            _ => ANY_PROFILE,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_that_a_crd_gives_its_kind_is_taken() {
        let mut checked = 0;
        for crd in berth_api::crds() {
            let names = crd.spec.names;
            let Some(kind) = KINDS.iter().find(|kind| kind.name == names.kind) else {
                continue;
            };
            assert_eq!(kind.api_version, format!("{}/v1", crd.spec.group));
            assert_eq!(kind.namespaced, crd.spec.scope == "Namespaced");
            let mut words = vec![names.kind, names.plural, kind.word.into()];
            words.extend(names.singular);
            words.extend(names.short_names.into_iter().flatten());
            words.extend(crd.metadata.name);
            for word in words {
                assert_eq!(meant_by(&word), [kind], "{word}");
            }
            checked += 1;
        }
        assert_eq!(checked, 9);
    }
}
