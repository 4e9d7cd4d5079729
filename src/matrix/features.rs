//! One view of dense and sparse region features, so that no formula has a twin.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::Origin;
use crate::error::{check_length, check_value};
use crate::runtime::Real;
use crate::{Error, Result};

/// The most regions that an image may have. R is then 128 MB.
pub const MAX_REGIONS: usize = 4096;

/// Stored numbers. They are converted as they are read, so neither precision is ever copied whole.
#[derive(Clone, Copy, Debug)]
pub enum Values<'a> {
    F32(&'a [f32]),
    F64(&'a [f64]),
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

/// `rows` images of `regions` regions of `words` values, with region-major columns.
#[derive(Clone, Copy, Debug)]
pub struct Features<'a> {
    pub(super) values: Values<'a>,
    /// Row starts and columns, if compressed.
    pub(super) pattern: Option<(&'a [i64], &'a [i32])>,
    rows: usize,
    regions: usize,
    words: usize,
}

/// A reusable list of (column, value) pairs.
#[derive(Debug, Default)]
pub struct Entries<T> {
    columns: Vec<u32>,
    values: Vec<T>,
    len: usize,
}

impl<T: Real> Entries<T> {
    #[inline(always)]
    pub fn columns(&self) -> &[u32] {
        &self.columns[..self.len]
    }

    #[inline(always)]
    pub fn values(&self) -> &[T] {
        &self.values[..self.len]
    }

    /// Makes the list `len` long, and returns it for writing.
    #[inline(always)]
    pub(super) fn resized(&mut self, len: usize) -> (&mut [u32], &mut [T]) {
        if self.values.len() < len {
            self.columns.resize(len, 0);
            self.values.resize(len, T::ZERO);
        }
        self.len = len;
        (&mut self.columns[..len], &mut self.values[..len])
    }

    /// Keeps the non-zeros of `dense`, whose first column is `first`.
    #[inline(always)]
    fn compress<S: Simd>(&mut self, simd: S, dense: Values, first: usize) {
        self.resized(with_values!(dense, x => x.len()));
        let (mut read, mut kept) = (0, 0);
        if let (Values::F32(x), Some(values)) = (dense, T::as_f32(&mut self.values)) {
            let lanes = S::f32s::LEN;
            let mut columns = S::u32s::from_fn(simd, |lane| (first + lane) as u32);
            for chunk in x.chunks_exact(lanes) {
                let chunk = S::f32s::from_slice(simd, chunk);
                let keep = chunk.simd_ne(0.0);
                chunk.compress(keep).store_slice(&mut values[kept..kept + lanes]);
                columns.compress(keep).store_slice(&mut self.columns[kept..kept + lanes]);
                kept += keep.to_bitmask().count_ones() as usize;
                columns += lanes as u32;
                read += lanes;
            }
        }
        with_values!(dense, x => for (offset, &value) in x.iter().enumerate().skip(read) {
            self.columns[kept] = (first + offset) as u32;
            self.values[kept] = convert(value);
            kept += usize::from(value != 0.0);
        });
        self.len = kept;
    }
}

#[inline(always)]
fn convert<From: Real, To: Real>(value: From) -> To {
    To::of(value.into())
}

impl<'a> Features<'a> {
    pub fn dense(
        values: impl Into<Values<'a>>,
        rows: usize,
        regions: usize,
        words: usize,
    ) -> Result<Self> {
        let x = Self { values: values.into(), pattern: None, rows, regions, words }
            .with_valid_shape()?;
        check_length("X", x.stored(), rows * x.width())?;
        Ok(x)
    }

    /// A CSR matrix whose columns increase within each row, which [`super::summarise`] verifies.
    pub fn sparse(
        values: impl Into<Values<'a>>,
        starts: &'a [i64],
        columns: &'a [i32],
        regions: usize,
        words: usize,
    ) -> Result<Self> {
        let (rows, pattern) = (starts.len().saturating_sub(1), Some((starts, columns)));
        let x = Self { values: values.into(), pattern, rows, regions, words }.with_valid_shape()?;
        check_length("the column indices", columns.len(), x.stored())?;
        let inside = |start: &i64| (0..=columns.len() as i64).contains(start);
        if !(starts.is_sorted() && starts.first().is_some_and(inside) && inside(&starts[rows])) {
            return Err(Error::MalformedSparse("its row offsets do not fit its values"));
        }
        Ok(x)
    }

    fn with_valid_shape(self) -> Result<Self> {
        let (regions, width) = (self.regions, self.regions.saturating_mul(self.words));
        check_value((1..=MAX_REGIONS).contains(&regions), "N", "from 1 to 4096", regions)?;
        check_value((1..1 << 31).contains(&width), "N * d", "from 1 to 2^31 - 1", width)?;
        Ok(self)
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn regions(&self) -> usize {
        self.regions
    }

    pub fn words(&self) -> usize {
        self.words
    }

    pub fn width(&self) -> usize {
        self.regions * self.words
    }

    fn stored(&self) -> usize {
        with_values!(self.values, x => x.len())
    }

    /// The columns that hold `words` of one region.
    pub fn columns_of(&self, region: usize, words: &Range<usize>) -> Range<usize> {
        region * self.words + words.start..region * self.words + words.end
    }

    /// Fails unless `other` has the same regions and words.
    pub fn check_comparable(&self, other: &Features) -> Result<()> {
        check_length("Y's regions", other.regions, self.regions)?;
        check_length("a region of Y", other.words, self.words)
    }

    /// Where `rows` lie among the stored values.
    #[inline(always)]
    pub(super) fn span(&self, rows: Range<usize>) -> Range<usize> {
        match self.pattern {
            Some((starts, _)) => starts[rows.start] as usize..starts[rows.end] as usize,
            None => rows.start * self.width()..rows.end * self.width(),
        }
    }

    /// Replaces `out` by the non-zeros of `row` in `columns`, in order. Stored zeros may remain.
    #[inline(always)]
    pub fn nonzeros<S: Simd, T: Real>(
        &self,
        simd: S,
        row: usize,
        columns: Range<usize>,
        out: &mut Entries<T>,
    ) {
        self.next_nonzeros(simd, (row, &mut 0), columns, None, out);
    }

    /// Where `columns` of `row` lie among the stored values, and their numbers if compressed.
    #[inline(always)]
    pub(super) fn locate(
        &self,
        row: usize,
        columns: &Range<usize>,
        bookmark: &mut u32,
    ) -> (Range<usize>, Option<&'a [i32]>) {
        let span = self.span(row..row + 1);
        let Some((_, all_columns)) = self.pattern else {
            return (span.start + columns.start..span.start + columns.end, None);
        };
        let stored = &all_columns[span.clone()];
        let from = seek(stored, columns.start, *bookmark as usize);
        let to =
            if columns.end < self.width() { scan(stored, columns.end, from) } else { stored.len() };
        *bookmark = to as u32;
        (span.start + from..span.start + to, Some(&stored[from..to]))
    }

    /// As [`Self::nonzeros`], relative to `origin` if there is one. It needs no search if `columns`
    /// start where the last call with this `bookmark` ended.
    #[inline(always)]
    pub fn next_nonzeros<S: Simd, T: Real>(
        &self,
        simd: S,
        (row, bookmark): (usize, &mut u32),
        columns: Range<usize>,
        origin: Option<&Origin>,
        out: &mut Entries<T>,
    ) {
        if let Some(origin) = origin {
            return origin.read(self, row, columns, bookmark, out);
        }
        let (span, stored) = self.locate(row, &columns, bookmark);
        let Some(stored) = stored else {
            return out.compress(
                simd,
                with_values!(self.values, x => x[span].into()),
                columns.start,
            );
        };
        let (out_columns, out_values) = out.resized(stored.len());
        for (target, &column) in out_columns.iter_mut().zip(stored) {
            *target = column as u32;
        }
        with_values!(self.values, x => for (target, &value) in out_values.iter_mut().zip(&x[span]) {
            *target = convert(value);
        });
    }

    /// Writes `columns` of `row` to the start of `out`, which must hold zeros.
    #[inline(always)]
    pub fn copy_dense<S: Simd, T: Real>(
        &self,
        simd: S,
        row: usize,
        columns: Range<usize>,
        origin: Option<&Origin>,
        scratch: &mut Entries<T>,
        out: &mut [T],
    ) {
        if self.pattern.is_none() && origin.is_none() {
            let span = self.span(row..row + 1);
            return with_values!(self.values, x => for (out, &value) in out.iter_mut().zip(&x[span][columns]) {
                *out = convert(value);
            });
        }
        self.next_nonzeros(simd, (row, &mut 0), columns.clone(), origin, scratch);
        if scratch.len == columns.len() {
            return out[..scratch.len].copy_from_slice(scratch.values());
        }
        for (&column, &value) in scratch.columns().iter().zip(scratch.values()) {
            out[column as usize - columns.start] = value;
        }
    }
}

/// How many of the increasing `columns` lie below `column`, which may well be `guess`.
#[inline(always)]
fn seek(columns: &[i32], column: usize, guess: usize) -> usize {
    let below = |index: usize| columns.get(index).is_some_and(|&stored| (stored as usize) < column);
    if (guess == 0 || below(guess - 1)) && !below(guess) {
        return guess;
    }
    columns.partition_point(|&stored| (stored as usize) < column)
}

/// The same count, known to be at least `from`. What this passes over is read next anyway.
#[inline(always)]
fn scan(columns: &[i32], column: usize, mut from: usize) -> usize {
    while columns.get(from + 15).is_some_and(|&stored| (stored as usize) < column) {
        from += 16;
    }
    from + columns[from..].iter().take(16).filter(|&&stored| stored < column as i32).count()
}
