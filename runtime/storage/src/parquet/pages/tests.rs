//! Files with every kind of page, read with and without predicates, against what was written.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{
    ArrayRef, Decimal128Array, Float64Array, Int16Array, Int32Array, Int64Array, RecordBatch,
    StringArray,
};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterVersion};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use shardlift_builtins::arrow::value_at;
use shardlift_builtins::scan::{Predicate, Test, TextTest};
use shardlift_plan::{Bounds, Comparison, DataType, Expr, Value};

use super::{PagedGroup, snappy};
use crate::feed::Pieces;
use crate::parquet::tests::scan;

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
            .set_compression([Compression::UNCOMPRESSED, Compression::SNAPPY][seed as usize / 12])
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
            let scan = scan(path.to_str().unwrap(), &Vec::from_iter((0..).zip(TYPES)), &predicates)
                .unwrap();
            let (contents, batch_rows) = (scan.contents(0).unwrap(), random.random_range(1..9000));
            let mut group =
                PagedGroup::open(&scan, &contents, 0, Vec::new(), batch_rows).unwrap().unwrap();
            let mut found = Vec::new();
            while let Some((_, arrays)) = group.read().unwrap() {
                let Some(numbers) = arrays.first() else { continue };
                let numbers = numbers.as_primitive::<Int32Type>().values();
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
                found.extend(numbers.iter().map(|&number| number as usize));
            }
            assert_eq!(
                found,
                Vec::from_iter((0..keys.len()).filter(|&row| passes(keys[row]))),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn indexes_spare_the_pages_that_have_no_wanted_row() {
    let keys: Vec<_> = (0..1000).map(|row| Some(2 * row)).collect();
    let (written, file) = (batch(&keys), tempfile::NamedTempFile::new().unwrap());
    let properties = WriterProperties::builder()
        .set_bloom_filter_enabled(true)
        .set_bloom_filter_fpp(0.0001)
        .set_write_batch_size(100)
        .set_data_page_row_count_limit(100);
    let mut writer =
        ArrowWriter::try_new(&file, written.schema(), Some(properties.build())).unwrap();
    writer.write(&written).unwrap();
    writer.close().unwrap();

    // A page that is read gives a batch, even if no row of it passes.
    let batches = |column, test| {
        let columns = Vec::from_iter((0..).zip(TYPES));
        let scan = scan(file.path().to_str().unwrap(), &columns, &[Predicate { column, test }]);
        Vec::from_iter(Arc::new(scan.unwrap()).read(0).unwrap().map(|batch| batch.unwrap().0))
    };
    let within = |min, max| Test::Within { bounds: Bounds::new(min, max), negated: false };
    let is = |text: &str| {
        let text = Expr::literal(Value::Text(text.into()), DataType::Text);
        let (_, test) =
            TextTest::of(&Expr::compare(Comparison::Equal, text.clone(), text)).unwrap();
        Test::Text { test, by_code: None }
    };
    let among =
        |first: i64| Test::one_of((0..20).map(|key| first + 2 * key).collect(), false).unwrap();
    assert_eq!(batches(1, within(590, 603)), [5, 2]);
    assert_eq!(batches(1, within(600, 600)), [1]);
    assert_eq!(batches(1, within(601, 601)), [0; 0]);
    assert_eq!(batches(5, within(-600, -600)), [1]);
    assert_eq!(batches(1, among(1200)), [20]);
    assert_eq!(batches(1, among(1201)), [0; 0]);
    assert_eq!(batches(2, is("é600")).iter().sum::<usize>(), 1);
    assert_eq!(batches(2, is("é601")), [0; 0]);
}

#[test]
fn snappy_gives_what_its_elements_say_and_survives_damage() {
    for seed in 0..200 {
        let random = &mut SmallRng::seed_from_u64(seed);
        let (mut packed, mut plain, longest) =
            (Vec::new(), Vec::new(), [4, 11, 64, 256][seed as usize % 4]);
        for _ in 0..random.random_range(0..1000) {
            let length: usize = random.random_range(1..=longest);
            if plain.is_empty() || random.random() {
                let tag = if length > 60 {
                    vec![60 << 2, (length - 1) as u8]
                } else {
                    vec![(length as u8 - 1) << 2]
                };
                let bytes = Vec::from_iter((0..length).map(|_| random.random::<u8>()));
                packed.extend(tag.iter().chain(&bytes));
                plain.extend(bytes);
                continue;
            }
            let farthest = plain.len().min([40, 3000][random.random_range(0..2_usize)]);
            let (offset, length) = (random.random_range(1..=farthest), length.min(64));
            let (bytes, last) = (offset.to_le_bytes(), length as u8 - 1);
            match random.random_range(0..5) {
                0..2 if (4..12).contains(&length) && offset < 2048 => {
                    packed.extend([bytes[1] << 5 | (last - 3) << 2 | 1, bytes[0]]);
                }
                4 => packed.extend([last << 2 | 3].iter().chain(&bytes[..4])),
                _ => packed.extend([last << 2 | 2, bytes[0], bytes[1]]),
            }
            (0..length).for_each(|_| plain.push(plain[plain.len() - offset]));
        }
        let header = [plain.len() | 0x80, plain.len() >> 7 | 0x80, plain.len() >> 14];
        let mut packed = [&header.map(|byte| byte as u8)[..], &packed].concat();
        assert_eq!(
            snappy::decompress(&packed.clone().into()).as_deref(),
            Some(&plain[..]),
            "seed {seed}"
        );
        assert_eq!(snappy::decompress(&packed[..packed.len() - 1].to_vec().into()), None);

        let at = random.random_range(0..packed.len());
        packed[at] = random.random();
        let damaged = snappy::decompress(&packed.into());
        assert!(at < 3 || damaged.is_none_or(|bytes| bytes.len() == plain.len()), "seed {seed}");
    }
}
