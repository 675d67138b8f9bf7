//! CREATE and DROP, whose effect depends on what a name stands for when they commit.

use std::sync::Arc;

use shardlift_plan::Table;
use shardlift_sql::{ObjectKind, View, WhenExists};
use shardlift_storage::{self as storage, Change, Relation, Snapshot};

use crate::{Error, Result, SqlState};

pub(crate) enum Edit {
    CreateTable(Arc<Table>, WhenExists),
    CreateView(View, WhenExists),
    Drop { kind: ObjectKind, name: String, if_exists: bool },
}

/// Why an edit does nothing.
type Notice = String;

impl Edit {
    /// Adds the changes that carry this out on `snapshot`, or says why it is skipped.
    pub fn resolve(&self, snapshot: &Snapshot, to: &mut Vec<Change>) -> Result<Option<Notice>> {
        let (kind, name, when_exists, change) = match self {
            Self::Drop { kind, name, if_exists } => {
                return drop(snapshot, *kind, name, *if_exists, to);
            }
            Self::CreateTable(table, when_exists) => {
                let change = Change::CreateTable(Table::clone(table));
                (ObjectKind::Table, &table.name, when_exists, change)
            }
            Self::CreateView(view, when_exists) => {
                let View { name, query: sql, columns } = view.clone();
                let change = Change::CreateView(storage::View { name, columns, sql });
                (ObjectKind::View, &view.name, when_exists, change)
            }
        };
        if snapshot.relation(name).is_some() {
            let message = format!("relation \"{name}\" already exists");
            match when_exists {
                WhenExists::Fail => return Err(Error::new(SqlState::DUPLICATE_TABLE, message)),
                WhenExists::Skip => return Ok(Some(message + ", skipping")),
                WhenExists::Replace => drop(snapshot, kind, name, false, to)?,
            };
        }
        to.push(change);
        Ok(None)
    }
}

fn drop(
    snapshot: &Snapshot,
    kind: ObjectKind,
    name: &str,
    if_exists: bool,
    to: &mut Vec<Change>,
) -> Result<Option<Notice>> {
    let noun = if kind == ObjectKind::Table { "table" } else { "view" };
    match (snapshot.relation(name), kind) {
        (Some(Relation::Table(_)), ObjectKind::Table)
        | (Some(Relation::View(_)), ObjectKind::View) => {
            to.push(Change::Drop(name.to_owned()));
            Ok(None)
        }
        (Some(_), _) => {
            Err(Error::new(SqlState::WRONG_OBJECT_TYPE, format!("\"{name}\" is not a {noun}")))
        }
        (None, _) => {
            let message = format!("{noun} \"{name}\" does not exist");
            if if_exists {
                return Ok(Some(message + ", skipping"));
            }
            Err(Error::new(SqlState::UNDEFINED_TABLE, message))
        }
    }
}
