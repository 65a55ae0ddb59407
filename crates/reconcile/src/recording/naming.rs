//! What a result is called.
//!
//! Profiles have no namespace, so the usual name `RECORDING-CONTAINER` may be one that others count on. The result then
//! gets its namespace's own name instead. That leaves the usual name to its rightful owner, but rests on what exists at
//! the time. What holds whatever the timing is the annotation that keeps a result to its namespace.

use berth_api::{Module, ProfileFile, is_subdomain, names, recording::Method};
use berth_index::{Index, profiles::is_copy, rules::Trace};
use berth_mutate::text;
use jiff::Timestamp;
use serde_json::Value;

/// The annotation with the UID of the recording that made a profile.
pub(super) const OWNER: &str = "berth.operator/recorded-by";

/// The two names that a trace's result can have.
#[derive(Debug)]
pub struct Names {
    /// The result's module.
    pub module: Module,
    /// `RECORDING-CONTAINER`, and the replica's part if replicas are not merged.
    pub usual: String,
    /// The same with `--in--NAMESPACE`.
    pub qualified: String,
}

/// The profiles that have those names, as the API server has them.
#[derive(Debug, Default)]
#[expect(missing_docs, reason = "they mirror the names")]
pub struct Stored {
    pub usual: Option<Value>,
    pub qualified: Option<Value>,
}

/// The name that a result gets.
pub(super) struct Choice {
    pub is_qualified: bool,
    /// Why, for the recording's status. It names nothing in another namespace.
    pub because: String,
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
        })
    }
}

/// The labels that tell which container of which recording a result is of.
pub(super) fn labels(trace: &Trace) -> [(&'static str, &str); 3] {
    let spec = &trace.spec;
    [
        (names::RECORDING_ID_LABEL, &spec.recording),
        ("spo.x-k8s.io/recording-namespace", &spec.namespace),
        ("spo.x-k8s.io/container-id", &spec.container),
    ]
}

/// Whether the trace's recording made this profile, and may still write it. One that has been shared may not be.
pub(super) fn is_own_result(profile: &Value, trace: &Trace) -> bool {
    let home = &profile["metadata"]["annotations"][names::RECORDED_IN_ANNOTATION];
    is_result_of(profile, trace) && *home == *trace.spec.namespace
}

pub(super) fn is_result_of(profile: &Value, trace: &Trace) -> bool {
    let mut labels = labels(trace).into_iter();
    is_a_result(profile) && labels.all(|(key, value)| profile["metadata"]["labels"][key] == value)
}

fn is_a_result(profile: &Value) -> bool {
    profile["metadata"]["annotations"][OWNER].is_string()
}

/// Chooses between the two names. An error says why the result can have neither.
pub(super) fn choose(
    index: &Index,
    trace: &Trace,
    names: &Names,
    stored: &Stored,
    now: Timestamp,
) -> Result<Choice, String> {
    let Some(because) = reason_to_qualify(index, trace, names, stored, now) else {
        return Ok(Choice {
            is_qualified: false,
            because: "Nothing outside this namespace had a use for that name.".into(),
        });
    };
    let (name, namespace) = (&names.qualified, trace.spec.namespace.as_str());
    let as_seccomp = ProfileFile::of_profile(name);
    if as_seccomp.as_ref().and_then(ProfileFile::namespace) != Some(namespace) {
        return Err(format!(
            "{because} The name {name} would not be this namespace's either. Use shorter names, and a namespace whose \
             name neither has --in-- nor starts with in--."
        ));
    }
    if let Some(file) = ProfileFile::of(names.module, name)
        && index.rules().policy_naming(&file).is_some()
    {
        return Err(format!(
            "A ProfilePolicy names {name}, so no recording may write it. Give the recording another name."
        ));
    }
    Ok(Choice {
        is_qualified: true,
        because,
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
    if let Some(earlier) = &stored.qualified
        && is_own_result(earlier, trace)
    {
        let because = &earlier["metadata"]["annotations"][names::NAMED_BECAUSE_ANNOTATION];
        return Some(text(because).into());
    }
    if is_reserved(usual) {
        return Some(format!(
            "A name such as {usual} has a meaning of its own to Berth."
        ));
    }
    if let Some(other) = &stored.usual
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
