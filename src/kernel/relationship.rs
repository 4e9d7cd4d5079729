//! The relationship matrix R, kept by its non-zeros.

use crate::Result;
use crate::error::{check_length, check_value};

/// Any square matrix of weights for pairs of regions.
#[derive(Clone, Debug, PartialEq)]
pub struct Relationship {
    rows: Vec<Vec<(usize, f64)>>,
}

impl Relationship {
    /// From `regions` x `regions` weights, by rows.
    pub fn new(weights: &[f64], regions: usize) -> Result<Self> {
        check_value(regions > 0, "N", "positive", regions)?;
        check_length("R", weights.len(), regions * regions)?;
        let sparse = |row: &[f64]| row.iter().copied().enumerate().filter(|e| e.1 != 0.0).collect();
        Ok(Self { rows: weights.chunks_exact(regions).map(sparse).collect() })
    }

    /// Spatial pyramid matching.
    pub fn identity(regions: usize) -> Self {
        Self { rows: (0..regions).map(|p| vec![(p, 1.0)]).collect() }
    }

    pub fn regions(&self) -> usize {
        self.rows.len()
    }

    /// The pairs (q, R_pq) of row `p` whose weight is not zero.
    pub fn row(&self, p: usize) -> &[(usize, f64)] {
        &self.rows[p]
    }

    pub fn nonzeros(&self) -> usize {
        self.rows.iter().map(Vec::len).sum()
    }

    pub fn is_identity(&self) -> bool {
        self.rows.iter().enumerate().all(|(p, row)| row[..] == [(p, 1.0)])
    }

    pub fn transposed(&self) -> Self {
        let mut rows = vec![Vec::new(); self.regions()];
        for (p, row) in self.rows.iter().enumerate() {
            row.iter().for_each(|&(q, weight)| rows[q].push((p, weight)));
        }
        Self { rows }
    }
}
