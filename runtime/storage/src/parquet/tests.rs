//! The types and values of Parquet files, whole and damaged.

use std::fs;
use std::sync::Arc;
use std::time::SystemTime;

use arrow_array::{
    ArrayRef, BinaryArray, Decimal128Array, Int8Array, Int64Array, IntervalYearMonthArray,
    ListArray, NullArray, RecordBatch, StringViewArray, Time32MillisecondArray,
    TimestampMillisecondArray, TimestampNanosecondArray, UInt64Array,
};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use shardlift_builtins::arrow::value_at;
use shardlift_builtins::memory::Heap;
use shardlift_builtins::scan::Predicate;
use shardlift_plan::Value::{self, Int, Null};
use shardlift_plan::{Bounds, SqlState};
use tempfile::NamedTempFile;

use super::*;
use crate::{Feed, Share};

const ALONE: Share = Share { node: 0, nodes: 1 };

/// A file with ten rows to a row group.
fn file_of(columns: Vec<ArrayRef>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    let named = columns.into_iter().enumerate().map(|(at, array)| (format!("c{at}"), array, true));
    let batch = RecordBatch::try_from_iter_with_nullable(named).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(10)).build();
    let mut writer = ArrowWriter::try_new(&file, batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
    file
}

fn path(file: &NamedTempFile) -> &str {
    file.path().to_str().unwrap()
}

fn open(path: &str) -> Result<ParquetFile> {
    ParquetFile::open(Location::of(path)?)
}

pub(super) fn scan(
    path: &str,
    columns: &[(usize, DataType)],
    predicates: &[Predicate],
) -> Result<ParquetScan> {
    let field = |&(position, ty)| ScanField { position, ty, is_used: true, warden: None };
    let fields = columns.iter().map(field).collect();
    ParquetScan::new(Arc::new(open(path)?), fields, predicates, true, Arc::new(Heap))
}

fn feed(path: &str, columns: Vec<(usize, DataType)>, share: Share) -> Result<Feed> {
    Ok(Feed::of(scan(path, &columns, &[])?, &columns, share))
}

fn read(file: &NamedTempFile, positions: &[usize], share: Share) -> Result<Vec<Vec<Value>>> {
    let opened = Arc::new(open(path(file))?);
    for (at, column) in opened.columns().iter().enumerate() {
        let Ok(ty) = column.ty else { continue };
        opened.summaries(at, ty);
        opened.distinct_in_first_group(at);
        opened.visit_dictionaries(at, &mut |_| true);
        (0..opened.groups().len()).for_each(|group| _ = opened.sample(group, &[(at, ty)], 3));
    }
    let ty = |at: usize| opened.columns().get(at).and_then(|column| column.ty.clone().ok());
    let columns: Vec<_> =
        positions.iter().map(|&at| (at, ty(at).unwrap_or(DataType::Text))).collect();
    let mut rows = Vec::new();
    for batch in feed(path(file), columns.clone(), share)?.batches() {
        let batch = batch?;
        rows.extend((0..batch.num_rows()).map(|row| {
            let arrays = batch.columns().iter().zip(&columns);
            arrays.map(|(array, &(_, ty))| value_at(array, row, ty)).collect()
        }));
    }
    Ok(rows)
}

fn decimals(value: i128, precision: u8) -> ArrayRef {
    let array = Decimal128Array::from(vec![Some(value), None]);
    Arc::new(array.with_precision_and_scale(precision, 2).unwrap())
}

#[test]
fn values_arrive_unchanged() {
    let file = file_of(vec![
        Arc::new(Int8Array::from(vec![Some(-128), None])),
        Arc::new(UInt64Array::from(vec![Some(u64::MAX), None])),
        decimals(-99_999, 5),
        decimals(123_456_789_012, 15),
        decimals(1 << 100, 38),
        Arc::new(TimestampMillisecondArray::from(vec![Some(-5), None])),
        Arc::new(TimestampNanosecondArray::from(vec![Some(7000), None])),
        Arc::new(StringViewArray::from(vec![Some("é"), None])),
        Arc::new(NullArray::new(2)),
    ]);
    let numbers = [-128, u64::MAX.into(), -99_999, 123_456_789_012, 1 << 100, -5000, 7];
    let first = numbers.map(Int).into_iter().chain([Value::Text("é".into()), Null]).collect();
    let all = read(&file, &Vec::from_iter(0..9), ALONE).unwrap();
    assert_eq!(all, [first, vec![Null; 9]]);
    assert_eq!(read(&file, &[6, 0, 6], ALONE).unwrap()[0], [7, -128, 7].map(Int));

    let opened = open(path(&file)).unwrap();
    for (at, (column, number)) in opened.columns().iter().zip(numbers).enumerate() {
        let group = &opened.summaries(at, column.ty.clone().unwrap()).unwrap()[0];
        assert_eq!(
            (group.rows, group.nulls, group.bounds),
            (2, Some(1), Some(Bounds::point(number)))
        );
    }
}

#[test]
fn a_column_that_cannot_be_read_fails_only_when_it_is() {
    let file = file_of(vec![
        decimals(100_000, 5),
        decimals(-10_i128.pow(30), 30),
        Arc::new(TimestampMillisecondArray::from(vec![0, i64::MAX])),
        Arc::new(TimestampNanosecondArray::from(vec![0, 1])),
        Arc::new(IntervalYearMonthArray::from(vec![1, 2])),
        Arc::new(Int64Array::from(vec![1, 2])),
    ]);
    let codes = [0, 1, 2, 3, 4].map(|at| read(&file, &[at], ALONE).unwrap_err().code().to_string());
    assert_eq!(codes, ["22003", "22003", "22008", "22008", "0A000"]);
    assert_eq!(read(&file, &[5], ALONE).unwrap(), [[Int(1)], [Int(2)]]);
}

#[test]
fn times_bytes_and_lists_are_read() {
    let lists = [Some(vec![Some(-1), None]), None, Some(vec![])];
    let file = file_of(vec![
        Arc::new(Time32MillisecondArray::from(vec![Some(1500), None, Some(86_400_000)])),
        Arc::new(
            TimestampMillisecondArray::from(vec![Some(1), None, Some(0)]).with_timezone("UTC"),
        ),
        Arc::new(BinaryArray::from(vec![Some(&b"\xff\0"[..]), None, Some(b"")])),
        Arc::new(ListArray::from_iter_primitive::<arrow_array::types::Int32Type, _, _>(lists)),
        Arc::new(Time32MillisecondArray::from(vec![0, 0, 86_400_001])),
    ]);
    let types = [DataType::Time, DataType::TimestampTz, DataType::Bytea, DataType::Integer.array()];
    let shown = |row: Vec<_>| {
        Vec::from_iter(
            row.iter()
                .zip(types)
                .map(|(value, ty)| shardlift_builtins::text_form::to_string(value, ty)),
        )
    };
    let rows = Vec::from_iter(read(&file, &[0, 1, 2, 3], ALONE).unwrap().into_iter().map(shown));
    assert_eq!(rows[0], ["00:00:01.5", "1970-01-01 00:00:00.001+00", "\\xff00", "{-1,NULL}"]);
    assert_eq!(rows[1], [""; 4]);
    assert_eq!(rows[2], ["24:00:00", "1970-01-01 00:00:00+00", "\\x", "{}"]);
    assert_eq!(read(&file, &[4], ALONE).unwrap_err().code().as_str(), "22008");
}

#[test]
fn nodes_divide_the_row_groups() {
    let file = file_of(vec![Arc::new(Int64Array::from_iter_values(0..45))]);
    let share = |node| Share { node, nodes: 3 };
    assert_eq!([0, 1, 2].map(|node| read(&file, &[], share(node)).unwrap().len()), [20, 15, 10]);
    assert_eq!(read(&file, &[0], share(1)).unwrap().concat()[9..11], [Int(19), Int(40)]);
}

#[test]
fn a_missing_or_changed_file_is_an_error() {
    let file = file_of(vec![Arc::new(Int64Array::from_iter_values(0..45))]);
    let changed = Some(Location::of(path(&file)).unwrap().changed());
    assert_eq!(feed(path(&file), vec![(0, DataType::Date)], ALONE).err(), changed);

    let mut reader = feed(path(&file), vec![(0, DataType::BigInt)], ALONE).unwrap().batches();
    reader.next().unwrap().unwrap();
    file.as_file().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert_eq!(reader.next().unwrap().err(), changed);

    let missing = format!("{}.gone", path(&file));
    assert_eq!(open(&missing).err().unwrap().code(), SqlState::UNDEFINED_FILE);
}

#[test]
fn damage_gives_an_error_or_every_row() {
    let texts = StringViewArray::from(vec![Some("text"), None]);
    let file = file_of(vec![decimals(5, 15), Arc::new(texts)]);
    let whole = fs::read(&file).unwrap();
    for at in 0..whole.len() {
        fs::write(&file, &whole[..at]).unwrap();
        assert_eq!(read(&file, &[0], ALONE).unwrap_err().code(), SqlState::DATA_CORRUPTED);

        let mut bytes = whole.clone();
        bytes[at] ^= 1 << (at % 8);
        fs::write(&file, bytes).unwrap();
        match read(&file, &[0, 1], ALONE) {
            Ok(rows) => assert_eq!(rows.len(), 2, "byte {at}"),
            Err(error) => assert_ne!(error.code(), SqlState::INTERNAL, "byte {at}: {error}"),
        }
    }
}
