//! A session's cursors. Each is a query that runs as far as it is fetched.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Column, Error, Result, Rows, SqlState};

/// Each holds a running query.
const MAX_CURSORS: usize = 1024;

#[derive(Default)]
pub(crate) struct Cursors {
    open: HashMap<String, Cursor>,
    /// How many savepoints the transaction has.
    savepoints: usize,
}

struct Cursor {
    /// Shared with the result of a FETCH, which may be read later.
    rows: Arc<Mutex<Rows>>,
    is_held: bool,
    /// How many of the savepoints are older. `None` once its transaction has committed.
    savepoints: Option<usize>,
}

impl Cursors {
    pub fn declare(
        &mut self,
        name: String,
        is_held: bool,
        rows: Rows,
        in_block: bool,
    ) -> Result<()> {
        let (code, message) = if !is_held && !in_block {
            (SqlState::NO_TRANSACTION, "DECLARE can only be used in transaction blocks".into())
        } else if self.open.contains_key(&name) {
            (SqlState::DUPLICATE_CURSOR, format!("cursor \"{name}\" already exists"))
        } else if self.open.len() >= MAX_CURSORS {
            (SqlState::LIMIT_EXCEEDED, format!("a session can have at most {MAX_CURSORS} cursors"))
        } else {
            let (rows, savepoints) = (Arc::new(rows.into()), in_block.then_some(self.savepoints));
            self.open.insert(name, Cursor { rows, is_held, savepoints });
            return Ok(());
        };
        Err(Error::new(code, message))
    }

    pub fn rows(&self, name: &str) -> Result<Arc<Mutex<Rows>>> {
        self.open.get(name).map(|cursor| cursor.rows.clone()).ok_or_else(|| {
            Error::new(SqlState::UNDEFINED_CURSOR, format!("cursor \"{name}\" does not exist"))
        })
    }

    pub fn columns(&self, name: &str) -> Option<Vec<Column>> {
        Some(self.open.get(name)?.rows.lock().columns().to_vec())
    }

    pub fn close(&mut self, name: &str) -> Result<()> {
        self.rows(name).map(|_| _ = self.open.remove(name))
    }

    pub fn clear(&mut self) {
        self.open.clear();
    }

    pub fn note_savepoints(&mut self, count: usize) {
        self.savepoints = count;
        let marks = self.open.values_mut().filter_map(|cursor| cursor.savepoints.as_mut());
        marks.for_each(|older| *older = count.min(*older));
    }

    /// Closes those that were declared after the last of so many savepoints, or with none after
    /// the transaction's start. They might show rows that are no more.
    pub fn roll_back_to(&mut self, count: usize) {
        self.savepoints = count;
        self.open.retain(|_, cursor| cursor.savepoints.is_none_or(|older| older < count));
    }

    pub fn commit(&mut self) {
        self.savepoints = 0;
        self.open.retain(|_, cursor| cursor.is_held);
        self.open.values_mut().for_each(|cursor| cursor.savepoints = None);
    }
}
