//! The core of hsm_rs: every loop over pixels, descriptors, features and pairs of images.
//!
//! The hyper-spatial matching kernel of two images with N regions each is
//! `K(x, y) = sum_pq R_pq k(x^p, y^q)`, where k is additive. R = I is spatial pyramid matching.
//!
//! ```
//! use hsm_rs::kernel::{Kernel, Relationship, exact_gram};
//! use hsm_rs::{Context, matrix::Features};
//!
//! // One image of two regions, with one value in each.
//! let x = Features::dense(&[1.0f64, -2.0][..], 1, 2, 1)?;
//! let r = Relationship::new(&[1.0, 2.0, 2.0, 1.0], 2)?;
//! let mut gram = [0.0f64];
//! exact_gram(&Context::new(2)?, Kernel::Linear, &r, &x, None, &mut gram)?;
//! assert_eq!(gram, [-3.0]);
//! # Ok::<(), hsm_rs::Error>(())
//! ```

mod error;
#[macro_use]
pub mod runtime;

pub mod libsvm;
pub mod linalg;
pub mod matrix;

pub mod kernel;

pub mod codebook;
pub mod descriptor;

pub mod encoding;
pub mod search;
pub mod svm;

#[cfg(feature = "python")]
mod bindings;

pub use error::{Error, Result};
pub use runtime::Context;
