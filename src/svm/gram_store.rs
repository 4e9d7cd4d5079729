//! The store that holds one n x n matrix. A problem's state is the score of every image.

use fearless_simd::prelude::*;

use super::Store;
use crate::Result;
use crate::error::check_length;
use crate::linalg::add_scaled;

/// Row j holds the effect of image j on every score.
#[derive(Clone, Copy, Debug)]
pub struct GramStore<'a> {
    gram: &'a [f32],
    images: usize,
}

impl<'a> GramStore<'a> {
    pub fn new(gram: &'a [f32], images: usize) -> Result<Self> {
        check_length("the Gram matrix", gram.len(), images * images)?;
        Ok(Self { gram, images })
    }
}

impl Store for GramStore<'_> {
    type Batch = ();

    fn images(&self) -> usize {
        self.images
    }

    fn state_len(&self) -> usize {
        self.images
    }

    /// Rows that stay in the shared cache while every problem takes its turn: 8 MiB of f32.
    fn batch_len(&self, _problems: usize) -> usize {
        (2usize << 20).div_ceil(self.images.max(1))
    }

    fn load(&self, _images: &[u32], _batch: &mut ()) {}

    #[inline(always)]
    fn score<S: Simd>(&self, _: S, state: &[f32], _: &(), _slot: usize, image: usize) -> f32 {
        state[image]
    }

    #[inline(always)]
    fn step<S: Simd>(
        &self,
        simd: S,
        state: (&mut [f32], usize),
        _: &(),
        _slot: usize,
        image: usize,
        change: f32,
    ) {
        add_scaled(simd, state.0, change, &self.gram[image * self.images..][..self.images]);
    }
}
