//! Borrowed region features, dense or sparse, and passes over their values.

mod features;
mod origin;
mod summary;

pub use features::{Entries, Features, MAX_REGIONS, Values};
pub use origin::Origin;
pub(crate) use summary::density;
pub use summary::{Summary, summarise, value_histogram};
