//! An index that is filled by hand.

use berth_api::{Kind, Module, ProfileFile};
use berth_index::{
    Event, Index, Key, Object, Settings, Source,
    profiles::{Fault, Quota, Tenants},
};
use berth_profile::Policy;
use berth_reconcile::{Effect, State, Write, reconcile};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

pub const NOW: Timestamp = Timestamp::constant(1_000_000, 0);
pub const SECCOMP: Source = Source::Profiles(Kind::Seccomp);
pub const QUOTA: Quota = Quota {
    profiles: 3,
    bytes: 16 * 1024,
};

pub struct Cluster {
    pub index: Index,
    /// The keys that the last change made dirty.
    pub dirty: Vec<Key>,
    objects_made: i64,
}

pub fn allowing(syscalls: &[&str]) -> Value {
    let rule = json!({"names": syscalls, "action": "SCMP_ACT_ALLOW"});
    json!({"defaultAction": "SCMP_ACT_ERRNO", "syscalls": [rule]})
}

pub fn modest() -> Value {
    allowing(&["read"])
}

pub fn built_on(base: &str) -> Value {
    json!({"defaultAction": "SCMP_ACT_ERRNO", "baseProfileName": base})
}

pub fn file(name: &str) -> ProfileFile {
    ProfileFile::of_profile(name).unwrap()
}

pub fn pod_under(profile: &str) -> Value {
    let profile = json!({"type": "Localhost", "localhostProfile": file(profile).to_string()});
    json!({"securityContext": {"seccompProfile": profile}})
}

pub fn binding_of(profile: &str) -> Value {
    json!({"profileRef": {"kind": "SeccompProfile", "name": profile}, "image": "*"})
}

impl Cluster {
    pub fn without_tenants() -> Self {
        Self::with(None)
    }

    pub fn with_ceiling(ceiling: &str) -> Self {
        Self::with(Some(Tenants {
            ceiling: ceiling.into(),
            quota: QUOTA,
        }))
    }

    pub fn with_tenants() -> Self {
        Self::with_ceiling("builtin://runtime-default")
    }

    fn with(tenants: Option<Tenants>) -> Self {
        let settings = Settings {
            tenants,
            recording: true,
            base_refresh: Some(SignedDuration::from_hours(1)),
            ..Settings::default()
        };
        let policy = Policy {
            modules: Module::OPTIONAL.into(),
            ..Policy::default()
        };
        Self {
            index: Index::new(settings, policy, NOW),
            dirty: Vec::new(),
            objects_made: 0,
        }
    }

    fn apply(&mut self, event: Event) {
        self.dirty = self.index.apply(event, NOW);
        while !self.index.is_settled() {
            self.dirty.extend(self.index.settle());
        }
    }

    /// An object with this key, newer than all before it unless it is an edit of a profile.
    pub fn object(&mut self, key: &str, spec: &Value) -> Value {
        self.objects_made += 1;
        let created = match self.index.catalog().get(key) {
            Some(entry) => entry.profile.id.created,
            None => Timestamp::from_second(self.objects_made).unwrap(),
        };
        let mut metadata =
            json!({"name": key, "uid": key, "resourceVersion": "1", "creationTimestamp": created});
        if let Some((namespace, name)) = key.split_once('/') {
            metadata["namespace"] = namespace.into();
            metadata["name"] = name.into();
        }
        json!({"metadata": metadata, "spec": spec})
    }

    pub fn store(&mut self, source: Source, object: &Value) {
        let object = self.index.read(source, &object.to_string());
        self.apply(object.into());
    }

    pub fn put(&mut self, source: Source, key: &str, spec: &Value) {
        let object = self.object(key, spec);
        self.store(source, &object);
    }

    pub fn profile(&mut self, name: &str, spec: &Value) {
        self.put(SECCOMP, name, spec);
    }

    pub fn delete(&mut self, source: Source, key: &str) {
        let object = self.object(key, &Value::Null);
        self.apply(Object::deleted(source, &object.to_string()).into());
    }

    pub fn effect(&self, key: &Key) -> Option<Effect> {
        reconcile(key, &self.index, &State::default(), NOW).effect
    }

    /// The status that would be written, as text.
    pub fn status(&self, key: &Key) -> String {
        match self.effect(key).unwrap().write {
            Write::Status(status) => status.to_string(),
            other => panic!("{other:?} is no status"),
        }
    }

    /// Publishes a profile if the leader would, and says whether it would.
    pub fn publish(&mut self, name: &str) -> bool {
        if self.effect(&Key::Publish(name.into())).is_none() {
            return false;
        }
        let catalog = self.index.catalog();
        let entry = catalog.get(name).unwrap();
        let spec = json!({
            "module": "seccomp",
            "path": entry.file.to_string(),
            "digest": catalog.version(entry).unwrap().digest,
            "content": catalog.render(entry).unwrap(),
        });
        self.put(Source::Published, &file(name).resolved_name(), &spec);
        true
    }

    pub fn fault(&self, name: &str) -> Option<Fault> {
        let catalog = self.index.catalog();
        catalog.version(catalog.get(name).unwrap()).err()
    }

    pub fn reason(&self, name: &str) -> Option<&'static str> {
        self.fault(name).map(|fault| fault.reason)
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}
