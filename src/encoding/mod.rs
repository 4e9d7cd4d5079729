//! From descriptors to region features: project, code, pool per cell, combine, normalise.

mod cells;
mod code;
mod encoder;
mod foreground;
mod normalise;
mod projection;

pub use cells::{Cells, Pooling};
pub use code::Code;
pub use encoder::Encoder;
pub use normalise::{Norm, Normalisation};
pub use projection::Projection;
