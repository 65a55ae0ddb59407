use json_patch::{AddOperation, Patch, PatchOperation, jsonptr::PointerBuf};
use serde_json::{Map, Value};

/// Builds a JSON patch that is certain to apply.
///
/// Callers name a place by its keys, which are escaped here. Each edit is made to a copy of the object as it is
/// recorded, so the next one sees which parents exist by then.
pub struct Editor {
    object: Value,
    operations: Vec<PatchOperation>,
}

impl Editor {
    /// Starts an empty patch of `object`.
    pub fn new(object: Value) -> Self {
        Self { object, operations: Vec::new() }
    }

    /// Sets the value at `path`, creating maps that are absent or null on the way. Does nothing if it is so already.
    pub fn set(&mut self, path: &[&str], value: Value) {
        if self.get(path) == Some(&value) {
            return;
        }
        // `add` needs the parent to exist and replaces what it aims at, so it aims at the first step that is no map.
        let maps = (1..path.len()).take_while(|depth| self.get(&path[..*depth]).is_some_and(Value::is_object)).count();
        let (target, below) = path.split_at((maps + 1).min(path.len()));
        let value = below.iter().rev().fold(value, |inner, key| Map::from_iter([((*key).into(), inner)]).into());
        self.add(PointerBuf::from_tokens(target.iter().copied()), value);
    }

    /// Appends to the list at `path`, creating it if it is absent or null.
    pub fn push(&mut self, path: &[&str], item: Value) {
        if self.get(path).is_some_and(Value::is_array) {
            self.add(PointerBuf::from_tokens(path.iter().copied().chain(["-"])), item);
        } else {
            self.set(path, Value::Array(vec![item]));
        }
    }

    /// The edits so far.
    pub fn finish(self) -> Patch {
        Patch(self.operations)
    }

    fn get(&self, path: &[&str]) -> Option<&Value> {
        path.iter().try_fold(&self.object, |value, key| value.get(key))
    }

    fn add(&mut self, path: PointerBuf, value: Value) {
        let operation = PatchOperation::Add(AddOperation { path, value });
        // This fails only if the object itself is no map, and then there is nothing to patch.
        if json_patch::patch(&mut self.object, std::slice::from_ref(&operation)).is_ok() {
            self.operations.push(operation);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn parents_that_are_absent_null_empty_or_filled_all_work() {
        let cases = [
            (json!({}), json!({"a": {"map": {"x/~y": 1}, "list": [2, 3]}})),
            (json!({"a": null}), json!({"a": {"map": {"x/~y": 1}, "list": [2, 3]}})),
            (json!({"a": {"map": null, "list": null}}), json!({"a": {"map": {"x/~y": 1}, "list": [2, 3]}})),
            (json!({"a": {"map": {}, "list": []}}), json!({"a": {"map": {"x/~y": 1}, "list": [2, 3]}})),
            (
                json!({"a": {"map": {"k": 0}, "list": [0]}}),
                json!({"a": {"map": {"k": 0, "x/~y": 1}, "list": [0, 2, 3]}}),
            ),
        ];
        for (mut object, expected) in cases {
            let mut editor = Editor::new(object.clone());
            editor.set(&["a", "map", "x/~y"], json!(1));
            editor.push(&["a", "list"], json!(2));
            editor.push(&["a", "list"], json!(3));
            json_patch::patch(&mut object, &editor.finish()).unwrap();
            assert_eq!(object, expected);

            let mut again = Editor::new(object);
            again.set(&["a", "map", "x/~y"], json!(1));
            assert!(again.finish().is_empty());
        }
    }
}
