//! As many profiles as Berth takes.

use berth_testbed::objects::*;

use crate::support::*;

#[test]
#[ignore = "installs 2,000 profiles; run `cargo xtask test --all`"]
fn the_profile_after_the_last_that_fits_waits_for_room() {
    const LIMIT: usize = 2000;
    with_berth(nodes(1), &[], async |cluster| {
        let profiles = cluster.profiles();
        for n in 0..LIMIT {
            profiles
                .create(&profile(&format!("p{n}"), Version::First))
                .await?;
        }
        // Within one second, the name decides which is newer.
        profiles.create(&profile("surplus", Version::First)).await?;
        assert_mentions(
            &fault(cluster, "surplus").await?,
            &["over 2000 profiles", "delete some"],
        );
        for n in 0..LIMIT {
            profiles
                .until(&format!("p{n}"), "to be Ready", is_ready)
                .await?;
        }
        assert!(is_gated(
            &cluster
                .pods("default")
                .create(&pod("waiting", "surplus"))
                .await?
        ));
        assert_eq!(cluster.profile_file(1, "surplus"), None);

        profiles.delete("p0").await?;
        assert_eq!(cluster.confinement("waiting").await?, Some(Version::First));
        Ok(())
    });
}
