//! Edits under which no container can start.

use berth_index::Source;
use berth_simulator::{Failure, PROFILES, Simulation, objects};
use serde_json::{Value, json};

use crate::support::*;

const DB: &str = "db";

fn with_profile() -> Result<(Simulation, Value), Failure> {
    let mut sim = cluster(1, None)?;
    edit(&mut sim, DB, &denying(&["chroot"]))?;
    let good = file(&sim);
    Ok((sim, good))
}

fn file(sim: &Simulation) -> Value {
    published(sim, DB)["spec"]["content"].take()
}

#[test]
fn a_fatal_edit_is_withheld_even_after_the_last_pod_until_it_is_allowed() -> Outcome {
    let (mut sim, good) = with_profile()?;
    run_pod(&mut sim, "shop/one", DB, "node1")?;
    edit(&mut sim, DB, &denying(&["execve"]))?;
    assert_eq!(file(&sim), good);
    assert!(!is_ready(&sim, DB));
    let withheld = condition(&sim, PROFILES, DB, "Withheld").to_string();
    assert!(
        withheld.contains("execve") && withheld.contains("spec.allowFatal"),
        "{withheld}"
    );
    assert_eq!(events(&sim, "FatalEdit"), 1);

    sim.remove_pod("shop/one");
    sim.hand_over();
    sim.run_for(seconds(60))?;
    run_pod(&mut sim, "shop/two", DB, "node1")?;
    assert_eq!(file(&sim), good);

    edit(
        &mut sim,
        DB,
        &with(denying(&["execve"]), "allowFatal", true),
    )?;
    assert_ne!(file(&sim), good);
    assert!(condition(&sim, PROFILES, DB, "Withheld").is_null());
    Ok(())
}

#[test]
fn a_profile_that_nothing_uses_gets_the_edit_and_a_warning() -> Outcome {
    let (mut sim, good) = with_profile()?;
    edit(&mut sim, DB, &denying(&["execve"]))?;
    assert_ne!(file(&sim), good);
    assert!(status(&sim, DB)["warnings"].to_string().contains("execve"));
    Ok(())
}

#[test]
fn a_binding_is_a_use_and_an_edit_of_a_base_is_an_edit() -> Outcome {
    let (mut sim, _) = with_profile()?;
    edit(&mut sim, "base", &denying(&["acct"]))?;
    edit(
        &mut sim,
        DB,
        &with(denying(&["chroot"]), "baseProfileName", "base"),
    )?;
    let good = file(&sim);
    let binding = json!({"profileRef": {"kind": "SeccompProfile", "name": DB}, "image": "*"});
    sim.apply(Source::Bindings, "bound/all", &binding);
    sim.run_for(seconds(5))?;
    edit(&mut sim, "base", &denying(&["execve"]))?;
    assert_eq!(file(&sim), good);
    Ok(())
}

#[test]
fn calls_for_changing_the_user_count_only_if_a_container_may_gain_privileges() -> Outcome {
    let (mut sim, good) = with_profile()?;
    let mut modest = objects::pod("modest", Some(DB));
    modest["spec"]["containers"][0]["securityContext"] = json!({"allowPrivilegeEscalation": false});
    sim.create_pod(1, "shop", modest);
    sim.run_for(seconds(5))?;
    edit(&mut sim, DB, &denying(&["setuid"]))?;
    let without_setuid = file(&sim);
    assert_ne!(without_setuid, good);

    run_pod(&mut sim, "shop/usual", DB, "node1")?;
    edit(&mut sim, DB, &denying(&["setuid", "setgid"]))?;
    assert_eq!(file(&sim), without_setuid);
    // What the published version lacks already is not this edit's doing.
    edit(&mut sim, DB, &denying(&["setuid", "acct"]))?;
    assert_ne!(file(&sim), without_setuid);
    Ok(())
}

#[test]
fn a_fatal_edit_can_be_audited_but_not_then_enforced() -> Outcome {
    let (mut sim, _) = with_profile()?;
    run_pod(&mut sim, "shop/one", DB, "node1")?;
    edit(&mut sim, DB, &with(denying(&["execve"]), "mode", "Audit"))?;
    assert!(is_ready(&sim, DB));
    let audited = file(&sim);
    edit(&mut sim, DB, &denying(&["execve"]))?;
    assert_eq!(file(&sim), audited);
    Ok(())
}
