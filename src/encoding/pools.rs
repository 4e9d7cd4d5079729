//! The sums of votes in each cell of an image, and the region features that they end as.

use fearless_simd::{Simd, dispatch};

use super::code::Vote;
use super::normalise::level_words;
use super::{Encoder, Normalisation, Pooling};
use crate::runtime::Aligned;

/// A cell's sums are set aside after this many descriptors, before f32 starts to drop their terms.
const LONGEST_SUM: u32 = 8192;

pub(super) struct Pools<'a> {
    encoder: &'a Encoder,
    /// The length of a cell's pool.
    len: usize,
    values: Aligned<f32>,
    /// How many descriptors each cell's `values` hold.
    pending: Vec<u32>,
    /// The sums that were set aside, if any were.
    banked: Vec<f32>,
    counts: Vec<f32>,
}

impl<'a> Pools<'a> {
    pub fn new(encoder: &'a Encoder) -> Self {
        let count = encoder.cells.count();
        let len = encoder.code.pool_len();
        Self {
            encoder,
            len,
            values: Aligned::zeros(count * len),
            pending: vec![0; count],
            banked: Vec::new(),
            counts: vec![0.0; count],
        }
    }

    pub fn clear(&mut self) {
        self.values.fill(0.0);
        self.pending.fill(0);
        self.banked.clear();
        self.counts.fill(0.0);
    }

    #[inline(always)]
    pub fn add<S: Simd>(
        &mut self,
        simd: S,
        cell: usize,
        point: &[f32],
        votes: &[Vote],
        weight: f32,
    ) {
        let code = &*self.encoder.code;
        code.add(simd, point, votes, weight, &mut self.values[cell * self.len..][..self.len]);
        self.pending[cell] += 1;
        if self.pending[cell] == LONGEST_SUM && code.pooling() == Pooling::Sum {
            self.bank(cell);
        }
    }

    #[cold]
    fn bank(&mut self, cell: usize) {
        self.banked.resize(self.values.len(), 0.0);
        let span = cell * self.len..(cell + 1) * self.len;
        for (total, sum) in self.banked[span.clone()].iter_mut().zip(&mut self.values[span]) {
            *total += std::mem::take(sum);
        }
        self.counts[cell] += std::mem::take(&mut self.pending[cell]) as f32;
    }

    /// Writes the (N, d) features. Only `clear` may follow.
    pub fn finish(&mut self, out: &mut [f32]) {
        self.values.iter_mut().zip(&self.banked).for_each(|(sum, banked)| *sum += banked);
        self.counts.iter_mut().zip(&self.pending).for_each(|(count, &more)| *count += more as f32);
        for (region, features) in out.chunks_exact_mut(self.encoder.code.width()).enumerate() {
            dispatch!(self.encoder.level, _ => self.finish_region(region, features));
        }
    }

    #[inline(always)]
    fn finish_region(&self, region: usize, features: &mut [f32]) {
        let Encoder { code, cells, normalisation, word_floor, .. } = self.encoder;
        let mut count = [0.0];
        cells.combine(region, Pooling::Sum, &self.counts, &mut count);
        cells.combine(region, code.pooling(), &self.values, features);
        code.finish(count[0], features);
        let mut whole = *normalisation;
        if let Some(floor) = *word_floor {
            Normalisation { norm: None, ..whole }.apply(features);
            level_words(features, code.dimension(), floor);
            whole.power = 1.0;
        }
        whole.apply(features);
    }
}
