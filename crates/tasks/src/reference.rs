//! The reference pages for the CRDs and the chart.

use std::fs;

use anyhow::Result;
use berth_testbed::{objects::items, product};
use serde_json::{Value, json};

fn cell(text: &str) -> String {
    text.split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .replace('|', "\\|")
}

fn fields(path: &str, schema: &Value, lines: &mut Vec<String>) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = if path.is_empty() {
            name.clone()
        } else {
            format!("{path}.{name}")
        };
        let words: Vec<&str> = items(&field["enum"])
            .iter()
            .filter_map(Value::as_str)
            .collect();
        let type_ = if words.is_empty() {
            field["type"].as_str().unwrap_or("integer or string").into()
        } else {
            words.join(", ")
        };
        let default = match field.get("default") {
            Some(default) => format!("`{default}`"),
            None if items(&schema["required"]).contains(&json!(name)) => "required".into(),
            None => String::new(),
        };
        lines.push(format!(
            "| `{path}` | {type_} | {default} | {} |",
            cell(field["description"].as_str().unwrap_or_default())
        ));
        // These are the same everywhere in Kubernetes.
        if name != "conditions" && !name.ends_with("Selector") {
            fields(&path, field, lines);
            fields(&format!("{path}[]"), &field["items"], lines);
        }
    }
}

pub fn crds() -> String {
    let mut lines = vec!["# Custom resources\n\nGenerated from the CRDs.".to_owned()];
    for crd in items(&json!([berth_api::crds(), berth_api::fpga_crds()].concat())) {
        let (spec, text) = (&crd["spec"], |value: &Value| {
            value.as_str().unwrap_or_default().to_owned()
        });
        let versions: Vec<String> = items(&spec["versions"])
            .iter()
            .map(|version| text(&version["name"]))
            .collect();
        let schema = &spec["versions"][0]["schema"]["openAPIV3Schema"];
        lines.push(format!(
            "\n## {}\n\n`{}` {}; {}. {}\n",
            text(&spec["names"]["kind"]),
            text(&spec["group"]),
            versions.join(", "),
            text(&spec["scope"]),
            text(&schema["description"])
        ));
        lines.push("| Field | Type | Default | Meaning |\n|---|---|---|---|".into());
        fields("", schema, &mut lines);
    }
    lines.join("\n") + "\n"
}

/// Each value with the comment above it.
pub fn chart() -> Result<String> {
    let mut lines = vec![
        "# Chart values\n\nGenerated from `values.yaml`.\n\n| Value | Default | Meaning |\n|---|---|---|".to_owned(),
    ];
    let (text, mut path, mut comment) = (
        fs::read_to_string(product::chart().join("values.yaml"))?,
        Vec::new(),
        String::new(),
    );
    let values: Value = serde_saphyr::from_str(&text)?;
    for line in text.lines() {
        if let Some(words) = line.trim_start().strip_prefix('#') {
            comment += words;
        } else if let Some((key, _)) = line
            .trim_start()
            .split_once(':')
            .filter(|(key, _)| key.chars().all(char::is_alphanumeric))
        {
            path.truncate((line.len() - line.trim_start().len()) / 2);
            path.push(key);
            let value = path.iter().fold(&values, |value, key| &value[key]);
            if !line.ends_with(':') || !value.is_object() || key == "nodeSelector" {
                lines.push(format!(
                    "| `{}` | `{value}` | {} |",
                    path.join("."),
                    cell(&std::mem::take(&mut comment))
                ));
            }
        }
    }
    Ok(lines.join("\n") + "\n")
}

/// A terminal's text as a picture.
pub fn picture(text: &str) -> String {
    let row = |(index, line): (usize, &str)| {
        let colour = if line.starts_with("==") {
            "#8cf"
        } else if line.starts_with('$') {
            "#9e9"
        } else {
            "#ddd"
        };
        let escaped = line.replace('&', "&amp;").replace('<', "&lt;");
        format!(
            "<text x=\"12\" y=\"{}\" fill=\"{colour}\" xml:space=\"preserve\">{escaped}</text>",
            22 + 16 * index
        )
    };
    let rows: Vec<String> = text.trim().lines().enumerate().map(row).collect();
    let (width, height) = (
        24 + 15 * text.lines().map(str::len).max().unwrap_or(0) / 2,
        20 + 16 * rows.len(),
    );
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" font-family=\"monospace\" font-size=\"12\">\n\
         <rect width=\"100%\" height=\"100%\" rx=\"6\" fill=\"#1b1e24\"/>\n{}\n</svg>\n",
        rows.join("\n")
    )
}
