//! What happens to a descriptor before it is coded: PCA, then appended coordinates.

use fearless_simd::dispatch;

use crate::Result;
use crate::error::{check_length, check_value, count_rows};
use crate::linalg::{Packed, centre_rows};
use crate::runtime::{Aligned, Level};

/// Descriptors taken at a time from a list: about a line of an image's grid, and whole batches of
/// every coder (12, 24 or 48).
pub(super) const BATCH: usize = 96;

#[derive(Debug)]
struct Pca {
    mean: Vec<f32>,
    axes: Packed,
    count: usize,
}

#[derive(Debug)]
pub struct Projection {
    input: usize,
    pca: Option<Pca>,
    /// The weight of the appended (x, y), measured from the centre; zero appends nothing.
    coordinates: f32,
}

#[derive(Debug, Default)]
pub(super) struct Scratch {
    centred: Aligned<f32>,
    products: Aligned<f32>,
    out: Aligned<f32>,
}

impl Projection {
    /// `pca` is the mean, and the axes as rows.
    pub fn new(input: usize, pca: Option<(&[f32], &[f32])>, coordinates: f32) -> Result<Self> {
        check_value(input > 0, "the descriptors' length", "positive", input)?;
        let pack = |(mean, axes): (&[f32], &[f32])| {
            check_length("the mean", mean.len(), input)?;
            let count = count_rows("the axes", axes.len(), input)?;
            check_value(count > 0, "the number of axes", "positive", count)?;
            let axes = Packed::from_fn(input, count, |t, j| axes[j * input + t]);
            Ok::<_, crate::Error>(Pca { mean: mean.to_vec(), axes, count })
        };
        Ok(Self { input, pca: pca.map(pack).transpose()?, coordinates })
    }

    pub fn input(&self) -> usize {
        self.input
    }

    pub(super) fn projected(&self) -> usize {
        self.pca.as_ref().map_or(self.input, |pca| pca.count)
    }

    pub fn output(&self) -> usize {
        self.projected() + if self.coordinates != 0.0 { 2 } else { 0 }
    }

    /// What is appended for a coordinate in [0, 1].
    #[inline(always)]
    pub(super) fn appended(&self, coordinate: f32) -> f32 {
        (coordinate - 0.5) * self.coordinates
    }

    pub(super) fn apply<'a>(
        &self,
        level: Level,
        positions: &[[f32; 2]],
        descriptors: &'a [f32],
        scratch: &'a mut Scratch,
    ) -> &'a [f32] {
        let (rows, stride) = match &self.pca {
            Some(Pca { mean, axes, .. }) => {
                // Subtracting after the product would lose descriptors with a large mean.
                let centred = scratch.centred.scratch(descriptors.len());
                dispatch!(level, _ => centre_rows(descriptors, mean, mean.len(), centred));
                (axes.linear(level, centred, &mut scratch.products), axes.stride())
            }
            None => (descriptors, self.input),
        };
        if self.coordinates == 0.0 && stride == self.output() {
            return rows;
        }
        let out = scratch.out.scratch(positions.len() * self.output());
        for ((out, row), position) in
            out.chunks_exact_mut(self.output()).zip(rows.chunks_exact(stride)).zip(positions)
        {
            let (values, appended) = out.split_at_mut(self.projected());
            values.copy_from_slice(&row[..values.len()]);
            appended.iter_mut().zip(position).for_each(|(out, &x)| *out = self.appended(x));
        }
        out
    }

    /// Projects many descriptors into `out`.
    pub fn transform(
        &self,
        level: Level,
        positions: &[[f32; 2]],
        descriptors: &[f32],
        out: &mut [f32],
    ) -> Result<()> {
        check_length("the descriptors", descriptors.len(), positions.len() * self.input)?;
        check_length("the output", out.len(), positions.len() * self.output())?;
        let mut scratch = Scratch::default();
        let batches = positions.chunks(BATCH).zip(descriptors.chunks(BATCH * self.input));
        for ((positions, descriptors), out) in batches.zip(out.chunks_mut(BATCH * self.output())) {
            out.copy_from_slice(self.apply(level, positions, descriptors, &mut scratch));
        }
        Ok(())
    }
}
