//! `berth migrate`. Each step looks at the cluster to see whether it is done, so an interrupted run is finished by the next.

mod forecast;
mod store;

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, ensure};
use berth_api::{names, spo};
use berth_mutate::{items, text};
use serde_json::{Value, json};

use self::store::Store;
use crate::{args, output};

const OPERATOR: &str = "security-profiles-operator";
const WEBHOOKS: [(&str, &str); 2] = [
    (
        "ValidatingWebhookConfiguration",
        "spo-validating-webhook-configuration",
    ),
    (
        "MutatingWebhookConfiguration",
        "spo-mutating-webhook-configuration",
    ),
];
const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const STEPS: &str = "Steps:
  1. Save the CRDs, their objects, and the operator's workloads and webhooks.
  2. Stop the operator and its DaemonSet. The files on the nodes stay.
  3. Give the CRDs Berth's schemas, with no conversion webhook, and rewrite old fields.
  4. You install Berth. Its agents take over the files.
  5. Remove the operator's webhooks, finalizers and node statuses.
";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    connection: args::Connection,
    #[command(flatten)]
    install: args::Namespace,
    /// The namespace of the Security Profiles Operator
    #[arg(long, default_value = OPERATOR, value_name = "NAME")]
    spo_namespace: String,
    /// Carry the plan out; without this it is only printed
    #[arg(short, long)]
    yes: bool,
    /// The folder for the backup. Files that are there already are kept
    #[arg(long, default_value = "berth-backup", value_name = "DIR")]
    backup: PathBuf,
}

/// The first backup is of the cluster as it was, so a later run must not replace it.
fn save(folder: &Path, name: &str, objects: &[Value]) -> anyhow::Result<()> {
    let (path, partial) = (folder.join(format!("{name}.json")), folder.join(".partial"));
    if !path.exists() {
        let write = || {
            fs::create_dir_all(folder)?;
            fs::write(
                &partial,
                format!(
                    "{:#}\n",
                    json!({"apiVersion": "v1", "kind": "List", "items": objects})
                ),
            )?;
            fs::File::open(&partial)?.sync_all()?;
            fs::rename(&partial, &path)
        };
        write()
            .with_context(|| format!("cannot write {}; pass another --backup", path.display()))?;
        println!("saved {}", path.display());
    }
    Ok(())
}

async fn forecast(
    store: &Store,
    objects: &[Value],
    known: &[String],
) -> anyhow::Result<Vec<String>> {
    let changes = forecast::changes(objects, &store.bound_pods().await?);
    let news: Vec<&String> = changes
        .iter()
        .filter(|line| !known.contains(line))
        .collect();
    if !news.is_empty() {
        println!("What would be different:");
    }
    for line in news {
        println!("  {line}");
    }
    Ok(changes)
}

/// The operator's workloads and webhook configurations, for the backup.
async fn operator_parts(store: &Store, theirs: &str) -> anyhow::Result<Vec<Value>> {
    let workloads = [
        ("Deployment", OPERATOR.to_owned()),
        ("Deployment", format!("{OPERATOR}-webhook")),
        ("DaemonSet", "spod".into()),
    ];
    let mut parts = Vec::new();
    for (kind, name) in &workloads {
        parts.extend(store.get("apps/v1", kind, Some(theirs), name).await?);
    }
    let elsewhere = store
        .list("apps/v1", "DaemonSet", None, Some("spod"))
        .await?
        .into_iter()
        .find(|set| set["metadata"]["namespace"] != theirs);
    ensure!(
        elsewhere.is_none(),
        "the DaemonSet spod is not in {theirs}; pass --spo-namespace {}",
        text(&elsewhere.unwrap_or_default()["metadata"]["namespace"])
    );
    for (kind, name) in WEBHOOKS {
        parts.extend(store.get(ADMISSION, kind, None, name).await?);
    }
    Ok(parts)
}

/// Removes the operator's webhooks, finalizers and node statuses, once Berth's admission works.
async fn remove_the_rest(store: &Store, theirs: &str, objects: &[Value]) -> anyhow::Result<()> {
    for (kind, name) in WEBHOOKS {
        store.delete(ADMISSION, kind, None, name).await?;
    }
    store
        .stop(theirs, "Deployment", &format!("{OPERATOR}-webhook"))
        .await?;
    let without_theirs = |object: &Value| {
        let kept: Vec<&Value> = items(&object["metadata"]["finalizers"])
            .iter()
            .filter(|name| !spo::is_finalizer(text(name)))
            .collect();
        json!({"metadata": {"finalizers": (!kept.is_empty()).then_some(kept)}})
    };
    store.rewrite(objects, "finalizers", without_theirs).await?;
    store.clear_node_statuses().await?;
    Ok(())
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (store, theirs) = (
        Store(args.connection.client().await?),
        args.spo_namespace.as_str(),
    );
    let crds = store.crds().await?;
    ensure!(
        !crds.is_empty(),
        "the cluster has no CRD of the Security Profiles Operator; just install Berth"
    );
    ensure!(
        crds.iter()
            .all(|crd| crd["spec"]["names"]["kind"] != "SeccompProfile"
                || crd["spec"]["scope"] == "Cluster"),
        "profiles have namespaces here, as up to 0.8, and a CRD cannot change that; export them with `berth profile import --keep-paths`, as docs/migration.md shows"
    );
    print!("{STEPS}");
    let before = store.objects(&crds).await;
    let known = match &before {
        Ok(objects) => forecast(&store, objects, &[]).await?,
        Err(error) => {
            println!(
                "The objects cannot be read until step 3, after which the differences are printed: {error:#}"
            );
            Vec::new()
        }
    };
    if !args.yes {
        println!(
            "{}Nothing was changed. Pass --yes to begin.",
            if known.is_empty() && before.is_ok() {
                "No profile or pod would be different.\n"
            } else {
                ""
            }
        );
        return Ok(ExitCode::SUCCESS);
    }

    let parts = operator_parts(&store, theirs).await?;
    save(&args.backup, "crds", &crds)?;
    save(&args.backup, "operator", &parts)?;
    before
        .iter()
        .try_for_each(|objects| save(&args.backup, "objects", objects))?;

    // The operator would put its DaemonSet back, and either would write objects under the old schemas.
    store.stop(theirs, "Deployment", OPERATOR).await?;
    store.stop(theirs, "DaemonSet", "spod").await?;
    store.replace_crds(&crds, &args.install.namespace).await?;
    let objects = store.settled_objects(&crds).await?;
    save(&args.backup, "objects-with-old-fields", &objects)?;
    let revealed = forecast(&store, &objects, &known)
        .await?
        .iter()
        .any(|line| !known.contains(line));
    store
        .rewrite(
            &objects,
            "old fields",
            |object| json!({"spec": forecast::rescued(object)}),
        )
        .await?;

    if store
        .get(
            "apps/v1",
            "Deployment",
            Some(&args.install.namespace),
            names::CONTROLLER,
        )
        .await?
        .is_none()
    {
        let (namespace, values) = (&args.install.namespace, forecast::values(&objects).concat());
        println!(
            "{}Now install Berth, and run this again:",
            if revealed {
                "Review the differences above. "
            } else {
                ""
            }
        );
        println!(
            "  helm install berth charts/berth -n {namespace} --create-namespace --set image=IMAGE{values} --wait"
        );
        return Ok(output::attention(true));
    }
    let proved = tokio::time::timeout(
        Duration::from_mins(1),
        crate::wait::admission(&store.0, &args.install.namespace),
    )
    .await?;
    proved.context(
        "Berth's admission does not work yet, so the operator's webhooks stay; run `berth wait`, and then this again",
    )?;
    remove_the_rest(&store, theirs, &objects).await?;
    println!(
        "Berth has taken over. Remove the operator from Git without pruning its CRDs, then run `berth doctor`."
    );
    Ok(ExitCode::SUCCESS)
}
