//! The sparse product in 16-bit integers, for maps of two components.
//!
//! That product is bound by reading the panel from cache. With both components in one 32-bit lane
//! it reads half as much, and one instruction multiplies both. The rounding errors are near 1e-3 of
//! a term and average out, far below what a map so short is off by anyway.

use std::ops::Range;

use fearless_simd::{f32x16, i16x32, i32x16, prelude::*};

use super::chunking::Place;
use crate::linalg::{ROUNDING_SHIFT, largest_size, load, pack_pair, panel_width, rounded_bits};
use crate::runtime::Aligned;

/// The images in a panel.
const WIDTH: usize = panel_width::<f32>();
/// The largest integer in a panel: 13 bits, which leaves 18 of a sum's 31 for `BUDGET`.
const LEVELS: f32 = 8191.0;
/// The most that the integers of one image's entries in a chunk may add up to, in size. Together
/// with `LEVELS`, and half a step of rounding for each, it keeps sums within 31 bits.
const BUDGET: f32 = 250_000.0;

/// The entries of a block, with a step for each (chunk, row).
#[derive(Debug, Default)]
pub(super) struct RoundedEntries {
    pairs: Vec<i32>,
    steps: Vec<f32>,
}

impl RoundedEntries {
    /// `starts` bounds the runs of pairs in `values`.
    #[inline(always)]
    pub fn fill<S: Simd>(&mut self, simd: S, values: &[f32], starts: &[usize]) {
        self.pairs.resize(values.len() / 2, 0);
        self.steps.clear();
        for run in starts.windows(2) {
            let values = &values[2 * run[0]..2 * run[1]];
            let (chunks, tail) = values.as_chunks::<16>();
            let mut sizes = f32x16::splat(simd, 0.0);
            for chunk in chunks {
                sizes += f32x16::load_array_ref(simd, chunk).abs();
            }
            let total = sizes.reduce_sum() + tail.iter().map(|x| x.abs()).sum::<f32>();
            let largest = largest_size(values);
            // No integer may leave 16 bits, which end at 32 767.
            let step = (total / BUDGET).max(largest / 32_000.0).max(f32::MIN_POSITIVE);
            let inverse = step.recip();
            let pairs = &mut self.pairs[run[0]..run[1]];
            for (pair, [low, high]) in pairs.iter_mut().zip(values.as_chunks().0) {
                *pair = pack_pair(rounded_bits(low * inverse), rounded_bits(high * inverse));
            }
            self.steps.push(step);
        }
    }

    /// The pairs and the step of run number `index`, whose entries are `span`.
    #[inline(always)]
    pub fn run(&self, index: usize, span: Range<usize>) -> (&[i32], f32) {
        (&self.pairs[span], self.steps[index])
    }
}

/// A panel with one line for each slot, and a step for each image.
#[derive(Debug, Default)]
pub(super) struct RoundedPanel {
    lines: Aligned<i32>,
    steps: Aligned<f32>,
}

impl RoundedPanel {
    #[inline(always)]
    pub fn fill<S: Simd>(&mut self, simd: S, panel: &[f32]) {
        let mut scales = [f32x16::splat(simd, LEVELS * f32::MIN_POSITIVE); WIDTH / 16];
        for line in panel.as_chunks::<WIDTH>().0 {
            for (i, largest) in scales.iter_mut().enumerate() {
                *largest = largest.max(load(simd, line, 16 * i).abs());
            }
        }
        for (scale, steps) in scales.iter_mut().zip(self.steps.scratch(WIDTH).as_chunks_mut().0) {
            (*scale / LEVELS).store_array(steps);
            *scale = f32x16::splat(simd, LEVELS) / *scale;
        }
        let lines = self.lines.scratch(panel.len() / 2).as_chunks_mut::<WIDTH>().0;
        for (out, pair) in lines.iter_mut().zip(panel.as_chunks::<{ 2 * WIDTH }>().0) {
            for (i, (out, scale)) in out.as_chunks_mut::<16>().0.iter_mut().zip(scales).enumerate()
            {
                let low = load(simd, pair, 16 * i).mul_add(scale, ROUNDING_SHIFT);
                let high = load(simd, pair, WIDTH + 16 * i).mul_add(scale, ROUNDING_SHIFT);
                pack_pair::<i32x16<S>>(low.bitcast(), high.bitcast()).store_slice(out);
            }
        }
    }

    /// Adds to `out` the products of this panel with one image, which has `pairs` at `places`.
    #[inline(always)]
    pub fn add_row<S: Simd>(
        &self,
        simd: S,
        places: &[Place],
        (pairs, step): (&[i32], f32),
        out: &mut [f32; WIDTH],
    ) {
        let lines = self.lines.as_chunks::<WIDTH>().0;
        let mut sums = [i32x16::splat(simd, 0); WIDTH / 16];
        for (place, &pair) in places.iter().zip(pairs) {
            let pair = i32x16::splat(simd, pair).bitcast::<i16x32<S>>();
            for (sum, others) in sums.iter_mut().zip(lines[place.slot as usize].as_chunks().0) {
                let others = i32x16::load_array_ref(simd, others).bitcast::<i16x32<S>>();
                *sum += others.pairwise_dot_product(pair);
            }
        }
        for (i, sum) in sums.into_iter().enumerate() {
            let product = sum.to_float::<f32x16<S>>() * load(simd, &self.steps, 16 * i);
            product.mul_add(step, load(simd, out, 16 * i)).store_slice(&mut out[16 * i..][..16]);
        }
    }
}
