//! Tables whose every value is a function of its row's number, so that all runs get the same data.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
    TimestampMicrosecondType,
};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BooleanArray, PrimitiveArray, RecordBatch, RecordBatchIterator,
    StringArray,
};

use super::data::{self, Batches};
use crate::cache::Cache;
use crate::workload::{Distribution, Table};

const BATCH_ROWS: i64 = 8192;

#[derive(Clone, Copy)]
pub struct Row {
    pub number: i64,
    /// The suite's size, which is the rows of its largest table.
    pub size: i64,
}

/// A column's type, and its value in a row.
#[derive(Clone, Copy)]
pub enum Values {
    Boolean(fn(Row) -> Option<bool>),
    Smallint(fn(Row) -> Option<i64>),
    Integer(fn(Row) -> Option<i64>),
    Bigint(fn(Row) -> Option<i64>),
    Real(fn(Row) -> Option<f64>),
    Double(fn(Row) -> Option<f64>),
    /// With its precision and scale.
    Decimal(u8, i8, fn(Row) -> Option<i128>),
    /// Both from seconds since 1970.
    Date(fn(Row) -> Option<i64>),
    Timestamp(fn(Row) -> Option<i64>),
    Text(fn(Row) -> Option<String>),
}

pub type Column = (&'static str, Values);

pub struct Definition {
    pub name: &'static str,
    /// Its rows, given the suite's size.
    pub rows: fn(i64) -> i64,
    pub columns: &'static [Column],
    /// Its distribution key, unless it is replicated.
    pub key: Option<&'static str>,
}

/// Random bits that follow from a number and a label. Other labels give independent ones.
#[derive(Clone, Copy)]
pub struct Draw(u64);

pub fn draw(number: i64, label: &str) -> Draw {
    let label = label.bytes().fold(0, |sum: u64, byte| sum.wrapping_mul(131) ^ u64::from(byte));
    Draw(mixed(mixed(number as u64) ^ label))
}

/// The output function of SplitMix64.
fn mixed(bits: u64) -> u64 {
    let bits = bits.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

impl Row {
    pub fn draw(self, label: &str) -> Draw {
        draw(self.number, label)
    }
}

impl Draw {
    /// Any number that is not negative.
    pub fn any(self) -> i64 {
        (self.0 >> 1) as i64
    }

    pub fn below(self, end: i64) -> i64 {
        self.any() % end.max(1)
    }

    /// From 0 up to 1.
    pub fn fraction(self) -> f64 {
        (self.0 >> 11) as f64 / (1_u64 << 53) as f64
    }

    pub fn happens(self, percent: i64) -> bool {
        self.below(100) < percent
    }

    /// Below `end`, by Zipf's law: the chance of `n` is about that of 0 over `n + 1`.
    pub fn skewed(self, end: i64) -> i64 {
        (end as f64 + 1.0).powf(self.fraction()) as i64 - 1
    }

    /// The earlier choices are the more frequent.
    pub fn among<T: Copy>(self, choices: &[T]) -> T {
        choices[self.skewed(choices.len() as i64) as usize]
    }
}

/// The data set `name`. Change its `edition` with its contents, so that it is made again.
pub fn tables(
    name: &str,
    edition: &str,
    size: i64,
    definitions: &[Definition],
    cache: &Cache,
) -> Result<Vec<Table>> {
    let placed = definitions.iter().map(|table| (table.name, Distribution::by(table.key)));
    data::tables(name, edition, placed, cache, |index| definitions[index].batches(size))
}

impl Definition {
    fn batches(&self, size: i64) -> Result<Batches> {
        let (count, columns) = ((self.rows)(size), self.columns);
        let batch = move |first: i64| {
            let rows = (first..count.min(first + BATCH_ROWS)).map(|number| Row { number, size });
            let arrays = columns.iter().map(|(name, it)| (name, it.array(rows.clone()), true));
            RecordBatch::try_from_iter_with_nullable(arrays)
        };
        let batches = (0..count).step_by(BATCH_ROWS as usize).map(batch);
        Ok(Box::new(RecordBatchIterator::new(batches, batch(count)?.schema())))
    }
}

impl Values {
    fn array(self, rows: impl Iterator<Item = Row>) -> ArrayRef {
        fn of<T: ArrowPrimitiveType, V>(
            values: impl Iterator<Item = Option<V>>,
            convert: fn(V) -> T::Native,
        ) -> ArrayRef {
            Arc::new(PrimitiveArray::<T>::from_iter(values.map(|value| value.map(convert))))
        }
        match self {
            Self::Boolean(value) => Arc::new(BooleanArray::from_iter(rows.map(value))),
            Self::Smallint(value) => of::<Int16Type, _>(rows.map(value), |it| it as i16),
            Self::Integer(value) => of::<Int32Type, _>(rows.map(value), |it| it as i32),
            Self::Bigint(value) => of::<Int64Type, _>(rows.map(value), |it| it),
            Self::Real(value) => of::<Float32Type, _>(rows.map(value), |it| it as f32),
            Self::Double(value) => of::<Float64Type, _>(rows.map(value), |it| it),
            Self::Decimal(precision, scale, value) => {
                let ty = arrow_schema::DataType::Decimal128(precision, scale);
                Arc::new(
                    PrimitiveArray::<Decimal128Type>::from_iter(rows.map(value)).with_data_type(ty),
                )
            }
            Self::Date(value) => of::<Date32Type, _>(rows.map(value), |it| (it / 86_400) as i32),
            Self::Timestamp(value) => {
                of::<TimestampMicrosecondType, _>(rows.map(value), |it| it * 1_000_000)
            }
            Self::Text(value) => Arc::new(StringArray::from_iter(rows.map(value))),
        }
    }
}
