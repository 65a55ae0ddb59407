//! Reads and writes YAML and JSON as kubectl does.
//!
//! kubectl cuts a file at each line `---`, reads each part as YAML 1.1, and turns that into JSON. The parser here is one
//! of YAML 1.2, so `scalar` gives plain words kubectl's meaning, and `dialect` handles the syntax on which the two differ.

mod dialect;
mod json;
mod limits;
mod lines;
mod scalar;
mod text;
mod tree;
mod unpack;
mod write;
mod yaml;

pub use limits::Budget;
pub use lines::{Duplicate, Lines};
use serde_json::Value;
pub use text::decode;
use tree::Node;
pub use write::to_yaml;

/// Why a file cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct Error {
    /// Counted from 1.
    pub line: u64,
    /// The fault and the fix, on one line.
    pub message: String,
    /// Whether the file is past a limit on size or depth. It may be well formed.
    pub is_past_limit: bool,
}

impl Error {
    fn new(line: u32, message: impl Into<String>) -> Self {
        Self {
            line: line.into(),
            message: message.into(),
            is_past_limit: false,
        }
    }
}

/// One document of a file, or one item of a `List`.
#[derive(Debug)]
pub struct Document {
    /// What it holds.
    pub value: Value,
    /// Where its parts are in the file.
    pub lines: Lines,
    /// The keys that it gives two different values.
    pub duplicates: Vec<Duplicate>,
}

/// The documents in YAML or JSON text. Lists are unpacked, and empty documents left out.
pub fn parse(text: &str) -> Result<Vec<Document>, Error> {
    parse_within(text, &mut Budget::of_command())
}

/// The same within a budget, which several files can share.
pub fn parse_within(text: &str, budget: &mut Budget) -> Result<Vec<Document>, Error> {
    let mut documents = Vec::new();
    for (index, part) in text::parts(text).enumerate() {
        let part = part?;
        limits::check_count(index, part.first_line)?;
        // kubectl takes only the start of a file for JSON.
        let roots = if index == 0 && json::looks_like(part.text) {
            json_or_yaml(part, budget)?
        } else {
            Vec::from_iter(yaml::read(part, budget)?)
        };
        for root in roots {
            unpack::unpack(root, budget, &mut documents)?;
        }
    }
    Ok(documents)
}

/// What starts like JSON may be YAML, such as `{kind: Pod}`.
fn json_or_yaml(part: text::Part<'_>, budget: &mut Budget) -> Result<Vec<Node>, Error> {
    let unspent = budget.clone();
    let of_json = match json::read(part.text, budget) {
        Ok(roots) => return Ok(roots),
        Err(json::Failure::Final(error)) => return Err(error),
        Err(json::Failure::Syntax(error)) => error,
    };
    *budget = unspent;
    match yaml::read(part, budget) {
        Ok(root) => Ok(Vec::from_iter(root)),
        // The reader that came further is the one that the author meant.
        Err(of_yaml) if of_yaml.is_past_limit || of_yaml.line > of_json.line => Err(of_yaml),
        Err(_) => Err(of_json),
    }
}
