//! Kernels, their aggregations, and the Python functions that they call.

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use parking_lot::Mutex;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};
use shardlift_kernel::{Argument, Error, Function, Result, SqlState, Type, Value};

use crate::argument::arguments;
use crate::capsule::{Input, schema_of};
use crate::error::{defer, detached, exception};
use crate::table::{Batch, Schema, Table};
use crate::validate;

#[pyclass(frozen, module = "shardlift")]
pub struct Kernel {
    kernel: shardlift_kernel::Kernel,
    /// With the SQL and the schema, these are what it is made of again after pickling.
    functions: Py<PyTuple>,
    values: Py<PyTuple>,
    /// The arguments of the last call that had any, and their kernel.
    last: Mutex<Option<(Vec<Argument>, shardlift_kernel::Kernel)>>,
}

impl Kernel {
    fn bound(&self, values: &Bound<PyTuple>) -> PyResult<shardlift_kernel::Kernel> {
        if values.is_empty() {
            return Ok(self.kernel.clone());
        }
        let arguments = arguments(values.iter())?;
        if let Some((_, kernel)) = self.last.lock().as_ref().filter(|last| last.0 == arguments) {
            return Ok(kernel.clone());
        }
        let kernel = detached(values.py(), self.kernel.sql(), || self.kernel.bind(&arguments))?;
        *self.last.lock() = Some((arguments, kernel.clone()));
        Ok(kernel)
    }
}

/// Visits the batches of `input`, of which `kernel` may then read what it needs.
fn feed(
    input: Input,
    kernel: &shardlift_kernel::Kernel,
    mut visit: impl FnMut(&RecordBatch) -> Result<()>,
) -> Result<()> {
    input.for_each(|batch| {
        validate::columns(&batch, kernel.columns_read().iter().copied())
            .and_then(|()| visit(&batch))
    })
}

#[pymethods]
impl Kernel {
    /// `schema` may also be the bytes that pickling made of one.
    #[new]
    fn compile(
        sql: &str,
        schema: &Bound<PyAny>,
        functions: Bound<PyTuple>,
        values: Bound<PyTuple>,
    ) -> PyResult<Self> {
        let py = schema.py();
        let schema = match schema.cast::<PyBytes>() {
            Ok(bytes) => StreamReader::try_new(bytes.as_bytes(), None)
                .map_err(|fault| {
                    exception(&Error::new(SqlState::DATA_EXCEPTION, fault.to_string()), "")
                })?
                .schema(),
            Err(_) => schema_of(schema)?,
        };
        let own = functions.iter().map(function).collect::<PyResult<Vec<_>>>()?;
        let arguments = arguments(values.iter())?;
        let kernel = detached(py, sql, || {
            let kernel = shardlift_kernel::Kernel::compile_with(sql, &schema, &own)?;
            if arguments.is_empty() { Ok(kernel) } else { kernel.bind(&arguments) }
        })?;
        Ok(Self {
            kernel,
            functions: functions.unbind(),
            values: values.unbind(),
            last: Mutex::default(),
        })
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let schema = StreamWriter::try_new(Vec::new(), self.kernel.input_schema())
            .and_then(StreamWriter::into_inner);
        let schema = schema.map_err(|fault| exception(&Error::internal(fault), ""))?;
        (self.kernel.sql(), PyBytes::new(py, &schema), &self.functions, &self.values)
            .into_pyobject(py)
    }

    #[pyo3(signature = (*values))]
    fn bind(&self, values: Bound<PyTuple>) -> PyResult<Self> {
        let (py, arguments) = (values.py(), arguments(values.iter())?);
        let kernel = detached(py, self.kernel.sql(), || self.kernel.bind(&arguments))?;
        Ok(Self {
            kernel,
            functions: self.functions.clone_ref(py),
            values: values.unbind(),
            last: Mutex::default(),
        })
    }

    #[pyo3(signature = (data, /, *values))]
    fn __call__<'py>(
        &self,
        data: &Bound<'py, PyAny>,
        values: &Bound<'py, PyTuple>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, kernel, input) = (data.py(), self.bound(values)?, Input::of(data)?);
        let mut batches = detached(py, "", || {
            if kernel.state_schema().is_some() {
                let mut aggregation = kernel.aggregate()?;
                feed(input, &kernel, |batch| aggregation.update(batch))?;
                return Ok(vec![aggregation.finish()?]);
            }
            let mut batches = Vec::new();
            feed(input, &kernel, |batch| kernel.run(batch).map(|result| batches.push(result)))?;
            Ok(batches)
        })?;
        match batches.len() {
            1 => Batch::of(py, batches.remove(0)).map(Bound::into_any),
            _ => Table::new(kernel.schema().clone(), batches).into_bound_py_any(py),
        }
    }

    fn aggregate(&self, py: Python) -> PyResult<Aggregation> {
        let aggregation = detached(py, "", || self.kernel.aggregate())?;
        Ok(Aggregation { kernel: self.kernel.clone(), open: Mutex::new(Some(aggregation)) })
    }

    #[getter]
    fn sql(&self) -> &str {
        self.kernel.sql()
    }

    #[getter]
    fn input_schema(&self) -> Schema {
        Schema(self.kernel.input_schema().clone())
    }

    #[getter]
    fn schema(&self) -> Schema {
        Schema(self.kernel.schema().clone())
    }

    #[getter]
    fn state_schema(&self) -> Option<Schema> {
        self.kernel.state_schema().cloned().map(Schema)
    }

    fn clif(&self, py: Python) -> PyResult<String> {
        detached(py, "", || self.kernel.clif())
    }

    fn assembly(&self, py: Python) -> PyResult<String> {
        detached(py, "", || self.kernel.assembly())
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.kernel)
    }
}

#[pyclass(frozen, module = "shardlift")]
pub struct Aggregation {
    kernel: shardlift_kernel::Kernel,
    open: Mutex<Option<shardlift_kernel::Aggregation>>,
}

impl Aggregation {
    /// A stream that fails may have been added in part, so any failure ends the aggregation.
    fn add(
        &self,
        py: Python,
        work: impl FnOnce(&mut shardlift_kernel::Aggregation) -> Result<()> + Send,
    ) -> PyResult<()> {
        detached(py, "", || {
            let mut open = self.open.lock();
            work(open.as_mut().ok_or_else(ended)?).inspect_err(|_| *open = None)
        })
    }

    fn end<'py>(
        &self,
        py: Python<'py>,
        work: fn(shardlift_kernel::Aggregation) -> Result<RecordBatch>,
    ) -> PyResult<Bound<'py, Batch>> {
        Batch::of(py, detached(py, "", || work(self.open.lock().take().ok_or_else(ended)?))?)
    }
}

fn ended() -> Error {
    Error::new(SqlState::WRONG_STATE, "the aggregation has ended or failed")
}

#[pymethods]
impl Aggregation {
    fn update(&self, data: &Bound<PyAny>) -> PyResult<()> {
        let input = Input::of(data)?;
        self.add(data.py(), |open| feed(input, &self.kernel, |batch| open.update(batch)))
    }

    fn merge(&self, states: &Bound<PyAny>) -> PyResult<()> {
        let input = Input::of(states)?;
        self.add(states.py(), |open| {
            input.for_each(|state| {
                validate::columns(&state, 0..state.num_columns()).and_then(|()| open.merge(&state))
            })
        })
    }

    fn state<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, Batch>> {
        self.end(py, shardlift_kernel::Aggregation::into_state)
    }

    fn finish<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, Batch>> {
        self.end(py, shardlift_kernel::Aggregation::finish)
    }
}

/// Of a name and a callable, whose annotations give its types.
fn function(named: Bound<PyAny>) -> PyResult<Function> {
    const TYPES: [Type; 4] = [Type::Boolean, Type::Integer, Type::Float, Type::Text];
    let (name, callable): (String, Py<PyAny>) = named.extract()?;
    let signature =
        named.py().import("shardlift._argument")?.call_method1("signature", (&callable,))?;
    let (parameters, returns): (Vec<usize>, usize) = signature.extract()?;
    let (parameters, returns) =
        (Vec::from_iter(parameters.iter().map(|&it| TYPES[it])), TYPES[returns]);
    let failed = Error::new(SqlState::EXTERNAL_FAILURE, format!("function {name} failed"));
    Ok(Function::dynamic(&name, &parameters, returns, move |values| {
        Python::attach(|py| call(callable.bind(py), values, returns)).map_err(|cause| {
            let error = failed.clone().with_detail(cause.to_string());
            defer(cause);
            error
        })
    }))
}

fn call(
    callable: &Bound<PyAny>,
    values: &mut dyn Iterator<Item = Value>,
    returns: Type,
) -> PyResult<Value> {
    let py = callable.py();
    let object = |value| match value {
        Value::Null => Ok(py.None()),
        Value::Boolean(truth) => truth.into_py_any(py),
        Value::Integer(int) => int.into_py_any(py),
        Value::Float(float) => float.into_py_any(py),
        Value::Text(text) => text.into_py_any(py),
    };
    let result =
        callable.call1(PyTuple::new(py, values.map(object).collect::<PyResult<Vec<_>>>()?)?)?;
    Ok(match returns {
        _ if result.is_none() => Value::Null,
        Type::Boolean => Value::Boolean(result.extract()?),
        Type::Integer => Value::Integer(result.extract()?),
        Type::Float => Value::Float(result.extract()?),
        Type::Text => Value::Text(result.extract()?),
    })
}
