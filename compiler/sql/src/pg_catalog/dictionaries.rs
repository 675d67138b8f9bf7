//! The parts of the catalog that functions look things up in.

use shardlift_builtins::function::{name_key, quoted_name, type_name};
use shardlift_builtins::{array, text_form};
use shardlift_plan::{DataType, POSTGRES_TYPES, Role, Rule, TableDefinition, Value};

use super::definitions::PG_CATALOG;
use super::guise::Alias;
use super::objects::{Class, Kind, Objects, Owned, qualified};
use crate::binder::Shared;

pub type Entries = Vec<(String, String)>;

/// Further names of types, and their names in `pg_type`.
const SYNONYMS: [(&str, &str); 4] =
    [("int", "int4"), ("decimal", "numeric"), ("float", "float8"), ("char", "bpchar")];

fn entries<K: ToString, V: ToString>(pairs: impl IntoIterator<Item = (K, V)>) -> Entries {
    pairs.into_iter().map(|(key, text)| (key.to_string(), text.to_string())).collect()
}

/// The dictionary that `functions.txt` calls by this name.
pub fn named(name: &str, shared: &Shared) -> Option<Entries> {
    let catalog = shared.catalog;
    match name {
        "session" => {
            let it = catalog.identity();
            let id = (it.session as i32).to_string();
            Some(entries([("user", &*it.user), ("database", &*it.database), ("id", &*id)]))
        }
        "settings" => Some(entries(
            catalog.settings().into_iter().map(|(name, it)| (name.to_lowercase(), it)),
        )),
        "schema lists" => {
            let listed = catalog.search_path();
            let implicit = (!listed.contains(&PG_CATALOG)).then_some(PG_CATALOG);
            let all = implicit.into_iter().chain(listed.iter().copied()).collect();
            Some(entries([(true, array_text(all)), (false, array_text(listed))]))
        }
        _ => of_objects(name, &shared.objects(), shared),
    }
}

fn array_text(items: Vec<&str>) -> String {
    let items = Vec::from_iter(items.into_iter().map(|item| Value::Text(item.into())));
    text_form::to_string(&array::of(&items), DataType::Text.array())
}

fn of_objects(name: &str, all: &Objects, shared: &Shared) -> Option<Entries> {
    let (classes, users) = (all.classes.iter(), all.users.iter());
    Some(match name {
        "constraints" => entries(all.constraints.iter().map(|it| (it.oid, constraint(it, all)))),
        "indexes" => {
            all.constraints.iter().filter(|it| it.index_oid != 0).flat_map(index).collect()
        }
        "sizes" => {
            let size = |class: &Class| match &class.kind {
                Kind::Table(it) => shared.catalog.size(it.table.id).map(|size| size.bytes),
                _ => Some(0),
            };
            let sizes = Vec::from_iter(classes.filter_map(|it| Some((it.oid, size(it)?))));
            let total: u64 = sizes.iter().map(|(_, size)| size).sum();
            [entries(sizes), entries([("all", total)])].concat()
        }
        "users" => entries(users.map(|(oid, user)| (oid, &user.name))),
        "views" => entries(classes.filter_map(|class| match &class.kind {
            Kind::View(view) => Some((class.oid, format!("{};", view.sql))),
            _ => None,
        })),
        "visible" => entries(classes.map(|class| (class.oid, all.is_visible(class)))),
        "writers" => entries(users.map(|(oid, user)| (oid, user.role != Role::Reader))),
        _ => return None,
    })
}

fn column_names(table: &TableDefinition, positions: &[usize]) -> Vec<String> {
    positions.iter().map(|&at| quoted_name(&table.table.columns[at].name)).collect()
}

fn constraint(owned @ Owned { constraint, table, .. }: &Owned, all: &Objects) -> String {
    let columns = column_names(table, &constraint.columns).join(", ");
    match &constraint.rule {
        Rule::Check { sql, .. } => format!("CHECK ({sql})"),
        Rule::PrimaryKey => format!("PRIMARY KEY ({columns})"),
        Rule::Unique => format!("UNIQUE ({columns})"),
        Rule::ForeignKey { table: name, columns: listed } => {
            let (name, listed) = match all.referred(owned) {
                Some((class, other, at)) => (all.written(class), column_names(other, &at)),
                None => (name.clone(), listed.iter().map(|it| quoted_name(it)).collect()),
            };
            format!("FOREIGN KEY ({columns}) REFERENCES {name}({})", listed.join(", "))
        }
    }
}

/// By its OID and a number: 0 for its definition, and the others for its columns.
fn index(Owned { constraint, table, index_oid, .. }: &Owned) -> Entries {
    let (name, of) = (quoted_name(&constraint.name), qualified(&table.name()));
    let columns = column_names(table, &constraint.columns);
    let whole = format!("CREATE UNIQUE INDEX {name} ON {of} USING btree ({})", columns.join(", "));
    entries(
        (0..).map(|number| format!("{index_oid} {number}")).zip([whole].into_iter().chain(columns)),
    )
}

/// The names of the objects of one kind, by their OIDs.
pub fn names(alias: Alias, all: &Objects) -> Entries {
    match alias {
        Alias::Class => entries(all.classes.iter().map(|it| (it.oid, all.written(it)))),
        Alias::Namespace => entries(all.schemas.iter().map(|(it, oid)| (oid, quoted_name(it)))),
        Alias::Proc => entries(all.functions.iter().map(|(name, oid)| (oid, name))),
        Alias::Role => entries(all.users.iter().map(|(oid, it)| (oid, quoted_name(&it.name)))),
        Alias::Type => {
            let oids = POSTGRES_TYPES.iter().flat_map(|it| [it.oid, it.array]);
            entries(oids.map(|oid| (oid, type_name(oid.into(), -1))))
        }
    }
}

/// The OIDs of the objects of one kind, by every name that they have.
pub fn oids(alias: Alias, all: &Objects) -> Entries {
    let built_in =
        |(name, oid): (String, u32)| [(name_key(&[PG_CATALOG, &name]), oid), (name, oid)];
    match alias {
        Alias::Class => entries(all.classes.iter().flat_map(|class @ Class { name, .. }| {
            let short = all.is_visible(class).then(|| name.name.clone());
            let keys = short.into_iter().chain([name_key(&[&name.schema, &name.name])]);
            keys.map(|key| (key, class.oid))
        })),
        Alias::Namespace => entries(&all.schemas),
        Alias::Proc => entries(all.functions.clone().into_iter().flat_map(built_in)),
        Alias::Role => entries(all.users.iter().map(|(oid, user)| (&user.name, oid))),
        Alias::Type => {
            let named = POSTGRES_TYPES.iter().flat_map(|it| {
                let synonyms = SYNONYMS.iter().filter(|(_, own)| *own == it.name).map(|it| it.0);
                let names = synonyms.chain([it.name, it.sql_name]);
                let both =
                    names.flat_map(|name| [(name.into(), it.oid), (format!("{name}[]"), it.array)]);
                both.chain([(format!("_{}", it.name), it.array)])
            });
            entries(named.flat_map(built_in))
        }
    }
}
