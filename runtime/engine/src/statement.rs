//! What each kind of statement does. This part runs on a worker, and never waits.

use std::sync::Arc;

use shardlift_node::Run;
use shardlift_plan::{FileOption, Settings, Source, Table, TableDefinition, TableId, Value};
use shardlift_sql::{
    ClusterCommand, Control, CreateTable, CursorCommand, DropKind, Prepared, Query, Statement,
    WhenExists, WriteKind,
};
use shardlift_storage::{Export, tpch};

use crate::edit::Editor;
use crate::planner::{Planner, all_of};
use crate::settings::{self, Setting};
use crate::work::{Tag, Work};
use crate::{Column, DataType, Result, explain, groups, users};

/// What is left for the connection to do.
pub(crate) enum Action {
    Stream(Vec<Column>, Run),
    /// The query gives the ids of the statements to cancel.
    Cancel(Vec<Column>, Run),
    /// A command tag, and named columns of text.
    Print(&'static str, Vec<(&'static str, Vec<String>)>),
    Export(Box<Export>, Vec<Column>, Run),
    Backup(String),
    Restore(String),
    Declare {
        name: String,
        is_held: bool,
        columns: Vec<Column>,
        run: Run,
    },
    Fetch {
        name: String,
        count: usize,
        is_move: bool,
    },
    Change(Work),
    AlterCluster(ClusterCommand),
    Session(SessionChange),
}

/// Of what a session keeps from one statement to the next.
pub(crate) enum SessionChange {
    Control(Control),
    /// `None` stands for all.
    Close(Option<String>),
    Prepare(String, Arc<Prepared>),
    /// `None` stands for all.
    Deallocate(Option<String>),
    /// A command tag, and the session's settings from now on.
    Configure(&'static str, Settings),
}

pub(crate) fn start(planner: &Planner, statement: Statement) -> Result<Action> {
    let plain = |tag| Editor::new(planner, Tag::Plain(tag));
    match users::authorize(&planner.caller().login.user, statement)? {
        Statement::Empty => {
            Ok(Action::Session(SessionChange::Configure("", planner.settings.clone())))
        }
        Statement::Query(query) => {
            Ok(Action::Stream(columns_of(planner, &query), planner.read(query)?))
        }
        Statement::Explain(explain) => explain::start(planner, *explain),
        Statement::Analyze(names) => edit(plain("ANALYZE"), |editor| editor.analyze(names)),
        Statement::User(command) => users::start(planner, command).map(Action::Change),
        Statement::ResourceGroup(command) => groups::start(planner, command).map(Action::Change),
        Statement::Cluster(command) => Ok(Action::AlterCluster(command)),
        Statement::Cancel(ids) => Ok(Action::Cancel(columns_of(planner, &ids), planner.read(ids)?)),
        Statement::Cursor(command) => cursor(planner, command),
        Statement::Control(control) => Ok(Action::Session(SessionChange::Control(control))),
        Statement::Prepare(name, prepared) => {
            Ok(Action::Session(SessionChange::Prepare(name, prepared)))
        }
        Statement::Deallocate(name) => Ok(Action::Session(SessionChange::Deallocate(name))),
        Statement::Skipped { tag, notice } => edit(plain(tag), |editor| editor.notice(notice)),
        Statement::Write(write) => {
            edit(Editor::new(planner, tag_of(write.kind)), |editor| editor.write(write))
        }
        Statement::Import(write) => {
            edit(Editor::new(planner, Tag::Counted("COPY")), |editor| editor.write(write))
        }
        Statement::Export { query, path, options } => export(planner, query, &path, &options),
        Statement::Backup(path) => Ok(Action::Backup(path)),
        Statement::Restore(path) => Ok(Action::Restore(path)),
        Statement::CreateTable(create) => {
            let tag = if create.query.is_some() {
                Tag::Counted("SELECT")
            } else {
                Tag::Plain("CREATE TABLE")
            };
            edit(Editor::new(planner, tag), |editor| editor.create_table(create))
        }
        Statement::LoadTpch { scale, schema } => edit(plain("CALL"), |editor| {
            tpch_tables(scale, &schema).try_for_each(|create| editor.create_table(create))
        }),
        Statement::CreateView { view, when_exists } => {
            edit(plain("CREATE VIEW"), |editor| editor.create_view(view, when_exists))
        }
        Statement::CreateSchema { name, if_not_exists } => {
            edit(plain("CREATE SCHEMA"), |editor| editor.create_schema(&name, if_not_exists))
        }
        Statement::AlterTable(alter) => edit(plain("ALTER TABLE"), |editor| editor.alter(*alter)),
        Statement::Truncate(names) => {
            edit(plain("TRUNCATE TABLE"), |editor| editor.truncate(names))
        }
        Statement::Drop { kind, names, cascade, notices } => {
            let mut editor =
                plain(if kind == DropKind::Tables { "DROP TABLE" } else { "DROP VIEW" });
            editor.work.notices = notices;
            edit(editor, |editor| editor.drop(names, cascade))
        }
        Statement::DropSchemas { names, if_exists, cascade } => {
            edit(plain("DROP SCHEMA"), |editor| editor.drop_schemas(names, if_exists, cascade))
        }
        Statement::Set { name, value, is_local } => set("SET", planner, &name, value, is_local),
        Statement::Reset(Some(name)) => set("RESET", planner, &name, None, false),
        Statement::Reset(None) => Ok(Action::Session(SessionChange::Configure(
            "RESET",
            (*planner.caller().first_settings).clone(),
        ))),
        Statement::Show(name) => show(planner, name).map(|texts| Action::Print("SHOW", texts)),
    }
}

/// The columns of the rows that a statement will give, if it gives any.
pub(crate) fn columns(planner: &Planner, statement: Statement) -> Result<Option<Vec<Column>>> {
    let text = |name: &str| Column::new(name, DataType::Text);
    Ok(match statement {
        Statement::Query(query) => Some(columns_of(planner, &query)),
        Statement::Cancel(ids) => Some(vec![Column::new(&ids.output[0].0, DataType::Boolean)]),
        Statement::Explain(_) => Some(vec![text(explain::HEADING)]),
        Statement::Show(name) => {
            Some(show(planner, name)?.iter().map(|(name, _)| text(name)).collect())
        }
        _ => None,
    })
}

fn columns_of(planner: &Planner, query: &Query) -> Vec<Column> {
    let column = |(name, shardlift_plan::Column { ty, .. }): &(String, shardlift_plan::Column)| {
        let is_zoned = ty.element().unwrap_or(*ty) == DataType::TimestampTz;
        let zone = planner.settings.client.zone.clone().filter(|_| is_zoned);
        Column { zone, ..Column::new(name, *ty) }
    };
    query.output.iter().map(column).collect()
}

fn export(planner: &Planner, query: Query, path: &str, options: &[FileOption]) -> Result<Action> {
    let columns = query.output.iter().map(|(name, column)| (name.clone(), column.ty));
    if Export::may_wait(path) {
        planner.files().give_way();
    }
    let export = Export::create(path, options, columns.collect(), &planner.files().access)?;
    Ok(Action::Export(Box::new(export), columns_of(planner, &query), planner.read(query)?))
}

fn cursor(planner: &Planner, command: CursorCommand) -> Result<Action> {
    Ok(match command {
        CursorCommand::Declare { name, is_held, query } => {
            let columns = columns_of(planner, &query);
            Action::Declare { name, is_held, columns, run: planner.read(*query)? }
        }
        CursorCommand::Fetch { name, count, is_move } => Action::Fetch { name, count, is_move },
        CursorCommand::Close(name) => Action::Session(SessionChange::Close(name)),
    })
}

fn edit(mut editor: Editor, fill: impl FnOnce(&mut Editor) -> Result<()>) -> Result<Action> {
    fill(&mut editor).map(|()| Action::Change(editor.work))
}

fn tag_of(kind: WriteKind) -> Tag {
    Tag::Counted(match kind {
        WriteKind::Insert => "INSERT 0",
        WriteKind::Update { .. } => "UPDATE",
        WriteKind::Delete => "DELETE",
    })
}

/// A `CREATE TABLE ... AS` for each table, from the generator.
fn tpch_tables(scale: f64, schema: &str) -> impl Iterator<Item = CreateTable> {
    tpch::tables().map(move |table| {
        let (name, columns) = (table.name().to_owned(), table.columns());
        let source = Source::Tpch { table: name.clone(), scale: Value::Float(scale) };
        let (query, distribution) = (all_of(source, &name, &columns), table.distribution());
        CreateTable {
            definition: TableDefinition::plain(
                schema,
                Table { id: TableId(0), name, columns, distribution },
            ),
            when_exists: WhenExists::Fail,
            query: Some(query),
        }
    })
}

fn set(
    tag: &'static str,
    planner: &Planner,
    name: &str,
    value: Option<String>,
    is_local: bool,
) -> Result<Action> {
    let mut settings = planner.settings.clone();
    let setting = Setting::named(name)?;
    let value = value.unwrap_or_else(|| (setting.show)(&planner.caller().first_settings));
    setting.shadow(&mut settings, is_local);
    setting.set(&mut settings, &value)?;
    if settings.resource_group != planner.settings.resource_group {
        let user = &planner.caller().login.user;
        groups::check_choice(planner.snapshot().groups(), user, &settings.resource_group)?;
    }
    Ok(Action::Session(SessionChange::Configure(tag, settings)))
}

fn show(planner: &Planner, name: Option<String>) -> Result<Vec<(&'static str, Vec<String>)>> {
    if let Some(name) = name {
        let (name, value) = settings::show(&name, planner.settings, planner.caller())?;
        return Ok(vec![(name, vec![value])]);
    }
    let all = settings::show_all(planner.settings, planner.caller()).into_iter();
    let (names, values) = all.map(|(name, value)| (name.to_owned(), value)).unzip();
    Ok(vec![("name", names), ("setting", values)])
}
