//! For each safeguard, the race that it closes. The scenario must pass with it, and break a promise without it.

use berth_index::Source;
use berth_simulator::{Agent, Guard, PROFILES, Promise, Simulation, run_seed};

use crate::support::*;

fn assert_needed(guard: Guard, promise: Promise, scenario: fn(&mut Simulation) -> Outcome) {
    let run = |without| scenario(&mut cluster(1, without)?);
    run(None).unwrap();
    let Err(failure) = run(Some(guard)) else {
        panic!("the missing guard went unnoticed")
    };
    assert_eq!(failure.promise, promise, "{failure}");
}

fn a_pod_right_after_an_edit(sim: &mut Simulation) -> Outcome {
    sim.edit_profile("web", None);
    create_pod(sim, "a/pod", "web");
    sim.check()?;
    sim.run_for(seconds(1))
}

#[test]
fn the_gate() {
    assert_needed(Guard::Gate, Promise::Order, a_pod_right_after_an_edit);
}

#[test]
fn admission_confirms_the_profile() {
    assert_needed(Guard::Standing, Promise::Order, a_pod_right_after_an_edit);
}

#[test]
fn the_leader_confirms_the_profile() {
    assert_needed(Guard::Unedited, Promise::Order, |sim| {
        sim.stall_watch(0, PROFILES);
        a_pod_right_after_an_edit(sim)
    });
}

#[test]
fn the_leader_confirms_that_no_pod_uses_a_file() {
    assert_needed(Guard::Unused, Promise::InUse, |sim| {
        sim.stall_watch(0, Source::Pods);
        create_pod(sim, "a/pod", "web");
        sim.delete(PROFILES, "web");
        sim.run_for(seconds(5))
    });
}

#[test]
fn the_leader_confirms_the_nodes_before_the_first_file() {
    assert_needed(Guard::NodesSeen, Promise::Green, |sim| {
        sim.delete(PROFILES, "web");
        sim.run_for(seconds(1))?;
        sim.stall_watch(0, Source::Nodes);
        sim.register_node(1, "late", Agent::Dead);
        sim.edit_profile("first", None);
        sim.run_for(seconds(5))?;
        sim.mend();
        sim.set_agent("late", Agent::Working);
        sim.run_for(seconds(5))?;
        assert!(is_ready(sim, "first"));
        Ok(())
    });
}

#[test]
fn the_taint() {
    assert_needed(Guard::Taint, Promise::Order, |sim| {
        create_pod(sim, "a/pod", "web");
        sim.register_node(1, "late", Agent::Dead);
        sim.run_for(seconds(1))
    });
}

#[test]
fn a_write_names_its_version() {
    assert_needed(Guard::Versions, Promise::Order, |sim| {
        create_pod(sim, "a/pod", "web");
        sim.hang_writes("/nodes/late");
        sim.register_node(1, "late", Agent::Working);
        sim.run_until_quiet()?;
        sim.register_node(1, "late", Agent::Dead);
        sim.mend();
        sim.run_for(seconds(1))
    });
}

/// A node is opened, which this replica's watch does not show, and then its agent dies.
fn open_a_node_unseen_by(sim: &mut Simulation, replica: usize) -> Outcome {
    sim.register_node(1, "late", Agent::Dead);
    sim.run_until_quiet()?;
    sim.stall_watch(replica, Source::Nodes);
    sim.set_agent("late", Agent::Working);
    sim.run_until_quiet()?;
    assert_eq!(closed_nodes(sim), [""; 0]);
    sim.set_agent("late", Agent::Dead);
    Ok(())
}

#[test]
fn the_leader_notes_the_nodes_that_it_opens() {
    assert_needed(Guard::OpeningNotes, Promise::Green, |sim| {
        open_a_node_unseen_by(sim, 0)?;
        a_pod_right_after_an_edit(sim)
    });
}

#[test]
fn a_new_leader_lists_afresh() {
    assert_needed(Guard::ListOnLeading, Promise::Green, |sim| {
        open_a_node_unseen_by(sim, 1)?;
        a_pod_right_after_an_edit(sim)?;
        sim.hand_over();
        sim.run_for(seconds(3))?;
        assert_eq!(sim.leader(), Some(1));
        assert!(is_gated(sim, "a/pod"));
        Ok(())
    });
}

#[test]
fn the_leader_notes_the_files_that_it_withdraws() {
    assert_needed(Guard::WithdrawalNotes, Promise::Order, |sim| {
        sim.set_agent("node1", Agent::Dead);
        sim.stall_watch(0, Source::Published);
        sim.disable_profile("web");
        sim.run_for(seconds(5))?;
        assert!(sim.api.list(Source::Published).is_empty());
        // After a bad edit, pods are released on the last good version, which the leader still sees.
        sim.spoil_profile("web");
        create_pod(sim, "a/pod", "web");
        sim.run_for(seconds(1))?;
        sim.mend();
        sim.register_node(1, "late", Agent::Working);
        sim.run_for(seconds(1))
    });
}

#[test]
fn a_replica_lists_afresh_after_a_restore() {
    assert_needed(Guard::ListOnRollback, Promise::Progress, |sim| {
        let backup = sim.back_up();
        sim.edit_profile("web", None);
        sim.run_for(seconds(1))?;
        sim.roll_back(backup);
        create_pod(sim, "a/pod", "web");
        sim.recover()
    });
}

#[test]
fn a_report_is_about_one_boot() {
    assert_needed(Guard::BootId, Promise::Order, |sim| {
        sim.set_agent("node1", Agent::Dead);
        sim.reboot("node1");
        sim.run_until_quiet()?;
        create_pod(sim, "a/pod", "web");
        sim.run_for(seconds(20))
    });
}

#[test]
fn a_report_is_about_one_node() {
    assert_needed(Guard::NodeUid, Promise::Order, |sim| {
        create_pod(sim, "a/pod", "web");
        sim.register_node(1, "node1", Agent::Dead);
        sim.run_for(seconds(20))
    });
}

/// Random runs must be rough enough to meet these races with no script.
#[test]
#[ignore = "a minute of random runs; run `cargo xtask test --all`"]
fn random_runs_notice_a_missing_guard_too() {
    use Guard::{
        BootId, Gate, ListOnRollback, NodeUid, Standing, Taint, Unedited, Unused, Versions,
    };
    for guard in [
        Gate,
        Standing,
        Unedited,
        Unused,
        Taint,
        Versions,
        ListOnRollback,
        BootId,
        NodeUid,
    ] {
        let is_noticed = (0..300).any(|seed| run_seed(seed, Some(guard)).is_err());
        assert!(is_noticed, "{guard:?} went unnoticed");
    }
}
