//! The region features of many windows of one image, from its coded patches.

use fearless_simd::{Simd, dispatch};
use rayon::prelude::*;

use super::Patches;
use super::pools::Pools;
use crate::error::{check_length, check_value};
use crate::{Context, Result};

/// Where features go among those of other encoders: each region has `stride` values in all, ours
/// start at `first`, and they are multiplied by the region's scale.
#[derive(Clone, Copy, Debug)]
pub struct Destination<'a> {
    pub scales: &'a [f32],
    pub first: usize,
    pub stride: usize,
}

/// What one thread reuses from window to window.
struct Pooler<'a> {
    patches: &'a Patches,
    pools: Pools<'a>,
    /// Those of the window, and of its mirror image.
    features: [Vec<f32>; 2],
}

impl Pooler<'_> {
    #[inline(always)]
    fn pool_side<S: Simd>(&mut self, simd: S, window: [f32; 4], mirrored: bool) -> Result<()> {
        let (regions, width) = self.patches.encoder.shape();
        let out = &mut self.features[usize::from(mirrored)];
        out.resize(regions * width, 0.0);
        let mut textured = false;
        self.pools.clear();
        self.patches.visit(
            window,
            mirrored,
            #[inline(always)]
            |patch| {
                textured |= patch.textured;
                self.pools.add(simd, patch.cell, patch.point, patch.votes, patch.weight);
            },
        )?;
        if textured {
            self.pools.finish(out)
        } else {
            out.fill(0.0)
        }
        Ok(())
    }

    #[inline(always)]
    fn pool<S: Simd>(
        &mut self,
        simd: S,
        window: [f32; 4],
        destination: Destination,
        out: &mut [f32],
    ) -> Result<()> {
        let encoder = &self.patches.encoder;
        for side in 0..=usize::from(self.patches.has_mirror_image()) {
            self.pool_side(simd, window, side == 1)?;
        }
        let [features, mirrored] = &mut self.features;
        if self.patches.has_mirror_image() {
            encoder.add_mirrored(simd, mirrored, features);
        }
        let regions = features.chunks_exact(encoder.code.width()).zip(destination.scales);
        for ((values, scale), out) in regions.zip(out.chunks_exact_mut(destination.stride)) {
            out[destination.first..].iter_mut().zip(values).for_each(|(out, x)| *out = scale * x);
        }
        Ok(())
    }
}

impl Patches {
    /// Writes the features of each window (x0, y0, x1, y1), in [0, 1], on all threads.
    pub fn pool_windows(
        &self,
        ctx: &Context,
        windows: &[[f32; 4]],
        destination: Destination,
        out: &mut [f32],
    ) -> Result<()> {
        let (regions, width) = self.encoder.shape();
        let Destination { scales, first, stride } = destination;
        check_length("the scales", scales.len(), regions)?;
        check_value(first + width <= stride, "the first column", "within the output", first)?;
        check_length("the output", out.len(), windows.len() * regions * stride)?;
        let is_inside =
            |w: &&[f32; 4]| (0..2).all(|a| 0.0 <= w[a] && w[a] < w[a + 2] && w[a + 2] <= 1.0);
        let stray = windows.iter().find(|window| !is_inside(window));
        check_value(stray.is_none(), "a window", "within the image", stray)?;

        // A run of neighbours for each thread: they hold the same patches.
        let run = windows.len().div_ceil(ctx.pool().current_num_threads()).max(1);
        let pool_run = |(windows, out): (&[[f32; 4]], &mut [f32])| {
            let pools = Pools::new(&self.encoder);
            let mut pooler = Pooler { patches: self, pools, features: Default::default() };
            for (&window, out) in windows.iter().zip(out.chunks_exact_mut(regions * stride)) {
                dispatch!(self.encoder.level, simd => pooler.pool(simd, window, destination, out))?;
                ctx.advance(1)?;
            }
            Ok(())
        };
        let runs = windows.par_chunks(run).zip(out.par_chunks_mut(run * regions * stride));
        ctx.run(windows.len(), || runs.try_for_each(pool_run))
    }
}
