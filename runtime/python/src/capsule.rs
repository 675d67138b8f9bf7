//! Arrow's PyCapsule protocol, through which data comes and goes without a copy.

use std::ffi::{CStr, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{
    Array, NullArray, RecordBatch, RecordBatchIterator, RecordBatchOptions, StructArray,
};
use arrow_schema::{ArrowError, DataType, Field, Fields, Schema, SchemaRef};
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use shardlift::{Error, Result, SqlState};

use crate::error::{Interrupts, exception, forget_deferred};

const SCHEMA: &CStr = c"arrow_schema";
const ARRAY: &CStr = c"arrow_array";
const STREAM: &CStr = c"arrow_array_stream";

pub type Capsule<'py> = Bound<'py, PyCapsule>;

/// The schema that a consumer would like. The protocol lets a producer ignore it.
pub type Request<'py> = Option<Bound<'py, PyAny>>;

/// Another library's rows. Their arrays have yet to be [validated](crate::validate).
pub enum Input {
    Batch(RecordBatch),
    Stream(FFI_ArrowArrayStream, SchemaRef),
}

impl Input {
    pub fn of(data: &Bound<PyAny>) -> PyResult<Self> {
        let py = data.py();
        let input = if let Some(export) = data.getattr_opt(intern!(py, "__arrow_c_array__"))? {
            let (schema, array): (Capsule, Capsule) = export.call0()?.extract()?;
            let schema = schema_in(&schema)?;
            // SAFETY: a capsule of this name holds an array, which its taker may move out.
            let array = unsafe {
                FFI_ArrowArray::from_raw(array.pointer_checked(Some(ARRAY))?.cast().as_ptr())
            };
            importing(|| batch(array, schema)).map(Self::Batch)
        } else if let Some(export) = data.getattr_opt(intern!(py, "__arrow_c_stream__"))? {
            let capsule: Capsule = export.call0()?.cast_into()?;
            let stream = capsule.pointer_checked(Some(STREAM))?.cast().as_ptr();
            // SAFETY: a capsule of this name holds a stream, which its taker may move out.
            let mut stream = unsafe { FFI_ArrowArrayStream::from_raw(stream) };
            let callback = stream.get_schema();
            let schema =
                || Schema::try_from(&ask(&mut stream, callback, FFI_ArrowSchema::empty())?);
            importing(schema).map(|schema| Self::Stream(stream, schema.into()))
        } else {
            let message = format!(
                "expected Arrow data, such as a pyarrow table or a Polars or pandas frame, not {}",
                data.get_type().name()?
            );
            return Err(PyTypeError::new_err(message));
        };
        input.map_err(|error| exception(&error, ""))
    }

    pub fn schema(&self) -> SchemaRef {
        match self {
            Self::Batch(batch) => batch.schema(),
            Self::Stream(_, schema) => schema.clone(),
        }
    }

    /// Visits at least one batch, so that the schema of a stream without rows is seen too.
    pub fn for_each(self, mut visit: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        let (mut stream, schema) = match self {
            Self::Batch(batch) => return visit(batch),
            Self::Stream(stream, schema) => (stream, schema),
        };
        let (mut interrupts, callback) = (Interrupts::new(), stream.get_next());
        let mut next = || {
            importing(|| {
                let array = ask(&mut stream, callback, FFI_ArrowArray::empty())?;
                (!array.is_released()).then(|| batch(array, schema.clone())).transpose()
            })
        };
        visit(next()?.unwrap_or_else(|| RecordBatch::new_empty(schema.clone())))?;
        while let Some(batch) = next()? {
            interrupts.check()?;
            visit(batch)?;
        }
        Ok(())
    }
}

type Callback<T> = unsafe extern "C" fn(*mut FFI_ArrowArrayStream, *mut T) -> c_int;

/// Has one of a stream's callbacks fill `answer`. Arrow's own reader would refuse some frames, as
/// [`batch`] explains.
fn ask<T>(
    stream: &mut FFI_ArrowArrayStream,
    callback: Option<Callback<T>>,
    mut answer: T,
) -> Result<T, ArrowError> {
    let callback = stream.release().and(callback).ok_or_else(used_up)?;
    // SAFETY: the stream is live, and its message is a C string that lasts until the next call.
    unsafe {
        if callback(stream, &mut answer) == 0 {
            return Ok(answer);
        }
        let message = stream.get_last_error().map(|get| get(stream)).filter(|it| !it.is_null());
        let message = message.map_or(c"its stream failed", |text| CStr::from_ptr(text));
        Err(ArrowError::CDataInterface(message.to_string_lossy().into_owned()))
    }
}

/// Of a schema, or of data.
pub fn schema_of(object: &Bound<PyAny>) -> PyResult<SchemaRef> {
    match object.getattr_opt(intern!(object.py(), "__arrow_c_schema__"))? {
        Some(export) => schema_in(export.call0()?.cast()?),
        None => Ok(Input::of(object)?.schema()),
    }
}

fn schema_in(capsule: &Capsule) -> PyResult<SchemaRef> {
    // SAFETY: a capsule of this name holds a schema, and lives while it is read.
    let schema =
        unsafe { capsule.pointer_checked(Some(SCHEMA))?.cast::<FFI_ArrowSchema>().as_ref() };
    let read = || schema.release().ok_or_else(used_up).and_then(|_| Schema::try_from(schema));
    importing(read).map(Arc::new).map_err(|error| exception(&error, ""))
}

fn batch(array: FFI_ArrowArray, schema: SchemaRef) -> Result<RecordBatch, ArrowError> {
    if array.is_released() {
        return Err(used_up());
    }
    // Polars gives a column of the type Null a buffer, which makes it look like an empty struct.
    let fields = schema.fields().iter().enumerate().map(|(at, field)| {
        if field.data_type().is_null() && array.child(at).num_buffers() == 1 {
            return Field::new_struct("", Fields::empty(), true).into();
        }
        field.clone()
    });
    let ty = DataType::Struct(fields.collect());
    // SAFETY: the protocol's promise that the array has this type. Its contents are not read yet.
    let data = unsafe { from_ffi_and_data_type(array, ty) }?;
    if data.null_count() > 0 {
        return Err(ArrowError::CDataInterface("a whole row is NULL".to_owned()));
    }
    let options = RecordBatchOptions::new().with_row_count(Some(data.len()));
    let mut columns = StructArray::from(data).into_parts().1;
    for (column, _) in
        columns.iter_mut().zip(schema.fields()).filter(|it| it.1.data_type().is_null())
    {
        *column = Arc::new(NullArray::new(column.len()));
    }
    RecordBatch::try_new_with_options(schema, columns, &options)
}

fn used_up() -> ArrowError {
    ArrowError::CDataInterface("its capsule has been used before".to_owned())
}

/// Arrow panics over some malformed structures.
fn importing<T>(work: impl FnOnce() -> Result<T, ArrowError>) -> Result<T> {
    let malformed = |_| Err(ArrowError::CDataInterface("its parts do not fit together".to_owned()));
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(malformed).map_err(|fault| {
        Error::new(SqlState::DATA_EXCEPTION, "could not read Arrow data")
            .with_detail(fault.to_string())
    })
}

pub fn of_schema<'py>(py: Python<'py>, schema: &Schema) -> PyResult<Capsule<'py>> {
    let exported = FFI_ArrowSchema::try_from(schema)
        .map_err(|fault| exception(&Error::internal(fault), ""))?;
    PyCapsule::new_with_value(py, exported, SCHEMA)
}

pub fn of_batch<'py>(
    py: Python<'py>,
    _: Request,
    batch: RecordBatch,
) -> PyResult<(Capsule<'py>, Capsule<'py>)> {
    let schema = of_schema(py, batch.schema_ref())?;
    let array = FFI_ArrowArray::new(&StructArray::from(batch).into_data());
    Ok((schema, PyCapsule::new_with_value(py, array, ARRAY)?))
}

pub fn of_stream<'py>(
    py: Python<'py>,
    _: Request,
    schema: SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
) -> PyResult<Capsule<'py>> {
    // Its reader gets only a C string, and raises an exception of its own.
    let failure = |error: Error| {
        forget_deferred();
        let text = format!("{error} (SQLSTATE {})", error.code()).replace('\0', "");
        ArrowError::ExternalError(text.into())
    };
    let reader = RecordBatchIterator::new(batches.map(move |batch| batch.map_err(failure)), schema);
    PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), STREAM)
}
