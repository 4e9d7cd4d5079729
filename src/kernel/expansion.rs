//! Expansions k(x, z) ~ sum_s u_s(x) v_s(z), which turn an additive kernel into a product.

use fearless_simd::{dispatch, prelude::*};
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
    fn apply(&self, values: &[T], out: &mut [T]);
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

    #[inline(always)]
    fn look_up(&self, components: usize, values: &[f32], out: &mut [f32]) {
        let (nodes, mask) = (&self.nodes[..], (1 << self.shift) - 1);
        let (mut starts, mut rests) = ([0u32; 64], [0f32; 64]);
        for (values, out) in values.chunks(64).zip(out.chunks_mut(64 * components)) {
            // Apart from the lookups, so that this half vectorises.
            for ((start, rest), value) in starts.iter_mut().zip(&mut rests).zip(values) {
                let bits = (value * self.factor).abs().to_bits().max(self.first).min(self.last);
                *start = ((bits - self.first) >> self.shift) * 2 * components as u32;
                *rest = (bits & mask) as i32 as f32;
            }
            for ((out, start), rest) in out.chunks_exact_mut(components).zip(starts).zip(rests) {
                let start = start as usize;
                let (node, rise) = nodes[start..start + 2 * components].split_at(components);
                for ((out, node), rise) in out.iter_mut().zip(node).zip(rise) {
                    *out = node + rest * rise;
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
    fn apply(&self, values: &[f32], out: &mut [f32]) {
        let components = self.components();
        let out = &mut out[..values.len() * components];
        match self {
            Self::Identity => Kernel::Linear.apply(values, out),
            Self::SquareRoot => Kernel::Hellinger.apply(values, out),
            Self::Table(table) => {
                specialise!(components in [2, 3, 4] => table.look_up(components, values, out))
            }
        }
    }
}

impl ValueMap {
    /// The components of `values`, written over `buffer`.
    #[inline(always)]
    pub(crate) fn expand<'b>(&self, values: &[f32], buffer: &'b mut Vec<f32>) -> &'b [f32] {
        let len = values.len() * self.components();
        if buffer.len() < len {
            buffer.resize(len, 0.0);
        }
        self.apply(values, buffer);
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
        let mapped = map.expand(entries.values(), buffer);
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
