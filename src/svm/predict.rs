//! From weights to scores.
//!
//! Weights have shape (N * d, components, classes), so a non-zero meets all classes in a few
//! vector operations, and a score costs the same for any number of support vectors.

use fearless_simd::{dispatch, f32x16, prelude::*};
use rayon::prelude::*;

use crate::error::{check_length, count_rows};
use crate::kernel::{Preparation, Reader, ValueMap};
use crate::linalg::load;
use crate::matrix::Features;
use crate::runtime::Aligned;
use crate::{Context, Result};

/// The lanes of `f32x16`: the widest vector, and a cache line.
const LANES: usize = 16;
/// Weights in use at a time: half of a small second-level cache.
pub(super) const CACHED_WEIGHTS: usize = 1 << 16;

/// The weights of some columns, in rows of `stride`, followed by at least `LANES` more values.
/// Lanes past the last class hold anything, and go unread.
#[derive(Clone, Copy)]
struct Part<'a> {
    weights: &'a [f32],
    stride: usize,
    first_column: usize,
}

/// The scores of the first `16 * VECTORS` classes of `part`: four vectors of classes, or four
/// partial sums of one vector.
#[inline(always)]
fn sum_entries<S: Simd, const VECTORS: usize>(
    simd: S,
    (columns, u): (&[u32], &[f32]),
    components: usize,
    part: Part,
) -> [f32x16<S>; 4] {
    let Part { weights, stride, first_column } = part;
    // With one vector of classes, several entries at a time keep the additions independent.
    let ways = 4 / VECTORS;
    let whole = columns.len() - columns.len() % ways;
    let mut sums = [f32x16::splat(simd, 0.0); 4];
    for (span, ways) in [(0..whole, ways), (whole..columns.len(), 1)] {
        let u = u[span.start * components..].chunks_exact(ways * components);
        for (columns, u) in columns[span].chunks_exact(ways).zip(u) {
            for (way, (&column, u)) in columns.iter().zip(u.chunks_exact(components)).enumerate() {
                let start = (column as usize - first_column) * components * stride;
                let rows = &weights[start..start + (components - 1) * stride + VECTORS * LANES];
                for (s, &u) in u.iter().enumerate() {
                    for i in 0..VECTORS {
                        let weights = load(simd, rows, s * stride + i * LANES);
                        sums[way + i] = weights.mul_add(u, sums[way + i]);
                    }
                }
            }
        }
    }
    sums
}

/// Adds the scores of up to `16 * VECTORS` classes from `first` to `out`.
#[inline(always)]
fn add_scores<S: Simd, const VECTORS: usize>(
    simd: S,
    entries: (&[u32], &[f32]),
    components: usize,
    part: Part,
    first: usize,
    out: &mut [f64],
) {
    let weights = &part.weights[first..];
    let stride = part.stride;
    let mut sums = specialise!(stride in [16] => specialise!(components in [1, 2, 3] => {
        sum_entries::<S, VECTORS>(simd, entries, components, Part { weights, stride, ..part })
    }));
    if VECTORS == 1 {
        sums[0] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
    for (out, sums) in out[first..].chunks_mut(LANES).zip(sums).take(VECTORS) {
        out.iter_mut().zip(sums.to_array()).for_each(|(out, sum)| *out += f64::from(sum));
    }
}

/// Adds what one image's `entries` give to its score for each class.
#[inline(always)]
fn score_entries<S: Simd>(
    simd: S,
    entries: (&[u32], &[f32]),
    components: usize,
    part: Part,
    out: &mut [f64],
) {
    let mut first = 0;
    while first < out.len() {
        if out.len() - first > 3 * LANES {
            add_scores::<S, 4>(simd, entries, components, part, first, out);
            first += 4 * LANES;
        } else {
            add_scores::<S, 1>(simd, entries, components, part, first, out);
            first += LANES;
        }
    }
}

/// Adds `u(x_i) . weights[.., c]` to `out[i][c]`.
pub fn scores(
    ctx: &Context,
    x: &Features,
    u: &ValueMap,
    weights: &[f32],
    out: &mut [f64],
) -> Result<()> {
    u.check_fits(x)?;
    let components = u.components();
    let classes = count_rows("the weights", weights.len(), x.width() * components)?;
    check_length("the output", out.len(), x.rows() * classes)?;
    if out.is_empty() {
        return Ok(());
    }
    // Weights are only read, so spilling them costs less than cutting rows into short runs.
    let step = (2 * CACHED_WEIGHTS).div_ceil(classes * components);
    let rows = x.rows().div_ceil(2 * ctx.pool().current_num_threads()).min(1024);
    let level = ctx.level();
    let score_block = |(reader, copy): &mut (Reader, Aligned<f32>),
                       (block, out): (usize, &mut [f64])| {
        let mut bookmarks = vec![0; rows];
        for start in (0..x.width()).step_by(step) {
            let columns = start..x.width().min(start + step);
            let rest = &weights[start * components * classes..];
            let len = columns.len() * components;
            let mut part = Part { weights: rest, stride: classes, first_column: start };
            // Many images pay for a copy whose rows start on cache lines. The last part needs one.
            let aligned = rows >= 64 && classes > LANES / 2;
            if aligned || rest.len() < len * classes + LANES {
                part.stride = if aligned { classes.next_multiple_of(LANES) } else { classes };
                let copy = copy.scratch(len * part.stride + LANES);
                if aligned {
                    let pairs = copy
                        .chunks_exact_mut(part.stride)
                        .zip(rest.chunks_exact(classes).take(len));
                    pairs.for_each(|(copy, row)| copy[..classes].copy_from_slice(row));
                } else {
                    copy[..len * classes].copy_from_slice(&rest[..len * classes]);
                }
                part.weights = copy;
            }
            let images = (block * rows..).zip(&mut bookmarks).zip(out.chunks_exact_mut(classes));
            // Reading and scoring are two kernels, so that each has the registers to itself.
            for (place, out) in images {
                let columns = columns.clone();
                let entries = dispatch!(level, simd => reader.read(simd, x, u, place, columns));
                dispatch!(level, simd => score_entries(simd, entries, components, part, out));
            }
            ctx.check()?;
        }
        ctx.advance(out.len() / classes)
    };
    ctx.run(x.rows(), || {
        out.par_chunks_mut(rows * classes)
            .enumerate()
            .try_for_each_init(Default::default, score_block)
    })
}
