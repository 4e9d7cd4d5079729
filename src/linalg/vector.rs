//! Operations on slices of equal length.

use fearless_simd::{f32x16, prelude::*};

/// Sixteen values from `start`.
#[inline(always)]
pub(crate) fn load<S: Simd>(simd: S, values: &[f32], start: usize) -> f32x16<S> {
    f32x16::from_slice(simd, &values[start..start + 16])
}

/// `target += factor * source`.
#[inline(always)]
pub(crate) fn add_scaled<S: Simd>(simd: S, target: &mut [f32], factor: f32, source: &[f32]) {
    let mut targets = target.chunks_exact_mut(S::f32s::LEN);
    let mut sources = source.chunks_exact(S::f32s::LEN);
    for (target, source) in (&mut targets).zip(&mut sources) {
        let old = S::f32s::from_slice(simd, target);
        S::f32s::from_slice(simd, source).mul_add(factor, old).store_slice(target);
    }
    for (target, source) in targets.into_remainder().iter_mut().zip(sources.remainder()) {
        *target += factor * source;
    }
}

/// The sum of `a * b`, or with `DIFFERENCE` of `(a - b)^2`.
#[inline(always)]
fn sum_of_products<S: Simd, const DIFFERENCE: bool>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let (a, b) = (a.chunks_exact(S::f32s::LEN), b.chunks_exact(S::f32s::LEN));
    let mut tail = 0.0;
    for (a, b) in a.remainder().iter().zip(b.remainder()) {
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

#[inline(always)]
pub(crate) fn squared_distance<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    sum_of_products::<S, true>(simd, a, b)
}
