//! How much a patch counts: how far its colour lies from those of the image's rim, which is usually
//! background. The weight is the squared Mahalanobis distance, in opponent channels.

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

pub(super) struct Foreground<'a> {
    planes: [&'a [f32]; 3],
    size: [usize; 2],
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

impl<'a> Foreground<'a> {
    pub fn new(colours: &Image<'a>) -> Result<Self> {
        check_length("the colours' channels", colours.channels(), 3)?;
        let mut channels = colours.planes();
        let planes: [&[f32]; 3] = std::array::from_fn(|_| channels.next().unwrap_or_default());
        let (width, height) = (colours.width(), colours.height());
        let in_rim =
            |place: usize, side: usize| (place.min(side - 1 - place) as f32) < RIM * side as f32;
        let mut count = 0.0;
        let mut sums = [0.0; 3];
        let mut products = [[0.0; 3]; 3];
        for y in (0..height).step_by(STEP) {
            for x in (0..width).step_by(STEP).filter(|&x| in_rim(y, height) || in_rim(x, width)) {
                let colour = planes.map(|plane| f64::from(plane[y * width + x]));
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
        Ok(Self { planes, size: [width, height], mean: mean.map(|x| x as f32), precision })
    }

    /// The weight of a patch whose centre is `position`, from the mean of four pixels around it.
    pub fn weight(&self, position: [f32; 2]) -> f32 {
        let [[left, right], [top, bottom]] = [0, 1].map(|axis| {
            // A centre lies on a pixel's middle or edge, so the quarter keeps rounding from deciding.
            let pixel = (position[axis] * self.size[axis] as f32 + 0.25) as usize;
            [pixel.saturating_sub(1), pixel + 1].map(|place| place.min(self.size[axis] - 1))
        });
        let corners = [(left, top), (right, top), (left, bottom), (right, bottom)];
        let offset: [f32; 3] = std::array::from_fn(|c| {
            let values = corners.map(|(x, y)| self.planes[c][y * self.size[0] + x]);
            values.iter().sum::<f32>() / 4.0 - self.mean[c]
        });
        let dot = |row: [f32; 3]| row[0] * offset[0] + row[1] * offset[1] + row[2] * offset[2];
        FLOOR + dot(self.precision.map(dot))
    }
}
