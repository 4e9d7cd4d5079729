//! From the terms of a score back to the patches that voted for them.
//!
//! A feature pools values v_i, one from each vote of mass m_i. With S = sum v_i and Q = sum v_i^2,
//! its term T gives vote i the share `a v_i + b m_i`, where `a = T S / (S^2 + Q)` and b shares out
//! the rest of T by mass. In a histogram v_i = m_i, so this is plain proportion. Signed values may
//! nearly cancel, and proportion alone would then give them huge shares of either sign.

use std::mem::take;

use fearless_simd::{Simd, dispatch};

use super::encoder::WHOLE;
use super::patches::Patch;
use super::{Encoder, Patches, Pooling};
use crate::Result;
use crate::error::check_length;

/// Calls `each` with the (first feature, values, mass) of every run of features that a patch adds
/// to. It takes the values, so that `pool` is left at zero.
#[inline(always)]
fn contributions<S: Simd>(
    simd: S,
    encoder: &Encoder,
    patch: &Patch,
    mirrored: bool,
    pool: &mut [f32],
    mut each: impl FnMut(usize, &mut [f32], f32),
) {
    let weight = patch.weight * if mirrored { encoder.mirror } else { 1.0 };
    encoder.code.add(simd, patch.point, patch.votes, weight, pool);
    for vote in patch.votes {
        for features in encoder.code.features_of(vote.word as usize) {
            each(features.start, &mut pool[features], weight * vote.share);
        }
    }
}

/// Returns the (a, b) of each cell and feature, summed over the regions that hold the cell.
/// `moments` are each cell's S, Q and mass, for each feature.
fn gains(encoder: &Encoder, moments: &[[f32; 3]], terms: &[f32]) -> Vec<[f64; 2]> {
    let width = encoder.code.width();
    let mut gains = vec![[0.0; 2]; moments.len()];
    let mut totals = vec![[0.0; 3]; width];
    for (region, terms) in terms.chunks_exact(width).enumerate() {
        let cells = &encoder.cells;
        cells.combine(region, Pooling::Sum, moments.as_flattened(), totals.as_flattened_mut());
        for (feature, (total, &term)) in totals.iter().zip(terms).enumerate() {
            let [sum, squares, mass] = total.map(f64::from);
            if mass > 0.0 {
                let term = f64::from(term);
                let by_value = if squares > 0.0 { term * sum / (sum * sum + squares) } else { 0.0 };
                let by_mass = (term - by_value * sum) / mass;
                for cell in cells.of_region(region) {
                    gains[cell * width + feature][0] += by_value;
                    gains[cell * width + feature][1] += by_mass;
                }
            }
        }
    }
    gains
}

impl Patches {
    /// Spreads `share` evenly over a patch, widened to its step so that the patches leave no gaps.
    fn paint(&self, patch: &Patch, mirrored: bool, share: f32, heat: &mut [f32]) {
        let [width, _] = self.size;
        let reach = patch.grid.side.max(patch.grid.step);
        let [mut columns, rows] = [0, 1].map(|axis| {
            let corner = patch.place[axis] * patch.grid.step;
            let first = corner.saturating_sub((reach - patch.grid.side) / 2);
            first..(first + reach).min(self.size[axis])
        });
        if mirrored {
            columns = width - columns.end..width - columns.start;
        }
        let each = share / (columns.len() * rows.len()) as f32;
        for row in rows {
            heat[row * width..][columns.clone()].iter_mut().for_each(|pixel| *pixel += each);
        }
    }

    /// Calls `each` for every patch of the image and of its mirror image, saying which it is.
    #[inline(always)]
    fn visit_all(&self, mut each: impl FnMut(&Patch, bool)) -> Result<()> {
        for &mirrored in &[false, true][..=usize::from(self.has_mirror_image())] {
            self.visit(
                WHOLE,
                mirrored,
                #[inline(always)]
                |patch| each(&patch, mirrored),
            )?;
        }
        Ok(())
    }

    #[inline(always)]
    fn spread_with<S: Simd>(&self, simd: S, terms: &[f32], heat: &mut [f32]) -> Result<()> {
        let encoder = &*self.encoder;
        let width = encoder.code.width();
        let mut pool = vec![0.0; encoder.code.pool_len()];
        let mut moments = vec![[0.0; 3]; encoder.cells.count() * width];
        self.visit_all(
            #[inline(always)]
            |patch, mirrored| {
                let moments = &mut moments[patch.cell * width..];
                contributions(simd, encoder, patch, mirrored, &mut pool, |first, values, mass| {
                    for ([sum, squares, masses], value) in moments[first..].iter_mut().zip(values) {
                        let value = take(value);
                        *sum += value;
                        *squares += value * value;
                        *masses += mass;
                    }
                })
            },
        )?;
        let gains = gains(encoder, &moments, terms);
        self.visit_all(
            #[inline(always)]
            |patch, mirrored| {
                let gains = &gains[patch.cell * width..];
                let mut share = 0.0;
                contributions(simd, encoder, patch, mirrored, &mut pool, |first, values, mass| {
                    let parts = gains[first..].iter().zip(values);
                    share += parts
                        .map(|([a, b], value)| a * f64::from(take(value)) + b * f64::from(mass))
                        .fold(0.0, f64::algebraic_add);
                });
                self.paint(patch, mirrored, share as f32, heat);
            },
        )
    }

    /// Adds the (N, d) `terms` to the pixels `heat`, but for those that no patch voted for.
    pub fn spread(&self, terms: &[f32], heat: &mut [f32]) -> Result<()> {
        let (regions, width) = self.encoder.shape();
        check_length("the terms", terms.len(), regions * width)?;
        check_length("the heat map", heat.len(), self.size[0] * self.size[1])?;
        dispatch!(self.encoder.level, simd => self.spread_with(simd, terms, heat))
    }
}
