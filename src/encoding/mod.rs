//! From descriptors to region features: project, code, pool per cell, combine, normalise.

mod cells;
mod code;
mod encoder;
mod evidence;
mod foreground;
mod normalise;
mod patches;
mod placement;
mod pools;
mod projection;
mod windows;

pub use cells::{Cells, Pooling};
pub use code::Code;
pub use encoder::Encoder;
pub use normalise::{Norm, Normalisation};
pub use patches::Patches;
pub use projection::Projection;
pub use windows::Destination;
