//! The objects of a snapshot, each with an OID that lasts as long as it does.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use shardlift_builtins::function::quoted_name;
use shardlift_plan::{
    Constraint, DEFAULT_SCHEMA, DEFAULT_USER, POSTGRES_TYPES, PostgresType, RelationName, Rule,
    TableDefinition, User, ViewDefinition,
};

use super::definitions::{self, Definition, INFORMATION_SCHEMA, PG_CATALOG, SystemTable};
use crate::{Catalog, Inventory, Relation};

/// A table's OID is its id after this. PostgreSQL keeps the lower ones for its own objects.
const FIRST_TABLE: u32 = 16_384;
/// The OIDs from here on come from names.
const FIRST_HASHED: u32 = 1 << 30;

#[derive(Default)]
pub struct Objects {
    pub schemas: BTreeMap<String, u32>,
    pub users: Vec<(u32, User)>,
    pub classes: Vec<Class>,
    pub constraints: Vec<Owned>,
    /// Those that clients tell the kinds of types by.
    pub functions: BTreeMap<String, u32>,
    /// The schemas in which a name without one is looked for.
    path: Vec<String>,
    by_name: FxHashMap<RelationName, usize>,
    taken: FxHashSet<u32>,
}

/// A row of `pg_class`.
pub struct Class {
    pub oid: u32,
    pub name: RelationName,
    pub kind: Kind,
    /// For each column of a table, the OID of its default.
    pub defaults: Vec<u32>,
}

pub enum Kind {
    Table(Arc<TableDefinition>),
    View(Arc<ViewDefinition>),
    /// What clients know a key as. It holds the position of its constraint.
    Index(usize),
    System(&'static SystemTable),
}

/// A constraint of a table.
pub struct Owned {
    pub oid: u32,
    pub constraint: Constraint,
    pub table: Arc<TableDefinition>,
    pub table_oid: u32,
    /// Of a key, and otherwise 0.
    pub index_oid: u32,
}

impl Objects {
    /// Those of the catalog itself, and unless `is_outline` the database's.
    pub fn list(catalog: &dyn Catalog, is_outline: bool) -> Self {
        let Inventory { schemas, relations, users } =
            if is_outline { Inventory::default() } else { catalog.inventory() };
        let path =
            catalog.search_path().into_iter().chain([PG_CATALOG]).map(String::from).collect();
        let mut all = Self { path, ..Self::default() };
        for name in schemas {
            let oid = if name == DEFAULT_SCHEMA { 2200 } else { all.new_oid(("schema", &name)) };
            all.schemas.insert(name, oid);
        }
        all.schemas.extend([(PG_CATALOG.into(), 11), (INFORMATION_SCHEMA.into(), 13_000)]);
        for user in users {
            let oid =
                if &*user.name == DEFAULT_USER { 10 } else { all.new_oid(("user", &user.name)) };
            all.users.push((oid, user));
        }
        for name in POSTGRES_TYPES.iter().map(Some).chain([None]).flat_map(conversions) {
            let oid = all.new_oid(("function", &name));
            all.functions.insert(name, oid);
        }
        for definition in definitions::all() {
            match definition {
                Definition::Table(it) => all.add(it.oid, it.name.clone(), Kind::System(it)),
                Definition::View(view) => all.add_view(view.clone()),
            }
        }
        for relation in relations {
            match relation {
                Relation::Table(table) => all.add_table(table),
                Relation::View(view) => all.add_view(view),
            }
        }
        all
    }

    fn new_oid(&mut self, name: impl Hash) -> u32 {
        let hash = FxBuildHasher.hash_one(name);
        let candidates =
            (0..).map(|step| hash.wrapping_add(step) as u32 % FIRST_HASHED + FIRST_HASHED);
        candidates.into_iter().find(|&oid| self.taken.insert(oid)).expect("some OID is free")
    }

    fn add(&mut self, oid: u32, name: RelationName, kind: Kind) {
        // A key's name may be that of a table too, which then comes first.
        if !matches!(kind, Kind::Index(_)) || !self.by_name.contains_key(&name) {
            self.by_name.insert(name.clone(), self.classes.len());
        }
        let defaults = if let Kind::Table(table) = &kind { table.defaults.len() } else { 0 };
        let defaults = (0..defaults).map(|at| self.new_oid(("default", oid, at))).collect();
        self.classes.push(Class { oid, name, kind, defaults });
    }

    fn add_view(&mut self, view: Arc<ViewDefinition>) {
        let oid = self.new_oid(("view", &view.name));
        self.add(oid, view.name.clone(), Kind::View(view));
    }

    fn add_table(&mut self, table: Arc<TableDefinition>) {
        let id = table.table.id.0;
        let table_oid = match u32::try_from(id + u64::from(FIRST_TABLE)) {
            Ok(oid @ ..FIRST_HASHED) => oid,
            _ => self.new_oid(("table", id)),
        };
        self.add(table_oid, table.name(), Kind::Table(table.clone()));
        for constraint in table.constraints.iter().cloned() {
            let (oid, mut index_oid) = (self.new_oid(("constraint", id, &constraint.name)), 0);
            if matches!(constraint.rule, Rule::PrimaryKey | Rule::Unique) {
                index_oid = self.new_oid(("index", id, &constraint.name));
                let name = RelationName::new(&table.schema, &constraint.name);
                self.add(index_oid, name, Kind::Index(self.constraints.len()));
            }
            let table = table.clone();
            self.constraints.push(Owned { oid, constraint, table, table_oid, index_oid });
        }
    }

    fn find(&self, schema: &str, name: &str) -> Option<&Class> {
        self.by_name.get(&RelationName::new(schema, name)).map(|&at| &self.classes[at])
    }

    /// What a name without a schema stands for.
    fn search(&self, name: &str) -> Option<&Class> {
        self.path.iter().find_map(|schema| self.find(schema, name))
    }

    pub fn is_visible(&self, class: &Class) -> bool {
        self.search(&class.name.name).is_some_and(|found| found.oid == class.oid)
    }

    /// As SQL writes it, with a schema only if it needs one.
    pub fn written(&self, class: &Class) -> String {
        if self.is_visible(class) { quoted_name(&class.name.name) } else { qualified(&class.name) }
    }

    /// The table that a foreign key names and the positions of those columns, if it has them.
    pub fn referred(&self, key: &Owned) -> Option<(&Class, &TableDefinition, Vec<usize>)> {
        let Rule::ForeignKey { table, columns } = &key.constraint.rule else { return None };
        let class = match table.split_once('.') {
            Some((schema, name)) => self.find(schema, name),
            None => self.find(&key.table.schema, table).or_else(|| self.search(table)),
        }?;
        let Kind::Table(of) = &class.kind else { return None };
        let position = |name: &String| of.table.columns.iter().position(|it| it.name == *name);
        let positions = match columns.is_empty() {
            true => of.keys().find(|it| it.rule == Rule::PrimaryKey)?.columns.clone(),
            false => columns.iter().map(position).collect::<Option<_>>()?,
        };
        Some((class, of, positions))
    }
}

pub fn qualified(name: &RelationName) -> String {
    format!("{}.{}", quoted_name(&name.schema), quoted_name(&name.name))
}

/// The names of the functions that read and write a type's text and binary forms, or an array's.
pub fn conversions(ty: Option<&PostgresType>) -> [String; 4] {
    let stem = ty.map_or("array", |ty| ty.name);
    let is_long = ty
        .is_none_or(|it| matches!(it.category, 'D' | 'T') || matches!(it.name, "numeric" | "uuid"));
    ["in", "out", "recv", "send"].map(|job| [stem, if is_long { "_" } else { "" }, job].concat())
}
