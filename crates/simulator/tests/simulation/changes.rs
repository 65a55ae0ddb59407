//! The note of when a published file last changed, by which coverage tells which containers have its content.

use berth_api::names;
use berth_index::Source;
use berth_reconcile::Method;
use berth_simulator::{PROFILES, Simulation, objects};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::*;

const FILE: &str = "seccomp.web";

fn note(sim: &Simulation) -> Value {
    published(sim, "web")["metadata"]["annotations"][names::CHANGED_ANNOTATION].take()
}

#[track_caller]
fn assert_noted_since(sim: &Simulation, time: Timestamp) {
    let noted: Timestamp = serde_json::from_value(note(sim)).unwrap();
    assert!(noted.as_second() >= time.as_second() && noted <= sim.api.now);
}

/// Makes a new version of the profile that renders the same file.
fn edit_to_no_effect(sim: &mut Simulation) -> Outcome {
    let digest = published(sim, "web")["spec"]["digest"].take();
    let mut spec = sim.api.get(PROFILES, "web").unwrap().value["spec"].clone();
    spec["disabled"] = false.into();
    sim.apply(PROFILES, "web", &spec);
    sim.run_for(seconds(5))?;
    assert_ne!(published(sim, "web")["spec"]["digest"], digest);
    Ok(())
}

#[test]
fn only_new_content_counts_as_a_change() -> Outcome {
    let mut sim = cluster(1, None)?;
    assert_eq!(note(&sim), "never");
    edit_to_no_effect(&mut sim)?;
    assert_eq!(note(&sim), "never");

    let edited = sim.api.now;
    sim.apply(PROFILES, "web", &objects::profile_spec(99, None));
    sim.run_for(seconds(5))?;
    assert_noted_since(&sim, edited);
    let first = note(&sim);
    edit_to_no_effect(&mut sim)?;
    assert_eq!(note(&sim), first);
    Ok(())
}

#[test]
fn an_edit_that_left_no_note_is_taken_to_be_new() -> Outcome {
    let mut sim = cluster(1, None)?;
    sim.edit_profile("web", None);
    sim.run_for(seconds(60))?;
    let (upgraded, path) = (sim.api.now, Source::Published.path_of(FILE));
    let forget = json!({"metadata": {"annotations": null}});
    assert!(sim.api.call(Method::MergePatch, &path, &forget).is_ok());
    sim.run_until_quiet()?;
    assert_noted_since(&sim, upgraded);
    Ok(())
}
