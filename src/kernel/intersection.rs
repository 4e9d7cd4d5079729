//! The exact affinity for the intersection kernel, which no short expansion reaches.
//!
//! Among one word's values in falling order, each is the minimum of its pairs with all before it.
//! So a sweep needs only the running weight of those, by region.

use std::ops::Range;

use fearless_simd::dispatch;
use rayon::prelude::*;

use crate::error::{check_length, check_value};
use crate::matrix::{Entries, Features};
use crate::{Context, Result};

/// The matrix D of Eq. 3, 4 or 9, as `D_ij = w_i w_j table[groups[i]][groups[j]]`.
#[derive(Clone, Copy, Debug)]
pub struct PairWeights<'a> {
    pub groups: &'a [u32],
    /// Square and symmetric.
    pub table: &'a [f64],
}

/// The words are cut into this many parts, whose sums are kept apart so that their order is fixed.
const PARTS: usize = 64;

/// The memory that [`intersection_affinity`] takes for `tables` results.
pub fn intersection_bytes(x: &Features, tables: usize) -> usize {
    (PARTS + 1) * tables * x.regions().pow(2) * size_of::<f64>()
}

/// A value, its image and its region.
type Entry = (f32, u32, u32);

/// Adds half of one word's affinity, `A = half + half'`.
#[inline(always)]
fn sweep(entries: &[Entry], d: &PairWeights, weights: &[f64], regions: usize, half: &mut [f64]) {
    let count = d.table.len().isqrt();
    // seen[q][g]: the weight in D between an image of group g and the larger values in region q.
    let mut seen = vec![0.0; regions * count];
    for &(value, row, p) in entries {
        let p = p as usize;
        let group = d.groups[row as usize] as usize;
        let weight = weights[row as usize];
        let mass = f64::from(value) * weight;
        let table = &d.table[group * count..][..count];
        for (sum, seen) in half[p * regions..].iter_mut().zip(seen.chunks_exact(count)) {
            *sum += mass * seen[group];
        }
        half[p * regions + p] += 0.5 * mass * weight * table[group];
        seen[p * count..].iter_mut().zip(table).for_each(|(seen, pair)| *seen += weight * pair);
    }
}

fn entries_by_word(ctx: &Context, x: &Features, words: &Range<usize>) -> Result<Vec<Vec<Entry>>> {
    let mut lists = vec![Vec::new(); words.len()];
    let mut entries = Entries::<f32>::default();
    for row in 0..x.rows() {
        for region in 0..x.regions() {
            let columns = x.columns_of(region, words);
            dispatch!(ctx.level(), simd => x.nonzeros(simd, row, columns.clone(), &mut entries));
            for (&column, &value) in entries.columns().iter().zip(entries.values()) {
                lists[column as usize - columns.start].push((value, row as u32, region as u32));
            }
        }
        ctx.check()?;
    }
    Ok(lists)
}

/// `A_pq = sum_ij D_ij sum_t min(x_i^pt, x_j^qt)` for each D, one N x N matrix after another.
pub fn intersection_affinity(
    ctx: &Context,
    x: &Features,
    weights: &[f64],
    pair_weights: &[PairWeights],
) -> Result<Vec<f64>> {
    check_length("weights", weights.len(), x.rows())?;
    for d in pair_weights {
        check_length("groups", d.groups.len(), x.rows())?;
        let highest = d.groups.iter().max().map_or(0, |&group| group as usize);
        check_value(highest < d.table.len().isqrt(), "a group", "within the table", highest)?;
    }
    let regions = x.regions();
    let size = x.regions().pow(2);
    let step = x.words().div_ceil(PARTS);
    let part = |first: usize| {
        let mut halves = vec![0.0; pair_weights.len() * size];
        for mut entries in entries_by_word(ctx, x, &(first..x.words().min(first + step)))? {
            entries.sort_unstable_by_key(|entry| std::cmp::Reverse(entry.0.abs().to_bits()));
            for (d, half) in pair_weights.iter().zip(halves.chunks_exact_mut(size)) {
                dispatch!(ctx.level(), _ => sweep(&entries, d, weights, regions, half));
                ctx.check()?;
            }
            ctx.advance(1)?;
        }
        Ok(halves)
    };
    let firsts = (0..x.words()).into_par_iter().step_by(step);
    let parts: Vec<Vec<f64>> = ctx.run(x.words(), || firsts.map(part).collect::<Result<_>>())?;
    let entry = |i: usize| {
        let mirrored = i / size * size + i % regions * regions + i % size / regions;
        parts.iter().map(|half| half[i] + half[mirrored]).sum()
    };
    Ok((0..pair_weights.len() * size).map(entry).collect())
}
