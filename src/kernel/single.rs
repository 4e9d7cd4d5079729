//! The exact kernel of one image with many, which are read as they lie.
//!
//! A Gram product packs both sides, and one image cannot repay that. Here the one image's regions
//! lie across the vector lanes, so a non-zero of another meets all of them in an operation or two.

use fearless_simd::{dispatch, prelude::*};
use rayon::prelude::*;

use super::additive::{Term, with_term};
use super::{Kernel, Preparation, Relationship};
use crate::error::check_length;
use crate::matrix::{Entries, Features};
use crate::runtime::{Aligned, Vector};
use crate::{Context, Result};

/// The regions are padded to a multiple of the widest vector.
const LANES: usize = 16;

/// The one image, and R. Both have a line of `stride` values, one for each of its regions.
struct Query {
    kernel: Kernel,
    stride: usize,
    /// The prepared values of each word.
    words: Aligned<f32>,
    /// The weights with each region of another image.
    weights: Aligned<f32>,
}

impl Query {
    #[inline(always)]
    fn new<S: Simd>(simd: S, kernel: Kernel, r: &Relationship, x: &Features) -> Self {
        let stride = x.regions().next_multiple_of(LANES);
        let mut entries = Entries::<f32>::default();
        x.nonzeros(simd, 0, 0..x.width(), &mut entries);
        let mut values = vec![0.0; x.words() * stride];
        for (&column, &value) in entries.columns().iter().zip(entries.values()) {
            values[column as usize % x.words() * stride + column as usize / x.words()] = value;
        }
        let mut words = Aligned::zeros(values.len());
        kernel.apply(simd, &values, &mut words);
        let mut weights = Aligned::zeros(x.regions() * stride);
        for p in 0..x.regions() {
            r.row(p).iter().for_each(|&(q, weight)| weights[q * stride + p] = weight as f32);
        }
        Self { kernel, stride, words, weights }
    }

    /// k with one region of another image, for a vector of this one's regions from `first`.
    /// The other's `columns` count from `base`, and its `values` are prepared.
    #[inline(always)]
    fn region_kernels<S: Simd>(
        &self,
        (simd, term): (S, impl Term),
        first: usize,
        (base, columns): (usize, &[u32]),
        values: &[f32],
    ) -> Vector<f32, S> {
        let lanes = Vector::<f32, S>::LEN;
        let words = &self.words[first..];
        let mut sums = [Vector::<f32, S>::splat(simd, 0.0); 4];
        let whole = columns.len() / 4 * 4;
        for (span, ways) in [(0..whole, 4), (whole..columns.len(), 1)] {
            let values = values[span.clone()].chunks_exact(ways);
            for (columns, values) in columns[span].chunks_exact(ways).zip(values) {
                for ((sum, &column), &value) in sums.iter_mut().zip(columns).zip(values) {
                    let own = &words[(column as usize - base) * self.stride..][..lanes];
                    let own = Vector::<f32, S>::from_slice(simd, own);
                    *sum = term.add::<S, f32>(*sum, 1.0, own, Vector::<f32, S>::splat(simd, value));
                }
            }
        }
        (sums[0] + sums[1]) + (sums[2] + sums[3])
    }

    #[inline(always)]
    fn kernel_with<S: Simd>(
        &self,
        (simd, term): (S, impl Term),
        (y, row): (&Features, usize),
        (entries, prepared): &mut (Entries<f32>, Aligned<f32>),
    ) -> f32 {
        let lanes = Vector::<f32, S>::LEN;
        let mut total = Vector::<f32, S>::splat(simd, 0.0);
        let mut bookmark = 0;
        for (q, weights) in self.weights.chunks_exact(self.stride).enumerate() {
            let all_words = y.columns_of(q, &(0..y.words()));
            y.next_nonzeros(simd, (row, &mut bookmark), all_words, None, entries);
            let prepared = prepared.scratch(entries.values().len());
            self.kernel.apply(simd, entries.values(), prepared);
            for (i, weights) in weights.chunks_exact(lanes).enumerate() {
                let weights = Vector::<f32, S>::from_slice(simd, weights);
                if weights.simd_ne(0.0).any_true() {
                    let columns = (q * y.words(), entries.columns());
                    let sums = self.region_kernels((simd, term), i * lanes, columns, prepared);
                    total = sums.mul_add(weights, total);
                }
            }
        }
        total.reduce_sum()
    }
}

/// Writes `K(x, y_j)` for the one image `x` and each image of `y`.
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
    let query = dispatch!(ctx.level(), simd => Query::new(simd, kernel, r, x));
    with_term!(kernel, term => ctx.run(0, || {
        let rows = out.par_iter_mut().enumerate().with_min_len((1usize << 16).div_ceil(y.width()));
        rows.try_for_each_init(Default::default, |scratch, (row, out)| {
            *out = dispatch!(ctx.level(), simd => query.kernel_with((simd, term), (y, row), scratch));
            ctx.check()
        })
    }))
}
