//! The most similar among many short codes.
//!
//! A code is a unit vector in 16-bit integers. Many queries meet the codes as one matrix product.
//! A few take them row by row, which is as fast as memory gives them.

mod shortlist;

use std::ops::Range;

use fearless_simd::{dispatch, f32x16, prelude::*};
use rayon::prelude::*;

use self::shortlist::Shortlist;
use crate::error::{check_length, check_value, count_rows};
use crate::linalg::{Packed, dot, load, panel_width};
use crate::runtime::Aligned;
use crate::{Context, Result};

/// Queries in a product, and the fewest that are worth one.
const PANEL: usize = panel_width::<f32>();
const FEWEST_IN_A_PANEL: usize = 12;
/// Codes that are made floats at a time: they stay in the first-level cache.
const TILE: usize = 24;
/// Tiles between two looks at whether to stop.
const TILES_A_RUN: usize = 1024;

/// Up to a panel of queries, and what they have found among one task's codes.
struct Scan<'a> {
    queries: &'a [f32],
    len: usize,
    packed: Option<Packed>,
    lists: Vec<Shortlist>,
    /// What a product must exceed to enter each query's list.
    bars: [f32; PANEL],
    floats: Aligned<f32>,
    products: Aligned<f32>,
}

impl<'a> Scan<'a> {
    fn new(queries: &'a [f32], len: usize, k: usize) -> Self {
        let count = queries.len() / len;
        let pack = || Packed::from_fn(len, count, |t, query| queries[query * len + t]);
        Self {
            queries,
            len,
            packed: (count >= FEWEST_IN_A_PANEL).then(pack),
            lists: vec![Shortlist::new(k); count],
            bars: std::array::from_fn(|i| if i < count { f32::MIN } else { f32::MAX }),
            floats: Aligned::default(),
            products: Aligned::default(),
        }
    }

    #[inline(always)]
    fn visit<S: Simd>(&mut self, simd: S, codes: &[i16], first: usize) {
        let Self { queries, len, packed, lists, bars, floats, products } = self;
        for (tile, codes) in codes.chunks(TILE * *len).enumerate() {
            let rows = first + tile * TILE..;
            let floats = floats.scratch(codes.len());
            floats.iter_mut().zip(codes).for_each(|(out, &code)| *out = code.into());
            let Some(packed) = packed else {
                for (i, query) in queries.chunks_exact(*len).enumerate() {
                    for (row, code) in rows.clone().zip(floats.chunks_exact(*len)) {
                        let product = dot(simd, query, code);
                        if product > bars[i] {
                            bars[i] = lists[i].offer(product, row);
                        }
                    }
                }
                continue;
            };
            let products = packed.linear(simd.level(), floats, products);
            for (row, products) in rows.zip(products.as_chunks::<PANEL>().0) {
                let mut mask = 0;
                for lane in (0..PANEL).step_by(16) {
                    let sixteen: f32x16<S> = load(simd, products, lane);
                    mask |= sixteen.simd_gt(load(simd, bars, lane)).to_bitmask() << lane;
                }
                while mask != 0 {
                    let i = mask.trailing_zeros() as usize;
                    bars[i] = lists[i].offer(products[i], row);
                    mask &= mask - 1;
                }
            }
        }
    }
}

/// Writes, for each unit query of `len` values, the cosines and the rows of its most similar codes,
/// the best first. The outputs' length says how many.
pub fn most_similar(
    ctx: &Context,
    codes: &[i16],
    (queries, len): (&[f32], usize),
    cosines: &mut [f32],
    rows: &mut [i64],
) -> Result<()> {
    let total = count_rows("the codes", codes.len(), len)?;
    let count = count_rows("the queries", queries.len(), len)?;
    let k = count_rows("the output", rows.len(), count)?;
    check_length("the cosines", cosines.len(), rows.len())?;
    check_value((1..=total).contains(&k), "k", "from 1 to the number of codes", k)?;
    let scan = |queries: &[f32], part: Range<usize>| {
        let mut scan = Scan::new(queries, len, k);
        let runs = codes[part.start * len..part.end * len].chunks(TILES_A_RUN * TILE * len);
        for (first, codes) in part.step_by(TILES_A_RUN * TILE).zip(runs) {
            dispatch!(ctx.level(), simd => scan.visit(simd, codes, first));
            ctx.check()?;
        }
        Ok(scan.lists)
    };
    // With few panels of queries, the threads share the codes instead.
    let parts = (2 * ctx.pool().current_num_threads()).div_ceil(count.div_ceil(PANEL));
    let outputs = cosines.par_chunks_mut(PANEL * k).zip(rows.par_chunks_mut(PANEL * k));
    ctx.run(count, || {
        queries.par_chunks(PANEL * len).zip(outputs).try_for_each(|(queries, (cosines, rows))| {
            let part = |i: usize| scan(queries, i * total / parts..(i + 1) * total / parts);
            let lists = (0..parts).into_par_iter().map(part).collect::<Result<Vec<_>>>()?;
            for (i, (cosines, rows)) in cosines.chunks_mut(k).zip(rows.chunks_mut(k)).enumerate() {
                // Rounding has left each code a length of its own.
                let length = |row: usize| {
                    let squares = codes[row * len..][..len].iter().map(|&x| f64::from(x).powi(2));
                    squares.sum::<f64>().sqrt().max(1.0) as f32
                };
                let best = Shortlist::merged(lists.iter().map(|part| &part[i]), k, length);
                for ((cosine, row), best) in cosines.iter_mut().zip(rows).zip(best) {
                    (*cosine, *row) = (best.0.clamp(-1.0, 1.0), best.1 as i64);
                }
            }
            ctx.advance(queries.len() / len)
        })
    })
}
