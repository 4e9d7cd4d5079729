//! The five scalar kernels. Each prepares a value once, then compares prepared values in vectors.

use fearless_simd::prelude::*;

use super::Preparation;
use crate::Result;
use crate::error::check_value;
use crate::linalg::Arithmetic;
use crate::runtime::{Real, Vector, exp, exp_m1};

/// A scalar kernel k(x, y), with k(x, 0) = 0. All but `Linear` need x, y >= 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kernel {
    /// 2xy / (x + y)
    Chi2,
    /// min(x, y)
    Intersection,
    /// sqrt(xy)
    Hellinger,
    /// xy
    Linear,
    /// ((x^p + y^p) / 2)^(1/p), for a finite p < 0
    PowerMean(f64),
}

impl Kernel {
    /// The power mean, as the cheaper kernel that equals it where there is one.
    pub fn power_mean(p: f64) -> Result<Self> {
        check_value(p <= 0.0, "p", "at most 0", p)?;
        Ok(match p {
            -1.0 => Self::Chi2,
            -1e-20.. => Self::Hellinger,
            ..=-1e20 => Self::Intersection,
            _ => Self::PowerMean(p),
        })
    }
}

/// AVX2's estimate of 1 / this is exactly zero, and twice this is finite. So it can stand for
/// infinity there, and needs no guard against infinity times zero.
const FLUSHED: f64 = 1.3e38;

#[inline(always)]
fn flushes<S: Simd, T>() -> bool {
    cfg!(target_arch = "x86_64") && S::f32s::LEN == 8 && size_of::<T>() == 4
}

impl<T: Real> Preparation<T> for Kernel {
    fn components(&self) -> usize {
        1
    }

    #[inline(always)]
    fn apply<S: Simd>(&self, _: S, values: &[T], out: &mut [T]) {
        let pairs = out.iter_mut().zip(values);
        match self {
            Self::Linear => pairs.for_each(|(out, &x)| *out = x),
            Self::Hellinger => pairs.for_each(|(out, &x)| *out = x.root()),
            // Adding zero turns -0 into +0, which has the least bits and the largest reciprocal.
            Self::Intersection => pairs.for_each(|(out, &x)| *out = x + T::ZERO),
            Self::Chi2 => pairs.for_each(|(out, &x)| {
                let half = T::of(0.5) / (x + T::ZERO);
                *out =
                    if flushes::<S, T>() && half > T::of(FLUSHED) { T::of(FLUSHED) } else { half }
            }),
            // A finite stand-in for ln 0, so that two of them subtract to 0.
            Self::PowerMean(_) => {
                pairs.for_each(|(out, &x)| *out = if x > T::ZERO { x.log() } else { T::of(-1e9) })
            }
        }
    }
}

/// The comparison of two prepared values.
pub(super) trait Term: Copy + Sync {
    /// The term is a product, so R can be applied to one side beforehand.
    const BILINEAR: bool;
    /// The vector operations that it takes.
    const COST: usize;

    /// `sum + weight * k(x, y)`. Bilinear terms ignore `weight`.
    fn add<S: Simd, T: Real>(
        self,
        sum: Vector<T, S>,
        weight: T,
        x: Vector<T, S>,
        y: Vector<T, S>,
    ) -> Vector<T, S>;
}

macro_rules! term {
    (
        $name:ident,
        $cost:literal,
        |$self:ident, $sum:ident, $weight:ident, $x:ident, $y:ident| $body:expr
    ) => {
        impl Term for $name {
            const BILINEAR: bool = $cost == 1;
            const COST: usize = $cost;

            #[inline(always)]
            fn add<S: Simd, T: Real>(
                $self,
                $sum: Vector<T, S>,
                $weight: T,
                $x: Vector<T, S>,
                $y: Vector<T, S>,
            ) -> Vector<T, S> {
                $body
            }
        }
    };
}

#[derive(Clone, Copy)]
pub(super) struct Product;
term!(Product, 1, |self, sum, _weight, x, y| x.mul_add(y, sum));

#[derive(Clone, Copy)]
pub(super) struct Minimum;
term!(Minimum, 2, |self, sum, weight, x, y| {
    // Positive floats are in the order of their bits. On AMD's Zen 3, a minimum of floats competes
    // with the addition, and one of integers does not. AVX2 has none for 64 bits.
    let least = match size_of::<T>() {
        4 => Vector::<T, S>::from_bits(x.to_bits().min(y.to_bits())),
        _ => x.min(y),
    };
    least.mul_add(weight, sum)
});

/// Chi2 from halved reciprocals. Zeros are infinities there, so 0/0 needs no branch.
#[derive(Clone, Copy)]
pub(super) struct Harmonic;
term!(Harmonic, 4, |self, sum, weight, x, y| {
    let total = x + y;
    if size_of::<T>() == 8 || !cfg!(target_arch = "x86_64") {
        return sum + Vector::<T, S>::splat(x.token(), weight) / total;
    }
    // x86's estimate has 12 bits or more, so one Newton step reaches f32, faster than division.
    // The minimum keeps infinity times zero out of it.
    let estimate = total.approximate_recip();
    let finite = if flushes::<S, T>() { total } else { total.min(T::of(f32::MAX.into())) };
    let correction = (-finite).mul_add(estimate, T::of(2.0));
    (estimate * weight).mul_add(correction, sum)
});

/// The power mean from logarithms, in which no power overflows:
/// ln k = min(x, y) + ln((1 + t) / 2) / p, where t = exp(p |x - y|).
#[derive(Clone, Copy)]
pub(super) struct LogMean(pub f64);
term!(LogMean, 40, |self, sum, weight, x, y| {
    let t_less_1 = exp_m1::<S, T>((x - y).abs() * T::of(self.0));
    // ln((1 + t) / 2) = 2 atanh(z), with -1/3 <= z <= 0.
    let z = t_less_1 / (t_less_1 + T::of(4.0));
    let mut series = Vector::<T, S>::splat(x.token(), T::ZERO);
    for n in (0..T::SERIES_TERMS).rev() {
        series = series.mul_add(z * z, T::of(1.0 / (2 * n + 1) as f64));
    }
    exp::<S, T>((series * z).mul_add(T::of(2.0 / self.0), x.min(y))).mul_add(weight, sum)
});

/// A term in place of the multiplication of the dense product.
#[derive(Clone, Copy)]
pub(super) struct Summed<K>(pub K);

impl<T: Real, K: Term> Arithmetic<T> for Summed<K> {
    const IS_LONG: bool = K::COST > 2;

    #[inline(always)]
    fn multiply_add<S: Simd>(
        self,
        sum: Vector<T, S>,
        left: T,
        right: Vector<T, S>,
    ) -> Vector<T, S> {
        self.0.add::<S, T>(sum, T::of(1.0), Vector::<T, S>::splat(sum.token(), left), right)
    }
}

/// Evaluates `$body` with `$term` bound to the [`Term`] of a [`Kernel`].
macro_rules! with_term {
    ($kernel:expr, $term:ident => $body:expr) => {{
        use $crate::kernel::{Kernel, additive};
        match $kernel {
            Kernel::Linear | Kernel::Hellinger => {
                let $term = additive::Product;
                $body
            }
            Kernel::Intersection => {
                let $term = additive::Minimum;
                $body
            }
            Kernel::Chi2 => {
                let $term = additive::Harmonic;
                $body
            }
            Kernel::PowerMean(p) => {
                let $term = additive::LogMean(p);
                $body
            }
        }
    }};
}
pub(super) use with_term;
