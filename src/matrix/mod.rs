//! Borrowed region features, dense or sparse, and passes over their values.

mod entries;
mod features;
mod halves;
mod origin;
mod sorted;
mod summary;
mod values;

pub use entries::Entries;
pub use features::{Features, MAX_REGIONS};
pub use halves::{Halves, SEGMENT};
pub use origin::Origin;
pub(crate) use summary::density;
pub use summary::{Summary, summarise, value_histogram};
pub use values::Values;
