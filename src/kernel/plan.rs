//! How a Gram product is stored and cut, so that each part stays in the right cache.

use super::Relationship;
use super::additive::Term;
use super::chunking::{Chunking, Storage};
use crate::Context;
use crate::matrix::{Features, density};
use crate::runtime::Real;

/// Lines in a panel that stays in the first-level cache, and in half of a small second-level one:
/// at 256 bytes a line, 32 KiB and 256 KiB.
const LINES: (usize, usize) = (128, 1024);
/// The lines of a sparse panel that a row should meet. More gain less than the cache that they take.
const MET: f64 = 100.0;
/// The least and the most memory for packed images, unless a quarter of the Gram matrix is more.
/// Less stays in cache, and costs fewer page faults.
const PACKED_BYTES: (usize, usize) = (4 << 20, 48 << 20);
/// Each read of a region starts with a cache miss, so it should bring about this many non-zeros.
const RUN: f64 = 128.0;

/// Whether a product may take the shortcut through 16-bit integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    Full,
    /// Values are rounded to about 1e-4 of an image's largest, so none may dwarf the rest.
    Rounded,
}

/// The cut of the words that are packed first; the rest follow in ranges of the same length.
pub(super) fn plan<T: Real, K: Term>(
    ctx: &Context,
    precision: Precision,
    r: &Relationship,
    (x, y): (&Features, Option<&Features>),
    components: usize,
) -> Chunking {
    let regions = x.regions();
    let other = y.unwrap_or(x);
    let share = density(ctx, other);
    // A small panel pays off only if each row has enough work in it.
    let reuse = share * r.nonzeros() as f64 / regions as f64;
    let long = ((MET / share) as usize).clamp(LINES.1 / 2, LINES.1);
    let (storage, lines) = if !K::BILINEAR && r.is_identity() && share > dense_from::<K>() {
        (Storage::Dense, LINES.0)
    } else if !K::BILINEAR {
        (Storage::Sparse, if reuse > 0.5 { LINES.0 } else { long })
    } else if precision == Precision::Rounded && components > 1 && share <= 2.0 * dense_from::<K>()
    {
        (Storage::Rounded, long)
    } else if share > dense_from::<K>() {
        (Storage::Dense, 2 * LINES.0)
    } else {
        (Storage::Sparse, long)
    };
    let shift = (lines / (regions * components)).max(1).ilog2();

    let value_bytes = (components * size_of::<T>()) as f64;
    // A sparse entry also has a place, of 4 bytes, and a rounded one packed pairs, of 4 each.
    let word_bytes = |x: &Features, share: f64| {
        (x.rows() * regions) as f64
            * match storage {
                Storage::Dense => value_bytes,
                Storage::Sparse => (value_bytes + 4.0) * share,
                Storage::Rounded => {
                    (value_bytes + 4.0 * (1 + components.div_ceil(2)) as f64) * share
                }
            }
    };
    let both = word_bytes(other, share) + y.map_or(0.0, |_| word_bytes(x, density(ctx, x)));
    let quarter = x.rows() * other.rows() * size_of::<T>() / 4;
    let within = |bytes: usize| (bytes.max(quarter) as f64 / both) as usize;
    let words = ((RUN / share) as usize).clamp(within(PACKED_BYTES.0), within(PACKED_BYTES.1));
    let words = words.clamp(1, x.words()).next_multiple_of(1 << shift);
    Chunking { words: 0..words, shift, regions, storage }
}

/// Above this share of non-zeros the dense product beats the sparse one, or twice it the rounded.
/// It saves loads, which matter less the more a term costs.
fn dense_from<K: Term>() -> f64 {
    K::COST as f64 / (K::COST as f64 + 1.85)
}
