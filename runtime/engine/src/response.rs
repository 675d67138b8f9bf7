//! What a statement returns.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use arrow_schema::{Field, Schema, SchemaRef};
use parking_lot::Mutex;
use shardlift_builtins::arrow::{arrow_type, export, value_at};
use shardlift_builtins::{function, text_form};
use shardlift_node::{Report, Run};

use crate::block::Failed;
use crate::wait::Deadline;
use crate::{DataType, Database, Error, Result};

pub enum Response {
    Rows(Rows),
    Done(Done),
}

impl Response {
    pub(crate) fn into_rows(self) -> Rows {
        match self {
            Self::Rows(rows) => rows,
            Self::Done(done) => {
                Rows { notices: done.notices, ..Rows::new(Vec::new(), done.metrics, None) }
            }
        }
    }

    /// With the Arrow types that other programs expect.
    pub(crate) fn standard(mut self) -> Self {
        if let Self::Rows(rows) = &mut self {
            let fields = rows.columns.iter().map(|column| export::field(&column.name, column.ty));
            rows.standard = Some(Arc::new(Schema::new(fields.collect::<Vec<_>>())));
        }
        self
    }
}

/// The outcome of a statement that returns no rows.
#[derive(Clone, Debug)]
pub struct Done {
    /// PostgreSQL's command tag, such as `INSERT 0 3`.
    pub tag: String,
    /// What the user should be told besides, such as that a table to drop did not exist.
    pub notices: Vec<String>,
    pub metrics: Metrics,
}

impl Done {
    pub(crate) fn new(tag: impl Into<String>, metrics: Metrics) -> Self {
        Self { tag: tag.into(), notices: Vec::new(), metrics }
    }
}

/// What a statement took.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Metrics {
    /// Parsing, binding and optimizing.
    pub planning_time: Duration,
    /// Generating machine code, on the node that spent longest on it.
    pub compile_time: Duration,
    /// The peaks of a node's fragments added up, on the node where that is most.
    pub peak_memory: u64,
    /// Bytes of rows and join filters sent between processes.
    pub bytes_exchanged: u64,
    /// The rows that came out of exchanges on the data nodes, and on the one with most. Like the
    /// times below, they are zero if the coordinator is the only node.
    pub rows_received: u64,
    pub busiest_rows_received: u64,
    /// What the data nodes' processes used while they had the statement, whatever else they were
    /// doing, and the most that one did.
    pub cpu_time: Duration,
    pub busiest_cpu_time: Duration,
}

impl Metrics {
    /// Adds what the nodes report of one query.
    pub(crate) fn add(&mut self, reports: &[Report]) {
        let usages = reports.iter().map(|report| report.usage);
        self.compile_time += usages.clone().map(|used| used.compile_time).max().unwrap_or_default();
        self.peak_memory += usages.map(|used| used.peak_memory).max().unwrap_or_default();
        self.bytes_exchanged += reports.iter().map(|report| report.bytes_sent).sum::<u64>();
        let rows = reports.iter().map(|report| report.rows_received);
        self.rows_received += rows.clone().sum::<u64>();
        self.busiest_rows_received += rows.max().unwrap_or_default();
        let times = reports.iter().map(|report| report.cpu_time);
        self.cpu_time += times.clone().sum::<Duration>();
        self.busiest_cpu_time += times.max().unwrap_or_default();
    }
}

/// A column of a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub ty: DataType,
    /// The session's time zone, if the text form depends on it and it is not UTC.
    pub zone: Option<Arc<str>>,
}

impl Column {
    #[doc(hidden)]
    pub fn new(name: impl Into<String>, ty: DataType) -> Self {
        Self { name: name.into(), ty, zone: None }
    }

    /// Appends PostgreSQL's text form of a cell of this column to `text`. A NULL has none, and
    /// gives `false`. It needs [`Options::held_types`](crate::Options::held_types).
    #[doc(hidden)]
    pub fn write_text(&self, array: &dyn Array, row: usize, text: &mut String) -> bool {
        let value = value_at(array, row, self.ty);
        match self.zone.as_deref().map(function::zone) {
            Some(Ok(zone)) => text_form::write_in(&value, self.ty, &zone, text),
            _ => text_form::write(&value, self.ty, text),
        }
        !value.is_null()
    }
}

/// The rows of a running query. It runs no faster than they are read, and dropping them cancels
/// it. Nothing follows an error.
pub struct Rows {
    columns: Vec<Column>,
    schema: SchemaRef,
    /// The schema to which batches are converted on their way out, if they are.
    standard: Option<SchemaRef>,
    metrics: Metrics,
    rest: Option<Rest>,
    /// What is left of a batch that was given in part.
    remainder: Option<RecordBatch>,
    /// Fetched before it was asked for.
    first: Option<Result<Option<RecordBatch>>>,
    /// The first word of the command tag.
    verb: &'static str,
    pub(crate) notices: Vec<String>,
    /// Of the transaction block that the query is a part of.
    failed: Option<Failed>,
    /// Until the reader has seen the end.
    statement: Option<Statement>,
}

enum Rest {
    Ready(Vec<ArrayRef>),
    /// The query is parked with its statement.
    Running,
    /// At most so many more rows of a cursor.
    Fetched(Arc<Mutex<Rows>>, usize),
}

struct Statement {
    deadline: Deadline,
    _database: Database,
}

impl Rows {
    fn new(columns: Vec<Column>, metrics: Metrics, rest: Option<Rest>) -> Self {
        let fields =
            columns.iter().map(|column| Field::new(&column.name, arrow_type(column.ty), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        Self {
            columns,
            schema,
            standard: None,
            metrics,
            rest,
            remainder: None,
            first: None,
            verb: "SELECT",
            notices: Vec::new(),
            failed: None,
            statement: None,
        }
    }

    pub(crate) fn streamed(
        columns: Vec<Column>,
        metrics: Metrics,
        run: Run,
        deadline: &Deadline,
        database: Database,
        failed: Option<Failed>,
    ) -> Self {
        deadline.activity().expect("rows are for a client").park(run, 0);
        let statement = Some(Statement { deadline: deadline.clone(), _database: database });
        Self { failed, statement, ..Self::new(columns, metrics, Some(Rest::Running)) }
    }

    pub(crate) fn ready(columns: Vec<Column>, arrays: Vec<ArrayRef>, metrics: Metrics) -> Self {
        Self::new(columns, metrics, (!arrays.is_empty()).then_some(Rest::Ready(arrays)))
    }

    pub(crate) fn of_text(
        verb: &'static str,
        texts: Vec<(&str, Vec<String>)>,
        metrics: Metrics,
    ) -> Self {
        let column = |(name, cells): (&str, Vec<String>)| {
            let array: ArrayRef = Arc::new(StringArray::from(cells));
            (Column::new(name, DataType::Text), array)
        };
        let (columns, arrays) = texts.into_iter().map(column).unzip();
        Self { verb, ..Self::ready(columns, arrays, metrics) }
    }

    pub(crate) fn fetched(cursor: Arc<Mutex<Self>>, count: usize, failed: Option<Failed>) -> Self {
        let columns = cursor.lock().columns.clone();
        let rows = Self::new(columns, Metrics::default(), Some(Rest::Fetched(cursor, count)));
        Self { failed, verb: "FETCH", ..rows }
    }

    /// What MOVE makes of the rows that FETCH would give.
    pub(crate) fn skipped(self) -> Result<Done> {
        let count = self.map(|batch| Ok(batch?.num_rows())).sum::<Result<usize>>()?;
        Ok(Done::new(format!("MOVE {count}"), Metrics::default()))
    }

    /// PostgreSQL's command tag, after so many rows.
    #[doc(hidden)]
    pub fn tag(&self, count: usize) -> String {
        match self.verb {
            "SELECT" | "FETCH" => format!("{} {count}", self.verb),
            verb => verb.to_owned(),
        }
    }

    /// The next batch, cut to at most so many rows. The others come next.
    #[doc(hidden)]
    pub fn next_at_most(&mut self, most: usize) -> Option<Result<RecordBatch>> {
        Some(self.next()?.map(|batch| match batch.num_rows().saturating_sub(most) {
            0 => batch,
            more => {
                self.remainder = Some(batch.slice(most, more));
                batch.slice(0, most)
            }
        }))
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The schema of every batch.
    pub fn schema(&self) -> &SchemaRef {
        self.standard.as_ref().unwrap_or(&self.schema)
    }

    /// Complete once the iterator has ended.
    pub fn metrics(&self) -> Metrics {
        self.metrics
    }

    /// What the user should be told besides, such as how a file's values were read.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// Waits for the first batch, and gives the error that comes in its place.
    pub(crate) fn first_error(&mut self) -> Option<&Error> {
        let first = self.fetch();
        self.first.insert(first).as_ref().err()
    }

    /// Drops the query unless it gives another batch.
    fn fetch(&mut self) -> Result<Option<RecordBatch>> {
        let deadline = match (self.rest.take(), &self.statement) {
            (Some(Rest::Ready(arrays)), _) => return self.batch(arrays[0].len(), arrays).map(Some),
            (Some(Rest::Fetched(cursor, most @ 1..)), _) => {
                let batch = cursor.lock().next_at_most(most).transpose()?;
                self.rest = batch.as_ref().map(|it| Rest::Fetched(cursor, most - it.num_rows()));
                return Ok(batch);
            }
            (Some(Rest::Running), Some(statement)) => statement.deadline.clone(),
            _ => return Ok(None),
        };
        let activity = deadline.activity().expect("rows are for a client");
        activity.session.busy_with(activity, || {
            let mut run = activity.unpark()?;
            let Some(batch) = deadline.wait(run.fetch())? else {
                self.metrics.add(&deadline.wait(run.finish())?);
                return Ok(None);
            };
            let (_, arrays, rows) = batch.into_parts();
            let batch = self.batch(rows, arrays)?;
            activity.park(run, rows);
            self.rest = Some(Rest::Running);
            Ok(Some(batch))
        })
    }

    fn exported(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let Some(schema) = &self.standard else { return Ok(batch) };
        let (_, arrays, rows) = batch.into_parts();
        export::batch(schema, arrays, rows, self.columns.iter().map(|column| column.ty))
    }

    fn batch(&self, rows: usize, arrays: Vec<ArrayRef>) -> Result<RecordBatch> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)
            .map_err(Error::internal)
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(remainder) = self.remainder.take() {
            return Some(Ok(remainder));
        }
        let next = self.first.take().unwrap_or_else(|| self.fetch());
        let next = next.and_then(|batch| batch.map(|batch| self.exported(batch)).transpose());
        self.rest.take_if(|_| next.is_err());
        if let Some(statement) = self.statement.take_if(|_| !matches!(next, Ok(Some(_)))) {
            statement.deadline.activity().inspect(|it| it.conclude(next.as_ref().err()));
        }
        next.inspect_err(|_| self.failed.iter().for_each(Failed::set)).transpose()
    }
}
