//! How much a patch counts: how far its colour lies from those of the image's rim, which is usually
//! background. The weight is the squared Mahalanobis distance, in opponent channels.

use std::ops::Range;

use crate::Result;
use crate::descriptor::Image;
use crate::error::check_length;

/// The rim's share of each side.
const RIM: f32 = 0.12;
/// Added to each channel's variance, so that shading on a plain rim counts little.
const TOLERANCE: [f64; 3] = [6e-3, 1e-3, 5e-4];
/// Every patch keeps some weight, so a picture of one colour has features too.
const FLOOR: f32 = 0.01;
/// The rim is sampled at every so many pixels.
const STEP: usize = 3;

/// An image's three opponent channels.
#[derive(Clone, Copy)]
pub(super) struct Colours<'a> {
    planes: [&'a [f32]; 3],
    size: [usize; 2],
}

/// The colours of the rim of an image, or of a window in it.
pub(super) struct Rim {
    mean: [f32; 3],
    /// The inverse of the rim's covariance.
    precision: [[f32; 3]; 3],
}

/// Inverts a symmetric matrix by its cofactors.
fn inverse(m: [[f64; 3]; 3]) -> [[f32; 3]; 3] {
    let at = |i: usize, j: usize| m[i % 3][j % 3];
    let cofactor = |i, j| at(i + 1, j + 1) * at(i + 2, j + 2) - at(i + 1, j + 2) * at(i + 2, j + 1);
    let determinant: f64 = (0..3).map(|j| m[0][j] * cofactor(0, j)).sum();
    std::array::from_fn(|i| std::array::from_fn(|j| (cofactor(i, j) / determinant) as f32))
}

impl<'a> Colours<'a> {
    pub fn new(colours: &Image<'a>) -> Result<Self> {
        check_length("the colours' channels", colours.channels(), 3)?;
        let mut channels = colours.planes();
        let planes = std::array::from_fn(|_| channels.next().unwrap_or_default());
        Ok(Self { planes, size: [colours.width(), colours.height()] })
    }

    /// The colour of a patch whose centre is `position`: the mean of four pixels around it.
    pub fn at(&self, position: [f32; 2]) -> [f32; 3] {
        let [[left, right], [top, bottom]] = [0, 1].map(|axis| {
            // A centre lies on a pixel's middle or edge, so the quarter keeps rounding from deciding.
            let pixel = (position[axis] * self.size[axis] as f32 + 0.25) as usize;
            [pixel.saturating_sub(1), pixel + 1].map(|place| place.min(self.size[axis] - 1))
        });
        let corners = [(left, top), (right, top), (left, bottom), (right, bottom)];
        self.planes.map(|plane| {
            corners.map(|(x, y)| plane[y * self.size[0] + x]).iter().sum::<f32>() / 4.0
        })
    }

    /// The rim of a window (x0, y0, x1, y1), in [0, 1] from the top left.
    pub fn rim(&self, window: [f32; 4]) -> Rim {
        let [columns, rows] = [0, 1].map(|axis| {
            let size = self.size[axis];
            let pixel = |side: f32| (side * size as f32).round() as usize;
            let first = pixel(window[axis]).min(size - 1);
            first..pixel(window[axis + 2]).clamp(first + 1, size)
        });
        let in_rim = |place: usize, span: &Range<usize>| {
            ((place - span.start).min(span.end - 1 - place) as f32) < RIM * span.len() as f32
        };
        let across: Vec<usize> = columns.clone().step_by(STEP).collect();
        let sides: Vec<usize> = across.iter().copied().filter(|&x| in_rim(x, &columns)).collect();
        let mut count = 0.0;
        let mut sums = [0.0; 3];
        let mut products = [[0.0; 3]; 3];
        for y in rows.clone().step_by(STEP) {
            for x in if in_rim(y, &rows) { &across } else { &sides } {
                let colour = self.planes.map(|plane| f64::from(plane[y * self.size[0] + x]));
                count += 1.0;
                for ((sum, row), value) in sums.iter_mut().zip(&mut products).zip(colour) {
                    *sum += value;
                    row.iter_mut().zip(colour).for_each(|(sum, other)| *sum += value * other);
                }
            }
        }
        let mean = sums.map(|sum| sum / count);
        let covariance = |i: usize, j: usize| {
            products[i][j] / count - mean[i] * mean[j] + if i == j { TOLERANCE[i] } else { 0.0 }
        };
        let precision = inverse(std::array::from_fn(|i| std::array::from_fn(|j| covariance(i, j))));
        Rim { mean: mean.map(|x| x as f32), precision }
    }
}

impl Rim {
    #[inline(always)]
    pub fn weight(&self, colour: [f32; 3]) -> f32 {
        let offset: [f32; 3] = std::array::from_fn(|c| colour[c] - self.mean[c]);
        let dot = |row: [f32; 3]| row[0] * offset[0] + row[1] * offset[1] + row[2] * offset[2];
        FLOOR + dot(self.precision.map(dot))
    }
}
