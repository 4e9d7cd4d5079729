//! What one long call runs with.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::{Level, default_level};
use crate::{Error, Result};

/// Threads, a SIMD level, a progress counter and a cancellation flag.
///
/// Work is cut into chunks that do not depend on the number of threads, and sums are taken in a
/// fixed order, so results are identical on any pool.
#[derive(Debug)]
pub struct Context {
    pool: &'static ThreadPool,
    level: Level,
    cancelled: AtomicBool,
    done: AtomicUsize,
    total: AtomicUsize,
}

/// Pools live as long as the process. A forked child inherits the parent's without their threads,
/// so the process id is part of the key.
fn shared_pool(threads: usize) -> Result<&'static ThreadPool> {
    static POOLS: Mutex<BTreeMap<(u32, usize), &ThreadPool>> = Mutex::new(BTreeMap::new());
    let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (std::process::id(), threads);
    if let Some(pool) = pools.get(&key) {
        return Ok(pool);
    }
    let builder = ThreadPoolBuilder::new().num_threads(threads).thread_name(|i| format!("hsm-{i}"));
    let pool = &*Box::leak(Box::new(builder.build()?));
    pools.insert(key, pool);
    Ok(pool)
}

impl Context {
    /// A context on `threads` threads; 0 means `RAYON_NUM_THREADS`, or else every core.
    pub fn new(threads: usize) -> Result<Self> {
        Ok(Self {
            pool: shared_pool(threads)?,
            level: default_level()?,
            cancelled: AtomicBool::new(false),
            done: AtomicUsize::new(0),
            total: AtomicUsize::new(0),
        })
    }

    pub fn with_level(self, level: Level) -> Self {
        Self { level, ..self }
    }

    pub fn level(&self) -> Level {
        self.level
    }

    pub fn pool(&self) -> &ThreadPool {
        self.pool
    }

    /// Makes the running call return [`Error::Cancelled`] soon. Any thread may call this.
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    /// Steps done and steps in all, of the running call.
    pub fn progress(&self) -> (usize, usize) {
        (self.done.load(Relaxed), self.total.load(Relaxed))
    }

    /// Runs `work`, which will report `steps` steps, with rayon's iterators on this pool.
    pub(crate) fn run<R: Send>(&self, steps: usize, work: impl FnOnce() -> R + Send) -> R {
        self.done.store(0, Relaxed);
        self.total.store(steps, Relaxed);
        self.pool.install(work)
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Reports finished steps, and stops if cancelled.
    pub(crate) fn advance(&self, steps: usize) -> Result<()> {
        self.done.fetch_add(steps, Relaxed);
        self.check()
    }
}
