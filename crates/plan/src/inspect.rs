//! Counts and names that no status holds, for the command line.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::{
    Entry, Memory, World,
    fleet::{Member, Survey},
    nodes::shortfall,
    prerequisites::Judge,
};

/// How many nodes have the published version of a profile, and how many should.
pub fn coverage(world: &World, entry: &Entry) -> (usize, usize) {
    let (memory, digest) = (
        Memory::default(),
        world
            .published(&entry.file)
            .map(|published| published.digest),
    );
    let capable = || {
        Member::all(world, &memory)
            .filter(|member| world.selects(member.node) && member.supports(entry.file.module()))
    };
    (
        capable()
            .filter(|member| digest.is_some_and(|digest| member.has(digest)))
            .count(),
        capable().count(),
    )
}

/// What each node lacks, for those that lack anything.
pub fn shortfalls(world: &World, now: Timestamp) -> BTreeMap<String, Vec<String>> {
    let (survey, judge) = (
        Survey::take(world, &mut Memory::default(), now),
        Judge::new(world, now),
    );
    let of = |(name, node): (&String, _)| {
        let profiles = survey
            .straggler(name)
            .map(|straggler| shortfall(world, &straggler.member));
        let lacks: Vec<String> = profiles.into_iter().chain(judge.unmet(node)).collect();
        (!lacks.is_empty()).then(|| (name.clone(), lacks))
    };
    world.nodes.iter().filter_map(of).collect()
}
