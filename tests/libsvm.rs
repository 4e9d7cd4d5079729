//! The LIBSVM parser against a naive one, on well-formed, mutated and arbitrary bytes.

use hsm_rs::libsvm::{Output, Plan};
use hsm_rs::{Context, Error};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

#[derive(Debug, Default, PartialEq)]
struct Parsed {
    rows: Vec<[i64; 3]>,
    labels: Vec<f64>,
    indices: Vec<i32>,
    values: Vec<f32>,
}

/// The rows, or the number of the first faulty line.
fn parse(text: &[u8], threads: usize) -> Result<Parsed, usize> {
    let ctx = Context::new(threads).unwrap();
    let plan = Plan::new(&ctx, text).unwrap();
    let size = plan.size();
    let mut rows = vec![[0; 3]; size.rows];
    let mut labels = vec![0.0; size.labels];
    let mut indices = vec![0; size.entries];
    let mut values = vec![0.0; size.entries];
    let out =
        Output { rows: &mut rows, labels: &mut labels, indices: &mut indices, values: &mut values };
    match plan.parse(&ctx, text, 1, out) {
        Ok(()) => Ok(Parsed { rows, labels, indices, values }),
        Err(Error::Syntax { line, .. }) => Err(line),
        Err(other) => panic!("{other}"),
    }
}

fn naive(text: &[u8]) -> Result<Parsed, usize> {
    let text = String::from_utf8_lossy(text).replace("\r\n", "\n");
    let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
    let mut parsed = Parsed::default();
    for (number, line) in (1..).zip(text.split(['\n', '\r'])) {
        naive_line(number, line.split('#').next().unwrap(), &mut parsed).ok_or(number)?;
    }
    Ok(parsed)
}

fn naive_line(number: usize, line: &str, parsed: &mut Parsed) -> Option<()> {
    let mut words = line.split_ascii_whitespace().peekable();
    if words.peek().is_none() {
        return Some(());
    }
    let mut row = [number as i64, 0, 0];
    for label in words.next_if(|word| !word.contains(':')).iter().flat_map(|word| word.split(',')) {
        parsed.labels.push(label.parse().ok().filter(|label: &f64| label.is_finite())?);
        row[1] += 1;
    }
    words.next_if(|word| word.starts_with("qid:"));
    let mut previous = -1;
    for word in words {
        let (index, value) = word.split_once(':')?;
        let plain = index.len() < 20 && !index.starts_with(['+', '-']);
        previous = index.parse().ok().filter(|&index| plain && index > previous)?;
        parsed.indices.push(previous);
        parsed.values.push(Some(value.parse::<f64>().ok()? as f32).filter(|x| x.is_finite())?);
        row[2] += 1;
    }
    parsed.rows.push(row);
    Some(())
}

fn value() -> impl Strategy<Value = String> {
    // Rounding is hardest next to the midpoint of two neighbours in f32.
    let midpoint = (1e-6f32..1e6, -3i64..4, 6usize..21).prop_map(|(low, steps, digits)| {
        let middle = (f64::from(low) + f64::from(low.next_up())) / 2.0;
        format!("{:.digits$e}", f64::from_bits(middle.to_bits().wrapping_add_signed(steps)))
    });
    let spelled = "[-+]?0{0,3}[0-9]{1,12}(\\.0{0,5}[0-9]{0,22})?([eE][-+]?[01]?[0-9])?";
    prop_oneof![midpoint, spelled, "0?\\.0{0,6}[0-9]{1,21}"]
}

fn text() -> impl Strategy<Value = Vec<u8>> {
    let labels = "(-?[0-9](,[0-9]{1,2}){0,2})?( qid:[0-9])?";
    let entries = vec(("[ \t]{1,2}", 1..100_000_000, value()), 0..8);
    let line = (labels, entries, " ?(# 1:2)?(\n|\r\n|\r)").prop_map(|(mut line, entries, end)| {
        let mut index = -1;
        for (space, step, value) in entries {
            index += step;
            line += &format!("{space}{index}:{value}");
        }
        line + &end
    });
    vec(line, 0..6).prop_map(|lines| lines.concat().into_bytes())
}

fn byte() -> impl Strategy<Value = u8> {
    prop_oneof![4 => select(&b"0019::  ..,-+eE#\n\r\t/"[..]), 1 => any::<u8>()]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn well_formed_text(text in text()) {
        prop_assert_eq!(parse(&text, 2).unwrap(), naive(&text).unwrap());
    }

    #[test]
    fn mutated_text(mut text in text(), edits in vec((any::<Index>(), 0..3usize, vec(byte(), 0..3)), 1..4)) {
        for (place, removed, inserted) in edits {
            let start = place.index(text.len() + 1);
            text.splice(start..text.len().min(start + removed), inserted);
        }
        prop_assert_eq!(parse(&text, 2), naive(&text));
    }

    #[test]
    fn arbitrary_bytes(text in vec(byte(), 0..40)) {
        prop_assert_eq!(parse(&text, 2), naive(&text));
    }
}

#[test]
fn many_chunks_give_the_same_rows_and_the_first_fault_on_any_threads() {
    let good: String = (0..20_000).map(|i| format!("{i} {i}:0.{i} 99999:1\r\n\n")).collect();
    let bad = format!("{good}1 2:x\n{good}y\n");
    for threads in [1, 2, 5] {
        assert_eq!(parse(good.as_bytes(), threads), naive(good.as_bytes()));
        assert_eq!(parse(bad.as_bytes(), threads), Err(40_001));
    }
}

#[test]
fn it_can_be_cancelled() {
    let ctx = Context::new(2).unwrap();
    let plan = Plan::new(&ctx, b"\n").unwrap();
    ctx.cancel();
    let out = Output { rows: &mut [], labels: &mut [], indices: &mut [], values: &mut [] };
    assert!(matches!(plan.parse(&ctx, b"\n", 1, out), Err(Error::Cancelled)));
    assert!(matches!(Plan::new(&ctx, b"\n"), Err(Error::Cancelled)));
}
