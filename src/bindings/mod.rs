//! The Python module `hsm_rs._core`: borrow arrays, release the interpreter, call the core.
//!
//! Python validates, and allocates every large output, so that too large a one is a MemoryError.

mod arrays;
mod codebook;
mod encoding;
mod job;
mod kernel;
mod libsvm;
mod primal;
mod search;
mod svm;

use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::Error;

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Cancelled => PyKeyboardInterrupt::new_err(()),
            Error::Threads(_) => PyRuntimeError::new_err(error.to_string()),
            _ => PyValueError::new_err(error.to_string()),
        }
    }
}

#[pymodule]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        codebook::{
            fit_mixture, kmeans, lasso_codes, learn_dictionary, nearest_distances, nearest_words,
        },
        encoding::{
            Code, Descriptor, Encoder, Normalisation, Patches, Projection, opponent_planes,
        },
        job::Job,
        kernel::{
            Map, Summary, exact_gram, expanded_gram, feature_map, group_sums,
            intersection_affinity, region_energies, region_kernels, squared_lengths, summarise,
            value_histogram,
        },
        libsvm::LibsvmPlan,
        primal::{
            choose_pairs, dense_products, margin_changes, margin_duals, margin_expansion,
            pair_products, pair_sums,
        },
        search::{most_similar, single_gram},
        svm::{Report, descend_gram, descend_stream, scores, stream_diagonal, weighted_sums},
    };
    use crate::runtime;

    #[pymodule_export]
    #[expect(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const MAX_REGIONS: usize = crate::matrix::MAX_REGIONS;

    #[pymodule_export]
    const SEGMENT: usize = crate::matrix::SEGMENT;

    /// The instruction set in use.
    #[pyfunction]
    fn simd_level() -> PyResult<&'static str> {
        Ok(runtime::level_name(runtime::default_level()?))
    }

    /// The instruction sets that this processor runs, best first.
    #[pyfunction]
    fn simd_levels() -> Vec<&'static str> {
        runtime::available_levels().into_iter().map(runtime::level_name).collect()
    }
}
