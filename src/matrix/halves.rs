//! Features in 16 bits, as they lie on disk: IEEE half floats, and the low half of each column.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::sorted::{scan, seek};

/// The columns that 16 bits tell apart. A compressed row has a start for each such segment.
pub const SEGMENT: usize = 1 << 16;

/// A value is its half float times `scale`.
#[derive(Clone, Copy, Debug)]
pub struct Halves<'a> {
    pub bits: &'a [u16],
    pub scale: f32,
    /// The start of each (row, segment), and each value's column within its segment.
    pub pattern: Option<(&'a [i64], &'a [u16])>,
}

/// Part of a row, in full width.
#[derive(Debug, Default)]
pub(super) struct Widened {
    pub values: Vec<f32>,
    pub columns: Vec<i32>,
}

/// It has no branch and no subnormal intermediate, so it vectorises and is never slow.
#[inline(always)]
fn to_f32(half: u16) -> f32 {
    let size = u32::from(half & 0x7fff);
    let normal = (size << 13) + if size >= 0x7c00 { 224 << 23 } else { 112 << 23 };
    let subnormal = size as i32 as f32 / (1 << 24) as f32;
    let bits = if size < 0x400 { subnormal.to_bits() } else { normal };
    f32::from_bits(bits | u32::from(half & 0x8000) << 16)
}

impl Halves<'_> {
    /// Replaces `out` by `columns` of a row. `place` is the row, its width and its bookmark.
    /// It is one function for all readers.
    #[inline(never)]
    pub(super) fn widen<S: Simd>(
        &self,
        simd: S,
        place: (usize, usize, &mut u32),
        columns: &Range<usize>,
        out: &mut Widened,
    ) {
        simd.vectorize(
            #[inline(always)]
            || self.append(place, columns, out),
        )
    }

    #[inline(always)]
    fn append(
        &self,
        (row, width, bookmark): (usize, usize, &mut u32),
        columns: &Range<usize>,
        out: &mut Widened,
    ) {
        out.values.clear();
        out.columns.clear();
        let Some((starts, lows)) = self.pattern else {
            return self.append_values(&self.bits[row * width..][columns.clone()], out);
        };
        let starts = &starts[row * width.div_ceil(SEGMENT)..];
        for segment in columns.start / SEGMENT..columns.end.div_ceil(SEGMENT) {
            let span = starts[segment] as usize..starts[segment + 1] as usize;
            let (bits, lows) = (&self.bits[span.clone()], &lows[span]);
            let base = segment * SEGMENT;
            let from = seek(lows, columns.start.saturating_sub(base), *bookmark as usize);
            let to = scan(lows, columns.end - base, from);
            *bookmark = to as u32;
            self.append_values(&bits[from..to], out);
            let first = out.columns.len();
            out.columns.resize(first + to - from, 0);
            for (column, &low) in out.columns[first..].iter_mut().zip(&lows[from..to]) {
                *column = base as i32 + i32::from(low);
            }
        }
    }

    #[inline(always)]
    fn append_values(&self, bits: &[u16], out: &mut Widened) {
        let first = out.values.len();
        out.values.resize(first + bits.len(), 0.0);
        for (value, &half) in out.values[first..].iter_mut().zip(bits) {
            *value = to_f32(half) * self.scale;
        }
    }

    /// Whether the columns of a row increase and lie within `width`, as reading assumes.
    pub(super) fn is_tidy(&self, row: usize, width: usize) -> bool {
        let Some((starts, lows)) = self.pattern else { return true };
        let segments = width.div_ceil(SEGMENT);
        starts[row * segments..].windows(2).take(segments).enumerate().all(|(segment, ends)| {
            let lows = &lows[ends[0] as usize..ends[1] as usize];
            let pairs = lows.iter().zip(&lows[lows.len().min(1)..]);
            let increases = pairs.fold(true, |all, (left, right)| all & (left < right));
            increases && lows.last().is_none_or(|&low| segment * SEGMENT + usize::from(low) < width)
        })
    }
}
