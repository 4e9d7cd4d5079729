//! Local statistics of colour.
//!
//! A patch is 2 x 2 square cells. Each channel of each cell gives its mean, and the square root of
//! its standard deviation. Deviations are taken about means that are known first, column by column
//! and then across the columns, so a flat cell has none however bright it is.

use fearless_simd::{dispatch, prelude::*};

use super::{Descriptor, Grid, Image, LineSink, Turn, Turnable};
use crate::Result;
use crate::error::check_value;
use crate::linalg::load;
use crate::runtime::Level;

const LANES: usize = 16;
/// Values for each channel: two for each cell.
const PER_CHANNEL: usize = 8;

#[derive(Clone, Debug)]
pub struct ColorStats {
    step: usize,
    sizes: Vec<usize>,
}

/// Statistics of a band of rows, one for each column. Loads may run past the last column.
struct Band {
    column_means: Vec<f32>,
    /// Sums of squared deviations.
    column_squares: Vec<f32>,
    /// Of the cell that starts at each column.
    means: Vec<f32>,
    roots: Vec<f32>,
}

impl Band {
    fn new(width: usize) -> Self {
        let zeros = || vec![0.0; width + 2 * LANES];
        Self { column_means: zeros(), column_squares: zeros(), means: zeros(), roots: zeros() }
    }

    /// Measures each column of `rows`. Sums are of differences from the first row, to stay small.
    #[inline(always)]
    fn measure_columns(&mut self, rows: &[f32], width: usize) {
        let (means, squares) = (&mut self.column_means[..width], &mut self.column_squares[..width]);
        let first = &rows[..width];
        let share = width as f32 / rows.len() as f32;
        means.fill(0.0);
        for row in rows.chunks_exact(width).skip(1) {
            means.iter_mut().zip(row).zip(first).for_each(|((sum, x), first)| *sum += x - first);
        }
        means.iter_mut().zip(first).for_each(|(mean, first)| *mean = first + *mean * share);
        squares.fill(0.0);
        for row in rows.chunks_exact(width) {
            for ((sum, x), mean) in squares.iter_mut().zip(row).zip(&*means) {
                *sum += (x - mean) * (x - mean);
            }
        }
    }

    /// Joins `size` columns from each of the first `count`.
    #[inline(always)]
    fn measure_cells<S: Simd>(&mut self, simd: S, size: usize, count: usize) {
        let share = (size as f32).recip();
        for x in (0..count).step_by(LANES) {
            let first = load(simd, &self.column_means, x);
            let mut offsets = first * 0.0;
            let mut within = load(simd, &self.column_squares, x);
            for k in 1..size {
                offsets += load(simd, &self.column_means, x + k) - first;
                within += load(simd, &self.column_squares, x + k);
            }
            let mean = offsets.mul_add(share, first);
            let mut between = within * share;
            for k in 0..size {
                let offset = load(simd, &self.column_means, x + k) - mean;
                between = offset.mul_add(offset, between);
            }
            mean.store_slice(&mut self.means[x..x + LANES]);
            (between * share).sqrt().sqrt().store_slice(&mut self.roots[x..x + LANES]);
        }
    }

    /// Writes the descriptors of one line of `grid`.
    #[inline(always)]
    fn describe_line<S: Simd>(
        &mut self,
        simd: S,
        image: &Image,
        grid: &Grid,
        line: usize,
        out: &mut [f32],
    ) {
        let (size, width) = (grid.side / 2, image.width());
        let length = PER_CHANNEL * image.channels();
        for (channel, plane) in image.planes().enumerate() {
            for half in 0..2 {
                let top = line * grid.step + half * size;
                self.measure_columns(&plane[top * width..][..size * width], width);
                self.measure_cells(simd, size, width - size + 1);
                let first = channel * PER_CHANNEL + 4 * half;
                for (column, descriptor) in out.chunks_exact_mut(length).enumerate() {
                    let (left, right) = (column * grid.step, column * grid.step + size);
                    let values =
                        [self.means[left], self.roots[left], self.means[right], self.roots[right]];
                    descriptor[first..first + 4].copy_from_slice(&values);
                }
            }
        }
    }
}

impl ColorStats {
    /// Patches `step` pixels apart, with cells of each of `sizes` pixels a side.
    pub fn new(step: usize, sizes: Vec<usize>) -> Result<Self> {
        check_value(step > 0, "step", "positive", step)?;
        let valid = !sizes.is_empty() && sizes.iter().all(|size| (1..=4096).contains(size));
        check_value(valid, "sizes", "one or more numbers from 1 to 4096", &sizes)?;
        Ok(Self { step, sizes })
    }
}

impl Descriptor for ColorStats {
    fn dimension(&self, channels: usize) -> usize {
        PER_CHANNEL * channels
    }

    fn minimum_side(&self) -> usize {
        2 * self.sizes.iter().min().unwrap_or(&1)
    }

    fn fitting_grids(&self, image: &Image) -> Vec<Grid> {
        self.sizes.iter().filter_map(|size| Grid::fit(image, self.step, 2 * size)).collect()
    }

    fn describe(
        &self,
        level: Level,
        image: &Image,
        grid: &Grid,
        sink: &mut LineSink,
    ) -> Result<()> {
        let mut band = Band::new(image.width());
        let mut descriptors = vec![0.0; grid.columns * self.dimension(image.channels())];
        for line in 0..grid.lines {
            dispatch!(level, simd => band.describe_line(simd, image, grid, line, &mut descriptors));
            sink(&grid.positions(image, line), &descriptors)?;
        }
        Ok(())
    }
}

impl Turnable for ColorStats {
    fn turned(&self, index: usize, turn: Turn) -> usize {
        let [x, y] = turn.point([index / 2 % 2, index / 4 % 2], 1);
        index - index % PER_CHANNEL + 4 * y + 2 * x + index % 2
    }

    /// Towards the brighter cells of the first channel.
    fn direction(&self, index: usize) -> [f32; 2] {
        let is_brightness = index < PER_CHANNEL && index.is_multiple_of(2);
        let side = |cell: usize| if is_brightness { 2.0 * cell as f32 - 1.0 } else { 0.0 };
        [side(index / 2 % 2), side(index / 4 % 2)]
    }
}
