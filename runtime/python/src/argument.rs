//! Python's values as the arguments of a statement or a kernel.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use shardlift::{Argument, DataType};

const TYPES: [DataType; 13] = {
    use DataType::*;
    let decimal = Decimal { precision: 38, scale: 0 };
    [
        Boolean,
        Integer,
        BigInt,
        Double,
        decimal,
        Text,
        Bytea,
        Uuid,
        Date,
        Time,
        Timestamp,
        TimestampTz,
        Interval,
    ]
};

pub fn arguments<'py>(
    values: impl IntoIterator<Item = Bound<'py, PyAny>>,
) -> PyResult<Vec<Argument>> {
    static WRITE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let argument = |value: Bound<PyAny>| {
        let written =
            WRITE.import(value.py(), "shardlift._argument", "written")?.call1((value,))?;
        let (text, name): (Option<String>, Option<String>) = written.extract()?;
        let mut types = TYPES.into_iter().chain(TYPES.map(DataType::array));
        Ok(Argument { text, ty: name.and_then(|name| types.find(|ty| ty.to_string() == name)) })
    };
    values.into_iter().map(argument).collect()
}
