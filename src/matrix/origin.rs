//! Reading features relative to a typical image, so that what all images share never enters a sum.

use std::ops::Range;

use super::Entries;
use crate::runtime::Real;

/// A point, with a value for each column. Reading keeps the columns in which it is not zero, even
/// where the image is. It should be zero wherever most images are, so that sparsity survives.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    /// The columns in which it is not zero.
    columns: Vec<u32>,
    /// What is subtracted from each value as it is read, before any rounding to f32.
    subtracted: Vec<f64>,
}

impl Origin {
    /// Reading gives `x - point`.
    pub fn subtracting(point: &[f64]) -> Self {
        let columns = (0..).zip(point).filter(|entry| *entry.1 != 0.0).map(|entry| entry.0);
        Self { columns: columns.collect(), subtracted: point.to_vec() }
    }

    /// Reading gives `x` itself, for a caller that maps it before subtracting.
    pub fn marking(point: &[f64]) -> Self {
        Self { subtracted: vec![0.0; point.len()], ..Self::subtracting(point) }
    }

    pub fn width(&self) -> usize {
        self.subtracted.len()
    }

    fn columns_within(&self, columns: &Range<usize>) -> &[u32] {
        let rank = |column: usize| self.columns.partition_point(|&own| (own as usize) < column);
        &self.columns[rank(columns.start)..rank(columns.end)]
    }

    /// Replaces `out` by the entries in `columns` at which an image or the origin is not zero.
    /// The image has `values` at the columns `stored`, or at all of `columns` if it is dense.
    #[inline(always)]
    pub(super) fn read<V: Real, T: Real>(
        &self,
        columns: Range<usize>,
        stored: Option<&[i32]>,
        values: &[V],
        out: &mut Entries<T>,
    ) {
        let marked = self.columns_within(&columns);
        match stored {
            Some(stored) => {
                self.merge(stored.iter().map(|&column| column as u32), values, marked, out)
            }
            None if 2 * marked.len() >= columns.len() => self.read_all(columns, values, out),
            None => self.merge(columns.start as u32..columns.end as u32, values, marked, out),
        }
    }

    #[inline(always)]
    fn read_all<V: Real, T: Real>(
        &self,
        columns: Range<usize>,
        values: &[V],
        out: &mut Entries<T>,
    ) {
        let (out_columns, out_values) = out.resized(values.len());
        out_columns.iter_mut().zip(columns.start as u32..).for_each(|(out, column)| *out = column);
        for ((out, &value), origin) in
            out_values.iter_mut().zip(values).zip(&self.subtracted[columns])
        {
            *out = T::of(value.into() - origin);
        }
    }

    #[inline(always)]
    fn merge<V: Real, T: Real>(
        &self,
        columns: impl Iterator<Item = u32>,
        values: &[V],
        marked: &[u32],
        out: &mut Entries<T>,
    ) {
        let (out_columns, out_values) = out.resized(values.len() + marked.len());
        let mut len = 0;
        let mut push = |column: u32, value: f64| {
            out_columns[len] = column;
            out_values[len] = T::of(value - self.subtracted[column as usize]);
            len += 1;
        };
        let mut marked = marked.iter().copied().peekable();
        for (column, &value) in columns.zip(values).filter(|entry| *entry.1 != V::ZERO) {
            while let Some(passed) = marked.next_if(|&next| next < column) {
                push(passed, 0.0);
            }
            marked.next_if_eq(&column);
            push(column, value.into());
        }
        marked.for_each(|column| push(column, 0.0));
        out.resized(len);
    }
}
