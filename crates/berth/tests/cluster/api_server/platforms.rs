//! The chart and the controller, under stand-ins for what platforms do.

use std::fs;

use anyhow::Result;
use berth_api::names;
use berth_testbed::{
    Cluster, Collection, Fleet, LocalController, Options, objects::*, platforms::ENFORCE_OWNERS,
    product, rules::*,
};
use serde_json::{Value, json};

use crate::support::{health::*, *};

const ONE_REPLICA: &str = "controller.replicas=1";
const ENFORCERS_KEY: &str = "kubernetes.azure.com/managedby";

fn on_api_server_with(
    flag: String,
    test: impl AsyncFnOnce(&Cluster, &mut LocalController) -> Result<()> + Send,
) {
    let options = Options {
        apiserver_flags: vec![flag],
        ..Options::api_server_only()
    };
    let body = async move |cluster: &Cluster| {
        let mut controller = LocalController::new(cluster, &binary(), &product::chart());
        test(cluster, &mut controller).await
    };
    berth_testbed::run(options, body).unwrap();
}

fn mutating(cluster: &Cluster) -> Collection {
    cluster.collection("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations")
}

/// The selectors of a configuration's entries for pods, as text. No selector has a say about nodes.
fn selectors(configuration: &Value) -> String {
    let entries = items(&configuration["webhooks"]).iter();
    entries
        .filter(|entry| entry["name"] != "taint.berth.operator")
        .map(|entry| entry["namespaceSelector"].to_string())
        .collect()
}

async fn builtin_selectors(cluster: &Cluster) -> Result<String> {
    Ok(selectors(
        &mutating(cluster).get(names::WEBHOOK_CONFIGURATION).await?,
    ))
}

async fn narrow_bindings(cluster: &Cluster, manager: &str) -> Result<()> {
    let tests = json!([
        {"key": names::BINDING_LABEL, "operator": "Exists"},
        {"key": format!("example.com/{manager}"), "operator": "DoesNotExist"},
    ]);
    let entry =
        json!({"name": "binding.berth.operator", "namespaceSelector": {"matchExpressions": tests}});
    let (manager, patch) = (
        format!("--field-manager={manager}"),
        json!({"webhooks": [entry]}).to_string(),
    );
    let kind = "mutatingwebhookconfiguration";
    let command = [
        "patch",
        kind,
        names::WEBHOOK_CONFIGURATION,
        &manager,
        "-p",
        &patch,
    ];
    cluster.kubectl(&command).await.map(drop)
}

async fn upgrade(cluster: &Cluster, flags: &[&str]) -> Result<()> {
    let chart = product::chart().display().to_string();
    let command = [
        "upgrade",
        "berth",
        &chart,
        "-n",
        "berth",
        "--reuse-values",
        "--no-hooks",
    ];
    cluster.helm(&[&command, flags].concat()).await.map(drop)
}

#[test]
fn a_platforms_edit_of_the_webhooks_stops_no_upgrade_and_starts_no_fight() {
    on_api_server(&[ONE_REPLICA], async |cluster, _| {
        narrow_bindings(cluster, "platform").await?;
        upgrade(cluster, &[]).await?;
        assert_mentions(
            &builtin_selectors(cluster).await?,
            &["example.com/platform"],
        );
        cluster
            .label_namespace("default", "example.com/platform", "true")
            .await?;
        let left_out = "Namespaces default: Someone has added a test of example.com/platform";
        until_says(cluster, "doctor", 3, &[left_out]).await?;

        // A person's edit is no platform's, and Helm can undo it.
        narrow_bindings(cluster, "kubectl-edit").await?;
        upgrade(cluster, &["--force-conflicts"]).await?;
        assert!(!builtin_selectors(cluster).await?.contains("example.com"));

        // The enforcer comes to this one last, so it has passed over Berth's by then.
        cluster.install_sidecar(&sidecar("first")).await?;
        cluster.start_aks_enforcer();
        cluster.add_injector("zzz-other", |_| json!([])).await?;
        let is_edited = |one: &Value| selectors(one).contains(ENFORCERS_KEY);
        mutating(cluster)
            .until("zzz-other", "to be edited", is_edited)
            .await?;
        for name in names::WEBHOOK_CONFIGURATIONS {
            assert!(!is_edited(&mutating(cluster).get(name).await?), "{name}");
        }

        let enforcer_off = r"--set-string=webhooks.annotations.admissions\.enforcer/disabled";
        upgrade(cluster, &[&format!("{enforcer_off}=false")]).await?;
        cluster.install_sidecar(&sidecar("second")).await?;
        let all_pods = json!({"allPods": true, "runtimeDefault": true});
        cluster.policies().create(&policy("all", &all_pods)).await?;
        let says_so = |policy: &Value| message(policy, "Ready").contains("has been narrowed");
        cluster
            .policies()
            .until("all", "to be narrowed", says_so)
            .await?;
        for name in names::WEBHOOK_CONFIGURATIONS {
            mutating(cluster)
                .until(name, "to be edited", is_edited)
                .await?;
        }
        // A controller that wrote its entries again would never come to rest.
        cluster.settled_writes().await?;

        // This is also the upgrade from a chart that had no such annotation.
        upgrade(cluster, &[&format!("{enforcer_off}=true")]).await?;
        upgrade(
            cluster,
            &[
                "--force-conflicts",
                "--set=webhooks.keepPlatformEdits=false",
            ],
        )
        .await?;
        assert!(!builtin_selectors(cluster).await?.contains(ENFORCERS_KEY));
        Ok(())
    });
}

fn pods_as(cluster: &Cluster, account: &str, namespace: &str) -> Result<Collection> {
    let client = cluster.client_of(&format!("system:serviceaccount:{account}"))?;
    Ok(Collection::new(
        client,
        &format!("/api/v1/namespaces/{namespace}/pods"),
    ))
}

/// What becomes of a pod of the controller and of one of the agent, when Kubernetes' own controllers create them.
async fn try_own_pods(cluster: &Cluster) -> Result<[Result<Value>; 2]> {
    let attempt = async |kind: &str, name: &str, creator: &str| {
        let workload = cluster.workloads(kind, "berth").get(name).await?;
        let mut pod = workload["spec"]["template"].clone();
        pod["metadata"]["name"] = name.into();
        let pods = pods_as(cluster, &format!("kube-system:{creator}"), "berth")?;
        anyhow::Ok(pods.dry_run(&pod).await)
    };
    Ok([
        attempt("Deployment", names::CONTROLLER, "replicaset-controller").await?,
        attempt("DaemonSet", names::AGENT, "daemon-set-controller").await?,
    ])
}

async fn until_own_pods_are_admitted(cluster: &Cluster) -> Result<()> {
    eventually("Berth's pods to be admitted", async || {
        for outcome in try_own_pods(cluster).await? {
            outcome?;
        }
        Ok(true)
    })
    .await
}

fn scc_of(pod: &Value) -> &Value {
    &pod["metadata"]["annotations"]["openshift.io/scc"]
}

/// Only the SCC of `openshift.workloads` lets a tenant name the profile `web`, or have its SELinux type.
async fn workloads_use_their_profiles(cluster: &Cluster) -> Result<()> {
    let tenant = cluster.tenant_pods("default").await?;
    assert_eq!(
        scc_of(&tenant.dry_run(&plain_pod("plain")).await?),
        "restricted-v2"
    );
    assert_eq!(
        scc_of(&tenant.create(&pod("web", "web")).await?),
        "zz-berth-for-web"
    );
    let refusal = tenant.dry_run(&pod("other", "other")).await.unwrap_err();
    assert_mentions(
        &refusal.to_string(),
        &["other.json is not an allowed seccomp profile"],
    );

    let mut typed = plain_pod("typed");
    typed["metadata"]["annotations"] = json!({"openshift.io/required-scc": "zz-berth-for-logs"});
    let typed = tenant.dry_run(&typed).await?;
    assert_eq!(
        typed["spec"]["securityContext"]["seLinuxOptions"]["type"],
        "logs.process"
    );

    cluster.enable_bindings("default").await?;
    let pods = cluster.own_pods();
    let mut pinned = pod("pinned", "other");
    pinned["metadata"]["annotations"] = json!({"openshift.io/required-scc": "privileged"});
    for by_admin in [pod("by-admin", "other"), pinned] {
        let stored = pods.create(&by_admin).await?;
        assert!(is_gated(&stored) && scc_of(&stored) == "privileged");
    }
    for name in ["web", "other", "unlisted"] {
        cluster
            .profiles()
            .create(&profile(name, Version::First))
            .await?;
    }
    for name in ["web", "by-admin", "pinned"] {
        pods.until(name, "to lose its gate", |pod| !is_gated(pod))
            .await?;
    }
    Ok(())
}

async fn doctor_knows_which_bindings_act(cluster: &Cluster) -> Result<()> {
    for (name, profile, image) in [
        ("any", "web", "*"),
        ("one", "web", "shop:1"),
        ("lost", "unlisted", "shop:2"),
    ] {
        cluster
            .install_binding("default", &binding(name, profile, image))
            .await?;
    }
    let tenant = pods_as(cluster, "default:default", "default")?;
    let with_image = async |image: &str| {
        let mut pod = plain_pod("bound");
        pod["spec"]["containers"][0]["image"] = image.into();
        anyhow::Ok(tenant.dry_run(&pod).await?["spec"].to_string())
    };
    assert!(with_image("shop:1").await?.contains("operator/web.json"));
    assert!(!with_image("bank:1").await?.contains("operator/web.json"));
    assert!(with_image("shop:2").await.is_err());

    let any = "ProfileBinding default/any: A binding of * only fills a gap";
    let lost = "ProfileBinding default/lost: No SCC lists operator/unlisted.json";
    until_says(cluster, "doctor", 3, &[any, lost]).await?;
    let (_, text) = berth_outcome(cluster, &["doctor"]).await?;
    assert!(
        !text.contains("without its SCCs") && !text.contains("No SCC lists operator/web"),
        "{text}"
    );

    let grant = [
        "create",
        "rolebinding",
        "reader",
        "--clusterrole=berth-view",
        "--user=reader",
    ];
    cluster.kubectl(&grant).await?;
    let mut config: Value = serde_json::from_slice(&fs::read(cluster.kubeconfig())?)?;
    config["users"][0]["user"]["as"] = "reader".into();
    fs::write(cluster.dir().join("reader.conf"), config.to_string())?;
    let told = ["This is OpenShift", any, "You lack the rights to see SCCs"];
    until_says(cluster, "doctor --kubeconfig=reader.conf", 3, &told).await
}

/// Berth gives owners to four kinds. Those of histories and node statuses never change, and those of the others do.
async fn owners_are_written(cluster: &Cluster) -> Result<()> {
    let owners = |object: &Value| items(&object["metadata"]["ownerReferences"]).len();
    let secrets =
        |namespace: &str| cluster.collection(&format!("/api/v1/namespaces/{namespace}/secrets"));
    let secret = json!({"metadata": {"name": "pull"}, "type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": "{}"}});
    secrets("berth").create(&secret).await?;
    for (before, name) in ["first", "second"].into_iter().enumerate() {
        let mut rule = sidecar(name);
        rule["spec"]["imagePullSecrets"] = json!([{"name": "pull"}]);
        rule["spec"]["supplyPullSecrets"] = true.into();
        cluster.install_sidecar(&rule).await?;
        let has_it = |copy: &Value| owners(copy) == before + 1;
        secrets("default")
            .until("pull", "to get an owner", has_it)
            .await?;
    }

    let client = cluster.client_of("system:serviceaccount:berth:berth-controller")?;
    let deletion = Collection::new(client, "/api/v1/namespaces/default/secrets")
        .delete("pull")
        .await;
    assert_mentions(
        &deletion.unwrap_err().to_string(),
        &["berth-controller-objects"],
    );

    let fleet = Fleet::new(cluster)?;
    fleet.join(1..2).await?;
    cluster
        .reports()
        .until("sim1", "to have an owner", |report| owners(report) == 1)
        .await?;
    for kind in [
        "berth.operator/v1/profilehistories",
        "security-profiles-operator.x-k8s.io/v1/securityprofilenodestatuses",
    ] {
        eventually(kind, async || {
            let all = cluster.collection(&format!("/apis/{kind}")).list().await?;
            Ok(all.iter().any(|one| owners(one) == 1))
        })
        .await?;
    }
    fleet.leave(1..2).await?;
    let uid = fleet.register(1).await?["metadata"]["uid"].take();
    fleet.start_agent(1)?;
    let is_current = |report: &Value| report["spec"]["nodeUid"] == uid;
    cluster
        .reports()
        .until("sim1", "to be of the new node", is_current)
        .await
        .map(drop)
}

/// The controller's update has the pod judged again, which can change the SCC in its annotations.
async fn a_sidecar_is_updated_in_place(cluster: &Cluster) -> Result<()> {
    let mut rule = sidecar("updated");
    rule["spec"]["update"] = json!({"strategy": "InPlace"});
    cluster.install_sidecar(&rule).await?;
    let tenant = pods_as(cluster, "default:default", "default")?;
    tenant
        .create(&labelled(plain_pod("updated"), "updated"))
        .await?;
    let earlier = json!({"metadata": {"annotations": {"openshift.io/scc": "since-deleted"}}});
    cluster.own_pods().merge("updated", &earlier).await?;
    rule["spec"]["containers"][0]["image"] = "localhost/next".into();
    cluster.sidecars().apply(&rule).await?;
    let has_it = |pod: &Value| pod["spec"]["initContainers"][0]["image"] == "localhost/next";
    let after = cluster
        .own_pods()
        .until("updated", "to get the image", has_it)
        .await?;
    assert_eq!(scc_of(&after), "restricted-v2");
    Ok(())
}

#[test]
fn openshift_refuses_the_default_values_and_takes_its_own() {
    on_api_server_with(ENFORCE_OWNERS.into(), async |cluster, controller| {
        controller.apply_chart(&[]).await?;
        cluster.start_scc_admission().await?;
        let [of_controller, of_agent] = try_own_pods(cluster).await?;
        assert_mentions(
            &of_controller.unwrap_err().to_string(),
            &["runAsUser 65532 is outside"],
        );
        assert_mentions(
            &of_agent.unwrap_err().to_string(),
            &["hostPath volumes are not allowed"],
        );
        let (_, text) = berth_outcome(cluster, &["doctor"]).await?;
        assert_mentions(
            &text,
            &["installed without its SCCs", "platforms/openshift.yaml"],
        );

        let workloads = json!({
            "web": {"serviceAccounts": ["default/default"], "seccompProfiles": ["operator/web.json"]},
            "logs": {"serviceAccounts": ["default/*"], "selinuxType": "logs.process"},
        });
        let workloads = format!("--set-json=openshift.workloads={workloads}");
        // The agent asks for capabilities with the first, and is privileged with the second.
        for features in [
            "recording.enabled=true",
            "selinux.enabled=true,supplyPullSecrets=true,nodeStatusMirror=true,sidecars.inPlace=true",
        ] {
            let flags = ["--no-hooks", &workloads, "--set", features];
            cluster.install_on("openshift", &flags).await?;
            until_own_pods_are_admitted(cluster).await?;
        }
        controller.scale(1).await?;
        let mut canary = berth_mutate::canary::plain();
        canary["spec"]["securityContext"]["seccompProfile"] =
            security_context("canary.berth.invalid")["seccompProfile"].take();
        let by_anyone = pods_as(cluster, "kube-system:job-controller", "berth")?;
        assert!(is_gated(&by_anyone.dry_run(&canary).await?));

        workloads_use_their_profiles(cluster).await?;
        doctor_knows_which_bindings_act(cluster).await?;
        a_sidecar_is_updated_in_place(cluster).await?;
        owners_are_written(cluster).await
    });
}

/// An admission configuration that limits the critical priority classes, as GKE's does.
fn limit_critical_classes() -> tempfile::NamedTempFile {
    let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": ["system-node-critical", "system-cluster-critical"]});
    let version = "apiserver.config.k8s.io/v1";
    let limits = json!({"apiVersion": version, "kind": "ResourceQuotaConfiguration", "limitedResources": [{"resource": "pods", "matchScopes": [scope]}]});
    let plugins = json!([{"name": "ResourceQuota", "configuration": limits}]);
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = json!({"apiVersion": version, "kind": "AdmissionConfiguration", "plugins": plugins});
    fs::write(&file, text.to_string()).unwrap();
    file
}

#[test]
fn an_install_that_cannot_work_is_refused_at_once_and_gke_takes_its_values() {
    let limits = limit_critical_classes();
    let flag = format!(
        "--admission-control-config-file={}",
        limits.path().display()
    );
    on_api_server_with(flag, async |cluster, controller| {
        let refusal = async || {
            let outcome = controller.apply_chart(&[]).await;
            format!("{:#}", outcome.expect_err("the chart was installed"))
        };
        let only_node = async |name: &str, labels: Value| {
            cluster.nodes().delete_all().await?;
            cluster
                .nodes()
                .create(&json!({"metadata": {"name": name, "labels": labels}}))
                .await
        };
        let pool = json!({"cloud.google.com/gke-nodepool": "one"});
        only_node("gk3-one", pool.clone()).await?;
        assert_mentions(&refusal().await, &["GKE Autopilot", "preflight=false"]);

        only_node(
            "fargate-one",
            json!({"eks.amazonaws.com/compute-type": "fargate"}),
        )
        .await?;
        let level = |level: &str| json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": level}}});
        cluster
            .namespaces()
            .merge("berth", &level("baseline"))
            .await?;
        let quotas = cluster.collection("/api/v1/namespaces/berth/resourcequotas");
        let hard = json!({"limits.cpu": "1", "requests.cpu": "1"});
        quotas
            .create(&json!({"metadata": {"name": "team"}, "spec": {"hard": hard}}))
            .await?;
        let text = refusal().await;
        assert_mentions(
            &text,
            &[
                "Every node is on Fargate",
                "level baseline",
                "Set agent.resources.limits.cpu",
            ],
        );
        assert!(!text.contains("requests.cpu"), "{text}");
        cluster
            .namespaces()
            .merge("berth", &level("privileged"))
            .await?;
        quotas.delete("team").await?;

        only_node("gke-one", pool).await?;
        assert_mentions(&refusal().await, &["platforms/gke.yaml"]);
        controller.apply_chart(&["preflight=false"]).await?;
        for outcome in try_own_pods(cluster).await? {
            assert_mentions(&outcome.unwrap_err().to_string(), &["insufficient quota"]);
        }
        let (quota, port) = (
            "No ResourceQuota names system-cluster-critical or",
            "on port 9443",
        );
        until_says(cluster, "doctor", 3, &["This is GKE", quota, port]).await?;

        cluster.install_on("gke", &["--no-hooks"]).await?;
        // The controller manager would write this.
        let hard = quotas.get("berth-priority").await?["spec"]["hard"].take();
        let status = json!({"hard": hard, "used": {"pods": "0"}});
        quotas.merge_status("berth-priority", &status).await?;
        until_own_pods_are_admitted(cluster).await?;
        let (_, text) = berth_outcome(cluster, &["doctor"]).await?;
        assert!(
            !text.contains("ResourceQuota") && !text.contains("on port"),
            "{text}"
        );
        Ok(())
    });
}
