//! Additive kernels, their expansions, Gram matrices and affinities.

mod additive;
mod block;
mod chunking;
mod expansion;
mod gram;
mod intersection;
mod mapped;
mod paired;
mod panel;
mod plan;
mod reader;
mod relationship;
mod rounded;
mod sums;
mod table;

pub use additive::Kernel;
pub use expansion::{Expansion, Function, ValueMap};
pub use gram::{exact_gram, expanded_gram};
pub use intersection::{PairWeights, intersection_affinity, intersection_bytes};
pub use mapped::{feature_map, squared_lengths};
pub use paired::region_kernels;
pub use plan::Precision;
pub(crate) use reader::Reader;
pub use relationship::Relationship;
pub use sums::group_sums;
pub use table::Table;
