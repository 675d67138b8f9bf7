//! The rows of the tables in `tables.txt`.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;
use shardlift_builtins::array;
use shardlift_builtins::function::reserved_words;
use shardlift_plan::{DataType, POSTGRES_TYPES, PostgresType, Role, Rule, Value, ViewDefinition};

use super::definitions::{self, Definition};
use super::objects::{Class, Kind, Objects, Owned, conversions};
use crate::Catalog;
use crate::binder::{Binder, Shared};

const HEAP: u32 = 2;
const BTREE: u32 = 403;
const DEFAULT_COLLATION: u32 = 100;
/// The type of the columns of a view that cannot be bound, as when its file has gone.
const UNKNOWN: u32 = 705;

type Row = Vec<Value>;

trait Cell {
    fn value(self) -> Value;
}

macro_rules! cells {
    ($($ty:ty: $value:expr;)*) => {$(
        impl Cell for $ty {
            fn value(self) -> Value {
                $value(self)
            }
        }
    )*};
}

cells! {
    bool: |it: bool| Value::Int(it.into());
    i32: |it: i32| Value::Int(it.into());
    u32: |it: u32| Value::Int(it.into());
    usize: |it: usize| Value::Int(it as i128);
    f32: |it: f32| Value::Float(it.into());
    &str: |it: &str| Value::Text(it.into());
    &String: |it: &String| Value::Text(it.as_str().into());
    &[usize]: |it: &[usize]| array::of(&Vec::from_iter(it.iter().map(|at| (at + 1).value())));
}

impl<T: Cell> Cell for Option<T> {
    fn value(self) -> Value {
        self.map_or(Value::Null, Cell::value)
    }
}

macro_rules! row {
    ($($cell:expr),*) => { vec![$(Cell::value($cell)),*] };
}

pub fn of(table: &str, all: &Objects, catalog: &dyn Catalog) -> Vec<Row> {
    let classes = all.classes.iter();
    match table {
        "pg_am" => vec![row![HEAP, "heap", "t"], row![BTREE, "btree", "i"]],
        "pg_attrdef" => classes.flat_map(defaults).collect(),
        "pg_attribute" => classes.flat_map(|class| attributes(class, all, catalog)).collect(),
        "pg_class" => classes.map(|it| class(it, all, catalog)).collect(),
        "pg_collation" => vec![row![DEFAULT_COLLATION, "default"], row![950_u32, "C"]],
        "pg_constraint" => constraints(all),
        "pg_database" => vec![row![&*catalog.identity().database]],
        "pg_get_keywords" => reserved_words().map(|word| row![word]).collect(),
        "pg_index" => all.constraints.iter().filter(|it| it.index_oid != 0).map(index).collect(),
        "pg_namespace" => all.schemas.iter().map(|(name, &oid)| row![oid, name]).collect(),
        "pg_proc" => all.functions.iter().map(|(name, &oid)| row![oid, name]).collect(),
        "pg_roles" => Vec::from_iter(all.users.iter().map(|(oid, it)| {
            row![&*it.name, it.is_admin(), it.is_admin(), *oid, it.role == Role::Reader]
        })),
        "pg_settings" => catalog.settings().iter().map(|(name, text)| row![*name, text]).collect(),
        "pg_tablespace" => vec![row!["pg_default"]],
        "pg_type" => POSTGRES_TYPES.iter().flat_map(types).collect(),
        _ => Vec::new(),
    }
}

fn class(class: &Class, all: &Objects, catalog: &dyn Catalog) -> Row {
    let (kind, method, width) = match &class.kind {
        Kind::Table(table) => ("r", HEAP, table.table.columns.len()),
        Kind::System(table) => ("r", HEAP, table.columns.len()),
        Kind::View(view) if view.columns.is_empty() => ("v", 0, view_columns(view, catalog).len()),
        Kind::View(view) => ("v", 0, view.columns.len()),
        Kind::Index(at) => ("i", BTREE, all.constraints[*at].constraint.columns.len()),
    };
    let table = if let Kind::Table(table) = &class.kind { Some(table) } else { None };
    let rows = table.and_then(|it| catalog.size(it.table.id)).map_or(-1.0, |it| it.rows as f32);
    let has_index = table.is_some_and(|table| table.keys().next().is_some());
    let checks = table.map_or(0, |table| table.checks().count());
    let (name, schema) = (&class.name.name, all.schemas[&class.name.schema]);
    row![class.oid, name, schema, method, rows, has_index, kind, width, checks]
}

fn defaults(class: &Class) -> Vec<Row> {
    let Kind::Table(table) = &class.kind else { return Vec::new() };
    let all = table.defaults.iter().zip(&class.defaults).zip(1_u32..);
    all.filter_map(|((text, &oid), at)| Some(row![oid, class.oid, at, text.as_ref()?])).collect()
}

type Columns = Vec<(String, Option<DataType>)>;

/// Binds the view, because its columns' types are those of today.
fn bound_columns(view: &Arc<ViewDefinition>, catalog: &dyn Catalog) -> Columns {
    let mut shared = Shared::new(catalog, &view.sql);
    shared.system.is_outline = true;
    match Binder::new(&mut shared).use_view(view) {
        Ok(it) => it.outputs.iter().map(|it| (it.name.to_string(), Some(it.column.ty))).collect(),
        Err(_) => view.columns.iter().map(|name| (name.clone(), None)).collect(),
    }
}

fn view_columns(view: &Arc<ViewDefinition>, catalog: &dyn Catalog) -> Columns {
    static OF_SYSTEM: OnceLock<FxHashMap<shardlift_plan::RelationName, Columns>> = OnceLock::new();
    let of_system = OF_SYSTEM.get_or_init(|| {
        let views = definitions::all().iter().filter_map(|it| match it {
            Definition::View(view) => Some((view.name.clone(), bound_columns(view, catalog))),
            Definition::Table(_) => None,
        });
        views.collect()
    });
    of_system.get(&view.name).cloned().unwrap_or_else(|| bound_columns(view, catalog))
}

fn attributes(class: &Class, all: &Objects, catalog: &dyn Catalog) -> Vec<Row> {
    let columns: Columns = match &class.kind {
        Kind::Table(it) => {
            it.table.columns.iter().map(|it| (it.name.clone(), Some(it.ty))).collect()
        }
        Kind::System(it) => it.columns.iter().map(|it| (it.name.into(), Some(it.ty))).collect(),
        Kind::View(view) => view_columns(view, catalog),
        Kind::Index(at) => {
            let Owned { constraint, table, .. } = &all.constraints[*at];
            let columns = constraint.columns.iter().map(|&at| &table.table.columns[at]);
            columns.map(|column| (column.name.clone(), Some(column.ty))).collect()
        }
    };
    let rows = columns.iter().enumerate().map(|(at, (name, ty))| {
        let (is_required, has_default) = match &class.kind {
            Kind::Table(it) => (it.table.columns[at].not_null, it.defaults[at].is_some()),
            _ => (false, false),
        };
        let (oid, ty) = (ty.map_or(UNKNOWN, DataType::oid), ty.unwrap_or(DataType::Text));
        let (length, dimensions) = (i32::from(ty.postgres_length()), u32::from(ty.is_array()));
        let (number, modifier, collation) = (at + 1, ty.modifier(), collation(ty));
        row![
            class.oid,
            name,
            oid,
            length,
            number,
            dimensions,
            modifier,
            is_required,
            has_default,
            collation
        ]
    });
    rows.collect()
}

fn collation(ty: DataType) -> u32 {
    if ty.element().unwrap_or(ty).is_text() { DEFAULT_COLLATION } else { 0 }
}

fn constraints(all: &Objects) -> Vec<Row> {
    fn sorted(positions: &[usize]) -> std::collections::BTreeSet<usize> {
        positions.iter().copied().collect()
    }
    let keys = all.constraints.iter().filter(|it| it.index_oid != 0);
    let indexes: FxHashMap<_, _> =
        keys.map(|it| ((it.table_oid, sorted(&it.constraint.columns)), it.index_oid)).collect();
    let rows = all.constraints.iter().map(|owned @ Owned { constraint, .. }| {
        let (kind, check) = match &constraint.rule {
            Rule::Check { sql, .. } => ("c", Some(sql)),
            Rule::PrimaryKey => ("p", None),
            Rule::Unique => ("u", None),
            Rule::ForeignKey { .. } => ("f", None),
        };
        let referred = all.referred(owned).map(|(class, _, positions)| (class.oid, positions));
        let index = referred.as_ref().and_then(|(oid, it)| indexes.get(&(*oid, sorted(it))));
        let (action, matching) = if kind == "f" { ("a", "s") } else { (" ", " ") };
        row![
            owned.oid,
            &constraint.name,
            all.schemas[&owned.table.schema],
            kind,
            kind != "f",
            owned.table_oid,
            index.copied().unwrap_or(owned.index_oid),
            referred.as_ref().map_or(0, |(oid, _)| *oid),
            action,
            action,
            matching,
            &constraint.columns[..],
            referred.as_ref().map(|(_, positions)| &positions[..]),
            check
        ]
    });
    rows.collect()
}

fn index(Owned { constraint, table_oid, index_oid, .. }: &Owned) -> Row {
    let (width, is_primary) = (constraint.columns.len(), constraint.rule == Rule::PrimaryKey);
    let numbers =
        Vec::from_iter(constraint.columns.iter().map(|at| (at + 1).to_string())).join(" ");
    let zeros = &vec!["0"; width].join(" ");
    row![*index_oid, *table_oid, width, width, is_primary, &numbers, zeros, zeros, zeros]
}

/// A type and its array.
fn types(it: &PostgresType) -> [Row; 2] {
    let (length, category) = (i32::from(it.length), &it.category.to_string());
    let rows = [
        (row![it.oid, it.name, length, matches!(length, 1..=8), category, 0, it.array], Some(it)),
        (row![it.array, &format!("_{}", it.name), -1, false, "A", it.oid, 0], None),
    ];
    rows.map(|(mut row, ty)| {
        row.extend(conversions(ty).iter().map(Cell::value));
        row.push(collation(it.ty).value());
        row
    })
}
