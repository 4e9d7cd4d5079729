//! Running the core from Python, so that Ctrl-C and progress bars work.

use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::Context;

const POLL: Duration = Duration::from_millis(50);
/// Going to sleep and being woken takes longer than the work on a small input.
const STAY_AWAKE: Duration = Duration::from_micros(100);

/// Waits for a result until it is time to poll.
fn wait<R>(receiver: &Receiver<R>) -> Result<R, RecvTimeoutError> {
    let start = Instant::now();
    while start.elapsed() < STAY_AWAKE {
        if let Ok(result) = receiver.try_recv() {
            return Ok(result);
        }
        std::thread::yield_now();
    }
    receiver.recv_timeout(POLL)
}

/// How calls run: on how many threads, which function approves their (bytes, purpose, remedy)
/// before they allocate, and which hears of their (done, total).
#[pyclass(frozen, module = "hsm_rs._core")]
pub struct Job {
    threads: usize,
    reserve: Py<PyAny>,
    report: Option<Py<PyAny>>,
}

#[pymethods]
impl Job {
    #[new]
    #[pyo3(signature = (threads, reserve, report=None))]
    fn new(threads: usize, reserve: Py<PyAny>, report: Option<Py<PyAny>>) -> Self {
        Self { threads, reserve, report }
    }

    #[getter]
    pub fn threads(&self) -> usize {
        self.threads
    }
}

impl Job {
    /// Raises MemoryError unless `bytes` are free. Failing to allocate would abort the process.
    pub fn reserve(&self, py: Python, bytes: usize, purpose: &str, remedy: &str) -> PyResult<()> {
        self.reserve.call1(py, (bytes, purpose, remedy)).map(drop)
    }

    /// Python sees signals on its main thread only, so this thread polls while the pool works.
    pub fn run<R: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&Context) -> crate::Result<R> + Send,
    ) -> PyResult<R> {
        let ctx = &Context::new(self.threads)?;
        let poll = |py: Python| {
            py.check_signals()?;
            self.report.as_ref().map_or(Ok(()), |report| report.call1(py, ctx.progress()).map(drop))
        };
        py.detach(|| {
            let (sender, receiver) = channel();
            ctx.pool().in_place_scope(|scope| {
                scope.spawn(move |_| drop(sender.send(work(ctx))));
                loop {
                    match wait(&receiver) {
                        Ok(result) => return Ok(result?),
                        Err(RecvTimeoutError::Timeout) => {
                            Python::attach(poll).inspect_err(|_| ctx.cancel())?
                        }
                        // The scope goes on to raise the worker's panic.
                        Err(RecvTimeoutError::Disconnected) => {
                            return Err(PyRuntimeError::new_err("the worker stopped"));
                        }
                    }
                }
            })
        })
    }
}
