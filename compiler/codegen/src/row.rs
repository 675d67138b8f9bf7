//! The row that a kernel is working on.
//!
//! A column is read when it is first used. Until then the row holds only a *handle* to it: a
//! position in the batch, or the address of a table's row. Only handles and computed values cross
//! from one kernel to the next.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use shardlift_builtins::row::{Field, Packing};
use shardlift_plan::{ColumnId, DataType, Expr, Value};

use crate::emitter::{Emitter, Flag, Word};
use crate::program::{Slot, Stage, Vector};
use crate::value::Val;

pub type Columns = BTreeSet<ColumnId>;

/// Reads a column, given its handle's word.
pub type Loader = Arc<dyn Fn(&mut Emitter, Word) -> Val + Send + Sync>;

pub fn field_loader(field: Field) -> Loader {
    Arc::new(move |e, row| Val::load_field(e, row, &field))
}

pub fn vector_loader(vector: Vector) -> Loader {
    Arc::new(move |e, index| Val::load_item(e, &vector, index))
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Handle(usize);

#[derive(Clone)]
pub enum Cell {
    Lazy(Handle, Loader),
    Constant(Value, DataType),
    Computed(Val),
}

#[derive(Default)]
pub struct Row {
    cells: FxHashMap<ColumnId, Cell>,
    handles: BTreeMap<Handle, Word>,
    loaded: FxHashMap<ColumnId, Val>,
    /// Recent results, so that a repeated expression is computed once.
    pub remembered: Vec<(Expr, Val)>,
    /// What the row must pass, but has not been skipped for yet. If the kernel ends here, it is
    /// dropped without a branch.
    pending: Option<Flag>,
}

/// A row between two kernels.
pub struct Carried {
    cells: FxHashMap<ColumnId, Cell>,
    /// Each with the slot of its words, and their width.
    handles: Vec<(Handle, Slot, usize)>,
    values: Vec<(ColumnId, Vector)>,
}

impl Row {
    pub fn add_handle(&mut self, word: Word) -> Handle {
        let handle = Handle(self.handles.last_key_value().map_or(0, |(last, _)| last.0 + 1));
        self.handles.insert(handle, word);
        handle
    }

    pub fn define(&mut self, column: ColumnId, cell: Cell) {
        if self.cells.insert(column, cell).is_some() {
            self.loaded.remove(&column);
            self.remembered.clear();
        }
    }

    pub fn cell(&self, column: ColumnId) -> Cell {
        self.cells[&column].clone()
    }

    pub fn get(&mut self, e: &mut Emitter, column: ColumnId) -> Val {
        match &self.cells[&column] {
            Cell::Computed(value) => value.clone(),
            Cell::Constant(value, ty) => Val::literal(e, value, *ty),
            Cell::Lazy(handle, load) => {
                let load = || e.unmasked(|e| load(e, self.handles[handle]));
                self.loaded.entry(column).or_insert_with(load).clone()
            }
        }
    }

    /// Drops the row unless `wanted` is true or absent.
    pub fn require(&mut self, e: &mut Emitter, wanted: Option<Flag>) {
        self.pending = e.both(self.pending, wanted);
    }

    /// Skips the row if it has failed a requirement. Comes before any further work on it.
    pub fn settle(&mut self, e: &mut Emitter) {
        if let Some(wanted) = self.pending.take() {
            e.skip_unless(wanted);
        }
    }

    /// Puts the row out for the next kernel, with the `live` ones of its columns.
    pub fn carry(mut self, e: &mut Emitter, live: &Columns) -> Carried {
        self.cells.retain(|column, _| live.contains(column));
        let (mut handles, mut values) = (BTreeSet::new(), Vec::new());
        for column in live {
            match self.cells.get(column) {
                Some(Cell::Lazy(handle, _)) => _ = handles.insert(*handle),
                Some(Cell::Computed(value)) => {
                    values.push((*column, value.put_item(e, Packing::tight(value.domain.clone()))))
                }
                Some(Cell::Constant(..)) | None => {}
            }
        }
        let handles = handles
            .into_iter()
            .map(|handle| (handle, put_word(e, self.handles[&handle]), 8))
            .collect();
        e.put_out(self.pending);
        Carried { cells: self.cells, handles, values }
    }

    /// Whether its place in the batch is all that its `live` columns need.
    pub fn is_only_a_place(&self, e: &Emitter, live: &Columns) -> bool {
        live.iter().filter_map(|column| self.cells.get(column)).all(|cell| match cell {
            Cell::Lazy(handle, _) => self.handles[handle] == e.row(),
            Cell::Constant(..) => true,
            Cell::Computed(_) => false,
        })
    }

    /// As `carry`, for a row that [is only a place](Self::is_only_a_place). The kernel puts out
    /// whether it passes, which it can do for several rows at a time, and a stage lists those that do.
    pub fn carry_by_flag(mut self, e: &mut Emitter, live: &Columns) -> (Stage, Carried) {
        self.cells.retain(|column, _| live.contains(column));
        let (flags, rows) = (e.frame.buffer(1), e.frame.buffer(2));
        let passes = self.pending.unwrap_or_else(|| e.flag(true));
        e.will_put_out();
        let place = e.output_place(flags, 1);
        e.store_flag(place, 0, passes);
        e.put_out(None);
        self.handles.retain(|_, word| *word == e.row());
        let handles = self.handles.into_keys().map(|handle| (handle, rows, 2)).collect();
        (Stage::Select { flags, rows }, Carried { cells: self.cells, handles, values: Vec::new() })
    }
}

impl Carried {
    /// The row that the kernel before put out as number `index`.
    pub fn row(self, e: &mut Emitter, index: Word) -> Row {
        let handles = self
            .handles
            .iter()
            .map(|&(handle, slot, width)| (handle, get_word(e, slot, index, width)));
        let mut row = Row { cells: self.cells, handles: handles.collect(), ..Row::default() };
        let index = row.add_handle(index);
        for (column, vector) in self.values {
            row.define(column, Cell::Lazy(index, vector_loader(vector)));
        }
        row
    }
}

/// Writes a word to a new buffer, as part of the row being put out.
pub fn put_word(e: &mut Emitter, word: Word) -> Slot {
    let slot = e.frame.buffer(8);
    let address = output_item(e, slot, 8);
    e.store(address, 0, word, 8);
    slot
}

/// Where the row being put out has its item in the array that `slot` points to.
pub fn output_item(e: &mut Emitter, slot: Slot, stride: usize) -> Word {
    let (first, index) = (e.slot(slot), e.output_row());
    e.check_index(index, shardlift_plan::Settings::MAX_BATCH_ROWS as u64 - 1);
    e.item(first, index, stride)
}

/// Item `index` of the array of integers that `slot` points to.
pub fn get_word(e: &mut Emitter, slot: Slot, index: Word, width: usize) -> Word {
    e.check_index(index, shardlift_plan::Settings::MAX_BATCH_ROWS as u64 - 1);
    let first = e.slot(slot);
    let address = e.item(first, index, width);
    e.load(address, 0, width)
}
