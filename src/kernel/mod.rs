//! Additive kernels, their expansions, Gram matrices and affinities.

mod additive;
mod block;
mod chunking;
mod gram;
mod intersection;
mod mapped;
mod paired;
mod panel;
mod plan;
mod preparation;
mod reader;
mod relationship;
mod rounded;
mod single;
mod sums;
mod table;
mod value_maps;

pub use additive::Kernel;
pub use gram::{exact_gram, expanded_gram};
pub use intersection::{PairWeights, intersection_affinity, intersection_bytes};
pub use mapped::{feature_map, region_energies, squared_lengths};
pub use paired::region_kernels;
pub use plan::Precision;
pub use preparation::Preparation;
pub(crate) use reader::Reader;
pub use relationship::Relationship;
pub use single::single_gram;
pub use sums::group_sums;
pub use table::Table;
pub use value_maps::{Function, ValueMap};
