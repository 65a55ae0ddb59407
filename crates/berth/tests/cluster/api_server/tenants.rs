//! What the admin of one namespace can do, on the chart as it is shipped.

use anyhow::Result;
use berth_testbed::{Cluster, Collection, LocalController, Options, objects::*, product, rules::*};
use serde_json::{Value, json};

use crate::support::{health::*, *};

const GROUP: &str = "security-profiles-operator.x-k8s.io";
const ON: &str = "tenants.enabled=true,tenants.ceiling=most,tenants.quota.profiles=3";
const OWN: &str = "web--in--shop";
const ROBOT: &str = "system:serviceaccount:default:robot";

fn allowing(name: &str, syscalls: &[&str]) -> Value {
    let rule = json!({"names": syscalls, "action": "SCMP_ACT_ALLOW"});
    let spec = json!({"defaultAction": "SCMP_ACT_ERRNO", "syscalls": [rule]});
    profile_with(name, &spec)
}

fn modest(name: &str) -> Value {
    allowing(name, &["read"])
}

fn under(path: &str) -> Value {
    json!({"seccompProfile": {"type": "Localhost", "localhostProfile": path}})
}

fn pod_under(name: &str, path: &str) -> Value {
    let mut pod = plain_pod(name);
    pod["spec"]["securityContext"] = under(path);
    pod
}

fn profiles_as(cluster: &Cluster, user: &str, version: &str) -> Result<Collection> {
    let url = format!("/apis/{GROUP}/{version}/seccompprofiles");
    Ok(Collection::new(cluster.client_of(user)?, &url))
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    assert_mentions(&result.unwrap_err().to_string(), &[words]);
}

async fn until_refused(profiles: &Collection, profile: &Value, words: &str) -> Result<()> {
    eventually(words, async || {
        let answer = profiles.dry_run(profile).await;
        Ok(answer.is_err_and(|error| error.to_string().contains(words)))
    })
    .await
}

async fn until_allowed(objects: &Collection, object: &Value) -> Result<()> {
    eventually("the right to create it", async || {
        objects.dry_run(object).await.map(|_| true)
    })
    .await
}

/// Ann is the admin of `shop`, and Eve may edit there. Pat and the robot had rights on profiles before there were tenants.
async fn add_people(cluster: &Cluster) -> Result<()> {
    // This API server has no controller manager, which would gather these rules.
    let roles = cluster.collection("/apis/rbac.authorization.k8s.io/v1/clusterroles");
    for role in ["view", "edit", "admin"] {
        let label = format!("rbac.authorization.k8s.io/aggregate-to-{role}=true");
        let parts = roles.select(&label).await?;
        let rules: Vec<&Value> = parts.iter().flat_map(|one| items(&one["rules"])).collect();
        roles.merge(role, &json!({"rules": rules})).await?;
    }
    let profiles = format!("--resource=seccompprofiles.{GROUP}");
    for command in [
        "rolebinding ann -n shop --clusterrole=admin --user=ann",
        "rolebinding eve -n shop --clusterrole=edit --user=eve",
        &format!("clusterrole pat --verb=create,update,delete,deletecollection {profiles}"),
        "clusterrolebinding pat --clusterrole=pat --user=pat",
        &format!("clusterrole robot --verb=create {profiles}"),
        &format!("clusterrolebinding robot --clusterrole=robot --user={ROBOT} --user=cal"),
    ] {
        let words: Vec<&str> = ["create"].into_iter().chain(command.split(' ')).collect();
        cluster.kubectl(&words).await?;
    }
    until_allowed(&profiles_as(cluster, ROBOT, "v1")?, &modest("any")).await
}

async fn an_admin_writes_only_the_own_namespaces_profiles(cluster: &Cluster) -> Result<()> {
    let ann = profiles_as(cluster, "ann", "v1")?;
    until_refused(&ann, &modest("web"), "NAME--in--NAMESPACE").await?;
    for name in [
        "web--in--shop.json",
        "web--in--bank--in--shop",
        "web--in--in--shop",
        "web---in--shop",
        &format!("{}--in--shop", "a".repeat(243)),
    ] {
        assert_refused(ann.create(&modest(name)).await, "NAME--in--NAMESPACE");
    }
    let mut generated = modest("");
    generated["metadata"] = json!({"generateName": OWN});
    assert_refused(ann.create(&generated).await, "only the admins of");
    let eve = profiles_as(cluster, "eve", "v1")?;
    assert_refused(eve.create(&modest(OWN)).await, "the namespace shop");

    let relabel = json!({"metadata": {"labels": {"team": "a"}}});
    for name in ["platform", "web--in--bank"] {
        cluster.profiles().create(&modest(name)).await?;
        for version in ["v1", "v1beta1"] {
            let ann = profiles_as(cluster, "ann", version)?;
            assert_refused(ann.merge(name, &relabel).await, "metadata.name");
            assert_refused(ann.delete(name).await, "metadata.name");
        }
    }
    assert_refused(ann.delete_all().await, "cannot deletecollection");

    ann.apply(&modest(OWN)).await?;
    ann.merge(OWN, &relabel).await?;
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": "bank", "uid": "1"});
    for (field, value) in [
        ("finalizers", json!(["example.com/stay"])),
        ("ownerReferences", json!([owner])),
        ("annotations", json!({"berth.operator/source": "oci://a"})),
        ("labels", json!({"spo.x-k8s.io/recording-id": "a"})),
    ] {
        let mut fresh = modest("new--in--shop");
        fresh["metadata"][field] = value.clone();
        assert_refused(ann.create(&fresh).await, field);
        let patch = json!({"metadata": {field: value}});
        assert_refused(ann.merge(OWN, &patch).await, field);
        // What others have set is no obstacle to an edit.
        cluster.profiles().merge(OWN, &patch).await?;
        ann.merge(OWN, &json!({"spec": {"flags": []}})).await?;
    }
    let let_go = json!({"metadata": {"finalizers": null}});
    assert_refused(ann.merge(OWN, &let_go).await, "finalizers");
    cluster.profiles().merge(OWN, &let_go).await?;
    let ready = json!({"status": "Installed"});
    assert_refused(ann.merge_status(OWN, &ready).await, "cannot patch");
    ann.delete(OWN).await
}

async fn others_keep_their_rights_and_gain_none(cluster: &Cluster) -> Result<()> {
    let robot = profiles_as(cluster, ROBOT, "v1")?;
    robot.create(&modest("robots")).await?;
    assert_refused(robot.delete("robots").await, "metadata.name");
    let pat = profiles_as(cluster, "pat", "v1")?;
    pat.create(&modest("pats")).await?;
    pat.delete_all().await
}

async fn no_other_namespace_can_name_it(cluster: &Cluster) -> Result<()> {
    let (shop, bank) = (cluster.pods("shop"), cluster.pods("bank"));
    let mut bystander = plain_pod("bystander");
    bystander["spec"]["initContainers"] = json!([helper("first")]);
    bank.create(&bystander).await?;
    bystander["metadata"]["name"] = "other".into();
    for path in [
        "operator/shop/web.json",
        "./operator//shop/./web.json/.",
        "operator/./shop/web.json/",
    ] {
        for place in ["/spec", "/spec/containers/0", "/spec/initContainers/0"] {
            let mut pod = bystander.clone();
            pod.pointer_mut(place).unwrap()["securityContext"] = under(path);
            assert_refused(bank.dry_run(&pod).await, "belongs to another namespace");
        }
        let mut container = helper("debug");
        container["securityContext"] = under(path);
        let refused = bank.debug("bystander", &container).await;
        assert_refused(refused, "belongs to another namespace");
    }
    for path in ["operator/web.json", "operator/bank/web.json", "a/b/c.json"] {
        bank.dry_run(&pod_under("fine", path)).await?;
    }
    let roundabout = pod_under("web", "./operator/shop/web.json");
    assert_refused(shop.dry_run(&roundabout).await, "operator/NAMESPACE/");

    cluster.enable_bindings("default").await?;
    let bindings = cluster.bindings("default");
    bindings.create(&binding("borrowed", OWN, "a")).await?;
    let message = until_binding_reason(cluster, "borrowed", "ForeignProfile").await?;
    assert_mentions(&message, &["belongs to the namespace shop"]);
    Ok(())
}

async fn the_ceiling_and_the_quota_hold(
    cluster: &Cluster,
    controller: &LocalController<'_>,
) -> Result<()> {
    let (ann, profiles) = (profiles_as(cluster, "ann", "v1")?, cluster.profiles());
    let (pods, file) = (cluster.pods("shop"), format!("seccomp.{OWN}"));
    ann.create(&allowing(OWN, &["read", "write"])).await?;
    assert_mentions(&fault(cluster, OWN).await?, &["tenants.ceiling", "most"]);
    until_metric(cluster, controller, "berth_tenant_ceiling_unusable", 1).await?;
    assert!(cluster.resolved().find(&file).await?.is_none());

    profiles
        .apply(&allowing("most", &["read", "write"]))
        .await?;
    cluster
        .resolved()
        .until(&file, "to exist", |_| true)
        .await?;
    let mut placed = pod_under("web", "operator/shop/web.json");
    placed["spec"]["nodeName"] = "anywhere".into();
    pods.create(&placed).await?;
    profiles.until(OWN, "to be held", is_held).await?;

    profiles.apply(&modest("most")).await?;
    let is_over = |one: &Value| message(one, "Ready").contains("new pods are refused");
    profiles.until(OWN, "to be over", is_over).await?;
    placed["metadata"]["name"] = "late".into();
    assert_refused(pods.dry_run(&placed).await, "starts no new pods");
    let series = r#"berth_namespace_profiles{verdict="OverCeiling"}"#;
    until_metric(cluster, controller, series, 1).await?;
    let (_, said) = berth_outcome(cluster, &["why", &format!("sp/{OWN}")]).await?;
    assert_mentions(&said, &["over the ceiling", "write"]);
    ann.apply(&modest(OWN)).await?;
    until_allowed(&pods, &placed).await?;

    ann.create(&modest("second--in--shop")).await?;
    ann.create(&modest("third--in--shop")).await?;
    until_refused(&ann, &modest("fourth--in--shop"), "may have 3 profiles").await?;
    profiles.create(&modest("first--in--bank")).await.map(drop)
}

async fn a_lost_guard_is_reported(
    cluster: &Cluster,
    controller: &LocalController<'_>,
) -> Result<()> {
    let series = "berth_tenant_guards_missing";
    until_metric(cluster, controller, series, 0).await?;
    let binding = "validatingadmissionpolicybinding/berth-tenant-pods";
    cluster.kubectl(&["delete", binding]).await?;
    until_metric(cluster, controller, series, 1).await?;
    eventually("doctor to say so", async || {
        let (_, said) = berth_outcome(cluster, &["doctor"]).await?;
        Ok(said.contains("pods can get at the profiles of other namespaces"))
    })
    .await
}

async fn the_example_is_accepted(cluster: &Cluster) -> Result<()> {
    cluster.pods("shop").force_delete("web").await?;
    let example = product::checkout().join("examples/tenant.yaml");
    let apply = ["--as=ann", "apply", "-f", &example.to_string_lossy()];
    cluster.kubectl(&apply).await?;
    let file = format!("seccomp.{OWN}");
    let has_its_base = |one: &Value| one["spec"].to_string().contains("execve");
    let resolved = cluster.resolved();
    resolved.until(&file, "to follow", has_its_base).await?;
    Ok(())
}

async fn an_own_profile_is_no_way_around_a_required_policy(cluster: &Cluster) -> Result<()> {
    let pods = Collection::new(cluster.client_of("ann")?, "/api/v1/namespaces/shop/pods");
    let with_own = pod_under("own", "operator/shop/strict.json");
    profiles_as(cluster, "ann", "v1")?
        .create(&modest("strict--in--shop"))
        .await?;
    pods.dry_run(&with_own).await?;

    cluster.install_profile(&modest("strict")).await?;
    let required = json!({"allPods": true, "mode": "Required"});
    cluster.install_policy(&policy("strict", &required)).await?;
    assert_refused(
        pods.dry_run(&with_own).await,
        "ProfilePolicy strict admits only",
    );
    Ok(())
}

#[test]
fn a_namespaces_admin_has_its_own_profiles_and_no_others() {
    let test = async |cluster: &Cluster| {
        let mut controller = LocalController::new(cluster, &binary(), &product::chart());
        controller.apply_chart(&[ON]).await?;
        cluster.create_namespace("shop").await?;
        cluster.create_namespace("bank").await?;
        add_people(cluster).await?;

        // No controller has run so far.
        an_admin_writes_only_the_own_namespaces_profiles(cluster).await?;
        others_keep_their_rights_and_gain_none(cluster).await?;

        controller.scale(1).await?;
        no_other_namespace_can_name_it(cluster).await?;
        the_ceiling_and_the_quota_hold(cluster, &controller).await?;
        a_lost_guard_is_reported(cluster, &controller).await?;
        controller.scale(0).await?;

        // With tenants off, RBAC alone decides again: Cal may only create.
        let (ann, new) = (profiles_as(cluster, "ann", "v1")?, modest("new--in--shop"));
        controller.apply_chart(&[]).await?;
        until_refused(&ann, &new, "cannot create").await?;
        until_allowed(&profiles_as(cluster, "cal", "v1")?, &modest("any")).await?;

        controller.apply_chart(&["tenants.enabled=true"]).await?;
        until_allowed(&ann, &new).await?;
        controller.scale(1).await?;
        the_example_is_accepted(cluster).await?;
        an_own_profile_is_no_way_around_a_required_policy(cluster).await?;
        controller.scale(0).await?;
        berth(cluster, &binary(), &["uninstall"]).await?;
        assert_refused(ann.dry_run(&modest("any")).await, "cannot create");
        Ok(())
    };
    berth_testbed::run(Options::api_server_only(), test).unwrap();
}
