//! The chart's `denials.filters`.

use serde_json::Value;

/// Decides whether a line is written.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Filter {
    /// Of the filters that match, the one with the lowest number decides.
    #[serde(default)]
    priority: i64,
    level: Level,
    /// Keys that the line must have. `a/b` descends.
    #[serde(default)]
    match_keys: Vec<String>,
    /// If there are any, one of those keys must have one of these values.
    #[serde(default)]
    match_values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
enum Level {
    Metadata,
    None,
}

pub(super) fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

impl Filter {
    fn matches(&self, line: &Value) -> bool {
        let found: Option<Vec<&Value>> = self
            .match_keys
            .iter()
            .map(|key| line.pointer(&format!("/{key}")))
            .collect();
        let is_listed = |value: &Value| self.match_values.contains(&text(value));
        let has_listed = |value: &&Value| {
            value
                .as_array()
                .map_or_else(|| is_listed(value), |all| all.iter().any(is_listed))
        };
        found.is_some_and(|found| self.match_values.is_empty() || found.iter().any(has_listed))
    }
}

/// Whether the filters let a line through.
pub(super) fn is_told(filters: &[Filter], line: &Value) -> bool {
    let matching = filters.iter().filter(|filter| filter.matches(line));
    let deciding = matching.min_by_key(|filter| filter.priority);
    deciding.is_none_or(|filter| filter.level != Level::None)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_filter_needs_all_of_its_keys_and_one_of_its_values() {
        let line = json!({"syscallID": 83, "resource": {"pod": "web"}, "accesses": ["mkdir"]});
        let matches = |keys: &[&str], values: &[&str]| {
            let filter = json!({"level": "None", "matchKeys": keys, "matchValues": values});
            serde_json::from_value::<Filter>(filter)
                .unwrap()
                .matches(&line)
        };
        assert!(
            matches(&["resource/pod"], &[])
                && matches(&["syscallID"], &["1", "83"])
                && matches(&["accesses"], &["mkdir"])
        );
        assert!(
            !matches(&["resource/pod", "perm"], &["web"]) && !matches(&["resource/pod"], &["db"])
        );
    }
}
