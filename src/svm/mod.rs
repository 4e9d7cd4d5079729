//! One descent, two stores, one predictor.

mod descent;
mod dual;
mod gram_store;
mod predict;
mod problem;
mod stream_store;

pub use descent::{Store, descend};
pub use gram_store::GramStore;
pub use predict::{scores, weighted_sums};
pub use problem::{Loss, Outcome, Problem, Settings, Solution};
pub use stream_store::StreamStore;
