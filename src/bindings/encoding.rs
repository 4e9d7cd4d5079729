//! Descriptors and encoders.

use numpy::PyUntypedArrayMethods;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{FloatOutput, Input, Output, read, row_len, with_output, write};
use super::job::Job;
use crate::codebook::{Lasso, Mixture, MixtureParameters, Words};
use crate::descriptor::{self, DenseSift, Grid, Hog, Image};
use crate::encoding::{self, Cells, Code, Norm, Normalisation, Projection};
use crate::runtime::default_level;

fn image_of<'a>(planes: &'a Input<f32>) -> PyResult<Image<'a>> {
    let &[_, height, width] = planes.shape() else {
        return Err(PyValueError::new_err("planes must have shape (channels, height, width)"));
    };
    Ok(Image::new(read(planes)?, width, height)?)
}

#[pyclass(frozen, module = "hsm_rs._core")]
pub struct Descriptor(Box<dyn descriptor::Descriptor>);

#[pymethods]
impl Descriptor {
    #[staticmethod]
    fn sift(
        step: usize,
        sizes: Vec<usize>,
        smoothing: f32,
        contrast: f32,
        root: bool,
    ) -> PyResult<Self> {
        Ok(Self(Box::new(DenseSift::new(step, sizes, smoothing, contrast, root)?)))
    }

    #[staticmethod]
    fn hog(cell: usize, block: usize, orientations: usize) -> PyResult<Self> {
        Ok(Self(Box::new(Hog::new(cell, block, orientations)?)))
    }

    /// (descriptors, length) for an image.
    fn shape(&self, planes: Input<f32>) -> PyResult<(usize, usize)> {
        let image = image_of(&planes)?;
        Ok((
            self.0.grids(&image)?.iter().map(Grid::count).sum(),
            self.0.dimension(image.channels()),
        ))
    }

    /// Without a job it runs on the calling thread, which is one of many that each take an image.
    fn extract(
        &self,
        py: Python,
        job: Option<&Job>,
        planes: Input<f32>,
        mut positions: Output<f32>,
        mut out: Output<f32>,
    ) -> PyResult<()> {
        let (image, positions, out) =
            (image_of(&planes)?, write(&mut positions)?.as_chunks_mut().0, write(&mut out)?);
        let mut work =
            |ctx: &crate::Context| descriptor::extract(ctx, &*self.0, &image, positions, out);
        match job {
            Some(job) => job.run(py, work),
            None => {
                let ctx = crate::Context::new(1)?;
                Ok(py.detach(|| work(&ctx))?)
            }
        }
    }
}

/// (length of a descriptor, PCA's mean and axes, weight of the coordinates)
#[derive(FromPyObject)]
pub struct ProjectionArguments<'py>(usize, Option<(Input<'py, f32>, Input<'py, f32>)>, f32);

impl ProjectionArguments<'_> {
    fn build(&self) -> PyResult<Projection> {
        let pca = self.1.as_ref().map(|(mean, axes)| PyResult::Ok((read(mean)?, read(axes)?)));
        Ok(Projection::new(self.0, pca.transpose()?, self.2)?)
    }
}

#[pyfunction]
pub fn project(
    py: Python,
    projection: ProjectionArguments,
    positions: Input<f32>,
    descriptors: Input<f32>,
    mut out: Output<f32>,
) -> PyResult<()> {
    let (projection, level) = (projection.build()?, default_level()?);
    let (positions, descriptors, out) =
        (read(&positions)?.as_chunks().0, read(&descriptors)?, write(&mut out)?);
    Ok(py.detach(|| projection.transform(level, positions, descriptors, out))?)
}

fn normalisation((power, norm): (f64, Option<String>)) -> PyResult<Normalisation> {
    let norm = match norm.as_deref() {
        None => None,
        Some("l1") => Some(Norm::L1),
        Some("l2") => Some(Norm::L2),
        Some(other) => return Err(PyValueError::new_err(format!("unknown norm {other:?}"))),
    };
    Ok(Normalisation { power, norm })
}

#[pyfunction]
pub fn normalise(
    py: Python,
    job: &Job,
    how: (f64, Option<String>),
    values: FloatOutput,
    ends: Input<i64>,
) -> PyResult<()> {
    let (how, ends) = (normalisation(how)?, read(&ends)?);
    with_output!(values, values => job.run(py, |ctx| how.apply_to_runs(ctx, values, ends)))
}

/// A dictionary, whose keys tell which code it describes.
#[derive(FromPyObject)]
enum CodeArguments<'py> {
    #[pyo3(from_item_all)]
    Votes { words: Input<'py, f32>, neighbours: usize, sharpness: f32 },
    #[pyo3(from_item_all)]
    Residuals { centres: Input<'py, f32> },
    #[pyo3(from_item_all)]
    Fisher { weights: Input<'py, f32>, means: Input<'py, f32>, variances: Input<'py, f32> },
    #[pyo3(from_item_all)]
    Sparse { atoms: Input<'py, f32>, alpha: f32 },
}

#[pyclass(frozen, module = "hsm_rs._core")]
pub struct Encoder(encoding::Encoder);

#[pymethods]
impl Encoder {
    #[new]
    fn new(
        py: Python,
        job: &Job,
        projection: ProjectionArguments,
        code: CodeArguments,
        boxes: Input<f32>,
        how: (f64, Option<String>),
        finish: (bool, f32),
    ) -> PyResult<Self> {
        let level = default_level()?;
        let words =
            |words: &Input<f32>| PyResult::Ok(Words::new(level, read(words)?, row_len(words))?);
        let code = match code {
            CodeArguments::Votes { words: centres, neighbours, sharpness } => {
                Code::Votes { words: words(&centres)?, neighbours, sharpness }
            }
            CodeArguments::Residuals { centres } => Code::Residuals(words(&centres)?),
            CodeArguments::Fisher { weights, means, variances } => {
                let (weights, means, variances) =
                    (read(&weights)?.to_vec(), read(&means)?.to_vec(), read(&variances)?.to_vec());
                Code::Fisher(Mixture::new(level, &MixtureParameters { weights, means, variances })?)
            }
            CodeArguments::Sparse { atoms, alpha } => {
                let (dimension, atoms) = (row_len(&atoms), read(&atoms)?);
                Code::Sparse(job.run(py, |ctx| Lasso::new(ctx, atoms, dimension, alpha))?)
            }
        };
        let cells = Cells::new(read(&boxes)?.as_chunks().0)?;
        let (how, (per_word, mirror)) = (normalisation(how)?, finish);
        let encoder =
            encoding::Encoder::new(level, projection.build()?, code, cells, how, per_word)?;
        Ok(Self(encoder.with_mirror(mirror)))
    }

    /// (N, d).
    #[getter]
    fn shape(&self) -> (usize, usize) {
        self.0.shape()
    }

    fn encode_image(
        &self,
        py: Python,
        descriptor: &Descriptor,
        planes: Input<f32>,
        mut out: Output<f32>,
    ) -> PyResult<()> {
        let (image, out) = (image_of(&planes)?, write(&mut out)?);
        Ok(py.detach(|| self.0.encode_image(&*descriptor.0, &image, out))?)
    }

    fn encode_descriptors(
        &self,
        py: Python,
        positions: Input<f32>,
        descriptors: Input<f32>,
        mut out: Output<f32>,
    ) -> PyResult<()> {
        let (positions, descriptors, out) =
            (read(&positions)?.as_chunks().0, read(&descriptors)?, write(&mut out)?);
        Ok(py.detach(|| self.0.encode_descriptors(positions, descriptors, out))?)
    }
}
