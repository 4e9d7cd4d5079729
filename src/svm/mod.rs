//! One descent, two stores, one predictor.

mod descent;
mod dual;
mod gram_store;
mod predict;
mod problem;
mod stream_store;
mod weights;

pub use descent::{Store, descend, descent_bytes};
pub use gram_store::GramStore;
pub use predict::scores;
pub use problem::{Loss, Outcome, Problem, Settings, Solution};
pub use stream_store::StreamStore;
pub use weights::weighted_sums;
