//! Reads `tables.txt` and `views.sql`, once.

use std::sync::{Arc, LazyLock};

use shardlift_builtins::text_form;
use shardlift_plan::{DataType, POSTGRES_TYPES, RelationName, Value, ViewDefinition};

use super::guise::Guise;

pub const PG_CATALOG: &str = "pg_catalog";
pub const INFORMATION_SCHEMA: &str = "information_schema";

pub enum Definition {
    Table(SystemTable),
    /// It lists no columns, and so has those of its query.
    View(Arc<ViewDefinition>),
}

pub struct SystemTable {
    pub name: RelationName,
    pub oid: u32,
    pub columns: Vec<SystemColumn>,
}

pub struct SystemColumn {
    pub name: &'static str,
    pub ty: DataType,
    pub guise: Option<Guise>,
    pub constant: Option<Value>,
}

impl Definition {
    pub fn name(&self) -> &RelationName {
        match self {
            Self::Table(table) => &table.name,
            Self::View(view) => &view.name,
        }
    }
}

pub fn all() -> &'static [Definition] {
    static ALL: LazyLock<Vec<Definition>> = LazyLock::new(|| {
        let tables = include_str!("tables.txt").split("\n\n").skip(1).map(table);
        let views = include_str!("views.sql").split_terminator(";\n").map(view);
        tables.chain(views).collect::<Option<_>>().expect("the definitions are well-formed")
    });
    &ALL
}

fn table(text: &'static str) -> Option<Definition> {
    let mut words = text.split_ascii_whitespace();
    let (name, oid) = (RelationName::new(PG_CATALOG, words.next()?), words.next()?.parse().ok()?);
    let columns = words.map(column).collect::<Option<_>>()?;
    Some(Definition::Table(SystemTable { name, oid, columns }))
}

fn column(text: &'static str) -> Option<SystemColumn> {
    let (name, rest) = text.split_once(':')?;
    let (type_name, value) = rest.split_at(rest.find(['=', '?']).unwrap_or(rest.len()));
    let guise = Guise::of_type(type_name);
    let ty = if guise.is_some() { DataType::Text } else { type_named(type_name)? };
    let constant = match value.strip_prefix('=') {
        Some(value) => Some(text_form::parse(value, ty).ok()?),
        None => (value == "?").then_some(Value::Null),
    };
    Some(SystemColumn { name, ty, guise, constant })
}

/// By its name in `pg_type`.
pub fn type_named(name: &str) -> Option<DataType> {
    match name.strip_prefix('_') {
        Some(element) => type_named(element).map(DataType::array),
        None => POSTGRES_TYPES.iter().find(|it| it.name == name).map(|it| it.ty),
    }
}

fn view(text: &str) -> Option<Definition> {
    let (name, sql) = text.trim_start().strip_prefix("CREATE VIEW ")?.split_once(" AS\n")?;
    let (schema, name) = name.split_once('.')?;
    let (name, columns, uses) = (RelationName::new(schema, name), Vec::new(), Vec::new());
    Some(Definition::View(Arc::new(ViewDefinition { name, columns, sql: sql.into(), uses })))
}
