//! Kernels, expansions and affinities.

use numpy::{IntoPyArray, PyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{
    FloatOutput, Input, Output, Regions, read, relationships, row_len, with_output, write,
};
use super::job::Job;
use crate::kernel::{self, Function, Kernel, PairWeights, Precision, Table, ValueMap};
use crate::matrix;

/// Every kernel but the linear one is a power mean, so Python names a kernel by its p or by None.
fn kernel_of(p: Option<f64>) -> PyResult<Kernel> {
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

/// (minimum, maximum, non-zeros, any not finite, any row unsorted)
#[pyfunction]
pub fn summarise(py: Python, job: &Job, x: Regions) -> PyResult<(f64, f64, usize, bool, bool)> {
    let x = x.view()?;
    let s = job.run(py, |ctx| matrix::summarise(ctx, &x))?;
    Ok((s.minimum, s.maximum, s.nonzeros, s.non_finite, s.unsorted))
}

#[pyfunction]
pub fn value_histogram<'py>(
    py: Python<'py>,
    job: &Job,
    x: Regions,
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
    x: Regions,
    y: Option<Regions>,
    out: FloatOutput,
) -> PyResult<()> {
    let (kernel, r, x) = (kernel_of(p)?, &relationships(&r)?[0], x.view()?);
    let y = y.as_ref().map(Regions::view).transpose()?;
    with_output!(out, out => job.run(py, |ctx| kernel::exact_gram(ctx, kernel, r, &x, y.as_ref(), out)))
}

#[pyfunction]
pub fn expanded_gram(
    py: Python,
    job: &Job,
    maps: (Bound<Map>, Bound<Map>),
    r: Input<f64>,
    x: Regions,
    rounded: bool,
    mut out: Output<f32>,
) -> PyResult<()> {
    let (r, x, out) = (&relationships(&r)?[0], x.view()?, write(&mut out)?);
    let maps = (&maps.0.get().0, &maps.1.get().0);
    let precision = if rounded { Precision::Rounded } else { Precision::Full };
    job.run(py, |ctx| kernel::expanded_gram(ctx, maps, r, &x, precision, out))
}

#[pyfunction]
pub fn squared_lengths<'py>(
    py: Python<'py>,
    job: &Job,
    x: Regions,
    map: &Map,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let x = x.view()?;
    Ok(job.run(py, |ctx| kernel::squared_lengths(ctx, &x, &map.0))?.into_pyarray(py))
}

#[pyfunction]
pub fn region_kernels(
    py: Python,
    job: &Job,
    p: Option<f64>,
    x: Regions,
    y: Option<Regions>,
    pairs: Input<u32>,
    out: FloatOutput,
) -> PyResult<()> {
    let (kernel, x, pairs) = (kernel_of(p)?, x.view()?, read(&pairs)?.as_chunks().0);
    let y = y.as_ref().map(Regions::view).transpose()?;
    with_output!(out, out => job.run(py, |ctx| kernel::region_kernels(ctx, kernel, &x, y.as_ref(), pairs, out)))
}

#[pyfunction]
pub fn feature_map(
    py: Python,
    job: &Job,
    x: Regions,
    map: &Map,
    mixing: Input<f64>,
    mut out: Output<f32>,
) -> PyResult<()> {
    let (x, mixing, out) = (x.view()?, &relationships(&mixing)?[0], write(&mut out)?);
    job.run(py, |ctx| kernel::feature_map(ctx, &x, &map.0, mixing, out))
}

#[pyfunction]
pub fn group_sums(
    py: Python,
    job: &Job,
    x: Regions,
    map: &Map,
    members: (Input<u32>, Input<f64>),
    words: (usize, usize),
    mut out: Output<f64>,
) -> PyResult<()> {
    let (x, members, out) = (x.view()?, (read(&members.0)?, read(&members.1)?), write(&mut out)?);
    job.run(py, |ctx| kernel::group_sums(ctx, &x, &map.0, members, words.0..words.1, out))
}

#[pyfunction]
pub fn intersection_affinity<'py>(
    py: Python<'py>,
    job: &Job,
    x: Regions,
    weights: Input<f64>,
    pair_weights: Vec<(Input<u32>, Input<f64>)>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (x, weights) = (x.view()?, read(&weights)?);
    let all = pair_weights
        .iter()
        .map(|(groups, table)| Ok(PairWeights { groups: read(groups)?, table: read(table)? }));
    let all = all.collect::<PyResult<Vec<_>>>()?;
    Ok(job.run(py, |ctx| kernel::intersection_affinity(ctx, &x, weights, &all))?.into_pyarray(py))
}
