//! Berth among other webhooks, and under odd requests.

use std::io::{Read, Write};

use anyhow::Result;
use berth_testbed::{BUSYBOX, Cluster, Replica, objects::*, rules::*};
use serde_json::{Value, json};

use crate::support::*;

#[path = "../../../../mutate/tests/mutate/generate.rs"]
mod generate;

/// An injector that puts an init container first, once.
fn goes_first(name: &'static str) -> impl Fn(&Value) -> Value {
    move |request| {
        let (pod, container) = (&request["object"], json!({"name": name, "image": BUSYBOX}));
        match listed(pod, "initContainers").as_slice() {
            [] => json!([{"op": "add", "path": "/spec/initContainers", "value": [container]}]),
            names if names.contains(&name) => json!([]),
            _ => json!([{"op": "add", "path": "/spec/initContainers/0", "value": container}]),
        }
    }
}

async fn other_injectors_are_respected(cluster: &Cluster) -> Result<()> {
    let mut ours = sidecar("ours");
    ours["spec"]["placement"] = "First".into();
    cluster.install_sidecar(&ours).await?;
    cluster
        .install_binding("default", &binding("image", "p", BUSYBOX))
        .await?;
    cluster
        .add_injector("aa-before", goes_first("before"))
        .await?;
    cluster
        .add_injector("zzz-after", goes_first("after"))
        .await?;
    let (pods, pod) = (cluster.pods("default"), labelled(plain_pod("a"), "ours"));
    let admitted = pods
        .dry_run(&labelled(labelled(pod.clone(), "aa-before"), "zzz-after"))
        .await?;
    assert_eq!(
        listed(&admitted, "initContainers"),
        ["ours", "after", "before"]
    );
    assert!(
        items(&admitted["spec"]["initContainers"])
            .iter()
            .all(|one| one["securityContext"] == security_context("p"))
    );

    // With no validating twin, these pods would be stored without what their rule adds.
    for (name, path, rule) in [
        ("zzz-drop", "/spec/initContainers", "Sidecar ours"),
        (
            "zzz-unbind",
            "/spec/containers/0/securityContext",
            "ProfileBinding",
        ),
    ] {
        cluster
            .add_injector(name, move |_| json!([{"op": "remove", "path": path}]))
            .await?;
        assert_mentions(
            &pods
                .dry_run(&labelled(pod.clone(), name))
                .await
                .unwrap_err()
                .to_string(),
            &[rule, "later webhook"],
        );
    }
    Ok(())
}

/// The API server adds its defaults to what `berth inject` prints, in a namespace that no rule acts in.
async fn assert_inject_agrees(
    cluster: &Cluster,
    rules: &[(&str, Value)],
    pod: &Value,
    admitted: &Value,
) -> Result<()> {
    let mut pod = pod.clone();
    (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
    let mut objects = vec![pod, binding("generated", "p", "bound")];
    objects.extend(rules.iter().map(|(name, spec)| rule("Sidecar", name, spec)));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    std::fs::write(cluster.dir().join("all.json"), list.to_string())?;
    let printed = berth(
        cluster,
        &binary(),
        &["inject", "-f", "all.json", "-o", "json"],
    )
    .await?;
    let printed: Value = serde_json::from_str(&printed)?;
    let offline = cluster.pods("berth").dry_run(&printed["items"][0]).await?;
    assert_eq!(offline["spec"], admitted["spec"]);
    for field in ["labels", "annotations"] {
        assert_eq!(offline["metadata"][field], admitted["metadata"][field]);
    }
    Ok(())
}

async fn generated_pods_pass_the_api_server(cluster: &Cluster) -> Result<()> {
    cluster
        .install_binding("default", &binding("generated", "p", "bound"))
        .await?;
    for seed in 0..5 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let specs = ["rule0", "rule1"].map(|name| (name, generate::sidecar(rng, name)));
        for (name, spec) in &specs {
            cluster
                .install_sidecar(&rule("Sidecar", name, spec))
                .await?;
        }
        for _ in 0..20 {
            let pod = generate::pod(rng);
            let admitted = cluster.pods("default").dry_run(&pod).await?;
            assert_inject_agrees(cluster, &specs, &pod, &admitted).await?;
            let containers = [
                listed(&admitted, "initContainers"),
                listed(&admitted, "containers"),
            ]
            .concat();
            for wanted in specs
                .iter()
                .flat_map(|(_, spec)| items(&spec["containers"]))
            {
                assert!(
                    containers.contains(&wanted["name"].as_str().unwrap()),
                    "seed {seed}: {admitted}"
                );
            }
            assert_eq!(cluster.pods("default").dry_run(&json!({"metadata": {"name": "copy", "annotations": admitted["metadata"]["annotations"]}, "spec": admitted["spec"]})).await?["spec"], admitted["spec"]);
        }
    }
    Ok(())
}

async fn bad_reviews_get_an_error(cluster: &Cluster, replica: &mut Replica) -> Result<()> {
    let bundle = tls::bundles(cluster).await?.pop_first().unwrap();
    let post = |path: &str, body: &[u8]| {
        let mut stream = tls::connect(replica.webhooks, &bundle)?;
        write!(
            stream,
            "POST {path} HTTP/1.1\r\nhost: berth\r\ncontent-length: {}\r\n\r\n",
            body.len()
        )?;
        stream.write_all(body)?;
        let mut status = [0; 12];
        stream.read_exact(&mut status)?;
        anyhow::Ok(String::from_utf8_lossy(&status[9..]).into_owned())
    };
    let odd = json!({"request": {"uid": "1", "namespace": "../x", "object": 7}}).to_string();
    assert_eq!(post("/pods/mutate", b"{\"request\":")?, "400");
    assert_eq!(post("/bindings/mutate", &vec![b'['; 1 << 20])?, "400");
    assert_eq!(post("/bindings/mutate", &vec![b' '; (7 << 20) + 1])?, "413");
    assert_eq!(post("/bindings/mutate", odd.as_bytes())?, "400");
    let odd = odd.replace("../x", "default");
    assert_eq!(post("/sidecars/mutate/ours/x", odd.as_bytes())?, "200");
    assert_eq!(post("/elsewhere", odd.as_bytes())?, "404");
    assert_eq!(replica.exit_status()?, None);
    Ok(())
}

#[test]
fn patches_apply_whatever_comes_before_or_after() {
    on_api_server(&[], async |cluster, controller| {
        cluster.enable_bindings("default").await?;
        cluster
            .install_profile(&profile("p", Version::First))
            .await?;
        other_injectors_are_respected(cluster).await?;
        generated_pods_pass_the_api_server(cluster).await?;
        bad_reviews_get_an_error(cluster, &mut controller.replicas[0]).await
    });
}
