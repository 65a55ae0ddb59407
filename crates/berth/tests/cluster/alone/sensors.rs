//! The upgrade of the example sensor in many pods.

use berth_testbed::servers::Server;

use crate::support::{sensor::upgrade_in_place, *};

#[test]
fn an_upgrade_reaches_thirty_servers_through_a_canary() {
    alone(async |cluster| {
        cluster.load_servers(1).await?;
        upgrade_in_place(cluster, &Server::Nginx.pod(), 30).await
    });
}
