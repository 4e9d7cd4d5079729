//! Dense products and vector operations.

mod product;
mod quantised;
mod vector;

pub(crate) use product::{Accumulate, Arithmetic, panel_product};
pub use product::{Packed, panel_width};
pub(crate) use quantised::{Estimate, Quantised, Scratch as QuantisedScratch};
pub(crate) use vector::{add_scaled, centre_rows, dot, load, squared_distance, subtract};
