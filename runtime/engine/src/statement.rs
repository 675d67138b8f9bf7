//! What each kind of statement does. This part runs on a worker, and never waits.

use std::sync::Arc;

use shardlift_node::Run;
use shardlift_plan::{
    ColumnIds, DEFAULT_SCHEMA, Operator, Plan, RelationName, Scan, Settings, Source, Table,
    TableDefinition, Value, ViewDefinition,
};
use shardlift_sql::{CreateTable, ObjectKind, Query, Statement, WhenExists};
use shardlift_storage::tpch;

use crate::edit::Editor;
use crate::planner::Planner;
use crate::settings::{self, Setting};
use crate::work::{Tag, Work};
use crate::{Column, Result};

/// What is left for the connection to do.
pub(crate) enum Action {
    Stream(Vec<Column>, Run),
    /// Named columns of text.
    Print(Vec<(&'static str, Vec<String>)>),
    Change(Work),
    /// A command tag, and the session's settings from now on.
    Configure(&'static str, Settings),
}

pub(crate) fn start(planner: &Planner, sql: &str) -> Result<Action> {
    let settings = planner.settings;
    match planner.bind(sql)? {
        Statement::Empty => Ok(Action::Configure("", settings.clone())),
        Statement::Query(query) => select(planner, query),
        Statement::Explain(statement) => explain(planner, *statement),
        Statement::Insert { table, query } => insert(planner, table, query),
        Statement::CreateTable(create) if create.query.is_some() => {
            create_tables(planner, Tag::Counted("SELECT"), [create])
        }
        Statement::CreateTable(create) => {
            create_tables(planner, Tag::Plain("CREATE TABLE"), [create])
        }
        Statement::LoadTpch { scale } => {
            create_tables(planner, Tag::Plain("CALL"), tpch_tables(scale))
        }
        Statement::CreateView { view, when_exists } => {
            let name = RelationName::new(DEFAULT_SCHEMA, view.name);
            let view =
                ViewDefinition { name, columns: view.columns, sql: view.query, uses: Vec::new() };
            let mut editor = Editor::new(planner, Tag::Plain("CREATE VIEW"));
            editor.create_view(view, when_exists).map(|()| Action::Change(editor.work))
        }
        Statement::Drop { kind, names, if_exists } => drop(planner, kind, names, if_exists),
        Statement::Set { name, value } => set("SET", settings, &name, value),
        Statement::Reset(Some(name)) => set("RESET", settings, &name, None),
        Statement::Reset(None) => Ok(Action::Configure("RESET", Settings::default())),
        Statement::Show(name) => show(settings, name),
    }
}

fn select(planner: &Planner, query: Query) -> Result<Action> {
    let columns = query.output.iter();
    let columns = columns.map(|(name, column)| Column { name: name.clone(), ty: column.ty });
    let columns = columns.collect();
    Ok(Action::Stream(columns, planner.read(query)?))
}

fn explain(planner: &Planner, statement: Statement) -> Result<Action> {
    let preview = planner.preview(statement)?;
    let lines = shardlift_optimizer::explain(&preview.plan, &preview.ids);
    Ok(Action::Print(vec![("QUERY PLAN", lines)]))
}

fn insert(planner: &Planner, table: Arc<Table>, query: Query) -> Result<Action> {
    let mut editor = Editor::new(planner, Tag::Counted("INSERT 0"));
    editor.fill(planner.snapshot().table(table.id)?.clone(), query)?;
    Ok(Action::Change(editor.work))
}

fn create_tables(
    planner: &Planner,
    tag: Tag,
    tables: impl IntoIterator<Item = CreateTable>,
) -> Result<Action> {
    let mut editor = Editor::new(planner, tag);
    for create in tables {
        let when_exists = create.when_exists;
        let (table, query) = planner.define(create);
        let definition = TableDefinition::plain(DEFAULT_SCHEMA, Arc::unwrap_or_clone(table));
        match (editor.create_table(definition, when_exists)?, query) {
            (Some(table), Some(query)) => editor.fill(table, query)?,
            (None, Some(_)) => editor.work.tag = Tag::Plain("CREATE TABLE AS"),
            (_, None) => {}
        }
    }
    Ok(Action::Change(editor.work))
}

/// A `CREATE TABLE ... AS` for each table, from the generator.
fn tpch_tables(scale: f64) -> impl Iterator<Item = CreateTable> {
    tpch::tables().map(move |table| {
        let (name, columns, mut ids) = (table.name(), table.columns(), ColumnIds::default());
        let output = columns.iter().map(|def| (def.name.clone(), ids.add(&*def.name, def.ty)));
        let output: Vec<_> = output.collect();
        let scan = Scan {
            source: Source::Tpch { table: name.to_owned(), scale: Value::Float(scale) },
            name: name.to_owned(),
            columns: output.iter().map(|(_, column)| *column).zip(0..).collect(),
            filter: Vec::new(),
            join_filters: Vec::new(),
        };
        CreateTable {
            name: name.to_owned(),
            columns,
            distribution: table.distribution(),
            when_exists: WhenExists::Fail,
            query: Some(Query { plan: Plan::new(Operator::Scan(scan), Vec::new()), ids, output }),
        }
    })
}

fn drop(
    planner: &Planner,
    kind: ObjectKind,
    names: Vec<String>,
    if_exists: bool,
) -> Result<Action> {
    let tag = if kind == ObjectKind::Table { "DROP TABLE" } else { "DROP VIEW" };
    let mut editor = Editor::new(planner, Tag::Plain(tag));
    for name in names {
        editor.drop(kind, &RelationName::new(DEFAULT_SCHEMA, name), if_exists)?;
    }
    Ok(Action::Change(editor.work))
}

fn set(tag: &'static str, old: &Settings, name: &str, value: Option<String>) -> Result<Action> {
    let mut settings = old.clone();
    Setting::named(name)?.set(&mut settings, value)?;
    Ok(Action::Configure(tag, settings))
}

fn show(settings: &Settings, name: Option<String>) -> Result<Action> {
    if let Some(name) = name {
        let setting = Setting::named(&name)?;
        return Ok(Action::Print(vec![(setting.name, vec![(setting.show)(settings)])]));
    }
    let all = settings::ALL.iter().map(|one| (one.name.to_owned(), (one.show)(settings)));
    let (names, values) = all.unzip();
    Ok(Action::Print(vec![("name", names), ("setting", values)]))
}
