//! Errors as Python's exceptions, and work that runs while other Python threads do.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use shardlift::{Error, Result, SqlState};

mod python {
    pyo3::import_exception!(shardlift._error, Error);
}

thread_local! {
    /// What Python code has raised while Rust was calling it, such as a handler of Ctrl-C.
    static PENDING: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// Keeps an exception until the work that it has failed returns to Python.
pub fn defer(exception: PyErr) {
    PENDING.set(Some(exception));
}

pub fn forget_deferred() {
    drop(PENDING.take());
}

/// Runs Python's signal handlers, and says whether one has raised an exception.
pub fn is_interrupted() -> bool {
    Python::try_attach(|py| py.check_signals().map_err(defer).is_err()).unwrap_or(false)
}

/// Lets a loop over batches that never waits notice Ctrl-C.
pub struct Interrupts(Instant);

impl Interrupts {
    /// Looking takes the interpreter's lock, which another thread may hold for 5 ms.
    const INTERVAL: Duration = Duration::from_millis(100);

    pub fn new() -> Self {
        Self(Instant::now())
    }

    pub fn check(&mut self) -> Result<()> {
        if self.0.elapsed() > Self::INTERVAL {
            *self = Self::new();
            if is_interrupted() {
                return Err(Error::new(
                    SqlState::CANCELED,
                    "canceling statement due to user request",
                ));
            }
        }
        Ok(())
    }
}

/// `sql` is the text into which the error's position points.
pub fn exception(error: &Error, sql: &str) -> PyErr {
    let position = error.position().and_then(|bytes| Some(sql.get(..bytes)?.chars().count()));
    let [detail, hint] = [error.detail(), error.hint()].map(|text| text.map(String::from));
    python::Error::new_err((
        error.code().to_string(),
        error.message().to_owned(),
        detail,
        hint,
        position,
    ))
}

/// Runs `work` without the interpreter's lock.
pub fn detached<T: Send>(
    py: Python,
    sql: &str,
    work: impl FnOnce() -> Result<T> + Send,
) -> PyResult<T> {
    match (py.detach(work), PENDING.take()) {
        (outcome, None) => outcome.map_err(|error| exception(&error, sql)),
        (Err(error), Some(cause))
            if error.code() == SqlState::EXTERNAL_FAILURE
                && cause.is_instance_of::<PyException>(py) =>
        {
            let raised = exception(&error, sql);
            raised.set_cause(py, Some(cause));
            Err(raised)
        }
        (_, Some(interruption)) => Err(interruption),
    }
}
