//! Rounding floats to small integers, and packing those into lanes, for the integer products.

use std::ops::{BitAnd, BitOr, Shl};

/// 1.5 * 2^23, around which f32 has steps of 1. Adding it rounds a number below 2^22 in size to an
/// integer, which is then the low bits in two's complement. Unlike a cast, this vectorises.
pub(crate) const ROUNDING_SHIFT: f32 = 12_582_912.0;

/// A number whose low 16 bits are the integer nearest to `x`.
#[inline(always)]
pub(crate) fn rounded_bits(x: f32) -> i32 {
    (x + ROUNDING_SHIFT).to_bits() as i32
}

/// The low 16 bits of `low` and of `high` in one lane, for an `i32` or a vector of them.
#[inline(always)]
pub(crate) fn pack_pair<T>(low: T, high: T) -> T
where
    T: BitAnd<i32, Output = T> + BitOr<Output = T> + Shl<u32, Output = T>,
{
    (low & 0xffff) | (high << 16)
}
