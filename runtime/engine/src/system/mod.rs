//! The views of the schema `system`, which the coordinator makes when a statement names them.

mod cluster;
mod queries;

use std::sync::Arc;

pub(crate) use queries::cancel;
use shardlift_plan::Value;
use shardlift_sql::VirtualTable;

use crate::scope::Scope;
use crate::{DataType, Result};

/// A column's name and type, and its value for one item.
type Field<T> = (&'static str, DataType, fn(&T) -> Value);

pub(crate) fn find(
    scope: &Scope,
    schema: Option<&str>,
    name: &str,
) -> Result<Option<VirtualTable>> {
    Ok(Some(match (schema, name) {
        (Some("system"), "queries") => queries::running(scope),
        (Some("system"), "recent_queries") => queries::recent(scope),
        (Some("system"), "cluster") => cluster::whole(scope),
        (Some("system"), "nodes") => cluster::nodes(scope),
        (Some("system"), "shards") => cluster::shards(scope)?,
        (Some("system"), "resource_groups") => cluster::resource_groups(scope),
        _ => return Ok(None),
    }))
}

fn table<T>(items: impl IntoIterator<Item = T>, fields: &[Field<T>]) -> VirtualTable {
    let row = |item| fields.iter().map(|(.., value)| value(&item)).collect();
    VirtualTable {
        columns: fields.iter().map(|&(name, ty, _)| (name.to_owned(), ty)).collect(),
        rows: items.into_iter().map(row).collect(),
    }
}

fn text(text: impl Into<Arc<str>>) -> Value {
    Value::Text(text.into())
}

/// For a BIGINT or a BOOLEAN.
fn int(number: impl TryInto<i64>) -> Value {
    Value::Int(number.try_into().unwrap_or(i64::MAX).into())
}

fn or_null<T>(option: Option<T>, value: impl FnOnce(T) -> Value) -> Value {
    option.map_or(Value::Null, value)
}
