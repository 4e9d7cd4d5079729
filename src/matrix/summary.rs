//! Single passes that describe the values of a matrix.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};
use rayon::prelude::*;

use super::values::with_values;
use super::{Entries, Features, Values};
use crate::error::{check_length, check_value};
use crate::runtime::{Real, Vector};
use crate::{Context, Error, Result};

/// What validation needs to know. The extremes include zero.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Summary {
    pub minimum: f64,
    pub maximum: f64,
    pub nonzeros: usize,
    /// Some value is NaN or infinite.
    pub non_finite: bool,
    /// Some sparse row has unsorted or repeated columns.
    pub unsorted: bool,
}

impl Summary {
    fn merge(self, other: Self) -> Self {
        Self {
            minimum: self.minimum.min(other.minimum),
            maximum: self.maximum.max(other.maximum),
            nonzeros: self.nonzeros + other.nonzeros,
            non_finite: self.non_finite || other.non_finite,
            unsorted: self.unsorted || other.unsorted,
        }
    }
}

/// Ranges of rows with about a million columns in all.
fn row_chunks(x: &Features) -> impl IndexedParallelIterator<Item = Range<usize>> {
    let rows = x.rows();
    let step = (1usize << 20).div_ceil(x.width());
    (0..rows.div_ceil(step)).into_par_iter().map(move |i| i * step..rows.min((i + 1) * step))
}

#[inline(always)]
fn summarise_values<S: Simd, T: Real>(simd: S, values: &[T]) -> Summary {
    let lanes = Vector::<T, S>::LEN;
    let chunks = values.chunks_exact(lanes);
    // The tail, padded with zeros. No vector has more than 16 lanes.
    let mut last = [T::ZERO; 16];
    last[..chunks.remainder().len()].copy_from_slice(chunks.remainder());
    let zero = Vector::<T, S>::splat(simd, T::ZERO);
    let mut low = zero;
    let mut high = zero;
    let mut nonzeros = 0;
    let mut finite = zero.is_finite();
    for chunk in chunks.chain([&last[..lanes]]) {
        let chunk = Vector::<T, S>::from_slice(simd, chunk);
        (low, high) = (low.min(chunk), high.max(chunk));
        nonzeros += chunk.simd_ne(zero).to_bitmask().count_ones() as usize;
        finite &= chunk.is_finite();
    }
    let (minimum, maximum) = (low.reduce_min().into(), high.reduce_max().into());
    Summary { minimum, maximum, nonzeros, non_finite: finite.any_false(), unsorted: false }
}

#[inline(always)]
fn summarise_rows<S: Simd>(simd: S, x: &Features, rows: Range<usize>) -> Result<Summary> {
    let is_one_run = x.halves.is_none() && x.selection.is_none();
    let run = x.values.part(if is_one_run { x.span(rows.clone()) } else { 0..0 });
    let mut summary = with_values!(run, values => summarise_values(simd, values));
    let mut widened = None;
    for row in rows {
        if x.halves.is_some_and(|halves| !halves.is_tidy(x.stored_row(row), x.width())) {
            return Err(Error::MalformedSparse("its columns are out of order or out of range"));
        }
        if !is_one_run {
            let (values, _) = x.locate(simd, (row, &mut 0), &(0..x.width()), &mut widened);
            summary = summary.merge(with_values!(values, values => summarise_values(simd, values)));
        }
        let Some((_, columns)) = x.pattern else { continue };
        let columns = &columns[x.span(x.stored_row(row)..x.stored_row(row) + 1)];
        if columns.iter().fold(0, |highest, &column| highest.max(column as u32)) >= x.width() as u32
        {
            return Err(Error::MalformedSparse("a column index is out of range"));
        }
        let pairs = columns.iter().zip(&columns[columns.len().min(1)..]);
        summary.unsorted |= pairs.fold(false, |any, (left, right)| any | (left >= right));
    }
    Ok(summary)
}

pub fn summarise(ctx: &Context, x: &Features) -> Result<Summary> {
    ctx.run(x.rows(), || {
        row_chunks(x)
            .map(|rows| {
                ctx.advance(rows.len())?;
                dispatch!(ctx.level(), simd => summarise_rows(simd, x, rows))
            })
            .try_reduce(Summary::default, |a, b| Ok(a.merge(b)))
    })
}

/// The share of non-zeros, from a few rows.
pub(crate) fn density(ctx: &Context, x: &Features) -> f64 {
    let rows = x.rows().min(16);
    let mut entries = Entries::<f32>::default();
    let counts = (0..rows).map(|i| {
        let row = i * x.rows() / rows;
        dispatch!(ctx.level(), simd => x.nonzeros(simd, row, 0..x.width(), &mut entries));
        entries.values().iter().filter(|&&value| value != 0.0).count()
    });
    counts.sum::<usize>() as f64 / (rows * x.width()) as f64
}

/// The weight of the positive values by size, with row i counted `weights[i]` times.
///
/// Bin b is centred on the f32 whose bits are `b << (23 - bits)`, in units of `scale`: there are
/// `2^bits` bins an octave.
pub fn value_histogram(
    ctx: &Context,
    x: &Features,
    weights: &[f64],
    scale: f64,
    bits: u32,
) -> Result<Vec<f64>> {
    check_length("weights", weights.len(), x.rows())?;
    check_value(bits <= 6, "bits", "at most 6", bits)?;
    let bins = (256 << bits) + 1;
    let shift = 23 - bits;
    let factor = scale.recip() as f32;
    let count = |rows: Range<usize>| {
        ctx.advance(rows.len())?;
        let mut histogram = vec![0.0; bins];
        let mut entries = Entries::<f32>::default();
        // Neighbouring values often share a bin; separate counters keep their additions apart.
        let mut counts = vec![[0u32; 4]; bins];
        for row in rows.clone() {
            dispatch!(ctx.level(), simd => x.nonzeros(simd, row, 0..x.width(), &mut entries));
            dispatch!(ctx.level(), _ => count_bins(entries.values(), factor, shift, &mut counts));
            if row + 1 == rows.end || weights[row + 1] != weights[row] {
                for (total, counts) in histogram.iter_mut().zip(&mut counts) {
                    *total += weights[row] * f64::from(std::mem::take(counts).iter().sum::<u32>());
                }
            }
        }
        Ok(histogram)
    };
    let parts: Vec<_> = ctx.run(x.rows(), || row_chunks(x).map(count).collect::<Result<_>>())?;
    Ok((0..bins).map(|bin| parts.iter().map(|part| part[bin]).sum()).collect())
}

#[inline(always)]
fn count_bins(values: &[f32], factor: f32, shift: u32, counts: &mut [[u32; 4]]) {
    let mut bins = [0; 64];
    for values in values.chunks(64) {
        // This is apart from the counting so that it vectorises.
        for (bin, value) in bins.iter_mut().zip(values) {
            *bin = ((value * factor).abs().to_bits() + (1 << (shift - 1))) >> shift;
        }
        let (fours, rest) = bins[..values.len()].as_chunks::<4>();
        for bins in fours {
            (0..4).for_each(|way| counts[bins[way] as usize][way] += 1);
        }
        rest.iter().for_each(|&bin| counts[bin as usize][0] += 1);
    }
}
