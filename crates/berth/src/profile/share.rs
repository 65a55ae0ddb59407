//! `berth profile push` and `berth profile pull`

use std::{collections::BTreeSet, env, path::PathBuf};

use anyhow::{Context, ensure};
use berth_registry::{Access, Identity, Repository, Trust};

use crate::{documents, output};

#[derive(clap::Args)]
struct Registry {
    /// The artifact, as HOST/NAME:TAG or HOST/NAME@DIGEST
    reference: String,
    /// Log in as this user, with the password in $PASSWORD [default: the login in Docker's config.json]
    #[arg(short, long)]
    username: Option<String>,
    /// Use no TLS
    #[arg(long)]
    plain_http: bool,
    /// The registry's certificate authority, in PEM
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct PushArgs {
    #[command(flatten)]
    registry: Registry,
    /// A profile, in any format that import takes. Give several with one --platform each
    #[arg(short, long, required = true)]
    file: Vec<PathBuf>,
    /// The platform of the file in the same position, such as linux/arm64 [default: all]
    #[arg(short, long)]
    platform: Vec<String>,
    /// An annotation of the artifact
    #[arg(short, long, value_name = "KEY:VALUE")]
    annotation: Vec<String>,
    #[command(flatten)]
    input: super::Input,
}

#[derive(clap::Args)]
pub struct PullArgs {
    #[command(flatten)]
    registry: Registry,
    /// Where to write the profile, or - for standard output
    #[arg(short, long, default_value = "-", value_name = "FILE")]
    output_file: PathBuf,
    /// Whose profile to take, if the artifact has several
    #[arg(short, long, default_value = "linux/amd64")]
    platform: String,
    /// Trust signatures by this public key
    #[arg(long, value_name = "FILE")]
    key: Vec<PathBuf>,
    /// Trust keyless signatures by a subject that this matches as a whole
    #[arg(long, value_name = "REGEX", requires = "allowed_oidc_issuer_regexp")]
    allowed_identity_regexp: Option<String>,
    /// The OIDC provider of that subject
    #[arg(long, value_name = "REGEX", requires = "allowed_identity_regexp")]
    allowed_oidc_issuer_regexp: Option<String>,
    /// The Sigstore instance for keyless signatures [default: the public one]
    #[arg(long, value_name = "FILE")]
    trusted_root: Option<PathBuf>,
    /// Accept the artifact whoever made it
    #[arg(long, conflicts_with_all = ["key", "allowed_identity_regexp"])]
    disable_signature_verification: bool,
}

fn text_of(file: Option<&PathBuf>) -> anyhow::Result<String> {
    file.map_or(Ok(String::new()), |file| documents::text(file))
}

impl Registry {
    fn open(&self) -> anyhow::Result<Repository> {
        let mut access = Access::default();
        access
            .plain_http
            .extend(self.plain_http.then(|| "*".into()));
        access.ca = text_of(self.ca_file.as_ref())?;
        let folder = env::var_os("DOCKER_CONFIG")
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".docker")));
        if let Some(user) = &self.username {
            access.log_in(
                user,
                &env::var("PASSWORD").context("--username needs the password in $PASSWORD")?,
            );
        } else if let Some(file) = folder
            .map(|folder| folder.join("config.json"))
            .filter(|file| file.exists())
        {
            access
                .add_logins(documents::text(&file)?.as_bytes())
                .with_context(|| format!("{} is not JSON", file.display()))?;
        }
        Repository::open(&self.reference, &access)
    }
}

pub async fn push(args: &PushArgs) -> anyhow::Result<()> {
    let platforms = if args.platform.is_empty() {
        vec![String::new()]
    } else {
        args.platform.clone()
    };
    let distinct = BTreeSet::from_iter(&platforms).len();
    ensure!(
        distinct == args.file.len() && distinct == platforms.len(),
        "give each --file a --platform of its own"
    );
    let mut files = Vec::new();
    for (file, platform) in args.file.iter().zip(platforms) {
        let profiles = args.input.profiles(file)?;
        ensure!(
            profiles.len() == 1,
            "{} must hold exactly one profile",
            documents::label(file)
        );
        // Unless it is built in, its base is not here, and the rest is checked without it.
        let mut alone = profiles.clone();
        let has_builtin_base = alone[0]["spec"]["baseProfileName"]
            .as_str()
            .is_some_and(|base| base.starts_with(berth_api::seccomp::BUILTIN));
        if !has_builtin_base && let Some(spec) = alone[0]["spec"].as_object_mut() {
            spec.remove("baseProfileName");
            spec.remove("inherit");
        }
        args.input.leaves(&alone)?;
        files.push((platform, output::yaml(&profiles)?));
    }
    let pair = |text: &String| {
        text.split_once(':')
            .map(|(key, value)| (key.into(), value.into()))
    };
    let annotations = args
        .annotation
        .iter()
        .map(pair)
        .collect::<Option<_>>()
        .context("write --annotation as KEY:VALUE")?;
    let digest = args.registry.open()?.push(&files, &annotations).await?;
    output::print(&format!(
        "{}@{digest}\n",
        args.registry.reference.trim_start_matches("oci://")
    ))
}

pub async fn pull(args: &PullArgs) -> anyhow::Result<()> {
    let identity = args
        .allowed_identity_regexp
        .clone()
        .zip(args.allowed_oidc_issuer_regexp.clone());
    let trust = Trust {
        public_keys: args
            .key
            .iter()
            .map(|file| documents::text(file))
            .collect::<anyhow::Result<_>>()?,
        identities: identity
            .into_iter()
            .map(|(subject, issuer)| Identity { subject, issuer })
            .collect(),
        trusted_root: text_of(args.trusted_root.as_ref())?,
        insecure_skip_signatures: args.disable_signature_verification,
    };
    let repository = args.registry.open()?;
    let verified = repository
        .verify(repository.resolve().await?, &trust)
        .await?;
    let text = repository.fetch(&verified, &args.platform).await?;
    let is_one_profile =
        documents::parse(&text).is_ok_and(|all| all.len() == 1 && super::is_profile(&all[0]));
    ensure!(is_one_profile, "the artifact does not hold a profile");
    output::save(&args.output_file, &text)
}
