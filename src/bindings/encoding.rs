//! Descriptors and encoders.

use std::sync::Arc;

use numpy::PyUntypedArrayMethods;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{FloatOutput, Input, Output, read, row_len, with_output, write};
use super::job::Job;
use crate::codebook::{Lasso, Mixture, MixtureParameters, Words};
use crate::descriptor::{
    self, ColorStats, DenseSift, Grid, Hog, Image, Symmetric, Symmetry, Turnable,
};
use crate::encoding::{self, Cells, Norm};
use crate::runtime::default_level;

fn image_of<'a>(planes: &'a Input<f32>) -> PyResult<Image<'a>> {
    let &[_, height, width] = planes.shape() else {
        return Err(PyValueError::new_err("planes must have shape (channels, height, width)"));
    };
    Ok(Image::new(read(planes)?, width, height)?)
}

#[pyfunction]
pub fn opponent_planes(py: Python, pixels: Input<f32>, mut out: Output<f32>) -> PyResult<()> {
    let (pixels, out) = (read(&pixels)?.as_chunks().0, write(&mut out)?);
    Ok(py.detach(|| descriptor::opponent_planes(pixels, out))?)
}

#[pyclass(frozen, module = "hsm_rs._core")]
pub struct Descriptor(Box<dyn descriptor::Descriptor>);

impl Descriptor {
    fn with_symmetry(inner: impl Turnable + 'static, name: &str) -> PyResult<Self> {
        Ok(Self(match name {
            "none" => Box::new(inner),
            "mirror" => Box::new(Symmetric::new(inner, Symmetry::Mirror)),
            "any" => Box::new(Symmetric::new(inner, Symmetry::Any)),
            other => return Err(PyValueError::new_err(format!("unknown symmetry {other:?}"))),
        }))
    }
}

#[pymethods]
impl Descriptor {
    #[staticmethod]
    fn sift(
        step: usize,
        sizes: Vec<usize>,
        smoothing: f32,
        contrast: f32,
        root: bool,
        symmetry: &str,
    ) -> PyResult<Self> {
        Self::with_symmetry(DenseSift::new(step, sizes, smoothing, contrast, root)?, symmetry)
    }

    #[staticmethod]
    fn hog(cell: usize, block: usize, orientations: usize) -> PyResult<Self> {
        Ok(Self(Box::new(Hog::new(cell, block, orientations)?)))
    }

    #[staticmethod]
    fn color(step: usize, sizes: Vec<usize>, symmetry: &str) -> PyResult<Self> {
        Self::with_symmetry(ColorStats::new(step, sizes)?, symmetry)
    }

    /// The shortest side of an image that holds a descriptor.
    #[getter]
    fn minimum_side(&self) -> usize {
        self.0.minimum_side()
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

#[pyclass(frozen, module = "hsm_rs._core")]
pub struct Projection(Arc<encoding::Projection>);

#[pymethods]
impl Projection {
    #[new]
    fn new(
        length: usize,
        mean: Option<Input<f32>>,
        axes: Option<Input<f32>>,
        coordinates: f32,
    ) -> PyResult<Self> {
        let (mean, axes) =
            (mean.as_ref().map(read).transpose()?, axes.as_ref().map(read).transpose()?);
        Ok(Self(Arc::new(encoding::Projection::new(length, mean.zip(axes), coordinates)?)))
    }

    /// The length of a projected descriptor.
    #[getter]
    fn length(&self) -> usize {
        self.0.output()
    }

    fn apply(
        &self,
        py: Python,
        positions: Input<f32>,
        descriptors: Input<f32>,
        mut out: Output<f32>,
    ) -> PyResult<()> {
        let level = default_level()?;
        let (positions, descriptors, out) =
            (read(&positions)?.as_chunks().0, read(&descriptors)?, write(&mut out)?);
        Ok(py.detach(|| self.0.transform(level, positions, descriptors, out))?)
    }
}

#[pyclass(frozen, module = "hsm_rs._core")]
pub struct Normalisation(encoding::Normalisation);

#[pymethods]
impl Normalisation {
    #[new]
    fn new(power: f64, norm: Option<&str>) -> PyResult<Self> {
        let norm = match norm {
            None => None,
            Some("l1") => Some(Norm::L1),
            Some("l2") => Some(Norm::L2),
            Some(other) => return Err(PyValueError::new_err(format!("unknown norm {other:?}"))),
        };
        Ok(Self(encoding::Normalisation { power, norm }))
    }

    /// Normalises, in place, each run of `values` that ends at one of `ends`.
    fn apply(&self, py: Python, job: &Job, values: FloatOutput, ends: Input<i64>) -> PyResult<()> {
        let ends = read(&ends)?;
        with_output!(values, values => job.run(py, |ctx| self.0.apply_to_runs(ctx, values, ends)))
    }
}

#[pyclass(frozen, module = "hsm_rs._core")]
pub struct Code(Arc<encoding::Code>);

fn searchable(words: &Input<f32>) -> PyResult<Words> {
    Ok(Words::new(default_level()?, read(words)?, row_len(words))?)
}

#[pymethods]
impl Code {
    /// d.
    #[getter]
    fn width(&self) -> usize {
        self.0.width()
    }

    #[staticmethod]
    fn votes(words: Input<f32>, neighbours: usize, sharpness: f32) -> PyResult<Self> {
        Ok(Self(encoding::Code::Votes { words: searchable(&words)?, neighbours, sharpness }.into()))
    }

    #[staticmethod]
    fn residuals(words: Input<f32>) -> PyResult<Self> {
        Ok(Self(encoding::Code::Residuals(searchable(&words)?).into()))
    }

    #[staticmethod]
    fn fisher(weights: Input<f32>, means: Input<f32>, variances: Input<f32>) -> PyResult<Self> {
        let parameters = MixtureParameters {
            weights: read(&weights)?.to_vec(),
            means: read(&means)?.to_vec(),
            variances: read(&variances)?.to_vec(),
        };
        Ok(Self(encoding::Code::Fisher(Mixture::new(default_level()?, &parameters)?).into()))
    }

    #[staticmethod]
    fn sparse(py: Python, job: &Job, atoms: Input<f32>, alpha: f32) -> PyResult<Self> {
        let (dimension, atoms) = (row_len(&atoms), read(&atoms)?);
        let bytes = Lasso::bytes(atoms.len() / dimension.max(1));
        job.reserve(py, bytes, "The atoms' products", "Use fewer words.")?;
        let lasso = job.run(py, |ctx| Lasso::new(ctx, atoms, dimension, alpha))?;
        Ok(Self(encoding::Code::Sparse(lasso).into()))
    }
}

#[pyclass(frozen, module = "hsm_rs._core")]
pub struct Encoder(Arc<encoding::Encoder>);

#[pymethods]
impl Encoder {
    #[new]
    #[pyo3(signature = (job, projection, code, boxes, normalisation, word_floor, mirror))]
    fn new(
        job: Bound<Job>,
        projection: &Projection,
        code: &Code,
        boxes: Input<f32>,
        normalisation: &Normalisation,
        word_floor: Option<f64>,
        mirror: f32,
    ) -> PyResult<Self> {
        let cells = Cells::new(read(&boxes)?.as_chunks().0)?;
        let (projection, code) = (projection.0.clone(), code.0.clone());
        let encoder = encoding::Encoder::new(
            default_level()?,
            projection,
            code,
            cells,
            normalisation.0,
            word_floor,
        )?;
        let bytes = encoder.bytes_an_image() * job.get().threads();
        job.get().reserve(job.py(), bytes, "Pooling", "Use fewer regions or words.")?;
        Ok(Self(encoder.with_mirror(mirror).into()))
    }

    fn encode_image(
        &self,
        py: Python,
        descriptor: &Descriptor,
        planes: Input<f32>,
        colours: Option<Input<f32>>,
        mut out: Output<f32>,
    ) -> PyResult<()> {
        let (image, out) = (image_of(&planes)?, write(&mut out)?);
        let colours = colours.as_ref().map(image_of).transpose()?;
        Ok(py.detach(|| self.0.encode_image(&*descriptor.0, &image, colours.as_ref(), out))?)
    }

    fn code_patches(
        &self,
        py: Python,
        job: &Job,
        descriptor: &Descriptor,
        planes: Input<f32>,
        colours: Option<Input<f32>>,
        least_share: f32,
    ) -> PyResult<Patches> {
        let image = image_of(&planes)?;
        let colours = colours.as_ref().map(image_of).transpose()?;
        let bytes = encoding::Patches::bytes(&self.0, &*descriptor.0, &image)?;
        job.reserve(py, bytes, "The coded patches", "Lower max_size or raise step.")?;
        let encoder = self.0.clone();
        let code = |ctx: &crate::Context| {
            encoding::Patches::new(
                ctx,
                encoder,
                &*descriptor.0,
                &image,
                colours.as_ref(),
                least_share,
            )
        };
        job.run(py, code).map(Patches)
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

#[pyclass(frozen, module = "hsm_rs._core")]
pub struct Patches(encoding::Patches);

#[pymethods]
impl Patches {
    /// Writes each window's features, times `scales`, to `out[window, :, first:]`.
    fn pool(
        &self,
        py: Python,
        job: &Job,
        windows: Input<f32>,
        scales: Input<f32>,
        first: usize,
        mut out: Output<f32>,
    ) -> PyResult<()> {
        let windows = read(&windows)?.as_chunks().0;
        let stride = out.shape().last().copied().unwrap_or(1);
        let destination = encoding::Destination { scales: read(&scales)?, first, stride };
        let out = write(&mut out)?;
        job.run(py, |ctx| self.0.pool_windows(ctx, windows, destination, out))
    }

    fn spread(&self, py: Python, terms: Input<f32>, mut heat: Output<f32>) -> PyResult<()> {
        let (terms, heat) = (read(&terms)?, write(&mut heat)?);
        Ok(py.detach(|| self.0.spread(terms, heat))?)
    }
}
