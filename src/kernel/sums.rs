//! Class sums of expanded features, from which the affinity follows in time linear in n.

use std::ops::Range;

use fearless_simd::dispatch;
use rayon::prelude::*;

use super::{Expansion, ValueMap};
use crate::error::{check_length, check_value, count_rows};
use crate::matrix::{Entries, Features};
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
        let buffers = || (Entries::default(), Vec::new());
        out.par_chunks_mut(len).enumerate().try_for_each_init(buffers, |(entries, buffer), (task, out)| {
            let columns = x.columns_of(task % x.regions(), &words);
            for &row in &members[task / x.regions()] {
                dispatch!(ctx.level(), simd => {
                    x.nonzeros(simd, row, columns.clone(), entries);
                    let (mapped, weight) = (map.expand(simd, entries.values(), buffer), weights[row]);
                    specialise!(components in [1, 2, 3] => {
                        for (&column, phi) in entries.columns().iter().zip(mapped.chunks_exact(components)) {
                            let start = (column as usize - columns.start) * components;
                            for (sum, &phi) in out[start..start + components].iter_mut().zip(phi) {
                                *sum += weight * f64::from(phi);
                            }
                        }
                    })
                });
                ctx.check()?;
            }
            ctx.advance(1)
        })
    })
}
