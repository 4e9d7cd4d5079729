//! Value maps: the two sides, u and v, of an expansion k(x, z) ~ sum_s u_s(x) v_s(z), which turns
//! an additive kernel into a product.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};

use super::{Kernel, Preparation, Table};
use crate::Result;
use crate::error::check_length;
use crate::linalg::subtract;
use crate::matrix::{Entries, Features, Origin};
use crate::runtime::Level;

/// A function that maps zero to zero, so that sparsity survives.
#[derive(Clone, Debug, PartialEq)]
pub enum Function {
    /// Exact for the linear kernel.
    Identity,
    /// Exact for the Hellinger kernel.
    SquareRoot,
    Table(Table),
}

/// One side, u or v, of an expansion: `f(x)`, or `f(x) - f(origin)` for each column.
#[derive(Clone, Debug, PartialEq)]
pub struct ValueMap {
    function: Function,
    origin: Option<Origin>,
    /// `f(origin)` by (column, component). Empty if reading subtracts the origin itself.
    at_origin: Vec<f32>,
}

impl From<Function> for ValueMap {
    fn from(function: Function) -> Self {
        Self { function, origin: None, at_origin: Vec::new() }
    }
}

impl Preparation<f32> for ValueMap {
    fn components(&self) -> usize {
        if let Function::Table(table) = &self.function { table.components() } else { 1 }
    }

    #[inline(always)]
    fn apply<S: Simd>(&self, simd: S, values: &[f32], out: &mut [f32]) {
        let components = self.components();
        let out = &mut out[..values.len() * components];
        match &self.function {
            Function::Identity => Kernel::Linear.apply(simd, values, out),
            Function::SquareRoot => Kernel::Hellinger.apply(simd, values, out),
            Function::Table(table) => specialise!(components in [1, 2, 3, 4] => {
                table.look_up(simd, components, values, out)
            }),
        }
    }

    fn origin(&self) -> Option<&Origin> {
        self.origin.as_ref()
    }

    fn at_origin(&self, x: &Features, words: &Range<usize>) -> Vec<f32> {
        if self.at_origin.is_empty() {
            return Vec::new();
        }
        let columns = words.clone().flat_map(|word| (word..x.width()).step_by(x.words()));
        let count = self.components();
        columns.flat_map(|column| &self.at_origin[column * count..][..count]).copied().collect()
    }
}

impl ValueMap {
    /// The map `f(x) - f(point)`. Centred kernels do not depend on the point, but f32 does.
    pub fn relative_to(function: Function, point: &[f64]) -> Self {
        let mut map = Self::from(function);
        if map.function == Function::Identity {
            map.origin = Some(Origin::subtracting(point));
            return map;
        }
        let values: Vec<f32> = point.iter().map(|&value| value as f32).collect();
        let mut at_origin = vec![0.0; point.len() * map.components()];
        dispatch!(Level::baseline(), simd => map.apply(simd, &values, &mut at_origin));
        Self { origin: Some(Origin::marking(point)), at_origin, ..map }
    }

    pub(crate) fn is_identity(&self) -> bool {
        matches!(self.function, Function::Identity)
    }

    /// Fails unless the origin, if any, has the columns of `x`.
    pub(crate) fn check_fits(&self, x: &Features) -> Result<()> {
        check_length("the origin", self.origin.as_ref().map_or(x.width(), Origin::width), x.width())
    }

    /// The components of `entries`, which were read from this map's origin, written over `buffer`.
    #[inline(always)]
    pub(crate) fn expand<'b, S: Simd>(
        &self,
        simd: S,
        entries: &Entries<f32>,
        buffer: &'b mut Vec<f32>,
    ) -> &'b [f32] {
        let len = entries.values().len() * self.components();
        if buffer.len() < len {
            buffer.resize(len, 0.0);
        }
        let out = &mut buffer[..len];
        self.apply(simd, entries.values(), out);
        if !self.at_origin.is_empty() && len > 0 {
            self.subtract_origin(entries.columns(), out);
        }
        out
    }

    #[inline(always)]
    fn subtract_origin(&self, columns: &[u32], out: &mut [f32]) {
        let components = self.components();
        let first = columns[0] as usize;
        if columns[columns.len() - 1] as usize == first + columns.len() - 1 {
            return subtract(out, &self.at_origin[first * components..]);
        }
        for (out, &column) in out.chunks_exact_mut(components).zip(columns) {
            subtract(out, &self.at_origin[column as usize * components..]);
        }
    }
}
