//! How many prerequisites have which problem, for the metrics.

use std::collections::BTreeMap;

use berth_index::Index;

use super::version::{Chosen, choose};

/// Zeros are included, and a rule can have several problems. A dry run has none, since it holds no node.
pub(crate) fn count_problems(index: &Index) -> BTreeMap<&'static str, usize> {
    let problems = ["not-in-force", "last-good", "stuck", "warning"];
    let mut counts: BTreeMap<_, _> = problems.map(|problem| (problem, 0)).into();
    for stored in index.rules().prerequisites().values() {
        if stored
            .rule
            .spec
            .as_ref()
            .is_ok_and(|rule| rule.spec.dry_run)
        {
            continue;
        }
        let (chosen, status) = (choose(index, stored), &stored.rule.status);
        let found = [
            matches!(chosen, Chosen::Nothing(_)),
            matches!(chosen, Chosen::LastGood(..)),
            status.stuck().is_some(),
            !status.warnings.is_empty(),
        ];
        for (problem, has_it) in problems.into_iter().zip(found) {
            *counts.entry(problem).or_default() += usize::from(has_it);
        }
    }
    counts
}
