//! `f32` and `f64` behind one trait, and the vector functions that the SIMD crate lacks.

use std::f64::consts::LOG2_E;

use fearless_simd::prelude::*;

/// The widest vector of `T` at level `S`.
pub type Vector<T, S> = <T as SimdFloatElement>::Native<S>;

pub trait Real: SimdFloatElement + Into<f64> + Send + Sync + 'static {
    const ZERO: Self;
    const MANTISSA_BITS: u32;
    const EXPONENT_BIAS: f64;
    /// Terms that the power series of the vector functions need at this precision.
    const SERIES_TERMS: usize;

    /// Rounds `x` to this precision.
    fn of(x: f64) -> Self;
    fn root(self) -> Self;
    fn log(self) -> Self;
    /// `values` itself if this type is `f32`.
    fn as_f32(values: &mut [Self]) -> Option<&mut [f32]>;
}

macro_rules! real {
    ($type:ty, $terms:literal, $as_f32:expr) => {
        impl Real for $type {
            const ZERO: Self = 0.0;
            const MANTISSA_BITS: u32 = <$type>::MANTISSA_DIGITS - 1;
            const EXPONENT_BIAS: f64 = (<$type>::MAX_EXP - 1) as f64;
            const SERIES_TERMS: usize = $terms;

            #[inline(always)]
            fn of(x: f64) -> Self {
                x as Self
            }
            #[inline(always)]
            fn root(self) -> Self {
                self.sqrt()
            }
            #[inline(always)]
            fn log(self) -> Self {
                self.ln()
            }
            #[inline(always)]
            fn as_f32(values: &mut [Self]) -> Option<&mut [f32]> {
                $as_f32(values)
            }
        }
    };
}

real!(f32, 7, Some);
real!(f64, 15, |_| None);

/// Splits `exp(x)` into `2^k (1 + q)` and returns `(2^k, q)`; `2^k` is zero where it underflows.
#[inline(always)]
fn exp_parts<S: Simd, T: Real>(x: Vector<T, S>) -> (Vector<T, S>, Vector<T, S>) {
    // ln 2 in two parts, the first short enough that its product with k is exact.
    const LN_2: [f64; 2] = [0.693_359_375, -2.121_944_400_546_905_8e-4];
    let x = x.max(T::of(-T::EXPONENT_BIAS / LOG2_E));
    // Adding 2^mantissa rounds to an integer, and leaves the biased exponent in the low bits.
    let shift = T::of((1u64 << T::MANTISSA_BITS) as f64 + T::EXPONENT_BIAS);
    let shifted = x.mul_add(T::of(LOG2_E), shift);
    let k = shifted - shift;
    let r = k.mul_add(T::of(-LN_2[1]), k.mul_add(T::of(-LN_2[0]), x));
    let mut coefficient = 1.0 / (1..=T::SERIES_TERMS).product::<usize>() as f64;
    let mut series = Vector::<T, S>::splat(x.token(), T::of(coefficient));
    for n in (2..=T::SERIES_TERMS).rev() {
        coefficient *= n as f64;
        series = series.mul_add(r, T::of(coefficient));
    }
    (Vector::<T, S>::from_bits(shifted.to_bits() << T::MANTISSA_BITS), series * r)
}

#[inline(always)]
pub(crate) fn exp<S: Simd, T: Real>(x: Vector<T, S>) -> Vector<T, S> {
    let (scale, q) = exp_parts::<S, T>(x);
    scale.mul_add(q, scale)
}

/// `exp(x) - 1`, accurate near zero.
#[inline(always)]
pub(crate) fn exp_m1<S: Simd, T: Real>(x: Vector<T, S>) -> Vector<T, S> {
    let (scale, q) = exp_parts::<S, T>(x);
    scale.mul_add(q, scale - T::of(1.0))
}
