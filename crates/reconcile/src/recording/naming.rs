//! What a result is called.
//!
//! Profiles have no namespace, so the usual name `RECORDING-CONTAINER` may be one that others count on. The result then
//! gets its namespace's own name instead. That leaves the usual name to its rightful owner, but rests on what exists at
//! the time. What holds whatever the timing is the annotation that keeps a result to its namespace.

use std::collections::BTreeMap;

use berth_api::{Kind, Module, ProfileFile, is_subdomain, names, recording::Method};
use berth_index::{Index, profiles::is_copy, rules::Trace};
use jiff::Timestamp;
use serde_json::Value;

use super::{
    marks::{annotation, is_a_result, is_own_result},
    users::User,
};

/// What is added to the name of a result, in the order in which the names are tried. It bounds how many pile up.
const ENDINGS: [&str; 3] = ["", "-next", "-next-2"];

/// The names that a trace's result can have.
#[derive(Debug)]
pub struct Names {
    /// The result's module.
    pub module: Module,
    /// `RECORDING-CONTAINER`, and the replica's part if replicas are not merged.
    pub usual: String,
    /// The same with `--in--NAMESPACE`.
    pub qualified: String,
    namespace: String,
}

/// What fresh reads have found under those names.
#[derive(Debug, Default)]
pub struct Stored {
    /// The profiles, by name.
    pub profiles: BTreeMap<String, Value>,
    /// The users that the index may not have yet, by the name of their profile.
    pub users: BTreeMap<String, User>,
}

/// Whether a result gets the usual names or its namespace's own.
pub(super) struct Choice<'a> {
    /// The name, and then those for a result that is put beside another profile.
    pub series: Vec<String>,
    /// Why, for the recording's status. It names nothing in another namespace.
    pub because: String,
    /// The profile that has the usual name, if the result gets another and its namespace may use that profile.
    pub instead_of: Option<&'a Value>,
}

impl Names {
    /// An error says why no profile can be so named. An agent chooses the parts.
    pub fn of(trace: &Trace) -> Result<Self, String> {
        let spec = &trace.spec;
        let merges = trace.status.as_ref().is_some_and(|status| status.merge);
        let mut usual = format!("{}-{}", spec.recording, spec.container);
        if !merges && !spec.replica.is_empty() {
            usual = format!("{usual}-{}", spec.replica);
        }
        let qualified = ProfileFile::qualified(&usual, &spec.namespace);
        if !is_subdomain(&usual) || !is_subdomain(&qualified) {
            return Err(format!("No profile can have the name {usual:?}."));
        }
        Ok(Self {
            module: Module::of_word(&spec.module).unwrap_or(Module::Seccomp),
            usual,
            qualified,
            namespace: spec.namespace.clone(),
        })
    }

    /// The result's kind.
    pub fn kind(&self) -> Kind {
        self.module.kinds()[0]
    }

    /// Every name, in the order in which a result can move from one to another.
    pub fn all(&self) -> Vec<String> {
        [self.usual_series(), self.qualified_series()].concat()
    }

    fn usual_series(&self) -> Vec<String> {
        let names = ENDINGS.map(|ending| format!("{}{ending}", self.usual));
        names
            .into_iter()
            .filter(|name| is_subdomain(name))
            .collect()
    }

    /// Only the names that are read as this namespace's own.
    fn qualified_series(&self) -> Vec<String> {
        let is_own = |name: &String| {
            let as_seccomp = ProfileFile::of_profile(name);
            as_seccomp.as_ref().and_then(ProfileFile::namespace) == Some(&self.namespace)
        };
        let series = self.usual_series().into_iter();
        let qualified = series.map(|name| ProfileFile::qualified(&name, &self.namespace));
        qualified.filter(is_own).collect()
    }
}

/// Chooses between the two series of names. An error says why the result can have neither.
pub(super) fn choose<'a>(
    index: &Index,
    trace: &Trace,
    names: &Names,
    stored: &'a Stored,
    now: Timestamp,
) -> Result<Choice<'a>, String> {
    // A name is not free, though no profile has it yet, if others wait for one.
    let is_awaited = |name: &str, by_others: &dyn Fn(&ProfileFile) -> bool| {
        let file = ProfileFile::of(names.module, name);
        !stored.profiles.contains_key(name) && file.is_some_and(|file| by_others(&file))
    };
    let Some(because) = reason_to_qualify(index, trace, names, stored, now) else {
        let elsewhere =
            |file: &ProfileFile| is_wanted_elsewhere(index, file, &names.namespace, now);
        let mut series = names.usual_series();
        series.retain(|name| !is_awaited(name, &elsewhere));
        return Ok(Choice {
            series,
            because: "Nothing outside this namespace had a use for that name.".into(),
            instead_of: None,
        });
    };
    let (name, mut series) = (&names.qualified, names.qualified_series());
    if !series.contains(name) {
        return Err(format!(
            "{because} The name {name} would not be this namespace's either. Use shorter names, and a namespace whose \
             name neither has --in-- nor starts with in--."
        ));
    }
    let by_a_policy = |file: &ProfileFile| index.rules().policy_naming(file).is_some();
    series.retain(|name| !is_awaited(name, &by_a_policy));
    if !series.contains(name) {
        return Err(format!(
            "A ProfilePolicy names {name}, so no recording may write it. Give the recording another name."
        ));
    }
    let usual = stored.profiles.get(&names.usual);
    Ok(Choice {
        series,
        because,
        instead_of: usual.filter(|_| !is_reserved(&names.usual)),
    })
}

fn reason_to_qualify(
    index: &Index,
    trace: &Trace,
    names: &Names,
    stored: &Stored,
    now: Timestamp,
) -> Option<String> {
    let usual = &names.usual;
    if index.settings().tenants.is_some() {
        return Some("With tenants on, a result is its namespace's own profile.".into());
    }
    // Replicas that end later must add to the same profile.
    for name in names.qualified_series() {
        if let Some(earlier) = stored.profiles.get(&name)
            && is_own_result(earlier, trace)
        {
            let because = annotation(earlier, names::NAMED_BECAUSE_ANNOTATION);
            return Some(because.unwrap_or_default().into());
        }
    }
    if is_reserved(usual) {
        return Some(format!(
            "A name such as {usual} has a meaning of its own to Berth."
        ));
    }
    if let Some(other) = stored.profiles.get(usual)
        && is_a_result(other)
        && !is_own_result(other, trace)
    {
        return Some(format!(
            "{usual} is shared with other namespaces, or is another recording's."
        ));
    }
    let file = ProfileFile::of(names.module, usual)?;
    if is_wanted_elsewhere(index, &file, &trace.spec.namespace, now) {
        return Some(format!(
            "A pod, rule or profile outside this namespace names {usual}."
        ));
    }
    None
}

/// Names of Berth's own profiles and of other namespaces' profiles, and those that share a file with another name.
fn is_reserved(name: &str) -> bool {
    let mut methods = Method::ALL.into_iter();
    methods.any(|method| method.profile() == name)
        || is_copy(name)
        || name.contains("--in--")
        || name.contains('.')
}

fn is_wanted_elsewhere(index: &Index, file: &ProfileFile, home: &str, now: Timestamp) -> bool {
    let is_elsewhere = |key: &str| key.split_once('/').is_none_or(|(other, _)| other != home);
    let mut pods = index.pods().usage().pods(file, now);
    let by_a_pod = pods.any(|pod| is_elsewhere(pod));

    let mut bindings = index.rules().bindings().iter();
    let by_a_binding = bindings.any(|(key, rule)| {
        is_elsewhere(key) && rule.spec.as_ref().is_ok_and(|spec| spec.file == *file)
    });

    let key = file.module().kinds()[0].key(file.stem());
    let mut children = index.catalog().built_on(&key);
    let by_a_profile = children.any(|child| child.namespace.as_deref() != Some(home));

    by_a_pod || by_a_binding || by_a_profile || index.rules().policy_naming(file).is_some()
}
