//! The five scalar kernels. Each prepares a value once, then compares prepared values in vectors.

use fearless_simd::prelude::*;

use super::Preparation;
use crate::Result;
use crate::error::check_value;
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

impl<T: Real> Preparation<T> for Kernel {
    fn components(&self) -> usize {
        1
    }

    #[inline(always)]
    fn apply<S: Simd>(&self, _: S, values: &[T], out: &mut [T]) {
        let pairs = out.iter_mut().zip(values);
        match self {
            Self::Linear | Self::Intersection => pairs.for_each(|(out, &x)| *out = x),
            Self::Hellinger => pairs.for_each(|(out, &x)| *out = x.root()),
            // Adding zero turns -0 into +0, whose reciprocal is +infinity.
            Self::Chi2 => pairs.for_each(|(out, &x)| *out = T::of(0.5) / (x + T::ZERO)),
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
    const BILINEAR: bool = false;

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
        $bilinear:literal,
        |$self:ident, $sum:ident, $weight:ident, $x:ident, $y:ident| $body:expr
    ) => {
        impl Term for $name {
            const BILINEAR: bool = $bilinear;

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
term!(Product, true, |self, sum, _weight, x, y| x.mul_add(y, sum));

#[derive(Clone, Copy)]
pub(super) struct Minimum;
term!(Minimum, false, |self, sum, weight, x, y| x.min(y).mul_add(weight, sum));

/// Chi2 from halved reciprocals. Zeros are infinities there, so 0/0 needs no branch.
#[derive(Clone, Copy)]
pub(super) struct Harmonic;
term!(Harmonic, false, |self, sum, weight, x, y| {
    let total = x + y;
    if size_of::<T>() == 8 || !cfg!(target_arch = "x86_64") {
        return sum + Vector::<T, S>::splat(x.token(), weight) / total;
    }
    // x86's estimate has 12 bits or more, so one Newton step reaches f32, faster than division.
    // The minimum keeps infinity times zero out of it.
    let estimate = total.approximate_recip();
    let correction = (-total.min(T::of(f32::MAX.into()))).mul_add(estimate, T::of(2.0));
    (estimate * weight).mul_add(correction, sum)
});

/// The power mean from logarithms, in which no power overflows:
/// ln k = min(x, y) + ln((1 + t) / 2) / p, where t = exp(p |x - y|).
#[derive(Clone, Copy)]
pub(super) struct LogMean(pub f64);
term!(LogMean, false, |self, sum, weight, x, y| {
    let t_less_1 = exp_m1::<S, T>((x - y).abs() * T::of(self.0));
    // ln((1 + t) / 2) = 2 atanh(z), with -1/3 <= z <= 0.
    let z = t_less_1 / (t_less_1 + T::of(4.0));
    let mut series = Vector::<T, S>::splat(x.token(), T::ZERO);
    for n in (0..T::SERIES_TERMS).rev() {
        series = series.mul_add(z * z, T::of(1.0 / (2 * n + 1) as f64));
    }
    exp::<S, T>((series * z).mul_add(T::of(2.0 / self.0), x.min(y))).mul_add(weight, sum)
});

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
