//! AppArmor, and all that reads audit records.

use berth_api::Kind;
use berth_testbed::{objects::*, rules::*};
use serde_json::json;

use super::{Lab, object, probe};
use crate::support::*;

#[test]
#[ignore = "boots a virtual machine; run `cargo xtask test --all`"]
fn apparmor_profiles_are_enforced() {
    with_berth(nodes(1), &["controller.replicas=1"], async |cluster| {
        const LOADED: &str = "cat /sys/kernel/security/apparmor/profiles";
        let (kind, pods) = (Kind::AppArmor, cluster.pods("default"));
        let (lab, profiles) = (
            Lab::start(cluster, kind, "/sbin/apparmor_parser").await?,
            cluster.profiles_of(kind),
        );
        let allowing = |list: &str| json!({"abstract": {"executable": {"allowedExecutables": ["/bin/*"]}, "filesystem": {list: ["/host/data"]}}});
        assert_eq!(
            lab.outcome("strict", &allowing("readOnlyPaths"), "strict")
                .await?,
            "read denied"
        );
        let mut complaining = allowing("readOnlyPaths");
        complaining["complainMode"] = true.into();
        assert_eq!(
            lab.outcome("edited", &complaining, "complaining").await?,
            "read wrote"
        );
        lab.audit("apparmor=\"ALLOWED\".*profile=\"edited\".*/host/data")
            .await?;
        assert_eq!(
            lab.outcome("edited", &allowing("readOnlyPaths"), "edited")
                .await?,
            "read denied"
        );
        lab.denials_are_told("readWritePaths").await?;
        lab.a_recording_replays("Bpf").await?;
        recording::a_deployment_replays(cluster, "Logs", "node2").await?;

        profiles
            .merge(
                "edited",
                &json!({"spec": {"abstract": null, "policy": "profile edited {\n  file,\n  capability flying,\n}"}}),
            )
            .await?;
        assert_mentions(
            &lab.fault(kind, "edited").await?,
            &["line 3", "capability flying"],
        );
        assert_mentions(&lab.machine.run(LOADED).await?, &["edited (enforce)"]);
        assert!(is_gated(
            &pods.dry_run(&probe(kind, "new", "edited")).await?
        ));

        lab.machine
            .run("echo 'profile own { file, signal, deny /host/data w, }' | apparmor_parser -r")
            .await?;
        assert!(!is_gated(&pods.create(&probe(kind, "own", "own")).await?));
        assert_eq!(lab.log("own").await?, "read denied");
        profiles
            .create(&object(kind, "own", &allowing("readWritePaths")))
            .await?;
        assert_mentions(&lab.fault(kind, "own").await?, &["not Berth's"]);
        lab.samples_load().await?;
        assert!(!is_closed(&cluster.nodes().get("node2").await?));
        assert_eq!(cluster.failed_starts().await?, [""; 0]);

        for (pod, profile) in [
            ("own", "own"),
            ("complaining", "first"),
            ("edited", "edited"),
        ] {
            pods.force_delete(pod).await?;
            profiles.delete(profile).await?;
        }
        eventually("the profile to be unloaded", async || {
            Ok(!lab.machine.run(LOADED).await?.contains("edited"))
        })
        .await?;
        assert_mentions(&lab.machine.run(LOADED).await?, &["own (enforce)"]);

        // A binding's profile is waited for, although a name alone would be taken for the node's own.
        cluster.create_namespace("test-bound").await?;
        cluster.enable_bindings("test-bound").await?;
        let mut bound = binding("b", "absent", "*");
        bound["spec"]["profileRef"]["kind"] = kind.name().into();
        cluster.bindings("test-bound").create(&bound).await?;
        cluster
            .pods("test-bound")
            .create(&plain_pod("bound"))
            .await?;
        assert_mentions(
            &cluster.event("bound", "ProfileMissing").await?,
            &["AppArmorProfile absent"],
        );

        let lab = lab.reboot("strict").await?;
        assert_mentions(
            &lab.machine.run("cat /run/loaded-at-boot").await?,
            &["strict (enforce)"],
        );
        Ok(())
    });
}
