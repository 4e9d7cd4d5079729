//! One line of LIBSVM text. A fault is returned as the words that describe it.

use memchr::{memchr_iter, memchr2, memchr3};

use super::number;

/// Only a mapped file that another program writes to can hold more than was counted.
pub const CHANGED: &str = "the text changed while it was read";
/// The most bytes of a faulty word that a message shows.
const SHOWN_BYTES: usize = 40;

/// A row's two parts, without the comment, the query id and the space around them.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    labels: &'a [u8],
    entries: &'a [u8],
}

/// Each line of `text`, or None for one without a row. Lines end in LF, CR LF or CR.
pub fn lines(mut text: &[u8]) -> impl Iterator<Item = Option<Line<'_>>> {
    std::iter::from_fn(move || {
        if text.is_empty() {
            return None;
        }
        let (content, rest) =
            text.split_at(memchr3(b'\n', b'\r', b'#', text).unwrap_or(text.len()));
        let ending = &rest[memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())..];
        text = ending.strip_prefix(b"\r\n").or(ending.get(1..)).unwrap_or_default();
        Some(Line::new(content.trim_ascii()))
    })
}

impl<'a> Line<'a> {
    fn new(content: &'a [u8]) -> Option<Self> {
        let first = first_word(content);
        let labels = if first.contains(&b':') { &[] } else { first };
        let mut entries = content[labels.len()..].trim_ascii_start();
        if entries.starts_with(b"qid:") {
            entries = entries[first_word(entries).len()..].trim_ascii_start();
        }
        (!content.is_empty()).then_some(Self { labels, entries })
    }

    /// The numbers of labels and of entries, if the line is well formed.
    pub fn counts(&self) -> (usize, usize) {
        (self.label_words().count(), memchr_iter(b':', self.entries).count())
    }

    fn label_words(&self) -> impl Iterator<Item = &[u8]> {
        self.labels.split(|&byte| byte == b',').filter(|_| !self.labels.is_empty())
    }

    /// Writes the labels to the start of `out`, and returns their number.
    pub fn parse_labels(&self, out: &mut [f64]) -> Result<usize, String> {
        let mut count = 0;
        for word in self.label_words() {
            let label = number::finite(word)
                .ok_or_else(|| format!("the label {} is not a finite number", show(self.labels)))?;
            *out.get_mut(count).ok_or(CHANGED)? = label;
            count += 1;
        }
        Ok(count)
    }

    /// Writes the entries to the starts of `indices` and `values`, and returns their number.
    pub fn parse_entries(&self, indices: &mut [i32], values: &mut [f32]) -> Result<usize, String> {
        let mut rest = self.entries;
        let mut previous = -1;
        let mut count = 0;
        while !rest.is_empty() {
            let Some((index, value, after)) = entry(rest) else {
                let form = "index:value, with an index below 2^31 and a finite float32 value";
                return Err(format!("{} is not {form}", show(rest)));
            };
            if index <= previous {
                return Err(format!("index {index} follows {previous}, but indices must increase"));
            }
            *indices.get_mut(count).ok_or(CHANGED)? = index;
            *values.get_mut(count).ok_or(CHANGED)? = value;
            count += 1;
            previous = index;
            rest = after.trim_ascii_start();
        }
        Ok(count)
    }
}

/// The `index:value` at the start of `text`, and the text after it.
#[inline(always)]
fn entry(text: &[u8]) -> Option<(i32, f32, &[u8])> {
    let (index, rest) = number::index(text)?;
    let rest = rest.strip_prefix(b":")?;
    let (value, rest) = match number::quick_value(rest) {
        Some((value, [b' ', after @ ..])) => (value, after),
        _ => {
            let (word, after) = rest.split_at(first_word(rest).len());
            (number::finite(word)? as f32, after)
        }
    };
    value.is_finite().then_some((index, value, rest))
}

fn first_word(text: &[u8]) -> &[u8] {
    &text[..text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len())]
}

#[cold]
fn show(text: &[u8]) -> String {
    let word = first_word(text);
    format!("'{}'", word[..word.len().min(SHOWN_BYTES)].escape_ascii())
}
