//! Kernels, maps, stores and solvers, on random features shaped like Scene-15's.

#[path = "../tests/common/mod.rs"]
mod common;

use std::time::Duration;

use common::{Sample, powers, random, relationship};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use hsm_rs::kernel::{self, Function, Kernel, PairWeights, Precision, Relationship, ValueMap};
use hsm_rs::svm::{self, GramStore, Loss, Pairs, Pass, Problem, Settings, StreamStore};
use hsm_rs::{Context, search};

const REGIONS: usize = 31;
const WORDS: usize = 1000;
const CLASSES: usize = 15;

fn histograms(n: usize) -> (Sample, Relationship) {
    let r = Relationship::new(&relationship(REGIONS), REGIONS).unwrap();
    (Sample::new((n, REGIONS, WORDS), 0.19, 0), r)
}

/// Throughput is in terms k(x, y) that are evaluated.
fn exact(c: &mut Criterion) {
    let (ctx, mut group) = (Context::new(0).unwrap(), c.benchmark_group("exact"));
    let (dense, (real, r)) = (Sample::new((768, 1, 2048), 1.0, 0), histograms(128));
    for kernel in [
        Kernel::Chi2,
        Kernel::Intersection,
        Kernel::Hellinger,
        Kernel::Linear,
        Kernel::PowerMean(-8.0),
    ] {
        let mixed = matches!(kernel, Kernel::Hellinger | Kernel::Linear);
        for (name, x, r, partners) in [
            ("dense", &dense, &Relationship::identity(1), 1),
            ("full R", &real, &r, if mixed { 1 } else { REGIONS }),
        ] {
            let (n, features) = (x.shape.0, x.sparse());
            let mut out = vec![0f32; n * n];
            group.throughput(Throughput::Elements((n * x.nonzeros() * partners) as u64));
            group.bench_function(format!("{kernel:?}, {name}"), |b| {
                b.iter(|| kernel::exact_gram(&ctx, kernel, r, &features, Some(&features), &mut out))
            });
        }
    }
}

/// Throughput is in non-zeros times images met, over one triangle.
fn expanded(c: &mut Criterion) {
    const N: usize = 1536;
    let (ctx, (x, r), mut out) = (Context::new(0).unwrap(), histograms(N), vec![0.0; N * N]);
    let mut group = c.benchmark_group("expanded Gram");
    group.throughput(Throughput::Elements((x.nonzeros() * (N + 64) / 2) as u64));
    let linear = ValueMap::from(Function::Identity);
    for (name, map) in [("linear", linear), ("table of 2", powers(2)), ("table of 3", powers(3))] {
        group.bench_function(name, |b| {
            b.iter(|| {
                kernel::expanded_gram(
                    &ctx,
                    (&map, &map),
                    &r,
                    &x.sparse(),
                    Precision::Rounded,
                    &mut out,
                )
            })
        });
    }
}

fn maps(c: &mut Criterion) {
    let (ctx, (x, r)) = (Context::new(0).unwrap(), histograms(300));
    let groups: Vec<u32> = (0..300).map(|i| i % CLASSES as u32).collect();
    let (weights, table) = (vec![1.0; 300], relationship(CLASSES));
    let mut group = c.benchmark_group("maps");
    group.throughput(Throughput::Elements(x.nonzeros() as u64));
    // Fitted and Fourier maps are both tables; they differ in their number of components.
    for (name, map, components) in [
        ("linear", ValueMap::from(Function::Identity), 1),
        ("root", ValueMap::from(Function::SquareRoot), 1),
        ("table of 2", powers(2), 2),
        ("table of 3", powers(3), 3),
    ] {
        let width = REGIONS * WORDS * components;
        let (mut mapped, mut sums) = (vec![0.0; 300 * width], vec![0.0; CLASSES * width]);
        group.bench_function(format!("feature map, {name}"), |b| {
            b.iter(|| kernel::feature_map(&ctx, &x.sparse(), &map, &r, &mut mapped))
        });
        group.bench_function(format!("class sums, {name}"), |b| {
            b.iter(|| {
                kernel::group_sums(
                    &ctx,
                    &x.sparse(),
                    &map,
                    (&groups, &weights),
                    0..WORDS,
                    &mut sums,
                )
            })
        });
        let (model, mut scores) = (random(width * CLASSES, 1.0, 1), vec![0.0; 300 * CLASSES]);
        group.bench_function(format!("predict, {name}"), |b| {
            b.iter(|| svm::scores(&ctx, &x.sparse(), &map, &model, &mut scores))
        });
    }
    let pair_weights = [PairWeights { groups: &groups, table: &table }];
    group.bench_function("intersection affinity", |b| {
        b.iter(|| kernel::intersection_affinity(&ctx, &x.sparse(), &weights, &pair_weights))
    });
    let pairs: Vec<_> = (0..REGIONS as u32).flat_map(|p| (0..p).map(move |q| [p, q])).collect();
    let mut products = vec![0f32; 300 * pairs.len()];
    group.bench_function("self-similarity", |b| {
        b.iter(|| {
            kernel::region_kernels(&ctx, Kernel::Linear, &x.dense(), None, &pairs, &mut products)
        })
    });
}

/// Each solver in each store: building the store, then five passes for all classes.
fn solvers(c: &mut Criterion) {
    const N: usize = 512;
    let (ctx, (x, r)) = (Context::new(0).unwrap(), histograms(N));
    let labels: Vec<Vec<bool>> =
        (0..CLASSES).map(|c| (0..N).map(|i| i % CLASSES == c).collect()).collect();
    let (costs, zeros, shared) = (vec![1e-3; N], vec![0.0; N], [r]);
    let settings = Settings { loss: Loss::SquaredHinge, tolerance: 0.0, max_passes: 5, seed: 0 };
    let template = Problem {
        positive: &[],
        costs: &costs,
        diagonal: &[],
        left: &zeros,
        right: &zeros,
        constant: 0.0,
        start: None,
    };
    let problems =
        |diagonal| labels.iter().map(move |positive| Problem { positive, diagonal, ..template });
    let (two, four, linear) = (powers(2), powers(4), ValueMap::from(Function::Identity));
    // Algorithm 3 has two different sides; its three components are padded to four.
    let other = common::scaled_powers(4, 1.1);

    let mut group = c.benchmark_group("solvers");
    let solvers = [("linear", (&linear, &linear)), ("sl", (&two, &two)), ("ga", (&four, &other))];
    let stream =
        |maps| StreamStore::new(ctx.level(), (x.sparse(), x.nonzeros()), maps, &shared).unwrap();
    let diagonals = solvers.map(|(_, maps)| stream(maps).diagonal(&ctx).unwrap());
    let by_gram = |problems: &[Problem], fill: &dyn Fn(&mut [f32]) -> hsm_rs::Result<()>| {
        let mut gram = vec![0.0; N * N];
        fill(&mut gram)?;
        svm::descend(&ctx, &GramStore::new(&gram, N)?, problems, settings, &[])
    };
    for ((name, maps), diagonal) in solvers.into_iter().zip(&diagonals) {
        let problems: Vec<_> = problems(diagonal).collect();
        group.bench_function(format!("{name}, stream"), |b| {
            b.iter(|| svm::descend(&ctx, &stream(maps), &problems, settings, &[]))
        });
        group.bench_function(format!("{name}, gram"), |b| {
            b.iter(|| {
                by_gram(&problems, &|out| {
                    kernel::expanded_gram(
                        &ctx,
                        maps,
                        &shared[0],
                        &x.sparse(),
                        Precision::Rounded,
                        out,
                    )
                })
            })
        });
    }
    let problems: Vec<_> = problems(&diagonals[1]).collect();
    group.bench_function("exact, gram", |b| {
        b.iter(|| {
            by_gram(&problems, &|out| {
                kernel::exact_gram(&ctx, Kernel::Chi2, &shared[0], &x.sparse(), None, out)
            })
        })
    });
}

/// The primal solver's passes, over dense rows that each lie near four of 100 margins.
fn primal(c: &mut Criterion) {
    const N: usize = 30_000;
    let (ctx, sample) = (Context::new(0).unwrap(), Sample::new((N, 1, 768), 1.0, 0));
    let (x, map) = (sample.dense(), ValueMap::from(Function::Identity));
    let starts: Vec<_> = (0..=N as i64).map(|image| 4 * image).collect();
    let problems: Vec<_> = (0..4 * N as u32).map(|pair| pair * 37 % 100).collect();
    let pass = Pass::new(&ctx, &x, &map, Pairs::new(&starts, &problems, 100).unwrap()).unwrap();
    let (vectors, factors) = (random(100 * 768, 1.0, 1), random(4 * N, 1.0, 2));
    let mut out = vec![0.0; 100 * N];
    let mut group = c.benchmark_group("primal");
    group.throughput(Throughput::Elements(sample.values.len() as u64));
    group.bench_function("all products", |b| {
        b.iter(|| svm::dense_products(&ctx, &x, &map, &vectors, &mut out))
    });
    group.bench_function("products", |b| {
        b.iter(|| pass.products(&ctx, &vectors, &mut out[..4 * N]))
    });
    group.bench_function("sums", |b| b.iter(|| pass.sums(&ctx, &factors, &mut out[..100 * 768])));
}

/// Throughput is in indexed images times queries.
fn queries(c: &mut Criterion) {
    const N: usize = 1 << 20;
    let (ctx, mut group) = (Context::new(0).unwrap(), c.benchmark_group("queries"));
    let codes: Vec<_> = random(N * 128, 1.0, 0).iter().map(|x| (5e3 * x) as i16).collect();
    for count in [1, 64] {
        let queries = random(count * 128, 1.0, 1);
        let (mut cosines, mut rows) = (vec![0.0; 10 * count], vec![0; 10 * count]);
        group.throughput(Throughput::Elements((N * count) as u64));
        group.bench_function(format!("compact, {count}"), |b| {
            b.iter(|| search::most_similar(&ctx, &codes, (&queries, 128), &mut cosines, &mut rows))
        });
    }
    let ((sample, r), mut out) = (histograms(1000), vec![0.0; 1000]);
    let (query, images) = (sample.sparse().select(&[0]).unwrap(), sample.sparse());
    group.throughput(Throughput::Elements(1000));
    group.bench_function("exact, 1", |b| {
        b.iter(|| kernel::single_gram(&ctx, Kernel::Chi2, &r, &query, &images, &mut out))
    });
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(200)).measurement_time(Duration::from_secs(1));
    targets = exact, expanded, maps, solvers, primal, queries
}
criterion_main!(benches);
