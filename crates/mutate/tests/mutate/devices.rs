use berth_api::names::{SGX_ENCLAVE, SGX_EPC, SGX_PROVISION};
use berth_mutate::{
    Draft, Rules,
    devices::{Devices, Mappings},
};
use serde_json::{Value, json};

use crate::{admit, assert_mentions};

const INTERFACE: &str = "69528db6eb31577a8c3668f9faa081f6";
const AFUS: [&str; 2] = [
    "d8424dc4a4a3c413f89e433683f9040b",
    "f7df405cbd7acf7222f144b0b93acd18",
];
const QUOTES: &str = "sgx.intel.com/quote-provider";

fn rules() -> Rules<'static> {
    let mut mappings = Mappings::default();
    let function =
        |afu: &str, mode: &str| json!({"interfaceId": INTERFACE, "afuId": afu, "mode": mode});
    for (name, spec) in [
        ("af0", function(AFUS[0], "af")),
        ("af0-again", function(AFUS[0], "af")),
        ("af1", function(AFUS[1], "af")),
        ("load0", function(AFUS[0], "region")),
        ("load1", function(AFUS[1], "region")),
        ("loose", function(AFUS[0], "afx")),
        ("odd", function("123456789", "af")),
        ("twice", function(AFUS[0], "af")),
    ] {
        mappings.add("AcceleratorFunction", name, &spec);
    }
    for name in ["blank", "twice"] {
        mappings.add(
            "FpgaRegion",
            name,
            &json!({"interfaceId": "0123456789abcdef"}),
        );
    }
    Rules {
        devices: Devices {
            sgx: true,
            fpga: true,
            provision_namespaces: None,
        },
        mappings,
        ..Rules::default()
    }
}

fn asking(name: &str, amounts: &Value) -> Value {
    json!({"name": name, "resources": {"limits": amounts, "requests": amounts}})
}

fn sgx_pod(names: &[&str], provider: &str) -> Value {
    let containers: Vec<Value> = names
        .iter()
        .map(|name| asking(name, &json!({SGX_EPC: "1Mi"})))
        .collect();
    json!({"metadata": {"annotations": {QUOTES: provider}}, "spec": {"containers": containers}})
}

fn fpga_pod(amounts: &[(&str, u32)]) -> Value {
    let amounts: Value = amounts
        .iter()
        .map(|(name, count)| (format!("fpga.intel.com/{name}"), count.to_string()))
        .collect();
    json!({"spec": {"containers": [asking("app", &amounts)]}})
}

fn shaped(pod: &Value) -> Value {
    let (shaped, _) = admit(&rules(), pod).unwrap();
    assert_eq!(rules().devices.missed(&Draft::new(shaped.clone())), None);
    shaped
}

#[test]
fn each_quote_provider_gives_its_own_result() {
    let (memory, host) = (
        json!({"medium": "Memory"}),
        json!({"path": "/var/run/aesmd", "type": "DirectoryOrCreate"}),
    );
    for (names, provider, sum, volume) in [
        (&["test"][..], "", "1Mi", None),
        (&["test"], "nobody", "1Mi", None),
        (&["test"], "test", "1Mi", None),
        (
            &["test", "aesmd"],
            "aesmd",
            "2Mi",
            Some(("emptyDir", &memory)),
        ),
        (&["aesmd"], "aesmd", "1Mi", Some(("hostPath", &host))),
        (&["a", "b", "c"], "aesmd", "3Mi", Some(("hostPath", &host))),
    ] {
        let mut expected = sgx_pod(names, provider);
        assert_eq!(
            rules()
                .devices
                .missed(&Draft::new(expected.clone()))
                .as_deref(),
            Some(SGX_EPC)
        );
        expected["metadata"]["annotations"][SGX_EPC] = sum.into();
        for (container, name) in expected["spec"]["containers"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .zip(names)
        {
            let mut amounts = json!({SGX_EPC: "1Mi", SGX_ENCLAVE: "1"});
            if *name == provider {
                amounts[SGX_PROVISION] = "1".into();
            }
            *container = asking(name, &amounts);
            if volume.is_some() {
                container["env"] = json!([{"name": "SGX_AESM_ADDR", "value": "1"}]);
                container["volumeMounts"] =
                    json!([{"name": "aesmd-socket", "mountPath": "/var/run/aesmd"}]);
            }
        }
        if let Some((kind, source)) = volume {
            expected["spec"]["volumes"] = json!([{"name": "aesmd-socket", kind: source}]);
        }
        assert_eq!(shaped(&sgx_pod(names, provider)), expected);
    }
}

#[test]
fn what_an_sgx_pod_brings_is_kept_and_init_containers_count() {
    let plain = json!({"metadata": {"annotations": {QUOTES: "aesmd"}}, "spec": {"containers": [asking("aesmd", &json!({SGX_ENCLAVE: "3"}))]}});
    assert_eq!(shaped(&plain), plain);

    let mut pod = sgx_pod(&["app"], "aesmd");
    pod["spec"]["volumes"] = json!([{"name": "aesmd-socket", "emptyDir": {}}]);
    pod["spec"]["containers"][0]["volumeMounts"] =
        json!([{"name": "own", "mountPath": "/var/run/aesmd"}]);
    pod["spec"]["containers"][0]["resources"]["requests"][SGX_EPC] = "1048576".into();
    pod["spec"]["initContainers"] =
        json!([{"name": "init", "resources": {"limits": {SGX_EPC: "512Ki", SGX_ENCLAVE: "5"}}}]);
    let result = shaped(&pod);
    assert_eq!(result["spec"]["volumes"], pod["spec"]["volumes"]);
    assert_eq!(
        result["spec"]["containers"][0]["volumeMounts"],
        pod["spec"]["containers"][0]["volumeMounts"]
    );
    assert_eq!(
        result["spec"]["initContainers"][0]["resources"]["limits"][SGX_ENCLAVE],
        "1"
    );
    assert_eq!(result["metadata"]["annotations"][SGX_EPC], "1536Ki");

    let none = shaped(&json!({"spec": {"containers": [asking("app", &json!({SGX_EPC: "0"}))]}}));
    assert_eq!(
        none,
        json!({"spec": {"containers": [asking("app", &json!({SGX_EPC: "0", SGX_ENCLAVE: "1"}))]}})
    );
}

#[test]
fn the_provisioning_device_can_be_kept_to_some_namespaces() {
    let direct = json!({"spec": {"containers": [asking("app", &json!({SGX_PROVISION: "1"}))]}});
    let mut rules = rules();
    rules.devices.provision_namespaces = Some(["quotes".into()].into());
    assert!(admit(&rules, &sgx_pod(&["app"], "aesmd")).is_ok());
    for pod in [sgx_pod(&["app"], "app"), direct] {
        rules.namespace = [("kubernetes.io/metadata.name".into(), "shop".into())].into();
        assert_mentions(
            &admit(&rules, &pod).unwrap_err(),
            &["\"app\"", SGX_PROVISION, "shop", "provisionNamespaces"],
        );
        rules.namespace = [("kubernetes.io/metadata.name".into(), "quotes".into())].into();
        assert!(admit(&rules, &pod).is_ok());
    }
}

#[test]
fn fpga_names_become_the_resources_that_nodes_offer() {
    let functions = [
        ("af-695.d84.aVKNtusxV3qMNmj5-qCB9thCTcSko8QT-J5DNoP5BAs", 3),
        ("af-695.f7d.aVKNtusxV3qMNmj5-qCB9vffQFy9es9yIvFEsLk6zRg", 1),
    ];
    assert_eq!(
        shaped(&fpga_pod(&[("af0", 1), ("af0-again", 2), ("af1", 1)])),
        fpga_pod(&functions)
    );
    assert_eq!(
        shaped(&fpga_pod(&[("blank", 2)])),
        fpga_pod(&[("region-0123456789abcdef", 2)])
    );
    let as_init =
        |mut pod: Value| json!({"spec": {"initContainers": pod["spec"]["containers"].take()}});
    assert_eq!(
        shaped(&as_init(fpga_pod(&[("af1", 1)]))),
        as_init(fpga_pod(&functions[1..]))
    );

    let mixed = fpga_pod(&[functions[0], ("af1", 1)]);
    let (result, warnings) = admit(&rules(), &mixed).unwrap();
    assert_eq!(result, mixed);
    assert_mentions(&warnings.concat(), &["fpga.intel.com/af1"]);
}

#[test]
fn only_variables_that_agree_with_a_mapping_program_a_region() {
    let own = [
        json!({"name": "Z", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}),
        json!({"name": "A", "value": "\"\n\\"}),
    ];
    let forged = json!({"name": "FPGA_AFU_1", "value": "ffffffff"});
    let env_after = |amounts: &[(&str, u32)]| {
        let mut pod = fpga_pod(amounts);
        pod["spec"]["containers"][0]["env"] = json!([own[0], forged, own[1]]);
        shaped(&pod)["spec"]["containers"][0]["env"].take()
    };
    let unit = |(n, afu)| {
        [
            json!({"name": format!("FPGA_REGION_{n}"), "value": INTERFACE}),
            json!({"name": format!("FPGA_AFU_{n}"), "value": afu}),
        ]
    };
    let programs = [(1, AFUS[0]), (2, AFUS[0]), (3, AFUS[1])]
        .into_iter()
        .flat_map(unit);
    assert_eq!(
        env_after(&[("load0", 2), ("load1", 1)]),
        own.iter().cloned().chain(programs).collect::<Value>()
    );
    assert_eq!(
        env_after(&[(&format!("region-{INTERFACE}"), 1)]),
        json!(own)
    );
    for amounts in [&[][..], &[("af0", 1)], &[("blank", 1)]] {
        assert_eq!(env_after(amounts), json!([own[0], forged, own[1]]));
    }
}

#[test]
fn a_bad_request_names_the_container_the_resource_and_the_fix() {
    let with = |resources: Value| json!({"spec": {"containers": [{"name": "app", "resources": resources}]}});
    let mut two_containers = fpga_pod(&[("af0", 1)]);
    two_containers["spec"]["initContainers"] =
        json!([asking("init", &json!({"fpga.intel.com/blank": "1"}))]);
    for (pod, parts) in [
        (
            with(json!({"limits": {SGX_EPC: "2Mi"}, "requests": {SGX_EPC: "1Mi"}})),
            [SGX_EPC, "make them equal"],
        ),
        (
            with(json!({"requests": {SGX_EPC: "1Mi"}})),
            [SGX_EPC, "set the limit"],
        ),
        (
            with(json!({"limits": {SGX_EPC: "500m"}})),
            [SGX_EPC, "whole"],
        ),
        (
            with(json!({"limits": {"fpga.intel.com/af0": 0.5}})),
            ["fpga.intel.com/af0", "whole"],
        ),
        (
            fpga_pod(&[("nothing", 1)]),
            ["fpga.intel.com/nothing", "create one"],
        ),
        (
            fpga_pod(&[("af0", 1), ("load0", 1)]),
            ["fpga.intel.com/load0", "one mode"],
        ),
        (two_containers, ["\"init\"", "one mode"]),
        (
            fpga_pod(&[("loose", 1)]),
            ["AcceleratorFunction loose", "afx"],
        ),
        (
            fpga_pod(&[("odd", 1)]),
            ["AcceleratorFunction odd", "odd number"],
        ),
        (fpga_pod(&[("twice", 1)]), ["twice", "rename"]),
        (fpga_pod(&[("load0", 1 << 30)]), ["load0", "1024"]),
    ] {
        assert_mentions(
            &admit(&rules(), &pod).unwrap_err(),
            &[&["container \"app\""], &parts[..]].concat(),
        );
    }
}
