//! What happens by when, in virtual time. `run_until_quiet` lets no time pass at all.

use berth_index::{Settings, Source};
use berth_simulator::{Agent, Failure, PROFILES, Simulation, objects};
use jiff::SignedDuration;

use crate::support::*;

#[test]
fn a_pod_is_released_the_moment_that_its_profile_is_everywhere() -> Outcome {
    let mut sim = cluster(3, None)?;
    create_pod(&mut sim, "a/settled", "web");
    assert!(!is_gated(&sim, "a/settled"));

    create_pod(&mut sim, "a/early", "new");
    sim.edit_profile("web", None);
    create_pod(&mut sim, "a/edited", "web");
    assert!(is_gated(&sim, "a/edited"));
    sim.run_until_quiet()?;
    assert!(!is_gated(&sim, "a/edited"));

    sim.run_for(seconds(600))?;
    assert!(is_gated(&sim, "a/early"));
    assert!(events(&sim, "ProfileMissing") > 0);
    sim.edit_profile("new", Some("web"));
    sim.run_until_quiet()?;
    assert!(!is_gated(&sim, "a/early"));
    Ok(())
}

#[test]
fn a_lagging_node_is_closed_after_the_grace_and_opened_after_the_maximum_hold() -> Outcome {
    let mut sim = cluster(3, None)?;
    sim.set_agent("node2", Agent::Dead);
    sim.edit_profile("web", None);
    create_pod(&mut sim, "a/pod", "web");
    sim.run_for(seconds(9))?;
    assert_eq!(closed_nodes(&sim), [""; 0]);
    assert!(is_gated(&sim, "a/pod"));

    sim.run_for(seconds(1))?;
    assert_eq!(closed_nodes(&sim), ["node2"]);
    assert!(!is_gated(&sim, "a/pod"));

    sim.run_for(seconds(299))?;
    assert_eq!(closed_nodes(&sim), ["node2"]);
    sim.run_for(seconds(1))?;
    assert_eq!(closed_nodes(&sim), [""; 0]);
    assert_eq!(events(&sim, "MaximumHoldReached"), 1);
    Ok(())
}

#[test]
fn the_maximum_hold_ends_whichever_other_watch_is_broken() -> Outcome {
    let mut others = Source::of_leader(&Settings::default());
    others.retain(|source| *source != Source::Nodes);
    for source in others {
        let mut sim = cluster(1, None)?;
        sim.break_watch(0, source, SignedDuration::from_hours(1));
        sim.register_node(1, "late", Agent::Dead);
        sim.run_for(seconds(299))?;
        assert_eq!(closed_nodes(&sim), ["late"], "without {source:?}");
        // The leader gives a watch a few seconds before it acts without it.
        sim.run_for(seconds(6))?;
        assert_eq!(closed_nodes(&sim), [""; 0], "without {source:?}");
    }
    Ok(())
}

#[test]
fn the_maximum_hold_ends_whichever_crd_is_missing() -> Outcome {
    for source in [
        PROFILES,
        Source::Published,
        Source::Reports,
        Source::Prerequisites,
        Source::Spods,
    ] {
        let mut sim = cluster(1, None)?;
        sim.register_node(1, "late", Agent::Dead);
        sim.run_for(seconds(1))?;
        // With the profiles' CRD gone, only a pod keeps the file wanted.
        create_pod(&mut sim, "a/pod", "web");
        sim.remove_crd(source);
        sim.run_for(seconds(298))?;
        assert_eq!(closed_nodes(&sim), ["late"], "without {source:?}");
        sim.run_for(seconds(6))?;
        assert_eq!(closed_nodes(&sim), [""; 0], "without {source:?}");
    }
    Ok(())
}

#[test]
fn a_missing_crd_stops_neither_pods_nor_nodes() -> Outcome {
    let apparmor = Source::Profiles(berth_api::Kind::AppArmor);
    for source in [
        apparmor,
        Source::Sidecars,
        Source::Bindings,
        Source::Prerequisites,
        Source::Recordings,
        Source::Spods,
    ] {
        let mut sim = cluster(1, None)?;
        sim.remove_crd(source);
        sim.edit_profile("web", None);
        create_pod(&mut sim, "a/pod", "web");
        sim.register_node(1, "late", Agent::Working);
        sim.run_until_quiet()?;
        assert!(!is_gated(&sim, "a/pod"), "without {source:?}");
        assert_eq!(closed_nodes(&sim), [""; 0], "without {source:?}");
    }
    Ok(())
}

#[test]
fn a_profile_goes_when_its_last_pod_passes_its_deadline_on_a_dead_node() -> Outcome {
    let mut sim = cluster(2, None)?;
    create_pod(&mut sim, "a/pod", "web");
    sim.schedule("a/pod", "node1");
    sim.set_phase("a/pod", "Running");
    sim.run_for(seconds(5))?;
    sim.set_agent("node1", Agent::Dead);
    sim.set_condition("node1", "Ready", "Unknown");
    sim.delete(PROFILES, "web");
    sim.run_for(seconds(600))?;

    sim.delete(Source::Pods, "a/pod");
    sim.run_for(seconds(29))?;
    assert!(sim.api.get(PROFILES, "web").is_some());
    sim.run_for(seconds(2))?;
    assert!(sim.api.get(PROFILES, "web").is_none());
    assert!(sim.api.list(Source::Published).is_empty());
    Ok(())
}

#[test]
fn a_daemon_sets_pod_waits_for_its_own_node_and_at_most_for_the_maximum_hold() -> Outcome {
    let mut sim = cluster(2, None)?;
    sim.set_agent("node2", Agent::Dead);
    sim.edit_profile("web", None);
    for node in ["node1", "node2"] {
        sim.create_pod(1, "a", objects::daemon_pod(node, "web", node));
    }
    sim.run_until_quiet()?;
    assert!(!is_gated(&sim, "a/node1"));
    sim.run_for(seconds(299))?;
    assert!(is_gated(&sim, "a/node2"));
    sim.run_for(seconds(1))?;
    assert!(!is_gated(&sim, "a/node2"));
    Ok(())
}

#[test]
fn after_a_crash_the_other_replica_goes_on_within_the_lease() -> Outcome {
    let mut sim = cluster(2, None)?;
    sim.crash(0);
    sim.edit_profile("web", None);
    create_pod(&mut sim, "a/pod", "web");
    sim.run_for(seconds(10))?;
    assert!(is_gated(&sim, "a/pod"));
    sim.run_for(seconds(9))?;
    assert!(!is_gated(&sim, "a/pod"));
    Ok(())
}

#[test]
fn hanging_writes_in_one_namespace_delay_no_other() -> Outcome {
    let mut sim = cluster(2, None)?;
    sim.hang_writes("/namespaces/a/");
    for n in 0..1000 {
        create_pod(&mut sim, &format!("a/pod{n}"), "new");
    }
    sim.edit_profile("new", None);
    sim.run_for(seconds(1))?;
    for round in 0..5 {
        let pod = format!("b/pod{round}");
        sim.edit_profile("web", None);
        create_pod(&mut sim, &pod, "web");
        sim.register_node(1, "late", Agent::Working);
        assert!(is_gated(&sim, &pod));
        sim.run_until_quiet()?;
        assert!(!is_gated(&sim, &pod));
        assert_eq!(closed_nodes(&sim), [""; 0]);
        sim.run_for(seconds(7))?;
    }
    assert_eq!(sim.tally.released, 5);

    sim.mend();
    sim.run_for(seconds(100))?;
    assert_eq!(sim.tally.released, 1005);
    Ok(())
}

#[test]
fn a_slow_rollout_closes_no_node() -> Outcome {
    let mut sim = cluster(20, None)?;
    let nodes: Vec<String> = (1..=20).map(|n| format!("node{n}")).collect();
    for node in &nodes {
        sim.set_agent(node, Agent::Dead);
    }
    sim.edit_profile("web", None);
    for node in &nodes {
        sim.run_for(seconds(8))?;
        assert!(!is_ready(&sim, "web"));
        sim.set_agent(node, Agent::Working);
    }
    sim.run_until_quiet()?;
    assert!(is_ready(&sim, "web"));
    assert_eq!(events(&sim, "NodeClosed"), 0);
    Ok(())
}

#[test]
fn two_nodes_that_never_get_an_agent_hold_up_no_pod() -> Outcome {
    let mut sim = cluster(3, None)?;
    sim.register_node(1, "bare1", Agent::Dead);
    sim.register_node(1, "bare2", Agent::Dead);
    // First they are closed, and then the maximum hold has opened them.
    for (round, closed) in [(0, 2), (1, 0)] {
        let pod = format!("a/pod{round}");
        sim.edit_profile("web", None);
        create_pod(&mut sim, &pod, "web");
        sim.run_until_quiet()?;
        assert!(!is_gated(&sim, &pod));
        assert_eq!(closed_nodes(&sim).len(), closed);
        sim.run_for(seconds(301))?;
    }
    Ok(())
}

/// Three working nodes, and two that are older than the profile `web` and never get an agent.
fn cluster_with_bare_nodes() -> Result<Simulation, Failure> {
    let mut sim = Simulation::new(Settings::default(), None);
    sim.run_for(seconds(2))?;
    for node in ["node1", "node2", "node3"] {
        sim.register_node(0, node, Agent::Working);
    }
    for node in ["bare1", "bare2"] {
        sim.register_node(0, node, Agent::Dead);
    }
    sim.run_for(seconds(5))?;
    sim.edit_profile("web", None);
    Ok(sim)
}

#[test]
fn old_nodes_without_an_agent_block_neither_ready_nor_the_closing_of_another() -> Outcome {
    let mut sim = cluster_with_bare_nodes()?;
    sim.run_for(seconds(9))?;
    assert!(!is_ready(&sim, "web"));
    sim.run_for(seconds(1))?;
    assert!(is_ready(&sim, "web"));
    let degraded = condition(&sim, PROFILES, "web", "Degraded");
    assert_eq!(degraded["message"], "Not installed on bare1; bare2.");

    sim.set_agent("node1", Agent::Dead);
    sim.edit_profile("web", None);
    sim.run_for(seconds(10))?;
    assert_eq!(closed_nodes(&sim), ["node1"]);
    assert!(is_ready(&sim, "web"));
    Ok(())
}

#[test]
fn a_new_leader_goes_on_naming_the_nodes_without_an_agent() -> Outcome {
    let mut sim = cluster_with_bare_nodes()?;
    sim.run_for(seconds(20))?;
    sim.tally.writes.clear();
    sim.hand_over();
    sim.run_for(seconds(60))?;
    assert_eq!(sim.leader(), Some(1));
    assert_eq!(sim.tally.writes, [""; 0]);
    Ok(())
}

#[test]
fn a_ready_that_leaves_nodes_out_lets_no_pod_past_a_replica_that_has_not_seen_them() -> Outcome {
    let mut sim = Simulation::new(Settings::default(), None);
    sim.run_for(seconds(2))?;
    sim.register_node(0, "node1", Agent::Working);
    sim.run_for(seconds(1))?;
    sim.stall_watch(1, Source::Nodes);
    for node in ["bare1", "bare2"] {
        sim.register_node(0, node, Agent::Dead);
    }
    sim.edit_profile("web", None);
    sim.run_for(seconds(20))?;
    assert!(is_ready(&sim, "web"));
    create_pod(&mut sim, "a/pod", "web");
    sim.run_for(seconds(1))?;
    assert!(is_gated(&sim, "a/pod"));
    Ok(())
}

#[test]
fn a_deleted_profile_and_its_base_go_the_moment_that_the_last_pod_does() -> Outcome {
    let mut sim = cluster(2, None)?;
    sim.edit_profile("child", Some("web"));
    create_pod(&mut sim, "a/pod", "child");
    sim.run_for(seconds(1))?;
    sim.delete(PROFILES, "web");
    sim.delete(PROFILES, "child");
    sim.run_for(seconds(600))?;
    assert_eq!(sim.api.list(PROFILES).len(), 2);
    sim.remove_pod("a/pod");
    sim.run_until_quiet()?;
    assert!(sim.api.list(PROFILES).is_empty());
    assert!(sim.api.list(Source::Published).is_empty());
    Ok(())
}

#[test]
fn a_cluster_at_rest_has_no_writes_under_this_leader_or_the_next() -> Outcome {
    let mut sim = cluster(3, None)?;
    sim.apply(Source::Sidecars, "shipper", &objects::sidecar_spec(1));
    sim.apply(Source::Bindings, "bound/all", &objects::binding_spec("web"));
    create_pod(&mut sim, "a/running", "web");
    create_pod(&mut sim, "a/waiting", "missing");
    sim.schedule("a/running", "node1");
    sim.set_phase("a/running", "Running");
    sim.run_for(seconds(20))?;
    sim.tally.writes.clear();
    sim.run_for(SignedDuration::from_hours(1))?;
    sim.hand_over();
    sim.run_for(SignedDuration::from_hours(1))?;
    assert_eq!(sim.leader(), Some(1));
    assert_eq!(sim.tally.writes, [""; 0]);
    Ok(())
}

#[test]
fn when_many_nodes_lag_they_stay_open_and_the_pods_wait() -> Outcome {
    let mut sim = cluster(20, None)?;
    let lagging = ["node1", "node2", "node3"];
    for node in lagging {
        sim.set_agent(node, Agent::Dead);
    }
    sim.edit_profile("new", None);
    create_pod(&mut sim, "a/pod", "new");
    sim.run_for(seconds(60))?;
    let degraded = condition(&sim, PROFILES, "new", "Degraded");
    for node in lagging {
        assert!(degraded["message"].to_string().contains(node), "{degraded}");
    }
    assert!(!is_ready(&sim, "new"));
    assert_eq!(closed_nodes(&sim), [""; 0]);
    assert!(is_gated(&sim, "a/pod"));

    // Two of twenty are few enough. The progress of the third gives them the grace once more.
    sim.set_agent("node1", Agent::Working);
    sim.run_for(seconds(11))?;
    assert_eq!(closed_nodes(&sim), ["node2", "node3"]);
    assert!(!is_gated(&sim, "a/pod"));
    Ok(())
}

#[test]
fn when_many_nodes_fail_none_is_closed_and_the_pods_wait() -> Outcome {
    let mut sim = cluster(3, None)?;
    sim.set_agent("node1", Agent::FailingOn("new"));
    sim.set_agent("node2", Agent::FailingOn("new"));
    sim.edit_profile("new", None);
    create_pod(&mut sim, "a/pod", "new");
    sim.run_for(seconds(600))?;
    assert!(is_gated(&sim, "a/pod"));
    assert_eq!(events(&sim, "NodeClosed"), 0);
    Ok(())
}

#[test]
fn an_expired_node_is_excused_only_from_what_it_lacked() -> Outcome {
    let mut sim = cluster(3, None)?;
    sim.set_agent("node1", Agent::FailingOn("broken"));
    sim.edit_profile("broken", None);
    sim.run_for(seconds(311))?;
    assert_eq!(events(&sim, "MaximumHoldReached"), 1);

    sim.set_agent("node1", Agent::Dead);
    create_pod(&mut sim, "a/excused", "broken");
    sim.edit_profile("web", None);
    create_pod(&mut sim, "a/protected", "web");
    sim.run_for(seconds(9))?;
    assert!(!is_gated(&sim, "a/excused"));
    assert!(is_gated(&sim, "a/protected"));
    sim.run_for(seconds(1))?;
    assert_eq!(closed_nodes(&sim), ["node1"]);
    assert!(!is_gated(&sim, "a/protected"));
    Ok(())
}

#[test]
fn a_join_costs_the_leader_one_write_and_an_edit_a_few_at_any_size() -> Outcome {
    for nodes in [2, 40] {
        let mut sim = cluster(nodes, None)?;
        sim.tally.writes.clear();
        sim.register_node(1, "late", Agent::Working);
        sim.run_for(seconds(600))?;
        assert_eq!(sim.tally.writes, ["MergePatch /api/v1/nodes/late"]);

        sim.tally.writes.clear();
        sim.edit_profile("web", None);
        sim.run_for(seconds(600))?;
        assert!(sim.tally.writes.len() <= 3, "{:?}", sim.tally.writes);
    }
    Ok(())
}
