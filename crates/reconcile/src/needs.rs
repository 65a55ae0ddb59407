//! What each reconciler needs to be up to date. A watch that is broken, or a CRD that is gone, stops only the keys that
//! need it.

use berth_api::{Kind, Module};
use berth_index::{Configuration, Index, Key, Source};

/// Whether the key can be reconciled in full.
pub(crate) fn are_met(key: &Key, index: &Index) -> bool {
    use Source::{
        Bindings, CsiNodes, DaemonSets, FailedPods, Ledger, Namespaces, NodeStatuses, Nodes, Pods,
        Policies, Prerequisites, Published, PullSecrets, Recordings, Reports, Sidecars, Spods,
        TaintRegister, Traces,
    };
    let has = |sources: &[Source]| sources.iter().all(|source| is_usable(*source, index));
    let has_nodes = || has(&[Nodes, Reports, Published, DaemonSets]);
    let has_kinds = |module: Module| {
        module
            .kinds()
            .iter()
            .all(|kind| has(&[Source::Profiles(*kind)]))
    };
    let has_profiles = |module: Module| has_kinds(module) && index.catalog().is_settled();
    let has_family = |profile: &str| has_profiles(Kind::split(profile).0.module());
    let has_webhooks = || has(&Configuration::ALL.map(Source::Webhooks));
    let has_survey =
        |rules: &[Source]| has(rules) && has(&[Pods, Namespaces]) && index.pods().is_settled();
    let has_slices = || has(&[Source::Slices]) || !index.rules().need_slices();
    let has_evidence = || has(&[Prerequisites, TaintRegister, CsiNodes, Pods]) && has_slices();
    let has_repairs = || has_survey(&[Sidecars, Bindings, Policies, Ledger, FailedPods]);
    match key {
        Key::Publish(name) => has_family(name) && has(&[Published, Pods]),
        Key::Finalizer(name) => has_family(name) && has(&[Pods]),
        Key::ProfileStatus(name) => has_family(name) && has_nodes() && has(&[Pods]),
        Key::Withdraw(name) => {
            let module = index.published().get(name).map(|one| one.file.module());
            module.is_none_or(has_profiles) && has(&[Published, Pods])
        }
        Key::History(name) => {
            let module = index.published().get(name).map(|one| one.file.module());
            // Without its CRD a history cannot be written, and the watch's problem says so.
            let has_histories = index.watches().is_current(Source::Histories);
            module.is_none_or(has_profiles) && has(&[Published]) && has_histories
        }
        Key::RemoteBase(_) => has_profiles(Module::Seccomp),
        Key::Node(_) | Key::Prerequisite(_) | Key::Closures
            if !index.rules().prerequisites().is_empty() =>
        {
            has_nodes() && has_evidence()
        }
        Key::Node(_) | Key::Prerequisite(_) | Key::Closures => {
            has_nodes() && has(&[Prerequisites, TaintRegister, Pods])
        }
        Key::TaintRegister => has(&[TaintRegister, Prerequisites, Nodes]),
        Key::Stragglers => has_nodes(),
        Key::Capacity(_) | Key::Unplaced => has(&[Nodes, Reports]) && has_repairs(),
        Key::Gate(pod) => {
            let pod = index.pods().get(pod).into_iter();
            let mut files = pod.flat_map(|pod| &pod.template.needs);
            has_nodes() && has(&[Pods]) && files.all(|file| has_kinds(file.module()))
        }
        Key::Waiting(_) => true,
        Key::Miss(_) | Key::Eviction(_) | Key::Ledger => has_repairs(),
        Key::SidecarWebhooks | Key::SidecarCanary(_) => has(&[Sidecars]) && has_webhooks(),
        Key::Probe => has_webhooks(),
        Key::SidecarUpdate(..) => has_survey(&[Sidecars]),
        Key::Sidecar(_) => has_survey(&[Sidecars, PullSecrets]) && has_webhooks(),
        Key::Binding(name) | Key::BindingCanary(name) => {
            let rule = index.rules().bindings().get(name);
            let binding = rule.and_then(|rule| rule.spec.as_ref().ok());
            binding.is_none_or(|binding| has_kinds(binding.file.module()))
                && has_survey(&[Bindings, Policies])
                && has_webhooks()
        }
        Key::PolicyWebhooks | Key::PolicyCanary => has(&[Policies]) && has_webhooks(),
        Key::Policy(name) => {
            let policy = index.rules().policies().get(name);
            let policy = policy.and_then(|policy| policy.rule.spec.as_ref().ok());
            policy.is_none_or(|policy| has_profiles(policy.module()))
                && has_survey(&[Bindings, Policies, Published])
                && has_webhooks()
        }
        Key::PullSecret(_) => has(&[Sidecars, Namespaces, PullSecrets]),
        Key::Spod(_) => has(&[Spods]),
        Key::NodeStatus(name, _) => has_family(name) && has_nodes() && has(&[NodeStatuses]),
        Key::Recorder(method) => {
            has_kinds(method.kind().module()) && has(&[Recordings, Namespaces])
        }
        Key::Recording(_) => has(&[Recordings, Namespaces, Traces]) && has_webhooks(),
        Key::Trace(_) => {
            has(&[Recordings, Traces, Pods, Bindings, Policies])
                && has(&Kind::ALL.map(Source::Profiles))
        }
    }
}

/// A kind whose CRD is gone has no objects. But without reports or published profiles nothing can be said of any node.
fn is_usable(source: Source, index: &Index) -> bool {
    if source.is_vital() {
        index.watches().is_current(source)
    } else {
        index.watches().is_known(source)
    }
}
