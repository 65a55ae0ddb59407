//! `berth inject`

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{anyhow, bail, ensure};
use berth_api::{names, selector::Labels};
use berth_mutate::{
    Draft, Rules,
    binding::Binding,
    devices::{Devices, Mappings},
    policy::Policy,
    sidecar::Sidecar,
    text,
};
use serde_json::{Value, json};

use crate::{documents, output};

#[derive(clap::Args)]
pub struct Args {
    /// A file of workloads, or - for standard input. Rules and Namespaces in it count too
    #[arg(short, long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// A file of rules and Namespaces that is read but not printed
    #[arg(short, long, value_name = "FILE")]
    rules: Vec<PathBuf>,
    /// The namespace of objects that name none
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// A label that every namespace is taken to have
    #[arg(short = 'l', long = "namespace-label", value_name = "KEY=VALUE", value_parser = label)]
    labels: Vec<(String, String)>,
    /// Change workloads in kube-system too, as the chart value kubeSystem does
    #[arg(long)]
    kube_system: bool,
    /// Complete requests for SGX, as the chart value devices.sgx.enabled does
    #[arg(long)]
    sgx: bool,
    /// Translate requests for FPGAs, by the mappings in the files
    #[arg(long)]
    fpga: bool,
    /// What to print
    #[arg(short, long, value_enum, default_value_t = Format::Yaml)]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// All objects, with the changes
    Yaml,
    /// The same, as JSON
    Json,
    /// A JSON patch for each workload, one to a line
    Patch,
    /// A unified diff of each workload that changes
    Diff,
}

fn label(text: &str) -> Result<(String, String), String> {
    text.split_once('=')
        .map(|(key, value)| (key.into(), value.into()))
        .ok_or_else(|| "write it as KEY=VALUE".into())
}

/// Where an object keeps its pod, as a JSON pointer. This finds it in custom workload kinds too.
fn template(object: &Value) -> Option<&'static str> {
    let has_pod = |at: &&str| {
        object
            .pointer(&format!("{at}/spec/containers"))
            .is_some_and(Value::is_array)
    };
    match text(&object["kind"]) {
        "Pod" => Some(""),
        _ => [
            "/spec/template",
            "/spec/jobTemplate/spec/template",
            "/template",
        ]
        .into_iter()
        .find(has_pod),
    }
}

fn title(object: &Value) -> String {
    let metadata = &object["metadata"];
    format!(
        "{}/{}",
        text(&object["kind"]),
        metadata["name"]
            .as_str()
            .unwrap_or(text(&metadata["generateName"]))
    )
}

/// The objects of one file.
struct File<'a> {
    path: &'a Path,
    objects: Vec<Value>,
}

fn read(paths: &[PathBuf]) -> anyhow::Result<Vec<File<'_>>> {
    let mut files = Vec::new();
    for path in paths {
        let objects = documents::objects(path)?;
        files.push(File { path, objects });
    }
    Ok(files)
}

/// The rules in the files.
struct Library<'a> {
    args: &'a Args,
    objects: Vec<&'a Value>,
    sidecars: Vec<Sidecar>,
    bindings: Vec<(&'a str, Binding)>,
    policies: Vec<Arc<Policy>>,
}

impl<'a> Library<'a> {
    fn read(args: &'a Args, files: impl Iterator<Item = &'a File<'a>>) -> anyhow::Result<Self> {
        let mut library = Self {
            args,
            objects: Vec::new(),
            sidecars: Vec::new(),
            bindings: Vec::new(),
            policies: Vec::new(),
        };
        for file in files {
            for object in &file.objects {
                library.add(object).map_err(|fault| {
                    let file = documents::label(file.path);
                    anyhow!("{file}: {}: {fault}", title(object))
                })?;
            }
        }
        Ok(library)
    }

    /// A sidecar or a policy takes the place of an earlier one of the same name.
    fn add(&mut self, object: &'a Value) -> Result<(), String> {
        self.objects.push(object);
        let (name, spec) = (text(&object["metadata"]["name"]), &object["spec"]);
        let group = text(&object["apiVersion"]).split('/').next();
        match (group, text(&object["kind"])) {
            (Some("berth.operator"), "Sidecar") => {
                let sidecar = Sidecar::new(name, spec)?;
                warn(object, &sidecar.warnings);
                self.sidecars.retain(|earlier| earlier.name != name);
                self.sidecars.push(sidecar);
            }
            (Some("berth.operator"), "ProfilePolicy") => {
                let policy = Policy::new(name, spec)?;
                warn(object, &warnings_of(&policy));
                self.policies.retain(|earlier| earlier.name != name);
                self.policies.push(Arc::new(policy));
            }
            (Some("security-profiles-operator.x-k8s.io"), "ProfileBinding") => {
                let binding = Binding::new(name, spec)?;
                self.bindings.push((self.namespace_of(object), binding));
            }
            _ => {}
        }
        Ok(())
    }

    fn is_empty(&self) -> bool {
        self.sidecars.is_empty() && self.bindings.is_empty() && self.policies.is_empty()
    }

    /// A file seldom has the labels of its namespace, and a policy that selects by them would then seem to do nothing.
    fn warn_of_idle_policies(&self, objects: &[&Value]) {
        let workloads = objects.iter().filter(|object| template(object).is_some());
        let names: BTreeSet<&str> = workloads.map(|one| self.namespace_of(one)).collect();
        let namespaces: Vec<Labels> = names.into_iter().map(|name| self.labels_of(name)).collect();
        for policy in &self.policies {
            let selects_one = namespaces.iter().any(|one| policy.selects_namespace(one));
            if !selects_one && !namespaces.is_empty() {
                eprintln!(
                    "warning: ProfilePolicy/{}: spec.namespaceSelector: it selects the namespace of no workload \
                     here; add the Namespace to the files, or pass --namespace-label",
                    policy.name
                );
            }
        }
    }

    fn namespace_of(&self, object: &'a Value) -> &'a str {
        object["metadata"]["namespace"]
            .as_str()
            .unwrap_or(&self.args.namespace)
    }

    fn labels_of(&self, namespace: &str) -> Labels {
        let is_it = |object: &&&Value| {
            object["kind"] == "Namespace" && object["metadata"]["name"] == namespace
        };
        let mut labels: Labels = match self.objects.iter().find(is_it) {
            Some(object) => {
                serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default()
            }
            // Whoever passes a binding and no Namespace wants to see it act.
            None => [(names::BINDING_LABEL.into(), "true".into())].into(),
        };
        labels.insert("kubernetes.io/metadata.name".into(), namespace.into());
        labels.extend(self.args.labels.iter().cloned());
        labels
    }

    fn rules(&self, namespace: &str) -> Rules<'_> {
        if namespace == "kube-system" && !self.args.kube_system {
            return Rules::default();
        }
        let bindings = self
            .bindings
            .iter()
            .filter(|(within, _)| *within == namespace)
            .map(|(_, binding)| binding);
        let mut mappings = Mappings::default();
        for object in &self.objects {
            if text(&object["apiVersion"]).starts_with("fpga.intel.com/")
                && self.namespace_of(object) == namespace
            {
                mappings.add(
                    text(&object["kind"]),
                    text(&object["metadata"]["name"]),
                    &object["spec"],
                );
            }
        }
        let devices = Devices {
            sgx: self.args.sgx,
            fpga: self.args.fpga,
            provision_namespaces: None,
        };
        Rules {
            policies: self.policies.iter().cloned().collect(),
            namespace: self.labels_of(namespace),
            sidecars: self.sidecars.iter().collect(),
            bindings: bindings.collect(),
            devices,
            mappings,
        }
    }
}

/// What the status would say of the spec, and what the API server tells whoever applies it.
fn warnings_of(policy: &Policy) -> Vec<String> {
    let (spec, mut warnings) = (&policy.spec, policy.warnings());
    if spec.all_pods && !spec.dry_run && spec.while_down.is_none() {
        warnings.push(
            "spec.whileDown: while no Berth controller runs, every pod that this policy selects is refused; set it to \
             Admit to let them in unconfined and have them reported later, or to Refuse to confirm this"
                .into(),
        );
    }
    warnings
}

fn warn(object: &Value, warnings: &[String]) {
    for warning in warnings {
        eprintln!("warning: {}: {warning}", title(object));
    }
}

/// The object with its pod shaped, and the patch that leads there.
fn shape(object: &Value, at: &str, rules: &Rules<'_>) -> Result<(Value, Value), String> {
    let mut draft = Draft::new(object.pointer(at).cloned().unwrap_or_default());
    rules.apply(&mut draft)?;
    let mut again = Draft::new(draft.pod().clone());
    rules.apply(&mut again)?;
    if let Some(path) = again.first_change() {
        return Err(format!(
            "one rule's labels make an earlier rule apply, at {path}; change their spec.order"
        ));
    }
    warn(object, &draft.warnings);
    let mut shaped = object.clone();
    if let Some(pod) = shaped.pointer_mut(at) {
        pod.clone_from(draft.pod());
    }
    let mut patch = json!(draft.editor.finish());
    for operation in patch
        .as_array_mut()
        .into_iter()
        .flatten()
        .filter_map(Value::as_object_mut)
    {
        for (_, pointer) in operation
            .iter_mut()
            .filter(|(key, _)| matches!(key.as_str(), "path" | "from"))
        {
            *pointer = format!("{at}{}", text(pointer)).into();
        }
    }
    Ok((shaped, patch))
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (files, rules) = (read(&args.files)?, read(&args.rules)?);
    let library = Library::read(args, rules.iter().chain(&files))?;
    ensure!(
        args.sgx || args.fpga || !library.is_empty(),
        "the files hold no Sidecar, ProfileBinding or ProfilePolicy; pass some with --rules, or pass --sgx or --fpga"
    );
    let objects: Vec<&Value> = files.iter().flat_map(|file| &file.objects).collect();
    library.warn_of_idle_policies(&objects);
    let (mut results, mut changes, mut refusals) = (Vec::new(), String::new(), Vec::new());
    for object in objects {
        let Some(at) = template(object) else {
            results.push(object.clone());
            continue;
        };
        match shape(object, at, &library.rules(library.namespace_of(object))) {
            Err(refusal) => refusals.push(format!("{} would be refused: {refusal}", title(object))),
            Ok((shaped, patch)) => {
                changes += &match args.output {
                    Format::Diff => diff(object, &shaped)?,
                    _ => patch.to_string() + "\n",
                };
                results.push(shaped);
            }
        }
    }
    if !refusals.is_empty() {
        bail!("{}", refusals.join("\nerror: "));
    }
    output::print(&match args.output {
        Format::Yaml => output::yaml(&results)?,
        Format::Json => output::json(&results),
        Format::Patch | Format::Diff => changes,
    })
}

fn diff(before: &Value, after: &Value) -> anyhow::Result<String> {
    let (name, before, after) = (
        title(before),
        output::yaml([before])?,
        output::yaml([after])?,
    );
    Ok(similar::TextDiff::from_lines(&before, &after)
        .unified_diff()
        .header(&format!("a/{name}"), &format!("b/{name}"))
        .to_string())
}
