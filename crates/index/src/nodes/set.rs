//! Sets of nodes.

/// A node's place in every set. It is given to another once the node is gone.
pub(super) type Slot = usize;

/// A set of nodes, with one bit for each.
#[derive(Clone, Debug, Default)]
pub struct NodeSet(Vec<u64>);

impl NodeSet {
    /// How many nodes it has.
    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|word| *word == 0)
    }

    /// The nodes that are in both.
    #[must_use]
    pub fn and(&self, other: &Self) -> Self {
        let pairs = self.0.iter().zip(&other.0);
        Self(pairs.map(|(ours, theirs)| ours & theirs).collect())
    }

    /// The nodes that are in either.
    #[must_use]
    pub fn or(&self, other: &Self) -> Self {
        let mut both = self.clone();
        both.add(other);
        both
    }

    /// The nodes that are in this and not in the other.
    #[must_use]
    pub fn without(&self, other: &Self) -> Self {
        let mut rest = self.clone();
        for (ours, theirs) in rest.0.iter_mut().zip(&other.0) {
            *ours &= !theirs;
        }
        rest
    }

    pub(super) fn add(&mut self, other: &Self) {
        if self.0.len() < other.0.len() {
            self.0.resize(other.0.len(), 0);
        }
        for (ours, theirs) in self.0.iter_mut().zip(&other.0) {
            *ours |= theirs;
        }
    }

    pub(super) fn contains(&self, slot: Slot) -> bool {
        let word = self.0.get(slot / 64);
        word.is_some_and(|word| word & bit(slot) != 0)
    }

    pub(super) fn set(&mut self, slot: Slot, present: bool) {
        if present {
            if self.0.len() <= slot / 64 {
                self.0.resize(slot / 64 + 1, 0);
            }
            self.0[slot / 64] |= bit(slot);
        } else if let Some(word) = self.0.get_mut(slot / 64) {
            *word &= !bit(slot);
        }
    }

    pub(super) fn slots(&self) -> impl Iterator<Item = Slot> {
        let words = self.0.iter().enumerate().filter(|(_, word)| **word != 0);
        words.flat_map(|(index, word)| {
            (index * 64..index * 64 + 64).filter(move |slot| word & bit(*slot) != 0)
        })
    }
}

fn bit(slot: Slot) -> u64 {
    1 << (slot % 64)
}
