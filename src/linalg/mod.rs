//! Dense products and vector operations.

mod integers;
mod lanes;
mod product;
mod quantised;
mod triangle;
mod vector;

pub(crate) use integers::{ROUNDING_SHIFT, pack_pair, rounded_bits};
pub(crate) use product::{Arithmetic, panel_product};
pub use product::{Packed, panel_width};
pub(crate) use quantised::{Estimate, Quantised, Scale, Scratch as QuantisedScratch};
pub(crate) use triangle::mirror;
pub(crate) use vector::{
    add_scaled, centre_rows, dot, largest_size, load, long_dot, mask_at_least, squared_distance,
    subtract,
};
