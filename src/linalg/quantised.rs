//! Approximate products in small integers, with a bound on their error.
//!
//! Lanes of small integers travel as the bits of f32, so that the one product loop serves.

use fearless_simd::{dispatch, prelude::*};

use super::lanes::{Lanes, NarrowBytes, Shorts, Side, WideBytes};
use super::{Packed, ROUNDING_SHIFT, dot};
use crate::runtime::{Aligned, Level};

/// A vector as `step` times integers.
#[derive(Clone, Copy, Debug, Default)]
struct Rounding {
    step: f32,
    norm: f32,
    error: f32,
}

/// Measures what rounding `x` to multiples of `step` loses.
#[inline(always)]
fn rounding<S: Simd>(simd: S, x: &[f32], step: f32, rests: &mut [f32]) -> Rounding {
    let inverse = step.recip();
    for (rest, x) in rests.iter_mut().zip(x) {
        *rest = x - (x * inverse + ROUNDING_SHIFT - ROUNDING_SHIFT) * step;
    }
    Rounding { step, norm: dot(simd, x, x).sqrt(), error: dot(simd, rests, rests).sqrt() }
}

/// Packs `columns` with one step into `out`. Returns the largest norm and error of any.
#[inline(always)]
fn round_columns<S: Simd>(
    simd: S,
    lanes: Lanes,
    (columns, depth): (&[f32], usize),
    out: &mut [f32],
) -> Rounding {
    let mut largest = Rounding::default();
    for column in columns.chunks_exact(depth) {
        largest.step = largest.step.max(lanes.step(simd, column, Side::Column));
    }
    let mut rests = vec![0.0; depth];
    for (column, out) in columns.chunks_exact(depth).zip(out.chunks_exact_mut(lanes.count(depth))) {
        lanes.pack(column, largest.step, Side::Column, out);
        let rounding = rounding(simd, column, largest.step, &mut rests);
        largest.norm = largest.norm.max(rounding.norm);
        largest.error = largest.error.max(rounding.error);
    }
    largest
}

/// A right-hand side whose columns are given vectors.
#[derive(Debug)]
pub(crate) struct Quantised {
    level: Level,
    packed: Packed,
    depth: usize,
    lanes: Lanes,
    /// The common step, and the largest norm and error of any column.
    rounding: Rounding,
}

/// One row of a product: `x . column_j` is `factor * values[j]` plus a constant of the row, to
/// within `bound`.
pub(crate) struct Estimate<'a> {
    pub values: &'a mut [f32],
    pub factor: f32,
    pub bound: f32,
}

#[derive(Debug, Default)]
pub(crate) struct Scratch {
    lanes: Vec<f32>,
    rests: Vec<f32>,
    roundings: Vec<Rounding>,
    products: Aligned<f32>,
}

impl Quantised {
    /// Vectors are padded with zeros to a multiple of this, which leaves [`dot`] no remainder.
    pub const PADDING: usize = 8;

    pub fn new(level: Level, columns: &[f32], depth: usize) -> Self {
        let lanes = Lanes::suiting(level, depth);
        let count = lanes.count(depth);
        let mut all = vec![0.0; columns.len() / depth * count];
        let rounding =
            dispatch!(level, simd => round_columns(simd, lanes, (columns, depth), &mut all));
        let packed = Packed::from_fn(count, columns.len() / depth, |k, j| all[j * count + k]);
        Self { level, packed, depth, lanes, rounding }
    }

    pub fn stride(&self) -> usize {
        self.packed.stride()
    }

    /// Estimates each of `rows` times this matrix.
    #[inline(always)]
    pub fn estimate<'s, S: Simd>(
        &self,
        simd: S,
        rows: &[f32],
        scratch: &'s mut Scratch,
    ) -> impl Iterator<Item = Estimate<'s>> {
        let Scratch { lanes, rests, roundings, products } = scratch;
        let count = rows.len() / self.depth;
        let len = self.lanes.count(self.depth);
        lanes.resize(count * len, 0.0);
        rests.resize(self.depth, 0.0);
        roundings.clear();
        for (x, out) in rows.chunks_exact(self.depth).zip(lanes.chunks_exact_mut(len)) {
            let step = self.lanes.step(simd, x, Side::Row);
            self.lanes.pack(x, step, Side::Row, out);
            roundings.push(rounding(simd, x, step, rests));
        }
        let products = products.scratch(count * self.stride());
        match self.lanes {
            Lanes::Shorts => self.packed.product((self.level, Shorts), lanes, products),
            Lanes::WideBytes => self.packed.product((self.level, WideBytes), lanes, products),
            Lanes::NarrowBytes => self.packed.product((self.level, NarrowBytes), lanes, products),
        }
        let c = self.rounding;
        products.chunks_exact_mut(self.stride()).zip(roundings.iter()).map(move |(values, x)| {
            // Cauchy-Schwarz on both roundings, and room for the f32 arithmetic around them.
            let bound =
                x.error * (c.norm + c.error) + x.norm * c.error + 1e-5 * c.norm * (x.norm + c.norm);
            Estimate { values, factor: x.step * c.step, bound }
        })
    }
}
