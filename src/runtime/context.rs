//! What one long call runs with.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::available_parallelism;

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::{Level, default_level};
use crate::{Error, Result};

/// Threads, a SIMD level, a progress counter and a cancellation flag.
///
/// Work is cut into chunks that do not depend on the number of threads, and sums are taken in a
/// fixed order, so results are identical on any pool.
#[derive(Debug)]
pub struct Context {
    pool: Arc<ThreadPool>,
    level: Level,
    cancelled: AtomicBool,
    done: AtomicUsize,
    total: AtomicUsize,
}

/// Returns a pool that no other call is using, so that callers with few threads each run side by
/// side. Only a pool that already has every core is shared.
///
/// Pools live as long as the process. A forked child inherits the parent's without their threads,
/// so the process id is part of the key.
fn lease_pool(threads: usize) -> Result<Arc<ThreadPool>> {
    type Key = (u32, usize);
    static POOLS: Mutex<Vec<(Key, Arc<ThreadPool>)>> = Mutex::new(Vec::new());
    static CORES: OnceLock<usize> = OnceLock::new();
    let cores = *CORES.get_or_init(|| available_parallelism().map_or(1, usize::from));
    let shared = threads == 0 || threads >= cores.max(2);
    let key = (std::process::id(), threads);

    let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    let mut of_this_size = pools.iter().filter(|entry| entry.0 == key).map(|entry| &entry.1);
    if let Some(pool) = of_this_size.find(|pool| shared || Arc::strong_count(pool) == 1) {
        return Ok(pool.clone());
    }
    let builder = ThreadPoolBuilder::new().num_threads(threads).thread_name(|i| format!("hsm-{i}"));
    let pool = Arc::new(builder.build()?);
    pools.push((key, pool.clone()));
    Ok(pool)
}

impl Context {
    /// A context on `threads` threads; 0 means `RAYON_NUM_THREADS`, or else every core.
    pub fn new(threads: usize) -> Result<Self> {
        Ok(Self {
            pool: lease_pool(threads)?,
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
        &self.pool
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
