//! The webhook entries for all policies together.
//!
//! An entry selects pods, so that others are created while Berth is down. But each call applies every policy, so entries
//! are joined wherever that selects no further pod, and a pod mostly causes one call however many policies there are.
//! Each path holds the revision of all policies. A replica with another revision reads them from the API server.

use berth_api::policy::WhileDown;
use berth_index::{
    Configuration::{self, MutatingPolicies, ValidatingPolicies},
    Index,
    rules::Selected,
};
use berth_mutate::{canary, policy::Policy, reach::Reach, text};
use serde_json::{Value, json};

use super::entries::{self, IMAGES_CHANGE, LABELS_CHANGE, rule};
use crate::effect::Effect;

/// The requests that an entry is for.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Mutate,
    Validate,
    PodImages,
    PodLabels,
    NamespaceLabels,
}

/// What becomes of a request that Berth does not answer, from the mildest.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Strictness {
    DryRun,
    Admit,
    Refuse,
}

/// The objects that one entry is called for.
#[derive(Clone)]
struct Scope {
    strictness: Strictness,
    selected: Selected,
}

impl Purpose {
    const ALL: [Self; 5] = [
        Self::Mutate,
        Self::Validate,
        Self::PodImages,
        Self::PodLabels,
        Self::NamespaceLabels,
    ];

    /// The start of its entries' names, and a step of their path.
    fn word(self) -> &'static str {
        match self {
            Self::Mutate => "mutate",
            Self::Validate => "validate",
            Self::PodImages => "pod-images",
            Self::PodLabels => "pod-labels",
            Self::NamespaceLabels => "namespace-labels",
        }
    }

    fn configuration(self) -> Configuration {
        if self == Self::Mutate {
            MutatingPolicies
        } else {
            ValidatingPolicies
        }
    }

    /// Past this many entries, one for every object takes their place, or the configuration would not fit into etcd.
    fn most_entries(self) -> usize {
        match self {
            Self::Mutate | Self::Validate => 256,
            Self::PodImages | Self::PodLabels | Self::NamespaceLabels => 32,
        }
    }

    fn is_needed_by(self, policy: &Policy) -> bool {
        match self {
            Self::Mutate => true,
            Self::Validate => !policy.spec.dry_run,
            Self::PodImages => policy.refuses(),
            Self::PodLabels => policy.refuses() && policy.pods.keys().next().is_some(),
            Self::NamespaceLabels => policy.refuses() && policy.reads_namespace_labels(),
        }
    }

    /// An entry's rules and its condition. Labels can be changed through an object's status too.
    fn requests(self) -> (Value, String) {
        let not_mirror = entries::NOT_MIRROR;
        match self {
            Self::Mutate | Self::Validate => (
                json!([
                    rule("CREATE", &["pods"]),
                    rule("UPDATE", &["pods/ephemeralcontainers"])
                ]),
                entries::for_linux_pods(),
            ),
            Self::PodImages => (
                json!([rule("UPDATE", &["pods"])]),
                format!("({IMAGES_CHANGE}) && {not_mirror}"),
            ),
            Self::PodLabels => (
                json!([rule("UPDATE", &["pods", "pods/status"])]),
                format!("{LABELS_CHANGE} && {not_mirror}"),
            ),
            Self::NamespaceLabels => entries::relabelling_without_right_to("profilepolicies"),
        }
    }
}

impl Scope {
    fn new(
        index: &Index,
        purpose: Purpose,
        strictness: Strictness,
        namespaces: &Reach,
        pods: &Reach,
    ) -> Self {
        let namespaces = Reach::from(&entries::without_exempt(index, namespaces.selector()));
        // A namespace selector is tried on the new labels alone, and an object selector on the old ones too.
        let (namespaces, objects) = match purpose {
            Purpose::NamespaceLabels => (Reach::default(), namespaces),
            _ => (namespaces, pods.clone()),
        };
        Self {
            strictness,
            selected: Selected {
                namespaces,
                objects,
            },
        }
    }

    fn of_policy(index: &Index, purpose: Purpose, policy: &Policy) -> Self {
        let strictness = match policy.spec.while_down {
            _ if policy.spec.dry_run => Strictness::DryRun,
            Some(WhileDown::Admit) => Strictness::Admit,
            Some(WhileDown::Refuse) | None => Strictness::Refuse,
        };
        Self::new(index, purpose, strictness, &policy.namespaces, &policy.pods)
    }

    fn is_empty(&self) -> bool {
        let Selected {
            namespaces,
            objects,
        } = &self.selected;
        namespaces
            .contradiction()
            .or(objects.contradiction())
            .is_some()
    }

    fn includes(&self, other: &Self) -> bool {
        self.strictness >= other.strictness && self.selected.includes(&other.selected)
    }

    fn joined(&self, other: &Self) -> Option<Self> {
        if self.strictness != other.strictness {
            return None;
        }
        Some(Self {
            strictness: self.strictness,
            selected: self.selected.joined(&other.selected)?,
        })
    }
}

/// The mutating entries go first: alone, a validating one would refuse every pod that it selects.
pub(crate) fn reconcile(index: &Index) -> Option<Effect> {
    if !configurations_exist(index) {
        return None;
    }
    let write = |which: Configuration| entries::write(index, which, wanted(index, which));
    write(MutatingPolicies).or_else(|| write(ValidatingPolicies))
}

pub(super) fn configurations_exist(index: &Index) -> bool {
    let both = [MutatingPolicies, ValidatingPolicies];
    both.into_iter()
        .all(|which| index.rules().webhooks(which).is_some())
}

/// Whether the stored entries are called for all that a policy is about. One of an earlier revision applies it too.
pub(super) fn are_stored(index: &Index, policy: &Policy) -> bool {
    let is_stored = |purpose: Purpose| {
        let needed = Scope::of_policy(index, purpose, policy);
        let serves = |(entry, selected): (&Value, &Selected)| {
            selected.includes(&needed.selected)
                && text(&entry["name"]).starts_with(purpose.word())
                && (entry["failurePolicy"] == "Fail" || needed.strictness < Strictness::Refuse)
        };
        let stored = index.rules().webhooks(purpose.configuration());
        stored.is_some_and(|stored| stored.entries.iter().zip(&stored.selections).any(serves))
    };
    let mut needed = Purpose::ALL
        .into_iter()
        .filter(|purpose| purpose.is_needed_by(policy));
    needed.all(is_stored)
}

/// Whether every stored entry is of the present revision.
pub(super) fn are_current(index: &Index) -> bool {
    let revision = index.rules().policies_in_force().revision().to_string();
    let is_current =
        |entry: &Value| text(&entry["clientConfig"]["service"]["path"]).ends_with(&revision);
    let mutating = entries::stored(index, MutatingPolicies);
    let validating = entries::stored(index, ValidatingPolicies);
    !mutating.is_empty() && mutating.iter().chain(validating).all(is_current)
}

fn wanted(index: &Index, which: Configuration) -> Vec<Value> {
    let mut wanted = Vec::new();
    for purpose in Purpose::ALL {
        if purpose.configuration() == which {
            let scopes = scopes(index, purpose).into_iter().enumerate();
            wanted.extend(scopes.map(|(number, scope)| entry(index, purpose, number, &scope)));
        }
    }
    if which.is_mutating() && !wanted.is_empty() {
        let revision = index.rules().policies_in_force().revision();
        wanted.push(entries::for_canary(index, canary::POLICY, revision));
    }
    wanted
}

/// Few scopes that together hold just what the policies need.
fn scopes(index: &Index, purpose: Purpose) -> Vec<Scope> {
    let mut scopes: Vec<Scope> = Vec::new();
    for policy in index.rules().policies_in_force().iter() {
        let mut scope = Scope::of_policy(index, purpose, policy);
        if !purpose.is_needed_by(policy)
            || scope.is_empty()
            || scopes.iter().any(|other| other.includes(&scope))
        {
            continue;
        }
        if let Some(joined) = scopes.iter().find_map(|other| other.joined(&scope)) {
            scope = joined;
        }
        scopes.retain(|other| !scope.includes(other));
        scopes.push(scope);
    }
    match scopes.iter().map(|scope| scope.strictness).max() {
        Some(strictness) if scopes.len() > purpose.most_entries() => {
            let everything = Reach::default();
            vec![Scope::new(
                index,
                purpose,
                strictness,
                &everything,
                &everything,
            )]
        }
        _ => scopes,
    }
}

fn entry(index: &Index, purpose: Purpose, number: usize, scope: &Scope) -> Value {
    let (word, revision) = (purpose.word(), index.rules().policies_in_force().revision());
    let name = format!("{word}-{number}.policy.berth.operator");
    let (rules, condition) = purpose.requests();
    let mut entry = entries::base(
        index,
        &name,
        &format!("/policies/{word}/{revision}"),
        &condition,
    );
    entry["rules"] = rules;
    entry["namespaceSelector"] = json!(scope.selected.namespaces.selector());
    entry["objectSelector"] = json!(scope.selected.objects.selector());
    if purpose == Purpose::Mutate {
        entry["reinvocationPolicy"] = "IfNeeded".into();
    }
    match scope.strictness {
        Strictness::DryRun => entries::make_advisory(&mut entry),
        Strictness::Admit => entry["failurePolicy"] = "Ignore".into(),
        Strictness::Refuse => {}
    }
    entry
}
