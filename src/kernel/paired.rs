//! The kernel between chosen regions of paired images: K(x, x), explanations and self-similarity.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};
use rayon::prelude::*;

use super::additive::{Term, with_term};
use super::{Kernel, Preparation};
use crate::error::{check_length, check_value};
use crate::matrix::{Entries, Features};
use crate::runtime::{Aligned, Real, Vector};
use crate::{Context, Result};

/// Words read at a time, so that all regions of both images stay in cache.
const CHUNK: usize = 512;
/// Regions are padded with zeros to a multiple of this: four of the widest vectors.
const PADDING: usize = 64;

/// Some words of one image, dense and prepared for a kernel.
struct Prepared<T> {
    entries: Entries<T>,
    raw: Vec<T>,
    values: Aligned<T>,
}

impl<T: Real> Prepared<T> {
    fn new(x: &Features) -> Self {
        let len = x.regions() * x.words().min(CHUNK).next_multiple_of(PADDING);
        Self { entries: Entries::default(), raw: Vec::new(), values: Aligned::zeros(len) }
    }

    #[inline(always)]
    fn read<S: Simd>(
        &mut self,
        simd: S,
        kernel: Kernel,
        x: &Features,
        row: usize,
        words: &Range<usize>,
    ) {
        let stride = words.len().next_multiple_of(PADDING);
        for (region, out) in self.values.chunks_exact_mut(stride).take(x.regions()).enumerate() {
            self.raw.clear();
            self.raw.resize(stride, T::ZERO);
            let columns = x.columns_of(region, words);
            x.copy_dense(simd, row, columns, None, &mut self.entries, &mut self.raw);
            kernel.apply(simd, &self.raw, out);
        }
    }
}

#[inline(always)]
fn sum_terms<S: Simd, T: Real>(simd: S, term: impl Term, x: &[T], y: &[T]) -> T {
    let lanes = Vector::<T, S>::LEN;
    let mut sums = [Vector::<T, S>::splat(simd, T::ZERO); 4];
    for (x, y) in x.chunks_exact(4 * lanes).zip(y.chunks_exact(4 * lanes)) {
        for (i, sum) in sums.iter_mut().enumerate() {
            let x = Vector::<T, S>::from_slice(simd, &x[i * lanes..][..lanes]);
            let y = Vector::<T, S>::from_slice(simd, &y[i * lanes..][..lanes]);
            *sum = term.add::<S, T>(*sum, T::of(1.0), x, y);
        }
    }
    ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum()
}

/// Adds the kernel of each of `pairs` to `out`. The regions of both images are `stride` apart.
#[inline(always)]
fn add_pairs<S: Simd, T: Real>(
    simd: S,
    term: impl Term,
    [left, right]: [&[T]; 2],
    stride: usize,
    pairs: &[[u32; 2]],
    out: &mut [T],
) {
    for (out, &[p, q]) in out.iter_mut().zip(pairs) {
        let x = &left[p as usize * stride..][..stride];
        let y = &right[q as usize * stride..][..stride];
        *out += sum_terms(simd, term, x, y);
    }
}

/// Adds `k(x_i^p, y_i^q)` to `out[i][e]`, for each pair `e = (p, q)`.
///
/// No `y` means `x` itself, and a `y` of one image is paired with every image of `x`.
pub fn region_kernels<T: Real>(
    ctx: &Context,
    kernel: Kernel,
    x: &Features,
    y: Option<&Features>,
    pairs: &[[u32; 2]],
    out: &mut [T],
) -> Result<()> {
    if let Some(y) = y {
        x.check_comparable(y)?;
        check_value(
            y.rows() == 1 || y.rows() == x.rows(),
            "Y's rows",
            "1 or as many as X's",
            y.rows(),
        )?;
    }
    let highest = pairs.as_flattened().iter().max().map_or(0, |&region| region as usize);
    check_value(highest < x.regions(), "a pair's region", "below N", highest)?;
    check_length("the output", out.len(), x.rows() * pairs.len())?;
    ctx.run(x.rows(), || {
        let rows = out.par_chunks_mut(pairs.len().max(1)).enumerate();
        let buffers = || (Prepared::<T>::new(x), Prepared::<T>::new(x));
        rows.try_for_each_init(buffers, |(left, right), (row, out)| {
            for first in (0..x.words()).step_by(CHUNK) {
                let words = first..x.words().min(first + CHUNK);
                dispatch!(ctx.level(), simd => left.read(simd, kernel, x, row, &words));
                if let Some(y) = y {
                    let row = row % y.rows();
                    dispatch!(ctx.level(), simd => right.read(simd, kernel, y, row, &words));
                }
                let sides = [&*left.values, if y.is_some() { &right.values } else { &left.values }];
                let stride = words.len().next_multiple_of(PADDING);
                with_term!(kernel, term => dispatch!(ctx.level(), simd => {
                    add_pairs(simd, term, sides, stride, pairs, out)
                }));
                ctx.check()?;
            }
            ctx.advance(1)
        })
    })
}
