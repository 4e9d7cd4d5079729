//! Online dictionary learning (Mairal et al., ICML 2009) on the objective of [`Lasso`].
//!
//! Each batch is coded and added to A = sum a a' and B = sum a x'. Then each atom in turn moves to
//! the minimum of the surrogate, `d_j + (B_j - A_j D) / A_jj`, and back into the unit ball.

use fearless_simd::{dispatch, prelude::*};
use rayon::prelude::*;

use super::{Lasso, LassoScratch};
use crate::error::{check_value, count_rows};
use crate::linalg::{Packed, add_scaled, dot};
use crate::runtime::Aligned;
use crate::{Context, Result};

/// Atoms whose residuals are computed at once, in parallel.
const BLOCK: usize = 96;
/// One batch of the lasso, so that even a small batch of points gives every thread a task.
const POINTS_PER_TASK: usize = 24;
/// Two of the product's six-row tiles, which cuts a block into eight tasks.
const ATOMS_PER_TASK: usize = 12;

/// A non-zero of a code: its point within the task, its atom and its value.
type Entry = (usize, usize, f32);

/// The rows of A and B of one block of atoms.
struct Band<'a> {
    block: usize,
    count: usize,
    dimension: usize,
    a: &'a mut [f32],
    b: &'a mut [f32],
}

impl Band<'_> {
    /// Adds this band's share of the codes of `points`, times `weight`.
    #[inline(always)]
    fn add<S: Simd>(&mut self, simd: S, entries: &[Entry], points: &[f32], weight: f32) {
        let Self { block, count, dimension: d, .. } = *self;
        for code in entries.chunk_by(|x, y| x.0 == y.0) {
            for &(i, atom, value) in code.iter().filter(|entry| entry.1 / BLOCK == block) {
                let row = atom % BLOCK;
                let value = weight * value;
                let a = &mut self.a[row * count..][..count];
                code.iter().for_each(|&(_, other, x)| a[other] += value * x);
                add_scaled(simd, &mut self.b[row * d..][..d], value, &points[i * d..][..d]);
            }
        }
    }
}

struct Surrogate {
    count: usize,
    dimension: usize,
    a: Vec<f32>,
    b: Vec<f32>,
}

impl Surrogate {
    fn add_batch(
        &mut self,
        ctx: &Context,
        lasso: &Lasso,
        batch: &[f32],
        weight: f32,
    ) -> Result<()> {
        let count = self.count;
        let d = self.dimension;
        let code = |scratch: &mut LassoScratch, points: &[f32]| {
            let mut entries = Vec::new();
            lasso.code(points, scratch, |i, atom, value| entries.push((i, atom, value)));
            ctx.check().map(|()| entries)
        };
        let tasks = batch.par_chunks(POINTS_PER_TASK * d).map_init(LassoScratch::default, code);
        let codes: Vec<_> = tasks.collect::<Result<_>>()?;
        // Each task owns some atoms' rows, and reads every code.
        let bands = self.a.par_chunks_mut(BLOCK * count).zip(self.b.par_chunks_mut(BLOCK * d));
        bands.enumerate().for_each(|(block, (a, b))| {
            let mut band = Band { block, count, dimension: d, a, b };
            for (entries, points) in codes.iter().zip(batch.chunks(POINTS_PER_TASK * d)) {
                dispatch!(ctx.level(), simd => band.add(simd, entries, points, weight));
            }
        });
        Ok(())
    }

    fn update(&self, ctx: &Context, atoms: &mut [f32]) {
        let count = self.count;
        let d = self.dimension;
        let mut packed = Packed::from_fn(count, d, |j, t| atoms[j * d + t]);
        let stride = packed.stride();
        let mut products = Aligned::zeros(BLOCK * stride);
        for (block, atoms) in atoms.chunks_mut(BLOCK * d).enumerate() {
            let first = block * BLOCK;
            let len = atoms.len() / d;
            let a = &self.a[first * count..][..len * count];
            products.fill(0.0);
            let tasks = products
                .par_chunks_mut(ATOMS_PER_TASK * stride)
                .zip(a.par_chunks(ATOMS_PER_TASK * count));
            tasks.for_each(|(out, a)| packed.add_product(ctx.level(), a, out));
            dispatch!(ctx.level(), simd => {
                self.move_block(simd, first, atoms, &mut products, &mut packed)
            });
        }
    }

    /// Moves each of `atoms`, which are numbered from `first`, and its copy in `packed`.
    /// `products` holds their rows of A D.
    #[inline(always)]
    fn move_block<S: Simd>(
        &self,
        simd: S,
        first: usize,
        atoms: &mut [f32],
        products: &mut [f32],
        packed: &mut Packed,
    ) {
        let d = self.dimension;
        let len = atoms.len() / d;
        let stride = packed.stride();
        for (j, atom) in atoms.chunks_exact_mut(d).enumerate() {
            let (product, later) = products[j * stride..].split_at_mut(stride);
            let a = &self.a[(first + j) * self.count + first..][..len];
            let b = &self.b[(first + j) * d..][..d];
            if a[j] > 0.0 {
                Self::move_atom(simd, atom, a[j], b, &mut product[..d]);
                // The rest of the block must see this move.
                for (later, &coupling) in later.chunks_exact_mut(stride).zip(&a[j + 1..]) {
                    add_scaled(simd, &mut later[..d], coupling, &product[..d]);
                }
                packed.set_row(first + j, |t| atom[t]);
            }
        }
    }

    /// Updates `atom` from `product = A_j D`, and leaves the change in `product`.
    #[inline(always)]
    fn move_atom<S: Simd>(simd: S, atom: &mut [f32], usage: f32, b: &[f32], product: &mut [f32]) {
        for ((product, b), old) in product.iter_mut().zip(b).zip(&*atom) {
            *product = old + (b - *product) / usage;
        }
        let scale = dot(simd, product, product).sqrt().max(1.0).recip();
        for (product, old) in product.iter_mut().zip(atom) {
            let new = *product * scale;
            *product = new - *old;
            *old = new;
        }
    }
}

/// The memory that [`learn_dictionary`] takes for `count` atoms.
pub fn dictionary_bytes(count: usize) -> usize {
    Lasso::bytes(count) + count * count * size_of::<f32>()
}

/// Improves `atoms` over `steps` batches, taken in turn from `points`, which should be shuffled.
pub fn learn_dictionary(
    ctx: &Context,
    points: &[f32],
    dimension: usize,
    atoms: &mut [f32],
    alpha: f32,
    (steps, batch_size): (usize, usize),
) -> Result<()> {
    count_rows("the points", points.len(), dimension)?;
    check_value(batch_size > 0, "the batch size", "positive", batch_size)?;
    let count = count_rows("the dictionary", atoms.len(), dimension)?;
    let mut surrogate =
        Surrogate { count, dimension, a: vec![0.0; count * count], b: vec![0.0; atoms.len()] };
    ctx.run(steps, || {
        for (batch, step) in points.chunks(batch_size * dimension).cycle().zip(1..=steps) {
            // Later batches weigh more, because earlier codes came from a worse dictionary.
            let weight = (step as f32 / steps as f32).powi(3);
            surrogate.add_batch(ctx, &Lasso::new(ctx, atoms, dimension, alpha)?, batch, weight)?;
            surrogate.update(ctx, atoms);
            ctx.advance(1)?;
        }
        Ok(())
    })
}
