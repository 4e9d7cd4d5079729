//! Gaussian mixtures with diagonal covariance.
//!
//! One pass gathers, for each component, the sums of g z, g (z^2 - 1) and g, where g is a point's
//! posterior and z its standardised offset. They are both EM's statistics and the Fisher vector.

use fearless_simd::{dispatch, prelude::*};
use rayon::prelude::*;

use crate::error::{check_length, check_value, count_rows};
use crate::linalg::{Packed, load, mask_at_least};
use crate::runtime::{Aligned, Level, exp};
use crate::{Context, Result};

/// Smaller posteriors are dropped. Power normalisation magnifies them, so this is low.
pub const NEGLIGIBLE: f32 = 1e-6;
/// Points scored at a time: whole six-row tiles of the product, and few enough that the product of
/// their totals, each at most the number of components, stays within f64.
const BATCH: usize = 48;

#[derive(Clone, Debug)]
pub struct MixtureParameters {
    pub weights: Vec<f32>,
    /// A row for each component.
    pub means: Vec<f32>,
    pub variances: Vec<f32>,
}

/// A mixture prepared for scoring.
#[derive(Debug)]
pub struct Mixture {
    level: Level,
    weights: Vec<f32>,
    dimension: usize,
    /// For each component, its mean and then its inverse deviations.
    components: Aligned<f32>,
    /// Log densities are linear in (x - centre) and its square. Centring keeps the terms small.
    centre: Vec<f32>,
    slopes: Packed,
    intercepts: Vec<f32>,
}

#[derive(Debug, Default)]
pub(crate) struct Scratch {
    powers: Aligned<f32>,
    densities: Aligned<f32>,
}

impl Mixture {
    pub fn new(
        level: Level,
        MixtureParameters { weights, means, variances }: &MixtureParameters,
    ) -> Result<Self> {
        let count = weights.len();
        let dimension = count_rows("the means", means.len(), weights.len())?;
        check_value(dimension > 0, "the dimension", "positive", dimension)?;
        check_length("the variances", variances.len(), means.len())?;
        let least = weights.iter().chain(variances).copied().fold(f32::INFINITY, f32::min);
        check_value(least > 0.0, "weights and variances", "positive", least)?;

        let centre: Vec<f32> = (0..dimension)
            .map(|t| (0..count).map(|k| weights[k] * means[k * dimension + t]).sum())
            .collect();
        let offset = |k: usize, t: usize| means[k * dimension + t] - centre[t];
        let slopes =
            Packed::from_fn(2 * dimension, count, |row, k| match row.checked_sub(dimension) {
                None => offset(k, row) / variances[k * dimension + row],
                Some(t) => -0.5 / variances[k * dimension + t],
            });
        let mut intercepts = vec![f32::MIN; slopes.stride()];
        let mut components = Aligned::zeros(2 * means.len());
        for (k, component) in components.chunks_exact_mut(2 * dimension).enumerate() {
            let mut sum = 0.0;
            for t in 0..dimension {
                let variance = f64::from(variances[k * dimension + t]);
                sum += f64::from(offset(k, t)).powi(2) / variance
                    + (std::f64::consts::TAU * variance).ln();
                component[t] = means[k * dimension + t];
                component[dimension + t] = variance.sqrt().recip() as f32;
            }
            intercepts[k] = weights[k].ln() - 0.5 * sum as f32;
        }
        Ok(Self {
            level,
            weights: weights.clone(),
            dimension,
            components,
            centre,
            slopes,
            intercepts,
        })
    }

    pub fn weights(&self) -> &[f32] {
        &self.weights
    }

    pub fn dimension(&self) -> usize {
        self.dimension
    }

    /// The mean and the inverse deviation of component `k` along dimension `t`.
    pub(crate) fn along(&self, k: usize, t: usize) -> (f32, f32) {
        let component = &self.components[2 * k * self.dimension..];
        (component[t], component[self.dimension + t])
    }

    /// The mixture of the first `kept` dimensions alone.
    pub(crate) fn marginal(&self, kept: usize) -> Result<Self> {
        let axes = (0..self.weights.len()).flat_map(|k| (0..kept).map(move |t| self.along(k, t)));
        let (means, variances) = axes.map(|(mean, scale)| (mean, scale.powi(-2))).unzip();
        Self::new(
            self.level,
            &MixtureParameters { weights: self.weights.clone(), means, variances },
        )
    }

    /// The length of the statistics: all first moments, all second moments, all counts, padding.
    pub(crate) fn statistics_len(&self) -> usize {
        (self.weights.len() * (2 * self.dimension + 1)).next_multiple_of(16)
    }

    /// Turns log densities into posteriors times a total. Returns the total and the log likelihood.
    #[inline(always)]
    fn exponentiate<S: Simd>(simd: S, densities: &mut [f32]) -> (f32, f32) {
        let mut highest = S::f32s::splat(simd, f32::MIN);
        for chunk in densities.chunks_exact(S::f32s::LEN) {
            highest = highest.max(S::f32s::from_slice(simd, chunk));
        }
        let highest = highest.reduce_max();
        let mut total = S::f32s::splat(simd, 0.0);
        for chunk in densities.chunks_exact_mut(S::f32s::LEN) {
            let density = exp::<S, f32>((S::f32s::from_slice(simd, chunk) - highest).max(-60.0));
            density.store_slice(chunk);
            total += density;
        }
        (total.reduce_sum(), highest)
    }

    /// Adds `x` to the statistics of component `k`.
    #[inline(always)]
    pub(crate) fn add_point<S: Simd>(
        &self,
        simd: S,
        x: &[f32],
        k: usize,
        posterior: f32,
        statistics: &mut [f32],
    ) {
        let d = self.dimension;
        let all = self.weights.len() * self.dimension;
        let (mean, scale) = self.components[2 * k * d..][..2 * d].split_at(d);
        statistics[2 * all + k] += posterior;
        let (first, second) = statistics.split_at_mut(all);
        let first = &mut first[k * d..][..d];
        let second = &mut second[k * d..][..d];
        let x = &x[..d];
        let whole = d - d % 16;
        for t in (0..whole).step_by(16) {
            let z = (load(simd, x, t) - load(simd, mean, t)) * load(simd, scale, t);
            z.mul_add(posterior, load(simd, first, t)).store_slice(&mut first[t..t + 16]);
            z.mul_add(z, -1.0)
                .mul_add(posterior, load(simd, second, t))
                .store_slice(&mut second[t..t + 16]);
        }
        for t in whole..d {
            let z = (x[t] - mean[t]) * scale[t];
            first[t] += posterior * z;
            second[t] += posterior * (z * z - 1.0);
        }
    }

    /// The log density of each point under each component, in rows of the slopes' stride.
    #[inline(always)]
    fn log_densities<'s>(&self, points: &[f32], scratch: &'s mut Scratch) -> &'s mut [f32] {
        let d = self.dimension;
        let powers = scratch.powers.scratch(2 * points.len());
        for (x, powers) in points.chunks_exact(d).zip(powers.chunks_exact_mut(2 * d)) {
            let (linear, square) = powers.split_at_mut(d);
            let outputs = linear.iter_mut().zip(square);
            for (((linear, square), x), centre) in outputs.zip(x).zip(&self.centre) {
                let offset = x - centre;
                *linear = offset;
                *square = offset * offset;
            }
        }
        self.slopes.affine(self.level, powers, &self.intercepts, &mut scratch.densities)
    }

    /// Passes `emit` each (point, component, posterior) whose posterior exceeds `least`, in order.
    /// Returns the points' log likelihood.
    #[inline(always)]
    pub(crate) fn posteriors<S: Simd>(
        &self,
        simd: S,
        points: &[f32],
        least: f32,
        scratch: &mut Scratch,
        mut emit: impl FnMut(usize, usize, f32),
    ) -> f64 {
        let stride = self.slopes.stride();
        let used = self.weights.len().next_multiple_of(16);
        let mut likelihood = 0.0;
        for (batch, points) in points.chunks(BATCH * self.dimension).enumerate() {
            let densities = self.log_densities(points, scratch);
            let mut totals = [0.0; BATCH];
            for (densities, total) in densities.chunks_exact_mut(stride).zip(&mut totals) {
                let highest;
                (*total, highest) = Self::exponentiate(simd, &mut densities[..used]);
                likelihood += f64::from(highest);
            }
            // The totals are multiplied, so that a batch needs only one logarithm.
            let mut product = 1.0;
            for (i, (densities, total)) in densities.chunks_exact(stride).zip(totals).enumerate() {
                product *= f64::from(total);
                for (panel, densities) in densities.as_chunks::<64>().0.iter().enumerate() {
                    let mut mask = mask_at_least(simd, densities, (least * total).next_up());
                    while mask != 0 {
                        let lane = mask.trailing_zeros() as usize;
                        let k = 64 * panel + lane;
                        if k < self.weights.len() {
                            emit(batch * BATCH + i, k, densities[lane] / total);
                        }
                        mask &= mask - 1;
                    }
                }
            }
            likelihood += f64::ln(product);
        }
        likelihood
    }

    /// Adds `points` to `statistics`, and returns their log likelihood.
    #[inline(always)]
    fn accumulate<S: Simd>(
        &self,
        simd: S,
        points: &[f32],
        scratch: &mut Scratch,
        statistics: &mut [f32],
    ) -> f64 {
        self.posteriors(
            simd,
            points,
            NEGLIGIBLE,
            scratch,
            #[inline(always)]
            |i, k, posterior| {
                self.add_point(simd, &points[i * self.dimension..], k, posterior, statistics)
            },
        )
    }
}

/// Improves `parameters` by EM, for at most `iterations` or until the mean log likelihood gains
/// less than `tolerance`. No variance falls below `floors`, one for each dimension. Returns that
/// likelihood before the last update.
pub fn fit_mixture(
    ctx: &Context,
    points: &[f32],
    parameters: &mut MixtureParameters,
    floors: &[f32],
    (iterations, tolerance): (usize, f64),
) -> Result<f64> {
    let d = floors.len();
    let count = count_rows("the points", points.len(), floors.len())?;
    check_length("the means", parameters.means.len(), parameters.weights.len() * d)?;
    let mut likelihood = f64::NEG_INFINITY;
    ctx.run(iterations, || {
        for _ in 0..iterations {
            let mixture = Mixture::new(ctx.level(), parameters)?;
            let gather = |scratch: &mut Scratch, points: &[f32]| {
                let mut statistics = Aligned::zeros(mixture.statistics_len());
                let likelihood = dispatch!(ctx.level(), simd => mixture.accumulate(simd, points, scratch, &mut statistics));
                ctx.check().map(|()| (likelihood, statistics))
            };
            // At most 64 sets of statistics are held, and each is worth at least 1024 points.
            let chunks = points.par_chunks(d * count.div_ceil(64).max(1024));
            let parts: Vec<_> = chunks.map_init(Scratch::default, gather).collect::<Result<_>>()?;
            let mut sums = vec![0.0; mixture.statistics_len()];
            for (_, part) in &parts {
                sums.iter_mut().zip(&**part).for_each(|(sum, &x)| *sum += f64::from(x));
            }
            maximise(parameters, &sums, floors, count);
            let previous = likelihood;
            likelihood = parts.iter().map(|part| part.0).sum::<f64>() / count as f64;
            ctx.advance(1)?;
            if likelihood - previous < tolerance {
                break;
            }
        }
        Ok(likelihood)
    })
}

fn maximise(parameters: &mut MixtureParameters, sums: &[f64], floors: &[f32], points: usize) {
    let d = floors.len();
    let all = parameters.means.len();
    for (k, weight) in parameters.weights.iter_mut().enumerate() {
        // A component that lost its points stays where it is, with a token weight.
        let mass = sums[2 * all + k].max(1e-3);
        *weight = (mass / points as f64) as f32;
        for (i, &floor) in (k * d..).zip(floors) {
            let shift = sums[i] / mass;
            let variance = f64::from(parameters.variances[i]);
            parameters.means[i] += (shift * variance.sqrt()) as f32;
            parameters.variances[i] =
                ((variance * (sums[all + i] / mass + 1.0 - shift * shift)) as f32).max(floor);
        }
    }
}
