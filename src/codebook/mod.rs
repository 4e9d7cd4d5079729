//! Codebooks and how they are learned: k-means, Gaussian mixtures and lasso dictionaries.

mod dictionary;
mod kmeans;
mod lasso;
mod mixture;
mod nearest;
mod shortlist;

pub use dictionary::{dictionary_bytes, learn_dictionary};
pub use kmeans::{Clustering, kmeans};
pub use lasso::Lasso;
pub use mixture::{Mixture, MixtureParameters, fit_mixture};
pub use nearest::{MAX_NEIGHBOURS, Neighbour, Words};

pub(crate) use {
    lasso::Scratch as LassoScratch, mixture::NEGLIGIBLE, mixture::Scratch as MixtureScratch,
    nearest::Scratch as WordsScratch,
};
