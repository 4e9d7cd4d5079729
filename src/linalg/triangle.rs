//! Completing a symmetric matrix, of which only half was computed.

use rayon::prelude::*;

use crate::runtime::Real;

/// Copies the lower triangle over the upper. Rows are `stride` apart.
pub(crate) fn mirror<T: Real>(matrix: &mut [T], stride: usize) {
    mirror_from(matrix, stride, 0);
}

/// The same within some `rows`, the first of which is row `first`.
fn mirror_from<T: Real>(rows: &mut [T], n: usize, first: usize) {
    /// Rows transposed at a time: a cache line of f32.
    const BAND: usize = 16;
    let count = rows.len() / n;
    if count <= BAND {
        for i in 0..count {
            (i + 1..count).for_each(|j| rows[i * n + first + j] = rows[j * n + first + i]);
        }
        return;
    }
    let (top, bottom) = rows.split_at_mut(count / 2 * n);
    let middle = first + count / 2;
    top.par_chunks_mut(BAND * n).enumerate().with_min_len(4).for_each(|(band, top)| {
        for (index, lower) in bottom.chunks(BAND * n).enumerate() {
            for (i, upper) in top.chunks_exact_mut(n).enumerate() {
                for (out, lower) in upper[middle + index * BAND..].iter_mut().zip(lower.chunks(n)) {
                    *out = lower[first + band * BAND + i];
                }
            }
        }
    });
    rayon::join(|| mirror_from(top, n, first), || mirror_from(bottom, n, middle));
}
