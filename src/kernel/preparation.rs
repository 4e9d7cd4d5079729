//! The step that exact and expanded kernels share: preparing each value before any are compared.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::matrix::{Features, Origin};

/// Work on one value that is done once, so that its many comparisons with others are cheap.
///
/// It turns the value into a fixed number of components. A [`ValueMap`](super::ValueMap) gives
/// those of an expansion, which are then multiplied. A [`Kernel`](super::Kernel) gives one, such as
/// a root or a logarithm, from which its exact formula goes on.
pub trait Preparation<T>: Sync {
    /// How many numbers each value becomes.
    fn components(&self) -> usize;

    /// Writes the components of each value in turn.
    fn apply<S: Simd>(&self, simd: S, values: &[T], out: &mut [T]);

    /// The point from which features are read, if any.
    fn origin(&self) -> Option<&Origin> {
        None
    }

    /// What is then left to subtract from the components of `words`, by (word, region, component).
    fn at_origin(&self, _x: &Features, _words: &Range<usize>) -> Vec<T> {
        Vec::new()
    }
}
