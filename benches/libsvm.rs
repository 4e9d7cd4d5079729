//! Parsing LIBSVM text, with values as C's `%g` and as scikit-learn write them.

use std::fmt::Write;
use std::time::Duration;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use hsm_rs::Context;
use hsm_rs::libsvm::{Output, Plan};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

fn text(digits: usize) -> String {
    let mut random = Pcg64::seed_from_u64(0);
    let mut text = String::new();
    for row in 0..200 {
        write!(text, "{}", row % 15).unwrap();
        let mut index = 0;
        for _ in 0..5000 {
            index += random.random_range(1..12);
            write!(text, " {index}:{:.digits$}", random.random::<f64>()).unwrap();
        }
        text.push('\n');
    }
    text
}

fn parsing(c: &mut Criterion) {
    let ctx = Context::new(0).unwrap();
    let mut group = c.benchmark_group("libsvm");
    for digits in [6, 16] {
        let text = text(digits).into_bytes();
        let size = Plan::new(&ctx, &text).unwrap().size();
        let rows = &mut vec![[0; 3]; size.rows];
        let labels = &mut vec![0.0; size.labels];
        let indices = &mut vec![0; size.entries];
        let values = &mut vec![0.0; size.entries];
        group.throughput(Throughput::Bytes(text.len() as u64));
        group.bench_function(format!("{digits} digits"), |b| {
            b.iter(|| {
                let plan = Plan::new(&ctx, &text).unwrap();
                plan.parse(&ctx, &text, 1, Output { rows, labels, indices, values }).unwrap()
            })
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(200)).measurement_time(Duration::from_secs(1));
    targets = parsing
}
criterion_main!(benches);
