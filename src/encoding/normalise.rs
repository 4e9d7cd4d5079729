//! Power and norm normalisation of one region.

use fearless_simd::dispatch;
use rayon::prelude::*;

use crate::error::check_value;
use crate::runtime::Real;
use crate::{Context, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Norm {
    L1,
    L2,
}

/// `sign(x) |x|^power`, then division by a norm. A region of zeros stays zero.
#[derive(Clone, Copy, Debug)]
pub struct Normalisation {
    pub power: f64,
    pub norm: Option<Norm>,
}

/// Sums in f64, in lanes that the compiler can vectorise.
#[inline(always)]
fn sum<T: Real>(values: &[T], term: impl Fn(f64) -> f64) -> f64 {
    let (chunks, tail) = values.as_chunks::<16>();
    let mut lanes = [0.0; 16];
    for chunk in chunks {
        lanes.iter_mut().zip(chunk).for_each(|(lane, &x)| *lane += term(x.into()));
    }
    lanes.iter().sum::<f64>() + tail.iter().map(|&x| term(x.into())).sum::<f64>()
}

/// Divides each word of `dimension` values by sqrt(l^2 + `floor` m^2), where l is its length and m
/// the mean length. The floor keeps a word that caught next to nothing from becoming pure noise.
#[inline(always)]
pub(super) fn level_words(values: &mut [f32], dimension: usize, floor: f64) {
    let square = |word: &[f32]| sum(word, |x| x * x);
    let squares: Vec<f64> = values.chunks_exact(dimension).map(square).collect();
    let mean = squares.iter().map(|square| square.sqrt()).sum::<f64>() / squares.len() as f64;
    for (word, square) in values.chunks_exact_mut(dimension).zip(squares) {
        divide(word, (square + floor * mean * mean).sqrt());
    }
}

#[inline(always)]
fn divide<T: Real>(values: &mut [T], norm: f64) {
    let scale = if norm > 0.0 { norm.recip() } else { 0.0 };
    // Narrow values go twice as fast with a factor of their own type, if that can hold it.
    let narrow = T::of(scale);
    if (1e-30..1e30).contains(&scale) {
        values.iter_mut().for_each(|x| *x *= narrow);
    } else {
        values.iter_mut().for_each(|x| *x = T::of((*x).into() * scale));
    }
}

impl Normalisation {
    #[inline(always)]
    pub(crate) fn apply<T: Real>(&self, values: &mut [T]) {
        if self.power == 0.5 {
            for x in values.iter_mut() {
                let root = if *x < T::ZERO { -*x } else { *x }.root();
                *x = if *x < T::ZERO { -root } else { root };
            }
        } else if self.power != 1.0 {
            for x in values.iter_mut().filter(|x| **x != T::ZERO) {
                *x = T::of((*x).into().abs().powf(self.power).copysign((*x).into()));
            }
        }
        let norm = match self.norm {
            None => return,
            Some(Norm::L1) => sum(values, f64::abs),
            Some(Norm::L2) => sum(values, |x| x * x).sqrt(),
        };
        divide(values, norm);
    }

    /// Normalises each run of `values` that ends at one of `ends`, on all threads.
    pub fn apply_to_runs<T: Real>(
        &self,
        ctx: &Context,
        mut values: &mut [T],
        ends: &[i64],
    ) -> Result<()> {
        let fits =
            ends.is_sorted() && ends.iter().all(|&end| (0..=values.len() as i64).contains(&end));
        check_value(
            fits,
            "the ends of the regions",
            "increasing, within the values",
            values.len(),
        )?;
        let mut runs = Vec::with_capacity(ends.len());
        let mut start = 0;
        for &end in ends {
            let run;
            (run, values) = values.split_at_mut((end - start) as usize);
            runs.push(run);
            start = end;
        }
        ctx.run(0, || {
            runs.into_par_iter().try_for_each(|run| {
                dispatch!(ctx.level(), _ => self.apply(run));
                ctx.check()
            })
        })
    }
}
