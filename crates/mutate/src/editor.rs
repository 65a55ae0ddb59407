use json_patch::{
    AddOperation, MoveOperation, Patch, PatchOperation, RemoveOperation, ReplaceOperation,
    jsonptr::PointerBuf,
};
use serde_json::{Map, Value};

/// Builds a JSON patch that is certain to apply.
///
/// Callers name a place by its keys and indexes, which are escaped here. An operation is recorded only together with
/// its effect on a copy of the object, so the next one sees which parents exist by then.
pub struct Editor {
    object: Value,
    operations: Vec<PatchOperation>,
}

fn pointer(path: &[&str]) -> PointerBuf {
    PointerBuf::from_tokens(path.iter().copied())
}

/// The index that a step names. A JSON pointer allows neither a sign nor a leading zero.
fn index(step: &str, items: &[Value]) -> Option<usize> {
    let plain = step == "0" || !step.starts_with(['0', '+']);
    step.parse()
        .ok()
        .filter(|index| plain && *index < items.len())
}

impl Editor {
    /// Starts an empty patch of `object`.
    pub fn new(object: Value) -> Self {
        Self {
            object,
            operations: Vec::new(),
        }
    }

    /// The object with the edits so far.
    pub fn object(&self) -> &Value {
        &self.object
    }

    /// The value at `path`, or null.
    pub fn get(&self, path: &[&str]) -> &Value {
        let found = path
            .iter()
            .try_fold(&self.object, |value, step| match value {
                Value::Array(items) => items.get(index(step, items)?),
                other => other.get(step),
            });
        found.unwrap_or(&Value::Null)
    }

    /// Sets the value at `path`, creating maps that are absent or null on the way. Does nothing if it is so already.
    pub fn set(&mut self, path: &[&str], value: Value) {
        if *self.get(path) == value {
            return;
        }
        // `add` needs the parent to exist and replaces what it aims at, so it aims at the first step that leads nowhere.
        let leads_on = |depth: &usize| match self.get(&path[..*depth]) {
            Value::Array(items) => index(path[*depth], items).is_some(),
            other => other.is_object(),
        };
        let (target, below) = path.split_at((0..path.len()).take_while(leads_on).count());
        let value = below.iter().rev().fold(value, |inner, key| {
            Map::from_iter([((*key).into(), inner)]).into()
        });
        let Some((last, parent)) = target.split_last() else {
            return;
        };
        let path = pointer(target);
        let operation = match self.get_mut(parent) {
            Some(Value::Object(map)) => {
                map.insert((*last).into(), value.clone());
                PatchOperation::Add(AddOperation { path, value })
            }
            Some(Value::Array(items)) => {
                let Some(index) = index(last, items) else {
                    return;
                };
                items[index] = value.clone();
                PatchOperation::Replace(ReplaceOperation { path, value })
            }
            _ => return,
        };
        self.operations.push(operation);
    }

    /// Appends to the list at `path`, creating it if it is absent or null.
    pub fn push(&mut self, path: &[&str], item: Value) {
        if let Some(Value::Array(items)) = self.get_mut(path) {
            items.push(item.clone());
            let path = pointer(path).with_trailing_token("-");
            self.operations
                .push(PatchOperation::Add(AddOperation { path, value: item }));
        } else {
            self.set(path, Value::Array(vec![item]));
        }
    }

    /// Removes a key or an item, if it is there.
    pub fn remove(&mut self, path: &[&str]) {
        let Some((last, parent)) = path.split_last() else {
            return;
        };
        let removed = match self.get_mut(parent) {
            Some(Value::Object(map)) => map.remove(*last),
            Some(Value::Array(items)) => index(last, items).map(|index| items.remove(index)),
            _ => None,
        };
        self.operations.extend(removed.map(|_| {
            PatchOperation::Remove(RemoveOperation {
                path: pointer(path),
            })
        }));
    }

    /// Removes the items of a list that `unwanted` picks.
    pub fn remove_where(&mut self, path: &[&str], unwanted: impl Fn(&Value) -> bool) {
        let items = crate::items(self.get(path)).iter().enumerate().rev();
        let picked: Vec<String> = items
            .filter(|(_, item)| unwanted(item))
            .map(|(at, _)| at.to_string())
            .collect();
        for at in picked {
            self.remove(&[path, &[&at]].concat());
        }
    }

    /// Sorts a list by moving its items. Those with equal keys keep their order.
    pub fn sort<K: Ord>(&mut self, path: &[&str], key: impl Fn(&Value) -> K) {
        let Some(Value::Array(items)) = self.get_mut(path) else {
            return;
        };
        let mut keys: Vec<K> = items.iter().map(key).collect();
        let mut moves = Vec::new();
        for from in 1..keys.len() {
            let to = keys[..from].partition_point(|earlier| *earlier <= keys[from]);
            if to < from {
                keys[to..=from].rotate_right(1);
                items[to..=from].rotate_right(1);
                let [from, path] = [from, to].map(|index| pointer(path).with_trailing_token(index));
                moves.push(PatchOperation::Move(MoveOperation { from, path }));
            }
        }
        self.operations.append(&mut moves);
    }

    /// The edits so far.
    pub fn operations(&self) -> &[PatchOperation] {
        &self.operations
    }

    /// The patch.
    pub fn finish(self) -> Patch {
        Patch(self.operations)
    }

    fn get_mut(&mut self, path: &[&str]) -> Option<&mut Value> {
        path.iter()
            .try_fold(&mut self.object, |value, step| match value {
                Value::Array(items) => index(step, items).map(|index| &mut items[index]),
                other => other.get_mut(step),
            })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn parents_that_are_absent_null_empty_or_filled_all_work() {
        let cases = [
            (
                json!({}),
                json!({"a": {"map": {"x/~y": 1}, "list": [2, 3]}}),
            ),
            (
                json!({"a": null}),
                json!({"a": {"map": {"x/~y": 1}, "list": [2, 3]}}),
            ),
            (
                json!({"a": {"map": null, "list": null}}),
                json!({"a": {"map": {"x/~y": 1}, "list": [2, 3]}}),
            ),
            (
                json!({"a": {"map": {}, "list": []}}),
                json!({"a": {"map": {"x/~y": 1}, "list": [2, 3]}}),
            ),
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

    #[test]
    fn any_edits_of_any_object_give_a_patch_that_applies() {
        const STEPS: [&str; 9] = ["a", "b", "0", "1", "01", "+1", "-", "~1", "/"];
        let values = [
            json!(null),
            json!(1),
            json!({}),
            json!([]),
            json!([3, {"a": [2, 1]}, 1]),
            json!({"a": {"0": []}}),
        ];
        for seed in 0..2000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut object = rng.choice(&values).unwrap().clone();
            let mut editor = Editor::new(object.clone());
            for _ in 0..20 {
                let path: Vec<&str> = (0..rng.usize(..4))
                    .map(|_| rng.choice(STEPS).unwrap())
                    .collect();
                let value = rng.choice(&values).unwrap().clone();
                match rng.u8(..5) {
                    0 => editor.set(&path, value),
                    1 => editor.push(&path, value),
                    2 => editor.remove(&path),
                    3 => editor.remove_where(&path, |item| *item == value),
                    _ => editor.sort(&path, Value::to_string),
                }
            }
            json_patch::patch(&mut object, editor.operations()).unwrap();
            assert_eq!(&object, editor.object(), "seed {seed}");
        }
    }
}
