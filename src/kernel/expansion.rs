//! Expansions k(x, z) ~ sum_s u_s(x) v_s(z), which turn an additive kernel into a product.

use fearless_simd::{dispatch, f32x4, f32x16, f64x8, prelude::*};
use rayon::prelude::*;

use super::{Kernel, Relationship};
use crate::error::{check_length, check_value, count_rows};
use crate::linalg::add_scaled;
use crate::matrix::{Entries, Features};
use crate::{Context, Result};

/// A function from one value to a few numbers.
pub trait Expansion<T>: Sync {
    fn components(&self) -> usize;

    /// Writes the components of each value in turn.
    fn apply<S: Simd>(&self, simd: S, values: &[T], out: &mut [T]);
}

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
        let (shift, first) = (23 - bits, ((lowest + 127) as u32) << 23);
        let mut nodes = Vec::with_capacity(2 * samples.len());
        for (i, node) in samples.chunks_exact(components).enumerate() {
            let next = &samples[(i + 1).min(count - 1) * components..];
            nodes.extend(node);
            nodes.extend(node.iter().zip(next).map(|(a, b)| (b - a) / (1 << shift) as f32));
        }
        let last = first + ((count as u32 - 1) << shift);
        Ok(Self { nodes, components, factor: scale.recip() as f32, shift, first, last })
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
    fn look_up<S: Simd>(&self, simd: S, components: usize, values: &[f32], out: &mut [f32]) {
        let (mut nodes, mut rests) = ([0; 64], [0.0; 64]);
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

/// One side, u or v, of an expansion. It maps zero to zero, so sparsity survives.
#[derive(Clone, Debug, PartialEq)]
pub enum ValueMap {
    /// Exact for the linear kernel.
    Identity,
    /// Exact for the Hellinger kernel.
    SquareRoot,
    Table(Table),
}

impl Expansion<f32> for ValueMap {
    fn components(&self) -> usize {
        if let Self::Table(table) = self { table.components } else { 1 }
    }

    #[inline(always)]
    fn apply<S: Simd>(&self, simd: S, values: &[f32], out: &mut [f32]) {
        let components = self.components();
        let out = &mut out[..values.len() * components];
        match self {
            Self::Identity => Kernel::Linear.apply(simd, values, out),
            Self::SquareRoot => Kernel::Hellinger.apply(simd, values, out),
            Self::Table(table) => {
                specialise!(components in [1, 2, 3, 4] => table.look_up(simd, components, values, out))
            }
        }
    }
}

impl ValueMap {
    /// The components of `values`, written over `buffer`.
    #[inline(always)]
    pub(crate) fn expand<'b, S: Simd>(
        &self,
        simd: S,
        values: &[f32],
        buffer: &'b mut Vec<f32>,
    ) -> &'b [f32] {
        let len = values.len() * self.components();
        if buffer.len() < len {
            buffer.resize(len, 0.0);
        }
        self.apply(simd, values, buffer);
        &buffer[..len]
    }
}

#[inline(always)]
fn map_row<S: Simd>(
    simd: S,
    (x, row): (&Features, usize),
    map: &ValueMap,
    spread: &Relationship,
    (entries, buffer, region): &mut (Entries<f32>, Vec<f32>, Vec<f32>),
    out: &mut [f32],
) {
    let components = map.components();
    let len = x.words() * components;
    for q in 0..x.regions() {
        x.nonzeros(simd, row, x.columns_of(q, &(0..x.words())), entries);
        region.clear();
        region.resize(len, 0.0);
        let mapped = map.expand(simd, entries.values(), buffer);
        specialise!(components in [1, 2, 3] => {
            for (&column, phi) in entries.columns().iter().zip(mapped.chunks_exact(components)) {
                let word = column as usize - q * x.words();
                region[word * components..][..components].copy_from_slice(phi);
            }
        });
        for &(p, weight) in spread.row(q) {
            add_scaled(simd, &mut out[p * len..][..len], weight as f32, region);
        }
    }
}

/// Adds `sum_q mixing[p][q] map(x^q)` to `out`, of shape (n, N, d, components): Eq. 15.
pub fn feature_map(
    ctx: &Context,
    x: &Features,
    map: &ValueMap,
    mixing: &Relationship,
    out: &mut [f32],
) -> Result<()> {
    let width = x.width() * map.components();
    check_length("R's rows", mixing.regions(), x.regions())?;
    check_length("the output", out.len(), x.rows() * width)?;
    let spread = mixing.transposed();
    ctx.run(x.rows(), || {
        let rows = out.par_chunks_mut(width).enumerate();
        rows.try_for_each_init(Default::default, |scratch, (row, out)| {
            dispatch!(ctx.level(), simd => map_row(simd, (x, row), map, &spread, scratch, out));
            ctx.advance(1)
        })
    })
}
