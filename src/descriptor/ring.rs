//! The latest rows of an image, which are all that a filter needs, and few enough to stay in cache.

use crate::runtime::Aligned;

/// Rows of equal length, of which only the latest are kept.
pub(super) struct Ring {
    values: Aligned<f32>,
    /// The rows kept: a power of two, so that finding one needs no division.
    slots: usize,
    stride: usize,
    pushed: usize,
}

impl Ring {
    /// Keeps at least `rows` rows of `stride` values.
    pub fn new(rows: usize, stride: usize) -> Self {
        let slots = rows.next_power_of_two();
        Self { values: Aligned::zeros(slots * stride), slots, stride, pushed: 0 }
    }

    #[inline(always)]
    pub fn stride(&self) -> usize {
        self.stride
    }

    /// The rows written so far, which is also the number of the next.
    #[inline(always)]
    pub fn pushed(&self) -> usize {
        self.pushed
    }

    #[inline(always)]
    fn start(&self, row: usize) -> usize {
        (row & (self.slots - 1)) * self.stride
    }

    /// The next row, to be written over the oldest.
    #[inline(always)]
    pub fn push(&mut self) -> &mut [f32] {
        let start = self.start(self.pushed);
        self.pushed += 1;
        &mut self.values[start..][..self.stride]
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f32] {
        &self.values[self.start(row)..][..self.stride]
    }

    /// Returns all values, and sets `starts` to where the rows within `radius` of `y` lie in them.
    /// Beyond an image of `height` rows, its first and last repeat.
    #[inline(always)]
    pub fn rows_around(
        &self,
        y: usize,
        radius: usize,
        height: usize,
        starts: &mut Vec<usize>,
    ) -> &[f32] {
        let rows = (y..=y + 2 * radius).map(|row| row.saturating_sub(radius).min(height - 1));
        starts.clear();
        starts.extend(rows.map(|row| self.start(row)));
        &self.values
    }
}
