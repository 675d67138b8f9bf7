use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use shardlift_plan::{DataType, Interval, Value, power_of_ten};

use super::{parse, to_string};
use crate::datetime::{Civil, DAY, Date};

#[test]
fn what_is_written_reads_back() {
    let mut rng = SmallRng::seed_from_u64(1);
    for _ in 0..2000 {
        let (largest, scale) = (power_of_ten(38) - 1, rng.random_range(0..=38));
        let units = rng.random_range(-largest..=largest) >> rng.random_range(0..127);
        let mut part = |bits: u32| rng.random::<i64>() >> rng.random_range(64 - bits..64);
        let (months, days, micros) = (part(32) as i32, part(32) as i32, part(64));
        let cases = [
            (Value::Int(units), DataType::Decimal { precision: 38, scale }),
            (Value::Int(part(31).max(Date::FIRST).into()), DataType::Date),
            (Value::Int(part(64).max(Date::FIRST * DAY).into()), DataType::Timestamp),
            (Value::Interval(Interval { months, days, micros }), DataType::Interval),
            (Value::Float(f64::from_bits(rng.random_range(0..=0x7ff << 52))), DataType::Double),
            (Value::Float(f32::from_bits(rng.random_range(0..=0xff << 23)).into()), DataType::Real),
        ];
        for (value, ty) in cases {
            let text = to_string(&value, ty);
            assert_eq!(parse(&text, ty), Ok(value), "{text}");
        }
    }
}

#[test]
fn garbled_text_is_refused_or_read_within_the_type() {
    let pieces = "0 1 12 2024 99999999999999999999 - + . : e T P day jan ago é BC y".split(' ');
    let pieces: Vec<&str> = pieces.chain([" ", " "]).collect();
    let decimal = DataType::Decimal { precision: 5, scale: 2 };
    let types =
        [decimal, DataType::SmallInt, DataType::Date, DataType::Timestamp, DataType::Interval];
    let mut rng = SmallRng::seed_from_u64(2);
    for _ in 0..20_000 {
        let length = rng.random_range(0..9);
        let text: String = (0..length).map(|_| pieces[rng.random_range(0..pieces.len())]).collect();
        for ty in types {
            if let (Ok(Value::Int(value)), Some(bounds)) = (parse(&text, ty), ty.bounds()) {
                assert!(bounds.contains(value), "{text} as {ty}");
            }
        }
    }
}

#[test]
fn each_day_follows_the_one_before() {
    assert_eq!(Civil::of_days(0), Civil::first_of_year(1970));
    for days in (-730_000..-710_000).chain(-30_000..50_000) {
        let today = Civil::of_days(days);
        let (year, month, day) = (today.common_year() as i32, today.month as i32, today.day as i32);
        let tomorrow = Civil::checked(year, month, day + 1).or(Civil::checked(year, month + 1, 1));
        let tomorrow = tomorrow.unwrap_or(Civil::first_of_year(today.year + 1));
        assert_eq!((Civil::of_days(days + 1), today.days()), (tomorrow, days));
    }
}
