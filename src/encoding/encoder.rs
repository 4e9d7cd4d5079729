//! One image in, its region features out. Descriptors are streamed, and never held whole.

use std::sync::Arc;

use fearless_simd::{Simd, dispatch};

use super::code::Ballots;
use super::foreground::Colours;
use super::pools::Pools;
use super::projection::BATCH;
use super::{Cells, Code, Normalisation, Projection, code, projection};
use crate::Result;
use crate::codebook::NEGLIGIBLE;
use crate::descriptor::{Descriptor, Image};
use crate::error::{check_length, check_value};
use crate::linalg::add_scaled;
use crate::runtime::Level;

/// The window (x0, y0, x1, y1) that is the whole image.
pub(super) const WHOLE: [f32; 4] = [0.0, 0.0, 1.0, 1.0];

/// A fitted encoder. It runs on the caller's thread: images are the unit of parallel work.
#[derive(Debug)]
pub struct Encoder {
    pub(super) level: Level,
    pub(super) projection: Arc<Projection>,
    pub(super) code: Arc<Code>,
    pub(super) cells: Cells,
    pub(super) normalisation: Normalisation,
    pub(super) word_floor: Option<f64>,
    pub(super) mirror: f32,
}

/// Codes and pools the descriptors of one image as they come.
struct Stream<'a> {
    encoder: &'a Encoder,
    pools: Pools<'a>,
    ballots: Ballots,
    scratch: (projection::Scratch, code::Scratch),
}

impl Stream<'_> {
    fn add(&mut self, positions: &[[f32; 2]], descriptors: &[f32], weights: &[f32]) {
        let Self {
            encoder: Encoder { level, projection, code, cells, .. },
            pools,
            ballots,
            scratch,
        } = self;
        let points = projection.apply(*level, positions, descriptors, &mut scratch.0);
        ballots.clear();
        code.assign(*level, points, NEGLIGIBLE, &mut scratch.1, ballots);
        let patches = points.chunks_exact(code.dimension()).zip(positions).zip(weights);
        dispatch!(*level, simd => for (i, ((point, &position), &weight)) in patches.enumerate() {
            pools.add(simd, cells.locate(position), point, ballots.of(i), weight);
        });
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
        if let Some(floor) = word_floor {
            check_value(code.needs_points(), "word_floor", "absent for this code", floor)?;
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

    fn start(&self, out: &[f32]) -> Result<Stream<'_>> {
        check_length("the output", out.len(), self.cells.regions() * self.code.width())?;
        let pools = Pools::new(self);
        Ok(Stream {
            encoder: self,
            pools,
            ballots: Ballots::default(),
            scratch: Default::default(),
        })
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
    pub(super) fn add_mirrored<S: Simd>(&self, simd: S, mirrored: &[f32], out: &mut [f32]) {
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
        let mut stream = self.start(out)?;
        let mut blank = true;
        let colours = colours.map(Colours::new).transpose()?;
        let foreground = colours.map(|colours| (colours, colours.rim(WHOLE)));
        let mut weights = vec![1.0; image.width()];
        for grid in descriptor.grids(image)? {
            let mut line = 0;
            descriptor.describe(self.level, image, &grid, &mut |positions, descriptors| {
                blank = blank && descriptors.iter().all(|&value| value == 0.0);
                if let Some((colours, rim)) = &foreground {
                    // A symmetry moves `positions`, so the grid says where the patches lie.
                    let centres = grid.positions(image, line);
                    weights
                        .iter_mut()
                        .zip(centres)
                        .for_each(|(w, at)| *w = rim.weight(colours.at(at)));
                }
                stream.add(positions, descriptors, &weights);
                line += 1;
                Ok(())
            })?;
        }
        // Flat patches say something beside textured ones (sky, say); alone they say nothing.
        if blank {
            out.fill(0.0)
        } else {
            stream.pools.finish(out)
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
        let mut stream = self.start(out)?;
        for (positions, descriptors) in
            positions.chunks(BATCH).zip(descriptors.chunks(BATCH * input))
        {
            stream.add(positions, descriptors, &[1.0; BATCH]);
        }
        stream.pools.finish(out);
        Ok(())
    }
}
