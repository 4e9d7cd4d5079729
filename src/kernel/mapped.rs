//! Whole images through a value map: the explicit features of Eq. 15, and their lengths.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};
use rayon::prelude::*;

use super::{Preparation, Reader, Relationship, ValueMap};
use crate::error::check_length;
use crate::linalg::{add_scaled, dot};
use crate::matrix::Features;
use crate::{Context, Result};

#[inline(always)]
fn map_row<S: Simd>(
    simd: S,
    (x, row): (&Features, usize),
    map: &ValueMap,
    spread: &Relationship,
    reader: &mut Reader,
    out: &mut [f32],
) {
    let len = x.words() * map.components();
    for q in 0..x.regions() {
        let region = reader.read_dense(simd, x, map, row, x.columns_of(q, &(0..x.words())));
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
    map.check_fits(x)?;
    check_length("R's rows", mixing.regions(), x.regions())?;
    check_length("the output", out.len(), x.rows() * width)?;
    let spread = mixing.transposed();
    ctx.run(x.rows(), || {
        let rows = out.par_chunks_mut(width).enumerate();
        rows.try_for_each_init(Reader::default, |reader, (row, out)| {
            dispatch!(ctx.level(), simd => map_row(simd, (x, row), map, &spread, reader, out));
            ctx.advance(1)
        })
    })
}

#[inline(always)]
fn squared_length<S: Simd>(
    simd: S,
    (x, map): (&Features, &ValueMap),
    (row, bookmark): (usize, &mut u32),
    columns: Range<usize>,
    reader: &mut Reader,
) -> f64 {
    /// Columns read at a time, so that they stay in the first-level cache.
    const CHUNK: usize = 2048;
    let mut total = 0.0;
    for first in columns.clone().step_by(CHUNK) {
        let chunk = first..columns.end.min(first + CHUNK);
        let (_, mapped) = reader.read(simd, x, map, (row, bookmark), chunk);
        total += f64::from(dot(simd, mapped, mapped));
    }
    total
}

/// `|map(x_i)|^2` for each image.
pub fn squared_lengths(ctx: &Context, x: &Features, map: &ValueMap) -> Result<Vec<f64>> {
    map.check_fits(x)?;
    let length = |reader: &mut Reader, row: usize| {
        ctx.check()?;
        let place = (row, &mut 0);
        Ok(
            dispatch!(ctx.level(), simd => squared_length(simd, (x, map), place, 0..x.width(), reader)),
        )
    };
    // A task reads at least 2^16 columns, to outweigh scheduling it.
    let rows = (0..x.rows()).into_par_iter().with_min_len((1usize << 16).div_ceil(x.width()));
    ctx.run(0, || rows.map_init(Reader::default, length).collect())
}

/// `sum_i weights[i] |map(x_i^p)|^2` for each region p.
pub fn region_energies(
    ctx: &Context,
    x: &Features,
    map: &ValueMap,
    weights: &[f64],
) -> Result<Vec<f64>> {
    /// Rows in a task. It is fixed, so that the rounding does not depend on the threads.
    const ROWS: usize = 64;
    map.check_fits(x)?;
    check_length("weights", weights.len(), x.rows())?;
    let sum_rows = |reader: &mut Reader, (task, weights): (usize, &[f64])| {
        let mut sums = vec![0.0; x.regions()];
        for (row, weight) in (task * ROWS..).zip(weights).filter(|&(_, &weight)| weight != 0.0) {
            let mut bookmark = 0;
            for (region, sum) in sums.iter_mut().enumerate() {
                let place = (row, &mut bookmark);
                let columns = x.columns_of(region, &(0..x.words()));
                let length = dispatch!(ctx.level(), simd => {
                    squared_length(simd, (x, map), place, columns, reader)
                });
                *sum += weight * length;
            }
        }
        ctx.check().map(|()| sums)
    };
    let tasks = weights.par_chunks(ROWS).enumerate();
    let parts =
        ctx.run(0, || tasks.map_init(Reader::default, sum_rows).collect::<Result<Vec<_>>>())?;
    Ok((0..x.regions()).map(|region| parts.iter().map(|sums| sums[region]).sum()).collect())
}
