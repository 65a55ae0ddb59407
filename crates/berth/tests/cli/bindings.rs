//! What `status`, `why` and `doctor` say of the containers that a binding does not confine.

use berth_testbed::{BUSYBOX, objects::security_context, rules::binding};
use serde_json::{Value, json};

use crate::{health::*, scene::*};

fn bound(image: &str) -> Value {
    let mut binding = binding("web", "web", image);
    binding["metadata"]["namespace"] = "shop".into();
    ready(binding)
}

#[test]
fn a_near_miss_is_told_by_each_command() {
    let with_image = |name: &str, image: &str, context: &Value| {
        let mut pod = pod_with(name, context);
        pod["spec"]["containers"][0]["image"] = image.into();
        pod
    };
    let exact = with_image("exact", "shop:1", &security_context("web"));
    let other = with_image("other", "shopping:1", &json!({}));
    let mut cluster = shop([bound("shop:1"), exact, other]);
    assert_says("doctor", &cluster, 0, "no problem");
    assert_says("why pod/shop/exact", &cluster, 0, "lacks nothing");

    cluster.push(with_image("near", "docker.io/library/shop:1", &json!({})));
    let named = "shop/near has docker.io/library/shop:1";
    assert_is_a_problem(&cluster, named);
    assert_says("why binding/shop/web", &cluster, 3, named);
    assert_says(
        "why pod/shop/near",
        &cluster,
        3,
        "ProfileBinding web, which is for exactly shop:1 and not for docker.io/library/shop:1",
    );
    assert_says("status -n other", &cluster, 0, "0 missed");
}

#[test]
fn a_container_that_gets_around_a_binding_is_told_by_each_command() {
    let mut privileged = security_context("web");
    privileged["privileged"] = true.into();
    for (image, context, state) in [
        (
            "*",
            seccomp("Unconfined"),
            "has Unconfined as its seccompProfile",
        ),
        (
            "*",
            seccomp("RuntimeDefault"),
            "has RuntimeDefault as its seccompProfile",
        ),
        ("*", privileged.clone(), "is privileged"),
        (BUSYBOX, privileged, "is privileged"),
    ] {
        let cluster = shop([bound(image), pod_with("loose", &context)]);
        let named = format!("It does not confine these containers: probe of shop/loose {state}.");
        assert_is_a_problem(&cluster, &named);
        assert_says("why binding/shop/web", &cluster, 3, &named);
        let told = format!("Container probe {state}, so ProfileBinding web does not confine it.");
        assert_says("why pod/shop/loose", &cluster, 3, &told);
    }
    let own = shop([bound("*"), pod_with("own", &security_context("other"))]);
    assert_says("doctor", &own, 0, "no problem");
}

#[test]
fn a_binding_that_matches_nothing_says_so_and_fails_no_command() {
    let cluster = shop([bound("absent:1"), pod_with("other", &json!({}))]);
    let note = "note: ProfileBinding shop/web: spec.image: the binding matches no container";
    for command in ["why binding/shop/web", "status", "doctor"] {
        assert_says(command, &cluster, 0, note);
    }
}

#[test]
fn without_the_pods_the_stored_warnings_are_shown() {
    let mut binding = bound("shop:1");
    binding["status"]["warnings"] = json!(["spec.image: shop/near has shop:2"]);
    assert_is_a_problem(&shop([binding]), "shop/near has shop:2");
}
