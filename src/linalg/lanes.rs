//! The three ways in which small integers share a 32-bit lane, and how each is multiplied.
//!
//! The instructions for bytes take one side unsigned. So 128 is added to the columns, which adds a
//! constant to each row of the product.

use fearless_simd::{f32x8, prelude::*};

use super::{Arithmetic, largest_size, pack_pair, rounded_bits};
use crate::runtime::{Level, level_name};

/// The length that either half of a vector may have, in steps, if its sums are to fit in 16 bits.
const NARROW_LENGTH: f32 = 180.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lanes {
    /// Two 16-bit values.
    Shorts,
    /// Four bytes, summed in 32 bits by AVX-512.
    WideBytes,
    /// Four bytes, summed by AVX2 in two halves of 16 bits. These may wrap on the way, and one
    /// more lane takes the row's constant off, so that only the results must fit.
    NarrowBytes,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Row,
    Column,
}

impl Lanes {
    /// Bytes leave more words within their error of the nearest. In few dimensions, or among few
    /// `columns`, telling those apart would cost more than the shorter product saves.
    pub fn suiting(level: Level, depth: usize, columns: usize) -> Self {
        match level_name(level) {
            _ if !cfg!(target_arch = "x86_64") || columns <= 128 => Self::Shorts,
            "avx512" if depth >= 32 => Self::WideBytes,
            "avx2" if (32..=512).contains(&depth) => Self::NarrowBytes,
            _ => Self::Shorts,
        }
    }

    /// The lanes of a vector of `depth` values.
    #[inline(always)]
    pub fn count(self, depth: usize) -> usize {
        match self {
            Self::Shorts => depth / 2,
            Self::WideBytes => depth / 4,
            Self::NarrowBytes => depth / 4 + 1,
        }
    }

    /// The finest step for `x` at which no value and no sum overflows.
    #[inline(always)]
    pub fn step<S: Simd>(self, simd: S, x: &[f32], side: Side) -> f32 {
        let depth = x.len() as f32;
        let step = match self {
            Self::Shorts => largest_size(x) / (1e9 / depth).sqrt().floor().min(32767.0),
            Self::WideBytes => largest_size(x) / (1e9 / depth).sqrt().floor().min(127.0),
            Self::NarrowBytes => {
                // Two products of up to 255 times this are added with saturation.
                let levels = if side == Side::Row { 64.0 } else { 127.0 };
                let rounding = (depth / 8.0).sqrt();
                (largest_size(x) / levels).max(longer_half(simd, x) / (NARROW_LENGTH - rounding))
            }
        };
        step.max(f32::MIN_POSITIVE)
    }

    /// Writes `x` in multiples of `step`. For a row, returns the constant in its products.
    #[inline(always)]
    pub fn pack(self, x: &[f32], step: f32, side: Side, out: &mut [f32]) -> i32 {
        let inverse = step.recip();
        if self == Self::Shorts {
            for (lane, x) in out.iter_mut().zip(x.as_chunks::<2>().0) {
                let pair = pack_pair(rounded_bits(x[0] * inverse), rounded_bits(x[1] * inverse));
                *lane = f32::from_bits(pair as u32);
            }
            return 0;
        }
        let offset = if side == Side::Column { 128 } else { 0 };
        let byte = |x: f32| rounded_bits(x * inverse).wrapping_add(offset) as u8;
        for (lane, x) in out.iter_mut().zip(x.as_chunks::<4>().0) {
            *lane = f32::from_le_bytes([byte(x[0]), byte(x[1]), byte(x[2]), byte(x[3])]);
        }
        match (self, side, out) {
            (Self::NarrowBytes, Side::Row, [lanes @ .., last]) => {
                let [(low, low_rest), (high, high_rest)] = half_sums(lanes).map(cancelling);
                *last = f32::from_le_bytes([low[0], low[1], high[0], high[1]]);
                128 * (low_rest + high_rest)
            }
            (Self::NarrowBytes, Side::Column, [.., last]) => {
                *last = f32::from_le_bytes([128; 4]);
                0
            }
            (.., lanes) => 128 * half_sums(lanes).iter().sum::<i32>(),
        }
    }
}

/// The length of the values that the first half of each lane holds, or of the others.
#[inline(always)]
fn longer_half<S: Simd>(simd: S, x: &[f32]) -> f32 {
    let mut sums = f32x8::splat(simd, 0.0);
    for values in x.as_chunks().0 {
        let values = f32x8::load_array_ref(simd, values);
        sums = values.mul_add(values, sums);
    }
    let half = |first: usize| sums[first] + sums[first + 1] + sums[first + 4] + sums[first + 5];
    half(0).max(half(2)).sqrt()
}

/// The sum of the first two signed bytes of all `lanes`, and of the other two.
#[inline(always)]
fn half_sums(lanes: &[f32]) -> [i32; 2] {
    let value = |lane: &f32, shift: u32| i32::from((lane.to_bits() >> shift) as i8);
    let sum = |shift| lanes.iter().map(|lane| value(lane, shift) + value(lane, shift + 8)).sum();
    [sum(0), sum(16)]
}

/// Two signed bytes that bring `sum` to a multiple of 512, which times the columns' 128 wraps to
/// nothing. They cannot reach 255, so this also returns what is left: 0 or -1.
#[inline(always)]
fn cancelling(sum: i32) -> ([u8; 2], i32) {
    let wanted = ((256 - sum) & 511) - 256;
    let added = wanted.min(254);
    ([(added / 2) as u8, (added - added / 2) as u8], added - wanted)
}

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    #[inline(always)]
    fn add_byte_products(avx512: Avx512, sum: &mut [i32], signed: i32, unsigned: &[i32]) {
        use core::arch::x86_64::{_mm512_dpbusd_epi32, _mm512_set1_epi32};
        use fearless_simd::i32x16;
        let (old, unsigned) =
            (i32x16::from_slice(avx512, sum), i32x16::from_slice(avx512, unsigned));
        let new = _mm512_dpbusd_epi32(old.into(), unsigned.into(), _mm512_set1_epi32(signed));
        i32x16::simd_from(avx512, new).store_slice(sum);
    }
);

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    #[inline(always)]
    fn add_narrow_products(avx2: Avx2, sum: &mut [i32], signed: i32, unsigned: &[i32]) {
        use core::arch::x86_64::{_mm256_add_epi16, _mm256_maddubs_epi16, _mm256_set1_epi32};
        use fearless_simd::i32x8;
        let (old, unsigned) = (i32x8::from_slice(avx2, sum), i32x8::from_slice(avx2, unsigned));
        let products = _mm256_maddubs_epi16(unsigned.into(), _mm256_set1_epi32(signed));
        i32x8::simd_from(avx2, _mm256_add_epi16(old.into(), products)).store_slice(sum);
    }
);

/// Defines `out = a * b` in one kind of lanes: how a product is added, and how a sum is widened.
macro_rules! integers {
    ($name:ident, |$sum:ident, $left:ident, $right:ident| $add:block, $widen:expr) => {
        #[derive(Clone, Copy)]
        pub(super) struct $name;

        impl Arithmetic<f32> for $name {
            #[inline(always)]
            #[allow(unused_mut, unused_variables, reason = "other processors add no bytes")]
            fn multiply_add<S: Simd>(self, sum: S::f32s, left: f32, right: S::f32s) -> S::f32s {
                let mut $sum = sum.bitcast::<S::i32s>();
                let ($left, $right) = (left.to_bits() as i32, right.bitcast::<S::i32s>());
                $add
                $sum.bitcast()
            }

            #[inline(always)]
            fn finish<S: Simd>(self, _old: S::f32s, sum: S::f32s) -> S::f32s {
                let $sum = sum.bitcast::<S::i32s>();
                $widen.to_float()
            }
        }
    };
}

integers!(
    Shorts,
    |sum, left, right| {
        let left = S::i32s::splat(sum.token(), left).bitcast::<S::i16s>();
        sum += right.bitcast::<S::i16s>().pairwise_dot_product(left);
    },
    sum
);

integers!(
    WideBytes,
    |sum, left, right| {
        #[cfg(target_arch = "x86_64")]
        if let Level::Avx512(avx512) = sum.token().level() {
            add_byte_products(avx512, sum.as_mut_slice(), left, right.as_slice());
        }
    },
    sum
);

integers!(
    NarrowBytes,
    |sum, left, right| {
        #[cfg(target_arch = "x86_64")]
        if let Level::Avx2(avx2) = sum.token().level() {
            add_narrow_products(avx2, sum.as_mut_slice(), left, right.as_slice());
        }
    },
    sum.bitcast::<S::i16s>().pairwise_dot_product(S::i16s::splat(sum.token(), 1))
);
