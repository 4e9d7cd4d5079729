//! The core against naive f64 references, at every SIMD level, without Python.

mod common;

use common::{Sample, powers, random, relationship};
use hsm_rs::codebook::{Neighbour, Words};
use hsm_rs::descriptor::{DenseSift, Descriptor, Image};
use hsm_rs::kernel::{
    Function, Kernel, Precision, Relationship, ValueMap, exact_gram, expanded_gram, single_gram,
};
use hsm_rs::linalg::Packed;
use hsm_rs::matrix::{Features, summarise};
use hsm_rs::runtime::available_levels;
use hsm_rs::svm::{
    GramStore, Loss, Outcome, Pairs, Pass, Problem, Settings, StreamStore, dense_products, descend,
    weighted_sums,
};
use hsm_rs::{Context, Error};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn contexts() -> impl Iterator<Item = Context> {
    available_levels().into_iter().map(|level| Context::new(2).unwrap().with_level(level))
}

fn naive_gram(x: &Sample, r: &[f64], k: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    let (n, regions, _) = x.shape;
    let entry = |ij: usize| {
        let term = |(pq, weight): (usize, &f64)| {
            let pairs = x.region(ij / n, pq / regions).iter().zip(x.region(ij % n, pq % regions));
            let positive = pairs.filter(|(a, b)| **a > 0.0 && **b > 0.0);
            weight * positive.map(|(&a, &b)| k(a.into(), b.into())).sum::<f64>()
        };
        r.iter().enumerate().map(term).sum()
    };
    (0..n * n).map(entry).collect()
}

fn assert_close<T: Copy + Into<f64>>(actual: &[T], expected: &[f64], tolerance: f64) {
    let scale = expected.iter().fold(0.0, |largest: f64, x| largest.max(x.abs()));
    assert_eq!(actual.len(), expected.len());
    for (&actual, expected) in actual.iter().zip(expected) {
        assert!(
            (actual.into() - expected).abs() <= tolerance * scale,
            "{} for {expected}",
            actual.into()
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn exact_kernels(shape in (1..80usize, 1..4usize, 1..40usize), density in 0f32..1.2, seed: u64, kind in 0..5usize) {
        let (kernel, k): (Kernel, fn(f64, f64) -> f64) = match kind {
            0 => (Kernel::Chi2, |x, y| 2.0 * x * y / (x + y)),
            1 => (Kernel::Intersection, f64::min),
            2 => (Kernel::Hellinger, |x, y| (x * y).sqrt()),
            3 => (Kernel::Linear, |x, y| x * y),
            _ => (Kernel::PowerMean(-4.0), |x, y| ((x.powi(-4) + y.powi(-4)) / 2.0).powf(-0.25)),
        };
        let (x, mut weights) = (Sample::new(shape, density, seed), relationship(shape.1));
        if seed.is_multiple_of(2) {
            weights.iter_mut().for_each(|weight| *weight = weight.floor()); // the identity
        }
        let (expected, r) = (naive_gram(&x, &weights, k), Relationship::new(&weights, shape.1)?);
        for ctx in contexts() {
            let (mut single, mut double) = (vec![0f32; expected.len()], vec![0f64; expected.len()]);
            exact_gram(&ctx, kernel, &r, &x.dense(), None, &mut single)?;
            exact_gram(&ctx, kernel, &r, &x.sparse(), Some(&x.dense()), &mut double)?;
            assert_close(&single, &expected, 1e-5);
            assert_close(&double, &expected, 1e-13);
            let mut row = vec![0f32; shape.0];
            single_gram(&ctx, kernel, &r, &x.dense().select(&[0])?, &x.sparse(), &mut row)?;
            assert_close(&row, &expected[..shape.0], 1e-5);
        }
    }

    #[test]
    fn rounded_products(shape in (1..80usize, 1..4usize, 5..100usize), density in 0.02..0.6f32, seed: u64, components in 2..6usize) {
        let (x, weights) = (Sample::new(shape, density, seed), relationship(shape.1));
        let (map, r) = (powers(components), Relationship::new(&weights, shape.1)?);
        let expected = naive_gram(&x, &weights, |a, b| (1..=components as i32).map(|s| (a * b).sqrt().powi(s)).sum());
        for ctx in contexts() {
            let mut gram = vec![0.0; expected.len()];
            expanded_gram(&ctx, (&map, &map), &r, &x.sparse(), Precision::Rounded, &mut gram)?;
            assert_close(&gram, &expected, 5e-4);
        }
    }

    #[test]
    fn both_stores_solve_the_expanded_problem(shape in (2..70usize, 1..6usize, 5..30usize), seed: u64, width in 0..3u32) {
        let (x, weights, n) = (Sample::new(shape, 0.3, seed), relationship(shape.1), shape.0);
        let (map, r) = (powers(1 << width), [Relationship::new(&weights, shape.1)?]);
        let kernel = naive_gram(&x, &weights, |a, b| (1..=1 << width).map(|s| (a * b).sqrt().powi(s)).sum());
        let (positive, costs, zeros): (Vec<_>, _, _) = ((0..n).map(|i| i % 2 == 0).collect(), vec![0.5; n], vec![0.0; n]);
        let settings = Settings { loss: Loss::SquaredHinge, tolerance: 1e-9, max_passes: 10_000, seed };
        for ctx in contexts() {
            let mut gram = vec![0.0; n * n];
            expanded_gram(&ctx, (&map, &map), &r[0], &x.sparse(), Precision::Rounded, &mut gram)?;
            assert_close(&gram, &kernel, 2e-4);
            let stream = StreamStore::new(ctx.level(), (x.sparse(), x.nonzeros()), (&map, &map), &r)?;
            let diagonal = &stream.diagonal(&ctx)?;
            let problem = [Problem { positive: &positive, costs: &costs, diagonal, left: &zeros, right: &zeros, constant: 0.0, start: None }];
            for solutions in [descend(&ctx, &stream, &problem, settings, &[])?, descend(&ctx, &GramStore::new(&gram, n)?, &problem, settings, &[])?] {
                let coefficients = &solutions[0].coefficients;
                prop_assert_eq!(solutions[0].outcome, Outcome::Converged);
                // At the optimum alpha is 2 C times the shortfall of the margin.
                for ((row, coefficient), &positive) in kernel.chunks(n).zip(coefficients).zip(&positive) {
                    let score: f64 = row.iter().zip(coefficients).map(|(k, c)| k * c).sum();
                    let margin = if positive { score } else { -score };
                    prop_assert!((coefficient.abs() - (1.0 - margin).max(0.0)).abs() < 2e-3);
                }
            }
        }
    }

    #[test]
    fn maps_relative_to_an_origin(shape in (1..80usize, 1..4usize, 1..40usize), density in 0f32..1.2, share in 0f32..1.2, seed: u64, root: bool) {
        let (x, n, width) = (Sample::new(shape, density, seed), shape.0, shape.1 * shape.2);
        let origin: Vec<f64> = random(width, share, !seed).into_iter().map(f64::from).collect();
        let f = |value: f64| if root { value.sqrt() } else { value };
        let moved = |(i, &value): (usize, &f32)| f(value.into()) - f(origin[i % width]);
        let rows: Vec<f64> = x.values.iter().enumerate().map(moved).collect();
        let entry = |ij: usize| (0..width).map(|t| rows[ij / n * width + t] * rows[ij % n * width + t]).sum();
        let expected: Vec<f64> = (0..n * n).map(entry).collect();
        let map = ValueMap::relative_to(if root { Function::SquareRoot } else { Function::Identity }, &origin);
        let r = [Relationship::identity(shape.1)];
        for (ctx, features) in contexts().flat_map(|ctx| [x.dense(), x.sparse()].map(|features| (Context::new(2).unwrap().with_level(ctx.level()), features))) {
            let mut gram = vec![0.0; n * n];
            expanded_gram(&ctx, (&map, &map), &r[0], &features, Precision::Full, &mut gram)?;
            assert_close(&gram, &expected, 1e-5);
            let stream = StreamStore::new(ctx.level(), (features, x.nonzeros()), (&map, &map), &r)?;
            assert_close(&stream.diagonal(&ctx)?, &expected.iter().copied().step_by(n + 1).collect::<Vec<_>>(), 1e-5);
        }
    }

    #[test]
    fn packed_products(rows in 0..20usize, depth in 1..70usize, columns in 1..140usize, seed: u64) {
        let (a, b) = (random(rows * depth, 1.0, seed), random(depth * columns, 1.0, !seed));
        let packed = Packed::from_fn(depth, columns, |k, j| b[k * columns + j]);
        for level in available_levels() {
            let mut out = vec![0.0; rows * packed.stride()];
            packed.add_product(level, &a, &mut out);
            for (a, out) in a.chunks(depth).zip(out.chunks(packed.stride())) {
                let entry = |j: usize| (0..depth).map(|k| f64::from(a[k]) * f64::from(b[k * columns + j])).sum();
                assert_close(&out[..columns], &(0..columns).map(entry).collect::<Vec<_>>(), 1e-6);
            }
        }
    }

    #[test]
    fn passes_over_pairs(shape in (1..90usize, 1..4usize, 1..70usize), density in 0f32..1.2, count in 1..80usize, share in 0f32..1.0, seed: u64) {
        let (x, map, len) = (Sample::new(shape, density, seed), powers(2), 2 * shape.1 * shape.2);
        let (vectors, all) = (random(count * len, 1.0, !seed), random(shape.0 * count, share, seed));
        let mapped = |i: usize, t: usize| f64::from(x.values[(i * len + t) / 2]).powf((t % 2 + 1) as f64 / 2.0);
        let product = |pair: usize| (0..len).map(|t| mapped(pair / count, t) * f64::from(vectors[pair % count * len + t])).sum();
        let sum = |ct: usize| (0..shape.0).map(|i| f64::from(all[i * count + ct / len]) * mapped(i, ct % len)).sum();
        let held: Vec<usize> = (0..all.len()).filter(|&pair| all[pair] != 0.0).collect();
        let starts: Vec<_> = (0..=shape.0).map(|i| held.partition_point(|&pair| pair < i * count) as i64).collect();
        let (problems, factors): (Vec<_>, Vec<_>) = held.iter().map(|&pair| ((pair % count) as u32, all[pair])).unzip();
        for (ctx, x) in contexts().zip([x.sparse(), x.dense()].into_iter().cycle()) {
            let pass = Pass::new(&ctx, &x, &map, Pairs::new(&starts, &problems, count)?)?;
            let (mut products, mut sums, mut every) = (vec![0.0; held.len()], vec![0.0; count * len], vec![0.0; all.len()]);
            pass.products(&ctx, &vectors, &mut products)?;
            pass.sums(&ctx, &factors, &mut sums)?;
            dense_products(&ctx, &x, &map, &vectors, &mut every)?;
            assert_close(&products, &held.iter().copied().map(product).collect::<Vec<_>>(), 1e-5);
            assert_close(&sums, &(0..count * len).map(sum).collect::<Vec<_>>(), 1e-5);
            assert_close(&every, &(0..all.len()).map(product).collect::<Vec<_>>(), 1e-5);
        }
    }

    #[test]
    fn nearest_words(count in 5..400usize, dimension in 1..150usize, k in 1..6usize, seed: u64) {
        let (mut words, mut points) = (random(count * dimension, 0.7, seed), random(30 * dimension, 0.7, !seed));
        // Repeated points are answered from memory: in a run, across batches, and after others.
        for copy in [9, 10, 11, 12, 13, 14, 20, 29] {
            points.copy_within(8 * dimension..9 * dimension, copy * dimension);
        }
        // Unequal lengths give each panel of words its own step.
        for (word, length) in words.chunks_mut(dimension).zip(random(count, 1.0, seed / 2)) {
            word.iter_mut().for_each(|x| *x *= 2.0 * length);
        }
        for ctx in contexts() {
            let mut found = vec![Neighbour::default(); 30 * k];
            Words::new(ctx.level(), &words, dimension)?.nearest(&ctx, &points, k, &mut found)?;
            for (point, found) in points.chunks(dimension).zip(found.chunks(k)) {
                let distance = |word: &[f32]| word.iter().zip(point).map(|(a, b)| f64::from(a - b).powi(2)).sum();
                let mut all: Vec<f64> = words.chunks(dimension).map(distance).collect();
                let chosen: Vec<f64> = found.iter().map(|n| all[n.word as usize]).collect();
                all.sort_by(f64::total_cmp);
                assert_close(&chosen, &all[..k], 1e-6);
            }
        }
    }
}

/// Runs of one sign are as long as a vector can be for its largest value, and sum furthest from 0.
#[test]
fn integer_sums_do_not_overflow() {
    for dimension in [32, 64, 128, 200, 512, 600] {
        let run = |ones: usize| (0..dimension).map(move |t| if t < ones { 1.0 } else { -1.0 });
        let pairs = (0..dimension).step_by(7).map(|ones| run(ones).chain(run(ones).map(|x| -x)));
        let points: Vec<f32> = pairs.flatten().collect();
        // Only a large codebook is searched in bytes. Of equal words, the first wins.
        let words = points.repeat((200 * dimension).div_ceil(points.len()));
        for ctx in contexts() {
            let mut found = vec![Neighbour::default(); points.len() / dimension];
            let search = Words::new(ctx.level(), &words, dimension).unwrap();
            search.nearest(&ctx, &points, 1, &mut found).unwrap();
            assert!(found.iter().zip(0..).all(|(neighbour, i)| neighbour.word == i));
        }
    }
}

#[test]
fn weights_survive_rows_in_order_of_class() {
    const ROWS: usize = 200_000;
    let x = Sample::new((ROWS, 1, 4), 1.0, 0);
    let coefficients: Vec<f64> = (0..ROWS).map(|i| if i < ROWS / 2 { 0.7 } else { -0.7 }).collect();
    let term = |t: usize, i: usize| coefficients[i] * f64::from(x.values[4 * i + t]);
    let expected: Vec<f64> = (0..4).map(|t| (0..ROWS).map(|i| term(t, i)).sum()).collect();
    for ctx in contexts() {
        let mut sums = [0.0; 4];
        weighted_sums(&ctx, &x.dense(), &Function::Identity.into(), &coefficients, &mut sums)
            .unwrap();
        assert_close(&sums, &expected, 1e-5);
    }
}

#[test]
fn callers_with_one_thread_each_get_their_own() {
    let worker = |ctx: &Context| ctx.pool().install(|| std::thread::current().id());
    let (first, second) = (Context::new(1).unwrap(), Context::new(1).unwrap());
    assert_ne!(worker(&first), worker(&second));
}

#[test]
fn a_cancelled_call_stops() {
    let (ctx, x) = (Context::new(2).unwrap(), Sample::new((4, 2, 3), 1.0, 0));
    ctx.cancel();
    let result = exact_gram(
        &ctx,
        Kernel::Chi2,
        &Relationship::identity(2),
        &x.dense(),
        None,
        &mut [0f32; 16],
    );
    assert!(matches!(result, Err(Error::Cancelled)));
}

#[test]
fn bad_input_is_an_error() {
    let (ctx, values) = (Context::new(1).unwrap(), &[1f32, 2.0][..]);
    assert!(matches!(Features::dense(values, 1, 1, 3), Err(Error::Length { expected: 3, .. })));
    assert!(matches!(
        Features::sparse(values, &[0, 3], &[0, 1], 1, 2),
        Err(Error::MalformedSparse(_))
    ));
    let check = |columns| summarise(&ctx, &Features::sparse(values, &[0, 2], columns, 1, 2)?);
    assert!(matches!(check(&[0, 2]), Err(Error::MalformedSparse(_))));
    assert!(check(&[1, 0]).unwrap().unsorted);
    let sift = DenseSift::new(4, vec![3], 0.0, 0.0, false).unwrap();
    let grids = sift.grids(&Image::new(&[0.0; 81], 9, 9).unwrap());
    assert!(matches!(grids, Err(Error::ImageTooSmall { minimum: 10, .. })));
}
