//! The code that kernels have for usual values, beside that for all values.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    ArrayRef, BooleanArray, Float32Array, Float64Array, Int16Array, Int32Array, Int64Array,
    RecordBatch, StringArray,
};
use arrow_buffer::NullBuffer;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use shardlift_kernel::{Kernel, Result};

use super::{batch, lines};

const ROWS: usize = 1500;

/// Mostly small numbers. The others lie around powers of two, where vectors reach their limits.
fn integers(random: &mut SmallRng) -> Vec<i64> {
    let integer = |_| match random.random_bool(0.97) {
        true => random.random_range(-300..300),
        false => {
            let bit = [15, 29, 30, 31, 32, 50, 51, 52, 53, 55, 58, 59, 60, 62, 63].choose(random);
            let near = (1_i64 << bit.unwrap()).wrapping_add(random.random_range(-1..=1));
            if random.random() { near } else { near.wrapping_neg() }
        }
    };
    (0..ROWS).map(integer).collect()
}

fn floats(random: &mut SmallRng) -> Vec<f64> {
    let odd = [0.0, -0.0, f64::NAN, f64::INFINITY, f64::MIN, 1e200, 3e38];
    let float = |int: i64| match random.random_bool(0.98) {
        true => int as f64 / 2.0,
        false => *odd.choose(&mut *random).unwrap(),
    };
    integers(&mut SmallRng::seed_from_u64(ROWS as u64)).into_iter().map(float).collect()
}

/// The columns whose bit is set in `nullable` have NULLs.
fn numbers(nullable: u64) -> RecordBatch {
    let random = &mut SmallRng::seed_from_u64(nullable);
    let [a, b, c, d] = [(); 4].map(|()| integers(random));
    let (x, mut y) = (floats(random), floats(random));
    y.reverse();
    let mut nulls = |column: u64| {
        let valid = (0..ROWS).map(|_| random.random_bool(0.8));
        Some(NullBuffer::from_iter(valid)).filter(|_| nullable >> column & 1 == 1)
    };
    let truths = a.iter().map(|it| it % 3 == 0).collect();
    let reals = x.iter().zip(&d).map(|(x, d)| (x + *d as f64) as f32).collect();
    let columns: [(_, ArrayRef); _] = [
        ("a", Arc::new(Int64Array::new(a.into(), nulls(0)))),
        ("b", Arc::new(Int64Array::new(b.into(), nulls(1)))),
        ("i", Arc::new(Int32Array::new(c.iter().map(|&it| it as i32).collect(), nulls(2)))),
        ("s", Arc::new(Int16Array::new(d.iter().map(|&it| it as i16).collect(), nulls(3)))),
        ("x", Arc::new(Float64Array::new(x.into(), nulls(4)))),
        ("y", Arc::new(Float64Array::new(y.into(), nulls(5)))),
        ("r", Arc::new(Float32Array::new(reals, nulls(6)))),
        ("t", Arc::new(BooleanArray::new(truths, nulls(7)))),
    ];
    batch(columns)
}

/// A row on its own takes the code that the SQL files hold to PostgreSQL's answers.
#[test]
fn rows_in_vectors_give_what_each_gives_alone() {
    let inputs = [0, 0b1, 0b1001_0010, 0b0100_0100, 0xff].map(numbers);
    for query in [
        "a * b + i - s * 2 FROM input",
        "a + b + a + b - 7, -a FROM input",
        "a * 10, b * -7, 1000003 * a FROM input",
        "a * i, i * i, s * s, s + 1::smallint, b::int FROM input",
        "(a + 59) / 60 * b, a % 7, b / -3 FROM input",
        "a / b, a % b FROM input",
        "CASE WHEN s <> 0 THEN i / s END FROM input",
        "CASE WHEN a >= 40 THEN b * 8 WHEN t THEN b * 9 ELSE i END FROM input",
        "(a + coalesce(b, 0)) * 12, nullif(i, 3), b IS NULL, NULL::int, 5 FROM input",
        "(x - 70) * 0.02 + (y - 1.7) * 3.5 FROM input",
        "x / (y * y) > 25 AND a >= 18 FROM input",
        "x = y, x < y, x <= 0, x <> y OR NOT t, a IN (1, 5, 9), a IS DISTINCT FROM b FROM input",
        "a * x, a::real, y::real, r * r + 1, greatest(x, r) FROM input",
        "x::bigint FROM input",
        "round(x), floor(y), ceil(y), trunc(x), sqrt(abs(x)), a & 255 FROM input",
        "sqrt(x + 140) FROM input",
        "(a / 100.0::float8)::int, t::int FROM input",
        "a, x FROM input WHERE b BETWEEN -100 AND 200 AND (x > y OR t)",
    ] {
        let kernel = Kernel::compile(&format!("SELECT {query}"), &inputs[0].schema()).unwrap();
        assert!(kernel.clif().unwrap().contains("64x2"), "{query}");
        for input in &inputs {
            let run = |start, rows| Ok(lines(&kernel.run(&input.slice(start, rows))?));
            let alone: Vec<Result<_>> = (0..ROWS).map(|row| run(row, 1)).collect();
            for start in (0..ROWS - 20).step_by(3) {
                let rows = 5 + start % 13;
                let expected: Result<Vec<_>> = alone[start..][..rows].iter().cloned().collect();
                assert_eq!(run(start, rows), expected.map(|it| it.concat()), "{query} at {start}");
            }
        }
    }
}

#[test]
fn parts_of_texts_of_any_length_are_joined_as_by_a_loop() {
    let random = &mut SmallRng::seed_from_u64(3);
    let mut text = |_| {
        let len = *[random.random_range(0..18), random.random_range(0..70)].choose(random)?;
        let letter =
            |_| if random.random_bool(0.02) { 'é' } else { random.random_range('a'..='z') };
        Some((0..len).map(letter).collect::<String>()).filter(|_| random.random_bool(0.95))
    };
    let [a, b] = [(); 2].map(|()| StringArray::from_iter((0..5000).map(&mut text)));
    let input = batch([("a", Arc::new(a.clone())), ("b", Arc::new(b.clone()))]);
    let part =
        |text: &str, skipped, count| String::from_iter(text.chars().skip(skipped).take(count));
    type Loop<'a> = &'a dyn Fn(&str, &str) -> String;
    let cases: [(_, Loop); _] = [
        ("a || b", &|a, b| format!("{a}{b}")),
        ("'<' || a || ' and then é ' || b || '...'", &|a, b| format!("<{a} and then é {b}...")),
        ("left(a, 3) || '' || substring(b, 2, 9)", &|a, b| part(a, 0, 3) + &part(b, 1, 9)),
        ("substr(a || b, 30, 3)", &|a, b| part(&format!("{a}{b}"), 29, 3)),
        ("substring(a, 4, 0) || left(b, 1)", &|_, b| part(b, 0, 1)),
    ];
    for (expression, by_loop) in cases {
        let kernel = Kernel::compile(&format!("SELECT {expression} FROM input"), &input.schema());
        let kernel = kernel.unwrap();
        let expected = a.iter().zip(&b).map(|(a, b)| Some(by_loop(a?, b?)));
        let expected = StringArray::from_iter(expected);
        // Short slices often have no NULL, and then their results lie side by side.
        for (start, rows) in (0..4000).step_by(9).map(|start| (start, 9)).chain([(0, 5000)]) {
            let result = kernel.run(&input.slice(start, rows)).unwrap();
            result.column(0).to_data().validate_full().unwrap();
            assert_eq!(*result.column(0).as_string(), expected.slice(start, rows), "{expression}");
        }
    }
}
