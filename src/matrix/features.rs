//! One view of dense and sparse region features, so that no formula has a twin.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::values::{convert_all, with_values};
use super::{Entries, Origin, Values};
use crate::error::{check_length, check_value};
use crate::runtime::Real;
use crate::{Error, Result};

/// The most regions that an image may have. R is then 128 MB.
pub const MAX_REGIONS: usize = 4096;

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
        let rows = starts.len().saturating_sub(1);
        let pattern = Some((starts, columns));
        let x = Self { values: values.into(), pattern, rows, regions, words }.with_valid_shape()?;
        check_length("the column indices", columns.len(), x.stored())?;
        let inside = |start: &i64| (0..=columns.len() as i64).contains(start);
        if !(starts.is_sorted() && starts.first().is_some_and(inside) && inside(&starts[rows])) {
            return Err(Error::MalformedSparse("its row offsets do not fit its values"));
        }
        Ok(x)
    }

    fn with_valid_shape(self) -> Result<Self> {
        let regions = self.regions;
        let width = self.regions.saturating_mul(self.words);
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
    fn locate(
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
        let (span, stored) = self.locate(row, &columns, bookmark);
        if let Some(origin) = origin {
            return with_values!(self.values, x => origin.read(columns, stored, &x[span], out));
        }
        let Some(stored) = stored else {
            let dense = with_values!(self.values, x => x[span].into());
            return out.compress(simd, dense, columns.start);
        };
        let (out_columns, out_values) = out.resized(stored.len());
        for (target, &column) in out_columns.iter_mut().zip(stored) {
            *target = column as u32;
        }
        with_values!(self.values, x => convert_all(&x[span], out_values));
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
            return with_values!(self.values, x => convert_all(&x[span][columns], out));
        }
        self.next_nonzeros(simd, (row, &mut 0), columns.clone(), origin, scratch);
        if scratch.values().len() == columns.len() {
            return out[..columns.len()].copy_from_slice(scratch.values());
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
