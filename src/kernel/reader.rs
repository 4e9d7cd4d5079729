//! Reading the non-zeros of an image through a value map.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::{Preparation, ValueMap};
use crate::matrix::{Entries, Features};
use crate::runtime::Aligned;

/// Buffers for reading images, one after another.
#[derive(Default)]
pub(crate) struct Reader {
    entries: Entries<f32>,
    buffer: Vec<f32>,
    dense: Aligned<f32>,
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

    /// The components of all `columns` of a row, zeros too.
    #[inline(always)]
    pub fn read_dense<'r, S: Simd>(
        &'r mut self,
        simd: S,
        x: &'r Features,
        map: &ValueMap,
        row: usize,
        columns: Range<usize>,
    ) -> &'r [f32] {
        let components = map.components();
        let out = self.dense.scratch(columns.len() * components);
        if map.origin().is_none() && x.is_dense_f32() {
            let values = x.dense_f32(simd, row, &columns, &mut self.entries).unwrap_or_default();
            if map.is_identity() {
                return values;
            }
            map.apply(simd, values, out);
            return out;
        }
        x.next_nonzeros(simd, (row, &mut 0), columns.clone(), map.origin(), &mut self.entries);
        let mapped = map.expand(simd, &self.entries, &mut self.buffer);
        if mapped.len() == out.len() {
            return mapped;
        }
        out.fill(0.0);
        let entries = (self.entries.columns(), mapped);
        specialise!(components in [1, 2, 3] => scatter(entries, columns.start, components, out));
        out
    }
}

/// Writes the components of each entry to its column in `out`.
#[inline(always)]
fn scatter(
    (columns, mapped): (&[u32], &[f32]),
    first_column: usize,
    components: usize,
    out: &mut [f32],
) {
    for (&column, phi) in columns.iter().zip(mapped.chunks_exact(components)) {
        let start = (column as usize - first_column) * components;
        out[start..][..components].copy_from_slice(phi);
    }
}
