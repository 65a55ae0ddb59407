//! A container that asks for enclave memory also needs the enclave device, and perhaps a way to get quotes.

use std::collections::BTreeSet;

use berth_api::names::{SGX_ENCLAVE, SGX_EPC, SGX_PROVISION, SGX_RESOURCES};
use serde_json::{Value, json};

use super::{counts, grant};
use crate::{Draft, Quantity, Refusal, draft::LISTS, items, text};

const QUOTE_PROVIDER: &str = "sgx.intel.com/quote-provider";
const AESMD: &str = "aesmd";
const SOCKET_VOLUME: &str = "aesmd-socket";
const SOCKET_FOLDER: &str = "/var/run/aesmd";

pub(super) fn apply(
    draft: &mut Draft,
    namespace: &str,
    may_provision: Option<&BTreeSet<String>>,
) -> Result<(), Refusal> {
    let provider = draft
        .annotation(QUOTE_PROVIDER)
        .unwrap_or_default()
        .to_owned();
    let (mut users, mut total) = (Vec::new(), 0_u64);
    for slot in draft.slots(&LISTS) {
        let counts = counts(draft, &slot, SGX_RESOURCES)?;
        let quotes = counts.contains_key(SGX_EPC) && !provider.is_empty() && slot.name == provider;
        // The resources for Intel's attestation services carry the device too.
        let asks = counts
            .iter()
            .any(|(name, count)| *count > 0 && name != SGX_EPC && name != SGX_ENCLAVE);
        if (quotes || asks) && may_provision.is_some_and(|allowed| !allowed.contains(namespace)) {
            return Err(format!(
                "container {:?}, resource {SGX_PROVISION}: the namespace {namespace} may not have the provisioning \
                 device; get quotes from aesmd, or have it added to the chart value devices.sgx.provisionNamespaces",
                slot.name
            ));
        }
        let Some(epc) = counts.get(SGX_EPC) else {
            continue;
        };
        total = total.saturating_add(*epc);
        grant(draft, &slot, SGX_ENCLAVE, 1);
        if quotes {
            grant(draft, &slot, SGX_PROVISION, 1);
        }
        users.push(slot);
    }
    if provider == AESMD && !users.is_empty() {
        for slot in &users {
            let mount = json!({"name": SOCKET_VOLUME, "mountPath": SOCKET_FOLDER});
            add_unless_present(draft, &slot.path(&["volumeMounts"]), "mountPath", mount);
            add_unless_present(
                draft,
                &slot.path(&["env"]),
                "name",
                json!({"name": "SGX_AESM_ADDR", "value": "1"}),
            );
        }
        let volume = if users.len() > 1 && users.iter().any(|slot| slot.name == AESMD) {
            json!({"name": SOCKET_VOLUME, "emptyDir": {"medium": "Memory"}})
        } else {
            json!({"name": SOCKET_VOLUME, "hostPath": {"path": SOCKET_FOLDER, "type": "DirectoryOrCreate"}})
        };
        add_unless_present(draft, &["spec", "volumes"], "name", volume);
    }
    // Runtimes that use virtual machines size their enclave memory by this.
    if total > 0 {
        draft.annotate(SGX_EPC, &Quantity::bytes(total));
    }
    Ok(())
}

fn add_unless_present(draft: &mut Draft, list: &[&str], key: &str, item: Value) {
    if !items(draft.editor.get(list))
        .iter()
        .any(|other| text(&other[key]).trim_end_matches('/') == item[key])
    {
        draft.editor.push(list, item);
    }
}
