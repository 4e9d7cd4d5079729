//! Dual coordinate descent with shrinking: Algorithms 1 to 4 of the HSM paper as one loop.
//!
//! All problems visit the images in one shuffled order, so a batch of images is loaded once for
//! all of them, while the previous batch is being used. Problems never read each other's state:
//! each solution is the same on any number of threads, and in any company.

use fearless_simd::{dispatch, prelude::*};
use rand::{SeedableRng, seq::SliceRandom};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use super::dual::{Dual, Phase};
use super::{Problem, Settings, Solution};
use crate::error::check_value;
use crate::runtime::Aligned;
use crate::{Context, Result};

/// Where scores `sum_j a_j y_j K_ij` come from. Each problem has a state, which starts at zero.
pub trait Store: Sync {
    /// Images made ready for use.
    type Batch: Default + Send + Sync;

    fn images(&self) -> usize;
    fn state_len(&self) -> usize;
    fn batch_len(&self, problems: usize) -> usize;
    fn load(&self, images: &[u32], batch: &mut Self::Batch);

    /// The score of `image`, which is number `slot` of `batch`.
    fn score<S: Simd>(
        &self,
        simd: S,
        state: &[f32],
        batch: &Self::Batch,
        slot: usize,
        image: usize,
    ) -> f32;

    /// Adds `change` to the coefficient of `image` in `problem`.
    fn step<S: Simd>(
        &self,
        simd: S,
        state: (&mut [f32], usize),
        batch: &Self::Batch,
        slot: usize,
        image: usize,
        change: f32,
    );
}

struct Learner {
    problem: usize,
    dual: Dual,
    state: Aligned<f32>,
    /// The state at the end of the last sweep.
    previous: Vec<f32>,
    slots: Vec<usize>,
    scores: Vec<f64>,
}

impl Learner {
    #[inline(always)]
    fn visit<S: Simd, K: Store>(&mut self, simd: S, store: &K, images: &[u32], batch: &K::Batch) {
        self.dual.select(images, &mut self.slots);
        for &slot in &self.slots {
            let image = images[slot] as usize;
            let change = self.dual.visit(image, store.score(simd, &self.state, batch, slot, image));
            if change != 0.0 {
                store.step(
                    simd,
                    (&mut self.state[..], self.problem),
                    batch,
                    slot,
                    image,
                    change as f32,
                );
            }
        }
    }

    #[inline(always)]
    fn score<S: Simd, K: Store>(&mut self, simd: S, store: &K, images: &[u32], batch: &K::Batch) {
        for (slot, &image) in images.iter().enumerate() {
            let stored = store.score(simd, &self.state, batch, slot, image as usize);
            self.scores.push(self.dual.score(image as usize, stored));
        }
    }

    fn finish_sweep(&mut self) {
        let momentum = self.dual.finish_sweep();
        for (state, previous) in self.state.iter_mut().zip(&mut self.previous) {
            (*state, *previous) = (*state + momentum * (*state - *previous), *state);
        }
    }
}

/// The memory that [`descend`] takes, its solutions included.
pub fn descent_bytes(store: &impl Store, problems: usize) -> usize {
    let state = 2 * store.state_len() * size_of::<f32>();
    problems * (state + store.images() * (Dual::BYTES_AN_IMAGE + size_of::<f64>()))
}

/// Solves `problems`, which share the images of `store`, then scores the images `probes`.
pub fn descend<K: Store>(
    ctx: &Context,
    store: &K,
    problems: &[Problem],
    settings: Settings,
    probes: &[u32],
) -> Result<Vec<Solution>> {
    let stray = probes.iter().find(|&&image| image as usize >= store.images());
    check_value(stray.is_none(), "a probe", "one of the images", stray)?;
    ctx.run(problems.len(), || {
        let learner = |(problem, data)| {
            let dual = Dual::new(data, settings, store.images())?;
            let state = Aligned::zeros(store.state_len());
            let previous = vec![0.0; store.state_len()];
            Ok(Learner { problem, dual, state, previous, slots: Vec::new(), scores: Vec::new() })
        };
        let mut learners: Vec<_> =
            problems.par_iter().enumerate().map(learner).collect::<Result<_>>()?;
        let mut order: Vec<u32> = (0..store.images() as u32).collect();
        let mut random = Pcg64Mcg::seed_from_u64(settings.seed);
        let (mut current, mut next) = (K::Batch::default(), K::Batch::default());

        let mut running: Vec<&mut Learner> = learners.iter_mut().collect();
        while !running.is_empty() {
            order.shuffle(&mut random);
            let wanted =
                |&image: &u32| running.iter().any(|learner| learner.dual.visits[image as usize]);
            let images: Vec<u32> = order.iter().copied().filter(wanted).collect();

            let mut batches = images.chunks(store.batch_len(running.len())).peekable();
            store.load(batches.peek().unwrap_or(&&[][..]), &mut current);
            while let Some(images) = batches.next() {
                let visit = |learner: &mut &mut Learner| {
                    dispatch!(ctx.level(), simd => learner.visit(simd, store, images, &current));
                    ctx.check()
                };
                let (visited, ()) = rayon::join(
                    || running.par_iter_mut().try_for_each(visit),
                    || store.load(batches.peek().unwrap_or(&&[][..]), &mut next),
                );
                visited?;
                std::mem::swap(&mut current, &mut next);
            }

            let before = running.len();
            running.par_iter_mut().for_each(|learner| learner.finish_sweep());
            running.retain(|learner| !matches!(learner.dual.phase, Phase::Done(_)));
            ctx.advance(before - running.len())?;
        }
        for images in probes.chunks(store.batch_len(learners.len())) {
            store.load(images, &mut current);
            learners.par_iter_mut().for_each(|learner| {
                dispatch!(ctx.level(), simd => learner.score(simd, store, images, &current))
            });
            ctx.check()?;
        }
        Ok(learners.into_iter().map(|learner| learner.dual.into_solution(learner.scores)).collect())
    })
}
