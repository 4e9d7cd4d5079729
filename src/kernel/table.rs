//! Functions of one value as lookup tables.

use fearless_simd::{f32x4, f32x16, f64x8, prelude::*};

use crate::Result;
use crate::error::{check_value, count_rows};

/// Functions sampled on a logarithmic grid and interpolated linearly.
///
/// The nodes are the f32 numbers from `2^lowest` upwards that have `bits` bits of mantissa, times
/// `scale`. So a value's own bits give its node and its place between two, with no logarithm.
/// Values outside the grid take the nearest node; the first node should be zero.
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    /// For each node, its components and then their rise per unit in the last place.
    nodes: Vec<f32>,
    components: usize,
    factor: f32,
    shift: u32,
    first: u32,
    last: u32,
}

impl Table {
    pub fn new(
        samples: &[f32],
        components: usize,
        scale: f64,
        lowest: i32,
        bits: u32,
    ) -> Result<Self> {
        let count = count_rows("the table", samples.len(), components)?;
        check_value(bits <= 12, "bits", "at most 12", bits)?;
        let fits = count > 0 && lowest >= -126 && i64::from(lowest) + (count >> bits) as i64 <= 127;
        check_value(fits, "the table", "within the range of f32", (lowest, count))?;
        let shift = 23 - bits;
        let first = ((lowest + 127) as u32) << 23;
        let mut nodes = Vec::with_capacity(2 * samples.len());
        for (i, node) in samples.chunks_exact(components).enumerate() {
            let next = &samples[(i + 1).min(count - 1) * components..];
            nodes.extend(node);
            nodes.extend(node.iter().zip(next).map(|(a, b)| (b - a) / (1 << shift) as f32));
        }
        let last = first + ((count as u32 - 1) << shift);
        Ok(Self { nodes, components, factor: scale.recip() as f32, shift, first, last })
    }

    pub fn components(&self) -> usize {
        self.components
    }

    /// Where each of up to 64 values lies: its node, and the units in the last place beyond it.
    /// This is apart from the lookups so that it vectorises.
    #[inline(always)]
    fn locate(&self, values: &[f32], nodes: &mut [u32; 64], rests: &mut [f32; 64]) {
        for ((node, rest), value) in nodes.iter_mut().zip(rests).zip(values) {
            let bits = (value * self.factor).abs().to_bits().max(self.first).min(self.last);
            *node = (bits - self.first) >> self.shift;
            *rest = (bits & ((1 << self.shift) - 1)) as i32 as f32;
        }
    }

    /// Two components, sixteen values at a time. Returns how many values it took.
    #[inline(always)]
    fn look_up_pairs<S: Simd>(
        &self,
        simd: S,
        nodes: &[u32],
        rests: &[f32],
        out: &mut [f32],
    ) -> usize {
        let table = self.nodes.as_chunks::<4>().0;
        let batches = nodes.as_chunks::<16>().0.iter().zip(rests.as_chunks().0);
        for ((nodes, rests), out) in batches.zip(out.as_chunks_mut::<32>().0) {
            let mut quarters = [f64x8::splat(simd, 0.0); 4];
            for (quarter, nodes) in quarters.iter_mut().zip(nodes.as_chunks::<4>().0) {
                let mut rows = [f32x4::splat(simd, 0.0); 4];
                for (row, &node) in rows.iter_mut().zip(nodes) {
                    *row = f32x4::load_array_ref(simd, &table[node as usize]);
                }
                *quarter = rows[0].combine(rows[1]).combine(rows[2].combine(rows[3])).bitcast();
            }
            let rests = f32x16::load_array_ref(simd, rests);
            for (half, rests) in
                [rests.zip_low(rests), rests.zip_high(rests)].into_iter().enumerate()
            {
                // As 64-bit lanes, a row is its pair of samples and then its pair of rises.
                let (samples, rises) = quarters[2 * half].deinterleave(quarters[2 * half + 1]);
                let values = rises.bitcast::<f32x16<S>>() * rests + samples.bitcast::<f32x16<S>>();
                values.store_slice(&mut out[16 * half..][..16]);
            }
        }
        out.len() / 32 * 16
    }

    #[inline(always)]
    pub(super) fn look_up<S: Simd>(
        &self,
        simd: S,
        components: usize,
        values: &[f32],
        out: &mut [f32],
    ) {
        let mut nodes = [0; 64];
        let mut rests = [0.0; 64];
        for (values, out) in values.chunks(64).zip(out.chunks_mut(64 * components)) {
            self.locate(values, &mut nodes, &mut rests);
            let done =
                if components == 2 { self.look_up_pairs(simd, &nodes, &rests, out) } else { 0 };
            let places = nodes[done..].iter().zip(&rests[done..]);
            for (out, (&node, rest)) in
                out[done * components..].chunks_exact_mut(components).zip(places)
            {
                let start = node as usize * 2 * components;
                let (samples, rises) =
                    self.nodes[start..start + 2 * components].split_at(components);
                for ((out, sample), rise) in out.iter_mut().zip(samples).zip(rises) {
                    *out = rest * rise + sample;
                }
            }
        }
    }
}
