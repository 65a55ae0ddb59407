//! Reads a file in any format as today's resources, each of which remembers where it came from.

use std::{fmt, path::Path};

use berth_api::Kind;
use berth_documents::{Budget, Document};
use berth_mutate::text;
use berth_profile::{
    import::{self, Imported, Target},
    validity,
};
use serde_json::Value;

use super::{
    library,
    lines::{Origin, split_line},
};
use crate::documents;

/// What Docker's conditions are resolved for.
#[derive(clap::Args)]
pub struct Container {
    /// The architecture that seccomp JSON is resolved for
    #[arg(long, default_value = "amd64")]
    arch: String,
    /// The container's capabilities, or none [default: those that a runtime gives]
    #[arg(long, value_name = "LIST")]
    caps: Option<String>,
}

impl Container {
    pub fn reading<'a>(&self, name: Option<&'a str>) -> Reading<'a> {
        Reading {
            target: self.target(),
            name,
            keep_paths: false,
            checks_every_kind: false,
            budget: Budget::of_command(),
        }
    }

    fn target(&self) -> Target {
        let architecture = match self.arch.as_str() {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        let listed = self.caps.as_deref().unwrap_or(import::DEFAULT_CAPABILITIES);
        let listed = listed.to_uppercase();
        let capabilities = listed
            .split(',')
            .map(|name| name.trim().trim_start_matches("CAP_").to_owned());
        Target {
            architecture: architecture.into(),
            capabilities: capabilities.collect(),
        }
    }
}

/// How the files of one command are read.
pub struct Reading<'a> {
    target: Target,
    /// The name for a profile that comes from raw text or JSON.
    name: Option<&'a str>,
    pub keep_paths: bool,
    /// Whether the fields of Berth's other kinds are checked too.
    pub checks_every_kind: bool,
    /// The memory that is left for the files that are still to be read.
    budget: Budget,
}

/// Something wrong, and where.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Finding {
    pub file: String,
    pub line: u64,
    pub level: &'static str,
    pub rule: &'static str,
    pub message: String,
}

impl Finding {
    pub const ERROR: &str = "error";
    pub const WARNING: &str = "warning";
    pub const INVALID: &str = "invalid";
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.file, self.line, self.message)
    }
}

impl std::error::Error for Finding {}

/// One object of a file.
pub struct Source {
    pub object: Value,
    /// What could not be kept exactly.
    pub notes: Vec<String>,
    /// What the file had and the object lacks; `None` if it was a manifest.
    pub left_out: Option<Vec<String>>,
    /// Whether the API server would take it.
    pub fits_schema: bool,
    file: String,
    origin: Origin,
}

impl Source {
    /// Its kind, if it is a profile.
    pub fn kind(&self) -> Option<Kind> {
        validity::profile_kind(&self.object)
    }

    pub fn name(&self) -> &str {
        text(&self.object["metadata"]["name"])
    }

    pub fn title(&self) -> String {
        title_of(&self.object)
    }

    /// An error at the field that the message names.
    pub fn invalid(&self, message: &str) -> Finding {
        self.invalid_at(message, message)
    }

    /// An error at the field that `place` names.
    pub fn invalid_at(&self, place: &str, message: &str) -> Finding {
        Finding {
            file: self.file.clone(),
            line: self.origin.line_of_message(place),
            level: Finding::ERROR,
            rule: Finding::INVALID,
            message: format!("{}: {message}", self.title()),
        }
    }
}

fn title_of(object: &Value) -> String {
    let title = format!(
        "{} {}",
        text(&object["kind"]),
        text(&object["metadata"]["name"])
    );
    berth_index::clip(title.trim(), 300)
        .escape_debug()
        .to_string()
}

/// A file's objects, and what is wrong with their form.
pub struct File {
    pub label: String,
    pub sources: Vec<Source>,
    pub findings: Vec<Finding>,
}

impl File {
    /// It is an error only if the file cannot be had as text.
    pub fn read(path: &Path, reading: &mut Reading) -> anyhow::Result<Self> {
        let text = documents::text(path)?;
        let mut file = Self {
            label: documents::label(path),
            sources: Vec::new(),
            findings: Vec::new(),
        };
        let stem = if path == "-" {
            "imported".into()
        } else {
            import::object_name(&path.file_stem().unwrap_or_default().to_string_lossy())
        };
        match import::policy(&text, reading.name, &stem) {
            Some(Ok(all)) => {
                for mut imported in all {
                    let origin = Origin::Policy(std::mem::take(&mut imported.runs));
                    file.add_imported(imported, origin);
                }
            }
            Some(Err(fault)) => {
                let (line, message) = split_line(&fault);
                file.unreadable(line, message);
            }
            None => file.add_documents(&text, &stem, reading),
        }
        Ok(file)
    }

    /// The same without the objects that are no profiles, and with an error for each profile that clashes with another.
    pub fn read_profiles(path: &Path, reading: &mut Reading) -> anyhow::Result<Self> {
        let unspent = reading.budget.clone();
        let mut file = Self::read(path, reading)?;
        file.sources.retain(|source| source.kind().is_some());
        if file.sources.is_empty() {
            reading.budget = unspent;
        }
        file.findings.extend(library::clashes(&file.sources));
        Ok(file)
    }

    /// The file, unless an error was found in it. Its warnings are printed.
    pub fn checked(self) -> anyhow::Result<Self> {
        if let Some(error) = self.findings.iter().find(|one| one.level == Finding::ERROR) {
            return Err(error.clone().into());
        }
        for warning in &self.findings {
            eprintln!("warning: {warning}");
        }
        Ok(self)
    }

    pub fn profiles(&self) -> impl Iterator<Item = &Source> {
        self.sources.iter().filter(|one| one.kind().is_some())
    }

    fn found(&mut self, line: u64, rule: &'static str, message: String) {
        self.findings.push(Finding {
            file: self.label.clone(),
            line,
            level: Finding::ERROR,
            rule,
            message,
        });
    }

    fn unreadable(&mut self, line: u64, message: &str) {
        self.found(line, "unreadable", message.into());
    }

    fn add_documents(&mut self, text: &str, stem: &str, reading: &mut Reading) {
        let documents = match berth_documents::parse_within(text, &mut reading.budget) {
            Ok(documents) => documents,
            Err(error) => return self.unreadable(error.line, &error.message),
        };
        if documents.is_empty() {
            return self.unreadable(1, "the file is empty; give one that holds a profile");
        }
        for document in documents {
            let has = |key: &str| document.value.get(key).is_some();
            let is_manifest = has("kind") || has("apiVersion");
            for duplicate in &document.duplicates {
                self.findings.push(Finding {
                    file: self.label.clone(),
                    line: duplicate.line,
                    // kubectl keeps the last value, but the runtimes' loaders join two maps or lists.
                    level: if is_manifest {
                        Finding::WARNING
                    } else {
                        Finding::ERROR
                    },
                    rule: "duplicate-key",
                    message: duplicate.to_string(),
                });
            }
            if is_manifest {
                self.add_manifest(document, reading);
            } else if document.value.is_object() {
                self.add_seccomp(document, reading.name.unwrap_or(stem), &reading.target);
            } else {
                let fault = "this is no manifest, seccomp JSON, AppArmor text or CIL; remove it";
                self.unreadable(document.lines.of(&[]), fault);
            }
        }
    }

    /// A manifest is judged as it is written, since bringing it up to date drops what it should not have.
    fn add_manifest(&mut self, Document { value, lines, .. }: Document, reading: &Reading) {
        let is_profile = validity::profile_kind(&value).is_some();
        let violations = if is_profile || reading.checks_every_kind {
            validity::violations(&value)
        } else {
            Vec::from_iter(validity::unknown_kind(&value))
        };
        for violation in &violations {
            let path: Vec<&str> = violation.path.iter().map(String::as_str).collect();
            let message = format!("{}: {}", title_of(&value), violation.message);
            self.found(lines.of(&path), Finding::INVALID, message);
        }
        let mut value = value;
        if is_profile {
            validity::drop_nulls(&mut value);
        }
        let Imported { object, notes, .. } = import::upgrade(&value, reading.keep_paths);
        self.sources.push(Source {
            object,
            notes,
            left_out: None,
            fits_schema: violations.is_empty(),
            file: self.label.clone(),
            origin: Origin::Manifest(lines),
        });
    }

    fn add_seccomp(&mut self, document: Document, name: &str, target: &Target) {
        match import::seccomp(&document.value, name, target) {
            Ok(imported) => {
                let origin = Origin::SeccompJson {
                    rules: import::kept_rules(&document.value, target),
                    file: document,
                };
                self.add_imported(imported, origin);
            }
            Err(fault) => {
                let line = Origin::line_in_json(&document.lines, &fault);
                self.unreadable(line, &fault);
            }
        }
    }

    fn add_imported(&mut self, imported: Imported, origin: Origin) {
        let violations = validity::violations(&imported.object);
        let source = Source {
            object: imported.object,
            notes: imported.notes,
            left_out: Some(imported.left_out),
            fits_schema: violations.is_empty(),
            file: self.label.clone(),
            origin,
        };
        for violation in violations {
            self.findings.push(source.invalid(&violation.message));
        }
        self.sources.push(source);
    }
}
