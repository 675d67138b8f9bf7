//! What is known about a table: its definition, and the statistics of a snapshot.

use serde::{Deserialize, Serialize};

use crate::{Bounds, DataType, Value};

/// Never reused within a database.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableId(pub u64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub id: TableId,
    pub name: String,
    pub columns: Vec<ColumnDef>,
    pub distribution: Distribution,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnDef {
    pub name: String,
    pub ty: DataType,
    pub not_null: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Distribution {
    /// By the placement hash of the columns at these positions.
    Hash(Vec<usize>),
    Replicated,
    Random,
}

/// Statistics of a table or a file. A replicated table's count one copy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TableStats {
    pub rows: u64,
    /// Whether `nulls` and `bounds` are facts about the snapshot, and so may remove checks.
    pub exact: bool,
    /// One for each column of the source.
    pub columns: Vec<ColumnStats>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ColumnStats {
    /// At least as many as there are.
    pub nulls: u64,
    /// Holds every value, if the type has bounds and there is a value.
    pub bounds: Option<Bounds>,
    /// Estimated number of different values, if known.
    pub distinct: Option<f64>,
    /// Mean bytes per value.
    pub width: f64,
    /// This column of a uniform sample of rows, the same rows for every column. May be empty.
    pub sample: Vec<Value>,
}
