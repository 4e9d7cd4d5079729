//! The non-zeros that reading an image gives.

use fearless_simd::prelude::*;

use super::Values;
use super::halves::Widened;
use super::values::{convert, with_values};
use crate::runtime::Real;

/// A reusable list of (column, value) pairs.
#[derive(Debug, Default)]
pub struct Entries<T> {
    columns: Vec<u32>,
    values: Vec<T>,
    len: usize,
    /// Where 16-bit values wait to be read.
    pub(super) widened: Option<Box<Widened>>,
}

impl<T: Real> Entries<T> {
    #[inline(always)]
    pub fn columns(&self) -> &[u32] {
        &self.columns[..self.len]
    }

    #[inline(always)]
    pub fn values(&self) -> &[T] {
        &self.values[..self.len]
    }

    /// Makes the list `len` long, and returns it for writing.
    #[inline(always)]
    pub(super) fn resized(&mut self, len: usize) -> (&mut [u32], &mut [T]) {
        if self.values.len() < len {
            self.columns.resize(len, 0);
            self.values.resize(len, T::ZERO);
        }
        self.len = len;
        (&mut self.columns[..len], &mut self.values[..len])
    }

    /// Keeps the non-zeros of `dense`, whose first column is `first`.
    #[inline(always)]
    pub(super) fn compress<S: Simd>(&mut self, simd: S, dense: Values, first: usize) {
        self.resized(with_values!(dense, x => x.len()));
        let mut read = 0;
        let mut kept = 0;
        if let (Values::F32(x), Some(values)) = (dense, T::as_f32(&mut self.values)) {
            let lanes = S::f32s::LEN;
            let mut columns = S::u32s::from_fn(simd, |lane| (first + lane) as u32);
            for chunk in x.chunks_exact(lanes) {
                let chunk = S::f32s::from_slice(simd, chunk);
                let keep = chunk.simd_ne(0.0);
                chunk.compress(keep).store_slice(&mut values[kept..kept + lanes]);
                columns.compress(keep).store_slice(&mut self.columns[kept..kept + lanes]);
                kept += keep.to_bitmask().count_ones() as usize;
                columns += lanes as u32;
                read += lanes;
            }
        }
        with_values!(dense, x => self.compress_rest(&x[read..], first + read, kept));
    }

    /// The same, a value at a time, after the first `kept` entries.
    #[inline(always)]
    fn compress_rest<V: Real>(&mut self, dense: &[V], first: usize, mut kept: usize) {
        for (offset, &value) in dense.iter().enumerate() {
            self.columns[kept] = (first + offset) as u32;
            self.values[kept] = convert(value);
            kept += usize::from(value != V::ZERO);
        }
        self.len = kept;
    }
}
