//! NumPy arrays as slices.

use std::ops::Deref;

use numpy::{Element, PyReadonlyArrayDyn, PyReadwriteArrayDyn, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::kernel::Relationship;
use crate::matrix::{self, Values};

/// An array to read: aligned, and in C order.
pub struct Input<'py, T: Element>(PyReadonlyArrayDyn<'py, T>);
pub type Output<'py, T> = PyReadwriteArrayDyn<'py, T>;

impl<'py, T: Element> FromPyObject<'_, 'py> for Input<'py, T> {
    type Error = PyErr;

    /// Any other array is copied. Those that Dask unpickles, for one, are often misaligned.
    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let array: PyReadonlyArrayDyn<T> = object.extract()?;
        if array.is_c_contiguous() && array.as_slice().is_ok() {
            return Ok(Self(array));
        }
        Ok(Self(object.call_method0("copy")?.extract()?))
    }
}

impl<'py, T: Element> Deref for Input<'py, T> {
    type Target = PyReadonlyArrayDyn<'py, T>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

pub fn read<'a, T: Element>(array: &'a Input<T>) -> PyResult<&'a [T]> {
    Ok(array.as_slice()?)
}

pub fn write<'a, T: Element>(array: &'a mut Output<T>) -> PyResult<&'a mut [T]> {
    // `as_slice_mut` also accepts Fortran order, which would transpose the result silently.
    if !array.is_c_contiguous() {
        return Err(PyValueError::new_err("the output must be C-contiguous"));
    }
    Ok(array.as_slice_mut()?)
}

/// The length of the last axis.
pub fn row_len<T: Element>(array: &Input<T>) -> usize {
    array.shape().last().copied().unwrap_or(1)
}

/// One (N, N) matrix, or each of a stack.
pub fn relationships(array: &Input<f64>) -> PyResult<Vec<Relationship>> {
    let regions = row_len(array);
    let matrices = read(array)?.chunks((regions * regions).max(1));
    let all = matrices
        .map(|matrix| Relationship::new(matrix, regions))
        .collect::<crate::Result<Vec<_>>>()?;
    if all.is_empty() { Err(PyValueError::new_err("R is empty")) } else { Ok(all) }
}

#[derive(FromPyObject)]
pub enum Floats<'py> {
    F32(Input<'py, f32>),
    F64(Input<'py, f64>),
}

#[derive(FromPyObject)]
pub enum FloatOutput<'py> {
    F32(Output<'py, f32>),
    F64(Output<'py, f64>),
}

/// Evaluates `$body` with `$slice` bound to an output of either precision.
macro_rules! with_output {
    ($output:expr, $slice:ident => $body:expr) => {
        match $output {
            FloatOutput::F32(mut array) => {
                let $slice = write(&mut array)?;
                $body
            }
            FloatOutput::F64(mut array) => {
                let $slice = write(&mut array)?;
                $body
            }
        }
    };
}
pub(super) use with_output;

/// Python's `Features`.
#[derive(FromPyObject)]
pub struct Features<'py> {
    values: Floats<'py>,
    pattern: Option<(Input<'py, i64>, Input<'py, i32>)>,
    shape: (usize, usize, usize),
}

impl Features<'_> {
    pub fn view(&self) -> PyResult<matrix::Features<'_>> {
        let values: Values = match &self.values {
            Floats::F32(values) => read(values)?.into(),
            Floats::F64(values) => read(values)?.into(),
        };
        let (rows, regions, words) = self.shape;
        Ok(match &self.pattern {
            None => matrix::Features::dense(values, rows, regions, words)?,
            Some((starts, columns)) => {
                matrix::Features::sparse(values, read(starts)?, read(columns)?, regions, words)?
            }
        })
    }
}
