//! All that decides which profiles the pods of one namespace get, from the cache or from the API server.

use std::sync::Arc;

use berth_admission::Verdict;
use berth_api::{binding::ProfileBinding, names, selector::Labels};
use berth_index::Source;
use berth_mutate::{
    binding::Binding,
    confine::Selection,
    policy::{Policies, Policy},
};
use kube::api::ApiResource;
use serde_json::Value;

use super::Call;

#[derive(Clone)]
pub(super) struct Context {
    namespace: String,
    /// Whether the labels are the namespace's own, from a watch that works. One that the cache lacks has only its name.
    is_known: bool,
    pub labels: Labels,
    pub policies: Arc<Policies>,
    /// The namespace's valid bindings, whether or not it has the label that turns them on.
    pub bindings: Vec<Arc<Binding>>,
}

impl PartialEq for Context {
    fn eq(&self, other: &Self) -> bool {
        self.labels == other.labels
            && self.policies.revision() == other.policies.revision()
            && self.bindings == other.bindings
    }
}

impl Context {
    pub fn cached(call: &Call<'_>, namespace: &str) -> Self {
        let index = call.replica.index.read();
        let known = index.rules().namespace(namespace);
        let labels = match known {
            Some(known) => known.labels.clone(),
            None => [(names::NAMESPACE_NAME_LABEL.into(), namespace.into())].into(),
        };
        Self {
            namespace: namespace.into(),
            is_known: known.is_some() && index.watches().is_current(Source::Namespaces),
            labels,
            policies: index.rules().policies_in_force().clone(),
            bindings: index.rules().bindings_in(namespace).cloned().collect(),
        }
    }

    /// All of it as the API server has it.
    pub async fn current(call: &Call<'_>, namespace: &str) -> Result<Self, Verdict> {
        let (labels, policies, bindings) = tokio::try_join!(
            call.labels(namespace),
            call.policies(),
            current_bindings(call, namespace)
        )?;
        Ok(Self {
            namespace: namespace.into(),
            is_known: true,
            labels,
            policies,
            bindings,
        })
    }

    /// With the bindings that the API server has. One that was stored a moment before its pod must act on it.
    pub async fn with_current_bindings(&self, call: &Call<'_>) -> Result<Self, Verdict> {
        Ok(Self {
            bindings: current_bindings(call, &self.namespace).await?,
            ..self.clone()
        })
    }

    /// With policies that are no older than this revision, and with the labels that the namespace has now if they matter.
    pub async fn at_revision(&self, call: &Call<'_>, revision: &str) -> Result<Self, Verdict> {
        let mut context = self.clone();
        context.policies = call.policies_at(revision).await?;
        if context.policies.iter().any(Policy::reads_namespace_labels) {
            context.labels = call.labels(&self.namespace).await?;
            context.is_known = true;
        }
        Ok(context)
    }

    /// Whether it has the namespace, and this revision of the policies.
    pub fn is_whole_at(&self, revision: &str) -> bool {
        self.is_known && self.policies.revision().to_string() == revision
    }

    /// The rules that select a pod, for a webhook that is called whether or not bindings are on.
    pub fn select(&self, pod: &Value) -> Selection<'_> {
        if self.labels.contains_key(names::BINDING_LABEL) {
            self.select_with_bindings(pod)
        } else {
            Selection::new(pod, &self.labels, &self.policies, [])
        }
    }

    /// The same where the API server has seen that they are on.
    pub fn select_with_bindings(&self, pod: &Value) -> Selection<'_> {
        let bindings = self.bindings.iter().map(AsRef::as_ref);
        Selection::new(pod, &self.labels, &self.policies, bindings)
    }
}

pub(super) async fn current_bindings(
    call: &Call<'_>,
    namespace: &str,
) -> Result<Vec<Arc<Binding>>, Verdict> {
    let kind = ApiResource::erase::<ProfileBinding>(&());
    let listed = call.rules(&kind, namespace).await?;
    let valid = listed
        .iter()
        .filter_map(|(name, spec)| Binding::new(name, spec).ok());
    Ok(valid.map(Arc::new).collect())
}
