//! Buffers that start on a cache line, so that no vector load straddles two.

use std::ops::{Deref, DerefMut};

/// The bytes in a cache line of x86, and in its widest vector.
const LINE: usize = 64;

/// A slice of `T` whose first element is 64-byte aligned.
#[derive(Debug, Default)]
pub struct Aligned<T> {
    storage: Vec<T>,
    start: usize,
}

impl<T: Copy + Default> Aligned<T> {
    pub fn zeros(len: usize) -> Self {
        let mut storage = vec![T::default(); len + LINE / size_of::<T>()];
        let start = storage.as_ptr().align_offset(LINE);
        storage.truncate(start + len);
        Self { storage, start }
    }

    /// The first `len` elements, for use as scratch: growing loses the contents.
    #[inline(always)]
    pub fn scratch(&mut self, len: usize) -> &mut [T] {
        if self.len() < len {
            *self = Self::zeros(len);
        }
        &mut self[..len]
    }
}

impl<T> Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.storage[self.start..]
    }
}

impl<T> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.start..]
    }
}
