//! One view of dense and sparse region features, so that no formula has a twin.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::halves::Widened;
use super::sorted::{scan, seek};
use super::values::{convert_all, with_values};
use super::{Entries, Halves, Origin, SEGMENT, Values};
use crate::error::{check_length, check_value, count_rows};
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
    /// What stands in place of `values` and `pattern`, if they are kept in 16 bits.
    pub(super) halves: Option<Halves<'a>>,
    /// The stored row of each image, unless it is the image's own number.
    pub(super) selection: Option<&'a [u32]>,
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
        let x = Self { values: values.into(), ..Self::of_shape(rows, regions, words)? };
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
        let x = Self { values: values.into(), pattern, ..Self::of_shape(rows, regions, words)? };
        check_pattern(starts, columns.len(), x.stored())?;
        Ok(x)
    }

    /// Features in 16 bits. [`super::summarise`] verifies the columns of compressed ones.
    pub fn halves(halves: Halves<'a>, regions: usize, words: usize) -> Result<Self> {
        let x = Self { halves: Some(halves), ..Self::of_shape(0, regions, words)? };
        let rows = match halves.pattern {
            None => count_rows("X", halves.bits.len(), x.width())?,
            Some((starts, columns)) => {
                check_pattern(starts, columns.len(), halves.bits.len())?;
                count_rows("the row offsets", starts.len() - 1, x.width().div_ceil(SEGMENT))?
            }
        };
        Ok(Self { rows, ..x })
    }

    /// Some of the stored rows, in any order, without a copy.
    pub fn select(self, selection: &'a [u32]) -> Result<Self> {
        let stray = selection.iter().find(|&&row| row as usize >= self.rows);
        check_value(stray.is_none() && self.selection.is_none(), "a row", "a stored one", stray)?;
        Ok(Self { selection: Some(selection), rows: selection.len(), ..self })
    }

    fn of_shape(rows: usize, regions: usize, words: usize) -> Result<Self> {
        let width = regions.saturating_mul(words);
        check_value((1..=MAX_REGIONS).contains(&regions), "N", "from 1 to 4096", regions)?;
        check_value((1..1 << 31).contains(&width), "N * d", "from 1 to 2^31 - 1", width)?;
        let values = Values::F32(&[]);
        Ok(Self { values, pattern: None, halves: None, selection: None, rows, regions, words })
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

    /// Whether zeros are stored too.
    pub fn is_dense(&self) -> bool {
        self.pattern.is_none() && self.halves.is_none_or(|halves| halves.pattern.is_none())
    }

    #[inline(always)]
    pub(super) fn stored_row(&self, row: usize) -> usize {
        self.selection.map_or(row, |selection| selection[row] as usize)
    }

    /// Where the stored `rows` lie among the values.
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

    /// The stored values in `columns` of `row`, and their columns if compressed.
    #[inline(always)]
    pub(super) fn locate<'s, S: Simd>(
        &'s self,
        simd: S,
        (row, bookmark): (usize, &mut u32),
        columns: &Range<usize>,
        widened: &'s mut Option<Box<Widened>>,
    ) -> (Values<'s>, Option<&'s [i32]>) {
        let row = self.stored_row(row);
        if let Some(halves) = &self.halves {
            let out = widened.get_or_insert_default();
            halves.widen(simd, (row, self.width(), bookmark), columns, out);
            return (Values::F32(&out.values), halves.pattern.map(|_| &out.columns[..]));
        }
        let span = self.span(row..row + 1);
        let Some((_, all_columns)) = self.pattern else {
            return (self.values.part(span.start + columns.start..span.start + columns.end), None);
        };
        let stored = &all_columns[span.clone()];
        let from = seek(stored, columns.start, *bookmark as usize);
        let to =
            if columns.end < self.width() { scan(stored, columns.end, from) } else { stored.len() };
        *bookmark = to as u32;
        (self.values.part(span.start + from..span.start + to), Some(&stored[from..to]))
    }

    /// As [`Self::nonzeros`], relative to `origin` if there is one. It needs no search if `columns`
    /// start where the last call with this `bookmark` ended.
    #[inline(always)]
    pub fn next_nonzeros<S: Simd, T: Real>(
        &self,
        simd: S,
        place: (usize, &mut u32),
        columns: Range<usize>,
        origin: Option<&Origin>,
        out: &mut Entries<T>,
    ) {
        let mut widened = out.widened.take();
        let (values, stored) = self.locate(simd, place, &columns, &mut widened);
        match (origin, stored) {
            (Some(origin), _) => with_values!(values, x => origin.read(columns, stored, x, out)),
            (None, None) => out.compress(simd, values, columns.start),
            (None, Some(stored)) => {
                let (out_columns, out_values) = out.resized(stored.len());
                for (target, &column) in out_columns.iter_mut().zip(stored) {
                    *target = column as u32;
                }
                with_values!(values, x => convert_all(x, out_values));
            }
        }
        out.widened = widened;
    }

    /// `columns` of `row` where they lie, or once widened, if they are dense and not f64.
    #[inline(always)]
    pub fn dense_f32<'s, S: Simd>(
        &'s self,
        simd: S,
        row: usize,
        columns: &Range<usize>,
        scratch: &'s mut Entries<f32>,
    ) -> Option<&'s [f32]> {
        match self.locate(simd, (row, &mut 0), columns, &mut scratch.widened) {
            (Values::F32(values), None) => Some(values),
            _ => None,
        }
    }

    /// Whether [`Self::dense_f32`] has a result.
    pub fn is_dense_f32(&self) -> bool {
        self.is_dense() && matches!(self.values, Values::F32(_))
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
        if self.is_dense() && origin.is_none() {
            let (values, _) = self.locate(simd, (row, &mut 0), &columns, &mut scratch.widened);
            return with_values!(values, x => convert_all(x, out));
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

fn check_pattern(starts: &[i64], columns: usize, values: usize) -> Result<()> {
    check_length("the column indices", columns, values)?;
    let inside = |start: &i64| (0..=columns as i64).contains(start);
    if starts.is_sorted() && starts.first().is_some_and(inside) && starts.last().is_some_and(inside)
    {
        return Ok(());
    }
    Err(Error::MalformedSparse("its row offsets do not fit its values"))
}
