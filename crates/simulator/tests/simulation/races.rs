//! Races that are closed inside the reconcilers and the queue, where no guard can be taken out. Few seeds meet them.

use berth_index::Source;
use berth_simulator::{Agent, Failure, PROFILES, Simulation};

use crate::support::*;

/// The write that lifts the gate of `a/pod` hangs, and then the pod's profile is disabled.
fn disabled_while_a_release_hangs() -> Result<Simulation, Failure> {
    let mut sim = cluster(1, None)?;
    sim.hang_writes("/pods/");
    sim.edit_profile("web", None);
    create_pod(&mut sim, "a/pod", "web");
    sim.run_for(seconds(1))?;
    sim.disable_profile("web");
    Ok(sim)
}

#[test]
fn a_file_stays_while_a_gate_is_being_lifted_for_it() -> Outcome {
    let mut sim = disabled_while_a_release_hangs()?;
    sim.run_for(seconds(5))?;
    sim.mend();
    sim.run_for(seconds(60))?;
    assert!(!is_gated(&sim, "a/pod"));
    assert_eq!(sim.api.list(Source::Published).len(), 1);
    Ok(())
}

#[test]
fn a_file_goes_once_an_unanswered_release_can_no_longer_land() -> Outcome {
    let mut sim = disabled_while_a_release_hangs()?;
    // The leader gives the write up after 15 seconds, and waits for 10 more.
    sim.run_for(seconds(23))?;
    assert_eq!(sim.api.list(Source::Published).len(), 1);
    sim.run_for(seconds(3))?;
    assert!(sim.api.list(Source::Published).is_empty());
    Ok(())
}

#[test]
fn a_status_that_a_restore_has_taken_back_lets_no_pod_through() -> Outcome {
    let mut sim = cluster(1, None)?;
    sim.edit_profile("web", None);
    let backup = sim.back_up();
    sim.run_for(seconds(1))?;
    sim.roll_back(backup);
    create_pod(&mut sim, "a/pod", "web");
    assert!(is_gated(&sim, "a/pod"));
    sim.run_until_quiet()?;
    assert!(!is_gated(&sim, "a/pod"));
    Ok(())
}

#[test]
fn a_node_whose_opening_is_lost_stops_holding_up_pods() -> Outcome {
    let mut sim = cluster(1, None)?;
    sim.hang_writes("/nodes/late");
    sim.register_node(1, "late", Agent::Working);
    sim.run_until_quiet()?;
    sim.set_agent("late", Agent::Dead);
    sim.edit_profile("web", None);
    create_pod(&mut sim, "a/pod", "web");
    sim.run_for(seconds(15))?;
    assert!(is_gated(&sim, "a/pod"));
    sim.mend();
    sim.run_for(seconds(1))?;
    assert!(!is_gated(&sim, "a/pod"));
    assert_eq!(closed_nodes(&sim), ["late"]);
    Ok(())
}

#[test]
fn a_profile_is_no_longer_ready_once_its_last_holder_is_gone() -> Outcome {
    let mut sim = cluster(1, None)?;
    sim.delete(PROFILES, "web");
    sim.run_for(seconds(1))?;
    sim.register_node(1, "bare", Agent::Dead);
    sim.edit_profile("other", None);
    sim.run_for(seconds(20))?;
    assert_eq!(closed_nodes(&sim), ["bare"]);
    assert!(is_ready(&sim, "other"));
    sim.remove_node("node1");
    sim.run_until_quiet()?;
    assert!(!is_ready(&sim, "other"));
    Ok(())
}
