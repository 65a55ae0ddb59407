//! Which reconciler answers for which key.

use berth_index::{Index, Key};
use jiff::Timestamp;

use crate::{effect::Decision, node, pod, profile, recording, rule, spo, state::State};

/// Decides one key, on an index whose watches are current.
pub fn reconcile(key: &Key, index: &Index, state: &State, now: Timestamp) -> Decision {
    if spo::moving::is_left_to_the_operator(key, index) {
        return Decision::default();
    }
    match key {
        Key::Publish(name) => profile::publish::reconcile(index, name, now),
        Key::Finalizer(name) => profile::finalizer::reconcile(index, name, now),
        Key::ProfileStatus(name) => profile::status::reconcile(index, state, name, now),
        Key::Withdraw(name) => profile::withdraw::reconcile(index, name, now),
        Key::History(name) => profile::history::reconcile(index, name).into(),
        Key::RemoteBase(name) => profile::remote_base::reconcile(index, name).into(),
        Key::Node(name) => node::reconcile(index, name, now),
        Key::Capacity(name) => node::capacity::reconcile(index, state, name).into(),
        Key::TaintRegister => node::register::reconcile(index, state),
        Key::Stragglers => node::stragglers::summarise(index, now),
        Key::Closures => node::prerequisites::summarise(index, now),
        Key::Gate(name) => pod::gate::reconcile(index, name, now),
        Key::Waiting(group) => pod::gate::summarise(index, *group),
        Key::Miss(name) => pod::repair::report(index, state, name).into(),
        Key::Eviction(name) => pod::repair::evict(index, name).into(),
        Key::Ledger => pod::ledger::reconcile(index),
        Key::Unplaced => node::capacity::summarise(index, state),
        Key::SidecarWebhooks => rule::sidecar_webhooks::reconcile(index).into(),
        Key::Probe => rule::probe::reconcile(index).into(),
        Key::Sidecar(name) => rule::sidecar::reconcile(index, state, name, now).unwrap_or_default(),
        Key::SidecarUpdate(rule, pod) => {
            pod::update::reconcile(index, state, (rule, pod), now).unwrap_or_default()
        }
        Key::SidecarCanary(name) => rule::sidecar::canary(index, name).into(),
        Key::Binding(name) => rule::binding::reconcile(index, state, name, now).into(),
        Key::BindingCanary(name) => rule::binding::canary(index, name).into(),
        Key::PolicyWebhooks => rule::policy_webhooks::reconcile(index).into(),
        Key::Policy(name) => rule::policy::reconcile(index, state, name, now).into(),
        Key::PolicyCanary => rule::policy::canary(index).into(),
        Key::Prerequisite(name) => rule::prerequisite::reconcile(index, name, now),
        Key::PullSecret(name) => rule::pull_secrets::reconcile(index, name).into(),
        Key::Spod(name) => spo::settings::reconcile(index, name, now).into(),
        Key::NodeStatus(profile, node) => spo::node_status::reconcile(index, profile, node).into(),
        Key::Recorder(method) => recording::recorder::reconcile(index, *method).into(),
        Key::Recording(name) => recording::status::reconcile(index, state, name, now).into(),
        Key::Trace(name) => recording::trace::reconcile(index, name).into(),
    }
}

/// Decides one key while a watch that it needs is not current. Only the maximum hold runs then.
pub(crate) fn reconcile_in_doubt(key: &Key, index: &Index, now: Timestamp) -> Decision {
    match key {
        Key::Node(name) => node::reconcile_in_doubt(index, name, now),
        Key::Gate(name) => pod::gate::reconcile_in_doubt(index, name, now),
        _ => Decision::default(),
    }
}
