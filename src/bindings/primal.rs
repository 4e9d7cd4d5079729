//! The primal solver's margins and passes.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use super::arrays::{Features, Input, Output, read, write};
use super::job::Job;
use super::kernel::Map;
use crate::svm::{self, Choice, DIRECTIONS, Pass, TERMS};

type Array<'py, T> = Bound<'py, PyArray1<T>>;

/// Python's `Pairs`.
#[derive(FromPyObject)]
pub struct Pairs<'py> {
    starts: Input<'py, i64>,
    problems: Input<'py, u32>,
    count: usize,
}

impl Pairs<'_> {
    fn view(&self) -> PyResult<svm::Pairs<'_>> {
        Ok(svm::Pairs::new(read(&self.starts)?, read(&self.problems)?, self.count)?)
    }
}

/// Python's `Margins`.
#[derive(FromPyObject)]
pub struct Margins<'py> {
    pairs: Pairs<'py>,
    costs: Input<'py, f32>,
    scores: Input<'py, f32>,
}

impl Margins<'_> {
    fn view(&self) -> PyResult<svm::Margins<'_>> {
        Ok(svm::Margins::new(self.pairs.view()?, read(&self.costs)?, read(&self.scores)?)?)
    }
}

/// [`svm::Chosen`].
#[derive(IntoPyObject)]
pub struct Chosen<'py> {
    counts: Array<'py, u32>,
    problems: Array<'py, u32>,
    costs: Array<'py, f32>,
    scores: Array<'py, f32>,
}

#[pyfunction]
pub fn choose_pairs<'py>(
    py: Python<'py>,
    job: &Job,
    scores: Input<f32>,
    positive: Input<bool>,
    costs: Input<f64>,
    limits: Vec<[f32; 2]>,
    thinning: Vec<u32>,
) -> PyResult<Chosen<'py>> {
    let (scores, positive, costs) = (read(&scores)?, read(&positive)?, read(&costs)?);
    let choice = |(limits, thinning)| Choice { limits, thinning };
    let choices: Vec<_> = limits.into_iter().zip(thinning).map(choice).collect();
    let chosen = job.run(py, |ctx| svm::choose_pairs(ctx, scores, positive, costs, &choices))?;
    Ok(Chosen {
        counts: chosen.counts.into_pyarray(py),
        problems: chosen.problems.into_pyarray(py),
        costs: chosen.costs.into_pyarray(py),
        scores: chosen.scores.into_pyarray(py),
    })
}

#[pyfunction]
pub fn margin_duals(
    py: Python,
    job: &Job,
    margins: Margins,
    mut out: Output<f32>,
) -> PyResult<Vec<[f64; 2]>> {
    let (margins, out) = (margins.view()?, write(&mut out)?);
    job.run(py, |ctx| margins.duals(ctx, out))
}

#[pyfunction]
pub fn margin_expansion<'py>(
    py: Python<'py>,
    job: &Job,
    margins: Margins,
    changes: (Input<f32>, Input<f32>),
    lengths: Input<f64>,
) -> PyResult<Array<'py, f64>> {
    let (margins, changes) = (margins.view()?, [read(&changes.0)?, read(&changes.1)?]);
    let lengths = read(&lengths)?.as_chunks::<DIRECTIONS>().0;
    let terms: Vec<[f64; TERMS]> = job.run(py, |ctx| margins.expansion(ctx, changes, lengths))?;
    Ok(terms.into_flattened().into_pyarray(py))
}

#[pyfunction]
pub fn margin_changes(
    py: Python,
    job: &Job,
    margins: Margins,
    changes: (Input<f32>, Input<f32>),
    lengths: Input<f64>,
    mut out: Output<f32>,
) -> PyResult<()> {
    let (margins, changes) = (margins.view()?, [read(&changes.0)?, read(&changes.1)?]);
    let (lengths, out) = (read(&lengths)?.as_chunks::<DIRECTIONS>().0, write(&mut out)?);
    job.run(py, |ctx| margins.combine(ctx, changes, lengths, out))
}

#[pyfunction]
pub fn dense_products(
    py: Python,
    job: &Job,
    x: Features,
    map: &Map,
    vectors: Input<f32>,
    mut out: Output<f32>,
) -> PyResult<()> {
    let (x, vectors, out) = (x.view()?, read(&vectors)?, write(&mut out)?);
    job.run(py, |ctx| svm::dense_products(ctx, &x, &map.0, vectors, out))
}

#[pyfunction]
pub fn pair_products(
    py: Python,
    job: &Job,
    x: Features,
    map: &Map,
    pairs: Pairs,
    vectors: Input<f32>,
    mut out: Output<f32>,
) -> PyResult<()> {
    let (x, pairs, vectors, out) = (x.view()?, pairs.view()?, read(&vectors)?, write(&mut out)?);
    job.run(py, |ctx| Pass::new(ctx, &x, &map.0, pairs)?.products(ctx, vectors, out))
}

#[pyfunction]
pub fn pair_sums(
    py: Python,
    job: &Job,
    x: Features,
    map: &Map,
    pairs: Pairs,
    factors: Input<f32>,
    mut out: Output<f32>,
) -> PyResult<()> {
    let (x, pairs, factors, out) = (x.view()?, pairs.view()?, read(&factors)?, write(&mut out)?);
    let pass = job.run(py, |ctx| Pass::new(ctx, &x, &map.0, pairs))?;
    job.reserve(py, pass.sums_bytes(), "The solver", "Use fewer words or classes.")?;
    job.run(py, |ctx| pass.sums(ctx, factors, out))
}
