//! Additive kernels, their expansions, Gram matrices and affinities.

mod additive;
mod block;
mod expansion;
mod gram;
mod intersection;
mod paired;
mod panel;
mod plan;
mod reader;
mod relationship;
mod rounded;
mod sums;

pub use additive::Kernel;
pub use expansion::{Expansion, Table, ValueMap, feature_map};
pub use gram::{exact_gram, expanded_gram};
pub use intersection::{PairWeights, intersection_affinity};
pub use paired::region_kernels;
pub(crate) use reader::Reader;
pub use relationship::Relationship;
pub use sums::group_sums;
