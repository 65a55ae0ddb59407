//! Finding the line of the field that a message names.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, SeqAccess},
};
use serde_json::Value;
use serde_saphyr::Spanned;

/// A YAML or JSON value with the places of its parts. A list has its indexes as keys.
#[derive(Default)]
struct Node {
    text: String,
    children: Vec<(String, u64, Node)>,
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Visitor)
    }
}

struct Visitor;

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<Node, E> {
            Ok(Node { text: value.to_string(), children: Vec::new() })
        }
    )*};
}

impl<'de> de::Visitor<'de> for Visitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    scalars!(visit_str: &str, visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);

    fn visit_unit<E: de::Error>(self) -> Result<Node, E> {
        Ok(Node::default())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let mut node = Node::default();
        while let Some(item) = items.next_element::<Spanned<Node>>()? {
            node.children.push((
                node.children.len().to_string(),
                item.referenced.line(),
                item.value,
            ));
        }
        Ok(node)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        let mut node = Node::default();
        while let Some((key, value)) = entries.next_entry::<Spanned<String>, Node>()? {
            node.children
                .push((key.value, key.referenced.line(), value));
        }
        Ok(node)
    }
}

impl Node {
    fn get(&self, key: &str) -> Option<&Self> {
        self.children
            .iter()
            .find(|(own, ..)| own == key)
            .map(|(.., node)| node)
    }

    /// The line of the deepest part of `path` that exists.
    fn line(&self, path: &[&str]) -> Option<u64> {
        let (_, line, child) = self
            .children
            .iter()
            .find(|(key, ..)| Some(&key.as_str()) == path.first())?;
        child.line(&path[1..]).or(Some(*line))
    }

    fn line_of_text(&self, text: &str) -> Option<u64> {
        self.children.iter().find_map(|(_, line, child)| {
            (child.text == text)
                .then_some(*line)
                .or_else(|| child.line_of_text(text))
        })
    }
}

/// The documents of a file; none if it is raw policy.
pub struct Lines(Vec<Node>);

impl Lines {
    pub fn of(text: &str) -> Self {
        Self(serde_saphyr::from_multiple(text).unwrap_or_default())
    }

    /// The line that a message about `object` points to.
    pub fn find(&self, object: &Value, message: &str) -> u64 {
        let number = |text: &str| {
            text.split(|c: char| !c.is_ascii_digit())
                .next()?
                .parse::<u64>()
                .ok()
        };
        let within = message
            .split_once("line ")
            .and_then(|(_, rest)| number(rest));
        let field = message.split([' ', ':', ',']).find(|word| {
            ["spec.", "metadata.", "syscalls["]
                .iter()
                .any(|start| word.starts_with(start))
        });
        let path: Vec<&str> = field
            .unwrap_or("spec")
            .split(['.', '[', ']'])
            .filter(|step| !step.is_empty())
            .collect();
        let listed = self
            .0
            .iter()
            .filter_map(|document| document.get("items"))
            .flat_map(|items| &items.children)
            .map(|(.., item)| item);
        let is_it = |node: &&Node| {
            let name = node
                .get("metadata")
                .and_then(|metadata| metadata.get("name"));
            name.is_some_and(|name| object["metadata"]["name"] == *name.text)
                && node
                    .get("kind")
                    .is_some_and(|kind| object["kind"] == *kind.text)
        };
        if let Some(manifest) = self.0.iter().chain(listed).find(is_it) {
            return manifest.line(&path).unwrap_or(1) + within.unwrap_or(0);
        }
        // An import drops and renames rules, so a syscall is found by its name.
        let syscall = object
            .pointer(&format!("/{}", path.join("/")))
            .and_then(|found| found.as_str().or(found["names"][0].as_str()));
        let in_json = self.0.first().and_then(|file| {
            syscall
                .and_then(|name| file.line_of_text(name))
                .or(file.line(path.strip_prefix(&["spec"]).unwrap_or(&path)))
        });
        in_json.or(within).unwrap_or(1)
    }
}
