//! One binary SVM.
//!
//! The dual is Eq. 10 of the HSM paper, with the squared hinge as in Hsieh et al. (ICML 2008):
//!
//! ```text
//! maximise  sum_i a_i - (1/2) sum_ij a_i a_j y_i y_j K_ij - (1/2) sum_i D_i a_i^2
//!     over  0 <= a_i <= U_i
//!     hinge: U_i = C_i, D_i = 0          squared hinge: U_i = infinity, D_i = 1 / (2 C_i)
//! ```
//!
//! `K_ij = stored_ij - left_i - right_j + constant`: centring and the intercept are a low-rank
//! correction of what the store holds, so sparsity survives. The duality gap is a sum of
//! non-negative terms, one an image, each known from the image's margin.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    Hinge,
    SquaredHinge,
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub loss: Loss,
    /// Stop at this duality gap, relative to the primal objective.
    pub tolerance: f64,
    pub max_passes: usize,
    /// Seeds the order of visits, which is the same for every problem.
    pub seed: u64,
}

/// The data of one binary SVM. Each slice has a value for each image.
#[derive(Clone, Copy, Debug)]
pub struct Problem<'a> {
    pub positive: &'a [bool],
    /// C_i; zero leaves the image out.
    pub costs: &'a [f64],
    /// K_ii as the store holds it.
    pub diagonal: &'a [f64],
    pub left: &'a [f64],
    pub right: &'a [f64],
    pub constant: f64,
    /// The `a_i y_i` to start from.
    pub start: Option<&'a [f64]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Converged,
    OutOfPasses,
    /// Possible only if K is not symmetric and positive semidefinite.
    Diverged,
}

#[derive(Clone, Debug)]
pub struct Solution {
    /// `a_i y_i`.
    pub coefficients: Vec<f64>,
    /// The solver's own score of each image that was asked for, with or without a cost.
    pub scores: Vec<f64>,
    pub passes: usize,
    pub relative_gap: f64,
    pub outcome: Outcome,
}
