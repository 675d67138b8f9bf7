//! TPC-H's tables as a source of rows, generated where they are read.

mod tables;
#[cfg(test)]
mod tests;

use std::sync::{Arc, LazyLock};

use arrow_array::builder::StringBuilder;
use arrow_array::{ArrayRef, Date32Array, Decimal64Array, Int32Array, Int64Array};
use shardlift_builtins::arrow::arrow_type;
use shardlift_builtins::column::BLOCK_ROWS;
use shardlift_plan::{
    ColumnDef, ColumnStats, DataType, Distribution, Error, Result, SqlState, TableStats, Value,
};
use tpchgen::distribution::Distributions;
use tpchgen::text::TextPool;

use crate::feed::{Batches, Pieces, Projection};
use crate::statistics::fixed_width;

/// About how many rows a driver generates before it takes another piece.
const PIECE_ROWS: u64 = 32 << 10;

/// Comments are cut from 300 MB of text, which each process makes once. Nothing else in a row
/// depends on it, so a scan without comments makes do with this.
static SMALL_TEXT_POOL: LazyLock<TextPool> =
    LazyLock::new(|| TextPool::new(4096, Distributions::static_default()));

/// One of the eight tables.
#[derive(Clone, Copy)]
pub struct TpchTable(&'static dyn Generator);

pub fn tables() -> impl Iterator<Item = TpchTable> {
    tables::ALL.into_iter().map(TpchTable)
}

/// The scale factor that a float stands for, if the generator can do it.
pub fn scale(value: &Value) -> Result<f64> {
    match *value {
        // Below these there is no supplier. Between them, keys overflow the generator's 32 bits.
        Value::Float(scale @ (0.0001..=10_000.0 | 30_000.0..=100_000.0)) => Ok(scale),
        _ => Err(Error::new(SqlState::INVALID_PARAMETER, "the TPC-H scale factor is out of range")
            .with_hint("Use a number from 0.0001 to 10000, or from 30000 to 100000.")),
    }
}

impl TpchTable {
    pub fn named(name: &str) -> Result<Self> {
        tables().find(|table| table.name() == name).ok_or_else(|| {
            Error::new(SqlState::UNDEFINED_TABLE, format!("TPC-H has no table \"{name}\""))
        })
    }

    pub fn name(self) -> &'static str {
        self.0.outline().name
    }

    pub fn columns(self) -> Vec<ColumnDef> {
        self.0.columns()
    }

    /// How to store it. As a source, its rows are spread over the nodes in no useful way.
    pub fn distribution(self) -> Distribution {
        match self.0.outline().size {
            Size::Fixed(_) => Distribution::Replicated,
            Size::PerScale(_) => Distribution::Hash(vec![0]),
        }
    }

    pub fn stats(self, scale: f64) -> TableStats {
        let columns = self.columns().into_iter().map(|column| {
            let width = match column.ty {
                DataType::Char(length) | DataType::Varchar(length) => f64::from(length) * 0.6,
                other => fixed_width(other).unwrap_or_default(),
            };
            ColumnStats { width, ..ColumnStats::default() }
        });
        TableStats { rows: self.rows(scale), exact: false, columns: columns.collect() }
    }

    fn rows(self, scale: f64) -> u64 {
        match self.0.outline().size {
            Size::Fixed(rows) => rows.into(),
            Size::PerScale(rows) => (f64::from(rows) * scale) as u64,
        }
    }
}

pub(crate) struct TpchScan {
    table: TpchTable,
    scale: f64,
    columns: Projection,
    has_comments: bool,
}

impl TpchScan {
    pub fn new(table: &str, scale: &Value, columns: Projection) -> Result<Self> {
        let table = TpchTable::named(table)?;
        let all = table.columns();
        if !columns.iter().all(|&(position, ty)| all.get(position).is_some_and(|it| it.ty == ty)) {
            return Err(Error::internal("a scan names a column that TPC-H does not have"));
        }
        let has_comments = columns.iter().any(|&(at, _)| all[at].name.ends_with("_comment"));
        Ok(Self { table, scale: self::scale(scale)?, columns, has_comments })
    }
}

impl Pieces for TpchScan {
    fn count(&self) -> usize {
        self.table.rows(self.scale).div_ceil(PIECE_ROWS) as usize
    }

    fn read(self: Arc<Self>, piece: usize) -> Result<Batches> {
        let part = Part {
            scale: self.scale,
            number: piece as i32 + 1,
            count: self.count() as i32,
            words: Distributions::static_default(),
            text: if self.has_comments {
                TextPool::get_or_init_default()
            } else {
                &SMALL_TEXT_POOL
            },
        };
        Ok(self.table.0.generate(part, self.columns.clone()))
    }
}

/// What tpchgen needs in order to make a piece of a table.
struct Part {
    scale: f64,
    /// From 1.
    number: i32,
    count: i32,
    words: &'static Distributions,
    text: &'static TextPool,
}

struct Outline {
    name: &'static str,
    size: Size,
}

/// In rows.
enum Size {
    Fixed(u32),
    PerScale(u32),
}

/// A table whose rows tpchgen gives as an iterator of type `I`.
struct Definition<I: Iterator<Item: 'static>> {
    outline: Outline,
    rows: fn(Part) -> I,
    columns: &'static [(&'static str, DataType, Field<I::Item>)],
}

/// Reads one column of a generated row.
enum Field<Row> {
    Number(fn(&Row) -> i64),
    Text(fn(&Row, &mut StringBuilder)),
}

/// A [`Definition`] of any type of row.
trait Generator: Sync {
    fn outline(&self) -> &Outline;
    fn columns(&self) -> Vec<ColumnDef>;
    fn generate(&'static self, part: Part, columns: Projection) -> Batches;
}

impl<I: Iterator<Item: Send> + Send + 'static> Generator for Definition<I> {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn columns(&self) -> Vec<ColumnDef> {
        let columns = self.columns.iter();
        columns.map(|&(name, ty, _)| ColumnDef { name: name.into(), ty, not_null: true }).collect()
    }

    fn generate(&'static self, part: Part, columns: Projection) -> Batches {
        let (mut source, mut rows) = ((self.rows)(part), Vec::new());
        Box::new(std::iter::from_fn(move || {
            rows.clear();
            rows.extend(source.by_ref().take(BLOCK_ROWS));
            let arrays = columns.iter().map(|&(at, ty)| self.columns[at].2.array(&rows, ty));
            (!rows.is_empty()).then(|| Ok((rows.len(), arrays.collect())))
        }))
    }
}

impl<Row> Field<Row> {
    fn array(&self, rows: &[Row], ty: DataType) -> ArrayRef {
        let numbers = match self {
            Self::Number(number) => rows.iter().map(number),
            Self::Text(append) => {
                let mut texts = StringBuilder::with_capacity(rows.len(), rows.len() * 32);
                rows.iter().for_each(|row| append(row, &mut texts));
                return Arc::new(texts.finish());
            }
        };
        match ty {
            DataType::Integer => Arc::new(Int32Array::from_iter_values(numbers.map(|n| n as i32))),
            DataType::Date => Arc::new(Date32Array::from_iter_values(numbers.map(|n| n as i32))),
            DataType::BigInt => Arc::new(Int64Array::from_iter_values(numbers)),
            _ => Arc::new(Decimal64Array::from_iter_values(numbers).with_data_type(arrow_type(ty))),
        }
    }
}
