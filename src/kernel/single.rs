//! The exact kernel of one image with many, which are read as they lie.
//!
//! A Gram product packs both sides, and one image cannot repay that. Here the others are taken a
//! few regions at a time. The one image's regions that R pairs with each lie across the vector
//! lanes, so a non-zero meets all of them in an operation or two.

use std::iter::repeat_with;

use fearless_simd::{dispatch, prelude::*};
use rayon::prelude::*;

use super::additive::{Term, with_term};
use super::{Kernel, Preparation, Relationship};
use crate::error::check_length;
use crate::matrix::{Entries, Features};
use crate::runtime::{Aligned, Vector};
use crate::{Context, Result};

/// The one image's values that are in use at a time: part of a third-level cache.
const CACHED: usize = 1 << 21;

/// Some regions of the one image, in groups of a vector's length.
#[derive(Default)]
struct Partners {
    regions: Vec<usize>,
    /// The prepared values, by group, word and lane. Spare lanes repeat the last region.
    values: Aligned<f32>,
    /// By group and lane.
    weights: Vec<f32>,
}

impl Partners {
    /// Becomes `column` of R. `prepared` is the whole image, of `words` in a region.
    #[inline(always)]
    fn choose<S: Simd>(&mut self, _: S, column: &[(usize, f64)], prepared: &[f32], words: usize) {
        let lanes = S::f32s::LEN;
        self.weights.clear();
        self.weights.extend(column.iter().map(|entry| entry.1 as f32));
        self.weights.resize(column.len().next_multiple_of(lanes), 0.0);
        let regions: Vec<_> = column.iter().map(|entry| entry.0).collect();
        if regions == self.regions {
            return;
        }
        let groups =
            self.values.scratch(self.weights.len() * words).chunks_exact_mut(lanes * words);
        for (values, regions) in groups.zip(regions.chunks(lanes)) {
            for lane in 0..lanes {
                let region = &prepared[regions[lane.min(regions.len() - 1)] * words..];
                values.chunks_exact_mut(lanes).zip(region).for_each(|(out, &x)| out[lane] = x);
            }
        }
        self.regions = regions;
    }

    /// The weighted kernels with another image's region, of prepared `values` at `columns`.
    #[inline(always)]
    fn kernel_with<S: Simd>(
        &self,
        (simd, term): (S, impl Term),
        (first, words): (usize, usize),
        (columns, values): (&[u32], &[f32]),
    ) -> f32 {
        let lanes = S::f32s::LEN;
        let zero = Vector::<f32, S>::splat(simd, 0.0);
        let whole = columns.len() / 4 * 4;
        let mut total = zero;
        let groups = self.values.chunks_exact(lanes * words).zip(self.weights.chunks_exact(lanes));
        for (group, weights) in groups {
            let mut sums = [zero; 4];
            for (span, ways) in [(0..whole, 4), (whole..columns.len(), 1)] {
                let values = values[span.clone()].chunks_exact(ways);
                for (columns, values) in columns[span].chunks_exact(ways).zip(values) {
                    for ((sum, &column), &value) in sums.iter_mut().zip(columns).zip(values) {
                        let start = column.wrapping_sub(first as u32) as usize * lanes;
                        let own = Vector::<f32, S>::from_slice(simd, &group[start..start + lanes]);
                        *sum = term.add::<S, f32>(
                            *sum,
                            1.0,
                            own,
                            Vector::<f32, S>::splat(simd, value),
                        );
                    }
                }
            }
            let sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
            total = sum.mul_add(Vector::<f32, S>::from_slice(simd, weights), total);
        }
        total.reduce_sum()
    }
}

/// Adds `K(x, y_j)` for the one image `x` to `out[j]`.
pub fn single_gram(
    ctx: &Context,
    kernel: Kernel,
    r: &Relationship,
    x: &Features,
    y: &Features,
    out: &mut [f32],
) -> Result<()> {
    x.check_comparable(y)?;
    check_length("the queries", x.rows(), 1)?;
    check_length("R's rows", r.regions(), x.regions())?;
    check_length("the output", out.len(), y.rows())?;
    let (level, words) = (ctx.level(), x.words());
    let mut values = vec![0.0; x.width()];
    let mut prepared = values.clone();
    dispatch!(level, simd => {
        x.copy_dense(simd, 0, 0..x.width(), None, &mut Entries::default(), &mut values);
        kernel.apply(simd, &values, &mut prepared);
    });
    let transposed = r.transposed();
    // Each visit to an image starts with a cache miss, so it takes as many regions as it can.
    let step = (CACHED / (words * r.nonzeros().div_ceil(r.regions()).max(8))).max(1);
    let mut partners: Vec<_> = repeat_with(Partners::default).take(step.min(r.regions())).collect();
    let mut bookmarks = vec![0; y.rows()];
    for first in (0..r.regions()).step_by(step) {
        let regions = first..r.regions().min(first + step);
        for (q, partners) in regions.clone().zip(&mut partners) {
            dispatch!(level, simd => partners.choose(simd, transposed.row(q), &prepared, words));
        }
        let add = |(entries, buffer): &mut (Entries<f32>, Aligned<f32>),
                   (place, out): (_, &mut f32)| {
            let columns = regions.start * words..regions.end * words;
            let (mut columns, mut values) = dispatch!(level, simd => {
                y.next_nonzeros(simd, place, columns, None, entries);
                let values = buffer.scratch(entries.values().len());
                kernel.apply(simd, entries.values(), values);
                (entries.columns(), &*values)
            });
            for (q, partners) in regions.clone().zip(&partners) {
                let count = columns.partition_point(|&column| (column as usize) < (q + 1) * words);
                let other = (&columns[..count], &values[..count]);
                (columns, values) = (&columns[count..], &values[count..]);
                *out += with_term!(kernel, term => dispatch!(level, simd => {
                    partners.kernel_with((simd, term), (q * words, words), other)
                }));
            }
            ctx.check()
        };
        let images = bookmarks.par_iter_mut().enumerate().zip(&mut *out);
        let images = images.with_min_len((1usize << 16).div_ceil(step * words));
        ctx.run(0, || images.try_for_each_init(Default::default, add))?;
    }
    Ok(())
}
