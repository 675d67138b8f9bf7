//! Results that are complete, and schemas.

use arrow_array::RecordBatch;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::SchemaRef;
use pyo3::prelude::*;

use crate::capsule::{self, Capsule, Request};

#[pyclass(frozen, module = "shardlift")]
pub struct Schema(pub SchemaRef);

#[pymethods]
impl Schema {
    #[getter]
    fn names(&self) -> Vec<&str> {
        self.0.fields().iter().map(|field| field.name().as_str()).collect()
    }

    #[getter]
    fn types(&self) -> Vec<String> {
        self.0.fields().iter().map(|field| field.data_type().to_string()).collect()
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Capsule<'py>> {
        capsule::of_schema(py, &self.0)
    }

    fn __repr__(&self) -> String {
        let fields =
            self.names().into_iter().zip(self.types()).map(|(name, ty)| format!("{name:?}: {ty}"));
        format!("Schema({})", fields.collect::<Vec<_>>().join(", "))
    }
}

#[pyclass(frozen, subclass, module = "shardlift")]
pub struct Table {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    /// The command tag of a statement that gives no rows.
    #[pyo3(get)]
    status: Option<String>,
}

impl Table {
    pub fn new(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self { schema, batches, status: None }
    }

    pub fn done(tag: String) -> Self {
        Self { status: Some(tag), ..Self::new(arrow_schema::Schema::empty().into(), Vec::new()) }
    }

    /// Calls a function of the package's Python half.
    fn shown<'py>(this: &Bound<'py, Self>, function: &str) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("shardlift._table")?.call_method1(function, (this,))
    }
}

#[pymethods]
impl Table {
    #[getter]
    fn schema(&self) -> Schema {
        Schema(self.schema.clone())
    }

    fn __len__(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Request,
    ) -> PyResult<Capsule<'py>> {
        capsule::of_stream(
            py,
            requested_schema,
            self.schema.clone(),
            self.batches.clone().into_iter().map(Ok),
        )
    }

    /// The first rows as text.
    fn _cells(&self, most: usize) -> Vec<Vec<Option<String>>> {
        let cell = |column: &arrow_array::ArrayRef, row| {
            let formatter =
                ArrayFormatter::try_new(column, &FormatOptions::new().with_null("NULL"));
            Some(formatter.ok().filter(|_| column.is_valid(row))?.value(row).to_string())
        };
        let rows = self
            .batches
            .iter()
            .flat_map(|batch| (0..batch.num_rows()).map(move |row| (batch, row)));
        rows.take(most)
            .map(|(batch, row)| batch.columns().iter().map(|it| cell(it, row)).collect())
            .collect()
    }

    fn to_arrow<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        Self::shown(this, "to_arrow")
    }

    fn to_pandas<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        Self::shown(this, "to_pandas")
    }

    fn to_polars<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        Self::shown(this, "to_polars")
    }

    fn fetchall<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        Self::shown(this, "fetchall")
    }

    fn __repr__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        Self::shown(this, "as_text")
    }

    fn _repr_html_<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        Self::shown(this, "as_html")
    }
}

/// A table that is one batch.
#[pyclass(frozen, extends = Table, module = "shardlift")]
pub struct Batch;

impl Batch {
    pub fn of(py: Python<'_>, batch: RecordBatch) -> PyResult<Bound<'_, Self>> {
        Bound::new(
            py,
            PyClassInitializer::from(Table::new(batch.schema(), vec![batch])).add_subclass(Self),
        )
    }
}

#[pymethods]
impl Batch {
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_array__<'py>(
        this: &Bound<'py, Self>,
        requested_schema: Request,
    ) -> PyResult<(Capsule<'py>, Capsule<'py>)> {
        capsule::of_batch(this.py(), requested_schema, this.as_super().get().batches[0].clone())
    }
}
