//! What the webhook entries of sidecars and of policies have in common.

use berth_api::{Digest, names, selector::Selector};
use berth_index::{Configuration, Index, Source};
use berth_mutate::{canary, covers, items};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::effect::{Effect, Write};

/// The condition that spares the API server's copies of static pods.
pub(super) const NOT_MIRROR: &str =
    "!('kubernetes.io/config.mirror' in object.metadata.?annotations.orValue({}))";

/// The condition that spares Windows pods, as [`berth_mutate::windows`] tells them, also while no controller runs. The
/// chart has it as `berth.notForWindows`.
const NOT_FOR_WINDOWS: &str = "object.spec.?os.?name.orValue('') != 'windows' && \
    (object.spec.?nodeName.orValue('') != '' || !['kubernetes.io/os', 'beta.kubernetes.io/os'].exists(key, \
    object.spec.?nodeSelector[?key].orValue('') == 'windows') && \
    ![object.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])]\
    .all(terms, terms.size() > 0 && terms.all(term, term.?matchExpressions.orValue([]).exists(test, \
    test.?key.orValue('') in ['kubernetes.io/os', 'beta.kubernetes.io/os'] && \
    (test.?operator.orValue('') == 'In' && test.?values.orValue([]) == ['windows'] || \
    test.?operator.orValue('') == 'NotIn' && 'linux' in test.?values.orValue([]))))))";

/// The condition that an update of a pod changes an image.
pub(super) const IMAGES_CHANGE: &str = "object.spec.containers.map(c, c.image) != oldObject.spec.containers.map(c, c.image) || \
    object.spec.?initContainers.orValue([]).map(c, c.image) != oldObject.spec.?initContainers.orValue([]).map(c, c.image)";
/// The condition that an update changes a label.
pub(super) const LABELS_CHANGE: &str =
    "object.metadata.?labels.orValue({}) != oldObject.metadata.?labels.orValue({})";

/// The rules and the condition of an entry for the changes of a namespace's labels, made by someone who may not update
/// this resource of Berth's.
pub(super) fn relabelling_without_right_to(resource: &str) -> (Value, String) {
    let parts = ["namespaces", "namespaces/status", "namespaces/finalize"];
    let may_edit = format!(
        "authorizer.group('berth.operator').resource('{resource}').check('update').allowed()"
    );
    (
        json!([rule("UPDATE", &parts)]),
        format!("{LABELS_CHANGE} && !{may_edit}"),
    )
}

/// The condition of a rule that is made for Linux.
pub(super) fn for_linux_pods() -> String {
    format!("{NOT_MIRROR} && {NOT_FOR_WINDOWS}")
}

/// One item of an entry's `rules`.
pub(super) fn rule(operation: &str, resources: &[&str]) -> Value {
    json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": resources, "scope": "*"})
}

/// An entry for new pods that fails closed. No `condition` is made from a rule: one error in it would refuse unrelated pods.
pub(super) fn base(index: &Index, name: &str, path: &str, condition: &str) -> Value {
    let namespace = &index.settings().namespace;
    let mut rule = rule("CREATE", &["pods"]);
    rule["scope"] = "Namespaced".into();
    json!({
        "name": name,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail",
        "timeoutSeconds": 10,
        "clientConfig": {"service": {"name": names::WEBHOOK_SERVICE, "namespace": namespace, "path": path}},
        "rules": [rule],
        "matchConditions": [{"name": "applies", "expression": condition}],
    })
}

/// Makes an entry one that no pod waits long for, or is refused by.
pub(super) fn make_advisory(entry: &mut Value) {
    entry["failurePolicy"] = "Ignore".into();
    entry["timeoutSeconds"] = 2.into();
}

/// The API server loads a configuration whole, so a canary that comes through this entry proves the others.
pub(super) fn for_canary(index: &Index, kind: &str, revision: Digest) -> Value {
    let own = [&index.settings().namespace];
    let name = format!("{kind}-canary.berth.operator");
    let mut entry = base(
        index,
        &name,
        &format!("/canary/{revision}"),
        "request.dryRun",
    );
    entry["namespaceSelector"] =
        json!(Selector::default().and(names::NAMESPACE_NAME_LABEL, "In", &own));
    entry["objectSelector"] = json!(Selector::default().and(canary::KEY, "In", &[kind]));
    entry
}

/// The selector without the namespaces that no rule touches.
pub(super) fn without_exempt(index: &Index, namespaces: Selector) -> Selector {
    let exempt: Vec<&str> = index.settings().exempt().collect();
    namespaces.and(names::NAMESPACE_NAME_LABEL, "NotIn", &exempt)
}

/// An entry's `namespaceSelector` or `objectSelector`.
pub(super) fn selector(entry: &Value, field: &str) -> Selector {
    Selector::deserialize(&entry[field]).unwrap_or_default()
}

/// The entries that a configuration has; none if it is gone.
pub(super) fn stored(index: &Index, which: Configuration) -> &[Value] {
    let configuration = index.rules().webhooks(which);
    configuration.map_or(&[], |configuration| &configuration.entries)
}

/// Whether a stored entry says what the wanted one does, and has no further condition or test of objects. Further tests
/// of namespaces are let stand, because some platforms add their own to every webhook and would add them again.
pub(super) fn is_as_wanted(stored: &Value, wanted: &Value) -> bool {
    covers(stored, wanted)
        && selector(stored, "objectSelector") == selector(wanted, "objectSelector")
        && items(&stored["matchConditions"]).len() == items(&wanted["matchConditions"]).len()
}

/// The write that gives a configuration these entries, if it exists and has others.
pub(super) fn write(index: &Index, which: Configuration, wanted: Vec<Value>) -> Option<Effect> {
    let stored = index.rules().webhooks(which)?;
    let mut pairs = stored.entries.iter().zip(&wanted);
    if stored.entries.len() == wanted.len()
        && pairs.all(|(stored, wanted)| is_as_wanted(stored, wanted))
    {
        return None;
    }
    Some(Effect::new(
        Source::Webhooks(which),
        &stored.id,
        Write::Webhooks(wanted),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chart_tells_windows_pods_by_the_same_expression() {
        let templates = include_str!("../../../../charts/berth/templates/_mixed.tpl");
        let without_spaces = |text: &str| text.split_whitespace().collect::<String>();
        let definition = [
            r#"{{- define "berth.notForWindows" -}}"#,
            NOT_FOR_WINDOWS,
            "{{- end }}",
        ]
        .concat();
        assert!(without_spaces(templates).contains(&without_spaces(&definition)));
    }
}
