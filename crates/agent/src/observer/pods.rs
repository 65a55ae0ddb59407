//! The node's pods, as far as recording and denials need them.

use std::collections::BTreeMap;

use berth_api::{Module, pod::APPARMOR_ANNOTATION, recording::annotation};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{self as core, SecurityContext};
use kube::{ResourceExt, api::ObjectMeta};
use serde::Deserialize;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Pod {
    pub uid: String,
    pub namespace: String,
    pub name: String,
    /// What follows the `generateName`.
    pub replica: String,
    pub finished: bool,
    pub containers: BTreeMap<String, Container>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Container {
    /// Its runs, with when each started.
    pub runs: BTreeMap<String, Option<Timestamp>>,
    /// The local profiles that it runs under, as the pod names them.
    pub profiles: BTreeMap<Module, String>,
    /// The recordings that have selected it.
    pub recordings: BTreeMap<Module, String>,
}

fn profiles(
    own: Option<&SecurityContext>,
    pod: Option<&core::PodSecurityContext>,
) -> BTreeMap<Module, String> {
    macro_rules! effective {
        ($field:ident . $name:ident) => {
            own.and_then(|own| own.$field.as_ref())
                .or_else(|| pod?.$field.as_ref())
                .and_then(|one| one.$name.clone())
        };
    }
    let all = [
        (
            Module::Seccomp,
            effective!(seccomp_profile.localhost_profile),
        ),
        (
            Module::AppArmor,
            effective!(app_armor_profile.localhost_profile),
        ),
        (Module::Selinux, effective!(se_linux_options.type_)),
    ];
    all.into_iter()
        .filter_map(|(module, profile)| Some((module, profile?)))
        .collect()
}

impl From<core::Pod> for Pod {
    fn from(mut pod: core::Pod) -> Self {
        let (spec, status) = (
            pod.spec.take().unwrap_or_default(),
            pod.status.take().unwrap_or_default(),
        );
        let ordinary = spec
            .containers
            .iter()
            .chain(spec.init_containers.iter().flatten());
        let ephemeral = spec
            .ephemeral_containers
            .iter()
            .flatten()
            .map(|one| (&one.name, &one.security_context));
        let mut containers = BTreeMap::new();
        for (name, context) in ordinary
            .map(|one| (&one.name, &one.security_context))
            .chain(ephemeral)
        {
            let mut profiles = profiles(context.as_ref(), spec.security_context.as_ref());
            let annotated = pod
                .annotations()
                .get(&format!("{APPARMOR_ANNOTATION}{name}"));
            profiles.extend(annotated.and_then(|value| {
                Some((Module::AppArmor, value.strip_prefix("localhost/")?.into()))
            }));
            let recording = |module| {
                Some((
                    module,
                    pod.annotations().get(&annotation(module, name))?.clone(),
                ))
            };
            let recordings = [Module::Seccomp, Module::AppArmor, Module::Selinux]
                .into_iter()
                .filter_map(recording)
                .collect();
            containers.insert(
                name.clone(),
                Container {
                    runs: BTreeMap::new(),
                    profiles,
                    recordings,
                },
            );
        }
        let statuses = [
            status.container_statuses,
            status.init_container_statuses,
            status.ephemeral_container_statuses,
        ];
        for one in statuses.into_iter().flatten().flatten() {
            let (state, earlier) = (
                one.state.unwrap_or_default(),
                one.last_state.and_then(|state| state.terminated),
            );
            let started = state
                .running
                .and_then(|run| run.started_at)
                .or(state.terminated.and_then(|run| run.started_at));
            let runs = [(one.container_id, started)]
                .into_iter()
                .chain(earlier.map(|run| (run.container_id, run.started_at)));
            let runs = runs.filter_map(|(id, started)| {
                Some((
                    id?.rsplit('/').next()?.to_owned(),
                    started.map(|time| time.0),
                ))
            });
            containers.entry(one.name).or_default().runs.extend(runs);
        }
        let name = pod.name_any();
        let replica = pod
            .metadata
            .generate_name
            .as_ref()
            .and_then(|prefix| name.get(prefix.len().min(58)..));
        Self {
            uid: pod.uid().unwrap_or_default(),
            namespace: pod.namespace().unwrap_or_default(),
            replica: replica.unwrap_or_default().into(),
            finished: matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")),
            name,
            containers,
        }
    }
}

impl Pod {
    /// The times in the metadata are left out: whoever may edit or delete a pod can set one that cannot be decoded.
    pub fn read(json: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Metadata,
            spec: Option<core::PodSpec>,
            status: Option<core::PodStatus>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Metadata {
            uid: Option<String>,
            namespace: Option<String>,
            name: Option<String>,
            generate_name: Option<String>,
            annotations: Option<BTreeMap<String, String>>,
        }
        let object: Object = serde_json::from_str(json)?;
        let metadata = ObjectMeta {
            uid: object.metadata.uid,
            namespace: object.metadata.namespace,
            name: object.metadata.name,
            generate_name: object.metadata.generate_name,
            annotations: object.metadata.annotations,
            ..ObjectMeta::default()
        };
        Ok(Self::from(core::Pod {
            metadata,
            spec: object.spec,
            status: object.status,
        }))
    }

    /// The container that has or had this id.
    pub fn container(&self, id: &str) -> Option<(&String, &Container)> {
        self.containers
            .iter()
            .find(|(_, container)| container.runs.contains_key(id))
    }
}
