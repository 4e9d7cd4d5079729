//! Thread pool, SIMD dispatch, progress and cancellation.

#[macro_use]
mod simd;
mod aligned;
mod context;
mod real;

pub use aligned::Aligned;
pub use context::Context;
pub use fearless_simd::Level;
pub use real::{Real, Vector};
pub(crate) use real::{exp, exp_m1};
pub use simd::{available_levels, default_level, level_name};
