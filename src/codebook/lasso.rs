//! Lasso codes: minimise (1/2) |x - D' a|^2 + alpha |a|_1, where the rows of D are atoms.
//!
//! An active-set method (feature-sign search; Lee et al., NIPS 2006). Add the atom that most
//! violates |gradient| <= alpha; solve exactly on the active atoms with their signs fixed; if a
//! sign would flip, stop at that zero and drop the atom. Each round recomputes the gradient from
//! the atoms' Gram matrix, so no error builds up.

use fearless_simd::{dispatch, f32x16, prelude::*};
use rayon::prelude::*;

use crate::error::{check_length, check_value, count_rows};
use crate::linalg::{Packed, load, mirror};
use crate::runtime::{Aligned, Level};
use crate::{Context, Result};

/// Rows multiplied by the atoms at a time: four of the product's six-row tiles.
const BATCH: usize = 24;
/// Keeps dependent atoms solvable: the long step that results drops one of them.
const RIDGE: f64 = 1e-6;

/// A dictionary prepared for coding.
#[derive(Debug)]
pub struct Lasso {
    level: Level,
    alpha: f32,
    count: usize,
    dimension: usize,
    atoms: Packed,
    gram: Aligned<f32>,
}

#[derive(Debug, Default)]
pub(crate) struct Scratch {
    correlations: Aligned<f32>,
    gradient: Aligned<f32>,
    set: ActiveSet,
}

#[derive(Debug, Default)]
struct ActiveSet {
    atoms: Vec<usize>,
    signs: Vec<f64>,
    values: Vec<f64>,
    /// The inverse of the Cholesky factor of the active Gram matrix, by rows of its triangle.
    /// Products with it have none of the long dependencies of substitution.
    inverse: Vec<f64>,
    /// That inverse times the right-hand side.
    forward: Vec<f64>,
    /// The minimiser with the signs fixed.
    target: Vec<f64>,
    column: Vec<f64>,
}

impl ActiveSet {
    fn clear(&mut self) {
        self.atoms.clear();
        self.signs.clear();
        self.values.clear();
        self.clear_factor();
    }

    fn clear_factor(&mut self) {
        self.inverse.clear();
        self.forward.clear();
        self.target.clear();
    }

    /// Extends the factor and the target by the first atom that they lack.
    #[inline(always)]
    fn extend_factor(&mut self, lasso: &Lasso, correlations: &[f32]) {
        let m = self.forward.len();
        let atom = self.atoms[m];
        let start = self.inverse.len();
        let gram = lasso.gram_row(atom);
        self.column.clear();
        self.column.extend(self.atoms[..m].iter().map(|&other| f64::from(gram[other])));
        self.inverse.resize(start + m + 1, 0.0);
        let (mut rows, new) = self.inverse.split_at_mut(start);
        let mut pivot = f64::from(gram[atom]) * (1.0 + RIDGE);
        let mut residual = f64::from(correlations[atom]) - f64::from(lasso.alpha) * self.signs[m];
        for (i, forward) in self.forward.iter().enumerate() {
            let row;
            (row, rows) = rows.split_at_mut(i + 1);
            let l: f64 = row.iter().zip(&self.column).map(|(a, b)| a * b).sum();
            new.iter_mut().zip(row).for_each(|(new, row)| *new -= l * *row);
            pivot -= l * l;
            residual -= l * forward;
        }
        let scale = pivot.max(RIDGE * f64::from(gram[atom])).sqrt().recip();
        new[m] = 1.0;
        self.forward.push(residual * scale);
        self.target.push(0.0);
        for (new, target) in new.iter_mut().zip(&mut self.target) {
            *new *= scale;
            *target += *new * residual * scale;
        }
    }

    /// Moves to the best point with the active signs, dropping atoms that reach zero.
    #[inline(always)]
    fn settle(&mut self, lasso: &Lasso, correlations: &[f32]) {
        loop {
            while self.forward.len() < self.atoms.len() {
                self.extend_factor(lasso, correlations);
            }
            let flips = (0..self.atoms.len()).filter(|&i| self.target[i] * self.signs[i] < 0.0);
            let crossings = flips.map(|i| (self.values[i] / (self.values[i] - self.target[i]), i));
            let Some((share, dropped)) = crossings.min_by(|a, b| a.0.total_cmp(&b.0)) else {
                return self.values.copy_from_slice(&self.target);
            };
            self.values
                .iter_mut()
                .zip(&self.target)
                .for_each(|(value, target)| *value += share * (target - *value));
            self.atoms.remove(dropped);
            self.signs.remove(dropped);
            self.values.remove(dropped);
            self.clear_factor();
        }
    }
}

impl Lasso {
    /// The memory that the products of `count` atoms take.
    pub fn bytes(count: usize) -> usize {
        count * count * size_of::<f32>()
    }

    pub fn new(ctx: &Context, atoms: &[f32], dimension: usize, alpha: f32) -> Result<Self> {
        let count = count_rows("the dictionary", atoms.len(), dimension)?;
        let level = ctx.level();
        check_value(count > 0, "the number of atoms", "positive", count)?;
        check_value(alpha > 0.0, "alpha", "positive", alpha)?;
        let packed = Packed::from_fn(dimension, count, |t, k| atoms[k * dimension + t]);
        let mut gram = Aligned::zeros(count * packed.stride());
        ctx.pool().install(|| {
            let bands = gram
                .par_chunks_mut(BATCH * packed.stride())
                .zip(atoms.par_chunks(BATCH * dimension));
            bands.enumerate().for_each(|(band, (out, atoms))| {
                packed.write_first(level, (band + 1) * BATCH, atoms, out)
            });
            mirror(&mut gram, packed.stride());
        });
        Ok(Self { level, alpha, count, dimension, atoms: packed, gram })
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn dimension(&self) -> usize {
        self.dimension
    }

    #[inline(always)]
    fn gram_row(&self, atom: usize) -> &[f32] {
        &self.gram[atom * self.atoms.stride()..][..self.atoms.stride()]
    }

    /// Writes `correlations - G a` to `gradient`, and returns where it is largest in size.
    #[inline(always)]
    fn steepest<S: Simd>(
        &self,
        simd: S,
        correlations: &[f32],
        set: &ActiveSet,
        gradient: &mut [f32],
    ) -> usize {
        let gram = &self.gram[..];
        let stride = self.atoms.stride();
        let mut largest = f32x16::splat(simd, 0.0);
        let mut panels = f32x16::splat(simd, 0.0);
        for (panel, (c, out)) in correlations
            .as_chunks::<64>()
            .0
            .iter()
            .zip(gradient.as_chunks_mut::<64>().0)
            .enumerate()
        {
            let mut sums =
                [load(simd, c, 0), load(simd, c, 16), load(simd, c, 32), load(simd, c, 48)];
            for (&atom, &value) in set.atoms.iter().zip(&set.values) {
                let start = atom * stride + 64 * panel;
                let line = &gram[start..start + 64];
                for (i, sum) in sums.iter_mut().enumerate() {
                    *sum = load(simd, line, 16 * i).mul_add(-value as f32, *sum);
                }
            }
            for (sum, out) in sums.iter().zip(out.as_chunks_mut::<16>().0) {
                sum.store_slice(out);
            }
            let size = sums[0].abs().max(sums[1].abs()).max(sums[2].abs().max(sums[3].abs()));
            panels = size.simd_gt(largest).select(f32x16::splat(simd, panel as f32), panels);
            largest = largest.max(size);
        }
        let lane =
            largest.simd_eq(largest.reduce_max()).to_bitmask().trailing_zeros() as usize % 16;
        let first = 64 * panels[lane] as usize + lane;
        (0..4)
            .map(|i| first + 16 * i)
            .max_by_key(|&atom| gradient[atom].abs().to_bits())
            .unwrap_or(first)
    }

    /// Leaves in `set` the code of the point that has these `correlations` with the atoms.
    #[inline(always)]
    fn solve<S: Simd>(
        &self,
        simd: S,
        correlations: &[f32],
        set: &mut ActiveSet,
        gradient: &mut [f32],
    ) {
        set.clear();
        let mut limit = None;
        // The bound guards against cycling in rounding noise; real codes need far fewer rounds.
        for _ in 0..10 * self.dimension + 20 {
            let atom = self.steepest(simd, correlations, set, gradient);
            let size = gradient[atom].abs();
            let violated = size > *limit.get_or_insert(self.alpha + 1e-5 * size);
            if !violated || set.atoms.contains(&atom) {
                break;
            }
            set.atoms.push(atom);
            set.signs.push(gradient[atom].signum().into());
            set.values.push(0.0);
            set.settle(self, correlations);
        }
    }

    /// Calls `emit(point, atom, coefficient)` for each non-zero of each point's code.
    pub(crate) fn code(
        &self,
        points: &[f32],
        scratch: &mut Scratch,
        mut emit: impl FnMut(usize, usize, f32),
    ) {
        let Scratch { correlations, gradient, set } = scratch;
        let gradient = gradient.scratch(self.atoms.stride());
        for (batch, points) in points.chunks(BATCH * self.dimension).enumerate() {
            let all = self.atoms.linear(self.level, points, correlations);
            for (i, correlations) in all.chunks_exact(self.atoms.stride()).enumerate() {
                dispatch!(self.level, simd => self.solve(simd, correlations, set, gradient));
                set.atoms
                    .iter()
                    .zip(&set.values)
                    .for_each(|(&atom, &value)| emit(batch * BATCH + i, atom, value as f32));
            }
        }
    }

    /// Writes the non-zeros of each point's code to its row of `out`, on all threads.
    pub fn codes(&self, ctx: &Context, points: &[f32], out: &mut [f32]) -> Result<()> {
        let rows = count_rows("the points", points.len(), self.dimension)?;
        check_length("the output", out.len(), rows * self.count)?;
        ctx.run(rows, || {
            let chunks = points
                .par_chunks(BATCH * self.dimension)
                .zip(out.par_chunks_mut(BATCH * self.count));
            chunks.try_for_each_init(Scratch::default, |scratch, (points, out)| {
                self.code(points, scratch, |i, atom, value| out[i * self.count + atom] = value);
                ctx.advance(points.len() / self.dimension)
            })
        })
    }
}
