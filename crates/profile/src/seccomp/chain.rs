//! A profile and its bases, as `merge` and `suggest` get them.

use std::collections::BTreeSet;

use berth_api::{Kind, seccomp::SeccompProfileSpec};
use serde_json::Value;

use super::{AllowList, Call, Rendered, loaded::Loaded, render};
use crate::{Spec, meaning::Written, message::Quoted};

/// The name and the spec of a profile, then of its base, and so on.
#[derive(Clone)]
pub(super) struct Chain<'a>(Vec<(&'a str, SeccompProfileSpec)>);

impl<'a> Chain<'a> {
    pub fn read(profile: &Written<'a>) -> Result<Self, String> {
        Self::with_own(profile, profile.spec)
    }

    /// The same bases under another spec.
    pub fn with_own(profile: &Written<'a>, own: &Value) -> Result<Self, String> {
        let mut chain = vec![(profile.name, typed(profile.name, own)?)];
        for (name, spec) in &profile.bases {
            chain.push((name, typed(name, spec)?));
        }
        Ok(Self(chain))
    }

    pub fn alone(name: &'a str, spec: SeccompProfileSpec) -> Self {
        Self(vec![(name, spec)])
    }

    pub fn own(&self) -> &SeccompProfileSpec {
        &self.0[0].1
    }

    pub fn render(&self) -> Result<Rendered, String> {
        let chain: Vec<_> = self.0.iter().map(|(name, spec)| (*name, spec)).collect();
        render(&chain, &AllowList::default()).map_err(|error| error.to_string())
    }

    pub fn load(&self) -> Result<Loaded, String> {
        Loaded::read(&self.render()?.content)
    }

    /// What the profile and its bases block. Rendering reports the names that are not known.
    pub fn blocks(&self) -> BTreeSet<Call> {
        let names = self.0.iter().flat_map(|(_, spec)| &spec.block);
        names.filter_map(|name| Call::parse(name).ok()).collect()
    }

    pub fn without_blocks(mut self) -> Self {
        for (_, spec) in &mut self.0 {
            spec.block.clear();
        }
        self
    }
}

fn typed(name: &str, spec: &Value) -> Result<SeccompProfileSpec, String> {
    match Spec::read(Kind::Seccomp, spec) {
        Ok(Spec::Seccomp(spec)) => Ok(spec),
        Ok(_) => Err(format!("profile {} is not for seccomp", Quoted(name))),
        Err(error) => Err(format!("profile {}: {error}", Quoted(name))),
    }
}
