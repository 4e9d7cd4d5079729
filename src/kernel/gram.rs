//! Gram matrices K(x, y) = sum_pq R_pq k(x^p, y^q), exact or through an expansion.
//!
//! A panel holds 64 images of X side by side (32 in f64), for one chunk of words. Each non-zero of
//! an image of Y meets a whole line of the panel in a few vector operations, so Y's zeros cost
//! nothing. When k is a product the panel is mixed by R first and a non-zero meets one line;
//! otherwise it meets one line for each non-zero in its column of R.

use fearless_simd::dispatch;
use rayon::prelude::*;

use super::additive::{Product, Term, with_term};
use super::block::Block;
use super::chunking::Chunking;
use super::panel::{Panel, Panels};
use super::plan::{Precision, plan};
use super::{Kernel, Preparation, Relationship, ValueMap};
use crate::error::check_length;
use crate::linalg::{mirror, panel_width};
use crate::matrix::Features;
use crate::runtime::{Aligned, Real};
use crate::{Context, Result};

/// Adds the exact kernel to `out`, which has a row for each image of `x`. No `y` means `x` itself.
pub fn exact_gram<T: Real>(
    ctx: &Context,
    kernel: Kernel,
    r: &Relationship,
    x: &Features,
    y: Option<&Features>,
    out: &mut [T],
) -> Result<()> {
    let left = (x, &kernel);
    let right = y.map(|y| (y, &kernel));
    with_term!(kernel, term => gram(ctx, (term, Precision::Full), r, left, right, out))
}

/// Adds `out[j][i] = sum_pq R_pq v(x_j^p) . u(x_i^q)`.
///
/// Row j is the effect of image j on all scores.
pub fn expanded_gram(
    ctx: &Context,
    (u, v): (&ValueMap, &ValueMap),
    r: &Relationship,
    x: &Features,
    precision: Precision,
    out: &mut [f32],
) -> Result<()> {
    check_length("v", v.components(), u.components())?;
    u.check_fits(x)?;
    v.check_fits(x)?;
    gram(ctx, (Product, precision), r, (x, v), (u != v).then_some((x, u)), out)
}

fn pack<T: Real>(
    ctx: &Context,
    (x, map): (&Features, &impl Preparation<T>),
    cut: &Chunking,
    blocks: &mut Vec<Block<T>>,
) -> Result<()> {
    blocks.resize_with(x.rows().div_ceil(panel_width::<T>()), Block::default);
    let map = (map, &map.at_origin(x, &cut.words)[..]);
    // Few long tasks, because each allocates its own scratch.
    let per_task = blocks.len().div_ceil(2 * rayon::current_num_threads());
    let blocks = blocks.par_iter_mut().enumerate().with_min_len(per_task / 2 + 1);
    blocks.try_for_each_init(Default::default, |scratch, (index, block)| {
        dispatch!(ctx.level(), simd => block.pack(simd, (x, index), map, cut, scratch));
        ctx.check()
    })
}

fn gram<T: Real, K: Term, P: Preparation<T>>(
    ctx: &Context,
    (term, precision): (K, Precision),
    r: &Relationship,
    left: (&Features, &P),
    right: Option<(&Features, &P)>,
    out: &mut [T],
) -> Result<()> {
    let (x, map) = left;
    let (y, _) = right.unwrap_or(left);
    x.check_comparable(y)?;
    check_length("R's rows", r.regions(), x.regions())?;
    check_length("the output", out.len(), x.rows() * y.rows())?;
    if out.is_empty() {
        return Ok(());
    }
    let width = panel_width::<T>();
    let panels = Panels::new(ctx.level(), term, r, map);
    let triangle = right.is_none() && r.transposed() == *r;

    let first_cut =
        plan::<T, K>(ctx, precision, r, (x, right.map(|right| right.0)), map.components());

    let step = first_cut.words.len();
    let panel_count = x.rows().div_ceil(width);
    ctx.run(x.words().div_ceil(step) * panel_count, || {
        let (mut x_blocks, mut y_blocks) = (Vec::new(), Vec::new());
        // With few panels, the threads share each one's rows instead.
        let split = (4 * rayon::current_num_threads()).div_ceil(panel_count);
        for first in (0..x.words()).step_by(step) {
            let cut = Chunking { words: first..x.words().min(first + step), ..first_cut };
            pack(ctx, left, &cut, &mut x_blocks)?;
            right.map_or(Ok(()), |right| pack(ctx, right, &cut, &mut y_blocks))?;
            let y_blocks = if right.is_some() { &y_blocks } else { &x_blocks };

            // The longest rows of the triangle go first, and each free thread takes the next.
            let tasks = out.chunks_mut(width * y.rows()).zip(&x_blocks).enumerate().rev();
            let buffers = || (Panel::default(), Aligned::zeros(y_blocks.len() * width * width));
            tasks.par_bridge().try_for_each_init(
                buffers,
                |(panel, strip), (index, (out, block))| {
                    let others = if triangle { &y_blocks[..=index] } else { y_blocks };
                    let strip = &mut strip[..others.len() * width * width];
                    strip.fill(T::ZERO);
                    let group = others.len().div_ceil(split);
                    for chunk in 0..cut.chunks() {
                        if !panels.build(block, chunk, &cut, panel) {
                            continue;
                        }
                        let tiles = strip.par_chunks_mut(group * width * width);
                        tiles.zip(others.par_chunks(group)).try_for_each(|(tiles, others)| {
                            for (tile, other) in tiles.chunks_exact_mut(width * width).zip(others) {
                                panels.add_tile(panel, other, chunk, &cut, tile);
                                ctx.check()?;
                            }
                            Ok::<_, crate::Error>(())
                        })?;
                    }
                    add_transposed(strip, y.rows(), out);
                    ctx.advance(1)
                },
            )?;
        }
        if triangle {
            mirror(out, y.rows());
        }
        Ok(())
    })
}

/// Adds a strip, with a line for each image of Y, to rows of `columns` values.
fn add_transposed<T: Real>(strip: &[T], columns: usize, out: &mut [T]) {
    let width = panel_width::<T>();
    for (index, tile) in strip.chunks_exact(width * width).enumerate() {
        for (lane, row) in out.chunks_exact_mut(columns).enumerate() {
            for (out, line) in row[index * width..].iter_mut().zip(tile.chunks_exact(width)) {
                *out += line[lane];
            }
        }
    }
}
