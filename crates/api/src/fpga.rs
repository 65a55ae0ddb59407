//! The names by which pods ask for an FPGA, in the API group of Intel's device plugins.

use kube_derive::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Which function, on which kind of region.
#[derive(CustomResource, Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[kube(
    crates(kube_core = "::kube_core"),
    group = "fpga.intel.com",
    version = "v2",
    kind = "AcceleratorFunction",
    shortname = "af",
    namespaced,
    status = "MappingStatus",
    doc = "Lets the pods of its namespace ask for an FPGA function as fpga.intel.com/NAME."
)]
#[serde(rename_all = "camelCase")]
pub struct AcceleratorFunctionSpec {
    /// The function's id, in hex.
    #[schemars(pattern(r"^[0-9a-f]{8,40}$"))]
    pub afu_id: String,
    /// The id of the region's interface, in hex.
    #[schemars(pattern(r"^[0-9a-f]{8,32}$"))]
    pub interface_id: String,
    /// "af" for a function that is programmed already, or "region" to have the node program it.
    // As loose as Intel's own pattern, so that every stored object stays valid. Admission refuses other modes.
    #[schemars(pattern(r"^af|region$"))]
    pub mode: String,
}

/// Which kind of region.
#[derive(CustomResource, Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[kube(
    crates(kube_core = "::kube_core"),
    group = "fpga.intel.com",
    version = "v2",
    kind = "FpgaRegion",
    shortname = "fpga",
    namespaced,
    status = "MappingStatus",
    doc = "Lets the pods of its namespace ask for an FPGA region, to program it themselves, as fpga.intel.com/NAME."
)]
#[serde(rename_all = "camelCase")]
pub struct FpgaRegionSpec {
    /// The id of the region's interface, in hex.
    #[schemars(pattern(r"^[0-9a-f]{8,32}$"))]
    pub interface_id: String,
}

/// Always empty: a mapping acts as soon as it is stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MappingStatus {}
