//! LIBSVM text. Python allocates the output between the two passes.

use pyo3::prelude::*;

use super::arrays::{Input, Output, read, write};
use super::job::Job;
use crate::libsvm::{self, Plan};

/// What a text holds, and so how large its output is.
#[pyclass(frozen, module = "hsm_rs._core")]
pub struct LibsvmPlan {
    plan: Plan,
    #[pyo3(get)]
    lines: usize,
    #[pyo3(get)]
    rows: usize,
    #[pyo3(get)]
    labels: usize,
    #[pyo3(get)]
    entries: usize,
}

/// Python's `Rows`.
#[derive(FromPyObject)]
struct Rows<'py> {
    rows: Output<'py, i64>,
    labels: Output<'py, f64>,
    indices: Output<'py, i32>,
    values: Output<'py, f32>,
}

#[pymethods]
impl LibsvmPlan {
    #[new]
    fn new(py: Python, job: &Job, text: Input<u8>) -> PyResult<Self> {
        let text = read(&text)?;
        let plan = job.run(py, |ctx| Plan::new(ctx, text))?;
        let libsvm::Size { lines, rows, labels, entries } = plan.size();
        Ok(Self { plan, lines, rows, labels, entries })
    }

    fn parse(
        &self,
        py: Python,
        job: &Job,
        text: Input<u8>,
        first_line: usize,
        mut out: Rows,
    ) -> PyResult<()> {
        let text = read(&text)?;
        let out = libsvm::Output {
            rows: write(&mut out.rows)?.as_chunks_mut().0,
            labels: write(&mut out.labels)?,
            indices: write(&mut out.indices)?,
            values: write(&mut out.values)?,
        };
        job.run(py, |ctx| self.plan.parse(ctx, text, first_line, out))
    }
}
