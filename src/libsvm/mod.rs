//! LIBSVM text: a row a line, as `label,label qid:7 index:value index:value # comment`.
//!
//! The text is cut into chunks of whole lines. A first pass counts what each chunk holds, so that
//! the caller can allocate the output once. A second parses each chunk into its own part of it.
//!
//! ```
//! use hsm_rs::{Context, libsvm::{Output, Plan}};
//!
//! let ctx = Context::new(2)?;
//! let text = b"-1 2:0.5 7:3\n";
//! let plan = Plan::new(&ctx, text)?;
//! assert_eq!((plan.size().rows, plan.size().labels, plan.size().entries), (1, 1, 2));
//! let (mut labels, mut indices, mut values) = ([0.0], [0; 2], [0.0; 2]);
//! let rows = &mut [[0; 3]];
//! let out = Output { rows, labels: &mut labels, indices: &mut indices, values: &mut values };
//! plan.parse(&ctx, text, 1, out)?;
//! assert_eq!((labels, indices, values), ([-1.0], [2, 7], [0.5, 3.0]));
//! # Ok::<(), hsm_rs::Error>(())
//! ```

mod line;
mod number;

use std::ops::Range;

use memchr::memchr;
use rayon::prelude::*;

use crate::error::check_length;
use crate::{Context, Error, Result};
use line::{Line, lines};

/// Small enough to stay in the cache between the searches of a line, and to share out evenly.
const CHUNK_BYTES: usize = 1 << 16;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// How much some text holds. Blank lines and comments are lines, but not rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    pub lines: usize,
    pub rows: usize,
    pub labels: usize,
    pub entries: usize,
}

impl Size {
    fn of(text: &[u8]) -> Self {
        lines(text).map(Self::of_line).fold(Self::default(), Self::plus)
    }

    fn of_line(line: Option<Line>) -> Self {
        let (labels, entries) = line.map_or((0, 0), |line| line.counts());
        Self { lines: 1, rows: line.is_some().into(), labels, entries }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            lines: self.lines + other.lines,
            rows: self.rows + other.rows,
            labels: self.labels + other.labels,
            entries: self.entries + other.entries,
        }
    }
}

/// Where the parsed text goes, row after row.
#[derive(Debug)]
pub struct Output<'a> {
    /// For each row: its line's number, its number of labels, and its number of entries.
    pub rows: &'a mut [[i64; 3]],
    pub labels: &'a mut [f64],
    /// As they are written, since the text does not say whether they start at 0 or 1.
    pub indices: &'a mut [i32],
    pub values: &'a mut [f32],
}

impl<'a> Output<'a> {
    /// Splits off the room for `size`, if there is as much.
    fn take(&mut self, size: Size) -> Option<Output<'a>> {
        Some(Output {
            rows: self.rows.split_off_mut(..size.rows)?,
            labels: self.labels.split_off_mut(..size.labels)?,
            indices: self.indices.split_off_mut(..size.entries)?,
            values: self.values.split_off_mut(..size.entries)?,
        })
    }
}

/// The chunks of one text, and what each holds.
#[derive(Debug)]
pub struct Plan {
    chunks: Vec<(Range<usize>, Size)>,
    bytes: usize,
}

impl Plan {
    pub fn new(ctx: &Context, text: &[u8]) -> Result<Self> {
        let ranges = cut(text);
        let measure = |range: Range<usize>| {
            let size = Size::of(&text[range.clone()]);
            ctx.advance(1).map(|()| (range, size))
        };
        let chunks: Result<_> =
            ctx.run(ranges.len(), || ranges.into_par_iter().map(measure).collect());
        Ok(Self { chunks: chunks?, bytes: text.len() })
    }

    pub fn size(&self) -> Size {
        self.chunks.iter().map(|(_, size)| *size).fold(Size::default(), Size::plus)
    }

    /// Parses the planned `text`, whose first line has the number `first_line`.
    ///
    /// Of several faults the first is reported, on any number of threads.
    pub fn parse(
        &self,
        ctx: &Context,
        text: &[u8],
        first_line: usize,
        mut out: Output,
    ) -> Result<()> {
        let size = self.size();
        check_length("text", text.len(), self.bytes)?;
        check_length("rows", out.rows.len(), size.rows)?;
        check_length("labels", out.labels.len(), size.labels)?;
        check_length("indices", out.indices.len(), size.entries)?;
        check_length("values", out.values.len(), size.entries)?;

        let mut line = first_line;
        let mut tasks = Vec::with_capacity(self.chunks.len());
        for (range, size) in &self.chunks {
            let part = out.take(*size).expect("the lengths were checked");
            tasks.push((&text[range.clone()], line, part));
            line += size.lines;
        }
        let fault = ctx.run(tasks.len(), || {
            tasks.into_par_iter().find_map_first(|(chunk, line, part)| {
                parse_chunk(chunk, line, part).and_then(|()| ctx.advance(1)).err()
            })
        });
        fault.map_or(Ok(()), Err)
    }
}

fn cut(text: &[u8]) -> Vec<Range<usize>> {
    let mut start = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
    let mut ranges = Vec::new();
    while start < text.len() {
        let least = text.len().min(start + CHUNK_BYTES);
        let end = memchr(b'\n', &text[least..]).map_or(text.len(), |at| least + at + 1);
        ranges.push(start..end);
        start = end;
    }
    ranges
}

fn parse_chunk(text: &[u8], first_line: usize, mut out: Output) -> Result<()> {
    for (number, line) in (first_line..).zip(lines(text)) {
        let Some(line) = line else { continue };
        let fault = |cause| Error::Syntax { line: number, cause };
        let labels = line.parse_labels(out.labels).map_err(fault)?;
        let entries = line.parse_entries(out.indices, out.values).map_err(fault)?;
        let row = out.take(Size { lines: 1, rows: 1, labels, entries });
        let row = row.ok_or_else(|| fault(line::CHANGED.into()))?;
        row.rows[0] = [number, labels, entries].map(|count| count as i64);
    }
    Ok(())
}
