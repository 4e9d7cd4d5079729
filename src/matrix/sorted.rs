//! Finding a column among the increasing ones of a compressed row.

/// How many of `columns` lie below `column`, which may well be `guess`.
#[inline(always)]
pub(super) fn seek<C: Copy + Into<i32>>(columns: &[C], column: usize, guess: usize) -> usize {
    let is_below = |&stored: &C| (stored.into() as usize) < column;
    let below = |index: usize| columns.get(index).is_some_and(is_below);
    if (guess == 0 || below(guess - 1)) && !below(guess) {
        return guess;
    }
    columns.partition_point(is_below)
}

/// The same count, known to be at least `from`. What this passes over is read next anyway.
#[inline(always)]
pub(super) fn scan<C: Copy + Into<i32>>(columns: &[C], column: usize, mut from: usize) -> usize {
    while columns.get(from + 15).is_some_and(|&stored| (stored.into() as usize) < column) {
        from += 16;
    }
    from + columns[from..].iter().take(16).filter(|&&stored| stored.into() < column as i32).count()
}
