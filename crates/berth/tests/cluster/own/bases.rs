//! Base profiles from a registry.

use std::fs;

use berth_testbed::{Cluster, objects::*};
use serde_json::json;

use crate::support::{registry::*, *};

#[test]
fn signed_artifacts_become_bases() {
    let body = async |cluster: &Cluster| {
        let registry = start(cluster).await?;

        let oci = json!({"oci": {
            "enabled": true, "refresh": "2s", "pullSecrets": ["login"], "ca": fs::read_to_string(cluster.ca_file())?,
            "publicKeys": [fs::read_to_string(cluster.dir().join("good.pub"))?],
        }});
        let (values, chart) = (
            cluster.dir().join("values.json"),
            berth_testbed::product::chart(),
        );
        fs::write(&values, oci.to_string())?;
        let install = [
            "install",
            "berth",
            chart.to_str().unwrap(),
            "-n",
            "berth",
            "--create-namespace",
            "--wait",
            "-f",
            values.to_str().unwrap(),
        ];
        cluster.helm(&install).await?;
        let secret = "kubectl -n berth create secret docker-registry login --from-file=.dockerconfigjson=.docker/config.json";
        cluster.with_registry_clients(secret).await?;

        let profiles = cluster.profiles();
        let says = async |text: &str| {
            profiles
                .until("child", text, |one| {
                    one["status"].to_string().contains(text)
                })
                .await
        };
        let errno = || {
            cluster
                .profile_file(1, "child")
                .map(|file| file["syscalls"][0]["errnoRet"].clone())
        };
        push(cluster, "v1", &profile("base", Version::First).to_string()).await?;
        let spec = json!({"defaultAction": "SCMP_ACT_ALLOW", "baseProfileName": format!("oci://{HOST}/base:v1")});
        profiles.create(&profile_with("child", &spec)).await?;
        cluster
            .pods("default")
            .create(&pod("child", "child"))
            .await?;
        assert!(!is_ready(&says("is not signed").await?));
        sign(cluster, "v1", "good", BUNDLE).await?;
        assert_eq!(cluster.confinement("child").await?, Some(Version::First));

        push(
            cluster,
            "v1",
            "kind: SeccompProfile\nspec: {defaultAction: 3}",
        )
        .await?;
        says("is not signed").await?;
        sign(cluster, "v1", "good", OLDER).await?;
        assert!(is_ready(&says("invalid: spec.defaultAction").await?));
        assert_eq!(errno(), Some(Version::First.errno().into()));
        push(cluster, "v1", &profile("base", Version::Second).to_string()).await?;
        sign(cluster, "v1", "good", BUNDLE).await?;
        eventually("the new base", async || {
            Ok(errno() == Some(Version::Second.errno().into()))
        })
        .await?;

        drop(registry);
        cluster.scale_controller(0).await?;
        cluster.scale_controller(1).await?;
        assert!(is_ready(&says("cannot reach the registry").await?));
        cluster
            .pods("default")
            .create(&pod("in-outage", "child"))
            .await?;
        assert_eq!(
            cluster.confinement("in-outage").await?,
            Some(Version::Second)
        );

        profiles
            .merge("child", &json!({"spec": {"baseProfileName": null}}))
            .await?;
        eventually("the copy to go", async || {
            Ok(profiles.list().await?.len() == 1)
        })
        .await
    };
    berth_testbed::run(nodes(1), body).unwrap();
}
