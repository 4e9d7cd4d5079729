//! Local descriptors on regular grids. They are made a line at a time, and used while in cache.

mod color;
mod extract;
mod filter;
mod hog;
mod image;
mod ring;
mod sift;
mod symmetry;

pub use color::ColorStats;
pub use extract::{Descriptor, LineSink, TurnedSink, extract};
pub use hog::Hog;
pub use image::{Grid, Image, opponent_planes};
pub use sift::DenseSift;
pub use symmetry::{Symmetric, Symmetry, Turn, Turnable};
