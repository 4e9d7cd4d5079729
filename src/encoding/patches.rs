//! An image's patches, described and coded once, and then seen through any number of windows.
//!
//! A window holds the patches that lie wholly inside it. Their cells, their foreground weights and
//! their appended coordinates are those that they would have in a crop.

use std::sync::Arc;

use rayon::prelude::*;

use super::code::{Ballots, Vote};
use super::foreground::Colours;
use super::placement::{Placed, Placement};
use super::{Cells, Encoder, code, projection};
use crate::descriptor::{Descriptor, Grid, Image, Turn};
use crate::error::check_length;
use crate::{Context, Result};

/// A usual number of votes for a patch.
const VOTES: usize = 8;

/// The patches of one scale, by lines.
struct Sheet {
    grid: Grid,
    turns: Vec<Turn>,
    /// Whether each descriptor has a value other than zero.
    textured: Vec<bool>,
    ballots: Ballots,
    /// Empty unless the code needs them.
    points: Vec<f32>,
    /// Empty unless patches are weighed by them.
    colours: Vec<[f32; 3]>,
}

/// The image, or its mirror image.
struct Side {
    sheets: Vec<Sheet>,
    /// The opponent planes and their width, if patches are weighed by their colours.
    colours: Option<(Vec<f32>, usize)>,
}

pub struct Patches {
    pub(super) encoder: Arc<Encoder>,
    pub(super) size: [usize; 2],
    placement: Option<Placement>,
    least_share: f32,
    sides: Vec<Side>,
}

/// A patch as one window sees it.
pub(super) struct Patch<'a> {
    pub cell: usize,
    pub weight: f32,
    pub point: &'a [f32],
    pub votes: &'a [Vote],
    pub textured: bool,
    pub grid: &'a Grid,
    /// Its column and its line.
    pub place: [usize; 2],
}

/// Where a column or a line of patches lies in a window.
#[derive(Clone, Copy)]
struct Spot {
    coordinate: f32,
    /// Its rank among the layout's cuts, as an x and as a y.
    ranks: [usize; 2],
}

/// The first of `count` columns or lines that lie within the pixels `from` to `to`, and the spots
/// of all that do: as they are, and flipped.
fn spots(cells: &Cells, grid: &Grid, count: usize, from: f32, to: f32) -> (usize, Vec<[Spot; 2]>) {
    let step = grid.step as f32;
    let side = grid.side as f32;
    // A scaled window has sides between pixels; the nearest pixel counts.
    let first = ((from - 0.5) / step).ceil() as usize;
    let end = (((to + 0.5 - side) / step).floor() + 1.0) as usize;
    let spot =
        |coordinate: f32| Spot { coordinate, ranks: [0, 1].map(|a| cells.rank(a, coordinate)) };
    let both = (first..end.min(count)).map(|index| {
        let coordinate = ((index as f32 * step + side / 2.0 - from) / (to - from)).clamp(0.0, 1.0);
        [spot(coordinate), spot(1.0 - coordinate)]
    });
    (first, both.collect())
}

impl Patches {
    /// About the memory that `new` takes.
    pub fn bytes(encoder: &Encoder, descriptor: &dyn Descriptor, image: &Image) -> Result<usize> {
        let patches: usize = descriptor.grids(image)?.iter().map(Grid::count).sum();
        let values = if encoder.code.needs_points() { encoder.code.dimension() } else { 0 };
        let each = VOTES * size_of::<Vote>() + (values + 6) * size_of::<f32>();
        Ok(patches * each * if encoder.mirror == 0.0 { 1 } else { 2 })
    }

    /// The arguments are those of [`Encoder::encode_image`], and the share up to which a mixture's
    /// votes are dropped. Scales are coded side by side.
    pub fn new(
        ctx: &Context,
        encoder: Arc<Encoder>,
        descriptor: &dyn Descriptor,
        image: &Image,
        colours: Option<&Image>,
        least_share: f32,
    ) -> Result<Self> {
        let length = descriptor.dimension(image.channels());
        check_length("a descriptor", length, encoder.projection.input())?;
        let placement = Placement::new(&encoder.projection, &encoder.code)?;
        let size = [image.width(), image.height()];
        let mut patches = Self { encoder, size, placement, least_share, sides: Vec::new() };
        let side = |mirrored: bool| {
            let pixels = |image: &Image| if mirrored { image.mirrored() } else { image.to_vec() };
            let colours = colours.map(|colours| (pixels(colours), colours.width()));
            patches.side(ctx, descriptor, &image.with_pixels(&pixels(image))?, colours)
        };
        let sides =
            [false, true].into_par_iter().take(1 + usize::from(patches.encoder.mirror != 0.0));
        patches.sides = ctx.run(0, || sides.map(side).collect::<Result<_>>())?;
        Ok(patches)
    }

    pub(super) fn has_mirror_image(&self) -> bool {
        self.sides.len() > 1
    }

    fn side(
        &self,
        ctx: &Context,
        descriptor: &dyn Descriptor,
        image: &Image,
        colours: Option<(Vec<f32>, usize)>,
    ) -> Result<Side> {
        let mut side = Side { sheets: Vec::new(), colours };
        let colours = side.colours()?;
        let grids = descriptor.grids(image)?.into_par_iter();
        let sheet = |grid| self.sheet(ctx, descriptor, image, grid, colours);
        side.sheets = grids.map(sheet).collect::<Result<_>>()?;
        Ok(side)
    }

    fn sheet(
        &self,
        ctx: &Context,
        descriptor: &dyn Descriptor,
        image: &Image,
        grid: Grid,
        colours: Option<Colours>,
    ) -> Result<Sheet> {
        let Encoder { level, projection, code, .. } = &*self.encoder;
        let kept = if code.needs_points() { code.dimension() } else { 0 };
        let centres = (0..grid.lines).flat_map(|line| grid.positions(image, line));
        let mut sheet = Sheet {
            grid,
            turns: Vec::with_capacity(grid.count()),
            textured: Vec::with_capacity(grid.count()),
            ballots: Ballots::default(),
            points: Vec::with_capacity(grid.count() * kept),
            colours: colours.map_or(Vec::new(), |all| centres.map(|at| all.at(at)).collect()),
        };
        let mut scratch = (projection::Scratch::default(), code::Scratch::default());
        let mut looks = Vec::new();
        descriptor.describe_turned(
            *level,
            image,
            &grid,
            &mut |positions, descriptors, turns| {
                sheet.turns.extend_from_slice(turns);
                let rows = descriptors.chunks_exact(projection.input());
                sheet.textured.extend(rows.map(|values| values.iter().any(|&value| value != 0.0)));
                let points = projection.apply(*level, positions, descriptors, &mut scratch.0);
                sheet.points.extend_from_slice(&points[..positions.len() * kept]);
                let (code, points) = match &self.placement {
                    None => (&**code, points),
                    Some(placement) => {
                        looks.clear();
                        for point in points.chunks_exact(kept) {
                            looks.extend_from_slice(&point[..projection.projected()]);
                        }
                        (&placement.looks, &looks[..])
                    }
                };
                code.assign(*level, points, self.least_share, &mut scratch.1, &mut sheet.ballots);
                ctx.check()
            },
        )?;
        Ok(sheet)
    }

    /// Calls `each` for the patches in `window`, which is (x0, y0, x1, y1) in [0, 1]. With
    /// `mirrored`, those are the patches of the window's mirror image.
    #[inline(always)]
    pub(super) fn visit(
        &self,
        window: [f32; 4],
        mirrored: bool,
        mut each: impl FnMut(Patch),
    ) -> Result<()> {
        let Encoder { projection, cells, .. } = &*self.encoder;
        let [x0, y0, x1, y1] = window;
        let [x0, x1] = if mirrored { [1.0 - x1, 1.0 - x0] } else { [x0, x1] };
        let [width, height] = self.size.map(|pixels| pixels as f32);
        let side = &self.sides[usize::from(mirrored)];
        let rim = side.colours()?.map(|colours| colours.rim([x0, y0, x1, y1]));
        let mut placed = Placed::default();
        let mut line_spots = Vec::new();
        for sheet in &side.sheets {
            let grid = &sheet.grid;
            let length = sheet.points.len() / grid.count();
            let (left, across) = spots(cells, grid, grid.columns, x0 * width, x1 * width);
            let (top, down) = spots(cells, grid, grid.lines, y0 * height, y1 * height);
            for (line, down) in (top..).zip(&down).filter(|_| !across.is_empty()) {
                let first = line * grid.columns + left;
                line_spots.clear();
                line_spots.extend(across.iter().zip(&sheet.turns[first..]).map(
                    |(across, turn)| {
                        let x = &across[usize::from(turn.flip_x)];
                        let y = &down[usize::from(turn.flip_y)];
                        let (x, y) = if turn.transpose { (y, x) } else { (x, y) };
                        ([x.coordinate, y.coordinate], cells.at([x.ranks[0], y.ranks[1]]))
                    },
                ));
                let mut points = &sheet.points[first * length..][..across.len() * length];
                let mut ballots = (&sheet.ballots, first);
                if let Some(placement) = &self.placement {
                    let positions = line_spots.iter().map(|spot| spot.0);
                    placement.place(projection, points, ballots, positions, &mut placed);
                    (points, ballots) = (&placed.points, (&placed.ballots, 0));
                }
                for (i, &(_, cell)) in line_spots.iter().enumerate() {
                    each(Patch {
                        cell,
                        weight: rim
                            .as_ref()
                            .map_or(1.0, |rim| rim.weight(sheet.colours[first + i])),
                        point: &points[i * length..][..length],
                        votes: ballots.0.of(ballots.1 + i),
                        textured: sheet.textured[first + i],
                        grid,
                        place: [left + i, line],
                    });
                }
            }
        }
        Ok(())
    }
}

impl Side {
    fn colours(&self) -> Result<Option<Colours<'_>>> {
        let Some((planes, width)) = &self.colours else { return Ok(None) };
        Colours::new(&Image::new(planes, *width, planes.len() / (3 * width))?).map(Some)
    }
}
