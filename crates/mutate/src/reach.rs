//! Reasoning about label selectors: whether one can match at all, whether it includes another, and joining two.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::selector::Selector;

/// What one label has to be.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Test {
    Absent,
    OneOf(BTreeSet<String>),
    NoneOf {
        values: BTreeSet<String>,
        must_exist: bool,
    },
}

impl Test {
    fn read(operator: &str, values: &[String]) -> Self {
        let values = values.iter().cloned().collect();
        match operator {
            "In" => Self::OneOf(values),
            "DoesNotExist" => Self::Absent,
            _ => Self::NoneOf {
                values,
                must_exist: operator == "Exists",
            },
        }
    }

    fn passes(&self, value: Option<&String>) -> bool {
        match (self, value) {
            (Self::Absent, value) => value.is_none(),
            (Self::OneOf(values), value) => value.is_some_and(|value| values.contains(value)),
            (Self::NoneOf { must_exist, .. }, None) => !must_exist,
            (Self::NoneOf { values, .. }, Some(value)) => !values.contains(value),
        }
    }

    /// The test that passes what both pass.
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::OneOf(mut values), other) | (other, Self::OneOf(mut values)) => {
                values.retain(|value| other.passes(Some(value)));
                Self::OneOf(values)
            }
            (Self::Absent, other) | (other, Self::Absent) if other.passes(None) => Self::Absent,
            (Self::Absent, _) | (_, Self::Absent) => Self::OneOf(BTreeSet::new()),
            (
                Self::NoneOf { values, must_exist },
                Self::NoneOf {
                    values: more,
                    must_exist: must_too,
                },
            ) => Self::NoneOf {
                values: &values | &more,
                must_exist: must_exist || must_too,
            },
        }
    }

    /// Whether it passes all that `other` passes.
    fn includes(&self, other: &Self) -> bool {
        match (self, other) {
            (_, Self::Absent) => self.passes(None),
            (_, Self::OneOf(values)) => values.iter().all(|value| self.passes(Some(value))),
            (Self::NoneOf { values, .. }, Self::NoneOf { values: more, .. }) => {
                values.is_subset(more) && (self.passes(None) || !other.passes(None))
            }
            (_, Self::NoneOf { .. }) => false,
        }
    }
}

/// The objects that a checked selector picks, as one test for each label.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reach(BTreeMap<String, Test>);

impl From<&Selector> for Reach {
    fn from(selector: &Selector) -> Self {
        let mut reach = Self::default();
        for (key, value) in &selector.match_labels {
            reach.add(key, Test::OneOf([value.clone()].into()));
        }
        for test in &selector.match_expressions {
            reach.add(&test.key, Test::read(&test.operator, &test.values));
        }
        reach
    }
}

impl Reach {
    fn add(&mut self, key: &str, test: Test) {
        let both = match self.0.remove(key) {
            Some(earlier) => earlier.and(test),
            None => test,
        };
        self.0.insert(key.into(), both);
    }

    /// The labels that it looks at.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Whether it tests a label of namespaces that can be changed, which is any but their name.
    pub fn reads_namespace_labels(&self) -> bool {
        self.keys()
            .any(|key| key != berth_api::names::NAMESPACE_NAME_LABEL)
    }

    /// A label whose tests no object can pass.
    pub fn contradiction(&self) -> Option<&str> {
        let impossible = Test::OneOf(BTreeSet::new());
        let (key, _) = self.0.iter().find(|(_, test)| **test == impossible)?;
        Some(key)
    }

    /// Whether it picks every object that `other` picks.
    pub fn includes(&self, other: &Self) -> bool {
        let mut tests = self.0.iter();
        tests.all(|(key, test)| other.0.get(key).is_some_and(|other| test.includes(other)))
    }

    /// What picks the objects of both and no other, if they differ only in the values that one label may have.
    pub fn joined(&self, other: &Self) -> Option<Self> {
        if !self.keys().eq(other.keys()) {
            return None;
        }
        let pairs = self.0.iter().zip(other.0.values());
        let differing: Vec<_> = pairs.filter(|((_, own), other)| own != other).collect();
        let [((key, Test::OneOf(values)), Test::OneOf(more))] = differing[..] else {
            return None;
        };
        let mut joined = self.clone();
        joined.0.insert(key.clone(), Test::OneOf(values | more));
        Some(joined)
    }

    /// The selector that picks just these objects.
    pub fn selector(&self) -> Selector {
        let nothing: &[&String] = &[];
        let mut selector = Selector::default();
        for (key, test) in &self.0 {
            match test {
                Test::Absent => selector = selector.and(key, "DoesNotExist", nothing),
                Test::OneOf(values) => selector = selector.and(key, "In", &Vec::from_iter(values)),
                Test::NoneOf { values, must_exist } => {
                    if *must_exist {
                        selector = selector.and(key, "Exists", nothing);
                    }
                    if !values.is_empty() {
                        selector = selector.and(key, "NotIn", &Vec::from_iter(values));
                    }
                }
            }
        }
        selector
    }
}

#[cfg(test)]
mod tests {
    use berth_api::selector::Labels;
    use fastrand::Rng;

    use super::*;

    fn any_selector(rng: &mut Rng) -> Selector {
        let tests: [(&str, &[&str]); 7] = [
            ("In", &["x"]),
            ("In", &["y"]),
            ("In", &["x", "y"]),
            ("NotIn", &["x"]),
            ("NotIn", &["x", "y"]),
            ("Exists", &[]),
            ("DoesNotExist", &[]),
        ];
        let mut selector = Selector::default();
        for _ in 0..rng.usize(..4) {
            let (operator, values) = rng.choice(tests).unwrap();
            selector = selector.and(rng.choice(["a", "b"]).unwrap(), operator, values);
        }
        selector
    }

    /// Which of all the objects that those selectors can tell apart it picks, as bits.
    fn picked(selector: &Selector) -> u16 {
        let values = [None, Some("x"), Some("y"), Some("z")];
        let mut picked = 0;
        for object in 0..16 {
            let labels = [("a", values[object / 4]), ("b", values[object % 4])];
            let present = |(key, value): (&str, Option<&str>)| Some((key.into(), value?.into()));
            let labels: Labels = labels.into_iter().filter_map(present).collect();
            picked |= u16::from(selector.matches(&labels)) << object;
        }
        picked
    }

    #[test]
    fn reasoning_about_selectors_agrees_with_trying_every_object() {
        let (mut rng, mut joins) = (Rng::with_seed(1), 0);
        for _ in 0..5000 {
            let (one, other) = (any_selector(&mut rng), any_selector(&mut rng));
            let (reach, other_reach) = (Reach::from(&one), Reach::from(&other));
            let (one, other) = (picked(&one), picked(&other));
            assert_eq!(reach.contradiction().is_some(), one == 0, "{reach:?}");
            if one == 0 || other == 0 {
                continue;
            }
            assert_eq!(picked(&reach.selector()), one, "{reach:?}");
            let includes = reach.includes(&other_reach);
            assert_eq!(includes, one | other == one, "{reach:?} {other_reach:?}");
            if let Some(joined) = reach.joined(&other_reach) {
                assert_eq!(picked(&joined.selector()), one | other, "{joined:?}");
                joins += 1;
            }
        }
        assert!(joins > 10, "only {joins} were joined");
    }
}
