//! Class sums of expanded features, from which the affinity follows in time linear in n.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};
use rayon::prelude::*;

use super::{Preparation, Reader, ValueMap};
use crate::error::{check_length, check_value, count_rows};
use crate::matrix::Features;
use crate::{Context, Result};

/// Sums that a task adds to: a quarter of a second-level cache.
const CACHED_SUMS: usize = 1 << 14;

/// Adds `weights[i] * map(x_i)` to `out[groups[i]]`, for `words` only.
///
/// `out` has shape (groups, N, words, components). It is f64 because the affinity is a small
/// difference between large products of these sums.
pub fn group_sums(
    ctx: &Context,
    x: &Features,
    map: &ValueMap,
    (groups, weights): (&[u32], &[f64]),
    words: Range<usize>,
    out: &mut [f64],
) -> Result<()> {
    map.check_fits(x)?;
    check_length("groups", groups.len(), x.rows())?;
    check_length("weights", weights.len(), x.rows())?;
    check_value(words.end <= x.words(), "words", "within a region", &words)?;
    let components = map.components();
    let len = words.len() * components;
    let mut members = vec![Vec::new(); count_rows("the output", out.len(), x.regions() * len)?];
    for (row, &group) in groups.iter().enumerate().filter(|&(row, _)| weights[row] != 0.0) {
        check_value((group as usize) < members.len(), "a group", "within the output", group)?;
        members[group as usize].push(row);
    }
    // Neighbouring regions share a task, so that each read goes on where the last one ended.
    let tasks_a_group = (4 * ctx.pool().current_num_threads()).div_ceil(members.len().max(1));
    let step = x.regions().div_ceil(tasks_a_group).min(CACHED_SUMS.div_ceil(len));
    ctx.run(members.len() * x.regions(), || {
        let sum_regions = |rows: &[usize], first: usize, out: &mut [f64]| {
            let mut reader = Reader::default();
            for &row in rows {
                let mut bookmark = 0;
                for (region, sums) in (first..).zip(out.chunks_exact_mut(len)) {
                    let columns = x.columns_of(region, &words);
                    let place = (row, &mut bookmark);
                    dispatch!(ctx.level(), simd => {
                        add_image(simd, (x, map), place, weights[row], &columns, &mut reader, sums)
                    });
                }
                ctx.check()?;
            }
            ctx.advance(out.len() / len)
        };
        let groups = out.par_chunks_mut(x.regions() * len).zip(&members);
        groups.try_for_each(|(out, rows)| {
            let tasks = out.par_chunks_mut(step * len).enumerate();
            tasks.try_for_each(|(task, out)| sum_regions(rows, task * step, out))
        })
    })
}

#[inline(always)]
fn add_image<S: Simd>(
    simd: S,
    (x, map): (&Features, &ValueMap),
    place: (usize, &mut u32),
    weight: f64,
    columns: &Range<usize>,
    reader: &mut Reader,
    sums: &mut [f64],
) {
    let entries = reader.read(simd, x, map, place, columns.clone());
    let components = map.components();
    specialise!(components in [1, 2, 3] => {
        add_entries(entries, columns.start, components, weight, sums)
    })
}

#[inline(always)]
fn add_entries(
    (columns, mapped): (&[u32], &[f32]),
    first_column: usize,
    components: usize,
    weight: f64,
    sums: &mut [f64],
) {
    for (&column, phi) in columns.iter().zip(mapped.chunks_exact(components)) {
        let start = (column as usize - first_column) * components;
        for (sum, &phi) in sums[start..start + components].iter_mut().zip(phi) {
            *sum += weight * f64::from(phi);
        }
    }
}
