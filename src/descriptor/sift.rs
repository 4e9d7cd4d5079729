//! Dense SIFT with a flat window, in the conventions of VLFeat's `vl_dsift`.
//!
//! Each pixel's gradient is shared between its two nearest of 8 orientations. A triangular filter
//! as wide as a bin then gives the histogram of a bin centred on any pixel, and a descriptor is
//! 4 x 4 of those, each weighted by the mean of a Gaussian window over it. A pixel's orientations
//! lie side by side, as one vector, and rows pass through rings that stay in cache.

use fearless_simd::{dispatch, f32x8, f32x16, prelude::*};

use super::filter::{PADDING, blur, combine, octants, repeat_borders};
use super::ring::Ring;
use super::{Descriptor, Grid, Image, LineSink, Turn, Turnable};
use crate::Result;
use crate::error::check_value;
use crate::linalg::load;
use crate::runtime::{Aligned, Level};

/// 4 x 4 bins of 8 orientations.
const LENGTH: usize = 128;
/// The window's deviation, in bins.
const WINDOW: f32 = 2.0;
/// Lowe's limit on one value of a unit descriptor.
const CLIP: f32 = 0.2;

#[derive(Clone, Debug)]
pub struct DenseSift {
    step: usize,
    sizes: Vec<usize>,
    smoothing: f32,
    contrast: f32,
    root: bool,
}

impl DenseSift {
    /// One grid for each bin size, on the image blurred by `smoothing * size`. A descriptor whose
    /// mean gradient is below `contrast` is zero. `root` gives RootSIFT.
    pub fn new(
        step: usize,
        sizes: Vec<usize>,
        smoothing: f32,
        contrast: f32,
        root: bool,
    ) -> Result<Self> {
        let pixels = 1..=4096;
        check_value(pixels.contains(&step), "step", "from 1 to 4096", step)?;
        let valid = !sizes.is_empty() && sizes.iter().all(|size| pixels.contains(size));
        check_value(valid, "sizes", "one or more sizes from 1 to 4096", &sizes)?;
        check_value((0.0..=4.0).contains(&smoothing), "smoothing", "from 0 to 4", smoothing)?;
        check_value(contrast >= 0.0, "contrast_threshold", "at least 0", contrast)?;
        Ok(Self { step, sizes, smoothing, contrast, root })
    }

    /// Weighs and normalises the bins at `column` of four rows.
    #[inline(always)]
    fn assemble<S: Simd>(
        &self,
        simd: S,
        rows: [&[[f32; 8]]; 4],
        (column, spacing): (usize, usize),
        (window, least_mass): (&[[f32; 16]; 8], f32),
        out: &mut [f32],
    ) {
        let zero = f32x16::splat(simd, 0.0);
        let mut values = [zero; 8];
        let mut mass = zero;
        let mut energy = zero;
        for (i, value) in values.iter_mut().enumerate() {
            let row = rows[i / 2];
            let x = column + i % 2 * 2 * spacing;
            let pair = f32x8::load_array_ref(simd, &row[x])
                .combine(f32x8::load_array_ref(simd, &row[x + spacing]));
            *value = pair * f32x16::load_array_ref(simd, &window[i]);
            mass += *value;
            energy = value.mul_add(*value, energy);
        }
        // Both norms that follow ignore scale, so clipping at CLIP times the norm is enough.
        let limit = CLIP * energy.reduce_sum().sqrt();
        let mut total = zero;
        for value in &mut values {
            *value = value.min(limit);
            total = if self.root { total + *value } else { value.mul_add(*value, total) };
        }
        let total = if self.root { total.reduce_sum() } else { total.reduce_sum().sqrt() };
        let scale = if mass.reduce_sum() > least_mass { total.recip() } else { 0.0 };
        for (value, out) in values.into_iter().zip(out.as_chunks_mut().0) {
            if self.root { (value * scale).sqrt() } else { value * scale }.store_array(out);
        }
    }

    #[inline(always)]
    fn describe_with<S: Simd>(
        &self,
        simd: S,
        image: &Image,
        grid: &Grid,
        sink: &mut LineSink,
    ) -> Result<()> {
        let size = grid.side / 3;
        // Bins are needed only at multiples of this.
        let pitch = (1..=size)
            .rev()
            .find(|&p| size.is_multiple_of(p) && self.step.is_multiple_of(p))
            .unwrap_or(1);
        let mut channels = Vec::new();
        for plane in image.planes() {
            channels.push(Bins::new(simd, plane, image.width(), size, pitch, self.smoothing));
        }
        // Rounding in a constant image must not pass for a gradient.
        let least_mass = self.contrast.max(1e-6) * grid.side.pow(2) as f32;
        let weighting = (&window(size), least_mass);
        let dimension = self.dimension(channels.len());
        let mut out = Aligned::zeros(grid.columns * dimension);
        for line in 0..grid.lines {
            for (channel, bins) in channels.iter_mut().enumerate() {
                let rows = bins.rows(simd, line * self.step);
                let step = self.step / pitch;
                let spacing = size / pitch;
                for (column, out) in out.chunks_exact_mut(dimension).enumerate() {
                    let out = &mut out[channel * LENGTH..][..LENGTH];
                    self.assemble(simd, rows, (column * step, spacing), weighting, out);
                }
            }
            sink(&grid.positions(image, line), &out)?;
        }
        Ok(())
    }
}

/// The weight of each value of a descriptor.
fn window(size: usize) -> [[f32; 16]; 8] {
    let mean = |bin: usize| {
        let offsets = (1..2 * size).map(|x| x as f32 / size as f32 - 1.0 - (bin as f32 - 1.5));
        offsets.map(|x| (-0.5 * (x / WINDOW).powi(2)).exp()).sum::<f32>() / (2 * size - 1) as f32
    };
    let means = [0, 1, 2, 3].map(mean);
    std::array::from_fn(|i| std::array::from_fn(|lane| means[i / 2] * means[i % 2 * 2 + lane / 8]))
}

/// The orientation histograms of one channel, at every `pitch` pixels, made as they are asked for.
struct Bins {
    blurred: (Vec<f32>, usize),
    width: usize,
    size: usize,
    pitch: usize,
    taps: Vec<f32>,
    orientations: Ring,
    column_sums: Aligned<f32>,
    bins: Ring,
    starts: Vec<usize>,
}

impl Bins {
    #[inline(always)]
    fn new<S: Simd>(
        simd: S,
        plane: &[f32],
        width: usize,
        size: usize,
        pitch: usize,
        smoothing: f32,
    ) -> Self {
        let stride = 8 * width.next_multiple_of(16);
        Self {
            blurred: blur(simd, plane, width, smoothing * size as f32),
            width,
            size,
            pitch,
            taps: (1..2 * size).map(|k| k.min(2 * size - k) as f32 / size as f32).collect(),
            // An odd number of chunks keeps the rows of a column out of each other's cache sets.
            orientations: Ring::new(2 * size - 1, stride + PADDING),
            column_sums: Aligned::zeros(stride + 16 * size),
            bins: Ring::new(
                3 * size / pitch + 1,
                (8 * width.div_ceil(pitch)).next_multiple_of(PADDING),
            ),
            starts: Vec::new(),
        }
    }

    fn height(&self) -> usize {
        self.blurred.0.len() / self.blurred.1
    }

    #[inline(always)]
    fn push_orientations<S: Simd>(&mut self, simd: S) {
        let y = self.orientations.pushed();
        let height = self.height();
        let (blurred, stride) = &self.blurred;
        let (above, below) = (y.saturating_sub(1), (y + 1).min(height - 1));
        let centres = f32x8::from_fn(simd, |bin| bin as f32);
        for (index, out) in self.orientations.push().as_chunks_mut::<128>().0.iter_mut().enumerate()
        {
            let x = 16 * index + 1;
            let dx = (load(simd, blurred, y * stride + x + 1)
                - load(simd, blurred, y * stride + x - 1))
                * 0.5;
            let dy = (load(simd, blurred, below * stride + x)
                - load(simd, blurred, above * stride + x))
                * (1.0 / (below - above) as f32);
            let angles = octants(dx, dy).to_array();
            let sizes = dx.mul_add(dx, dy * dy).sqrt().to_array();
            for ((out, angle), size) in out.as_chunks_mut().0.iter_mut().zip(angles).zip(sizes) {
                // One less the distance around the circle of 8.
                let share = ((centres - angle).abs() - 4.0).abs() - 3.0;
                (share.max(0.0) * size).store_array(out);
            }
        }
    }

    #[inline(always)]
    fn push_bins<S: Simd>(&mut self, simd: S) {
        let y = self.bins.pushed() * self.pitch;
        let radius = self.size - 1;
        let height = self.height();
        while self.orientations.pushed() < height.min(y + radius + 1) {
            self.push_orientations(simd);
        }
        let rows = self.orientations.rows_around(y, radius, height, &mut self.starts);
        let sums = &mut self.column_sums[8 * radius..][..self.orientations.stride() - PADDING];
        combine(simd, &self.taps, rows, &self.starts, sums);
        repeat_borders::<8>(&mut self.column_sums, radius, self.width);

        let out = self.bins.push();
        if self.pitch == 1 {
            self.starts.iter_mut().enumerate().for_each(|(k, start)| *start = 8 * k);
            return combine(simd, &self.taps, &self.column_sums, &self.starts, out);
        }
        let windows =
            self.column_sums.as_chunks::<8>().0.windows(self.taps.len()).step_by(self.pitch);
        for (out, pixels) in out.as_chunks_mut().0.iter_mut().zip(windows) {
            let mut sum = f32x8::splat(simd, 0.0);
            for (pixel, &tap) in pixels.iter().zip(&self.taps) {
                sum = f32x8::load_array_ref(simd, pixel).mul_add(tap, sum);
            }
            sum.store_array(out);
        }
    }

    /// The four rows of bins of the descriptors whose top is `y`, which must not decrease.
    #[inline(always)]
    fn rows<S: Simd>(&mut self, simd: S, y: usize) -> [&[[f32; 8]]; 4] {
        while self.bins.pushed() * self.pitch <= y + 3 * self.size {
            self.push_bins(simd);
        }
        [0, 1, 2, 3].map(|bin| self.bins.row((y + bin * self.size) / self.pitch).as_chunks().0)
    }
}

impl Descriptor for DenseSift {
    fn dimension(&self, channels: usize) -> usize {
        LENGTH * channels
    }

    fn minimum_side(&self) -> usize {
        3 * self.sizes.iter().min().unwrap_or(&1) + 1
    }

    fn fitting_grids(&self, image: &Image) -> Vec<Grid> {
        self.sizes.iter().filter_map(|size| Grid::fit(image, self.step, 3 * size + 1)).collect()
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

impl Turnable for DenseSift {
    fn turned(&self, index: usize, turn: Turn) -> usize {
        let [x, y] = turn.point([index / 8 % 4, index / 32 % 4], 3);
        index - index % LENGTH + 32 * y + 8 * x + turn.octant(index % 8)
    }

    /// The mean gradient of the first channel.
    fn direction(&self, index: usize) -> [f32; 2] {
        const HALF: f32 = std::f32::consts::FRAC_1_SQRT_2;
        const COSINES: [f32; 8] = [1.0, HALF, 0.0, -HALF, -1.0, -HALF, 0.0, HALF];
        if index < LENGTH { [COSINES[index % 8], COSINES[(index + 6) % 8]] } else { [0.0; 2] }
    }
}
