//! The one dense matrix product.
//!
//! Our right-hand sides are packed once and met by many short batches of rows (a codebook by each
//! line of descriptors, a mixed panel by each block of images). A general library would pack them
//! again at every call, and would not follow `HSM_RS_SIMD`.

use fearless_simd::{dispatch, prelude::*};

use crate::runtime::{Aligned, Level, Real, Vector};

/// Columns in a panel: four cache lines.
pub const fn panel_width<T>() -> usize {
    256 / size_of::<T>()
}

/// What a product does with its numbers.
pub(crate) trait Arithmetic<T: Real>: Copy {
    /// Whether a step needs several registers of its own, which leaves few for sums.
    const IS_LONG: bool = false;

    #[inline(always)]
    fn multiply_add<S: Simd>(
        self,
        sum: Vector<T, S>,
        left: T,
        right: Vector<T, S>,
    ) -> Vector<T, S> {
        right.mul_add(left, sum)
    }

    /// What replaces `old` in the output.
    #[inline(always)]
    fn finish<S: Simd>(self, old: Vector<T, S>, sum: Vector<T, S>) -> Vector<T, S> {
        old + sum
    }
}

/// `out += a * b` in floating point.
#[derive(Clone, Copy)]
struct Accumulate;

impl<T: Real> Arithmetic<T> for Accumulate {}

/// `out = a * b` in floating point.
#[derive(Clone, Copy)]
struct Overwrite;

impl<T: Real> Arithmetic<T> for Overwrite {
    #[inline(always)]
    fn finish<S: Simd>(self, _old: Vector<T, S>, sum: Vector<T, S>) -> Vector<T, S> {
        sum
    }
}

/// Adds `ROWS` rows of `a` times `VECTORS` vectors of the panel, from `column`, to `out`.
#[inline(always)]
fn tile<S: Simd, T: Real, A: Arithmetic<T>, const ROWS: usize, const VECTORS: usize>(
    (simd, arithmetic): (S, A),
    (a, a_stride): (&[T], usize),
    panel: &[T],
    column: usize,
    (out, out_stride): (&mut [T], usize),
) {
    let lanes = Vector::<T, S>::LEN;
    let depth = panel.len() / panel_width::<T>();
    let mut rows = [&a[..depth]; ROWS];
    for (i, row) in rows.iter_mut().enumerate() {
        *row = &a[i * a_stride..][..depth];
    }
    let zero = Vector::<T, S>::splat(simd, T::ZERO);
    let mut sums = [[zero; VECTORS]; ROWS];
    for (k, line) in (0..depth).zip(panel.chunks_exact(panel_width::<T>())) {
        let line = &line[column..][..VECTORS * lanes];
        let mut right = [zero; VECTORS];
        for (vector, values) in right.iter_mut().zip(line.chunks_exact(lanes)) {
            *vector = Vector::<T, S>::from_slice(simd, values);
        }
        for (sums, row) in sums.iter_mut().zip(rows) {
            for (sum, right) in sums.iter_mut().zip(right) {
                *sum = arithmetic.multiply_add::<S>(*sum, row[k], right);
            }
        }
    }
    for (i, sums) in sums.into_iter().enumerate() {
        let out = &mut out[i * out_stride + column..][..VECTORS * lanes];
        for (sum, out) in sums.into_iter().zip(out.chunks_exact_mut(lanes)) {
            arithmetic.finish::<S>(Vector::<T, S>::from_slice(simd, out), sum).store_slice(out);
        }
    }
}

#[inline(always)]
fn tiles<S: Simd, T: Real, A: Arithmetic<T>, const VECTORS: usize>(
    (simd, arithmetic): (S, A),
    rows: usize,
    (a, a_stride): (&[T], usize),
    (panel, used): (&[T], usize),
    (out, out_stride): (&mut [T], usize),
) {
    let mut row = 0;
    while row < rows {
        let a = (&a[row * a_stride..], a_stride);
        let left = (rows - row).min(if A::IS_LONG { 2 } else { 6 });
        for column in (0..panel_width::<T>()).step_by(VECTORS * Vector::<T, S>::LEN) {
            let out = (&mut out[row * out_stride..], out_stride);
            let panel = if column < used { panel } else { &[] };
            match left {
                6.. => tile::<S, T, A, 6, VECTORS>((simd, arithmetic), a, panel, column, out),
                2.. => tile::<S, T, A, 2, VECTORS>((simd, arithmetic), a, panel, column, out),
                _ => tile::<S, T, A, 1, VECTORS>((simd, arithmetic), a, panel, column, out),
            }
        }
        row += if left >= 6 { 6 } else { left.min(2) };
    }
}

/// Six rows of sums take 24 of 32 registers at four vectors a row, and 12 of 16 at two.
#[inline(always)]
fn widest_tiles<S: Simd, T: Real, A: Arithmetic<T>>(
    (simd, arithmetic): (S, A),
    rows: usize,
    a: (&[T], usize),
    panel: (&[T], usize),
    out: (&mut [T], usize),
) {
    let has_32_registers = S::f32s::LEN == 16 || cfg!(target_arch = "aarch64");
    if has_32_registers {
        tiles::<S, T, A, 4>((simd, arithmetic), rows, a, panel, out)
    } else {
        tiles::<S, T, A, 2>((simd, arithmetic), rows, a, panel, out)
    }
}

/// Multiplies `rows` rows of `a` by `panel`, into `out`. Both come with their row strides, and
/// the panel with the number of its columns that are not padding.
pub(crate) fn panel_product<T: Real, A: Arithmetic<T>>(
    (level, arithmetic): (Level, A),
    rows: usize,
    a: (&[T], usize),
    panel: (&[T], usize),
    out: (&mut [T], usize),
) {
    dispatch!(level, simd => widest_tiles::<_, T, A>((simd, arithmetic), rows, a, panel, out))
}

/// A right-hand side, stored as panels of 64 columns.
#[derive(Debug)]
pub struct Packed {
    panels: Aligned<f32>,
    depth: usize,
    columns: usize,
}

impl Packed {
    const WIDTH: usize = panel_width::<f32>();

    /// The `depth` x `columns` matrix whose entries are `entry(row, column)`.
    pub fn from_fn(depth: usize, columns: usize, entry: impl Fn(usize, usize) -> f32) -> Self {
        let panels = Aligned::zeros(depth * columns.next_multiple_of(Self::WIDTH));
        let mut packed = Self { panels, depth, columns };
        (0..depth).for_each(|row| packed.set_row(row, |column| entry(row, column)));
        packed
    }

    pub fn set_row(&mut self, row: usize, entry: impl Fn(usize) -> f32) {
        for (index, panel) in self.panels.chunks_exact_mut(self.depth * Self::WIDTH).enumerate() {
            let line = &mut panel[row * Self::WIDTH..][..Self::WIDTH];
            line.iter_mut().zip(index * Self::WIDTH..self.columns).for_each(|(x, j)| *x = entry(j));
        }
    }

    /// The row stride of products: the columns, rounded up to whole panels.
    pub fn stride(&self) -> usize {
        self.columns.next_multiple_of(Self::WIDTH)
    }

    /// `out += a * self`, where `a` has rows of `depth` values and `out` rows of [`Self::stride`].
    pub fn add_product(&self, level: Level, a: &[f32], out: &mut [f32]) {
        self.product((level, Accumulate), a, out);
    }

    /// `out = a * self`, in the panels that hold the first `columns` columns.
    pub(crate) fn write_first(&self, level: Level, columns: usize, a: &[f32], out: &mut [f32]) {
        self.product_of_first((level, Overwrite), columns, a, out);
    }

    pub(crate) fn product(&self, how: (Level, impl Arithmetic<f32>), a: &[f32], out: &mut [f32]) {
        self.product_of_first(how, self.columns, a, out);
    }

    fn product_of_first(
        &self,
        how: (Level, impl Arithmetic<f32>),
        columns: usize,
        a: &[f32],
        out: &mut [f32],
    ) {
        if a.is_empty() {
            return;
        }
        let panels = self.panels.chunks_exact(self.depth * Self::WIDTH);
        for (index, panel) in panels.take(columns.div_ceil(Self::WIDTH)).enumerate() {
            let out = (&mut out[index * Self::WIDTH..], self.stride());
            let panel = (panel, self.columns - index * Self::WIDTH);
            panel_product(how, a.len() / self.depth, (a, self.depth), panel, out);
        }
    }

    /// `a * self`, written over `buffer`.
    pub fn linear<'b>(&self, level: Level, a: &[f32], buffer: &'b mut Aligned<f32>) -> &'b [f32] {
        let out = buffer.scratch(a.len() / self.depth * self.stride());
        self.product((level, Overwrite), a, out);
        out
    }

    /// `a * self + offset` for each row of `a`, written over `buffer`.
    /// A short offset ends in zeros.
    pub fn affine<'b>(
        &self,
        level: Level,
        a: &[f32],
        offset: &[f32],
        buffer: &'b mut Aligned<f32>,
    ) -> &'b mut [f32] {
        let out = buffer.scratch(a.len() / self.depth * self.stride());
        for row in out.chunks_exact_mut(self.stride()) {
            row[..offset.len()].copy_from_slice(offset);
            row[offset.len()..].fill(0.0);
        }
        self.add_product(level, a, out);
        out
    }
}
