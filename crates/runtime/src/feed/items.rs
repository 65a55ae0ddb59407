//! Cutting the JSON of a list into its items, as the bytes arrive.

use std::mem;

/// The depth inside the list's one array, `items`.
const IN_ITEMS: usize = 2;

/// Follows brackets and strings, and nothing else of JSON.
#[derive(Default)]
pub(super) struct Splitter {
    depth: usize,
    in_string: bool,
    after_backslash: bool,
    in_array: bool,
    item: Vec<u8>,
    envelope: Vec<u8>,
}

impl Splitter {
    /// Reads up to the end of the next item. Gives how many bytes it took, and the item if it ended among them.
    pub fn take(&mut self, bytes: &[u8]) -> (usize, Option<Vec<u8>>) {
        let mut taken = 0;
        while taken < bytes.len() {
            if self.in_item() {
                let rest = &bytes[taken..];
                let length = self.scan_item(rest);
                self.item.extend_from_slice(&rest[..length]);
                let ended = !self.in_item();
                return (taken + length, ended.then(|| mem::take(&mut self.item)));
            }
            self.take_outside_item(bytes[taken]);
            taken += 1;
        }
        (taken, None)
    }

    /// The list with an empty `items`. It is whole JSON only if the list was.
    pub fn envelope(&self) -> &[u8] {
        &self.envelope
    }

    fn in_item(&self) -> bool {
        self.in_array && self.depth > IN_ITEMS
    }

    /// How many of these bytes belong to the item that is being read.
    fn scan_item(&mut self, bytes: &[u8]) -> usize {
        for (index, &byte) in bytes.iter().enumerate() {
            self.step(byte);
            if self.depth == IN_ITEMS {
                return index + 1;
            }
        }
        bytes.len()
    }

    fn take_outside_item(&mut self, byte: u8) {
        let was_in_array = self.in_array;
        let opens_array = byte == b'[' && !self.in_string && self.depth == IN_ITEMS - 1;
        self.step(byte);
        self.in_array = opens_array || (was_in_array && self.depth >= IN_ITEMS);
        let is_between_items = was_in_array && self.in_array;
        if self.in_item() {
            self.item.push(byte);
        } else if !is_between_items {
            self.envelope.push(byte);
        }
    }

    fn step(&mut self, byte: u8) {
        if self.after_backslash {
            self.after_backslash = false;
            return;
        }
        match (self.in_string, byte) {
            (true, b'\\') => self.after_backslash = true,
            (_, b'"') => self.in_string = !self.in_string,
            (false, b'{' | b'[') => self.depth += 1,
            (false, b'}' | b']') => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_come_out_whole_wherever_the_bytes_are_cut() {
        let items = [r#"{"a":"}]\"\\","b":[{"c":[]}]}"#, "{}", r#"{"é":"["}"#];
        let list = format!(
            r#"{{"kind":"[","items":[{}],"metadata":{{"a":[{{}}]}}}}"#,
            items.join(" ,\n")
        );
        for size in 1..=list.len() {
            let mut splitter = Splitter::default();
            let mut found = Vec::new();
            for mut chunk in list.as_bytes().chunks(size) {
                while !chunk.is_empty() {
                    let (taken, item) = splitter.take(chunk);
                    found.extend(item);
                    chunk = &chunk[taken..];
                }
            }
            assert_eq!(found, items.map(str::as_bytes));
            let envelope = br#"{"kind":"[","items":[],"metadata":{"a":[{}]}}"#;
            assert_eq!(splitter.envelope(), envelope);
        }
    }
}
