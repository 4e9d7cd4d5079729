//! The store whose memory is linear in n: it expands the non-zeros of a few images at a time.
//!
//! A problem's state is b of Algorithm 3, laid out as (word, region, component). A score reads one
//! run of components for each non-zero. A step adds `R_pq v(x^qt)` to all regions p of word t,
//! which are contiguous, so R is applied on the fly and the dense n x Nd array is never built.

use fearless_simd::{dispatch, f32x4, f32x16, prelude::*};
use rayon::prelude::*;

use super::Store;
use crate::error::{check_length, check_value};
use crate::kernel::{Preparation, Relationship, ValueMap};
use crate::matrix::{Entries, Features};
use crate::runtime::{Aligned, Level};
use crate::{Context, Result};

/// The lanes of `f32x16`: the widest vector, and a cache line.
const LANES: usize = 16;

/// One image's non-zeros, expanded.
#[derive(Debug, Default)]
pub struct Row {
    /// Where each lies in the state.
    offsets: Vec<u32>,
    /// How many lie in regions up to and including each.
    region_ends: Vec<usize>,
    u: Vec<f32>,
    /// Empty if v is u.
    v: Vec<f32>,
}

#[derive(Debug)]
pub struct StreamStore<'a> {
    level: Level,
    x: Features<'a>,
    u: &'a ValueMap,
    v: Option<&'a ValueMap>,
    /// A power of two, so that components repeat evenly across a vector.
    components: usize,
    /// The state's values for one word.
    stride: usize,
    /// For each problem, or for all: row q is R_pq repeated for each component. Empty if R = I.
    spreads: Vec<Aligned<f32>>,
    nonzeros: usize,
}

/// Evaluates `$body` with the constant `$name` equal to `$components`.
macro_rules! with_components {
    ($components:expr, $name:ident => $body:expr) => {
        with_components!(@ $components, $name, $body, 1 2 4 8 16)
    };
    (@ $components:expr, $name:ident, $body:expr, $($count:literal)+) => {
        match $components {
            $($count => {
                const $name: usize = $count;
                $body
            })+
            _ => unreachable!("checked by StreamStore::new"),
        }
    };
}

/// `target += spread * v`, with the `W` components of v repeated along it.
#[inline(always)]
fn add_repeated<S: Simd, const W: usize>(
    simd: S,
    target: &mut [f32],
    v: &[f32; W],
    spread: &[f32],
) {
    let repeated = f32x16::from_fn(
        simd,
        #[inline(always)]
        |lane| v[lane % W],
    );
    for (target, spread) in target.as_chunks_mut().0.iter_mut().zip(spread.as_chunks::<LANES>().0) {
        let old = f32x16::load_array_ref(simd, target);
        f32x16::load_array_ref(simd, spread).mul_add(repeated, old).store_array(target);
    }
}

impl<'a> StreamStore<'a> {
    /// `relationships` has one R for all problems, or one for each. `nonzeros` sizes the batches.
    pub fn new(
        level: Level,
        (x, nonzeros): (Features<'a>, usize),
        (u, v): (&'a ValueMap, &'a ValueMap),
        relationships: &[Relationship],
    ) -> Result<Self> {
        let components = u.components();
        let regions = x.regions();
        u.check_fits(&x)?;
        v.check_fits(&x)?;
        check_length("v", v.components(), components)?;
        let fits = components.is_power_of_two() && components <= LANES;
        check_value(fits, "the components", "1, 2, 4, 8 or 16", components)?;
        relationships.iter().try_for_each(|r| check_length("R's rows", r.regions(), regions))?;
        let mixed = !relationships.iter().all(Relationship::is_identity);
        let stride = (regions * components).next_multiple_of(if mixed { LANES } else { 1 });
        check_value(
            x.words() * stride < 1 << 32,
            "the model",
            "below 2^32 values",
            x.words() * stride,
        )?;
        let spread = |r: &Relationship| {
            let mut rows = Aligned::zeros(regions * stride);
            for p in 0..regions {
                for &(q, weight) in r.row(p) {
                    rows[q * stride + p * components..][..components].fill(weight as f32);
                }
            }
            rows
        };
        let spreads = relationships.iter().filter(|_| mixed).map(spread).collect();
        Ok(Self { level, x, u, v: (u != v).then_some(v), components, stride, spreads, nonzeros })
    }

    #[inline(always)]
    fn read<S: Simd>(&self, simd: S, image: usize, entries: &mut Entries<f32>, row: &mut Row) {
        self.x.next_nonzeros(simd, (image, &mut 0), 0..self.x.width(), self.u.origin(), entries);
        self.u.expand(simd, entries, &mut row.u);
        if let Some(v) = self.v {
            v.expand(simd, entries, &mut row.v);
        }
        row.offsets.clear();
        row.region_ends.clear();
        let words = self.x.words() as u32;
        let stride = self.stride as u32;
        let mut columns = entries.columns();
        for region in 0..self.x.regions() as u32 {
            let inside;
            (inside, columns) =
                columns.split_at(columns.partition_point(|&c| c < (region + 1) * words));
            let base = region * self.components as u32;
            row.offsets
                .extend(inside.iter().map(|column| (column - region * words) * stride + base));
            row.region_ends.push(row.offsets.len());
        }
    }

    #[inline(always)]
    fn v_of<'r, const W: usize>(&self, row: &'r Row) -> &'r [[f32; W]] {
        if self.v.is_some() { &row.v } else { &row.u }.as_chunks().0
    }

    #[inline(always)]
    fn dot<S: Simd, const W: usize>(simd: S, state: &[f32], row: &Row) -> f32 {
        // Sixteen products at a time, gathered four by four.
        let b = |offset: u32, s: usize| state[offset as usize..offset as usize + W][s];
        let per_step = LANES / W;
        let len = row.offsets.len();
        let offsets = row.offsets.chunks_exact(per_step);
        let u = row.u[..len * W].as_chunks::<LANES>();
        let tail = u.1.iter().enumerate().map(|(i, u)| u * b(offsets.remainder()[i / W], i % W));
        let tail: f32 = tail.sum();
        let mut sums = [f32x4::splat(simd, 0.0); 4];
        for (offsets, u) in offsets.zip(u.0) {
            for (quarter, sum) in sums.iter_mut().enumerate() {
                let first = 4 * quarter;
                let b = f32x4::from_fn(
                    simd,
                    #[inline(always)]
                    |i| b(offsets[(first + i) / W], (first + i) % W),
                );
                *sum = b.mul_add(f32x4::from_slice(simd, &u[first..first + 4]), *sum);
            }
        }
        ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum() + tail
    }

    /// Adds `change * v` to each non-zero's own place.
    #[inline(always)]
    fn add_unmixed<const W: usize>(&self, state: &mut [f32], row: &Row, change: f32) {
        for (&offset, v) in row.offsets.iter().zip(self.v_of::<W>(row)) {
            for (b, v) in state[offset as usize..offset as usize + W].iter_mut().zip(v) {
                *b += change * v;
            }
        }
    }

    #[inline(always)]
    fn add_mixed<S: Simd, const W: usize>(
        &self,
        simd: S,
        state: &mut [f32],
        spread: &[f32],
        row: &Row,
        change: f32,
    ) {
        let stride = self.stride;
        specialise!(stride in [16, 32, 64] => {
            self.add_regions::<S, W>(simd, state, (spread, stride), row, change)
        });
    }

    /// [`Self::add_mixed`], for a `stride` that may be a constant.
    #[inline(always)]
    fn add_regions<S: Simd, const W: usize>(
        &self,
        simd: S,
        state: &mut [f32],
        (spread, stride): (&[f32], usize),
        row: &Row,
        change: f32,
    ) {
        let v = self.v_of::<W>(row);
        let mut start = 0;
        for (q, &end) in row.region_ends.iter().enumerate() {
            let spread = &spread[q * stride..][..stride];
            for (&offset, v) in row.offsets[start..end].iter().zip(&v[start..end]) {
                let word = (offset - (q * W) as u32) as usize;
                add_repeated(simd, &mut state[word..word + stride], &v.map(|v| change * v), spread);
            }
            start = end;
        }
    }

    /// `K(x, x)` under each R, given the row's v laid out in `state`.
    #[inline(always)]
    fn self_kernels<S: Simd, const W: usize>(
        &self,
        simd: S,
        state: &[f32],
        row: &Row,
        out: &mut [f64],
    ) {
        let stride = self.stride;
        let u = row.u.as_chunks::<W>().0;
        let mut start = 0;
        let mut products = vec![0.0; self.x.regions() * stride];
        for (p, (&end, products)) in
            row.region_ends.iter().zip(products.chunks_exact_mut(stride)).enumerate()
        {
            for (&offset, u) in row.offsets[start..end].iter().zip(&u[start..end]) {
                add_repeated(simd, products, u, &state[offset as usize - p * W..][..stride]);
            }
            start = end;
        }
        for (out, spread) in out.iter_mut().zip(&self.spreads) {
            *out = crate::linalg::dot(simd, &products, spread).into();
        }
    }

    /// Writes one image's part of [`Self::diagonal`]. `state` holds zeros, before and after.
    #[inline(always)]
    fn diagonal_of<S: Simd, const W: usize>(
        &self,
        simd: S,
        state: &mut [f32],
        row: &Row,
        out: &mut [f64],
    ) {
        self.add_unmixed::<W>(state, row, 1.0);
        if self.spreads.is_empty() {
            out[0] = Self::dot::<S, W>(simd, state, row).into();
        } else {
            self.self_kernels::<S, W>(simd, state, row, out);
        }
        self.add_unmixed::<W>(state, row, -1.0);
    }

    /// `K(x_i, x_i)` for each image, under each symmetric R in turn; under one if all are I.
    pub fn diagonal(&self, ctx: &Context) -> Result<Vec<f64>> {
        let count = self.spreads.len().max(1);
        let mut out = vec![0.0; self.x.rows() * count];
        let buffers = || (Entries::default(), Row::default(), Aligned::zeros(self.state_len()));
        ctx.run(self.x.rows(), || {
            let images = out.par_chunks_mut(count).enumerate();
            images.try_for_each_init(buffers, |(entries, row, state), (image, out)| {
                dispatch!(self.level, simd => self.read(simd, image, entries, row));
                dispatch!(self.level, simd => with_components!(self.components, W => {
                    self.diagonal_of::<_, W>(simd, state, row, out)
                }));
                ctx.advance(1)
            })
        })?;
        Ok(out)
    }
}

impl Store for StreamStore<'_> {
    type Batch = Vec<Row>;

    fn images(&self) -> usize {
        self.x.rows()
    }

    fn state_len(&self) -> usize {
        self.x.words() * self.stride
    }

    /// Batches fit in a core's cache if the states do. Otherwise they are long enough to pay for
    /// fetching each state, within a small share of the input's size.
    fn batch_len(&self, problems: usize) -> usize {
        let images = self.images().max(1);
        // An offset, and the components of u and of v.
        let entry_bytes = 4 + 8 * self.components;
        let bytes = (2 * problems * self.state_len()).clamp(1 << 20, 32 << 20).min(self.nonzeros);
        (bytes * images / (self.nonzeros.max(1) * entry_bytes)).max(8)
    }

    fn load(&self, images: &[u32], batch: &mut Vec<Row>) {
        batch.resize_with(batch.len().max(images.len()), Row::default);
        let rows = batch.par_iter_mut().zip(images).with_min_len(4);
        rows.for_each_init(Entries::default, |entries, (row, &image)| {
            dispatch!(self.level, simd => self.read(simd, image as usize, entries, row))
        });
    }

    #[inline(always)]
    fn score<S: Simd>(
        &self,
        simd: S,
        state: &[f32],
        batch: &Vec<Row>,
        slot: usize,
        _image: usize,
    ) -> f32 {
        with_components!(self.components, W => Self::dot::<S, W>(simd, state, &batch[slot]))
    }

    #[inline(always)]
    fn step<S: Simd>(
        &self,
        simd: S,
        (state, problem): (&mut [f32], usize),
        batch: &Vec<Row>,
        slot: usize,
        _image: usize,
        change: f32,
    ) {
        let row = &batch[slot];
        if self.spreads.is_empty() {
            with_components!(self.components, W => self.add_unmixed::<W>(state, row, change))
        } else {
            let spread = &self.spreads[problem % self.spreads.len()];
            with_components!(self.components, W => {
                self.add_mixed::<S, W>(simd, state, spread, row, change)
            })
        }
    }
}
