//! How the Gram product cuts words into chunks, and where a value lies in one.

use std::ops::Range;

/// How a range of words is cut. Within a chunk, a value's slot is `word * regions + region`.
#[derive(Clone, Debug)]
pub(super) struct Chunking {
    pub words: Range<usize>,
    /// A chunk has `2^shift` words.
    pub shift: u32,
    pub regions: usize,
    pub storage: Storage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Storage {
    Sparse,
    /// Zeros too, and no places.
    Dense,
    /// Sparse, and also as integers.
    Rounded,
}

impl Chunking {
    pub fn chunks(&self) -> usize {
        self.words.len().div_ceil(1 << self.shift)
    }

    /// The slots of `chunk`; the last may be short.
    pub fn slots(&self, chunk: usize) -> usize {
        (self.words.len() - (chunk << self.shift)).min(1 << self.shift) * self.regions
    }
}

/// Where a value lies in its chunk.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Place {
    pub slot: u16,
    pub region: u16,
}
