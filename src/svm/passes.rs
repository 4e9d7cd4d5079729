//! The primal solver's two passes over the images: products with each problem's vector, and sums
//! into it. Both read blocks of rows in order, and skip the images that have no pair.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};
use rayon::prelude::*;

use super::Pairs;
use super::predict::CACHED_WEIGHTS;
use super::weights::drain;
use crate::error::check_length;
use crate::kernel::{Preparation, Reader, ValueMap};
use crate::linalg::{add_scaled, long_dot};
use crate::matrix::{Features, density};
use crate::runtime::Aligned;
use crate::{Context, Result};

/// Sums are cut into about so many tasks, on any number of threads.
const TASKS: usize = 32;
/// All tasks finish about so many values before any goes on, so that a file is read once.
const BLOCK_VALUES: f64 = (1 << 25) as f64;
/// The terms that the average f32 sum takes before it is added to an f64 one.
const TERMS_IN_A_RUN: f64 = 128.0;

/// Some columns of one image, through the map.
#[derive(Clone, Copy)]
enum Row<'a> {
    Dense(&'a [f32]),
    /// The first column, then the columns and their components.
    Sparse(usize, &'a [u32], &'a [f32]),
}

impl Row<'_> {
    #[inline(always)]
    fn dot<S: Simd>(self, simd: S, components: usize, vector: &[f32]) -> f32 {
        let (first, columns, values) = match self {
            Row::Dense(values) => return long_dot(simd, values, &vector[..values.len()]),
            Row::Sparse(first, columns, values) => (first, columns, values),
        };
        specialise!(components in [1, 2, 3] => sparse_dot((first, columns, values), components, vector))
    }

    #[inline(always)]
    fn add_to<S: Simd>(self, simd: S, components: usize, factor: f32, vector: &mut [f32]) {
        let (first, columns, values) = match self {
            Row::Dense(values) => return add_scaled(simd, vector, factor, values),
            Row::Sparse(first, columns, values) => (first, columns, values),
        };
        specialise!(components in [1, 2, 3] => {
            for (&column, values) in columns.iter().zip(values.chunks_exact(components)) {
                let start = (column as usize - first) * components;
                let sums = vector[start..start + components].iter_mut();
                sums.zip(values).for_each(|(sum, value)| *sum += factor * value);
            }
        })
    }
}

/// Four entries at a time, whose sums do not wait for each other.
#[inline(always)]
fn sparse_dot(
    (first, columns, values): (usize, &[u32], &[f32]),
    components: usize,
    vector: &[f32],
) -> f32 {
    let mut sums = [[0.0; 4]; 4];
    let add = |sums: &mut [f32; 4], column: u32, values: &[f32]| {
        let start = (column as usize - first) * components;
        for (s, (a, b)) in values.iter().zip(&vector[start..start + components]).enumerate() {
            sums[s % 4] += a * b;
        }
    };
    let (fours, rest) = columns.as_chunks::<4>();
    for (columns, values) in fours.iter().zip(values.chunks_exact(4 * components)) {
        for (way, sums) in sums.iter_mut().enumerate() {
            add(sums, columns[way], &values[way * components..][..components]);
        }
    }
    for (&column, values) in
        rest.iter().zip(values.rchunks_exact(components).take(rest.len()).rev())
    {
        add(&mut sums[0], column, values);
    }
    sums.as_flattened().iter().sum()
}

/// Whether a row is better spread out and met in whole vectors, by so many `pairs`.
fn is_worth_spreading(density: f64, components: usize, pairs: usize) -> bool {
    // Cycles for each column: to meet it either way, and to clear it and write its non-zero.
    let (sparse, dense) = (2.0 * density, components as f64 / 8.0);
    density > 0.5 || pairs as f64 * (sparse - dense) > sparse + dense
}

/// Images, their map and their pairs. Vectors have a row of `N * d * components` for each problem.
pub struct Pass<'a> {
    x: &'a Features<'a>,
    map: &'a ValueMap,
    pairs: Pairs<'a>,
    density: f64,
    /// Columns that are taken at a time, so that all problems' values for them stay in cache.
    step: usize,
}

impl<'a> Pass<'a> {
    pub fn new(
        ctx: &Context,
        x: &'a Features<'a>,
        map: &'a ValueMap,
        pairs: Pairs<'a>,
    ) -> Result<Self> {
        map.check_fits(x)?;
        check_length("the pairs' images", pairs.images(), x.rows())?;
        let most = (CACHED_WEIGHTS / (pairs.count * map.components())).max(256);
        let step = x.width().div_ceil(x.width().div_ceil(most)).next_multiple_of(16);
        Ok(Self { x, map, pairs, density: density(ctx, x).max(1e-4), step })
    }

    fn len(&self) -> usize {
        self.x.width() * self.map.components()
    }

    fn chunks(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        let (width, step) = (self.x.width(), self.step);
        (0..width).step_by(step).map(move |first| first..width.min(first + step))
    }

    #[inline(always)]
    fn read<'r, S: Simd>(
        &'r self,
        simd: S,
        reader: &'r mut Reader,
        image: usize,
        columns: Range<usize>,
    ) -> Row<'r> {
        let pairs = self.pairs.of(image..image + 1).len();
        if is_worth_spreading(self.density, self.map.components(), pairs) {
            return Row::Dense(reader.read_dense(simd, self.x, self.map, image, columns));
        }
        let first = columns.start;
        let (columns, values) = reader.read(simd, self.x, self.map, (image, &mut 0), columns);
        Row::Sparse(first, columns, values)
    }

    /// Adds what `columns` give to the products of the pairs of `images`.
    #[inline(always)]
    fn add_products<S: Simd>(
        &self,
        simd: S,
        reader: &mut Reader,
        (images, columns): (Range<usize>, Range<usize>),
        vectors: &[f32],
        out: &mut [f32],
    ) {
        let components = self.map.components();
        let vectors = &vectors[columns.start * components..];
        let first = self.pairs.of(images.clone()).start;
        for image in images {
            let pairs = self.pairs.of(image..image + 1);
            if pairs.is_empty() {
                continue;
            }
            let row = self.read(simd, reader, image, columns.clone());
            for pair in pairs {
                let vector = &vectors[self.pairs.problems[pair] as usize * self.len()..];
                out[pair - first] += row.dot(simd, components, vector);
            }
        }
    }

    /// Adds `map(x_i) . vectors[c]` to `out`, for each pair (i, c).
    pub fn products(&self, ctx: &Context, vectors: &[f32], mut out: &mut [f32]) -> Result<()> {
        check_length("the vectors", vectors.len(), self.pairs.count * self.len())?;
        check_length("the output", out.len(), self.pairs.problems.len())?;
        let rows = self.x.rows();
        let step = rows.div_ceil(4 * ctx.pool().current_num_threads()).clamp(1, 256);
        let mut tasks = Vec::new();
        for images in (0..rows).step_by(step).map(|first| first..rows.min(first + step)) {
            let (own, rest) = out.split_at_mut(self.pairs.of(images.clone()).len());
            tasks.push((images, own));
            out = rest;
        }
        let multiply = |reader: &mut Reader, (images, out): (Range<usize>, &mut [f32])| {
            self.chunks().try_for_each(|columns| {
                let part = (images.clone(), columns);
                dispatch!(ctx.level(), simd => self.add_products(simd, reader, part, vectors, out));
                ctx.check()
            })
        };
        ctx.run(0, || tasks.into_par_iter().try_for_each_init(Reader::default, multiply))
    }

    /// Adds `columns` of `images`, each times the factors of its pairs, to `totals`.
    #[inline(always)]
    fn add_sums<S: Simd>(
        &self,
        simd: S,
        (reader, run): &mut (Reader, Aligned<f32>),
        (images, columns): (Range<usize>, Range<usize>),
        factors: &[f32],
        totals: &mut [f64],
    ) {
        let components = self.map.components();
        let len = columns.len() * components;
        let run = run.scratch(totals.len());
        let longest = (TERMS_IN_A_RUN * self.pairs.count as f64 / self.density) as usize;
        let mut terms = 0;
        for image in images {
            let pairs = self.pairs.of(image..image + 1);
            if factors[pairs.clone()].iter().all(|&factor| factor == 0.0) {
                continue;
            }
            let row = self.read(simd, reader, image, columns.clone());
            for pair in pairs.filter(|&pair| factors[pair] != 0.0) {
                let sums = &mut run[self.pairs.problems[pair] as usize * len..][..len];
                row.add_to(simd, components, factors[pair], sums);
                terms += 1;
            }
            if terms >= longest {
                drain(run, totals);
                terms = 0;
            }
        }
        if terms > 0 {
            drain(run, totals);
        }
    }

    /// Narrow features have few chunks of columns, so the rows are also dealt into lanes.
    fn lanes(&self) -> usize {
        let by_work = self.pairs.problems.len() / (TERMS_IN_A_RUN as usize * self.pairs.count);
        (TASKS / self.chunks().len()).min(by_work).max(1)
    }

    /// The memory that [`Self::sums`] takes.
    pub fn sums_bytes(&self) -> usize {
        self.lanes() * self.pairs.count * self.len() * size_of::<f64>()
    }

    /// Writes `out[c] = sum_i factors[(i, c)] map(x_i)`.
    pub fn sums(&self, ctx: &Context, factors: &[f32], out: &mut [f32]) -> Result<()> {
        check_length("the factors", factors.len(), self.pairs.problems.len())?;
        check_length("the output", out.len(), self.pairs.count * self.len())?;
        let (rows, lanes, components) = (self.x.rows(), self.lanes(), self.map.components());
        let mut tasks = Vec::new();
        for columns in self.chunks() {
            let len = self.pairs.count * columns.len() * components;
            tasks.extend((0..lanes).map(|lane| (columns.clone(), lane, vec![0.0; len])));
        }
        let block = (BLOCK_VALUES / (self.density * self.x.width() as f64)).max(256.0) as usize;
        ctx.run(0, || {
            for first in (0..rows).step_by(block) {
                let edge = |lane: usize| first + lane * block.min(rows - first) / lanes;
                let tasks = tasks.par_iter_mut();
                tasks.try_for_each_init(Default::default, |scratch, (columns, lane, totals)| {
                    let part = (edge(*lane)..edge(*lane + 1), columns.clone());
                    dispatch!(ctx.level(), simd => {
                        self.add_sums(simd, scratch, part, factors, totals)
                    });
                    ctx.check()
                })?;
            }
            out.par_chunks_mut(self.len()).enumerate().for_each(|(c, out)| {
                for (out, lanes) in out.chunks_mut(self.step * components).zip(tasks.chunks(lanes))
                {
                    let span = c * out.len()..(c + 1) * out.len();
                    let mut total = vec![0.0; out.len()];
                    for (.., totals) in lanes {
                        total.iter_mut().zip(&totals[span.clone()]).for_each(|(sum, x)| *sum += x);
                    }
                    out.iter_mut().zip(total).for_each(|(out, sum)| *out = sum as f32);
                }
            });
            Ok(())
        })
    }
}
