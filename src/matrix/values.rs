//! Stored numbers of either precision.

use std::ops::Range;

use crate::runtime::Real;

/// Stored numbers. They are converted as they are read, so neither precision is ever copied whole.
#[derive(Clone, Copy, Debug)]
pub enum Values<'a> {
    F32(&'a [f32]),
    F64(&'a [f64]),
}

impl Values<'_> {
    #[inline(always)]
    pub(super) fn part(self, span: Range<usize>) -> Self {
        match self {
            Self::F32(values) => Self::F32(&values[span]),
            Self::F64(values) => Self::F64(&values[span]),
        }
    }
}

impl<'a> From<&'a [f32]> for Values<'a> {
    fn from(values: &'a [f32]) -> Self {
        Self::F32(values)
    }
}

impl<'a> From<&'a [f64]> for Values<'a> {
    fn from(values: &'a [f64]) -> Self {
        Self::F64(values)
    }
}

/// Evaluates `$body` with `$slice` bound to the numbers of either precision.
macro_rules! with_values {
    ($values:expr, $slice:ident => $body:expr) => {
        match $values {
            Values::F32($slice) => $body,
            Values::F64($slice) => $body,
        }
    };
}
pub(super) use with_values;

#[inline(always)]
pub(super) fn convert<From: Real, To: Real>(value: From) -> To {
    To::of(value.into())
}

/// Writes `values` to the start of `out`, in its precision.
#[inline(always)]
pub(super) fn convert_all<From: Real, To: Real>(values: &[From], out: &mut [To]) {
    for (out, &value) in out.iter_mut().zip(values) {
        *out = convert(value);
    }
}
