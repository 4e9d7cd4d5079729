//! NumPy arrays as slices.

use std::ops::Deref;

use numpy::{Element, PyReadonlyArrayDyn, PyReadwriteArrayDyn, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;

use crate::kernel::Relationship;
use crate::matrix::{self, Halves, Values};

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

/// The arrays of Python's `Features`. NumPy's half floats come as their bits.
#[derive(FromPyObject)]
enum Storage<'py> {
    Full { values: Floats<'py>, pattern: Option<(Input<'py, i64>, Input<'py, i32>)> },
    Half { bits: Input<'py, u16>, scale: f32, pattern: Option<(Input<'py, i64>, Input<'py, u16>)> },
}

/// Python's `Features`.
pub struct Features<'py> {
    storage: Storage<'py>,
    selection: Option<Input<'py, u32>>,
    shape: (usize, usize, usize),
}

impl<'py> FromPyObject<'_, 'py> for Features<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self {
            storage: object.extract()?,
            selection: object.getattr(intern!(object.py(), "selection"))?.extract()?,
            shape: object.getattr(intern!(object.py(), "shape"))?.extract()?,
        })
    }
}

fn read_pattern<'a, T: Element>(
    pattern: &'a Option<(Input<i64>, Input<T>)>,
) -> PyResult<Option<(&'a [i64], &'a [T])>> {
    pattern.as_ref().map(|(starts, columns)| Ok((read(starts)?, read(columns)?))).transpose()
}

impl Features<'_> {
    pub fn view(&self) -> PyResult<matrix::Features<'_>> {
        let (_, regions, words) = self.shape;
        let stored = match &self.storage {
            Storage::Half { bits, scale, pattern } => {
                let pattern = read_pattern(pattern)?;
                let halves = Halves { bits: read(bits)?, scale: *scale, pattern };
                matrix::Features::halves(halves, regions, words)?
            }
            Storage::Full { values, pattern } => {
                let (values, shape): (Values, _) = match values {
                    Floats::F32(values) => (read(values)?.into(), values.shape()),
                    Floats::F64(values) => (read(values)?.into(), values.shape()),
                };
                match read_pattern(pattern)? {
                    None => matrix::Features::dense(values, shape[0], regions, words)?,
                    Some((starts, columns)) => {
                        matrix::Features::sparse(values, starts, columns, regions, words)?
                    }
                }
            }
        };
        Ok(match &self.selection {
            Some(selection) => stored.select(read(selection)?)?,
            None => stored,
        })
    }
}
