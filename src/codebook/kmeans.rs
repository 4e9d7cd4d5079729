//! Lloyd's k-means.

use fearless_simd::dispatch;
use rayon::prelude::*;

use super::{Neighbour, Words};
use crate::error::count_rows;
use crate::{Context, Result};

#[derive(Clone, Debug)]
pub struct Clustering {
    /// Each point's word at the last assignment.
    pub labels: Vec<u32>,
    pub mean_squared_distance: f64,
}

/// Improves `words` for at most `iterations`, or until one gains less than a share `tolerance`.
pub fn kmeans(
    ctx: &Context,
    points: &[f32],
    dimension: usize,
    words: &mut [f32],
    (iterations, tolerance): (usize, f64),
) -> Result<Clustering> {
    let count = count_rows("the points", points.len(), dimension)?;
    let mut nearest = vec![Neighbour::default(); count];
    let mut members = vec![Vec::new(); words.len() / dimension];
    let mut error = f64::INFINITY;
    ctx.run(iterations, || {
        for _ in 0..iterations {
            Words::new(ctx.level(), words, dimension)?.nearest(ctx, points, 1, &mut nearest)?;
            let previous = error;
            error =
                nearest.iter().map(|n| f64::from(n.squared_distance)).sum::<f64>() / count as f64;

            members.iter_mut().for_each(Vec::clear);
            nearest.iter().zip(0..).for_each(|(n, i)| members[n.word as usize].push(i));
            revive_empty(&nearest, &mut members);
            let means =
                words.par_chunks_mut(dimension).zip(&members).filter(|(_, m)| !m.is_empty());
            means.for_each_init(
                || vec![0.0; dimension],
                |sum, (word, members)| {
                    dispatch!(ctx.level(), _ => sum_members(points, members, sum));
                    word.iter_mut()
                        .zip(sum)
                        .for_each(|(x, sum)| *x = (*sum / members.len() as f64) as f32);
                },
            );
            ctx.advance(1)?;
            if error >= (1.0 - tolerance) * previous {
                break;
            }
        }
        Ok(Clustering {
            labels: nearest.iter().map(|n| n.word).collect(),
            mean_squared_distance: error,
        })
    })
}

/// Writes the sum of the points numbered `members` to `sum`.
#[inline(always)]
fn sum_members(points: &[f32], members: &[u32], sum: &mut [f64]) {
    let dimension = sum.len();
    sum.fill(0.0);
    for &i in members {
        let point = &points[i as usize * dimension..][..dimension];
        sum.iter_mut().zip(point).for_each(|(sum, &x)| *sum += f64::from(x));
    }
}

/// Moves each word that won no point to one of the points that are worst served.
fn revive_empty(nearest: &[Neighbour], members: &mut [Vec<u32>]) {
    let empty: Vec<_> = members.iter_mut().filter(|members| members.is_empty()).collect();
    if empty.is_empty() || empty.len() > nearest.len() {
        return;
    }
    let mut worst: Vec<_> =
        nearest.iter().zip(0u32..).map(|(n, i)| (!n.squared_distance.to_bits(), i)).collect();
    worst.select_nth_unstable(empty.len() - 1);
    empty.into_iter().zip(worst).for_each(|(members, (_, i))| members.push(i));
}
