//! Descriptors, codebooks and encoders, on a generated texture. Throughput is in descriptors.

#[path = "../tests/common/mod.rs"]
mod common;

use std::time::Duration;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use hsm_rs::Context;
use hsm_rs::codebook::{self, Lasso, Mixture, MixtureParameters, Neighbour, Words};
use hsm_rs::descriptor::{
    ColorStats, DenseSift, Descriptor, Grid, Hog, Image, Symmetric, Symmetry, extract,
};
use hsm_rs::encoding::{
    Cells, Code, Destination, Encoder, Norm, Normalisation, Patches, Projection,
};
use hsm_rs::linalg::Packed;

const SIDE: usize = 256;

/// Overlapping discs, which have edges at all angles and scales, as photographs do.
fn texture() -> Vec<f32> {
    let mut pixels = vec![0.5; SIDE * SIDE];
    for &[x, y, size, grey] in common::random(4 * 900, 1.0, 0).as_chunks().0 {
        for (i, pixel) in pixels.iter_mut().enumerate() {
            let (dx, dy) =
                ((i % SIDE) as f32 / SIDE as f32 - x, (i / SIDE) as f32 / SIDE as f32 - y);
            if dx.hypot(dy) < 0.01 + 0.1 * size.powi(3) {
                *pixel = grey;
            }
        }
    }
    pixels
}

fn describe(ctx: &Context, descriptor: &dyn Descriptor, image: &Image) -> Vec<f32> {
    let count: usize = descriptor.grids(image).unwrap().iter().map(Grid::count).sum();
    let mut out = vec![0.0; count * descriptor.dimension(1)];
    extract(ctx, descriptor, image, &mut vec![[0.0; 2]; count], &mut out).unwrap();
    out
}

fn stages(c: &mut Criterion) {
    let (ctx, pixels) = (Context::new(0).unwrap(), texture());
    let (image, level) = (Image::new(&pixels, SIDE, SIDE).unwrap(), ctx.level());
    let sift = DenseSift::new(4, vec![2, 3, 5, 8, 12], 1.0 / 6.0, 0.005, true).unwrap();
    let points = describe(&ctx, &sift, &image);
    let count = points.len() / 128;
    let pick = |words: usize| {
        points.chunks(128).step_by(count / words).take(words).flatten().copied().collect::<Vec<_>>()
    };
    let (words, atoms) = (pick(1000), pick(1024));
    let mut mixture = MixtureParameters {
        weights: vec![0.01; 100],
        means: pick(100),
        variances: vec![2e-3; 12_800],
    };
    codebook::fit_mixture(&ctx, &points, &mut mixture, &[1e-4; 128], (5, 0.0)).unwrap();

    let mut group = c.benchmark_group("one thread");
    for (name, descriptor) in [
        ("SIFT", &sift as &dyn Descriptor),
        ("SIFT in any turn", &Symmetric::new(sift.clone(), Symmetry::Any)),
        ("HOG", &Hog::new(8, 2, 9).unwrap()),
        ("colour, one channel", &ColorStats::new(5, vec![4, 10]).unwrap()),
    ] {
        let grids = descriptor.grids(&image).unwrap();
        group.throughput(Throughput::Elements(grids.iter().map(|grid| grid.count() as u64).sum()));
        group.bench_function(name, |b| {
            b.iter(|| {
                grids.iter().try_for_each(|grid| {
                    descriptor.describe(level, &image, grid, &mut |_, _| Ok(()))
                })
            })
        });
    }
    group.throughput(Throughput::Elements(count as u64));
    let (packed, mut products) =
        (Packed::from_fn(128, 1024, |t, k| atoms[k * 128 + t]), vec![0.0; 48 * 1024]);
    group.bench_function("product by 128 x 1024", |b| {
        b.iter(|| {
            points.chunks(48 * 128).for_each(|rows| packed.add_product(level, rows, &mut products))
        })
    });
    let search = |words: &[f32]| Words::new(level, words, 128).unwrap();
    for (name, code) in [
        ("hard votes", Code::Votes { words: search(&words), neighbours: 1, sharpness: 0.0 }),
        ("soft votes", Code::Votes { words: search(&words), neighbours: 5, sharpness: 30.0 }),
        ("VLAD", Code::Residuals(search(&mixture.means))),
        ("Fisher", Code::Fisher(Mixture::new(level, &mixture).unwrap())),
        ("sparse codes", Code::Sparse(Lasso::new(&ctx, &atoms, 128, 0.15).unwrap())),
    ] {
        let cells = Cells::new(&[[0.0, 0.0, 1.0, 1.0], [0.0, 0.0, 0.5, 1.0], [0.0, 0.5, 1.0, 1.0]])
            .unwrap();
        let (projection, how) = (
            Projection::new(128, None, 0.0).unwrap(),
            Normalisation { power: 0.5, norm: Some(Norm::L2) },
        );
        let encoder = Encoder::new(level, projection, code, cells, how, None).unwrap();
        let mut out = vec![0.0; encoder.shape().0 * encoder.shape().1];
        group.bench_function(format!("image to {name}"), |b| {
            b.iter(|| encoder.encode_image(&sift, &image, None, &mut out))
        });
        let stride = encoder.shape().1;
        let destination = Destination { scales: &[1.0; 3], first: 0, stride };
        let patches = Patches::new(&ctx, encoder.into(), &sift, &image, None, 0.02).unwrap();
        group.bench_function(format!("window from coded {name}"), |b| {
            b.iter(|| patches.pool_windows(&ctx, &[[0.0, 0.0, 1.0, 1.0]], destination, &mut out))
        });
    }
    group.finish();

    let mut group = c.benchmark_group("all threads");
    group.throughput(Throughput::Elements(count as u64));
    let (prepared, mut nearest) = (search(&words), vec![Neighbour::default(); count]);
    group.bench_function("nearest word", |b| {
        b.iter(|| prepared.nearest(&ctx, &points, 1, &mut nearest))
    });
    group.bench_function("k-means iteration", |b| {
        b.iter(|| codebook::kmeans(&ctx, &points, 128, &mut words.clone(), (1, 0.0)))
    });
    group.bench_function("EM iteration", |b| {
        b.iter(|| {
            codebook::fit_mixture(&ctx, &points, &mut mixture.clone(), &[1e-4; 128], (1, 0.0))
        })
    });
    group.bench_function("dictionary learning", |b| {
        b.iter(|| {
            codebook::learn_dictionary(
                &ctx,
                &points,
                128,
                &mut atoms.clone(),
                0.15,
                (count / 512, 512),
            )
        })
    });
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(200)).measurement_time(Duration::from_secs(1));
    targets = stages
}
criterion_main!(benches);
