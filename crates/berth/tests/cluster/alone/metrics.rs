//! What the controller and the agent serve to Prometheus.

use std::fs;

use berth_testbed::product;

use crate::support::*;

const UNGATED: &str = r#"berth_writes_total{kind="ungate",outcome="done"}"#;

#[test]
fn every_series_in_the_alerts_and_the_dashboard_is_served() {
    alone(async |cluster| {
        let leader = cluster.leader().await?;
        // The series appears with its first count.
        let earlier = cluster.metric(&leader, UNGATED).await.unwrap_or_default();
        holds_and_confines(cluster, "counted").await?;
        let agent = &cluster
            .pods("berth")
            .select("app.kubernetes.io/component=agent")
            .await?[0];
        let served = cluster.metrics(&leader).await? + &cluster.metrics(agent).await?;
        assert_mentions(
            &served,
            &[
                "\nberth_profiles{phase=\"Installed\"} 1\n",
                "\nberth_nodes{state=\"current\"} 1\n",
                "\nberth_pods_held 0\n",
                &format!("\n{UNGATED} {}\n", earlier + 1.0),
                "\nberth_agent_profiles_installed 1\n",
            ],
        );
        for file in ["alerts.yaml", "dashboard.json"] {
            let text = fs::read_to_string(product::chart().join("files").join(file))?;
            let words = text.split(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
            for series in words.filter(|word| word.starts_with("berth_")) {
                assert!(
                    served
                        .lines()
                        .any(|line| line.split([' ', '{']).next() == Some(series)),
                    "{file}: {series}"
                );
            }
        }
        Ok(())
    });
}
