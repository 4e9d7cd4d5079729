//! The k best of a stream of (value, row), of which the earlier wins among equals.

use std::cmp::Ordering;

type Entry = (f32, usize);

fn best_first(a: &Entry, b: &Entry) -> Ordering {
    (b.0 + 0.0).total_cmp(&(a.0 + 0.0)).then(a.1.cmp(&b.1))
}

#[derive(Clone, Debug)]
pub(super) struct Shortlist {
    k: usize,
    /// Fewer than 2 k, in no order.
    entries: Vec<Entry>,
    bar: f32,
}

impl Shortlist {
    pub fn new(k: usize) -> Self {
        Self { k, entries: Vec::new(), bar: f32::MIN }
    }

    /// Adds an entry. Returns what a later value must exceed to matter.
    #[cold]
    pub fn offer(&mut self, value: f32, row: usize) -> f32 {
        self.entries.push((value, row));
        if self.entries.len() == 2 * self.k {
            self.bar = self.entries.select_nth_unstable_by(self.k - 1, best_first).1.0;
            self.entries.truncate(self.k);
        }
        self.bar
    }

    /// The k best of all `lists`, each then divided by the `length` of its row, in order.
    pub fn merged<'a>(
        lists: impl Iterator<Item = &'a Self>,
        k: usize,
        length: impl Fn(usize) -> f32,
    ) -> Vec<Entry> {
        let mut entries: Vec<_> = lists.flat_map(|list| &list.entries).copied().collect();
        entries.sort_unstable_by(best_first);
        entries.truncate(k);
        entries.iter_mut().for_each(|(value, row)| *value /= length(*row));
        entries.sort_unstable_by(best_first);
        entries
    }
}
