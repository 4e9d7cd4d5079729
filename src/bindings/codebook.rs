//! Learning codebooks, and coding with them. Learners improve their starting point in place.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use super::arrays::{Input, Output, read, row_len, write};
use super::job::Job;
use crate::codebook::{self, Lasso, MixtureParameters, Neighbour, Words};

/// Returns each point's word, and the mean squared distance.
#[pyfunction]
pub fn kmeans<'py>(
    py: Python<'py>,
    job: &Job,
    points: Input<f32>,
    mut words: Output<f32>,
    max_iter: usize,
    tol: f64,
) -> PyResult<(Bound<'py, PyArray1<u32>>, f64)> {
    let (dimension, points, words) = (row_len(&points), read(&points)?, write(&mut words)?);
    let clustering =
        job.run(py, |ctx| codebook::kmeans(ctx, points, dimension, words, (max_iter, tol)))?;
    Ok((clustering.labels.into_pyarray(py), clustering.mean_squared_distance))
}

fn neighbours(
    py: Python,
    job: &Job,
    (points, words): (Input<f32>, Input<f32>),
    k: usize,
) -> PyResult<impl Iterator<Item = Neighbour> + use<>> {
    let (dimension, points, words) = (row_len(&words), read(&points)?, read(&words)?);
    job.run(py, |ctx| {
        let words = Words::new(ctx.level(), words, dimension)?;
        words.check_neighbours(k)?;
        let mut nearest = vec![Neighbour::default(); points.len() / dimension * k];
        words.nearest(ctx, points, k, &mut nearest)?;
        Ok(nearest.into_iter())
    })
}

/// Returns the `k` nearest words of each point in turn.
#[pyfunction]
pub fn nearest_words<'py>(
    py: Python<'py>,
    job: &Job,
    points: Input<f32>,
    words: Input<f32>,
    k: usize,
) -> PyResult<Bound<'py, PyArray1<u32>>> {
    Ok(PyArray1::from_iter(py, neighbours(py, job, (points, words), k)?.map(|n| n.word)))
}

/// Returns each point's squared distance from the nearest word.
#[pyfunction]
pub fn nearest_distances<'py>(
    py: Python<'py>,
    job: &Job,
    points: Input<f32>,
    words: Input<f32>,
) -> PyResult<Bound<'py, PyArray1<f32>>> {
    let nearest = neighbours(py, job, (points, words), 1)?;
    Ok(PyArray1::from_iter(py, nearest.map(|n| n.squared_distance)))
}

/// Python's `Mixture`.
#[derive(FromPyObject)]
pub struct Mixture<'py> {
    weights: Output<'py, f32>,
    means: Output<'py, f32>,
    variances: Output<'py, f32>,
}

/// Returns the mean log likelihood.
#[pyfunction]
pub fn fit_mixture(
    py: Python,
    job: &Job,
    points: Input<f32>,
    mut mixture: Mixture,
    floors: Input<f32>,
    max_iter: usize,
    tol: f64,
) -> PyResult<f64> {
    let (points, floors) = (read(&points)?, read(&floors)?);
    let (weights, means, variances) =
        (write(&mut mixture.weights)?, write(&mut mixture.means)?, write(&mut mixture.variances)?);
    let mut parameters = MixtureParameters {
        weights: weights.to_vec(),
        means: means.to_vec(),
        variances: variances.to_vec(),
    };
    let likelihood = job.run(py, |ctx| {
        codebook::fit_mixture(ctx, points, &mut parameters, floors, (max_iter, tol))
    })?;
    weights.copy_from_slice(&parameters.weights);
    means.copy_from_slice(&parameters.means);
    variances.copy_from_slice(&parameters.variances);
    Ok(likelihood)
}

#[pyfunction]
pub fn learn_dictionary(
    py: Python,
    job: &Job,
    points: Input<f32>,
    mut atoms: Output<f32>,
    alpha: f32,
    steps: usize,
    batch_size: usize,
) -> PyResult<()> {
    let (dimension, points, atoms) = (row_len(&points), read(&points)?, write(&mut atoms)?);
    let bytes = codebook::dictionary_bytes(atoms.len() / dimension.max(1));
    job.reserve(py, bytes, "Learning the dictionary", "Use fewer words.")?;
    job.run(py, |ctx| {
        codebook::learn_dictionary(ctx, points, dimension, atoms, alpha, (steps, batch_size))
    })
}

#[pyfunction]
pub fn lasso_codes(
    py: Python,
    job: &Job,
    points: Input<f32>,
    atoms: Input<f32>,
    alpha: f32,
    mut out: Output<f32>,
) -> PyResult<()> {
    let (dimension, points, atoms, out) =
        (row_len(&atoms), read(&points)?, read(&atoms)?, write(&mut out)?);
    job.run(py, |ctx| Lasso::new(ctx, atoms, dimension, alpha)?.codes(ctx, points, out))
}
