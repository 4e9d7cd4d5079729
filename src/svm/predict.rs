//! From dual coefficients to weights, and from weights to scores.
//!
//! Weights have shape (N * d, components, classes), so a non-zero meets all classes in a few
//! vector operations, and a score costs the same for any number of support vectors.

use std::ops::Range;

use fearless_simd::{dispatch, f32x16, prelude::*};
use rayon::prelude::*;

use crate::error::{check_length, count_rows};
use crate::kernel::{Expansion, ValueMap};
use crate::matrix::{Entries, Features};
use crate::runtime::Aligned;
use crate::{Context, Result};

const LANES: usize = 16;
/// Weights in use at a time: half of a second-level cache.
const CACHED_WEIGHTS: usize = 1 << 17;

/// The non-zeros of one image in some columns, expanded.
#[derive(Default)]
struct Reader {
    entries: Entries<f32>,
    buffer: Vec<f32>,
}

impl Reader {
    #[inline(always)]
    fn read<S: Simd>(
        &mut self,
        simd: S,
        x: &Features,
        map: &ValueMap,
        row: usize,
        columns: Range<usize>,
    ) -> (&[u32], &[f32]) {
        x.nonzeros(simd, row, columns, &mut self.entries);
        (self.entries.columns(), map.expand(self.entries.values(), &mut self.buffer))
    }
}

/// Sixteen weights from `start`. Lanes past the last class hold other weights, and go unread.
#[inline(always)]
fn load<S: Simd>(simd: S, weights: &[f32], start: usize) -> f32x16<S> {
    #[cold]
    fn padded(weights: &[f32], start: usize) -> [f32; LANES] {
        std::array::from_fn(|lane| weights.get(start + lane).copied().unwrap_or(0.0))
    }
    match weights.get(start..start + LANES) {
        Some(weights) => f32x16::from_slice(simd, weights),
        None => f32x16::load_array(simd, padded(weights, start)),
    }
}

/// Adds the scores of up to `16 * VECTORS` classes from `first` to `out`.
#[inline(always)]
fn add_scores<S: Simd, const VECTORS: usize>(
    simd: S,
    (columns, u): (&[u32], &[f32]),
    components: usize,
    (weights, classes): (&[f32], usize),
    first: usize,
    out: &mut [f64],
) {
    // Two sets of sums, for alternate components, halve the chain of dependent additions.
    let mut sums = [[f32x16::splat(simd, 0.0); VECTORS]; 2];
    specialise!(components in [1, 2, 3] => for (&column, u) in columns.iter().zip(u.chunks_exact(components)) {
        for (s, &u) in u.iter().enumerate() {
            let start = (column as usize * components + s) * classes + first;
            for (i, sum) in sums[0].iter_mut().enumerate() {
                *sum = load(simd, weights, start + i * LANES).mul_add(u, *sum);
            }
            sums = [sums[1], sums[0]];
        }
    });
    for (i, out) in out[first..].chunks_mut(LANES).take(VECTORS).enumerate() {
        let sums = (sums[0][i] + sums[1][i]).to_array();
        out.iter_mut().zip(sums).for_each(|(out, sum)| *out += f64::from(sum));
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
    let components = u.components();
    let classes = count_rows("the weights", weights.len(), x.width() * components)?;
    check_length("the output", out.len(), x.rows() * classes)?;
    let step = CACHED_WEIGHTS.div_ceil(classes.max(1) * components);
    ctx.run(x.rows(), || {
        let rows = x.rows().div_ceil(4 * rayon::current_num_threads()).clamp(1, 256);
        let blocks = out.par_chunks_mut(rows * classes.max(1)).enumerate();
        blocks.try_for_each_init(Reader::default, |reader, (block, out)| {
            for start in (0..x.width()).step_by(step) {
                dispatch!(ctx.level(), simd => for (i, out) in out.chunks_exact_mut(classes).enumerate() {
                    let entries = reader.read(simd, x, u, block * rows + i, start..x.width().min(start + step));
                    let mut first = 0;
                    while first < classes {
                        if classes - first > 3 * LANES {
                            add_scores::<_, 4>(simd, entries, components, (weights, classes), first, out);
                            first += 4 * LANES;
                        } else {
                            add_scores::<_, 1>(simd, entries, components, (weights, classes), first, out);
                            first += LANES;
                        }
                    }
                });
                ctx.check()?;
            }
            ctx.advance(out.len() / classes)
        })
    })
}

/// Writes `out[.., c] = sum_i coefficients[i][c] v(x_i)`: the weights before R mixes them.
pub fn weighted_sums(
    ctx: &Context,
    x: &Features,
    v: &ValueMap,
    coefficients: &[f32],
    out: &mut [f32],
) -> Result<()> {
    let components = v.components();
    let classes = count_rows("the output", out.len(), x.width() * components)?;
    check_length("the coefficients", coefficients.len(), x.rows() * classes)?;
    let stride = classes.max(1).next_multiple_of(LANES);
    let threads = ctx.pool().current_num_threads();
    let step = CACHED_WEIGHTS.div_ceil(stride * components).min(x.width().div_ceil(threads));
    ctx.run(x.width().div_ceil(step), || {
        let parts = out.par_chunks_mut(step * components * classes.max(1)).enumerate();
        parts.with_max_len(1).try_for_each_init(Reader::default, |reader, (part, out)| {
            let columns = part * step..x.width().min((part + 1) * step);
            let mut sums = Aligned::zeros(columns.len() * components * stride);
            let mut padded = Aligned::zeros(stride);
            for (row, coefficients) in coefficients.chunks_exact(classes).enumerate() {
                if coefficients.iter().all(|&coefficient| coefficient == 0.0) {
                    continue;
                }
                padded[..classes].copy_from_slice(coefficients);
                dispatch!(ctx.level(), simd => {
                    let entries = reader.read(simd, x, v, row, columns.clone());
                    specialise!(stride in [16] => specialise!(components in [1, 2] => {
                        add_outer(simd, entries, columns.start, components, &padded[..stride], &mut sums)
                    }))
                });
                ctx.check()?;
            }
            for (out, sums) in out.chunks_exact_mut(classes).zip(sums.chunks_exact(stride)) {
                out.copy_from_slice(&sums[..classes]);
            }
            ctx.advance(1)
        })
    })
}

#[inline(always)]
fn add_outer<S: Simd>(
    simd: S,
    (columns, v): (&[u32], &[f32]),
    first_column: usize,
    components: usize,
    coefficients: &[f32],
    sums: &mut [f32],
) {
    let len = components * coefficients.len();
    for (&column, v) in columns.iter().zip(v.chunks_exact(components)) {
        let sums = &mut sums[(column as usize - first_column) * len..][..len];
        for (sums, &v) in sums.chunks_exact_mut(coefficients.len()).zip(v) {
            crate::linalg::add_scaled(simd, sums, v, coefficients);
        }
    }
}
