//! Building values together with their places, for both readers.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::{
    Error,
    limits::{self, Budget},
    lines::{Parts, Place, digest},
};

/// A value and its place.
#[derive(Clone)]
pub(crate) struct Node {
    pub value: Value,
    pub place: Place,
}

impl Node {
    pub fn scalar(value: Value, line: u32, budget: &mut Budget) -> Result<Self, Error> {
        budget.spend(
            limits::VALUE + value.as_str().map_or(0, limits::of_text),
            line,
        )?;
        Ok(Self::new(value, line, Parts::None))
    }

    fn new(value: Value, line: u32, parts: Parts) -> Self {
        let place = Place {
            line,
            parts,
            ..Place::default()
        };
        Self { value, place }
    }

    /// The items, if it is a list.
    pub fn into_items(self) -> impl DoubleEndedIterator<Item = Self> {
        let (values, places) = match (self.value, self.place.parts) {
            (Value::Array(values), Parts::List(places)) => (values, places.into_vec()),
            _ => Default::default(),
        };
        let pairs = values.into_iter().zip(places);
        pairs.map(|(value, place)| Self { value, place })
    }
}

/// A list that is being read.
#[derive(Default)]
pub(crate) struct List {
    values: Vec<Value>,
    places: Vec<Place>,
}

impl List {
    pub fn push(&mut self, item: Node) {
        // Doubling would reserve far more than a long list is charged for.
        if self.values.len() == self.values.capacity() {
            let more = 1 + self.values.len() / 4;
            self.values.reserve_exact(more);
            self.places.reserve_exact(more);
        }
        self.values.push(item.value);
        self.places.push(item.place);
    }

    pub fn finish(mut self, line: u32, budget: &mut Budget) -> Result<Node, Error> {
        budget.spend(limits::VALUE + limits::LIST, line)?;
        self.values.shrink_to_fit();
        let parts = Parts::List(self.places.into());
        Ok(Node::new(self.values.into(), line, parts))
    }
}

/// How a key came into a mapping.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Written,
    /// Through `<<`. Such a key is meant to be replaced.
    Merged,
}

/// A mapping that is being read. The last value of a key counts.
#[derive(Default)]
pub(crate) struct Mapping {
    values: Map<String, Value>,
    places: BTreeMap<u64, (Place, Origin)>,
}

impl Mapping {
    pub fn insert(
        &mut self,
        key: String,
        line: u32,
        mut node: Node,
        budget: &mut Budget,
    ) -> Result<(), Error> {
        budget.spend(limits::of_key(&key, self.values.len()), line)?;
        node.place.line = line;
        self.put(key, node, Origin::Written);
        Ok(())
    }

    /// Adds the keys of another mapping. Unlike YAML's own rule, kubectl lets them replace earlier ones.
    pub fn merge(&mut self, mut other: Node, budget: &mut Budget) -> Result<(), Error> {
        if let Value::Object(entries) = other.value {
            for (key, value) in entries {
                budget.spend(limits::of_key("", self.values.len()), other.place.line)?;
                let place = other.place.take(&key).unwrap_or_default();
                self.put(key, Node { value, place }, Origin::Merged);
            }
        }
        Ok(())
    }

    fn put(&mut self, key: String, Node { value, mut place }: Node, origin: Origin) {
        place.key = digest(&key);
        if let Some((earlier, earlier_origin)) = self.places.get(&place.key) {
            let differs = self.values.get(&key) != Some(&value);
            place.replaced = if differs && *earlier_origin == Origin::Written {
                earlier.line
            } else {
                earlier.replaced
            };
        }
        self.values.insert(key, value);
        self.places.insert(place.key, (place, origin));
    }

    pub fn finish(self, line: u32, budget: &mut Budget) -> Result<Node, Error> {
        budget.spend(limits::VALUE, line)?;
        let mut places = Vec::with_capacity(self.places.len());
        places.extend(self.places.into_values().map(|(place, _)| place));
        let parts = Parts::Mapping(places.into());
        Ok(Node::new(self.values.into(), line, parts))
    }
}
