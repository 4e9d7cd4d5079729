//! Fisher votes for a patch whose coordinates are appended, in whichever window it turns up.
//!
//! A diagonal Gaussian is the product of one for the patch's looks and one for each coordinate. So
//! the patch is coded once, by its looks, and each window multiplies its few votes by two densities.

use super::code::{Ballots, Vote};
use super::{Code, Projection};
use crate::Result;

/// The steps in which a coordinate's density is tabulated.
const STEPS: usize = 128;
/// No density is lower, so that a product of two stays within f32.
const LEAST_DENSITY: f32 = 1e-12;

/// A line of patches, as one window has them.
#[derive(Default)]
pub(super) struct Placed {
    pub points: Vec<f32>,
    pub ballots: Ballots,
}

#[derive(Debug)]
pub(super) struct Placement {
    /// The mixture without the coordinates.
    pub looks: Code,
    words: usize,
    /// For x and for y, a row of all words' densities at each step.
    densities: [Vec<f32>; 2],
}

impl Placement {
    /// None unless `code` is a mixture, and `projection` appends coordinates.
    pub fn new(projection: &Projection, code: &Code) -> Result<Option<Self>> {
        let length = projection.projected();
        let Code::Fisher(mixture) = code else { return Ok(None) };
        if length == projection.output() {
            return Ok(None);
        }
        let words = mixture.weights().len();
        let densities = [length, length + 1].map(|t| {
            let density = |index: usize| {
                let value = projection.appended((index / words) as f32 / STEPS as f32);
                let (mean, scale) = mixture.along(index % words, t);
                (scale * (-0.5 * ((value - mean) * scale).powi(2)).exp()).max(LEAST_DENSITY)
            };
            (0..(STEPS + 1) * words).map(density).collect()
        });
        Ok(Some(Self { looks: Code::Fisher(mixture.marginal(length)?), words, densities }))
    }

    /// Moves `points` to `positions`. Their votes by looks are those of `ballots` from `first` on.
    #[inline(always)]
    pub fn place(
        &self,
        projection: &Projection,
        points: &[f32],
        (ballots, first): (&Ballots, usize),
        positions: impl ExactSizeIterator<Item = [f32; 2]>,
        out: &mut Placed,
    ) {
        points.clone_into(&mut out.points);
        out.ballots.copy_from(ballots, first..first + positions.len());
        let points = out.points.chunks_exact_mut(projection.output());
        for (i, (point, position)) in points.zip(positions).enumerate() {
            point[projection.projected()..]
                .copy_from_slice(&position.map(|at| projection.appended(at)));
            let votes = out.ballots.of_mut(i);
            if let [Vote { share, .. }] = votes {
                *share = 1.0;
                continue;
            }
            let row = |axis: usize| {
                let step = (position[axis] * STEPS as f32 + 0.5) as usize;
                &self.densities[axis][step * self.words..][..self.words]
            };
            let (across, down) = (row(0), row(1));
            let mut total = 0.0;
            for Vote { word, share } in votes.iter_mut() {
                *share *= across[*word as usize] * down[*word as usize];
                total += *share;
            }
            let unit = total.recip();
            votes.iter_mut().for_each(|vote| vote.share *= unit);
        }
    }
}
