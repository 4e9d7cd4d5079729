//! The descent and the predictor.

use numpy::{IntoPyArray, PyArray1, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::arrays::{Input, Output, Regions, read, relationships, row_len, write};
use super::job::Job;
use super::kernel::Map;
use crate::error::{check_length, count_rows};
use crate::runtime::default_level;
use crate::svm::{self, GramStore, Loss, Outcome, Problem, Settings, Store, StreamStore};

/// Python's `Problems`. Arrays have a row for each problem, or one row for all.
#[derive(FromPyObject)]
pub struct Problems<'py> {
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
}

/// For each problem: passes, relative gap, converged, diverged, the probes' scores.
type Reports = Vec<(usize, f64, bool, bool, Vec<f64>)>;

fn row<'a>(array: &'a Input<f64>, problem: usize, len: usize) -> PyResult<&'a [f64]> {
    let rows = count_rows("a problem's data", array.len(), len)?;
    Ok(read(array)?.chunks_exact(len).nth(problem % rows.max(1)).unwrap_or(&[]))
}

impl Problems<'_> {
    fn solve(
        &self,
        py: Python,
        job: &Job,
        store: &impl Store,
        out: &mut [f64],
    ) -> PyResult<Reports> {
        let n = store.images();
        count_rows("the labels", self.positive.len(), n)?;
        check_length("the output", out.len(), self.positive.len())?;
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
        let reports = solutions.into_iter().zip(out.chunks_exact_mut(n)).map(|(s, out)| {
            out.copy_from_slice(&s.coefficients);
            (
                s.passes,
                s.relative_gap,
                s.outcome == Outcome::Converged,
                s.outcome == Outcome::Diverged,
                s.scores,
            )
        });
        Ok(reports.collect())
    }
}

#[pyfunction]
pub fn descend_gram(
    py: Python,
    job: &Job,
    gram: Input<f32>,
    problems: Problems,
    mut out: Output<f64>,
) -> PyResult<Reports> {
    problems.solve(py, job, &GramStore::new(read(&gram)?, row_len(&gram))?, write(&mut out)?)
}

/// The arguments of [`StreamStore::new`]: X, its non-zeros, u, v and R.
#[derive(FromPyObject)]
pub struct Stream<'py>(Regions<'py>, usize, Bound<'py, Map>, Bound<'py, Map>, Input<'py, f64>);

impl Stream<'_> {
    fn store(&self) -> PyResult<StreamStore<'_>> {
        let Self(x, nonzeros, u, v, r) = self;
        Ok(StreamStore::new(
            default_level()?,
            (x.view()?, *nonzeros),
            (&u.get().0, &v.get().0),
            &relationships(r)?,
        )?)
    }
}

#[pyfunction]
pub fn descend_stream(
    py: Python,
    job: &Job,
    stream: Stream,
    problems: Problems,
    mut out: Output<f64>,
) -> PyResult<Reports> {
    problems.solve(py, job, &stream.store()?, write(&mut out)?)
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
    x: Regions,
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
    x: Regions,
    v: &Map,
    coefficients: Input<f32>,
    mut out: Output<f32>,
) -> PyResult<()> {
    let (x, coefficients, out) = (x.view()?, read(&coefficients)?, write(&mut out)?);
    job.run(py, |ctx| svm::weighted_sums(ctx, &x, &v.0, coefficients, out))
}
