//! Approximate products in small integers, with a bound on their error.
//!
//! Lanes of small integers travel as the bits of f32, so that the one product loop serves.
//! Each panel of columns has its own step and bound, which are tightest if their lengths are alike.

use fearless_simd::{dispatch, prelude::*};

use super::lanes::{Lanes, NarrowBytes, Shorts, Side, WideBytes};
use super::{Packed, ROUNDING_SHIFT, dot, panel_width};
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

/// Packs one panel's `columns` into `out`. Returns their step, and their largest norm and error.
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
    panels: Vec<Panel>,
}

/// What the estimates of one panel's columns share.
#[derive(Clone, Copy, Debug)]
struct Panel {
    step: f32,
    /// The bound is these times a row's error, its norm, and 1.
    bound: [f32; 3],
}

impl Panel {
    /// Cauchy-Schwarz on both roundings, and room for the f32 arithmetic around them.
    fn of(Rounding { step, norm, error }: Rounding) -> Self {
        Self { step, bound: [norm + error, error + 1e-5 * norm, 1e-5 * norm * norm] }
    }
}

/// One row x of a product, as integers and what they stand for.
#[derive(Clone, Copy)]
pub(crate) struct Estimate<'a> {
    pub values: &'a [f32],
    row: Row,
    panels: &'a [Panel],
}

/// For a panel's columns, `x . column_j` lies from `factor * values[j] + low` to the same + `high`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Scale {
    pub factor: f32,
    pub low: f32,
    pub high: f32,
}

impl Estimate<'_> {
    #[inline(always)]
    pub fn scales(self) -> impl Iterator<Item = Scale> {
        let Row { rounding: x, constant } = self.row;
        self.panels.iter().map(move |&Panel { step, bound: [a, b, c] }| {
            let (factor, bound) = (x.step * step, x.error * a + x.norm * b + c);
            Scale { factor, low: -constant * factor - bound, high: -constant * factor + bound }
        })
    }
}

#[derive(Clone, Copy, Debug)]
struct Row {
    rounding: Rounding,
    /// What its lanes add to each of its products.
    constant: f32,
}

#[derive(Debug, Default)]
pub(crate) struct Scratch {
    lanes: Vec<f32>,
    rests: Vec<f32>,
    rows: Vec<Row>,
    products: Aligned<f32>,
}

impl Quantised {
    /// Vectors are padded with zeros to a multiple of this, which leaves [`dot`] no remainder.
    pub const PADDING: usize = 8;

    pub fn new(level: Level, columns: &[f32], depth: usize) -> Self {
        let total = columns.len() / depth;
        let lanes = Lanes::suiting(level, depth, total);
        let (count, width) = (lanes.count(depth), panel_width::<f32>());
        let mut all = vec![0.0; total * count];
        let round = |(columns, out)| {
            Panel::of(dispatch!(level, simd => round_columns(simd, lanes, (columns, depth), out)))
        };
        let parts = columns.chunks(width * depth).zip(all.chunks_mut(width * count));
        let panels = parts.map(round).collect();
        let packed = Packed::from_fn(count, total, |k, j| all[j * count + k]);
        Self { level, packed, depth, lanes, panels }
    }

    pub fn stride(&self) -> usize {
        self.packed.stride()
    }

    /// Estimates each of `vectors` times this matrix.
    #[inline(always)]
    pub fn estimate<'s, S: Simd>(
        &'s self,
        simd: S,
        vectors: &[f32],
        scratch: &'s mut Scratch,
    ) -> impl Iterator<Item = Estimate<'s>> {
        let Scratch { lanes, rests, rows, products } = scratch;
        let count = vectors.len() / self.depth;
        let len = self.lanes.count(self.depth);
        lanes.resize(count * len, 0.0);
        rests.resize(self.depth, 0.0);
        rows.clear();
        for (x, out) in vectors.chunks_exact(self.depth).zip(lanes.chunks_exact_mut(len)) {
            let step = self.lanes.step(simd, x, Side::Row);
            let constant = self.lanes.pack(x, step, Side::Row, out) as f32;
            rows.push(Row { rounding: rounding(simd, x, step, rests), constant });
        }
        let products = products.scratch(count * self.stride());
        match self.lanes {
            Lanes::Shorts => self.packed.product((self.level, Shorts), lanes, products),
            Lanes::WideBytes => self.packed.product((self.level, WideBytes), lanes, products),
            Lanes::NarrowBytes => self.packed.product((self.level, NarrowBytes), lanes, products),
        }
        let all = products.chunks_exact(self.stride()).zip(rows.iter());
        all.map(|(values, &row)| Estimate { values, row, panels: &self.panels })
    }
}
