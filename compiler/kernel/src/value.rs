//! The values that a kernel and a program's functions pass to each other.

use shardlift_plan::{self as plan, DataType};

/// An argument or the result of a [`Function`](crate::Function).
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Text(String),
}

/// BOOLEAN, BIGINT, DOUBLE PRECISION or TEXT.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Boolean,
    Integer,
    Float,
    Text,
}

impl Type {
    pub(crate) fn sql(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Integer => DataType::BigInt,
            Self::Float => DataType::Double,
            Self::Text => DataType::Text,
        }
    }
}

impl Value {
    /// As the compiler holds it, and its type unless it is NULL.
    pub(crate) fn held(&self) -> (plan::Value, Option<Type>) {
        match self {
            Self::Null => (plan::Value::Null, None),
            Self::Boolean(truth) => (plan::Value::Int((*truth).into()), Some(Type::Boolean)),
            Self::Integer(int) => (plan::Value::Int((*int).into()), Some(Type::Integer)),
            Self::Float(float) => (plan::Value::Float(*float), Some(Type::Float)),
            Self::Text(text) => (plan::Value::Text(text.as_str().into()), Some(Type::Text)),
        }
    }

    pub(crate) fn of_held(value: plan::Value, ty: Type) -> Self {
        match value {
            plan::Value::Int(int) if ty == Type::Boolean => Self::Boolean(int != 0),
            plan::Value::Int(int) => Self::Integer(int as i64),
            plan::Value::Float(float) => Self::Float(float),
            plan::Value::Text(text) => Self::Text(text.as_ref().into()),
            _ => Self::Null,
        }
    }
}
