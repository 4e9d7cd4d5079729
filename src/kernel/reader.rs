//! Reading the non-zeros of an image through a value map.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::{Preparation, ValueMap};
use crate::matrix::{Entries, Features};

/// Buffers for reading images, one after another.
#[derive(Default)]
pub(crate) struct Reader {
    entries: Entries<f32>,
    buffer: Vec<f32>,
}

impl Reader {
    /// The columns of a row, among `columns`, that may not map to zero, and their components.
    /// `place` is the row and its bookmark, as in [`Features::next_nonzeros`].
    #[inline(always)]
    pub fn read<S: Simd>(
        &mut self,
        simd: S,
        x: &Features,
        map: &ValueMap,
        place: (usize, &mut u32),
        columns: Range<usize>,
    ) -> (&[u32], &[f32]) {
        x.next_nonzeros(simd, place, columns, map.origin(), &mut self.entries);
        (self.entries.columns(), map.expand(simd, &self.entries, &mut self.buffer))
    }
}
