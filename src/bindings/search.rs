//! What the two kinds of index search with.

use pyo3::prelude::*;

use super::arrays::{Features, Input, Output, read, relationships, row_len, write};
use super::job::Job;
use super::kernel::kernel_of;
use crate::{kernel, search};

#[pyfunction]
pub fn single_gram(
    py: Python,
    job: &Job,
    p: Option<f64>,
    r: Input<f64>,
    x: Features,
    y: Features,
    mut out: Output<f32>,
) -> PyResult<()> {
    let (kernel, r, out) = (kernel_of(p)?, &relationships(&r)?[0], write(&mut out)?);
    let (x, y) = (x.view()?, y.view()?);
    job.run(py, |ctx| kernel::single_gram(ctx, kernel, r, &x, &y, out))
}

#[pyfunction]
pub fn most_similar(
    py: Python,
    job: &Job,
    codes: Input<i16>,
    queries: Input<f32>,
    mut cosines: Output<f32>,
    mut rows: Output<i64>,
) -> PyResult<()> {
    let (codes, queries) = (read(&codes)?, (read(&queries)?, row_len(&queries)));
    let (cosines, rows) = (write(&mut cosines)?, write(&mut rows)?);
    job.run(py, |ctx| search::most_similar(ctx, codes, queries, cosines, rows))
}
