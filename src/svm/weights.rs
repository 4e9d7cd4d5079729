//! From dual coefficients to weights: `w_c = sum_i a_ic v(x_i)`.
//!
//! The coefficients of a class nearly cancel. With rows in order of class, a running sum grows far
//! beyond the result before it shrinks, and f32 would lose the result. So only short runs of rows
//! are summed in f32, and the runs are added up in f64. With many rows of few values, which then
//! repeat and round alike, even that is too coarse, and the runs are in f64 too.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};
use rayon::prelude::*;

use super::predict::CACHED_WEIGHTS;
use crate::error::{check_length, count_rows};
use crate::kernel::{Preparation, Reader, ValueMap};
use crate::linalg::add_scaled;
use crate::matrix::{Features, density};
use crate::runtime::{Aligned, Real};
use crate::{Context, Result};

/// The lanes of `f32x16`: the widest vector, and a cache line.
const LANES: usize = 16;
/// A run has as many rows as give the average column this many terms.
const TERMS_IN_A_RUN: f64 = 32.0;
/// Errors in scores grow with the rows over the root of a row's non-zeros, and reach 1e-2 here.
const MOST_ROWS_IN_F32: f64 = 1000.0;

/// What the tasks of one call share.
struct Summation<'a> {
    x: &'a Features<'a>,
    v: &'a ValueMap,
    coefficients: &'a [f64],
    classes: usize,
    /// `classes`, rounded up to whole vectors.
    stride: usize,
    rows_in_a_run: usize,
}

/// One task's buffers.
#[derive(Default)]
struct Scratch<T> {
    reader: Reader,
    bookmarks: Vec<u32>,
    /// One row's coefficients, padded to the stride.
    padded: Aligned<T>,
    run: Aligned<T>,
    totals: Aligned<f64>,
}

impl Summation<'_> {
    /// Adds `rows` to the run's sums.
    #[inline(always)]
    fn add_rows<S: Simd, T: Real>(
        &self,
        simd: S,
        rows: Range<usize>,
        columns: &Range<usize>,
        scratch: &mut Scratch<T>,
    ) {
        let Scratch { reader, bookmarks, padded, run, .. } = scratch;
        let stride = self.stride;
        let components = self.v.components();
        let padded = padded.scratch(stride);
        for row in rows {
            let coefficients = &self.coefficients[row * self.classes..][..self.classes];
            if coefficients.iter().all(|&coefficient| coefficient == 0.0) {
                continue;
            }
            padded.iter_mut().zip(coefficients).for_each(|(out, &value)| *out = T::of(value));
            let place = (row, &mut bookmarks[row]);
            let entries = reader.read(simd, self.x, self.v, place, columns.clone());
            specialise!(stride in [16] => specialise!(components in [1, 2] => {
                add_outer(simd, entries, columns.start, components, &padded[..stride], run)
            }))
        }
    }

    /// Writes the sums of `columns` over all rows to `out`.
    fn sum<T: Real>(
        &self,
        ctx: &Context,
        columns: Range<usize>,
        scratch: &mut Scratch<T>,
        out: &mut [f32],
    ) -> Result<()> {
        let rows = self.x.rows();
        let len = columns.len() * self.v.components() * self.stride;
        scratch.bookmarks.resize(rows, 0);
        scratch.run.scratch(len);
        scratch.totals.scratch(len).fill(0.0);
        for first in (0..rows).step_by(self.rows_in_a_run) {
            let run = first..rows.min(first + self.rows_in_a_run);
            dispatch!(ctx.level(), simd => self.add_rows(simd, run, &columns, scratch));
            dispatch!(ctx.level(), _ => drain(&mut scratch.run[..len], &mut scratch.totals));
            ctx.check()?;
        }
        let totals = scratch.totals.chunks_exact(self.stride);
        for (out, totals) in out.chunks_exact_mut(self.classes).zip(totals) {
            out.iter_mut().zip(totals).for_each(|(out, &total)| *out = total as f32);
        }
        ctx.advance(1)
    }

    fn sum_all<T: Real>(&self, ctx: &Context, out: &mut [f32]) -> Result<()> {
        let (width, components) = (self.x.width(), self.v.components());
        let cached = CACHED_WEIGHTS * size_of::<f32>() / size_of::<T>();
        let threads = ctx.pool().current_num_threads();
        let step = cached.div_ceil(self.stride * components).min(width.div_ceil(threads));
        ctx.run(width.div_ceil(step), || {
            let parts = out.par_chunks_mut(step * components * self.classes.max(1)).enumerate();
            parts.try_for_each_init(Scratch::<T>::default, |scratch, (part, out)| {
                self.sum(ctx, part * step..width.min((part + 1) * step), scratch, out)
            })
        })
    }
}

#[inline(always)]
pub(super) fn drain<T: Real>(run: &mut [T], totals: &mut [f64]) {
    for (sum, total) in run.iter_mut().zip(totals) {
        *total += std::mem::take(sum).into();
    }
}

#[inline(always)]
fn add_outer<S: Simd, T: Real>(
    simd: S,
    (columns, v): (&[u32], &[f32]),
    first_column: usize,
    components: usize,
    coefficients: &[T],
    sums: &mut [T],
) {
    let len = components * coefficients.len();
    for (&column, v) in columns.iter().zip(v.chunks_exact(components)) {
        let sums = &mut sums[(column as usize - first_column) * len..][..len];
        for (sums, &v) in sums.chunks_exact_mut(coefficients.len()).zip(v) {
            add_scaled(simd, sums, T::of(v.into()), coefficients);
        }
    }
}

/// Writes `out[.., c] = sum_i coefficients[i][c] v(x_i)`: the weights before R mixes them.
pub fn weighted_sums(
    ctx: &Context,
    x: &Features,
    v: &ValueMap,
    coefficients: &[f64],
    out: &mut [f32],
) -> Result<()> {
    v.check_fits(x)?;
    let components = v.components();
    let classes = count_rows("the output", out.len(), x.width() * components)?;
    check_length("the coefficients", coefficients.len(), x.rows() * classes)?;
    let stride = classes.max(1).next_multiple_of(LANES);
    let density = density(ctx, x).max(1e-3);
    let rows_in_a_run = (TERMS_IN_A_RUN / density) as usize;
    let summation = Summation { x, v, coefficients, classes, stride, rows_in_a_run };
    if x.rows() as f64 > MOST_ROWS_IN_F32 * (density * x.width() as f64).sqrt() {
        summation.sum_all::<f64>(ctx, out)
    } else {
        summation.sum_all::<f32>(ctx, out)
    }
}
