//! The products of dense images with every problem's vector, for the primal solver's rounds.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};
use rayon::prelude::*;

use crate::error::{check_length, count_rows};
use crate::kernel::{Preparation, Reader, ValueMap};
use crate::linalg::{Packed, long_dot};
use crate::matrix::Features;
use crate::runtime::Aligned;
use crate::{Context, Result};

/// Images in a task, and the values of each that one product takes.
const ROWS: usize = 48;
const DEPTH: usize = 256;
/// A panel costs the same for up to 64 problems. With so few, each takes a product of its own.
const MOST_UNPACKED: usize = 12;

struct Product<'a> {
    x: &'a Features<'a>,
    map: &'a ValueMap,
    vectors: &'a [f32],
    count: usize,
    /// Runs of columns, with the vectors' values for them if there are many vectors.
    parts: Vec<(Range<usize>, Option<Packed>)>,
}

#[derive(Default)]
struct Scratch {
    reader: Reader,
    rows: Aligned<f32>,
    sums: Aligned<f32>,
}

impl Product<'_> {
    #[inline(always)]
    fn add_block<S: Simd>(&self, simd: S, first: usize, scratch: &mut Scratch, out: &mut [f32]) {
        let Scratch { reader, rows, sums } = scratch;
        let components = self.map.components();
        for (columns, packed) in &self.parts {
            let span = columns.start * components..columns.end * components;
            let rows = rows.scratch(out.len() / self.count * span.len());
            let images = rows.chunks_exact_mut(span.len()).zip(out.chunks_exact_mut(self.count));
            for (image, (row, out)) in (first..).zip(images) {
                let values = reader.read_dense(simd, self.x, self.map, image, columns.clone());
                if packed.is_some() {
                    row.copy_from_slice(values);
                    continue;
                }
                let vectors = self.vectors.chunks_exact(self.x.width() * components);
                for (out, vector) in out.iter_mut().zip(vectors) {
                    *out += long_dot(simd, values, &vector[span.clone()]);
                }
            }
            let Some(packed) = packed else { continue };
            let sums = packed.linear(simd.level(), rows, sums).chunks_exact(packed.stride());
            for (out, sums) in out.chunks_exact_mut(self.count).zip(sums) {
                out.iter_mut().zip(sums).for_each(|(out, sum)| *out += sum);
            }
        }
    }
}

/// Adds `map(x_i) . vectors[c]` to `out[i][c]`. Zeros cost as much as other values.
pub fn dense_products(
    ctx: &Context,
    x: &Features,
    map: &ValueMap,
    vectors: &[f32],
    out: &mut [f32],
) -> Result<()> {
    map.check_fits(x)?;
    let components = map.components();
    let len = x.width() * components;
    let count = count_rows("the vectors", vectors.len(), len)?.max(1);
    check_length("the output", out.len(), x.rows() * count)?;
    let is_packed = count > MOST_UNPACKED;
    let step = (if is_packed { DEPTH } else { 16 * DEPTH }).div_ceil(components);
    let part = |first: usize| {
        let columns = first..x.width().min(first + step);
        let entry = |t: usize, c: usize| vectors[c * len + first * components + t];
        let packed = is_packed.then(|| Packed::from_fn(columns.len() * components, count, entry));
        (columns, packed)
    };
    ctx.run(0, || {
        let parts = (0..x.width()).into_par_iter().step_by(step).map(part).collect();
        let product = Product { x, map, vectors, count, parts };
        let blocks = out.par_chunks_mut(ROWS * count).enumerate();
        blocks.try_for_each_init(Scratch::default, |scratch, (block, out)| {
            dispatch!(ctx.level(), simd => product.add_block(simd, block * ROWS, scratch, out));
            ctx.check()
        })
    })
}
