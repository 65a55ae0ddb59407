//! No container starts before its profile. `own::order` shows that each of these fails with the guards off.

use crate::support::{order::*, *};

#[test]
fn profile_and_pod_together() {
    alone(async |cluster| {
        join(cluster, 2).await?;
        assert_eq!(together(cluster, 40).await?, [""; 0]);
        Ok(())
    });
}

#[test]
fn an_edit_and_its_pods_together() {
    alone(async |cluster| {
        join(cluster, 2).await?;
        assert_eq!(edit_with_a_paused_agent(cluster).await?, [""; 0]);
        Ok(())
    });
}

#[test]
fn a_node_joins_while_pods_wait() {
    alone(async |cluster| {
        assert_eq!(node_joins(cluster).await?, [""; 0]);
        Ok(())
    });
}
