//! Descriptors that do not change when an image is flipped or turned.
//!
//! Flipping or transposing a patch only permutes its descriptor, so no patch is described twice.
//! Each has a direction, such as its mean gradient, and is turned until that lies in a standard
//! sector; its position in the image is turned with it. A turned image then gives the same set of
//! (position, descriptor) pairs, which is coded once. It is as if the codebook held each word in
//! every turn, and the features of all turned images were added up.

use fearless_simd::{Simd, dispatch};

use super::{Descriptor, Grid, Image, LineSink, TurnedSink};
use crate::Result;
use crate::linalg::dot;
use crate::runtime::Level;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symmetry {
    /// Left and right are alike.
    Mirror,
    /// So are all flips and quarter turns.
    Any,
}

/// One of the square's eight symmetries: the flips, and then the transposition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Turn {
    pub flip_x: bool,
    pub flip_y: bool,
    pub transpose: bool,
}

impl Turn {
    fn numbered(number: usize) -> Self {
        Self { flip_x: number & 1 != 0, flip_y: number & 2 != 0, transpose: number & 4 != 0 }
    }

    fn number(self) -> usize {
        usize::from(self.flip_x) + 2 * usize::from(self.flip_y) + 4 * usize::from(self.transpose)
    }

    /// The turn that brings `[x, y]` to x >= 0, or to x >= y >= 0.
    fn standardising(symmetry: Symmetry, [x, y]: [f32; 2]) -> Self {
        let any = symmetry == Symmetry::Any;
        Self { flip_x: x < 0.0, flip_y: any && y < 0.0, transpose: any && x.abs() < y.abs() }
    }

    /// Moves a point whose coordinates run from zero to `last`.
    pub fn point<T: Copy + std::ops::Sub<Output = T>>(self, [x, y]: [T; 2], last: T) -> [T; 2] {
        let x = if self.flip_x { last - x } else { x };
        let y = if self.flip_y { last - y } else { y };
        if self.transpose { [y, x] } else { [x, y] }
    }

    /// Moves an angle in eighths of a turn, from the x axis towards the y axis.
    pub fn octant(self, angle: usize) -> usize {
        let reflect = |angle: usize, on: bool, twice_axis: usize| {
            if on { (twice_axis + 8 - angle) % 8 } else { angle }
        };
        reflect(reflect(reflect(angle, self.flip_x, 4), self.flip_y, 0), self.transpose, 2)
    }
}

/// A descriptor whose values only change places when its patch is turned.
pub trait Turnable: Descriptor {
    /// Where value number `index` goes.
    fn turned(&self, index: usize, turn: Turn) -> usize;

    /// What a unit of value number `index` adds to the patch's direction (x, y).
    fn direction(&self, index: usize) -> [f32; 2];
}

/// A descriptor with each patch in its standard turn.
#[derive(Clone, Debug)]
pub struct Symmetric<D> {
    inner: D,
    symmetry: Symmetry,
}

/// How to turn descriptors of one length.
struct Tables {
    symmetry: Symmetry,
    directions: [Vec<f32>; 2],
    /// For each turn, where each value goes.
    places: [Vec<u32>; 8],
}

impl Tables {
    #[inline(always)]
    fn standardise<S: Simd>(
        &self,
        simd: S,
        (positions, turns): (&mut [[f32; 2]], &mut [Turn]),
        descriptors: &[f32],
        out: &mut [f32],
    ) {
        let [across, down] = &self.directions;
        let rows = descriptors.chunks_exact(across.len()).zip(out.chunks_exact_mut(across.len()));
        for ((values, out), (position, turn)) in rows.zip(positions.iter_mut().zip(turns)) {
            let direction = [dot(simd, values, across), dot(simd, values, down)];
            *turn = Turn::standardising(self.symmetry, direction);
            *position = turn.point(*position, 1.0);
            for (&value, &place) in values.iter().zip(&self.places[turn.number()]) {
                out[place as usize] = value;
            }
        }
    }
}

impl<D: Turnable> Symmetric<D> {
    pub fn new(inner: D, symmetry: Symmetry) -> Self {
        Self { inner, symmetry }
    }

    fn tables(&self, dimension: usize) -> Tables {
        let direction = |axis: usize| (0..dimension).map(move |i| self.inner.direction(i)[axis]);
        let places = |turn: Turn| (0..dimension).map(move |i| self.inner.turned(i, turn) as u32);
        Tables {
            symmetry: self.symmetry,
            directions: std::array::from_fn(|axis| direction(axis).collect()),
            places: std::array::from_fn(|number| places(Turn::numbered(number)).collect()),
        }
    }
}

impl<D: Turnable> Descriptor for Symmetric<D> {
    fn dimension(&self, channels: usize) -> usize {
        self.inner.dimension(channels)
    }

    fn minimum_side(&self) -> usize {
        self.inner.minimum_side()
    }

    fn fitting_grids(&self, image: &Image) -> Vec<Grid> {
        self.inner.fitting_grids(image)
    }

    fn describe(
        &self,
        level: Level,
        image: &Image,
        grid: &Grid,
        sink: &mut LineSink,
    ) -> Result<()> {
        self.describe_turned(level, image, grid, &mut |positions, values, _| {
            sink(positions, values)
        })
    }

    fn describe_turned(
        &self,
        level: Level,
        image: &Image,
        grid: &Grid,
        sink: &mut TurnedSink,
    ) -> Result<()> {
        let dimension = self.dimension(image.channels());
        let tables = self.tables(dimension);
        let mut moved = Vec::new();
        let mut turns = vec![Turn::default(); grid.columns];
        let mut turned = vec![0.0; grid.columns * dimension];
        self.inner.describe(level, image, grid, &mut |positions, descriptors| {
            positions.clone_into(&mut moved);
            let places = (&mut moved[..], &mut turns[..]);
            dispatch!(level, simd => tables.standardise(simd, places, descriptors, &mut turned));
            sink(&moved, &turned, &turns)
        })
    }
}
