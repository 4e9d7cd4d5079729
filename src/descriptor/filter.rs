//! Separable filters and gradients, a row at a time. Borders repeat their last pixel.

use fearless_simd::{f32x16, prelude::*};

use super::ring::Ring;

/// Rows are padded to a multiple of this many values, so that loops need no tail.
pub(super) const PADDING: usize = 32;

/// Writes `sum_k taps[k] * source[start(k)..]` to `out`, whose length is padded.
#[inline(always)]
pub(super) fn combine<S: Simd>(
    simd: S,
    taps: &[f32],
    source: &[f32],
    starts: &[usize],
    out: &mut [f32],
) {
    for (index, out) in out.as_chunks_mut::<PADDING>().0.iter_mut().enumerate() {
        let mut sums = [f32x16::splat(simd, 0.0); PADDING / 16];
        for (&tap, start) in taps.iter().zip(starts) {
            let start = start + index * PADDING;
            for (sum, values) in sums.iter_mut().zip(source[start..start + PADDING].as_chunks().0) {
                *sum = f32x16::load_array_ref(simd, values).mul_add(tap, *sum);
            }
        }
        for (sum, out) in sums.into_iter().zip(out.as_chunks_mut().0) {
            sum.store_array(out);
        }
    }
}

/// Fills the `margin` pixels on each side of a row of `width` pixels of `DEPTH` values.
#[inline(always)]
pub(super) fn repeat_borders<const DEPTH: usize>(row: &mut [f32], margin: usize, width: usize) {
    let pixels = row.as_chunks_mut::<DEPTH>().0;
    let (first, last) = (pixels[margin], pixels[margin + width - 1]);
    pixels[..margin].fill(first);
    pixels[margin + width..][..margin].fill(last);
}

/// A Gaussian blur of `plane`, in rows of the returned stride with one more pixel on each side.
#[inline(always)]
pub(super) fn blur<S: Simd>(simd: S, plane: &[f32], width: usize, sigma: f32) -> (Vec<f32>, usize) {
    let height = plane.len() / width;
    let padded = width.next_multiple_of(PADDING);
    let radius = (4.0 * sigma).ceil() as usize;
    let weight = |k: usize| (-0.5 * ((k as f32 - radius as f32) / sigma.max(1e-3)).powi(2)).exp();
    let total: f32 = (0..=2 * radius).map(weight).sum();
    let taps: Vec<f32> = (0..=2 * radius).map(|k| weight(k) / total).collect();

    let stride = padded + 2;
    let shifts: Vec<usize> = (0..taps.len()).collect();
    let mut ring = Ring::new(taps.len(), padded);
    let mut row = vec![0.0; padded + 2 * radius];
    let mut starts = Vec::new();
    let mut out = vec![0.0; height * stride];
    for (y, out) in out.chunks_exact_mut(stride).enumerate() {
        while ring.pushed() < height.min(y + radius + 1) {
            row[radius..radius + width].copy_from_slice(&plane[ring.pushed() * width..][..width]);
            repeat_borders::<1>(&mut row, radius, width);
            combine(simd, &taps, &row, &shifts, ring.push());
        }
        let rows = ring.rows_around(y, radius, height, &mut starts);
        combine(simd, &taps, rows, &starts, &mut out[1..=padded]);
        // Extrapolating makes the central difference at the border a one-sided one.
        out[0] = 2.0 * out[1] - out[2];
        out[width + 1] = 2.0 * out[width] - out[width - 1];
    }
    (out, stride)
}

/// The angle of (x, y) in eighths of a turn, in [0, 8], to within 2e-5.
#[inline(always)]
pub(super) fn octants<S: Simd>(x: f32x16<S>, y: f32x16<S>) -> f32x16<S> {
    // Abramowitz and Stegun, 4.4.47.
    const ARCTANGENT: [f32; 5] = [0.020_835_1, -0.085_133, 0.180_141, -0.330_299_5, 0.999_866];
    let ratio = x.abs().min(y.abs()) / x.abs().max(y.abs()).max(f32::MIN_POSITIVE);
    let mut series = f32x16::splat(x.token(), 0.0);
    for coefficient in ARCTANGENT {
        series = series.mul_add(ratio * ratio, coefficient / std::f32::consts::FRAC_PI_4);
    }
    let angle = series * ratio;
    let angle = y.abs().simd_gt(x.abs()).select(-angle + 2.0, angle);
    let angle = x.simd_lt(0.0).select(-angle + 4.0, angle);
    y.simd_lt(0.0).select(-angle + 8.0, angle)
}
