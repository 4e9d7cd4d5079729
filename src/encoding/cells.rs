//! Regions as unions of disjoint cells, so that each descriptor is pooled once.

use std::collections::BTreeMap;

use crate::Result;
use crate::error::check_value;
use crate::matrix::MAX_REGIONS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    Sum,
    /// Of values that are not negative.
    Max,
}

/// The coarsest partition of the unit square that every region respects.
#[derive(Clone, Debug)]
pub struct Cells {
    /// The inner cuts along x and y.
    cuts: [Vec<f32>; 2],
    /// The cell of each rectangle between cuts, by rows.
    cell_of: Vec<u32>,
    /// The cells of each region.
    members: Vec<Vec<u32>>,
    count: usize,
}

impl Cells {
    /// From boxes (x0, y0, x1, y1), which include their top and left sides.
    pub fn new(boxes: &[[f32; 4]]) -> Result<Self> {
        check_value(
            (1..=MAX_REGIONS).contains(&boxes.len()),
            "the regions",
            "from 1 to 4096",
            boxes.len(),
        )?;
        let cuts = [0, 1].map(|axis| {
            let sides = boxes.iter().flat_map(|b| [b[axis], b[axis + 2]]);
            let mut cuts: Vec<f32> = sides.filter(|&cut| 0.0 < cut && cut < 1.0).collect();
            cuts.sort_by(f32::total_cmp);
            cuts.dedup();
            cuts
        });
        let work = (cuts[0].len() + 1) * (cuts[1].len() + 1) * boxes.len();
        check_value(work <= 1 << 28, "the layout's cells times its regions", "at most 2^28", work)?;
        let mut known = BTreeMap::new();
        let mut cell_of = Vec::new();
        let mut members = vec![Vec::new(); boxes.len()];
        for &y in [0.0].iter().chain(&cuts[1]) {
            for &x in [0.0].iter().chain(&cuts[0]) {
                let inside = |b: &[f32; 4]| b[0] <= x && x < b[2] && b[1] <= y && y < b[3];
                let regions: Vec<usize> = (0..boxes.len()).filter(|&p| inside(&boxes[p])).collect();
                let next = known.len() as u32;
                cell_of.push(*known.entry(regions).or_insert_with_key(|regions| {
                    regions.iter().for_each(|&p| members[p].push(next));
                    next
                }));
            }
        }
        Ok(Self { cuts, cell_of, members, count: known.len() })
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn regions(&self) -> usize {
        self.members.len()
    }

    /// How many cuts along `axis` lie at or before `coordinate`.
    #[inline(always)]
    pub(super) fn rank(&self, axis: usize, coordinate: f32) -> usize {
        self.cuts[axis].iter().filter(|&&cut| cut <= coordinate).count()
    }

    /// The cell with these ranks along x and y.
    #[inline(always)]
    pub(super) fn at(&self, [x, y]: [usize; 2]) -> usize {
        self.cell_of[y * (self.cuts[0].len() + 1) + x] as usize
    }

    #[inline(always)]
    pub fn locate(&self, [x, y]: [f32; 2]) -> usize {
        self.at([self.rank(0, x), self.rank(1, y)])
    }

    pub(super) fn of_region(&self, region: usize) -> impl Iterator<Item = usize> {
        self.members[region].iter().map(|&cell| cell as usize)
    }

    /// Writes the pool of `region` from `pools`, which has a row for each cell.
    #[inline(always)]
    pub fn combine(&self, region: usize, pooling: Pooling, pools: &[f32], out: &mut [f32]) {
        let stride = pools.len() / self.count;
        out.fill(0.0);
        for cell in self.of_region(region) {
            let pairs = out.iter_mut().zip(&pools[cell * stride..]);
            match pooling {
                Pooling::Sum => pairs.for_each(|(out, x)| *out += x),
                Pooling::Max => pairs.for_each(|(out, &x)| *out = if x > *out { x } else { *out }),
            }
        }
    }
}
