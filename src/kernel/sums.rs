//! Class sums of expanded features, from which the affinity follows in time linear in n.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};
use rayon::prelude::*;

use super::{Preparation, Reader, ValueMap};
use crate::error::{check_length, check_value, count_rows};
use crate::matrix::Features;
use crate::{Context, Result};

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
    ctx.run(members.len() * x.regions(), || {
        let tasks = out.par_chunks_mut(len).enumerate();
        tasks.try_for_each_init(Reader::default, |reader, (task, out)| {
            let columns = x.columns_of(task % x.regions(), &words);
            for &row in &members[task / x.regions()] {
                let image = (row, weights[row]);
                dispatch!(ctx.level(), simd => {
                    add_image(simd, x, map, image, &columns, reader, out)
                });
                ctx.check()?;
            }
            ctx.advance(1)
        })
    })
}

#[inline(always)]
fn add_image<S: Simd>(
    simd: S,
    x: &Features,
    map: &ValueMap,
    (row, weight): (usize, f64),
    columns: &Range<usize>,
    reader: &mut Reader,
    sums: &mut [f64],
) {
    let entries = reader.read(simd, x, map, (row, &mut 0), columns.clone());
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
