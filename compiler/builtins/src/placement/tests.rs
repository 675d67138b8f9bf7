use shardlift_plan::DataType::{BigInt, Boolean, Date, Double, Integer, Real, SmallInt, Text};
use shardlift_plan::Value::{Float, Int};
use shardlift_plan::{Interval, Value};

use super::*;
use crate::arrow::{array_of, value_at};

fn decimal(precision: u8, scale: u8) -> DataType {
    DataType::Decimal { precision, scale }
}

fn span(months: i32, days: i32, micros: i64) -> Value {
    Value::Interval(Interval { months, days, micros })
}

fn hash(value: Value, ty: DataType) -> u64 {
    let array = array_of([&Value::Null, &value].into_iter(), ty).slice(1, 1);
    assert_eq!(value_at(&array, 0, ty), value);
    let mut hashes = Vec::new();
    hash_rows(&[(&array, ty)], 1, &mut hashes);
    hashes[0]
}

/// The figures come from a separate implementation of the module's description.
#[test]
fn hashes_never_change() {
    assert_eq!(hash(Value::Null, Text), 0x1ac046dda8e86e2a);
    assert_eq!(hash(Int(1), Boolean), 0x910a2dec89025cc1);
    assert_eq!(hash(Int(-7), SmallInt), 0x6c1e186443822970);
    assert_eq!(hash(Int(10_471), Date), 0x1c685943141d8679);
    assert_eq!(hash(Int(-1250), decimal(15, 3)), 0x72b882451c3273d0);
    assert_eq!(hash(Int(1 << 70), decimal(38, 0)), 0x1555bd6039189b40);
    assert_eq!(hash(Float(1.5), Real), 0xd6dab18e1392608a);
    assert_eq!(hash(span(1, 2, 3), DataType::Interval), 0x902abaae7d5a1efe);
    assert_eq!(hash(Value::Text("".into()), Text), 0xa706dd2f4d197e6f);
    assert_eq!(hash(Value::Text("añb".into()), Text), 0xa78c969097b77ec7);
    assert_eq!(hash(Value::Text("12345678".into()), Text), 0x87b2700bc70a433a);
    assert_eq!(hash(Value::Text("a longer text".into()), Text), 0x044e262eec040423);

    let [one, two] = [1, 2].map(|key| array_of([Int(key)].iter(), Integer));
    let mut hashes = vec![0; 5];
    hash_rows(&[(&one, Integer), (&two, Integer)], 1, &mut hashes);
    assert_eq!(hashes, [0x081a5c1377856b73]);
}

#[test]
fn equal_values_hash_alike() {
    for number in [0, 1, -1, 300] {
        let expected = hash(Int(number), SmallInt);
        assert_eq!(hash(Int(number), Integer), expected);
        assert_eq!(hash(Int(number), BigInt), expected);
        assert_eq!(hash(Int(number * 100), decimal(15, 2)), expected);
        assert_eq!(hash(Int(number * 10_i128.pow(30)), decimal(38, 30)), expected);
    }
    assert_eq!(hash(Int(15), decimal(2, 1)), hash(Int(15 * 10_i128.pow(24)), decimal(38, 25)));
    assert_ne!(hash(Int(15), decimal(2, 1)), hash(Int(15), Integer));
    assert_eq!(hash(Float(0.25), Real), hash(Float(0.25), Double));
    assert_eq!(hash(Float(-0.0), Real), hash(Float(0.0), Double));
    assert_eq!(hash(Float(f64::from_bits(u64::MAX)), Double), hash(Float(f64::NAN), Double));
    let day = Interval::MICROS_PER_DAY;
    assert_eq!(hash(span(1, 0, 0), DataType::Interval), hash(span(0, 29, day), DataType::Interval));
    assert_eq!(hash(Value::Null, Double), hash(Value::Null, Boolean));
}

#[test]
fn strided_keys_spread_evenly() {
    let map = ShardMap::even(3);
    assert_eq!([0, u64::MAX / 2, u64::MAX].map(|hash| map.node_of(hash)), [0, 1, 2]);
    for stride in [1, 3, 1000, 1 << 32] {
        let keys: Vec<_> = (0..9000).map(|key| Int(key * stride)).collect();
        let mut hashes = Vec::new();
        hash_rows(&[(&array_of(keys.iter(), BigInt), BigInt)], keys.len(), &mut hashes);
        let parts = map.split(&hashes);
        assert_eq!(parts.iter().map(UInt32Array::len).sum::<usize>(), keys.len());
        for (node, rows) in parts.iter().enumerate() {
            assert!(rows.len().abs_diff(3000) < 200, "stride {stride}: {}", rows.len());
            assert!(rows.values().iter().all(|&row| map.node_of(hashes[row as usize]) == node));
        }
    }
}

#[test]
fn split_keeps_the_order_of_any_number_of_rows() {
    for (nodes, rows) in
        [1, 2, 5, 64].into_iter().flat_map(|it| (0..10).map(move |n| (it, n * n * n * 3)))
    {
        let (map, hashes) = (ShardMap::even(nodes), Vec::from_iter((0..rows).map(mix)));
        let owned = |node| {
            (0..rows as u32).filter(|&row| map.node_of(hashes[row as usize]) == node).collect()
        };
        assert_eq!(map.split(&hashes), (0..nodes).map(owned).collect::<Vec<UInt32Array>>());
    }
}
