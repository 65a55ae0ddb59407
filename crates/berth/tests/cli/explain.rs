use std::fmt::Write;

use serde_json::{Value, json};

use crate::{assert_snapshot, berth};

#[test]
fn each_known_trouble_has_its_cause_named() {
    let objects = "pod/early po/pending pod/bound node/new sp/web profile/logs binding/dangling sts/privileged deploy/shop pod/enclave deployment/fpga pod/nothing";
    let commands = objects
        .split(' ')
        .map(|object| vec!["why", object])
        .chain([vec!["doctor"], vec!["status"]]);
    let mut transcript = String::new();
    for command in commands {
        let run = berth(
            &[
                &command[..],
                &["--from", "crates/berth/tests/cli/cluster.yaml"],
            ]
            .concat(),
            "",
        );
        writeln!(
            transcript,
            "$ berth {}\n{}{}(exit {})\n",
            command.join(" "),
            run.out,
            run.err,
            run.code
        )
        .unwrap();
    }
    assert_snapshot("crates/berth/tests/cli/explain.txt", &transcript);
}

#[test]
fn the_status_of_a_thousand_lagging_nodes_fits_a_screen() {
    let node =
        |n: u32| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": format!("n{n}")}});
    let cluster = format!(
        "{}\n---\n{}",
        include_str!("cluster.yaml"),
        (0..1000).map(node).collect::<Value>()
    );
    let text = berth(&["status", "--from", "-"], &cluster).out;
    assert!(
        text.lines().count() < 24 && text.contains("and 992 more"),
        "{text}"
    );
    let data: Value =
        serde_json::from_str(&berth(&["status", "--from", "-", "-o", "json"], &cluster).out)
            .unwrap();
    assert_eq!(data["exceptions"].as_object().unwrap().len(), 1002);
}
