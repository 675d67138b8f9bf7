//! A session with a database, and the rows of its running queries.

use std::ffi::OsString;
use std::path::PathBuf;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parking_lot::Mutex;
use pyo3::prelude::*;
use shardlift::{Database, Error, Options, Response, Result, Rows, SessionHandle, SqlState};

use crate::argument::arguments;
use crate::capsule::{self, Capsule, Input, Request};
use crate::error::{Interrupts, detached, is_interrupted};
use crate::table::{Batch, Schema, Table};
use crate::validate;

/// The program that serves as a node, and its first arguments.
type NodeCommand = (PathBuf, Vec<OsString>);

/// Something that keeps a database open, until it is taken. Threads use it in turn.
struct Held<T: Send> {
    value: Mutex<Option<T>>,
    /// A child made by `fork` has none of the database's threads.
    process: u32,
    /// What an attempt to use it afterwards is told.
    gone: &'static str,
}

impl<T: Send> Held<T> {
    fn new(value: T, gone: &'static str) -> Self {
        Self { value: Mutex::new(Some(value)), process: std::process::id(), gone }
    }

    /// The caller must not hold the interpreter's lock, here or in `take`.
    fn with<R>(&self, work: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        shardlift::cancel_waiting_when(is_interrupted);
        work(self.lock()?.as_mut().ok_or_else(|| Error::new(SqlState::WRONG_STATE, self.gone))?)
    }

    fn take(&self) -> Result<T> {
        self.lock()?.take().ok_or_else(|| Error::new(SqlState::WRONG_STATE, self.gone))
    }

    fn lock(&self) -> Result<parking_lot::MutexGuard<'_, Option<T>>> {
        if self.process != std::process::id() {
            return Err(Error::new(
                SqlState::WRONG_STATE,
                "the database was opened by another process",
            ));
        }
        Ok(self.value.lock())
    }
}

impl<T: Send> Drop for Held<T> {
    /// Closing waits for workers, which may need the interpreter to free a registered array.
    fn drop(&mut self) {
        Python::try_attach(|py| py.detach(|| drop(self.take())));
        std::mem::forget(self.value.get_mut().take());
    }
}

#[pyclass(frozen, module = "shardlift._native")]
pub struct Connection {
    open: Held<(shardlift::Connection, Database)>,
    handle: SessionHandle,
}

impl Connection {
    fn to(database: Database) -> Self {
        let connection = database.connect();
        Self {
            handle: connection.handle(),
            open: Held::new((connection, database), "the database is closed"),
        }
    }

    fn with<R: Send>(
        &self,
        py: Python,
        sql: &str,
        work: impl FnOnce(&mut shardlift::Connection) -> Result<R> + Send,
    ) -> PyResult<R> {
        detached(py, sql, || self.open.with(|(connection, _)| work(connection)))
    }
}

#[pymethods]
impl Connection {
    #[new]
    fn open(
        py: Python,
        path: Option<PathBuf>,
        nodes: Option<usize>,
        threads: Option<usize>,
        memory: Option<&str>,
        node: NodeCommand,
    ) -> PyResult<Self> {
        detached(py, "", || {
            let options = Options {
                nodes,
                threads,
                memory: memory.map(shardlift::parse_size).transpose()?,
                node_executable: Some(node.0),
                node_arguments: node.1,
                ..Options::default()
            };
            path.map_or_else(
                || Database::temporary(&options),
                |path| Database::open_with(path, &options),
            )
            .map(Self::to)
        })
    }

    /// Another session with the same database.
    fn another(&self, py: Python) -> PyResult<Self> {
        detached(py, "", || self.open.with(|(_, database)| Ok(Self::to(database.clone()))))
    }

    /// Gives the statement's whole result, and its notices.
    fn sql(
        &self,
        py: Python,
        sql: &str,
        values: Vec<Bound<PyAny>>,
    ) -> PyResult<(Table, Vec<String>)> {
        let arguments = arguments(values)?;
        self.with(py, sql, |connection| match connection.execute_with(sql, arguments)? {
            Response::Done(done) => Ok((Table::done(done.tag), done.notices)),
            Response::Rows(mut rows) => {
                let mut interrupts = Interrupts::new();
                let batches = rows.by_ref().map(|batch| interrupts.check().and(batch));
                let batches = batches.collect::<Result<_>>()?;
                Ok((Table::new(rows.schema().clone(), batches), rows.notices().to_vec()))
            }
        })
    }

    fn stream(
        &self,
        py: Python,
        sql: &str,
        values: Vec<Bound<PyAny>>,
    ) -> PyResult<(Stream, Vec<String>)> {
        let arguments = arguments(values)?;
        let rows = self.with(py, sql, |connection| connection.query_with(sql, arguments))?;
        let (schema, notices) = (rows.schema().clone(), rows.notices().to_vec());
        Ok((
            Stream { schema, rows: Held::new(rows, "the stream has been read or closed") },
            notices,
        ))
    }

    fn register(&self, py: Python, name: &str, data: &Bound<PyAny>) -> PyResult<()> {
        let input = Input::of(data)?;
        let (schema, mut batches) = (input.schema(), Vec::new());
        // A stream may be fed by this very connection, which therefore stays free meanwhile.
        detached(py, "", || {
            input.for_each(|batch| {
                validate::columns(&batch, 0..batch.num_columns()).map(|()| batches.push(batch))
            })
        })?;
        self.with(py, "", |connection| connection.register(name, &schema, batches))
    }

    fn unregister(&self, py: Python, name: &str) -> PyResult<()> {
        self.with(py, "", |connection| connection.unregister(name))
    }

    fn cancel(&self) {
        self.handle.cancel();
    }

    fn close(&self, py: Python) {
        py.detach(|| drop(self.open.take()));
    }
}

#[pyclass(frozen, module = "shardlift")]
pub struct Stream {
    schema: SchemaRef,
    rows: Held<Rows>,
}

/// The rows of a stream, in the hands of another library, which may hold the interpreter's lock.
struct Exported(Held<Rows>);

impl Iterator for Exported {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        Python::try_attach(|py| {
            py.detach(|| self.0.with(|rows| rows.next().transpose()).transpose())
        })
        .unwrap_or_else(|| Some(Err(Error::new(SqlState::WRONG_STATE, "Python is shutting down"))))
    }
}

#[pymethods]
impl Stream {
    #[getter]
    fn schema(&self) -> Schema {
        Schema(self.schema.clone())
    }

    fn __iter__(this: Bound<Self>) -> Bound<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, Batch>>> {
        let batch = detached(py, "", || self.rows.with(|rows| rows.next().transpose()))?;
        batch.map(|batch| Batch::of(py, batch)).transpose()
    }

    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Request,
    ) -> PyResult<Capsule<'py>> {
        let rows = detached(py, "", || self.rows.take())?;
        capsule::of_stream(
            py,
            requested_schema,
            self.schema.clone(),
            Exported(Held::new(rows, self.rows.gone)),
        )
    }

    fn close(&self, py: Python) {
        py.detach(|| drop(self.rows.take()));
    }
}
