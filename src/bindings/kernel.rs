//! Kernels, expansions and affinities.

use numpy::{IntoPyArray, PyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{
    Features, FloatOutput, Input, Output, read, relationships, row_len, with_output, write,
};
use super::job::Job;
use crate::kernel::{self, Function, Kernel, PairWeights, Precision, Table, ValueMap};
use crate::matrix;

/// Every kernel but the linear one is a power mean, so Python names a kernel by its p or by None.
pub fn kernel_of(p: Option<f64>) -> PyResult<Kernel> {
    Ok(p.map_or(Ok(Kernel::Linear), Kernel::power_mean)?)
}

/// One side of an expansion.
#[pyclass(frozen, module = "hsm_rs._core")]
pub struct Map(pub ValueMap);

#[pymethods]
impl Map {
    #[new]
    fn new(
        kind: &str,
        table: Option<Input<f32>>,
        scale: f64,
        lowest: i32,
        bits: u32,
        origin: Option<Input<f64>>,
    ) -> PyResult<Self> {
        let function = match (kind, table) {
            ("identity", _) => Function::Identity,
            ("sqrt", _) => Function::SquareRoot,
            ("table", Some(table)) => {
                Function::Table(Table::new(read(&table)?, row_len(&table), scale, lowest, bits)?)
            }
            _ => return Err(PyValueError::new_err(format!("unknown value map {kind:?}"))),
        };
        Ok(Self(match origin {
            Some(origin) => ValueMap::relative_to(function, read(&origin)?),
            None => function.into(),
        }))
    }
}

/// [`matrix::Summary`].
#[pyclass(frozen, get_all, module = "hsm_rs._core")]
pub struct Summary {
    minimum: f64,
    maximum: f64,
    nonzeros: usize,
    non_finite: bool,
    unsorted: bool,
}

#[pyfunction]
pub fn summarise(py: Python, job: &Job, x: Features) -> PyResult<Summary> {
    let x = x.view()?;
    let matrix::Summary { minimum, maximum, nonzeros, non_finite, unsorted } =
        job.run(py, |ctx| matrix::summarise(ctx, &x))?;
    Ok(Summary { minimum, maximum, nonzeros, non_finite, unsorted })
}

#[pyfunction]
pub fn value_histogram<'py>(
    py: Python<'py>,
    job: &Job,
    x: Features,
    weights: Input<f64>,
    scale: f64,
    bits: u32,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (x, weights) = (x.view()?, read(&weights)?);
    Ok(job.run(py, |ctx| matrix::value_histogram(ctx, &x, weights, scale, bits))?.into_pyarray(py))
}

#[pyfunction]
pub fn exact_gram(
    py: Python,
    job: &Job,
    p: Option<f64>,
    r: Input<f64>,
    x: Features,
    y: Option<Features>,
    out: FloatOutput,
) -> PyResult<()> {
    let (kernel, r, x) = (kernel_of(p)?, &relationships(&r)?[0], x.view()?);
    let y = y.as_ref().map(Features::view).transpose()?;
    with_output!(out, out => {
        job.run(py, |ctx| kernel::exact_gram(ctx, kernel, r, &x, y.as_ref(), out))
    })
}

/// Python's `MappedKernel`.
#[derive(FromPyObject)]
pub struct MappedKernel<'py> {
    #[pyo3(attribute("core_u"))]
    u: Bound<'py, Map>,
    #[pyo3(attribute("core_v"))]
    v: Bound<'py, Map>,
    rounded: bool,
}

#[pyfunction]
pub fn expanded_gram(
    py: Python,
    job: &Job,
    kernel: MappedKernel,
    r: Input<f64>,
    x: Features,
    mut out: Output<f32>,
) -> PyResult<()> {
    let (r, x, out) = (&relationships(&r)?[0], x.view()?, write(&mut out)?);
    let maps = (&kernel.u.get().0, &kernel.v.get().0);
    let precision = if kernel.rounded { Precision::Rounded } else { Precision::Full };
    job.run(py, |ctx| kernel::expanded_gram(ctx, maps, r, &x, precision, out))
}

#[pyfunction]
pub fn squared_lengths<'py>(
    py: Python<'py>,
    job: &Job,
    x: Features,
    map: &Map,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let x = x.view()?;
    Ok(job.run(py, |ctx| kernel::squared_lengths(ctx, &x, &map.0))?.into_pyarray(py))
}

#[pyfunction]
pub fn region_energies<'py>(
    py: Python<'py>,
    job: &Job,
    x: Features,
    map: &Map,
    weights: Input<f64>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (x, weights) = (x.view()?, read(&weights)?);
    Ok(job.run(py, |ctx| kernel::region_energies(ctx, &x, &map.0, weights))?.into_pyarray(py))
}

#[pyfunction]
pub fn region_kernels(
    py: Python,
    job: &Job,
    p: Option<f64>,
    x: Features,
    y: Option<Features>,
    pairs: Input<u32>,
    out: FloatOutput,
) -> PyResult<()> {
    let (kernel, x, pairs) = (kernel_of(p)?, x.view()?, read(&pairs)?.as_chunks().0);
    let y = y.as_ref().map(Features::view).transpose()?;
    with_output!(out, out => {
        job.run(py, |ctx| kernel::region_kernels(ctx, kernel, &x, y.as_ref(), pairs, out))
    })
}

#[pyfunction]
pub fn feature_map(
    py: Python,
    job: &Job,
    x: Features,
    map: &Map,
    mixing: Input<f64>,
    mut out: Output<f32>,
) -> PyResult<()> {
    let (x, mixing, out) = (x.view()?, &relationships(&mixing)?[0], write(&mut out)?);
    job.run(py, |ctx| kernel::feature_map(ctx, &x, &map.0, mixing, out))
}

/// Python's `Targets`.
#[derive(FromPyObject)]
pub struct Targets<'py> {
    groups: Input<'py, u32>,
    weights: Input<'py, f64>,
}

/// A slice.
#[derive(FromPyObject)]
pub struct Words {
    start: usize,
    stop: usize,
}

#[pyfunction]
pub fn group_sums(
    py: Python,
    job: &Job,
    x: Features,
    map: &Map,
    targets: Targets,
    words: Words,
    mut out: Output<f64>,
) -> PyResult<()> {
    let (x, members, out) =
        (x.view()?, (read(&targets.groups)?, read(&targets.weights)?), write(&mut out)?);
    job.run(py, |ctx| kernel::group_sums(ctx, &x, &map.0, members, words.start..words.stop, out))
}

/// Python's `PairTable`.
#[derive(FromPyObject)]
pub struct PairTable<'py> {
    groups: Input<'py, u32>,
    table: Input<'py, f64>,
}

#[pyfunction]
pub fn intersection_affinity<'py>(
    py: Python<'py>,
    job: &Job,
    x: Features,
    weights: Input<f64>,
    pair_weights: Vec<PairTable>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (x, weights) = (x.view()?, read(&weights)?);
    let all = pair_weights
        .iter()
        .map(|pairs| Ok(PairWeights { groups: read(&pairs.groups)?, table: read(&pairs.table)? }));
    let all = all.collect::<PyResult<Vec<_>>>()?;
    job.reserve(
        py,
        kernel::intersection_bytes(&x, all.len()),
        "The affinity",
        "Use fewer regions.",
    )?;
    Ok(job.run(py, |ctx| kernel::intersection_affinity(ctx, &x, weights, &all))?.into_pyarray(py))
}
