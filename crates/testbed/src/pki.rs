//! A cluster's certificate authority, and the keys and kubeconfigs it hands out.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, PKCS_ECDSA_P256_SHA256,
};
use serde_json::json;

use crate::API_ADDRESS;

pub(crate) struct Pki {
    dir: PathBuf,
    authority: Issuer<'static, KeyPair>,
}

impl Pki {
    /// Writes `ca.crt` and `ca.key`, and the key pair for service account tokens as `tokens.key` and `tokens.pub`.
    pub(crate) fn create(dir: &Path) -> Result<Self> {
        fs::create_dir_all(dir)?;
        let key = new_key()?;
        fs::write(dir.join("ca.crt"), authority().self_signed(&key)?.pem())?;
        fs::write(dir.join("ca.key"), key.serialize_pem())?;

        let tokens = new_key()?;
        fs::write(dir.join("tokens.key"), tokens.serialize_pem())?;
        fs::write(dir.join("tokens.pub"), tokens.public_key_pem())?;
        Self::open(dir)
    }

    /// The authority that [`Self::create`] wrote to this folder.
    pub(crate) fn open(dir: &Path) -> Result<Self> {
        let key = KeyPair::from_pem(&fs::read_to_string(dir.join("ca.key"))?)?;
        Ok(Self {
            dir: dir.to_owned(),
            authority: Issuer::new(authority(), key),
        })
    }

    pub(crate) fn path(&self, file: &str) -> PathBuf {
        self.dir.join(file)
    }

    /// Writes `<name>.crt` and `<name>.key`, good both for a client and for a server at `hosts`.
    pub(crate) fn issue(&self, name: &str, user: &str, group: &str, hosts: &[&str]) -> Result<()> {
        let mut params =
            CertificateParams::new(hosts.iter().map(ToString::to_string).collect::<Vec<_>>())?;
        params.distinguished_name.push(DnType::CommonName, user);
        params
            .distinguished_name
            .push(DnType::OrganizationName, group);
        let key = new_key()?;
        fs::write(
            self.path(&format!("{name}.crt")),
            params.signed_by(&key, &self.authority)?.pem(),
        )?;
        fs::write(self.path(&format!("{name}.key")), key.serialize_pem())?;
        Ok(())
    }

    /// Issues a certificate and writes a kubeconfig that uses it.
    pub(crate) fn kubeconfig(
        &self,
        name: &str,
        user: &str,
        group: &str,
        hosts: &[&str],
    ) -> Result<PathBuf> {
        self.issue(name, user, group, hosts)?;
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "testbed",
            "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": name}}],
            "clusters": [{"name": "testbed", "cluster": {
                "server": format!("https://{API_ADDRESS}"),
                "certificate-authority": self.path("ca.crt"),
            }}],
            "users": [{"name": name, "user": {
                "client-certificate": self.path(&format!("{name}.crt")),
                "client-key": self.path(&format!("{name}.key")),
            }}],
        });
        let path = self.path(&format!("{name}.conf"));
        fs::write(&path, format!("{config:#}"))?;
        // Helm warns on every run about a kubeconfig that others can read.
        fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        Ok(path)
    }
}

fn authority() -> CertificateParams {
    let mut params = CertificateParams::default();
    params
        .distinguished_name
        .push(DnType::CommonName, "testbed");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

/// The API server verifies a client's certificate for every request, and Go has fast code for this curve alone.
fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?)
}
