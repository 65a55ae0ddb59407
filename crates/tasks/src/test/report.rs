//! What is said when a run ends: the slowest tests, and all that did not run.

use std::fmt::Write;

use anyhow::Result;

const SLOWEST: usize = 10;
/// A test that cannot do all or part of its work prints a line that starts with this.
const SKIPPED: &str = "skipped: ";

struct Test {
    name: String,
    seconds: f64,
    skips: Vec<String>,
}

/// The report on nextest's `junit.xml`. `left_out` are the slow tests that were not asked for.
pub fn text(junit: &str, left_out: &[String]) -> Result<String> {
    let mut tests = read(junit)?;
    tests.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    let mut text = String::from("\nThe slowest tests:\n");
    for test in tests.iter().take(SLOWEST) {
        writeln!(text, "{:7.1} s  {}", test.seconds, test.name)?;
    }
    if tests.iter().any(|test| !test.skips.is_empty()) {
        text.push_str("\nSkipped, wholly or in part, although counted as passed:\n");
    }
    for test in &tests {
        for reason in &test.skips {
            writeln!(text, "  {}: {reason}", test.name)?;
        }
    }
    if !left_out.is_empty() {
        text.push_str("\nLeft out, and run by `cargo xtask test --all`:\n");
    }
    for name in left_out {
        writeln!(text, "  {name}")?;
    }
    Ok(text)
}

fn read(junit: &str) -> Result<Vec<Test>> {
    let document = roxmltree::Document::parse(junit)?;
    let mut tests = Vec::new();
    for case in document
        .descendants()
        .filter(|node| node.has_tag_name("testcase"))
    {
        let attribute = |name| case.attribute(name).unwrap_or_default();
        let printed = case
            .children()
            .filter_map(|stream| stream.text())
            .flat_map(str::lines);
        tests.push(Test {
            name: format!("{} {}", attribute("classname"), attribute("name")),
            seconds: attribute("time").parse()?,
            skips: printed
                .filter_map(|line| line.strip_prefix(SKIPPED))
                .map(Into::into)
                .collect(),
        });
    }
    Ok(tests)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_that_passed_without_its_samples_is_named() {
        let junit = r#"<testsuites><testsuite>
            <testcase classname="a" name="quick" time="0.5"><system-err>skipped: no samples</system-err></testcase>
            <testcase classname="a" name="long" time="61.25"><system-err>nothing is skipped: here</system-err></testcase>
        </testsuite></testsuites>"#;
        let expected = "\nThe slowest tests:\n   61.2 s  a long\n    0.5 s  a quick\n\
            \nSkipped, wholly or in part, although counted as passed:\n  a quick: no samples\n\
            \nLeft out, and run by `cargo xtask test --all`:\n  a machine\n";
        assert_eq!(text(junit, &["a machine".into()]).unwrap(), expected);
    }
}
