//! Taking the objects out of lists.

use serde_json::Value;

use crate::{
    Document, Error, Lines,
    limits::{self, Budget},
    lines::find_duplicates,
    tree::Node,
};

/// Adds a node to the documents, or its items if it has any.
pub(crate) fn unpack(
    node: Node,
    budget: &mut Budget,
    documents: &mut Vec<Document>,
) -> Result<(), Error> {
    if node.value.is_null() {
        Ok(())
    } else if node.value.is_array() {
        let mut items = node.into_items();
        items.try_for_each(|item| unpack(item, budget, documents))
    } else if is_list(&node.value) {
        unpack_list(node, budget, documents)
    } else {
        limits::check_count(documents.len(), node.place.line)?;
        limits::check_object(&node.value, node.place.line)?;
        documents.push(document(node, budget)?);
        Ok(())
    }
}

/// kubectl goes by the field, whatever the kind is called.
fn is_list(value: &Value) -> bool {
    value["kind"].is_string() && value.get("items").is_some()
}

fn unpack_list(
    mut list: Node,
    budget: &mut Budget,
    documents: &mut Vec<Document>,
) -> Result<(), Error> {
    let items = Node {
        value: list.value["items"].take(),
        place: list.place.take("items").unwrap_or_default(),
    };
    if !items.value.is_array() && !items.value.is_null() {
        let message = "items: kubectl takes an object with this field for a list; start each item with a dash";
        return Err(Error::new(items.place.line, message));
    }
    let (list, first) = (document(list, budget)?, documents.len());
    for mut item in items.into_items() {
        inherit_kind(&mut item, &list.value, budget)?;
        unpack(item, budget, documents)?;
    }
    // A second `items` hides whole objects, so the list's own duplicates must not get lost with it.
    if let Some(first) = documents.get_mut(first) {
        first.duplicates.extend(list.duplicates);
    }
    Ok(())
}

/// The API server leaves the kind out of the items of a list such as `PodList`.
fn inherit_kind(item: &mut Node, list: &Value, budget: &mut Budget) -> Result<(), Error> {
    let Some(fields) = item.value.as_object_mut() else {
        return Ok(());
    };
    let kind = list["kind"].as_str().unwrap_or_default();
    let kind = kind.strip_suffix("List").unwrap_or(kind);
    if kind.is_empty() || fields.contains_key("kind") || fields.contains_key("apiVersion") {
        return Ok(());
    }
    let version = list["apiVersion"].as_str().unwrap_or_default();
    for (key, text) in [("kind", kind), ("apiVersion", version)] {
        let bytes = limits::of_key(key, fields.len()) + limits::of_text(text);
        budget.spend(bytes, item.place.line)?;
        fields.insert(key.into(), text.into());
    }
    Ok(())
}

fn document(Node { value, place }: Node, budget: &mut Budget) -> Result<Document, Error> {
    let (mut path, mut duplicates) = (String::new(), Vec::new());
    find_duplicates((&value, &place), &mut path, budget, &mut duplicates)?;
    Ok(Document {
        value,
        lines: Lines(place),
        duplicates,
    })
}
