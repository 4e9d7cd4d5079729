//! Choice of the instruction set at run time.
//!
//! A kernel is one `#[inline(always)]` function, generic over `Simd`, entered through
//! `fearless_simd::dispatch!`. Closures that it calls must be inlined too.

use std::sync::OnceLock;

use fearless_simd::Level;

use crate::{Error, Result};

/// Repeats `$body` with `$name` bound to each listed constant, so that its loops unroll.
macro_rules! specialise {
    ($name:ident in [$($constant:literal),+] => $body:expr) => {
        match $name {
            $($constant => {
                let $name: usize = $constant;
                $body
            })+
            _ => $body,
        }
    };
}

/// The levels that this processor runs, best first.
pub fn available_levels() -> Vec<Level> {
    let best = Level::new();
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    let levels = [
        best.as_avx512().map(Level::Avx512),
        best.as_avx2().map(Level::Avx2),
        best.as_sse4_2().map(Level::Sse4_2),
        best.as_sse2().map(Level::Sse2),
    ];
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
    let levels = [Some(best)];
    levels.into_iter().flatten().collect()
}

/// The name by which `HSM_RS_SIMD` selects `level`.
#[inline(always)]
pub fn level_name(level: Level) -> &'static str {
    match level {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Level::Avx512(_) => "avx512",
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Level::Avx2(_) => "avx2",
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Level::Sse4_2(_) => "sse4.2",
        #[cfg(target_arch = "aarch64")]
        Level::Neon(_) => "neon",
        _ => "baseline",
    }
}

/// The best level, or the one that the environment variable `HSM_RS_SIMD` lowers it to.
pub fn default_level() -> Result<Level> {
    const BEST_FIRST: [&str; 5] = ["avx512", "avx2", "neon", "sse4.2", "baseline"];
    static CHOICE: OnceLock<std::result::Result<Level, String>> = OnceLock::new();
    let choice = CHOICE.get_or_init(|| {
        let name = std::env::var("HSM_RS_SIMD").unwrap_or_default();
        let rank = BEST_FIRST.iter().position(|known| name.is_empty() || *known == name);
        let allowed = &BEST_FIRST[rank.ok_or(name)?..];
        let mut levels = available_levels().into_iter();
        Ok(levels.find(|&level| allowed.contains(&level_name(level))).unwrap_or(Level::baseline()))
    });
    choice.clone().map_err(|value| Error::Value {
        name: "HSM_RS_SIMD",
        requirement: "avx512, avx2, neon, sse4.2 or baseline",
        value,
    })
}
