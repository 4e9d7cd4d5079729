//! Seeded inputs, shared by the Rust tests and the benches.
#![allow(dead_code, reason = "each target uses some of it")]

use hsm_rs::kernel::{Function, Table, ValueMap};
use hsm_rs::matrix::Features;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

/// Uniform values in (0, 1), of which a share `density` is kept.
pub fn random(len: usize, density: f32, seed: u64) -> Vec<f32> {
    let mut random = Pcg64Mcg::seed_from_u64(seed);
    let mut value = || if random.random::<f32>() < density { random.random() } else { 0.0 };
    (0..len).map(|_| value()).collect()
}

/// Region features, both dense and compressed.
pub struct Sample {
    pub shape: (usize, usize, usize),
    pub values: Vec<f32>,
    nonzeros: Vec<f32>,
    starts: Vec<i64>,
    columns: Vec<i32>,
}

impl Sample {
    pub fn new(shape: (usize, usize, usize), density: f32, seed: u64) -> Self {
        let values = random(shape.0 * shape.1 * shape.2, density, seed);
        let (mut nonzeros, mut starts, mut columns) = (Vec::new(), vec![0], Vec::new());
        for row in values.chunks(shape.1 * shape.2) {
            for (column, &value) in (0..).zip(row).filter(|entry| *entry.1 != 0.0) {
                columns.push(column);
                nonzeros.push(value);
            }
            starts.push(columns.len() as i64);
        }
        Self { shape, values, nonzeros, starts, columns }
    }

    pub fn dense(&self) -> Features<'_> {
        Features::dense(&self.values[..], self.shape.0, self.shape.1, self.shape.2).unwrap()
    }

    pub fn sparse(&self) -> Features<'_> {
        let (_, regions, words) = self.shape;
        Features::sparse(&self.nonzeros[..], &self.starts, &self.columns, regions, words).unwrap()
    }

    pub fn nonzeros(&self) -> usize {
        self.nonzeros.len()
    }

    pub fn region(&self, image: usize, region: usize) -> &[f32] {
        &self.values[(image * self.shape.1 + region) * self.shape.2..][..self.shape.2]
    }
}

/// A full, positive definite R.
pub fn relationship(regions: usize) -> Vec<f64> {
    let weight = |i: usize| 0.7f64.powi((i / regions).abs_diff(i % regions) as i32);
    (0..regions * regions).map(weight).collect()
}

/// A table whose component s is `x^((s + 1) / 2)`.
pub fn powers(components: usize) -> ValueMap {
    scaled_powers(components, 1.0)
}

pub fn scaled_powers(components: usize, scale: f64) -> ValueMap {
    let node = |i: usize| f32::from_bits(((127 - 30) << 23) + ((i as u32) << 15));
    let sample = |i: usize| match i / components {
        0 => 0.0,
        index => node(index).powf((i % components + 1) as f32 / 2.0),
    };
    let samples: Vec<f32> = (0..31 * 256 * components).map(sample).collect();
    Function::Table(Table::new(&samples, components, scale, -30, 8).unwrap()).into()
}
