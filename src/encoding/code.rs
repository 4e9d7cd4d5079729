//! The one step in which encoders differ: the words that a descriptor votes for, and what a vote
//! adds to its cell.

use std::ops::Range;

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

#[derive(Clone, Copy, Debug)]
pub(super) struct Vote {
    pub word: u32,
    pub share: f32,
}

/// The votes of a list of points.
#[derive(Debug, Default)]
pub(super) struct Ballots {
    /// Where each point's votes start, and then where the last one's end.
    starts: Vec<usize>,
    votes: Vec<Vote>,
}

impl Ballots {
    pub fn clear(&mut self) {
        self.starts.clear();
        self.votes.clear();
    }

    #[inline(always)]
    pub fn of(&self, point: usize) -> &[Vote] {
        &self.votes[self.starts[point]..self.starts[point + 1]]
    }

    #[inline(always)]
    pub fn of_mut(&mut self, point: usize) -> &mut [Vote] {
        &mut self.votes[self.starts[point]..self.starts[point + 1]]
    }

    /// Becomes the ballots of some `points` of `other`.
    #[inline(always)]
    pub fn copy_from(&mut self, other: &Self, points: Range<usize>) {
        let starts = &other.starts[points.start..=points.end];
        other.votes[starts[0]..starts[points.len()]].clone_into(&mut self.votes);
        self.starts.clear();
        self.starts.extend(starts.iter().map(|start| start - starts[0]));
    }

    /// Ends the ballots of all points before `point`.
    #[inline(always)]
    fn move_to(&mut self, point: usize) {
        while self.starts.len() <= point {
            self.starts.push(self.votes.len());
        }
    }

    #[inline(always)]
    fn cast(&mut self, point: usize, word: usize, share: f32) {
        self.move_to(point);
        self.votes.push(Vote { word: word as u32, share });
    }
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

    /// Appends the votes of `points` to `ballots`. Of a mixture's, those up to `least` are dropped.
    pub(super) fn assign(
        &self,
        level: Level,
        points: &[f32],
        least: f32,
        scratch: &mut Scratch,
        ballots: &mut Ballots,
    ) {
        let first = ballots.starts.len().saturating_sub(1);
        let count = points.len() / self.dimension();
        let mut cast = |i: usize, word: usize, share: f32| ballots.cast(first + i, word, share);
        match *self {
            Self::Votes { ref words, neighbours, sharpness } => {
                let Scratch { nearest, votes, .. } = scratch;
                nearest.resize(count * neighbours, Neighbour::default());
                words.search(points, neighbours, &mut scratch.words, nearest);
                dispatch!(level, simd => weigh(simd, nearest, neighbours, sharpness, votes));
                let rows = nearest.chunks_exact(neighbours).zip(votes.chunks_exact(neighbours));
                for (i, (nearest, votes)) in rows.enumerate() {
                    let unit = votes.iter().sum::<f32>().recip();
                    let shared = nearest.iter().zip(votes);
                    ballots.move_to(first + i);
                    ballots
                        .votes
                        .extend(shared.map(|(n, v)| Vote { word: n.word, share: v * unit }));
                }
            }
            Self::Residuals(ref words) => {
                let nearest = &mut scratch.nearest;
                nearest.resize(count, Neighbour::default());
                words.search(points, 1, &mut scratch.words, nearest);
                nearest.iter().enumerate().for_each(|(i, n)| cast(i, n.word as usize, 1.0));
            }
            Self::Fisher(ref mixture) => {
                let scratch = &mut scratch.mixture;
                dispatch!(level, simd => mixture.posteriors(simd, points, least, scratch, cast));
            }
            Self::Sparse(ref lasso) => {
                lasso.code(points, &mut scratch.lasso, |i, atom, value| cast(i, atom, value.abs()));
            }
        }
        ballots.move_to(first + count);
    }

    /// Whether `add` reads the point as well as its votes.
    pub(super) fn needs_points(&self) -> bool {
        matches!(self, Self::Residuals(_) | Self::Fisher(_))
    }

    /// Adds the votes of one point, times `weight`, to a pool.
    #[inline(always)]
    pub(super) fn add<S: Simd>(
        &self,
        simd: S,
        point: &[f32],
        votes: &[Vote],
        weight: f32,
        pool: &mut [f32],
    ) {
        let votes = votes.iter().map(|vote| (vote.word as usize, weight * vote.share));
        match self {
            Self::Votes { .. } => votes.for_each(|(word, amount)| pool[word] += amount),
            Self::Sparse(_) => votes.for_each(|(word, amount)| pool[word] = pool[word].max(amount)),
            Self::Residuals(words) => {
                for (word, amount) in votes {
                    let sums = pool[word * point.len()..].iter_mut();
                    for ((sum, x), centre) in sums.zip(point).zip(words.word(word)) {
                        *sum += amount * (x - centre);
                    }
                }
            }
            Self::Fisher(mixture) => {
                for (word, amount) in votes {
                    mixture.add_point(simd, point, word, amount, pool);
                }
            }
        }
    }

    /// The features that a vote for `word` adds to.
    pub(super) fn features_of(&self, word: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let len = if self.needs_points() { self.dimension() } else { 1 };
        let parts = if let Self::Fisher(_) = self { 2 } else { 1 };
        (word * len..self.width())
            .step_by(self.width() / parts)
            .map(move |start| start..start + len)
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
