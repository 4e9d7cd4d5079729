//! The exact nearest words, found through integer products.
//!
//! Every word is scored roughly, with a known bound on the error. Only the words that the bound
//! cannot rule out are measured in f32, so the answer is that of a plain search.

use std::cmp::Reverse;

use fearless_simd::{dispatch, prelude::*};
use rayon::prelude::*;

use super::shortlist::Shortlist;
use crate::error::{check_length, check_value, count_rows};
use crate::linalg::{Quantised, QuantisedScratch, centre_rows, dot, squared_distance};
use crate::runtime::{Aligned, Level};
use crate::{Context, Result};

pub const MAX_NEIGHBOURS: usize = 16;
/// Points scored at a time, so that their scores stay in the first-level cache.
const BATCH: usize = 12;
/// Measuring more candidates than this costs far more than copying the point and its answer.
const LONG_SHORTLIST: usize = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Neighbour {
    pub word: u32,
    pub squared_distance: f32,
}

/// A codebook prepared for search.
#[derive(Debug)]
pub struct Words {
    level: Level,
    words: Aligned<f32>,
    dimension: usize,
    /// Rounding is relative to this mean, where it loses least.
    centre: Vec<f32>,
    /// The word at each place of `quantised` and `offsets`: longest first, once centred.
    order: Vec<u32>,
    quantised: Quantised,
    /// Minus half the squared norm of each centred word.
    offsets: Aligned<f32>,
}

/// Buffers for searches of one codebook with one k.
#[derive(Debug, Default)]
pub(crate) struct Scratch {
    centred: Aligned<f32>,
    product: QuantisedScratch,
    shortlist: Shortlist,
    /// The numbers of the points in a batch.
    batch: Vec<usize>,
    /// The last point that came twice running or had a long shortlist, and its answer. The zero
    /// descriptor of flat patches comes thousands of times an image, and is as far from every word.
    known: (Vec<f32>, Vec<Neighbour>),
}

impl Words {
    pub fn new(level: Level, words: &[f32], dimension: usize) -> Result<Self> {
        let count = count_rows("the codebook", words.len(), dimension)?;
        check_value(count > 0, "the number of words", "positive", count)?;
        let mut centre = vec![0.0; dimension];
        for word in words.chunks_exact(dimension) {
            centre.iter_mut().zip(word).for_each(|(centre, x)| *centre += x / count as f32);
        }
        let padded = dimension.next_multiple_of(Quantised::PADDING);
        let mut centred = vec![0.0; count * padded];
        centre_rows(words, &centre, padded, &mut centred);
        let word = |index: &u32| &centred[*index as usize * padded..][..padded];
        let square = |index: &u32| dispatch!(level, simd => dot(simd, word(index), word(index)));
        let mut order: Vec<u32> = (0..count as u32).collect();
        order.sort_by_cached_key(|index| Reverse(square(index).to_bits()));
        let sorted: Vec<f32> = order.iter().flat_map(word).copied().collect();
        let quantised = Quantised::new(level, &sorted, padded);
        let mut offsets = Aligned::zeros(quantised.stride());
        offsets.fill(f32::NEG_INFINITY);
        offsets.iter_mut().zip(&order).for_each(|(offset, index)| *offset = -0.5 * square(index));
        let mut copy = Aligned::zeros(words.len());
        copy.copy_from_slice(words);
        Ok(Self { level, words: copy, dimension, centre, order, quantised, offsets })
    }

    pub fn count(&self) -> usize {
        self.words.len() / self.dimension
    }

    pub fn dimension(&self) -> usize {
        self.dimension
    }

    #[inline(always)]
    pub fn word(&self, index: usize) -> &[f32] {
        &self.words[index * self.dimension..][..self.dimension]
    }

    /// Measures `candidates` exactly, and writes the `k` that are nearest to `point`.
    #[inline(always)]
    fn rank<S: Simd>(
        &self,
        simd: S,
        point: &[f32],
        candidates: &[u32],
        k: usize,
        out: &mut [Neighbour],
    ) {
        let dimension = self.dimension;
        let mut nearest = [u64::from(f32::INFINITY.to_bits()) << 32; MAX_NEIGHBOURS];
        specialise!(k in [1, 5] => specialise!(dimension in [24, 32, 64, 128] => {
            let candidates = candidates.iter().map(|&place| self.order[place as usize]);
            keep_nearest(simd, &point[..dimension], &self.words, candidates, &mut nearest[..k])
        }));
        for (out, key) in out.iter_mut().zip(nearest) {
            let squared_distance = f32::from_bits((key >> 32) as u32);
            *out = Neighbour { word: key as u32, squared_distance };
        }
    }

    #[inline(always)]
    fn search_with<S: Simd>(
        &self,
        simd: S,
        points: &[f32],
        k: usize,
        scratch: &mut Scratch,
        out: &mut [Neighbour],
    ) {
        let Scratch { centred, product, shortlist, batch, known } = scratch;
        shortlist.fit(self.quantised.stride());
        let padded = self.dimension.next_multiple_of(Quantised::PADDING);
        let count = points.len() / self.dimension;
        let point_at = |index: usize| &points[index * self.dimension..][..self.dimension];
        let centred = centred.scratch(BATCH * padded);
        let mut next = 0;
        while next < count {
            batch.clear();
            while next < count && batch.len() < BATCH {
                if is_same(point_at(next), &known.0) {
                    out[next * k..][..k].copy_from_slice(&known.1);
                } else {
                    let row = &mut centred[batch.len() * padded..][..padded];
                    centre_rows(point_at(next), &self.centre, padded, row);
                    batch.push(next);
                }
                next += 1;
            }
            let rows = &centred[..batch.len() * padded];
            for (estimate, &index) in self.quantised.estimate(simd, rows, product).zip(&*batch) {
                let (point, out) = (point_at(index), &mut out[index * k..][..k]);
                if is_same(point, &known.0) {
                    out.copy_from_slice(&known.1);
                    continue;
                }
                let candidates = shortlist.of(simd, estimate, &self.offsets, k);
                self.rank(simd, point, candidates, k, out);
                let comes_again = index + 1 < count && is_same(point, point_at(index + 1));
                if comes_again || candidates.len() > LONG_SHORTLIST {
                    point.clone_into(&mut known.0);
                    (*out).clone_into(&mut known.1);
                }
            }
        }
    }

    /// Writes the `k` nearest words of each point, nearest first; of equals, the first.
    pub(crate) fn search(
        &self,
        points: &[f32],
        k: usize,
        scratch: &mut Scratch,
        out: &mut [Neighbour],
    ) {
        dispatch!(self.level, simd => self.search_with(simd, points, k, scratch, out))
    }

    pub(crate) fn check_neighbours(&self, k: usize) -> Result<()> {
        let fits = (1..=MAX_NEIGHBOURS.min(self.count())).contains(&k);
        check_value(fits, "the number of neighbours", "from 1 to 16, and at most the words", k)
    }

    /// The `k` nearest words of each point, on all threads.
    pub fn nearest(
        &self,
        ctx: &Context,
        points: &[f32],
        k: usize,
        out: &mut [Neighbour],
    ) -> Result<()> {
        /// Points in a task: whole batches, enough to outweigh scheduling it.
        const CHUNK: usize = 20 * BATCH;
        self.check_neighbours(k)?;
        check_length(
            "the output",
            out.len(),
            k * count_rows("the points", points.len(), self.dimension)?,
        )?;
        ctx.pool().install(|| {
            let chunks =
                points.par_chunks(CHUNK * self.dimension).zip(out.par_chunks_mut(CHUNK * k));
            chunks.try_for_each_init(Scratch::default, |scratch, (points, out)| {
                self.search(points, k, scratch, out);
                ctx.check()
            })
        })
    }
}

/// Equality, for points that nearly always differ in their first value or not at all.
#[inline(always)]
fn is_same(a: &[f32], b: &[f32]) -> bool {
    a.first() == b.first()
        && a.len() == b.len()
        && a.iter().zip(b).fold(true, |same, (a, b)| same & (a == b))
}

/// Inserts each candidate into the sorted keys `nearest`, of which the farthest drops out.
///
/// A key is the distance and then the word, as one integer, so insertion needs no branch.
#[inline(always)]
fn keep_nearest<S: Simd>(
    simd: S,
    point: &[f32],
    words: &[f32],
    candidates: impl Iterator<Item = u32>,
    nearest: &mut [u64],
) {
    for word in candidates {
        let start = word as usize * point.len();
        let distance = squared_distance(simd, point, &words[start..start + point.len()]);
        let mut key = u64::from(distance.to_bits()) << 32 | u64::from(word);
        for kept in nearest.iter_mut() {
            (*kept, key) = (key.min(*kept), key.max(*kept));
        }
    }
}
