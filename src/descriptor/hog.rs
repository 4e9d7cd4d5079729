//! Histograms of oriented gradients (Dalal and Triggs, CVPR 2005), as local descriptors.
//!
//! Each pixel adds its gradient's size to one unsigned orientation of its cell. A descriptor is a
//! square block of cells, normalised by L2-Hys, and blocks are one cell apart.

use fearless_simd::{dispatch, i32x16, prelude::*};

use super::{Descriptor, Grid, Image, LineSink};
use crate::Result;
use crate::error::check_value;
use crate::linalg::{dot, load};
use crate::runtime::Level;

/// L2-Hys's limit on one value of a unit block, from Dalal and Triggs.
const CLIP: f32 = 0.2;
/// Added to squared norms, so that a flat block stays near zero.
const SOFTENING: f32 = 1e-10;

#[derive(Clone, Debug)]
pub struct Hog {
    cell: usize,
    block: usize,
    /// The cosine and sine of each boundary between two orientations.
    boundaries: Vec<(f32, f32)>,
}

impl Hog {
    /// Cells of `cell` pixels a side, in blocks of `block` cells a side.
    pub fn new(cell: usize, block: usize, orientations: usize) -> Result<Self> {
        check_value((1..=4096).contains(&cell), "cell_size", "from 1 to 4096", cell)?;
        check_value((1..=64).contains(&block), "block_size", "from 1 to 64", block)?;
        check_value(
            (1..=360).contains(&orientations),
            "orientations",
            "from 1 to 360",
            orientations,
        )?;
        // A gradient exactly on a boundary, as at 45 or 90 degrees, belongs to the later bin.
        let angles =
            (1..orientations).map(|k| std::f64::consts::PI * k as f64 / orientations as f64 - 2e-7);
        Ok(Self {
            cell,
            block,
            boundaries: angles.map(|a| (a.cos() as f32, a.sin() as f32)).collect(),
        })
    }

    fn orientations(&self) -> usize {
        self.boundaries.len() + 1
    }

    /// The histograms of all cells of `plane`, by rows of `columns` cells.
    #[inline(always)]
    fn cells<S: Simd>(&self, simd: S, plane: &[f32], width: usize, columns: usize) -> Vec<f32> {
        let height = plane.len() / width;
        let used = columns * self.cell;
        let line_len = columns * self.orientations();
        let padded = width.next_multiple_of(16);
        let (mut dx, mut dy) = (vec![0.0; padded], vec![0.0; padded]);
        let mut sizes = vec![0.0; padded];
        let mut bins = vec![0; padded];
        let firsts: Vec<i32> =
            (0..padded).map(|x| (x / self.cell * self.orientations()) as i32).collect();
        let mut cells = vec![0.0; height / self.cell * line_len];
        let row = |y: usize| &plane[y * width..][..width];
        for y in 0..height / self.cell * self.cell {
            // Differences across the border count as zero.
            let (above, below) = if y == 0 || y + 1 == height { (y, y) } else { (y - 1, y + 1) };
            dy.iter_mut().zip(row(below)).zip(row(above)).for_each(|((out, b), a)| *out = b - a);
            dx[1..]
                .iter_mut()
                .zip(row(y).iter().skip(2))
                .zip(row(y))
                .for_each(|((out, b), a)| *out = b - a);
            for x in (0..padded).step_by(16) {
                let (dx, dy) = (load(simd, &dx, x), load(simd, &dy, x));
                // Turn the gradient into the upper half plane, then count the boundaries behind it.
                let dx = dy.simd_eq(0.0).select(dx.abs(), dy.simd_lt(0.0).select(-dx, dx));
                let mut bin = i32x16::from_slice(simd, &firsts[x..x + 16]);
                for &(cosine, sine) in &self.boundaries {
                    bin = (dy.abs() * cosine).simd_gt(dx * sine).select(bin + 1, bin);
                }
                bin.store_slice(&mut bins[x..x + 16]);
                (dx.mul_add(dx, dy * dy).sqrt() * (self.cell.pow(2) as f32).recip())
                    .store_slice(&mut sizes[x..x + 16]);
            }
            let line = &mut cells[y / self.cell * line_len..][..line_len];
            bins[..used].iter().zip(&sizes).for_each(|(&bin, size)| line[bin as usize] += size);
        }
        cells
    }

    #[inline(always)]
    fn describe_with<S: Simd>(
        &self,
        simd: S,
        image: &Image,
        grid: &Grid,
        sink: &mut LineSink,
    ) -> Result<()> {
        let columns = image.width() / self.cell;
        let length = self.dimension(1);
        let mut channels = Vec::new();
        for plane in image.planes() {
            channels.push(self.cells(simd, plane, image.width(), columns));
        }
        let mut out = vec![0.0; grid.columns * channels.len() * length];
        for line in 0..grid.lines {
            for (index, block) in out.chunks_exact_mut(length).enumerate() {
                let column = index / channels.len();
                let cells = &channels[index % channels.len()];
                for (y, part) in
                    block.chunks_exact_mut(self.block * self.orientations()).enumerate()
                {
                    part.copy_from_slice(
                        &cells[((line + y) * columns + column) * self.orientations()..]
                            [..part.len()],
                    );
                }
            }
            for limit in [CLIP, 1.0] {
                for block in out.chunks_exact_mut(length) {
                    let scale = (dot(simd, block, block) + SOFTENING).sqrt().recip();
                    block.iter_mut().for_each(|x| *x = (*x * scale).min(limit));
                }
            }
            sink(&grid.positions(image, line), &out)?;
        }
        Ok(())
    }
}

impl Descriptor for Hog {
    fn dimension(&self, channels: usize) -> usize {
        channels * self.block.pow(2) * self.orientations()
    }

    fn minimum_side(&self) -> usize {
        self.block * self.cell
    }

    fn fitting_grids(&self, image: &Image) -> Vec<Grid> {
        Grid::fit(image, self.cell, self.minimum_side()).into_iter().collect()
    }

    fn describe(
        &self,
        level: Level,
        image: &Image,
        grid: &Grid,
        sink: &mut LineSink,
    ) -> Result<()> {
        dispatch!(level, simd => self.describe_with(simd, image, grid, sink))
    }
}
