//! PostgreSQL's text forms of values.

use shardlift_plan::{DataType, Error, Result, Value};

/// Reads a value of type `ty`.
pub fn parse(_text: &str, ty: DataType) -> Result<Value> {
    Err(Error::unsupported(ty))
}

/// Appends the text form of a value of type `ty`. NULL has none, and appends nothing.
pub fn write(value: &Value, _ty: DataType, out: &mut String) {
    out.push_str(value.as_text().unwrap_or_default());
}
