//! The SGX device plugin.

mod epc;
mod plugin;

use std::{convert::Infallible, path::PathBuf};

use berth_api::names::{SGX_ENCLAVE, SGX_PROVISION};

use self::plugin::Plugin;

/// How the plugin is configured.
#[derive(Clone, Debug)]
pub struct SgxOptions {
    /// Where the agent sees the node's `/dev`.
    pub dev: PathBuf,
    /// Where it sees the kubelet's `device-plugins` folder.
    pub sockets: PathBuf,
    /// How many containers may have each device.
    pub limit: u32,
    /// The bytes of enclave memory, in place of what the processor says.
    pub epc_bytes: Option<u64>,
}

impl SgxOptions {
    fn plugins(&self) -> [Plugin; 2] {
        [
            (SGX_ENCLAVE, "sgx_enclave"),
            (SGX_PROVISION, "sgx_provision"),
        ]
        .map(|(resource, file)| Plugin {
            options: self.clone(),
            resource,
            file,
        })
    }

    /// The enclave memory, if the node has the device that gives access to it.
    pub(crate) fn epc(&self) -> Option<u64> {
        let [enclave, _] = self.plugins();
        enclave
            .is_healthy()
            .then(|| self.epc_bytes.unwrap_or_else(epc::bytes))
            .filter(|bytes| *bytes > 0)
    }

    pub(crate) async fn serve(&self) -> Infallible {
        let [enclave, provision] = self.plugins();
        tokio::select! {
            never = enclave.run() => never,
            never = provision.run() => never,
        }
    }
}
