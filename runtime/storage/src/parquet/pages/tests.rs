//! Files with every kind of page, read with and without predicates, against what was written.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{
    ArrayRef, Decimal128Array, Float64Array, Int16Array, Int32Array, Int64Array, RecordBatch,
    StringArray,
};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::{WriterProperties, WriterVersion};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use shardlift_builtins::arrow::value_at;
use shardlift_builtins::scan::{Predicate, Test, TextTest};
use shardlift_plan::{Bounds, Comparison, DataType, Expr, Value};

use super::PagedGroup;
use crate::parquet::ParquetScan;

const TYPES: [DataType; 7] = [
    DataType::Integer,
    DataType::BigInt,
    DataType::Text,
    DataType::SmallInt,
    DataType::Double,
    DataType::Decimal { precision: 7, scale: 2 },
    DataType::Decimal { precision: 30, scale: 2 },
];

/// The first column numbers the rows, and the others are made from `keys`.
fn batch(keys: &[Option<i64>]) -> RecordBatch {
    let each = || keys.iter().copied();
    let decimals = |precision, factor: i128| {
        let values = Decimal128Array::from_iter(each().map(|key| Some(i128::from(key?) * factor)));
        Arc::new(values.with_precision_and_scale(precision, 2).unwrap())
    };
    let columns: [ArrayRef; 7] =
        [
            Arc::new(Int32Array::from_iter_values(0..keys.len() as i32)),
            Arc::new(Int64Array::from_iter(each())),
            Arc::new(StringArray::from_iter(each().map(|key| {
                Some(format!("é{}", key?).repeat(1 + key?.unsigned_abs() as usize % 30))
            }))),
            Arc::new(Int16Array::from_iter(each().map(|key| Some(key? as i16)))),
            Arc::new(Float64Array::from_iter(each().map(|key| Some(key? as f64 / 4.0)))),
            decimals(7, -1),
            decimals(30, -(1 << 70)),
        ];
    RecordBatch::try_from_iter(
        columns.into_iter().enumerate().map(|(i, column)| (format!("c{i}"), column)),
    )
    .unwrap()
}

#[test]
fn pages_give_the_rows_that_were_written() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.parquet");
    for seed in 0..24 {
        let random = &mut SmallRng::seed_from_u64(seed);
        let (spread, nulls) =
            ([1, 7, 300, 90_000][seed as usize % 4], [0.0, 0.2, 1.0][seed as usize % 3]);
        let keys = (0..random.random_range(1..9000)).map(|row| {
            (row / 500 % 2 == 0 || !random.random_bool(nulls))
                .then(|| random.random_range(-spread..spread))
        });
        let keys: Vec<_> = keys.collect();
        let properties = WriterProperties::builder()
            .set_writer_version(if random.random() {
                WriterVersion::PARQUET_1_0
            } else {
                WriterVersion::PARQUET_2_0
            })
            .set_encoding(parquet::basic::Encoding::PLAIN)
            .set_dictionary_enabled(random.random_bool(0.8))
            .set_dictionary_page_size_limit(random.random_range(100..40_000))
            .set_write_batch_size(50)
            .set_data_page_size_limit(random.random_range(200..30_000));
        let written = batch(&keys);
        let file = std::fs::File::create(&path).unwrap();
        let mut writer =
            ArrowWriter::try_new(file, written.schema(), Some(properties.build())).unwrap();
        writer.write(&written).unwrap();
        writer.close().unwrap();

        let bounds = Bounds::new(0, (spread / 50).into());
        let text = |text: &str| Expr::literal(Value::Text(text.into()), DataType::Text);
        let (_, test) =
            TextTest::of(&Expr::compare(Comparison::Less, text(""), text("é0"))).unwrap();
        let cases: [(_, &dyn Fn(Option<i64>) -> bool); 4] = [
            (None, &|_| true),
            (Some((1, Test::Within { bounds, negated: false })), &|key| {
                key.is_some_and(|key| bounds.contains(key.into()))
            }),
            (Some((2, Test::Text { test, by_code: None })), &|key| key.is_some_and(|key| key < 0)),
            (Some((4, Test::Null { wanted: true })), &|key| key.is_none()),
        ];
        for (predicate, passes) in cases {
            let predicates =
                Vec::from_iter(predicate.map(|(column, test)| Predicate { column, test }));
            let scan =
                ParquetScan::new(path.to_str().unwrap(), (0..).zip(TYPES).collect(), &predicates)
                    .unwrap();
            let mut group =
                PagedGroup::open(&scan, 0, random.random_range(1..9000)).unwrap().unwrap();
            let mut found = Vec::new();
            while let Some((rows, arrays)) = group.read().unwrap() {
                let numbers = arrays[0].as_primitive::<Int32Type>().values();
                for (row, &number) in numbers.iter().enumerate().step_by(7) {
                    let expected = batch(&keys[number as usize..][..1]);
                    for (column, &ty) in TYPES.iter().enumerate().skip(1) {
                        let expected =
                            crate::parquet::types::convert(expected.column(column), ty, "", "")
                                .unwrap();
                        assert_eq!(
                            value_at(&arrays[column], row, ty),
                            value_at(&expected, 0, ty),
                            "seed {seed}"
                        );
                    }
                }
                // A batch in which nearly all rows pass is left whole.
                let passing = numbers
                    .iter()
                    .map(|&number| number as usize)
                    .filter(|&number| passes(keys[number]));
                assert!(16 * passing.clone().count() >= 15 * rows, "seed {seed}");
                found.extend(passing);
            }
            assert_eq!(
                found,
                Vec::from_iter((0..keys.len()).filter(|&row| passes(keys[row]))),
                "seed {seed}"
            );
        }
    }
}
