//! A few images, expanded and regrouped by chunks of words, as the Gram product reads them.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::Expansion;
use crate::linalg::panel_width;
use crate::matrix::{Entries, Features};
use crate::runtime::Real;

/// How a range of words is cut. Within a chunk, a value's slot is `word * regions + region`.
#[derive(Clone, Debug)]
pub(super) struct Chunking {
    pub words: Range<usize>,
    /// A chunk has `2^shift` words.
    pub shift: u32,
    pub regions: usize,
    /// Store zeros too, and no slots.
    pub dense: bool,
}

impl Chunking {
    pub fn chunks(&self) -> usize {
        self.words.len().div_ceil(1 << self.shift)
    }

    /// The slots of `chunk`; the last may be short.
    pub fn slots(&self, chunk: usize) -> usize {
        (self.words.len() - (chunk << self.shift)).min(1 << self.shift) * self.regions
    }
}

/// Where a value lies in its chunk.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Place {
    pub slot: u16,
    pub region: u16,
}

/// Up to a panel's width of images. Its buffers are reused from one range of words to the next.
#[derive(Debug, Default)]
pub(super) struct Block<T> {
    pub rows: usize,
    components: usize,
    /// The first entry of each (chunk, row).
    starts: Vec<usize>,
    places: Vec<Place>,
    values: Vec<T>,
}

/// Buffers of [`Block::pack`].
#[derive(Default)]
pub(super) struct Scratch<T> {
    entries: Entries<T>,
    /// Each entry's (chunk, row) number, place and value.
    unsorted: Vec<(u32, Place, T)>,
    cursors: Vec<usize>,
    sorted: Vec<T>,
}

impl<T: Real> Block<T> {
    /// Becomes block number `index` of `x`.
    #[inline(always)]
    pub fn pack<S: Simd>(
        &mut self,
        simd: S,
        (x, index): (&Features, usize),
        map: &impl Expansion<T>,
        cut: &Chunking,
        Scratch { entries, unsorted, cursors, sorted }: &mut Scratch<T>,
    ) {
        let first = index * panel_width::<T>();
        let rows = panel_width::<T>().min(x.rows() - first);
        (self.rows, self.components) = (rows, map.components());
        let (shift, mask, regions) = (cut.shift, (1 << cut.shift) - 1, cut.regions as u32);

        cursors.clear();
        cursors.resize(cut.chunks() * rows, 0);
        sorted.clear();
        unsorted.clear();
        if cut.dense {
            cursors.iter_mut().enumerate().for_each(|(run, len)| *len = cut.slots(run / rows));
            self.accumulate_starts(cursors);
            sorted.resize(self.starts[cursors.len()], T::ZERO);
        }
        for row in 0..rows {
            for region in 0..regions {
                let columns = x.columns_of(region as usize, &cut.words);
                x.nonzeros(simd, first + row, columns.clone(), entries);
                let placed =
                    entries.columns().iter().zip(entries.values()).map(|(column, &value)| {
                        let word = column - columns.start as u32;
                        let slot = ((word & mask) * regions + region) as u16;
                        let run = (word >> shift) * rows as u32 + row as u32;
                        (run, Place { slot, region: region as u16 }, value)
                    });
                if cut.dense {
                    for (run, place, value) in placed {
                        sorted[cursors[run as usize] + place.slot as usize] = value;
                    }
                } else {
                    unsorted.extend(placed);
                }
            }
        }
        if !cut.dense {
            unsorted.iter().for_each(|entry| cursors[entry.0 as usize] += 1);
            self.accumulate_starts(cursors);
            sorted.resize(unsorted.len(), T::ZERO);
            self.places.resize(unsorted.len(), Place::default());
            for &(run, place, value) in unsorted.iter() {
                let cursor = &mut cursors[run as usize];
                (self.places[*cursor], sorted[*cursor]) = (place, value);
                *cursor += 1;
            }
        }
        self.values.resize(sorted.len() * self.components, T::ZERO);
        map.apply(sorted, &mut self.values);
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

    /// Writes `chunk` as a panel: a line for each slot and component, a column for each image.
    /// `blank` is what the expansion makes of zero.
    #[inline(always)]
    pub fn unpack(&self, chunk: usize, cut: &Chunking, blank: T, panel: &mut [T]) {
        let (width, components) = (panel_width::<T>(), self.components);
        if cut.dense {
            // A cache line's worth of lines at a time keeps both sides in the first-level cache.
            let (values, depth) = (self.values(chunk, 0..self.rows), panel.len() / width);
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
        specialise!(components in [1, 2] => for row in 0..self.rows {
            let values = self.values(chunk, row..row + 1).chunks_exact(components);
            for (place, values) in self.places(chunk, row..row + 1).iter().zip(values) {
                for (s, &value) in values.iter().enumerate() {
                    panel[(place.slot as usize * components + s) * width + row] = value;
                }
            }
        });
    }
}
