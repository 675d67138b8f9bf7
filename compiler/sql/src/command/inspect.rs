//! DESCRIBE, SUMMARIZE and SHOW TABLES. Each is a query.

use shardlift_plan::{DataType, Error, RelationName, Result, Value};

use super::{finished, starts_query};
use crate::binder::{Binder, Shared};
use crate::query::{Bound, Output};
use crate::rows::Rows;
use crate::syntax::{self, Syntax};
use crate::{Relation, Statement};

/// A query, or all of a table, a view or a file.
struct Subject {
    sql: String,
    outputs: Vec<Output>,
    /// For each column, if it is a table.
    not_null: Vec<bool>,
}

/// What SUMMARIZE tells about a column `$`: a name, the types that have it, and how it is computed.
type Measure = (&'static str, fn(DataType) -> bool, &'static str);

const MEASURES: &[Measure] = &[
    ("min", |_| true, "CAST(min($) AS TEXT)"),
    ("max", |_| true, "CAST(max($) AS TEXT)"),
    ("approx_unique", |_| true, "approx_count_distinct($)"),
    ("avg", DataType::is_numeric, "avg($)"),
    ("std", DataType::is_numeric, "stddev($)"),
    ("q25", DataType::is_numeric, "percentile_cont(0.25) WITHIN GROUP (ORDER BY $)"),
    ("q50", DataType::is_numeric, "percentile_cont(0.5) WITHIN GROUP (ORDER BY $)"),
    ("q75", DataType::is_numeric, "percentile_cont(0.75) WITHIN GROUP (ORDER BY $)"),
    ("count", |_| true, "count(*)"),
    (
        "null_percentage",
        |_| true,
        "CAST(100.0 * (count(*) - count($)) / nullif(count(*), 0) AS DECIMAL(5,2))",
    ),
];

pub(super) fn describe(syntax: &mut Syntax, mut shared: Shared) -> Result<Statement> {
    let Subject { outputs, not_null, .. } = subject(syntax, &mut shared)?;
    let rows = outputs.iter().enumerate().map(|(index, output)| {
        let null = if not_null.get(index) == Some(&true) { "NO" } else { "YES" };
        [output.name.to_string(), output.column.ty.to_string(), null.into()]
    });
    Ok(texts(["column_name", "column_type", "null"], rows, shared))
}

pub(super) fn show_tables(syntax: &mut Syntax, shared: Shared) -> Result<Statement> {
    syntax.finish()?;
    let catalog = shared.names.catalog;
    let (mut names, schemas) = (catalog.relation_names(), catalog.search_path());
    names.retain(|name| {
        schemas.iter().any(|&schema| catalog.relation(&RelationName::new(schema, name)).is_some())
    });
    names.sort_unstable();
    names.dedup();
    Ok(texts(["name"], names.into_iter().map(|name| [name]), shared))
}

/// One pass measures all columns, and its one row is then repeated for each of them.
pub(super) fn summarize(syntax: &mut Syntax, mut shared: Shared) -> Result<Statement> {
    let Subject { sql, outputs, .. } = subject(syntax, &mut shared)?;
    if outputs.is_empty() {
        return Err(Error::unsupported("SUMMARIZE of no columns"));
    }
    let measures = MEASURES.iter().map(|(name, applies, measure)| {
        let measured = outputs.iter().enumerate().filter(|(_, it)| applies(it.column.ty));
        let arms = measured.map(|(index, _)| format!("WHEN {index} THEN {name}_{index} "));
        let value = match arms.collect::<String>() {
            arms if arms.is_empty() => "CAST(NULL AS DOUBLE PRECISION)".into(),
            arms => format!("CASE place {arms}END"),
        };
        let calls = outputs.iter().enumerate().filter(|(_, it)| applies(it.column.ty));
        let calls = calls.map(|(index, _)| {
            format!(", {} AS {name}_{index}", measure.replace('$', &format!("c{index}")))
        });
        (format!(", {value} AS {name}"), calls.collect::<String>())
    });
    let (values, calls): (String, String) = measures.unzip();
    let list = |item: &dyn Fn(usize, &Output) -> String| {
        outputs.iter().enumerate().map(|(index, it)| item(index, it)).collect::<Vec<_>>().join(", ")
    };
    let names = list(&|index, _| format!("c{index}"));
    let columns = list(&|index, it| {
        format!("({index}, '{}', '{}')", it.name.replace('\'', "''"), it.column.ty)
    });
    let summary = format!(
        "SELECT column_name, column_type{values} FROM (SELECT 1{calls} FROM ({sql}) rows_read({names})) measures, \
         (VALUES {columns}) described(place, column_name, column_type) ORDER BY place"
    );
    Ok(Statement::Query(finished(bind_text(&summary, &mut shared)?, shared)))
}

fn subject(syntax: &mut Syntax, shared: &mut Shared) -> Result<Subject> {
    let (start, mut not_null) = (syntax.at(), Vec::new());
    if starts_query(syntax, 0) {
        let (query, sql) = (syntax.query()?, syntax.text[start..syntax.end()].into());
        syntax.finish()?;
        return Ok(Subject { sql, outputs: Binder::new(shared).query(&query)?.outputs, not_null });
    }
    let name = syntax.parse(|parser| parser.parse_object_name(false))?;
    let sql = format!("SELECT * FROM {}", &syntax.text[start..syntax.end()]);
    syntax.finish()?;
    if let Ok(Some(Relation::Table(table))) = shared.names.try_find(&name) {
        not_null.extend(table.table.columns.iter().map(|column| column.not_null));
    }
    let outputs = bind_text(&sql, shared).map_err(|error| error.at(start))?.outputs;
    Ok(Subject { sql, outputs, not_null })
}

fn bind_text(sql: &str, shared: &mut Shared) -> Result<Bound> {
    let bound = syntax::read(sql, |syntax| Binder::new(shared).query(&*syntax.query()?));
    bound.map_err(|error| error.without_position())
}

fn texts<const N: usize>(
    names: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    mut shared: Shared,
) -> Statement {
    let outputs = names.map(|name| Output::new(name.into(), shared.ids.add(name, DataType::Text)));
    let rows = rows.map(|row| row.map(|text| Value::Text(text.into())).into()).collect();
    let rows = Rows::values(outputs.iter().map(|output| output.column).collect(), rows);
    Statement::Query(finished(Bound { rows, outputs: outputs.into() }, shared))
}
