//! The one step in which encoders differ: what a descriptor adds to its cell.

use fearless_simd::{dispatch, prelude::*};

use super::Pooling;
use crate::Result;
use crate::codebook::{
    Lasso, LassoScratch, Mixture, MixtureScratch, Neighbour, Words, WordsScratch,
};
use crate::error::check_value;
use crate::runtime::{Level, exp};

#[derive(Debug)]
pub enum Code {
    /// One vote, shared among the nearest words in proportion to `exp(-sharpness * distance^2)`.
    Votes { words: Words, neighbours: usize, sharpness: f32 },
    /// VLAD: the offset from the nearest word.
    Residuals(Words),
    /// The gradients for all means, then those for all deviations.
    Fisher(Mixture),
    /// The size of each lasso coefficient, pooled by its maximum.
    Sparse(Lasso),
}

#[derive(Default)]
pub(super) struct Scratch {
    words: WordsScratch,
    nearest: Vec<Neighbour>,
    votes: Vec<f32>,
    mixture: MixtureScratch,
    lasso: LassoScratch,
}

impl Code {
    pub(super) fn check(&self) -> Result<()> {
        let Self::Votes { words, neighbours, sharpness } = self else { return Ok(()) };
        check_value(
            (0.0..f32::INFINITY).contains(sharpness),
            "the sharpness",
            "finite and at least 0",
            sharpness,
        )?;
        words.check_neighbours(*neighbours)
    }

    /// The length of the descriptors.
    pub fn dimension(&self) -> usize {
        match self {
            Self::Votes { words, .. } | Self::Residuals(words) => words.dimension(),
            Self::Fisher(mixture) => mixture.dimension(),
            Self::Sparse(lasso) => lasso.dimension(),
        }
    }

    /// The length of a region's features.
    pub fn width(&self) -> usize {
        match self {
            Self::Votes { words, .. } => words.count(),
            Self::Residuals(words) => words.count() * words.dimension(),
            Self::Fisher(mixture) => 2 * mixture.weights().len() * mixture.dimension(),
            Self::Sparse(lasso) => lasso.count(),
        }
    }

    /// The length of a cell's pool, which starts with the features.
    pub(super) fn pool_len(&self) -> usize {
        if let Self::Fisher(mixture) = self { mixture.statistics_len() } else { self.width() }
    }

    pub(super) fn pooling(&self) -> Pooling {
        if let Self::Sparse(_) = self { Pooling::Max } else { Pooling::Sum }
    }

    /// Adds each of `points`, times its weight, to the pool of its cell.
    pub(super) fn pool(
        &self,
        level: Level,
        points: &[f32],
        (cells, weights): (&[usize], &[f32]),
        scratch: &mut Scratch,
        pools: &mut [f32],
    ) {
        let len = self.pool_len();
        match *self {
            Self::Votes { ref words, neighbours, sharpness } => {
                let Scratch { nearest, votes, .. } = scratch;
                nearest.resize(cells.len() * neighbours, Neighbour::default());
                words.search(points, neighbours, &mut scratch.words, nearest);
                dispatch!(level, simd => weigh(simd, nearest, neighbours, sharpness, votes));
                let ballots = nearest.chunks_exact(neighbours).zip(votes.chunks_exact(neighbours));
                for (((nearest, votes), cell), weight) in ballots.zip(cells).zip(weights) {
                    let share = weight / votes.iter().sum::<f32>();
                    nearest
                        .iter()
                        .zip(votes)
                        .for_each(|(n, vote)| pools[cell * len + n.word as usize] += vote * share);
                }
            }
            Self::Residuals(ref words) => {
                let nearest = &mut scratch.nearest;
                nearest.resize(cells.len(), Neighbour::default());
                words.search(points, 1, &mut scratch.words, nearest);
                let places = (cells, weights);
                dispatch!(level, _ => add_residuals(words, points, nearest, places, (pools, len)));
            }
            Self::Fisher(ref mixture) => {
                mixture.accumulate(points, |i| (cells[i], weights[i]), &mut scratch.mixture, pools);
            }
            Self::Sparse(ref lasso) => lasso.code(points, &mut scratch.lasso, |i, atom, value| {
                let largest = &mut pools[cells[i] * len + atom];
                *largest = largest.max(weights[i] * value.abs());
            }),
        }
    }

    /// Turns a region's pool of `count` descriptors into its features.
    #[inline(always)]
    pub(super) fn finish(&self, count: f32, features: &mut [f32]) {
        let Self::Fisher(mixture) = self else { return };
        let weights =
            [1.0, 2.0].into_iter().flat_map(|part| mixture.weights().iter().map(move |w| part * w));
        for (block, weight) in features.chunks_exact_mut(mixture.dimension()).zip(weights) {
            let scale = (count.max(1.0) * weight.sqrt()).recip();
            block.iter_mut().for_each(|x| *x *= scale);
        }
    }
}

/// Adds each point's offset from its nearest word to its cell's pool, of `len` values.
#[inline(always)]
fn add_residuals(
    words: &Words,
    points: &[f32],
    nearest: &[Neighbour],
    (cells, weights): (&[usize], &[f32]),
    (pools, len): (&mut [f32], usize),
) {
    let d = words.dimension();
    let places = cells.iter().zip(weights);
    for ((x, nearest), (cell, weight)) in points.chunks_exact(d).zip(nearest).zip(places) {
        let word = nearest.word as usize;
        let sums = pools[cell * len + word * d..][..d].iter_mut();
        sums.zip(x)
            .zip(words.word(word))
            .for_each(|((sum, x), centre)| *sum += weight * (x - centre));
    }
}

/// Each neighbour's vote, relative to 1 for the nearest.
#[inline(always)]
fn weigh<S: Simd>(
    simd: S,
    nearest: &[Neighbour],
    neighbours: usize,
    sharpness: f32,
    votes: &mut Vec<f32>,
) {
    votes.clear();
    for nearest in nearest.chunks_exact(neighbours) {
        votes.extend(
            nearest.iter().map(|n| sharpness * (nearest[0].squared_distance - n.squared_distance)),
        );
    }
    votes.resize(nearest.len().next_multiple_of(S::f32s::LEN), 0.0);
    for votes in votes.chunks_exact_mut(S::f32s::LEN) {
        exp::<S, f32>(S::f32s::from_slice(simd, votes)).store_slice(votes);
    }
}
