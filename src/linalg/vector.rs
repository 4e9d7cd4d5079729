//! Operations on slices of equal length.

use fearless_simd::{f32x8, f32x16, prelude::*};

use crate::runtime::{Real, Vector};

/// Sixteen values from `start`.
#[inline(always)]
pub(crate) fn load<S: Simd>(simd: S, values: &[f32], start: usize) -> f32x16<S> {
    f32x16::from_slice(simd, &values[start..start + 16])
}

/// The largest absolute value. Sizes are ordered as their bits, whose maximum vectorises.
#[inline(always)]
pub(crate) fn largest_size(values: &[f32]) -> f32 {
    f32::from_bits(values.iter().fold(0, |largest, x| largest.max(x.abs().to_bits())))
}

/// A mask whose bit i says whether `values[i] >= threshold`.
#[inline(always)]
pub(crate) fn mask_at_least<S: Simd>(simd: S, values: &[f32; 64], threshold: f32) -> u64 {
    let mut mask = 0;
    for (i, chunk) in values.as_chunks::<16>().0.iter().enumerate() {
        mask |= f32x16::load_array_ref(simd, chunk).simd_ge(threshold).to_bitmask() << (16 * i);
    }
    mask
}

/// `target += factor * source`.
#[inline(always)]
pub(crate) fn add_scaled<S: Simd, T: Real>(simd: S, target: &mut [T], factor: T, source: &[T]) {
    let mut targets = target.chunks_exact_mut(Vector::<T, S>::LEN);
    let mut sources = source.chunks_exact(Vector::<T, S>::LEN);
    for (target, source) in (&mut targets).zip(&mut sources) {
        let old = Vector::<T, S>::from_slice(simd, target);
        Vector::<T, S>::from_slice(simd, source).mul_add(factor, old).store_slice(target);
    }
    for (target, &source) in targets.into_remainder().iter_mut().zip(sources.remainder()) {
        *target += factor * source;
    }
}

/// `target -= source`, as far as `target` goes.
#[inline(always)]
pub(crate) fn subtract<T: Real>(target: &mut [T], source: &[T]) {
    target.iter_mut().zip(source).for_each(|(target, &source)| *target -= source);
}

/// Writes each of `rows` less `centre` to `out`, whose rows are `stride` apart.
#[inline(always)]
pub(crate) fn centre_rows(rows: &[f32], centre: &[f32], stride: usize, out: &mut [f32]) {
    for (row, out) in rows.chunks_exact(centre.len()).zip(out.chunks_exact_mut(stride)) {
        out.iter_mut().zip(row).zip(centre).for_each(|((out, x), centre)| *out = x - centre);
    }
}

/// The sum of `a * b`, or with `DIFFERENCE` of `(a - b)^2`.
#[inline(always)]
fn sum_of_products<S: Simd, const DIFFERENCE: bool>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let (a, b) = (a.chunks_exact(S::f32s::LEN), b.chunks_exact(S::f32s::LEN));
    let ((a_eights, a_rest), (b_eights, b_rest)) =
        (a.remainder().as_chunks(), b.remainder().as_chunks());
    let mut tail = 0.0;
    for (a, b) in a_eights.iter().zip(b_eights) {
        let (a, b) = (f32x8::load_array_ref(simd, a), f32x8::load_array_ref(simd, b));
        tail += if DIFFERENCE { (a - b) * (a - b) } else { a * b }.reduce_sum();
    }
    for (a, b) in a_rest.iter().zip(b_rest) {
        tail += if DIFFERENCE { (a - b) * (a - b) } else { a * b };
    }
    let mut sum = S::f32s::splat(simd, 0.0);
    for (a, b) in a.zip(b) {
        let (a, b) = (S::f32s::from_slice(simd, a), S::f32s::from_slice(simd, b));
        sum = if DIFFERENCE { (a - b).mul_add(a - b, sum) } else { a.mul_add(b, sum) };
    }
    sum.reduce_sum() + tail
}

#[inline(always)]
pub(crate) fn dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    sum_of_products::<S, false>(simd, a, b)
}

/// The same for hundreds of values or more: four sums hide the latency of each addition.
#[inline(always)]
pub(crate) fn long_dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let lanes = S::f32s::LEN;
    let (a, b) = (a.chunks_exact(4 * lanes), b.chunks_exact(4 * lanes));
    let tail = if a.remainder().is_empty() { 0.0 } else { dot(simd, a.remainder(), b.remainder()) };
    let mut sums = [S::f32s::splat(simd, 0.0); 4];
    for (a, b) in a.zip(b) {
        for (sum, (a, b)) in sums.iter_mut().zip(a.chunks_exact(lanes).zip(b.chunks_exact(lanes))) {
            *sum = S::f32s::from_slice(simd, a).mul_add(S::f32s::from_slice(simd, b), *sum);
        }
    }
    ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum() + tail
}

#[inline(always)]
pub(crate) fn squared_distance<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    sum_of_products::<S, true>(simd, a, b)
}
