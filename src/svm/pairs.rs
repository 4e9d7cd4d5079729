//! The margins that the primal solver watches: those of some pairs of an image and a problem.
//!
//! A pair of cost C, sign y and score s has the shortfall `max(0, 1 - y s)`. Its loss is C times the
//! square of that, and its dual variable is 2 C times it. Most images lie far beyond the margin of
//! most classes, and their pairs are not held.

use std::ops::Range;

use rayon::prelude::*;

use crate::error::{check_length, check_value, count_rows};
use crate::{Context, Result};

/// Pairs in a task. It is fixed, so that the rounding does not depend on the threads.
const TASK: usize = 1 << 13;
/// The directions that a step combines: two given ones, the scores themselves, and a constant.
pub const DIRECTIONS: usize = 4;
/// A loss, its gradient, and the lower triangle of its Hessian by rows.
pub const TERMS: usize = 1 + DIRECTIONS + DIRECTIONS * (DIRECTIONS + 1) / 2;

/// Which pairs are held, in order of image: the first pair of each image, and each pair's problem.
#[derive(Clone, Copy, Debug)]
pub struct Pairs<'a> {
    starts: &'a [i64],
    pub(super) problems: &'a [u32],
    pub(super) count: usize,
}

impl<'a> Pairs<'a> {
    /// `count` is the number of problems.
    pub fn new(starts: &'a [i64], problems: &'a [u32], count: usize) -> Result<Self> {
        let ends = (starts.first(), starts.last());
        let fits = starts.is_sorted() && ends == (Some(&0), Some(&(problems.len() as i64)));
        check_value(fits, "the starts", "those of the pairs", ends)?;
        let highest = problems.iter().fold(0, |highest, &problem| highest.max(problem));
        check_value((highest as usize) < count, "a problem", "among the problems", highest)?;
        Ok(Self { starts, problems, count })
    }

    pub(super) fn images(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline(always)]
    pub(super) fn of(&self, images: Range<usize>) -> Range<usize> {
        self.starts[images.start] as usize..self.starts[images.end] as usize
    }

    /// Has `add(pair, totals)` add each pair to the totals of its problem.
    fn totals<const N: usize>(&self, add: impl Fn(usize, &mut [f64; N]) + Sync) -> Vec<[f64; N]> {
        let sum_task = |(task, problems): (usize, &[u32])| {
            let mut totals = vec![[0.0; N]; self.count];
            for (pair, &problem) in (task * TASK..).zip(problems) {
                add(pair, &mut totals[problem as usize]);
            }
            totals
        };
        let parts: Vec<_> = self.problems.par_chunks(TASK).enumerate().map(sum_task).collect();
        let total = |c: usize| std::array::from_fn(|i| parts.iter().map(|part| part[c][i]).sum());
        (0..self.count).map(total).collect()
    }
}

/// Pairs with their costs, which have the sign y, and their scores.
#[derive(Clone, Copy, Debug)]
pub struct Margins<'a> {
    pairs: Pairs<'a>,
    costs: &'a [f32],
    scores: &'a [f32],
}

/// `y - s` inside the margin, and zero beyond it.
#[inline(always)]
fn residual(cost: f32, score: f32) -> f32 {
    let sign = 1f32.copysign(cost);
    sign * (1.0 - sign * score).max(0.0)
}

impl<'a> Margins<'a> {
    pub fn new(pairs: Pairs<'a>, costs: &'a [f32], scores: &'a [f32]) -> Result<Self> {
        check_length("the costs", costs.len(), pairs.problems.len())?;
        check_length("the scores", scores.len(), pairs.problems.len())?;
        Ok(Self { pairs, costs, scores })
    }

    /// Writes each pair's dual variable, times y. Returns for each problem its loss, and the
    /// cost of its pairs inside the margin.
    pub fn duals(&self, ctx: &Context, out: &mut [f32]) -> Result<Vec<[f64; 2]>> {
        check_length("the output", out.len(), self.costs.len())?;
        Ok(ctx.run(0, || {
            let pairs = out.par_iter_mut().zip(self.costs).zip(self.scores).with_min_len(TASK);
            pairs.for_each(|((out, &cost), &s)| *out = 2.0 * cost.abs() * residual(cost, s));
            self.pairs.totals(|pair, [loss, mass]| {
                let (cost, dual) = (f64::from(self.costs[pair].abs()), f64::from(out[pair]));
                *loss += dual * dual / (4.0 * cost);
                *mass += cost * f64::from(dual != 0.0);
            })
        }))
    }

    /// Returns the [`TERMS`] of each problem's loss, once its scores have moved by its `lengths`
    /// along the [`DIRECTIONS`]. `changes` are what the first two add to each pair's score.
    pub fn expansion(
        &self,
        ctx: &Context,
        changes: [&[f32]; 2],
        lengths: &[[f64; DIRECTIONS]],
    ) -> Result<Vec<[f64; TERMS]>> {
        for changes in changes {
            check_length("the changes", changes.len(), self.costs.len())?;
        }
        check_length("the lengths", lengths.len(), self.pairs.count)?;
        let add = |pair: usize, totals: &mut [f64; TERMS]| {
            let along = self.directions(changes, pair);
            let lengths = &lengths[self.pairs.problems[pair] as usize];
            let score = along[2] + dot(along, lengths);
            let cost = f64::from(self.costs[pair]);
            let residual = 1f64.copysign(cost) - score;
            // Which pairs are inside the margin cannot be predicted, so this is no branch.
            let cost = cost.abs() * f64::from(residual * cost > 0.0);
            totals[0] += cost * residual * residual;
            for i in 0..DIRECTIONS {
                let factor = 2.0 * cost * along[i];
                totals[1 + i] -= factor * residual;
                for j in 0..=i {
                    totals[1 + DIRECTIONS + i * (i + 1) / 2 + j] += factor * along[j];
                }
            }
        };
        Ok(ctx.run(0, || self.pairs.totals(add)))
    }

    /// Writes what moving by `lengths` adds to each pair's score.
    pub fn combine(
        &self,
        ctx: &Context,
        changes: [&[f32]; 2],
        lengths: &[[f64; DIRECTIONS]],
        out: &mut [f32],
    ) -> Result<()> {
        for values in [changes[0], changes[1], out] {
            check_length("the changes", values.len(), self.costs.len())?;
        }
        check_length("the lengths", lengths.len(), self.pairs.count)?;
        let combine = |(pair, out): (usize, &mut f32)| {
            let lengths = &lengths[self.pairs.problems[pair] as usize];
            *out = dot(self.directions(changes, pair), lengths) as f32;
        };
        ctx.run(0, || out.par_iter_mut().enumerate().with_min_len(TASK).for_each(combine));
        Ok(())
    }

    #[inline(always)]
    fn directions(&self, changes: [&[f32]; 2], pair: usize) -> [f64; DIRECTIONS] {
        [changes[0][pair], changes[1][pair], self.scores[pair], 1.0].map(f64::from)
    }
}

#[inline(always)]
fn dot(a: [f64; DIRECTIONS], b: &[f64; DIRECTIONS]) -> f64 {
    (a[0] * b[0] + a[1] * b[1]) + (a[2] * b[2] + a[3] * b[3])
}

/// Which pairs of one problem are held.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    /// Those whose `y s` lies below these: for negative pairs, and for positive ones.
    pub limits: [f32; 2],
    /// Of the negative ones, about one in so many, which then costs as much as all of those.
    pub thinning: u32,
}

/// The pairs that were chosen among some images.
#[derive(Debug, Default)]
pub struct Chosen {
    /// How many each image has.
    pub counts: Vec<u32>,
    pub problems: Vec<u32>,
    pub costs: Vec<f32>,
    pub scores: Vec<f32>,
}

/// The arguments of [`choose_pairs`].
struct Candidates<'a> {
    positive: &'a [bool],
    costs: &'a [f64],
    choices: &'a [Choice],
    images: usize,
}

impl Candidates<'_> {
    /// Chooses among the images from `first`, which have a row of `scores` each.
    fn choose(&self, first: usize, scores: &[f32]) -> Chosen {
        let stride = if self.costs.len() == self.images { 0 } else { self.images };
        let mut chosen = Chosen::default();
        for (image, scores) in (first..).zip(scores.chunks_exact(self.choices.len())) {
            let before = chosen.costs.len();
            for (c, (&score, choice)) in scores.iter().zip(self.choices).enumerate() {
                let is_positive = self.positive[c * self.images + image];
                let margin = if is_positive { score } else { -score };
                if margin >= choice.limits[usize::from(is_positive)] {
                    continue;
                }
                let factor = if is_positive { 1 } else { choice.thinning };
                if draw(image, c) * u64::from(factor) >= 1 << 32 {
                    continue;
                }
                let cost = (self.costs[c * stride + image] * f64::from(factor)) as f32;
                if cost > 0.0 {
                    chosen.problems.push(c as u32);
                    chosen.costs.push(if is_positive { cost } else { -cost });
                    chosen.scores.push(score);
                }
            }
            chosen.counts.push((chosen.costs.len() - before) as u32);
        }
        chosen
    }
}

/// `scores` has a row for each image. `positive` has one for each problem, and so may `costs`.
pub fn choose_pairs(
    ctx: &Context,
    scores: &[f32],
    positive: &[bool],
    costs: &[f64],
    choices: &[Choice],
) -> Result<Chosen> {
    let images = count_rows("the scores", scores.len(), choices.len())?;
    check_length("the labels", positive.len(), scores.len())?;
    if costs.len() != images {
        check_length("the costs", costs.len(), scores.len())?;
    }
    let candidates = Candidates { positive, costs, choices, images };
    let step = (4 * TASK).div_ceil(choices.len());
    let tasks = scores.par_chunks(step * choices.len()).enumerate();
    let parts: Vec<_> =
        ctx.run(0, || tasks.map(|(task, scores)| candidates.choose(task * step, scores)).collect());
    let mut chosen = Chosen::default();
    for part in parts {
        chosen.counts.extend(part.counts);
        chosen.problems.extend(part.problems);
        chosen.costs.extend(part.costs);
        chosen.scores.extend(part.scores);
    }
    Ok(chosen)
}

/// A number below 2^32 that follows no pattern of the labels.
fn draw(image: usize, problem: usize) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed = ((problem as u64) << 32 | image as u64).wrapping_add(1).wrapping_mul(ODD);
    (mixed ^ mixed >> 32).wrapping_mul(ODD) >> 32
}
