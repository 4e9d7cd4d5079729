//! The sparse product in 16-bit integers, for maps of two components or more.
//!
//! That product is bound by reading the panel from cache. With two components in one 32-bit lane
//! it reads half as much, and one instruction multiplies both. An odd last component shares its
//! lane with that of another image instead. The rounding errors are near 1e-3 of a term and average
//! out, far below what a short map is off by anyway.

use std::ops::Range;

use fearless_simd::{f32x16, i16x32, i32x16, prelude::*};

use super::chunking::Place;
use crate::linalg::{ROUNDING_SHIFT, largest_size, load, pack_pair, panel_width, rounded_bits};
use crate::runtime::Aligned;

/// The images in a panel.
const WIDTH: usize = panel_width::<f32>();
/// The lanes that one component of a slot takes.
const HALF: usize = WIDTH / 2;
/// The largest integer in a panel: 13 bits, which leaves 18 of a sum's 31 for `BUDGET`.
const LEVELS: f32 = 8191.0;
/// The most that the integers of one image's entries in a chunk may add up to, in size. Together
/// with `LEVELS`, and half a step of rounding for each, it keeps sums within 31 bits.
const BUDGET: f32 = 250_000.0;

/// The entries of a block, with a step for each (chunk, row).
#[derive(Debug, Default)]
pub(super) struct RoundedEntries {
    pairs: Vec<i32>,
    pairs_an_entry: usize,
    steps: Vec<f32>,
}

impl RoundedEntries {
    /// `starts` bounds the runs of entries in `values`.
    #[inline(always)]
    pub fn fill<S: Simd>(&mut self, simd: S, components: usize, values: &[f32], starts: &[usize]) {
        let each = components.div_ceil(2);
        self.pairs_an_entry = each;
        self.pairs.resize(values.len() / components * each, 0);
        self.steps.clear();
        for run in starts.windows(2) {
            let values = &values[components * run[0]..components * run[1]];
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
            let entries = self.pairs[each * run[0]..each * run[1]].chunks_exact_mut(each);
            for (pairs, entry) in entries.zip(values.chunks_exact(components)) {
                let bits = |s: usize| entry.get(s).map_or(0, |x| rounded_bits(x * inverse));
                for (i, pair) in pairs.iter_mut().enumerate() {
                    *pair = pack_pair(bits(2 * i), bits(2 * i + 1));
                }
            }
            self.steps.push(step);
        }
    }

    /// The pairs and the step of run number `index`, whose entries are `span`.
    #[inline(always)]
    pub fn run(&self, index: usize, span: Range<usize>) -> (&[i32], f32) {
        let each = self.pairs_an_entry;
        (&self.pairs[each * span.start..each * span.end], self.steps[index])
    }
}

/// A panel of half the size, and a step for each image. Lane j of an odd last component holds
/// images j and j + `HALF`.
#[derive(Debug, Default)]
pub(super) struct RoundedPanel {
    lines: Aligned<i32>,
    steps: Aligned<f32>,
}

impl RoundedPanel {
    #[inline(always)]
    pub fn fill<S: Simd>(&mut self, simd: S, components: usize, panel: &[f32]) {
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
        let slots = self.lines.scratch(panel.len() / 2).chunks_exact_mut(components * HALF);
        for (out, slot) in slots.zip(panel.chunks_exact(components * WIDTH)) {
            // Each line of `out` takes two of `slot`, and half a line the two halves of one.
            for (out, values) in out.chunks_mut(WIDTH).zip(slot.chunks(2 * WIDTH)) {
                let apart = out.len();
                for (i, out) in out.as_chunks_mut::<16>().0.iter_mut().enumerate() {
                    let [low, high] = [16 * i, 16 * i + apart].map(
                        #[inline(always)]
                        |first| {
                            let values = f32x16::from_slice(simd, &values[first..first + 16]);
                            values.mul_add(scales[first % WIDTH / 16], ROUNDING_SHIFT).bitcast()
                        },
                    );
                    pack_pair::<i32x16<S>>(low, high).store_slice(out);
                }
            }
        }
    }

    /// Adds to `out` the products of this panel with one image, which has `pairs` at `places`.
    #[inline(always)]
    pub fn add_row<S: Simd>(
        &self,
        (simd, components): (S, usize),
        places: &[Place],
        (pairs, step): (&[i32], f32),
        out: &mut [f32; WIDTH],
    ) {
        let lines = &self.lines[..];
        let size = components * HALF;
        let mut sums = [i32x16::splat(simd, 0); WIDTH / 16];
        for (place, pairs) in places.iter().zip(pairs.chunks_exact(components.div_ceil(2))) {
            let start = place.slot as usize * size;
            let (whole, odd) = lines[start..start + size].as_chunks::<WIDTH>();
            for (line, &pair) in whole.iter().zip(pairs) {
                add_products(simd, &mut sums, line, pair);
            }
            if components % 2 == 1 {
                let (first, second) = sums.split_at_mut(HALF / 16);
                add_products(simd, first, odd, pairs[components / 2]);
                add_products(simd, second, odd, pairs[components / 2] << 16);
            }
        }
        for (i, sum) in sums.into_iter().enumerate() {
            let product = sum.to_float::<f32x16<S>>() * load(simd, &self.steps, 16 * i);
            product.mul_add(step, load(simd, out, 16 * i)).store_slice(&mut out[16 * i..][..16]);
        }
    }
}

/// Adds to each sum the products of both halves of a lane of `line` with those of `pair`.
#[inline(always)]
fn add_products<S: Simd>(simd: S, sums: &mut [i32x16<S>], line: &[i32], pair: i32) {
    let pair = i32x16::splat(simd, pair).bitcast::<i16x32<S>>();
    for (sum, others) in sums.iter_mut().zip(line.as_chunks().0) {
        let others = i32x16::load_array_ref(simd, others).bitcast::<i16x32<S>>();
        *sum += others.pairwise_dot_product(pair);
    }
}
