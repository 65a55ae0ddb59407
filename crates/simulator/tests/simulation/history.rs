//! The history of a profile.

use berth_index::Source;
use berth_simulator::{PROFILES, Simulation};
use serde_json::Value;

use crate::support::*;

const HISTORY: &str = "seccomp.web";

fn versions(sim: &Simulation) -> Value {
    let history = sim.api.get(Source::Histories, HISTORY).unwrap();
    history.value["spec"]["versions"].clone()
}

fn numbers(sim: &Simulation) -> Vec<String> {
    versions(sim).as_object().unwrap().keys().cloned().collect()
}

fn writes(sim: &Simulation) -> usize {
    let all = sim.tally.writes.iter();
    all.filter(|one| one.contains("profilehistories")).count()
}

#[test]
fn each_version_costs_one_write_and_five_are_kept() -> Outcome {
    let mut sim = cluster(1, None)?;
    for (edits, call) in (1..).zip(["bpf", "mount", "ptrace", "reboot", "swapon", "acct"]) {
        assert_eq!(writes(&sim), edits);
        edit(&mut sim, "web", &denying(&[call]))?;
    }
    assert_eq!(numbers(&sim), ["3", "4", "5", "6", "7"]);
    let newest = &versions(&sim)["7"];
    assert_eq!(newest["spec"], denying(&["acct"]));
    assert_eq!(newest["digest"], status(&sim, "web")["digest"]);
    Ok(())
}

#[test]
fn an_edit_that_is_invalid_or_withheld_is_no_version_and_an_audit_is_one() -> Outcome {
    let mut sim = cluster(1, None)?;
    run_pod(&mut sim, "a/user", "web", "node1")?;
    let invalid = with(denying(&["bpf"]), "baseProfileName", "absent");
    for spec in [invalid, denying(&["execve"])] {
        edit(&mut sim, "web", &spec)?;
        assert_eq!(status(&sim, "web")["status"], "Error");
        assert_eq!(numbers(&sim), ["1"]);
    }
    edit(&mut sim, "web", &with(denying(&["bpf"]), "mode", "Audit"))?;
    assert_eq!(numbers(&sim), ["1", "2"]);
    assert_eq!(versions(&sim)["2"]["audited"], true);
    Ok(())
}

#[test]
fn a_new_profile_does_not_take_over_the_history_of_its_name() -> Outcome {
    let mut sim = cluster(1, None)?;
    edit(&mut sim, "web", &denying(&["bpf"]))?;
    sim.delete(PROFILES, "web");
    sim.run_for(seconds(5))?;
    edit(&mut sim, "web", &denying(&["mount"]))?;
    assert_eq!(numbers(&sim), ["1"]);
    assert_eq!(versions(&sim)["1"]["spec"], denying(&["mount"]));
    Ok(())
}

#[test]
fn a_history_that_cannot_be_written_holds_up_no_edit_and_catches_up() -> Outcome {
    let faults: [fn(&mut Simulation); 2] = [
        |sim| sim.remove_crd(Source::Histories),
        |sim| sim.hang_writes("profilehistories"),
    ];
    for fault in faults {
        let mut sim = cluster(1, None)?;
        fault(&mut sim);
        let before = status(&sim, "web")["digest"].take();
        edit(&mut sim, "web", &denying(&["bpf"]))?;
        let after = status(&sim, "web")["digest"].take();
        assert!(is_ready(&sim, "web") && after != before);
        sim.mend();
        sim.run_for(seconds(60))?;
        let newest = numbers(&sim).pop().unwrap();
        assert_eq!(versions(&sim)[newest]["digest"], after);
    }
    Ok(())
}
