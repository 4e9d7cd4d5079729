//! A few images, prepared and regrouped by chunks of words, as the Gram product reads them.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::Preparation;
use super::chunking::{Chunking, Place, Storage};
use super::rounded::RoundedEntries;
use crate::linalg::{panel_width, subtract};
use crate::matrix::{Entries, Features, Origin};
use crate::runtime::Real;

/// Up to a panel's width of images. Its buffers are reused from one range of words to the next.
#[derive(Debug, Default)]
pub(super) struct Block<T> {
    pub rows: usize,
    components: usize,
    /// The first entry of each (chunk, row).
    starts: Vec<usize>,
    places: Vec<Place>,
    values: Vec<T>,
    rounded: RoundedEntries,
    /// Where the reading of each (row, region) stopped.
    bookmarks: Vec<u32>,
}

/// Buffers of [`Block::pack`].
#[derive(Default)]
pub(super) struct Scratch<T> {
    entries: Entries<T>,
    /// Each entry's (chunk, row) number, place and value.
    runs: Vec<u32>,
    places: Vec<Place>,
    values: Vec<T>,
    /// One dense region.
    region: Vec<T>,
    cursors: Vec<usize>,
    sorted: Vec<T>,
}

impl<T: Real> Block<T> {
    /// Becomes block number `index` of `x`. `at_origin` is the map's, for the words of `cut`.
    #[inline(always)]
    pub fn pack<S: Simd>(
        &mut self,
        simd: S,
        (x, index): (&Features, usize),
        (map, at_origin): (&impl Preparation<T>, &[T]),
        cut: &Chunking,
        scratch: &mut Scratch<T>,
    ) {
        let first = index * panel_width::<T>();
        let rows = panel_width::<T>().min(x.rows() - first);
        self.rows = rows;
        self.components = map.components();
        self.bookmarks.resize(rows * cut.regions, 0);
        scratch.cursors.clear();
        scratch.cursors.resize(cut.chunks() * rows, 0);
        if cut.storage == Storage::Dense {
            self.gather_dense(simd, (x, first), map.origin(), cut, scratch);
        } else {
            self.gather_sparse(simd, (x, first), map.origin(), cut, scratch);
        }
        self.values.resize(scratch.sorted.len() * self.components, T::ZERO);
        map.apply(simd, &scratch.sorted, &mut self.values);
        if !at_origin.is_empty() {
            self.subtract_origin(at_origin, cut);
        }
        if let (Storage::Rounded, Some(values)) = (cut.storage, T::as_f32(&mut self.values)) {
            let components = self.components;
            specialise!(components in [2, 3] => self.rounded.fill(simd, components, values, &self.starts));
        }
    }

    #[inline(always)]
    fn subtract_origin(&mut self, at_origin: &[T], cut: &Chunking) {
        let components = self.components;
        for (chunk, at_origin) in at_origin.chunks(cut.slots(0) * components).enumerate() {
            let span = self.span(chunk, 0..self.rows);
            let values = &mut self.values[span.start * components..span.end * components];
            if cut.storage == Storage::Dense {
                values.chunks_exact_mut(at_origin.len()).for_each(|row| subtract(row, at_origin));
                continue;
            }
            for (entry, place) in values.chunks_exact_mut(components).zip(&self.places[span]) {
                subtract(entry, &at_origin[place.slot as usize * components..]);
            }
        }
    }

    #[inline(always)]
    fn gather_dense<S: Simd>(
        &mut self,
        simd: S,
        (x, first): (&Features, usize),
        origin: Option<&Origin>,
        cut: &Chunking,
        scratch: &mut Scratch<T>,
    ) {
        let Scratch { entries, cursors, sorted, region: dense, .. } = scratch;
        let rows = self.rows;
        cursors.iter_mut().enumerate().for_each(|(run, len)| *len = cut.slots(run / rows));
        self.accumulate_starts(cursors);
        sorted.resize(self.starts[cursors.len()], T::ZERO);
        for row in 0..rows {
            for region in 0..cut.regions {
                dense.clear();
                dense.resize(cut.words.len(), T::ZERO);
                let columns = x.columns_of(region, &cut.words);
                x.copy_dense(simd, first + row, columns, origin, entries, dense);
                for (chunk, values) in dense.chunks(1 << cut.shift).enumerate() {
                    let slots =
                        &mut sorted[cursors[chunk * rows + row]..][..values.len() * cut.regions];
                    if cut.regions == 1 {
                        slots.copy_from_slice(values);
                    } else {
                        slots
                            .chunks_exact_mut(cut.regions)
                            .zip(values)
                            .for_each(|(word, &value)| word[region] = value);
                    }
                }
            }
        }
    }

    /// A counting sort of the non-zeros by (chunk, row).
    #[inline(always)]
    fn gather_sparse<S: Simd>(
        &mut self,
        simd: S,
        (x, first): (&Features, usize),
        origin: Option<&Origin>,
        cut: &Chunking,
        scratch: &mut Scratch<T>,
    ) {
        let Scratch { entries, runs, places, values, cursors, sorted, .. } = scratch;
        let shift = cut.shift;
        let mask = (1 << cut.shift) - 1;
        let rows = self.rows as u32;
        let regions = cut.regions as u32;
        let mut len = 0;
        for (index, bookmark) in (0..).zip(&mut self.bookmarks) {
            let (row, region) = (index / regions, index % regions);
            let columns = x.columns_of(region as usize, &cut.words);
            let start = columns.start as u32;
            x.next_nonzeros(simd, (first + row as usize, bookmark), columns, origin, entries);
            let end = len + entries.columns().len();
            if runs.len() < end {
                runs.resize(end, 0);
                places.resize(end, Place::default());
                values.resize(end, T::ZERO);
            }
            values[len..end].copy_from_slice(entries.values());
            for ((run, place), column) in
                runs[len..end].iter_mut().zip(&mut places[len..end]).zip(entries.columns())
            {
                let word = column - start;
                *run = (word >> shift) * rows + row;
                *place = Place {
                    slot: ((word & mask) * regions + region) as u16,
                    region: region as u16,
                };
            }
            len = end;
        }
        let cursors = &mut cursors[..];
        runs[..len].iter().for_each(|&run| cursors[run as usize] += 1);
        self.accumulate_starts(cursors);
        sorted.resize(len, T::ZERO);
        self.places.resize(len, Place::default());
        let sorted = &mut sorted[..len];
        let sorted_places = &mut self.places[..len];
        for ((&run, &place), &value) in runs[..len].iter().zip(&*places).zip(&*values) {
            let cursor = cursors[run as usize];
            sorted_places[cursor] = place;
            sorted[cursor] = value;
            cursors[run as usize] = cursor + 1;
        }
    }

    /// Turns the lengths of the runs into their starts, here and in place.
    fn accumulate_starts(&mut self, lengths: &mut [usize]) {
        let mut total = 0;
        for length in lengths.iter_mut() {
            (*length, total) = (total, total + *length);
        }
        self.starts.clear();
        self.starts.extend(lengths.iter().chain([&total]));
    }

    #[inline(always)]
    fn span(&self, chunk: usize, rows: Range<usize>) -> Range<usize> {
        self.starts[chunk * self.rows + rows.start]..self.starts[chunk * self.rows + rows.end]
    }

    /// The components of the entries that `rows` have in `chunk`.
    #[inline(always)]
    pub fn values(&self, chunk: usize, rows: Range<usize>) -> &[T] {
        let span = self.span(chunk, rows);
        &self.values[span.start * self.components..span.end * self.components]
    }

    /// Their places, in a sparse block.
    #[inline(always)]
    pub fn places(&self, chunk: usize, rows: Range<usize>) -> &[Place] {
        &self.places[self.span(chunk, rows)]
    }

    /// The packed pairs that `row` has in `chunk`, and their step, in a rounded block.
    #[inline(always)]
    pub fn rounded(&self, chunk: usize, row: usize) -> (&[i32], f32) {
        self.rounded.run(chunk * self.rows + row, self.span(chunk, row..row + 1))
    }

    /// Writes `chunk` as a panel: a line for each slot and component, a column for each image.
    /// `blank` is what the preparation makes of zero.
    #[inline(always)]
    pub fn unpack(&self, chunk: usize, cut: &Chunking, blank: T, panel: &mut [T]) {
        let width = panel_width::<T>();
        let components = self.components;
        if cut.storage == Storage::Dense {
            // A cache line's worth of lines at a time keeps both sides in the first-level cache.
            let values = self.values(chunk, 0..self.rows);
            let depth = panel.len() / width;
            for (index, lines) in panel.chunks_mut(16 * width).enumerate() {
                for (row, values) in values.chunks_exact(depth).enumerate() {
                    for (line, &value) in lines.chunks_exact_mut(width).zip(&values[16 * index..]) {
                        line[row] = value;
                    }
                }
            }
            return;
        }
        panel.fill(blank);
        specialise!(components in [1, 2, 3] => self.scatter(chunk, components, panel));
    }

    /// Writes each entry of a sparse `chunk` to its place in `panel`.
    #[inline(always)]
    fn scatter(&self, chunk: usize, components: usize, panel: &mut [T]) {
        let width = panel_width::<T>();
        for row in 0..self.rows {
            let values = self.values(chunk, row..row + 1).chunks_exact(components);
            for (place, values) in self.places(chunk, row..row + 1).iter().zip(values) {
                for (s, &value) in values.iter().enumerate() {
                    panel[(place.slot as usize * components + s) * width + row] = value;
                }
            }
        }
    }
}
