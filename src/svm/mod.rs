//! A dual descent on two stores, the primal solver's passes, and one predictor.

mod dense;
mod descent;
mod dual;
mod gram_store;
mod pairs;
mod passes;
mod predict;
mod problem;
mod stream_store;
mod weights;

pub use dense::dense_products;
pub use descent::{Store, descend, descent_bytes};
pub use gram_store::GramStore;
pub use pairs::{Choice, Chosen, DIRECTIONS, Margins, Pairs, TERMS, choose_pairs};
pub use passes::Pass;
pub use predict::scores;
pub use problem::{Loss, Outcome, Problem, Settings, Solution};
pub use stream_store::StreamStore;
pub use weights::weighted_sums;
