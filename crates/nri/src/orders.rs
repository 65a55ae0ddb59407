//! Which containers wait, and until when. Times are those of [`crate::now`].

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};

/// What every refusal starts with. The kubelet repeats it in the container's status and in an Event.
pub const REFUSAL: &str = "Berth holds this container";

/// The API server ends a generated name with this many random characters, and cuts the rest to fit 63.
const RANDOM_SUFFIX: usize = 5;
const MAX_PREFIX: usize = 63 - RANDOM_SUFFIX;

/// All that a plugin knows. The default holds nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Orders {
    /// Berth's namespace, whose pods never wait.
    pub namespace: String,
    /// The pods that some rule waits for, which never wait either, each as [`daemon_set_key`] gives it.
    pub awaited: BTreeSet<String>,
    /// Whether the control plane's static pods wait like any other.
    pub hold_control_plane: bool,
    /// The reasons to wait.
    pub holds: Vec<Hold>,
}

/// One reason for some pods to wait.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    /// Tells it from the others, so that it keeps its clock when the orders are renewed.
    pub id: String,
    /// What is waited for, to follow the word "until".
    pub until: String,
    /// Who waits.
    pub pods: Pods,
    /// When it began.
    pub since: Duration,
    /// For how long it lasts at most. `None` means for ever, which has to be written out.
    #[serde(deserialize_with = "Option::deserialize")]
    pub max_hold: Option<Duration>,
}

/// Some pods, each by its UID or by [`daemon_set_key`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Pods {
    /// These.
    Only(BTreeSet<String>),
    /// All others, also those that the agent has never seen.
    AllBut(BTreeSet<String>),
}

/// A pod, as the runtime describes it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    /// Its UID. That of a static pod is the kubelet's hash of its manifest.
    pub uid: String,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Whether a DaemonSet made it.
    pub is_daemon: bool,
    /// Whether it is a static pod of the control plane.
    pub is_control_plane: bool,
}

/// Stands for every pod of a DaemonSet, also one that is made while no agent looks. The runtime is not told a pod's
/// owner, so this is the start of their names.
pub fn daemon_set_key(namespace: &str, name: &str) -> String {
    let prefix = format!("{name}-");
    format!(
        "{namespace}/{}",
        &prefix[..prefix.floor_char_boundary(MAX_PREFIX)]
    )
}

impl Pod {
    fn is_in(&self, pods: &BTreeSet<String>) -> bool {
        if pods.contains(&self.uid) {
            return true;
        }
        let prefix = self
            .name
            .get(..self.name.len().saturating_sub(RANDOM_SUFFIX));
        self.is_daemon
            && prefix.is_some_and(|prefix| pods.contains(&format!("{}/{prefix}", self.namespace)))
    }
}

impl Hold {
    /// What is left of the maximum hold. `None` means no limit.
    pub fn time_left(&self, now: Duration) -> Option<Duration> {
        Some(
            self.max_hold?
                .saturating_sub(now.saturating_sub(self.since)),
        )
    }

    fn applies_to(&self, pod: &Pod, now: Duration) -> bool {
        let is_meant = match &self.pods {
            Pods::Only(pods) => pod.is_in(pods),
            Pods::AllBut(pods) => !pod.is_in(pods),
        };
        is_meant && self.time_left(now) != Some(Duration::ZERO)
    }
}

impl Orders {
    /// Whether no hold is ever about this pod.
    pub fn exempts(&self, pod: &Pod) -> bool {
        pod.namespace == self.namespace
            || pod.is_in(&self.awaited)
            || (pod.is_control_plane && !self.hold_control_plane)
    }

    /// Why a container of this pod may not be created now, if it may not. The text stays the same from one try to the
    /// next, so that the kubelet counts its Events and makes no new ones.
    pub fn refusal(&self, pod: &Pod, now: Duration) -> Option<String> {
        if self.exempts(pod) {
            return None;
        }
        let hold = self.holds.iter().find(|hold| hold.applies_to(pod, now))?;
        Some(match hold.max_hold {
            Some(limit) => format!(
                "{REFUSAL} until {}, for at most {} s",
                hold.until,
                limit.as_secs()
            ),
            None => format!("{REFUSAL} until {}", hold.until),
        })
    }

    /// The same orders, with every clock started at this time.
    #[must_use]
    pub fn starting_at(mut self, time: Duration) -> Self {
        for hold in &mut self.holds {
            hold.since = time;
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_mins(1);

    fn pod(namespace: &str, name: &str) -> Pod {
        Pod {
            uid: format!("uid-{name}"),
            namespace: namespace.into(),
            name: name.into(),
            ..Pod::default()
        }
    }

    fn holding(pods: Pods) -> Orders {
        let hold = Hold {
            id: "rule".into(),
            until: "the sensor is up".into(),
            pods,
            since: MINUTE,
            max_hold: Some(MINUTE * 5),
        };
        Orders {
            namespace: "berth".into(),
            holds: vec![hold],
            ..Orders::default()
        }
    }

    #[test]
    fn a_hold_ends_with_its_maximum_unless_it_has_none() {
        let (mut orders, web) = (
            holding(Pods::Only(["uid-web".into()].into())),
            pod("shop", "web"),
        );
        let refusal = "Berth holds this container until the sensor is up, for at most 300 s";
        assert_eq!(orders.refusal(&web, MINUTE * 5).unwrap(), refusal);
        assert_eq!(orders.refusal(&pod("shop", "other"), MINUTE), None);
        assert_eq!(orders.refusal(&web, MINUTE * 6), None);
        orders.holds[0].max_hold = None;
        assert!(orders.refusal(&web, MINUTE * 6000).is_some());
    }

    #[test]
    fn some_pods_never_wait() {
        let long = "s".repeat(70);
        let mut orders = holding(Pods::AllBut([daemon_set_key("net", "cni")].into()));
        orders.awaited = [
            daemon_set_key("guard", "sensor"),
            daemon_set_key("guard", &long),
        ]
        .into();
        let daemon = |namespace, name: &str| Pod {
            is_daemon: true,
            ..pod(namespace, name)
        };
        let etcd = Pod {
            is_control_plane: true,
            ..pod("kube-system", "etcd-node1")
        };
        let cases = [
            (pod("berth", "berth-controller-1"), false),
            (daemon("guard", "sensor-x7k2p"), false),
            (daemon("guard", &format!("{}x7k2p", &long[..58])), false),
            (daemon("net", "cni-x7k2p"), false),
            (etcd.clone(), false),
            (daemon("guard", "sensor-two-x7k2p"), true),
            (daemon("shop", "sensor-x7k2p"), true),
            (pod("guard", "sensor-x7k2p"), true),
            (daemon("guard", "é"), true),
        ];
        for (pod, waits) in cases {
            assert_eq!(orders.refusal(&pod, MINUTE).is_some(), waits, "{pod:?}");
        }
        orders.hold_control_plane = true;
        assert!(orders.refusal(&etcd, MINUTE).is_some());
    }
}
