//! The descent and the predictor.

use numpy::{IntoPyArray, PyArray1, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::arrays::{Features, Input, Output, read, relationships, row_len, write};
use super::job::Job;
use super::kernel::Map;
use crate::error::{check_length, count_rows};
use crate::runtime::default_level;
use crate::svm::{self, GramStore, Loss, Outcome, Problem, Settings, Solution, Store, StreamStore};

/// Python's `Descent`. Arrays have a row for each problem, or one row for all.
#[derive(FromPyObject)]
pub struct Descent<'py> {
    positive: Input<'py, bool>,
    costs: Input<'py, f64>,
    diagonal: Input<'py, f64>,
    left: Input<'py, f64>,
    right: Input<'py, f64>,
    constant: Input<'py, f64>,
    start: Option<Input<'py, f64>>,
    squared: bool,
    tol: f64,
    max_iter: usize,
    seed: u64,
    probes: Input<'py, u32>,
    /// Where the signed dual variables go, and the probes' scores.
    alpha: Output<'py, f64>,
    scores: Output<'py, f64>,
}

/// How one problem's descent ended.
#[pyclass(frozen, get_all, module = "hsm_rs._core")]
pub struct Report {
    passes: usize,
    gap: f64,
    converged: bool,
    diverged: bool,
}

fn row<'a>(array: &'a Input<f64>, problem: usize, len: usize) -> PyResult<&'a [f64]> {
    let rows = count_rows("a problem's data", array.len(), len)?;
    Ok(read(array)?.chunks_exact(len).nth(problem % rows.max(1)).unwrap_or(&[]))
}

impl Descent<'_> {
    fn solve(&mut self, py: Python, job: &Job, store: &impl Store) -> PyResult<Vec<Report>> {
        let n = store.images();
        let count = count_rows("the labels", self.positive.len(), n)?;
        check_length("alpha", self.alpha.len(), self.positive.len())?;
        check_length("the scores", self.scores.len(), count * self.probes.len())?;
        job.reserve(
            py,
            svm::descent_bytes(store, count),
            "The solver",
            "Use fewer words or classes.",
        )?;
        let problem = |(c, positive)| {
            Ok(Problem {
                positive,
                costs: row(&self.costs, c, n)?,
                diagonal: row(&self.diagonal, c, n)?,
                left: row(&self.left, c, n)?,
                right: row(&self.right, c, n)?,
                constant: row(&self.constant, c, 1)?.iter().sum(),
                start: self.start.as_ref().map(|start| row(start, c, n)).transpose()?,
            })
        };
        let problems = read(&self.positive)?
            .chunks_exact(n)
            .enumerate()
            .map(problem)
            .collect::<PyResult<Vec<_>>>()?;
        let loss = if self.squared { Loss::SquaredHinge } else { Loss::Hinge };
        let settings =
            Settings { loss, tolerance: self.tol, max_passes: self.max_iter, seed: self.seed };
        let probes = read(&self.probes)?;
        let solutions = job.run(py, |ctx| svm::descend(ctx, store, &problems, settings, probes))?;
        let alpha = solutions.iter().flat_map(|solution| &solution.coefficients);
        write(&mut self.alpha)?.iter_mut().zip(alpha).for_each(|(out, &value)| *out = value);
        let scores = solutions.iter().flat_map(|solution| &solution.scores);
        write(&mut self.scores)?.iter_mut().zip(scores).for_each(|(out, &value)| *out = value);
        let report = |solution: &Solution| Report {
            passes: solution.passes,
            gap: solution.relative_gap,
            converged: solution.outcome == Outcome::Converged,
            diverged: solution.outcome == Outcome::Diverged,
        };
        Ok(solutions.iter().map(report).collect())
    }
}

#[pyfunction]
pub fn descend_gram(
    py: Python,
    job: &Job,
    gram: Input<f32>,
    mut descent: Descent,
) -> PyResult<Vec<Report>> {
    descent.solve(py, job, &GramStore::new(read(&gram)?, row_len(&gram))?)
}

/// Python's `StreamStore`.
#[derive(FromPyObject)]
pub struct Stream<'py> {
    x: Features<'py>,
    nonzeros: usize,
    core_u: Bound<'py, Map>,
    core_v: Bound<'py, Map>,
    #[pyo3(attribute("R"))]
    r: Input<'py, f64>,
}

impl Stream<'_> {
    fn store(&self) -> PyResult<StreamStore<'_>> {
        let (x, maps) =
            ((self.x.view()?, self.nonzeros), (&self.core_u.get().0, &self.core_v.get().0));
        Ok(StreamStore::new(default_level()?, x, maps, &relationships(&self.r)?)?)
    }
}

#[pyfunction]
pub fn descend_stream(
    py: Python,
    job: &Job,
    stream: Stream,
    mut descent: Descent,
) -> PyResult<Vec<Report>> {
    descent.solve(py, job, &stream.store()?)
}

#[pyfunction]
pub fn stream_diagonal<'py>(
    py: Python<'py>,
    job: &Job,
    stream: Stream,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let store = stream.store()?;
    Ok(job.run(py, |ctx| store.diagonal(ctx))?.into_pyarray(py))
}

#[pyfunction]
pub fn scores(
    py: Python,
    job: &Job,
    x: Features,
    u: &Map,
    weights: Input<f32>,
    mut out: Output<f64>,
) -> PyResult<()> {
    let (x, weights, out) = (x.view()?, read(&weights)?, write(&mut out)?);
    job.run(py, |ctx| svm::scores(ctx, &x, &u.0, weights, out))
}

#[pyfunction]
pub fn weighted_sums(
    py: Python,
    job: &Job,
    x: Features,
    v: &Map,
    coefficients: Input<f64>,
    mut out: Output<f32>,
) -> PyResult<()> {
    let (x, coefficients, out) = (x.view()?, read(&coefficients)?, write(&mut out)?);
    job.run(py, |ctx| svm::weighted_sums(ctx, &x, &v.0, coefficients, out))
}
