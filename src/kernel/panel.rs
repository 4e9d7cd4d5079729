//! The inner loops of the Gram product: building a panel, and meeting it with a block.

use fearless_simd::{dispatch, prelude::*};

use super::additive::{Product, Summed, Term};
use super::block::Block;
use super::chunking::{Chunking, Storage};
use super::rounded::RoundedPanel;
use super::{Preparation, Relationship};
use crate::linalg::{panel_product, panel_width};
use crate::runtime::{Aligned, Level, Real, Vector};

/// The running sums of one line of a panel, held in registers.
struct Line<S: Simd, T: Real>([Vector<T, S>; 16]);

impl<S: Simd, T: Real> Line<S, T> {
    const LANES: usize = Vector::<T, S>::LEN;
    const VECTORS: usize = panel_width::<T>() / Self::LANES;

    #[inline(always)]
    fn zero(simd: S) -> Self {
        Self([Vector::<T, S>::splat(simd, T::ZERO); 16])
    }

    /// Adds `weight * k(x, y)` for each y of `line`.
    #[inline(always)]
    fn add(&mut self, term: impl Term, weight: T, x: T, line: &[T]) {
        let simd = self.0[0].token();
        let x = Vector::<T, S>::splat(simd, x);
        let line = &line[..panel_width::<T>()];
        for i in 0..Self::VECTORS {
            let y = Vector::<T, S>::from_slice(simd, &line[i * Self::LANES..][..Self::LANES]);
            self.0[i] = term.add::<S, T>(self.0[i], weight, x, y);
        }
    }

    /// Writes the sums to `out`, or with `ADD` adds them.
    #[inline(always)]
    fn store<const ADD: bool>(self, out: &mut [T]) {
        for i in 0..Self::VECTORS {
            let out = &mut out[i * Self::LANES..][..Self::LANES];
            let old = Vector::<T, S>::from_slice(self.0[i].token(), out);
            if ADD { self.0[i] + old } else { self.0[i] }.store_slice(out);
        }
    }
}

/// The images of one block side by side, for one chunk.
#[derive(Default)]
pub(super) struct Panel<T> {
    lines: Aligned<T>,
    len: usize,
    images: usize,
    /// One word's lines, before mixing.
    word: Aligned<T>,
    rounded: RoundedPanel,
}

/// What all panels of one Gram matrix share.
pub(super) struct Panels<T, K> {
    level: Level,
    term: K,
    /// For each region q of Y, the regions p of X that it meets, and R_pq.
    partners: Vec<Vec<(u32, T)>>,
    identity: bool,
    components: usize,
    blank: T,
}

impl<T: Real, K: Term> Panels<T, K> {
    pub fn new(level: Level, term: K, r: &Relationship, map: &impl Preparation<T>) -> Self {
        let transposed = r.transposed();
        let column = |q| transposed.row(q).iter().map(|&(p, w)| (p as u32, T::of(w))).collect();
        let mut blank = vec![T::ZERO; map.components()];
        dispatch!(level, simd => map.apply(simd, &[T::ZERO], &mut blank));
        Self {
            level,
            term,
            partners: (0..r.regions()).map(column).collect(),
            identity: r.is_identity(),
            components: map.components(),
            blank: blank[0],
        }
    }

    /// Makes `panel` that of `block` for `chunk`. Returns false if it would be all zeros.
    pub fn build(
        &self,
        block: &Block<T>,
        chunk: usize,
        cut: &Chunking,
        panel: &mut Panel<T>,
    ) -> bool {
        if block.values(chunk, 0..block.rows).is_empty() {
            return false;
        }
        let slot = self.components * panel_width::<T>();
        panel.len = cut.slots(chunk) * slot;
        panel.images = block.rows;
        let lines = panel.lines.scratch(panel.len);
        dispatch!(self.level, _ => block.unpack(chunk, cut, self.blank, lines));
        if K::BILINEAR && !self.identity {
            let unmixed = panel.word.scratch(cut.regions * slot);
            dispatch!(self.level, simd => self.mix(simd, lines, unmixed));
        }
        if let (Storage::Rounded, Some(lines)) = (cut.storage, T::as_f32(lines)) {
            dispatch!(self.level, simd => panel.rounded.fill(simd, self.components, lines));
        }
        true
    }

    #[inline(always)]
    fn mix<S: Simd>(&self, simd: S, panel: &mut [T], unmixed: &mut [T]) {
        let width = panel_width::<T>();
        let slot = self.components * width;
        for word in panel.chunks_exact_mut(unmixed.len()) {
            unmixed.copy_from_slice(word);
            for (partners, lines) in self.partners.iter().zip(word.chunks_exact_mut(slot)) {
                for (s, line) in lines.chunks_exact_mut(width).enumerate() {
                    let mut sum = Line::<S, T>::zero(simd);
                    for &(p, weight) in partners {
                        let start = p as usize * slot + s * width;
                        sum.add(Product, weight, weight, &unmixed[start..start + width]);
                    }
                    sum.store::<false>(line);
                }
            }
        }
    }

    /// Adds the kernel between `block` and the panel's images, within `chunk`, to `tile`.
    pub fn add_tile(
        &self,
        panel: &Panel<T>,
        block: &Block<T>,
        chunk: usize,
        cut: &Chunking,
        tile: &mut [T],
    ) {
        let width = panel_width::<T>();
        let components = self.components;
        if let (Storage::Rounded, Some(tile)) = (cut.storage, T::as_f32(tile)) {
            let panel = &panel.rounded;
            return dispatch!(self.level, simd => specialise!(components in [2, 3] => {
                add_rounded((simd, components), panel, block, chunk, tile)
            }));
        }
        let images = panel.images;
        let panel = &panel.lines[..panel.len];
        if cut.storage == Storage::Dense {
            let rows = (block.values(chunk, 0..block.rows), panel.len() / width);
            let how = (self.level, Summed(self.term));
            panel_product(how, block.rows, rows, (panel, images), (tile, width));
        } else if K::BILINEAR {
            dispatch!(self.level, simd => specialise!(components in [1, 2, 3] => {
                Self::add_products(simd, components, panel, block, chunk, tile)
            }));
        } else {
            dispatch!(self.level, simd => self.add_terms(simd, panel, block, chunk, tile));
        }
    }

    #[inline(always)]
    fn add_products<S: Simd>(
        simd: S,
        components: usize,
        panel: &[T],
        block: &Block<T>,
        chunk: usize,
        tile: &mut [T],
    ) {
        let width = panel_width::<T>();
        let slot = components * panel_width::<T>();
        for (row, out) in tile.chunks_exact_mut(width).take(block.rows).enumerate() {
            let mut sum = Line::<S, T>::zero(simd);
            let values = block.values(chunk, row..row + 1).chunks_exact(components);
            for (place, values) in block.places(chunk, row..row + 1).iter().zip(values) {
                let start = place.slot as usize * slot;
                for (&x, line) in values.iter().zip(panel[start..start + slot].chunks_exact(width))
                {
                    sum.add(Product, x, x, line);
                }
            }
            sum.store::<true>(out);
        }
    }

    #[inline(always)]
    fn add_terms<S: Simd>(
        &self,
        simd: S,
        panel: &[T],
        block: &Block<T>,
        chunk: usize,
        tile: &mut [T],
    ) {
        let width = panel_width::<T>();
        let line = |slot: usize| &panel[slot * width..slot * width + width];
        for (row, out) in tile.chunks_exact_mut(width).take(block.rows).enumerate() {
            let mut sum = Line::<S, T>::zero(simd);
            let entries =
                block.places(chunk, row..row + 1).iter().zip(block.values(chunk, row..row + 1));
            if self.identity {
                for (place, &x) in entries {
                    sum.add(self.term, T::of(1.0), x, line(place.slot as usize));
                }
            } else {
                for (place, &x) in entries {
                    let word = u32::from(place.slot - place.region);
                    for &(p, weight) in &self.partners[place.region as usize] {
                        sum.add(self.term, weight, x, line((word + p) as usize));
                    }
                }
            }
            sum.store::<true>(out);
        }
    }
}

#[inline(always)]
fn add_rounded<S: Simd, T: Real>(
    how: (S, usize),
    panel: &RoundedPanel,
    block: &Block<T>,
    chunk: usize,
    tile: &mut [f32],
) {
    for (row, out) in tile.as_chunks_mut().0.iter_mut().take(block.rows).enumerate() {
        panel.add_row(how, block.places(chunk, row..row + 1), block.rounded(chunk, row), out);
    }
}
