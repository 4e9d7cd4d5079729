//! One image in, its region features out. Descriptors are streamed, and never held whole.

use std::sync::Arc;

use fearless_simd::{Simd, dispatch};

use super::foreground::Foreground;
use super::normalise::level_words;
use super::projection::BATCH;
use super::{Cells, Code, Normalisation, Pooling, Projection, code, projection};
use crate::Result;
use crate::descriptor::{Descriptor, Image};
use crate::error::{check_length, check_value};
use crate::linalg::add_scaled;
use crate::runtime::{Aligned, Level};

/// A fitted encoder. It runs on the caller's thread: images are the unit of parallel work.
#[derive(Debug)]
pub struct Encoder {
    level: Level,
    projection: Arc<Projection>,
    code: Arc<Code>,
    cells: Cells,
    normalisation: Normalisation,
    word_floor: Option<f64>,
    mirror: f32,
}

/// A cell's sums are set aside after this many descriptors, before f32 starts to drop their terms.
const LONGEST_SUM: u32 = 8192;

/// The pools of one image so far.
struct Pools<'a> {
    encoder: &'a Encoder,
    values: Aligned<f32>,
    /// How many descriptors each cell's `values` hold.
    pending: Vec<u32>,
    /// The sums that were set aside, if any were.
    banked: Vec<f32>,
    counts: Vec<f32>,
    cells: Vec<usize>,
    scratch: (projection::Scratch, code::Scratch),
}

impl<'a> Pools<'a> {
    fn new(encoder: &'a Encoder) -> Self {
        let count = encoder.cells.count();
        let values = Aligned::zeros(count * encoder.code.pool_len());
        Self {
            encoder,
            values,
            pending: vec![0; count],
            banked: Vec::new(),
            counts: vec![0.0; count],
            cells: Vec::new(),
            scratch: Default::default(),
        }
    }

    fn add(&mut self, positions: &[[f32; 2]], descriptors: &[f32], weights: &[f32]) {
        let Encoder { level, projection, code, cells, .. } = self.encoder;
        dispatch!(*level, _ => cells.locate_all(positions, &mut self.cells));
        self.cells.iter().for_each(|&cell| self.pending[cell] += 1);
        let points = projection.apply(*level, positions, descriptors, &mut self.scratch.0);
        code.pool(*level, points, (&self.cells, weights), &mut self.scratch.1, &mut self.values);
        for index in 0..self.cells.len() {
            let cell = self.cells[index];
            if self.pending[cell] >= LONGEST_SUM && code.pooling() == Pooling::Sum {
                self.bank(cell);
            }
        }
    }

    fn bank(&mut self, cell: usize) {
        let len = self.encoder.code.pool_len();
        self.banked.resize(self.values.len(), 0.0);
        for (total, sum) in
            self.banked[cell * len..].iter_mut().zip(&mut self.values[cell * len..][..len])
        {
            *total += std::mem::take(sum);
        }
        self.counts[cell] += std::mem::take(&mut self.pending[cell]) as f32;
    }

    fn finish(mut self, out: &mut [f32]) {
        self.values.iter_mut().zip(&self.banked).for_each(|(sum, banked)| *sum += banked);
        self.counts.iter_mut().zip(&self.pending).for_each(|(count, &more)| *count += more as f32);
        for (region, features) in out.chunks_exact_mut(self.encoder.code.width()).enumerate() {
            dispatch!(self.encoder.level, _ => self.finish_region(region, features));
        }
    }

    #[inline(always)]
    fn finish_region(&self, region: usize, features: &mut [f32]) {
        let Encoder { code, cells, normalisation, word_floor, .. } = self.encoder;
        let mut count = [0.0];
        cells.combine(region, Pooling::Sum, &self.counts, &mut count);
        cells.combine(region, code.pooling(), &self.values, features);
        code.finish(count[0], features);
        let mut whole = *normalisation;
        if let Some(floor) = *word_floor {
            Normalisation { norm: None, ..whole }.apply(features);
            level_words(features, code.dimension(), floor);
            whole.power = 1.0;
        }
        whole.apply(features);
    }
}

impl Encoder {
    /// With a `word_floor`, each word's part of a Fisher or VLAD vector is divided before the norm
    /// by sqrt(its length^2 + `word_floor` * the mean length^2).
    pub fn new(
        level: Level,
        projection: impl Into<Arc<Projection>>,
        code: impl Into<Arc<Code>>,
        cells: Cells,
        normalisation: Normalisation,
        word_floor: Option<f64>,
    ) -> Result<Self> {
        let projection = projection.into();
        let code = code.into();
        code.check()?;
        check_length("a word", code.dimension(), projection.output())?;
        let has_parts = matches!(*code, Code::Residuals(_) | Code::Fisher(_));
        if let Some(floor) = word_floor {
            check_value(has_parts, "word_floor", "absent for this code", floor)?;
            check_value((0.0..f64::INFINITY).contains(&floor), "word_floor", "at least 0", floor)?;
        }
        Ok(Self { level, projection, code, cells, normalisation, word_floor, mirror: 0.0 })
    }

    /// Adds `weight` times the features of each image's mirror image, then restores the norm.
    pub fn with_mirror(self, weight: f32) -> Self {
        Self { mirror: weight, ..self }
    }

    /// (N, d).
    pub fn shape(&self) -> (usize, usize) {
        (self.cells.regions(), self.code.width())
    }

    /// The memory that encoding one image takes, beyond its pixels and its output.
    pub fn bytes_an_image(&self) -> usize {
        2 * self.cells.count() * self.code.pool_len() * size_of::<f32>()
    }

    fn start(&self, out: &[f32]) -> Result<Pools<'_>> {
        check_length("the output", out.len(), self.cells.regions() * self.code.width())?;
        Ok(Pools::new(self))
    }

    /// With `colours`, the image's opponent channels, patches count by how unlike its rim they are.
    pub fn encode_image(
        &self,
        descriptor: &dyn Descriptor,
        image: &Image,
        colours: Option<&Image>,
        out: &mut [f32],
    ) -> Result<()> {
        self.encode_view(descriptor, image, colours, out)?;
        if self.mirror == 0.0 {
            return Ok(());
        }
        let mut mirrored = vec![0.0; out.len()];
        let flipped = colours.map(Image::mirrored).unwrap_or_default();
        self.encode_view(
            descriptor,
            &image.with_pixels(&image.mirrored())?,
            colours.map(|colours| colours.with_pixels(&flipped)).transpose()?.as_ref(),
            &mut mirrored,
        )?;
        dispatch!(self.level, simd => self.add_mirrored(simd, &mirrored, out));
        Ok(())
    }

    #[inline(always)]
    fn add_mirrored<S: Simd>(&self, simd: S, mirrored: &[f32], out: &mut [f32]) {
        add_scaled(simd, out, self.mirror, mirrored);
        for region in out.chunks_exact_mut(self.code.width()) {
            Normalisation { power: 1.0, ..self.normalisation }.apply(region);
        }
    }

    fn encode_view(
        &self,
        descriptor: &dyn Descriptor,
        image: &Image,
        colours: Option<&Image>,
        out: &mut [f32],
    ) -> Result<()> {
        check_length(
            "a descriptor",
            descriptor.dimension(image.channels()),
            self.projection.input(),
        )?;
        let mut pools = self.start(out)?;
        let mut blank = true;
        let foreground = colours.map(Foreground::new).transpose()?;
        let mut weights = vec![1.0; image.width()];
        for grid in descriptor.grids(image)? {
            let mut line = 0;
            descriptor.describe(self.level, image, &grid, &mut |positions, descriptors| {
                blank = blank && descriptors.iter().all(|&value| value == 0.0);
                if let Some(foreground) = &foreground {
                    // A symmetry moves `positions`, so the grid says where the patches lie.
                    let centres = grid.positions(image, line);
                    weights.iter_mut().zip(centres).for_each(|(w, at)| *w = foreground.weight(at));
                }
                pools.add(positions, descriptors, &weights);
                line += 1;
                Ok(())
            })?;
        }
        // Flat patches say something beside textured ones (sky, say); alone they say nothing.
        if blank {
            out.fill(0.0)
        } else {
            pools.finish(out)
        }
        Ok(())
    }

    pub fn encode_descriptors(
        &self,
        positions: &[[f32; 2]],
        descriptors: &[f32],
        out: &mut [f32],
    ) -> Result<()> {
        let input = self.projection.input();
        check_length("the descriptors", descriptors.len(), positions.len() * input)?;
        let mut pools = self.start(out)?;
        for (positions, descriptors) in
            positions.chunks(BATCH).zip(descriptors.chunks(BATCH * input))
        {
            pools.add(positions, descriptors, &[1.0; BATCH]);
        }
        pools.finish(out);
        Ok(())
    }
}
