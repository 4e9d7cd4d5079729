//! The dual variables of one [`Problem`]: steps, shrinking, momentum and the stopping rule.
//!
//! With more images than dimensions, plain descent creeps along the null space of K, about
//! 1 / (2 C K_ii) of the way a pass. Nesterov's momentum between passes, restarted whenever the gap
//! grows, takes the square root of that. It may carry a variable past its bound; scores stay
//! consistent, because they are linear in the variables, and the next visit brings it back.

use super::{Loss, Outcome, Problem, Settings, Solution};
use crate::Result;
use crate::error::check_length;

/// What the next sweep over the images does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// Applies the starting coefficients to the store's state.
    Restore,
    /// Steps along each coordinate that is not shrunk, and estimates the gap on the way.
    Descend,
    /// Scores every image without stepping: the true gap, and a fresh choice of what to shrink.
    Verify,
    Done(Outcome),
}

/// One image's share of a problem, in one place, because images are visited at random.
#[derive(Clone, Copy, Debug)]
struct Coordinate {
    alpha: f64,
    /// C_i y_i.
    signed_cost: f64,
    /// The change of alpha since the end of the last pass.
    moved: f32,
    diagonal: f32,
    left: f32,
    right: f32,
}

/// Sums over one sweep.
#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    gap: f64,
    dual: f64,
    squared_violation: f64,
    worst_violation: f64,
    violations: usize,
}

/// The dual variables of one problem.
pub(super) struct Dual {
    pub phase: Phase,
    /// Which images the next sweep visits.
    pub visits: Vec<bool>,
    coordinates: Vec<Coordinate>,
    settings: Settings,
    constant: f64,
    /// `sum_j a_j y_j`, and the same weighted by `right_j`.
    sums: (f64, f64),
    /// The dual objective when it was last verified.
    objective: f64,
    /// Passes since the momentum restarted, and the last one's estimate of the gap.
    streak: (usize, f64),
    /// An image at a bound is shrunk when its gradient points outwards by more than this.
    slack: f64,
    /// The estimated relative gap at which to verify next.
    verify_at: f64,
    tally: Tally,
    passes: usize,
    relative_gap: f64,
}

/// Scores are f32, so smaller violations of optimality are rounding.
const RESOLUTION: f64 = 5e-7;
/// The shrinking threshold, in typical violations of the last sweep.
const SLACK: f64 = 1.5;
/// Margins are of order 1; no convergent descent violates them by this much.
const DIVERGENCE: f64 = 1e4;

impl Dual {
    pub const BYTES_AN_IMAGE: usize = size_of::<Coordinate>() + size_of::<bool>();

    pub fn new(problem: &Problem, settings: Settings, images: usize) -> Result<Self> {
        let Problem { positive, costs, diagonal, left, right, constant, start } = *problem;
        check_length("labels", positive.len(), images)?;
        for values in [costs, diagonal, left, right].into_iter().chain(start) {
            check_length("a problem's data", values.len(), images)?;
        }
        let coordinate = |i: usize| {
            let sign = if positive[i] { 1.0 } else { -1.0 };
            let unbounded = settings.loss == Loss::SquaredHinge && costs[i] > 0.0;
            let upper = if unbounded { f64::INFINITY } else { costs[i] };
            Coordinate {
                alpha: start.map_or(0.0, |start| (sign * start[i]).min(upper).max(0.0)),
                signed_cost: sign * costs[i],
                moved: 0.0,
                diagonal: (diagonal[i] - left[i] - right[i] + constant).max(0.0) as f32,
                left: left[i] as f32,
                right: right[i] as f32,
            }
        };
        let mut dual = Self {
            phase: Phase::Descend,
            visits: costs.iter().map(|&cost| cost > 0.0).collect(),
            coordinates: (0..images).map(coordinate).collect(),
            settings,
            constant,
            sums: (0.0, 0.0),
            objective: 0.0,
            streak: (0, f64::INFINITY),
            slack: f64::INFINITY,
            verify_at: settings.tolerance.max(0.01),
            tally: Tally::default(),
            passes: 0,
            relative_gap: 1.0,
        };
        if start.is_some() {
            dual.phase = Phase::Restore;
            dual.visits = dual.coordinates.iter().map(|c| c.alpha > 0.0).collect();
        }
        Ok(dual)
    }

    /// Lists which of `images` the sweep visits, by their positions, and starts fetching them.
    #[inline(always)]
    pub fn select(&self, images: &[u32], slots: &mut Vec<usize>) {
        slots.resize(images.len(), 0);
        let mut len = 0;
        for (slot, &image) in images.iter().enumerate() {
            slots[len] = slot;
            len += usize::from(self.visits[image as usize]);
        }
        slots.truncate(len);
        // Read together, these cache misses overlap; each visit would wait for its own.
        let read =
            slots.iter().map(|&slot| self.coordinates[images[slot] as usize].alpha.to_bits());
        std::hint::black_box(read.fold(0, |all, bits| all | bits));
    }

    /// The score of image `i`, from its score in the store.
    #[inline(always)]
    pub fn score(&self, i: usize, stored: f32) -> f64 {
        let left = f64::from(self.coordinates[i].left);
        f64::from(stored) + ((self.constant - left) * self.sums.0 - self.sums.1)
    }

    /// Visits image `i`, whose score in the store is `stored`. Returns the change of `a_i y_i`.
    #[inline(always)]
    pub fn visit(&mut self, i: usize, stored: f32) -> f64 {
        let score = self.score(i, stored);
        let c = &mut self.coordinates[i];
        let sign = 1f64.copysign(c.signed_cost);
        let cost = c.signed_cost.abs();
        let alpha = c.alpha;
        let mut step = alpha;
        if self.phase != Phase::Restore {
            let margin = sign * score;
            let shortfall = (1.0 - margin).max(0.0);
            let (ridge, upper, loss) = match self.settings.loss {
                Loss::Hinge => (0.0, cost, cost * shortfall),
                Loss::SquaredHinge => (0.5 / cost, f64::INFINITY, cost * shortfall * shortfall),
            };
            let gradient = margin - 1.0 + ridge * alpha;
            self.tally.gap += loss + alpha * (margin - 1.0 + 0.5 * ridge * alpha);
            self.tally.dual += alpha * (1.0 - 0.5 * (margin + ridge * alpha));
            if (alpha == 0.0 && gradient >= 0.0) || (alpha == upper && gradient <= 0.0) {
                self.visits[i] = gradient.abs() <= self.slack;
                return 0.0;
            }
            self.tally.squared_violation += gradient * gradient;
            self.tally.worst_violation = self.tally.worst_violation.max(gradient.abs());
            self.tally.violations += 1;
            if self.phase == Phase::Verify {
                return 0.0;
            }
            let curvature = (f64::from(c.diagonal) + ridge).max(f64::MIN_POSITIVE);
            c.alpha = (alpha - gradient / curvature).max(0.0).min(upper);
            step = c.alpha - alpha;
            c.moved += step as f32;
        }
        self.sums.0 += sign * step;
        self.sums.1 += sign * step * f64::from(c.right);
        sign * step
    }

    /// Chooses the next phase from the sweep just made. Returns the momentum: the store's state
    /// must move on by this share of its change since the last call, as the variables have.
    pub fn finish_sweep(&mut self) -> f32 {
        let tally = std::mem::take(&mut self.tally);
        if self.phase == Phase::Verify {
            self.objective = tally.dual;
        }
        let gap = tally.gap.max(0.0);
        let relative_gap =
            gap / (self.objective.max(tally.dual).max(0.0) + gap).max(f64::MIN_POSITIVE);
        let resolved = tally.worst_violation < RESOLUTION;
        let typical = (tally.squared_violation / tally.violations.max(1) as f64).sqrt();
        let Settings { tolerance, max_passes, .. } = self.settings;
        let before = self.phase;
        self.phase = match before {
            Phase::Done(_) => return 0.0,
            _ if typical > DIVERGENCE || !tally.gap.is_finite() => Phase::Done(Outcome::Diverged),
            Phase::Restore => Phase::Verify,
            Phase::Descend => {
                self.passes += 1;
                self.slack = SLACK * typical;
                let due = relative_gap <= self.verify_at || resolved || self.passes >= max_passes;
                if due { Phase::Verify } else { Phase::Descend }
            }
            Phase::Verify => {
                self.relative_gap = relative_gap;
                // Verifying on the way lets wrongly shrunk images back in before the end.
                self.verify_at = tolerance.max(relative_gap / 30.0);
                if relative_gap <= tolerance || resolved {
                    Phase::Done(Outcome::Converged)
                } else if self.passes >= max_passes {
                    Phase::Done(Outcome::OutOfPasses)
                } else {
                    Phase::Descend
                }
            }
        };
        if self.phase == Phase::Verify {
            self.visits
                .iter_mut()
                .zip(&self.coordinates)
                .for_each(|(v, c)| *v = c.signed_cost != 0.0);
        }
        let onward =
            (before, self.phase) == (Phase::Descend, Phase::Descend) && gap < 1.1 * self.streak.1;
        self.streak = (if onward { self.streak.0 + 1 } else { 0 }, gap);
        let momentum =
            (self.streak.0.saturating_sub(1) as f32 / (self.streak.0 + 5) as f32).min(0.9);
        self.extrapolate(momentum);
        momentum
    }

    fn extrapolate(&mut self, momentum: f32) {
        for (c, visit) in self.coordinates.iter_mut().zip(&mut self.visits) {
            c.moved *= momentum;
            let sign = 1f64.copysign(c.signed_cost);
            let step = f64::from(c.moved);
            c.alpha += step;
            self.sums.0 += sign * step;
            self.sums.1 += sign * step * f64::from(c.right);
            *visit |= step != 0.0;
        }
    }

    pub fn into_solution(self, scores: Vec<f64>) -> Solution {
        Solution {
            coefficients: self
                .coordinates
                .iter()
                .map(|c| c.alpha.copysign(c.signed_cost))
                .collect(),
            scores,
            passes: self.passes,
            relative_gap: self.relative_gap,
            outcome: if let Phase::Done(outcome) = self.phase {
                outcome
            } else {
                Outcome::OutOfPasses
            },
        }
    }
}
