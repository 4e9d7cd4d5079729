//! Approximate products in small integers, with a bound on their error.
//!
//! Four 8-bit values share a lane where the processor multiplies those in one instruction and the
//! vectors are long, and two 16-bit values elsewhere. Lanes travel as the bits of f32, so that the
//! one product loop serves.

use fearless_simd::{dispatch, prelude::*};

use super::{Arithmetic, Packed, ROUNDING_SHIFT, dot, largest_size, pack_pair, rounded_bits};
use crate::runtime::{Aligned, Level};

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

/// Whether to use the 8-bit instruction. In few dimensions, many words lie within its error of the
/// nearest, and telling those apart would cost more than it saves.
#[inline(always)]
fn uses_bytes(level: Level, depth: usize) -> bool {
    depth >= 32 && crate::runtime::level_name(level) == "avx512" && cfg!(target_arch = "x86_64")
}

/// `out = a * b` in integers, converted to f32.
struct Integers<const BYTES: bool>;

impl<const BYTES: bool> Arithmetic<f32> for Integers<BYTES> {
    #[inline(always)]
    fn multiply_add<S: Simd>(sum: S::f32s, left: f32, right: S::f32s) -> S::f32s {
        let simd = sum.token();
        let sum = sum.bitcast::<S::i32s>();
        let left = left.to_bits() as i32;
        #[cfg(target_arch = "x86_64")]
        if let Some(avx512) = simd.level().as_avx512().filter(|_| BYTES) {
            let mut sum = sum;
            add_byte_products(
                avx512,
                sum.as_mut_slice(),
                left,
                right.bitcast::<S::i32s>().as_slice(),
            );
            return sum.bitcast();
        }
        let left = S::i32s::splat(simd, left).bitcast::<S::i16s>();
        (sum + right.bitcast::<S::i16s>().pairwise_dot_product(left)).bitcast()
    }

    #[inline(always)]
    fn finish<S: Simd>(_old: S::f32s, sum: S::f32s) -> S::f32s {
        sum.bitcast::<S::i32s>().to_float()
    }
}

/// A vector as `step` times integers.
#[derive(Clone, Copy, Debug, Default)]
struct Rounding {
    step: f32,
    norm: f32,
    error: f32,
}

/// Rounds `x` to multiples of `step`, and packs those plus `offset` into `lanes`.
#[inline(always)]
fn round<S: Simd>(
    simd: S,
    x: &[f32],
    step: f32,
    offset: i32,
    rests: &mut [f32],
    lanes: &mut [f32],
) -> Rounding {
    let inverse = step.recip();
    let bits = |x: f32| rounded_bits(x * inverse).wrapping_add(offset);
    if uses_bytes(simd.level(), x.len()) {
        for (lane, x) in lanes.iter_mut().zip(x.as_chunks::<4>().0) {
            *lane = f32::from_le_bytes([
                bits(x[0]) as u8,
                bits(x[1]) as u8,
                bits(x[2]) as u8,
                bits(x[3]) as u8,
            ]);
        }
    } else {
        for (lane, x) in lanes.iter_mut().zip(x.as_chunks::<2>().0) {
            *lane = f32::from_bits(pack_pair(bits(x[0]), bits(x[1])) as u32);
        }
    }
    for (rest, x) in rests.iter_mut().zip(x) {
        *rest = x - (x * inverse + ROUNDING_SHIFT - ROUNDING_SHIFT) * step;
    }
    Rounding { step, norm: dot(simd, x, x).sqrt(), error: dot(simd, rests, rests).sqrt() }
}

/// Rounds each column as [`round`] does, and returns the largest norm and error of any.
/// `columns` and `out` come with the length of one column.
#[inline(always)]
fn round_columns<S: Simd>(
    simd: S,
    (columns, depth): (&[f32], usize),
    step: f32,
    offset: i32,
    (out, lanes): (&mut [f32], usize),
) -> Rounding {
    let mut rests = vec![0.0; depth];
    let mut largest = Rounding { step, ..Rounding::default() };
    for (column, out) in columns.chunks_exact(depth).zip(out.chunks_exact_mut(lanes)) {
        let rounding = round(simd, column, step, offset, &mut rests, out);
        largest.norm = largest.norm.max(rounding.norm);
        largest.error = largest.error.max(rounding.error);
    }
    largest
}

/// The step at which the largest of `x` is `levels` steps.
#[inline(always)]
fn step_for(x: &[f32], levels: f32) -> f32 {
    (largest_size(x) / levels).max(f32::MIN_POSITIVE)
}

/// A right-hand side whose columns are given vectors.
#[derive(Debug)]
pub(crate) struct Quantised {
    level: Level,
    packed: Packed,
    depth: usize,
    lanes: usize,
    levels: f32,
    /// The common step, and the largest norm and error of any column.
    rounding: Rounding,
}

/// One row of a product: `x . column_j` is `factor * values[j]` plus a constant of the row, to
/// within `bound`.
pub(crate) struct Estimate<'a> {
    pub values: &'a mut [f32],
    pub factor: f32,
    pub bound: f32,
}

#[derive(Debug, Default)]
pub(crate) struct Scratch {
    lanes: Vec<f32>,
    rests: Vec<f32>,
    roundings: Vec<Rounding>,
    products: Aligned<f32>,
}

impl Quantised {
    /// Vectors are padded with zeros to a multiple of this, which leaves [`dot`] no remainder.
    pub const PADDING: usize = 8;

    pub fn new(level: Level, columns: &[f32], depth: usize) -> Self {
        let (per_lane, offset, most) =
            if uses_bytes(level, depth) { (4, 128, 127.0) } else { (2, 0, 32767.0) };
        // No sum may overflow 31 bits.
        let levels = (1e9 / depth as f32).sqrt().floor().min(most);
        let lanes = depth / per_lane;
        let step = step_for(columns, levels);
        let mut all = vec![0.0; columns.len() / per_lane];
        let rounding = dispatch!(level, simd => {
            round_columns(simd, (columns, depth), step, offset, (&mut all, lanes))
        });
        let packed = Packed::from_fn(lanes, columns.len() / depth, |k, j| all[j * lanes + k]);
        Self { level, packed, depth, lanes, levels, rounding }
    }

    pub fn stride(&self) -> usize {
        self.packed.stride()
    }

    /// Estimates each of `rows` times this matrix.
    #[inline(always)]
    pub fn estimate<'s, S: Simd>(
        &self,
        simd: S,
        rows: &[f32],
        scratch: &'s mut Scratch,
    ) -> impl Iterator<Item = Estimate<'s>> {
        let Scratch { lanes, rests, roundings, products } = scratch;
        let count = rows.len() / self.depth;
        lanes.resize(count * self.lanes, 0.0);
        rests.resize(self.depth, 0.0);
        roundings.clear();
        for (x, out) in rows.chunks_exact(self.depth).zip(lanes.chunks_exact_mut(self.lanes)) {
            roundings.push(round(simd, x, step_for(x, self.levels), 0, rests, out));
        }
        let products = products.scratch(count * self.stride());
        if uses_bytes(self.level, self.depth) {
            self.packed.product::<Integers<true>>(self.level, lanes, products);
        } else {
            self.packed.product::<Integers<false>>(self.level, lanes, products);
        }
        let c = self.rounding;
        products.chunks_exact_mut(self.stride()).zip(roundings.iter()).map(move |(values, x)| {
            // Cauchy-Schwarz on both roundings, and room for the f32 arithmetic around them.
            let bound =
                x.error * (c.norm + c.error) + x.norm * c.error + 1e-5 * c.norm * (x.norm + c.norm);
            Estimate { values, factor: x.step * c.step, bound }
        })
    }
}
