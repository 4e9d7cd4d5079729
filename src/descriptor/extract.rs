//! What every descriptor offers, and the extraction of all of an image's descriptors.

use rayon::prelude::*;

use super::{Grid, Image, Turn};
use crate::error::check_length;
use crate::runtime::Level;
use crate::{Context, Error, Result};

/// Takes the positions of a line's patches, and their descriptors one after another.
pub type LineSink<'a> = dyn FnMut(&[[f32; 2]], &[f32]) -> Result<()> + 'a;
/// The same, and how each patch was turned.
pub type TurnedSink<'a> = dyn FnMut(&[[f32; 2]], &[f32], &[Turn]) -> Result<()> + 'a;

pub trait Descriptor: Send + Sync {
    fn dimension(&self, channels: usize) -> usize;

    /// The shortest side of an image that holds a descriptor.
    fn minimum_side(&self) -> usize;

    /// One grid for each scale that fits in an image of at least the minimum size.
    fn fitting_grids(&self, image: &Image) -> Vec<Grid>;

    /// Passes each line of one of this image's grids to `sink`, in order.
    fn describe(&self, level: Level, image: &Image, grid: &Grid, sink: &mut LineSink)
    -> Result<()>;

    /// As `describe`. Only a descriptor with a symmetry turns any patch.
    fn describe_turned(
        &self,
        level: Level,
        image: &Image,
        grid: &Grid,
        sink: &mut TurnedSink,
    ) -> Result<()> {
        let turns = vec![Turn::default(); grid.columns];
        self.describe(level, image, grid, &mut |positions, values| sink(positions, values, &turns))
    }

    fn grids(&self, image: &Image) -> Result<Vec<Grid>> {
        let width = image.width();
        let height = image.height();
        let minimum = self.minimum_side();
        if width.min(height) < minimum {
            return Err(Error::ImageTooSmall { width, height, minimum });
        }
        Ok(self.fitting_grids(image))
    }
}

/// Writes all descriptors of `image`, grid by grid and line by line, with their positions.
pub fn extract(
    ctx: &Context,
    descriptor: &dyn Descriptor,
    image: &Image,
    mut positions: &mut [[f32; 2]],
    mut out: &mut [f32],
) -> Result<()> {
    let grids = descriptor.grids(image)?;
    let dimension = descriptor.dimension(image.channels());
    check_length("the positions", positions.len(), grids.iter().map(Grid::count).sum())?;
    check_length("the output", out.len(), positions.len() * dimension)?;
    let mut tasks = Vec::new();
    for grid in &grids {
        let (own_positions, own);
        (own_positions, positions) = positions.split_at_mut(grid.count());
        (own, out) = out.split_at_mut(grid.count() * dimension);
        tasks.push((grid, own_positions, own));
    }
    let fill = |(grid, positions, out): (&Grid, &mut [[f32; 2]], &mut [f32])| {
        let mut done = 0;
        descriptor.describe(ctx.level(), image, grid, &mut |places, values| {
            positions[done..][..places.len()].copy_from_slice(places);
            out[done * dimension..][..values.len()].copy_from_slice(values);
            done += places.len();
            ctx.check()
        })
    };
    // One thread means the caller's own: it may be one of many that each describe an image.
    if tasks.len() == 1 || ctx.pool().current_num_threads() == 1 {
        return tasks.into_iter().try_for_each(fill);
    }
    ctx.run(0, || tasks.into_par_iter().try_for_each(fill))
}
