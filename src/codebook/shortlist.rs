//! The words that rough scores cannot rule out.
//!
//! A word's score is its product with the point, less half its squared length. One sweep keeps only
//! the best score of each group of four words; the few groups that may matter are then reopened.

use fearless_simd::{f32x16, prelude::*};

use crate::linalg::{Estimate, Scale, load, mask_at_least, panel_width};
use crate::runtime::Aligned;

const PANEL: usize = panel_width::<f32>();
/// A group is the words of a panel that share a lane.
const LANES: usize = 16;
/// Groups are listed so many at a time, wanted or not, which spares an unpredictable branch.
const AT_A_TIME: usize = 4;

#[derive(Debug, Default)]
pub(super) struct Shortlist {
    scales: Vec<Scale>,
    /// The most that any word of each group can score.
    ceilings: Aligned<f32>,
    groups: Vec<u32>,
    places: Vec<u32>,
}

impl Shortlist {
    /// Makes room for the scores of `stride` words, padding included.
    pub fn fit(&mut self, stride: usize) {
        let groups = stride / PANEL * LANES;
        self.scales.resize(stride / PANEL, Scale::default());
        self.ceilings.scratch(groups.next_multiple_of(64)).fill(f32::NEG_INFINITY);
        self.groups.resize(groups + AT_A_TIME, 0);
        self.places.resize(stride + 1, 0);
    }

    /// Fills the scales and ceilings. Returns a score that `k` words are sure to reach.
    #[inline(always)]
    fn sweep<S: Simd>(&mut self, simd: S, estimate: Estimate, offsets: &[f32], k: usize) -> f32 {
        let nothing = f32x16::splat(simd, f32::NEG_INFINITY);
        let mut floors = nothing;
        let panels = estimate.values.as_chunks::<PANEL>().0.iter();
        let panels = panels.zip(offsets.as_chunks::<PANEL>().0).zip(estimate.scales());
        let kept = self.scales.iter_mut().zip(self.ceilings.as_chunks_mut().0);
        for (((values, offsets), scale), (kept, ceilings)) in panels.zip(kept) {
            *kept = scale;
            let mut scores = [nothing; PANEL / LANES];
            for (i, score) in scores.iter_mut().enumerate() {
                let offsets = load(simd, offsets, LANES * i);
                *score = load(simd, values, LANES * i).mul_add(scale.factor, offsets);
            }
            let best = scores[0].max(scores[1]).max(scores[2].max(scores[3]));
            floors = floors.max(best + scale.low);
            (best + scale.high).store_array(ceilings);
        }
        // The k-th best of the lanes is no better than the k-th best of all.
        for _ in 1..k {
            floors = floors.simd_eq(floors.reduce_max()).select(nothing, floors);
        }
        floors.reduce_max().max(f32::MIN)
    }

    /// Lists the groups that may reach `least`, and returns their number.
    #[inline(always)]
    fn list_groups<S: Simd>(&mut self, simd: S, least: f32) -> usize {
        let ceilings = &self.ceilings[..(self.scales.len() * LANES).next_multiple_of(64)];
        let mut len = 0;
        for (index, ceilings) in ceilings.as_chunks().0.iter().enumerate() {
            let mut mask = mask_at_least(simd, ceilings, least);
            let mut end = len;
            len += mask.count_ones() as usize;
            loop {
                for group in &mut self.groups[end..end + AT_A_TIME] {
                    *group = 64 * index as u32 + mask.trailing_zeros();
                    mask &= mask.wrapping_sub(1);
                }
                end += AT_A_TIME;
                if mask == 0 {
                    break;
                }
            }
        }
        len
    }

    /// The places of the words that may be among the `k` nearest. `offsets` are minus half their
    /// squared lengths, and minus infinity for padding.
    #[inline(always)]
    pub fn of<S: Simd>(
        &mut self,
        simd: S,
        estimate: Estimate,
        offsets: &[f32],
        k: usize,
    ) -> &[u32] {
        let least = self.sweep(simd, estimate, offsets, k);
        let count = self.list_groups(simd, least);
        let (values, offsets) = (estimate.values.as_chunks::<PANEL>().0, offsets.as_chunks().0);
        let places = &mut self.places[..];
        let mut len = 0;
        for &group in &self.groups[..count] {
            let (panel, lane) = (group as usize / LANES, group as usize % LANES);
            let (values, offsets): (_, &[f32; PANEL]) = (&values[panel], &offsets[panel]);
            let Scale { factor, high, .. } = self.scales[panel];
            for i in 0..PANEL / LANES {
                let word = LANES * i + lane;
                places[len] = (panel * PANEL + word) as u32;
                len += usize::from(values[word] * factor + offsets[word] + high >= least);
            }
        }
        &places[..len]
    }
}
