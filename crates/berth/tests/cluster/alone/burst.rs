//! Many nodes register at once. The node webhook fails open, so one that it answers too late stays unguarded.

use berth_testbed::{Fleet, objects::*};
use futures::future::try_join_all;

use crate::support::*;

/// The replicas run in their pods, with no more of the busy cores than the chart asks for.
#[test]
fn a_hundred_nodes_that_register_at_once_are_all_closed() {
    const NODES: u32 = 100;
    alone(async |cluster| {
        cluster
            .install_profile(&profile("any", Version::First))
            .await?;
        let (fleet, earlier) = (Fleet::new(cluster)?, cluster.nodes_let_through().await?);
        let registered = try_join_all((0..NODES).map(|n| fleet.register(n))).await?;
        let open: Vec<&str> = registered
            .iter()
            .filter(|node| !is_closed(node))
            .map(name)
            .collect();
        assert_eq!(open, [""; 0]);
        assert_eq!(cluster.nodes_let_through().await?, earlier);
        Ok(())
    });
}
