//! The one error type of the core.

/// Why a call into the core failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{name} has {actual} values, but {expected} were expected")]
    Length { name: &'static str, expected: usize, actual: usize },
    #[error("{name} must be {requirement}, got {value}")]
    Value { name: &'static str, requirement: &'static str, value: String },
    #[error("the sparse matrix is malformed: {0}")]
    MalformedSparse(&'static str),
    #[error(
        "the image is {width} x {height} pixels, but one descriptor needs at least \
         {minimum} x {minimum}"
    )]
    ImageTooSmall { width: usize, height: usize, minimum: usize },
    #[error("line {line}: {cause}")]
    Syntax { line: usize, cause: String },
    #[error("could not start the worker threads: {0}")]
    Threads(#[from] rayon::ThreadPoolBuildError),
    #[error("cancelled")]
    Cancelled,
}

pub type Result<T> = std::result::Result<T, Error>;

pub(crate) fn check_length(name: &'static str, actual: usize, expected: usize) -> Result<()> {
    if actual == expected { Ok(()) } else { Err(Error::Length { name, expected, actual }) }
}

pub(crate) fn check_value(
    holds: bool,
    name: &'static str,
    requirement: &'static str,
    value: impl std::fmt::Debug,
) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(Error::Value { name, requirement, value: format!("{value:?}") })
    }
}

/// The number of rows in `len` values, which must be whole rows of a positive `width`.
pub(crate) fn count_rows(name: &'static str, len: usize, width: usize) -> Result<usize> {
    let whole = width > 0 && len.is_multiple_of(width);
    check_value(whole, name, "whole rows (values, width)", (len, width))?;
    Ok(len / width)
}
