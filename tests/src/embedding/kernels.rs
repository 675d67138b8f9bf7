//! Kernels that make a batch of each batch.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int8Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Decimal64Array, Decimal128Array, DictionaryArray, Float64Array,
    Int8Array, Int64Array, RecordBatch, StringArray, StructArray, TimestampNanosecondArray,
    record_batch,
};
use arrow_buffer::NullBuffer;
use arrow_cast::cast;
use arrow_schema::DataType;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use shardlift_kernel::{Error, Function, Kernel, Result, SqlState};

use super::{batch, lines};

fn run(sql: &str, input: &RecordBatch) -> Result<Vec<String>> {
    Ok(lines(&Kernel::compile(sql, &input.schema())?.run(input)?))
}

fn code(sql: &str, input: &RecordBatch) -> String {
    run(sql, input).unwrap_err().code().to_string()
}

fn numbers() -> RecordBatch {
    record_batch!(("n", Int64, [Some(6), None, Some(0), Some(-3)])).unwrap()
}

#[test]
fn slices_of_every_layout_give_what_a_loop_does() {
    const ROWS: usize = 5000;
    let random = &mut SmallRng::seed_from_u64(7);
    let mut maybe = |most: i64| {
        Vec::from_iter(
            (0..ROWS).map(|_| random.random_bool(0.8).then(|| random.random_range(0..most))),
        )
    };
    let (numbers, lengths, flags) = (maybe(1000), maybe(20), maybe(2));
    let texts = Vec::from_iter(lengths.iter().map(|it| {
        it.map(|len| "aébcdefghijklmnopqrst".chars().take(len as usize).collect::<String>())
    }));
    let cents = Decimal128Array::from_iter(numbers.iter().map(|it| it.map(i128::from)));
    let cents: ArrayRef = Arc::new(cents.with_precision_and_scale(9, 2).unwrap());
    let truths: ArrayRef =
        Arc::new(BooleanArray::from_iter(flags.iter().map(|it| it.map(|it| it == 1))));
    let plain = [DataType::Utf8, DataType::LargeUtf8, DataType::Utf8View];
    let coded = plain.clone().map(|ty| DataType::Dictionary(DataType::UInt8.into(), ty.into()));
    let input = |layout: &DataType| {
        let texts = cast(&StringArray::from(texts.clone()), layout).unwrap();
        batch([("d", cents.clone()), ("t", texts), ("b", truths.clone())])
    };
    let expected = |row: usize| {
        let shown = |cell: Option<String>| cell.unwrap_or("NULL".into());
        let doubled = numbers[row].map(|it| format!("{}.{:02}", it * 2 / 100, it * 2 % 100));
        let (text, negated) = (
            texts[row].as_ref().map(|it| format!("{it}!")),
            flags[row].map(|it| (it == 0).to_string()),
        );
        [doubled, text, negated, texts[row].clone()].map(shown).join(" ")
    };
    type Test<'a> = &'a dyn Fn(&usize) -> bool;
    let filters: [(_, Test); 2] = [
        ("", &|_| true),
        ("WHERE d < 6 OR t = 'aéb'", &|&row| {
            numbers[row].is_some_and(|it| it < 600) || lengths[row] == Some(3)
        }),
    ];
    for (filter, passes) in filters {
        let sql = format!("SELECT d * 2, t || '!', NOT b, t FROM input {filter}");
        let kernel = Kernel::compile(&sql, &input(&DataType::Utf8).schema()).unwrap();
        for layout in plain.iter().chain(&coded) {
            let whole = input(layout);
            for rows in [0..ROWS, 3..3, 1..2, 13..77, 67..4300] {
                let result = kernel.run(&whole.slice(rows.start, rows.len())).unwrap();
                assert_eq!(result.schema(), *kernel.schema());
                assert_eq!(
                    lines(&result),
                    Vec::from_iter(rows.filter(passes).map(expected)),
                    "{layout} {filter}"
                );
            }
        }
    }
}

#[test]
fn what_lies_under_a_null_does_not_matter() {
    let nulls = Some(NullBuffer::from(vec![true, false, true]));
    let divisors = Int64Array::new(vec![2, 0, 4].into(), nulls.clone());
    let decimals = Decimal128Array::new(vec![1, i128::MAX, 2].into(), nulls.clone());
    let keys = Int8Array::new(vec![0, -100, 1].into(), nulls);
    let coded =
        DictionaryArray::<Int8Type>::new(keys, Arc::new(StringArray::from(vec![Some("x"), None])));
    let input = batch([
        ("n", Arc::new(divisors)),
        ("d", Arc::new(decimals.with_precision_and_scale(3, 0).unwrap())),
        ("t", Arc::new(coded)),
    ]);
    assert_eq!(
        run("SELECT 8 / n, d + 1, upper(t) FROM input", &input).unwrap(),
        ["4 2 X", "NULL NULL NULL", "2 3 NULL"]
    );
}

#[test]
fn a_value_outside_its_type_is_an_error() {
    let wide = Decimal128Array::from(vec![1, 1000]).with_precision_and_scale(3, 0).unwrap();
    let wider = Decimal128Array::from(vec![1, 1 << 64]).with_precision_and_scale(3, 0).unwrap();
    let narrow = Decimal64Array::from(vec![1, -1000]).with_precision_and_scale(3, 0).unwrap();
    for column in [Arc::new(wide) as ArrayRef, Arc::new(wider), Arc::new(narrow)] {
        assert_eq!(
            code("SELECT d, count(*) FROM input GROUP BY d", &batch([("d", column)])),
            "22003"
        );
    }
    let too_fine = batch([("t", Arc::new(TimestampNanosecondArray::from(vec![1])))]);
    assert_eq!(code("SELECT t::date FROM input", &too_fine), "22008");
}

#[test]
fn a_batch_of_another_schema_is_an_error() {
    let kernel = Kernel::compile("SELECT n + 1 FROM input", &numbers().schema()).unwrap();
    let others = [
        record_batch!(("n", Int32, [1])),
        record_batch!(("n", Float64, [1.0])),
        record_batch!(("m", Int64, [1])),
        record_batch!(("n", Int64, [1]), ("m", Int64, [1])),
    ];
    for other in others {
        assert_eq!(kernel.run(&other.unwrap()).unwrap_err().code(), SqlState::TYPE_MISMATCH);
    }
}

#[test]
fn a_column_without_a_sql_type_only_fails_its_readers() {
    let input = batch([
        ("Price", Arc::new(Int64Array::from(vec![1, 2, 3, 4]))),
        ("s", Arc::new(StructArray::from(numbers()))),
    ]);
    assert_eq!(run("SELECT price FROM input WHERE price > 3", &input).unwrap(), ["4"]);
    assert_eq!(code("SELECT * FROM input", &input), "0A000");
}

#[test]
fn a_column_that_passes_through_is_not_copied() {
    let input = numbers();
    let result =
        Kernel::compile("SELECT -n, n FROM input", &input.schema()).unwrap().run(&input).unwrap();
    assert!(Arc::ptr_eq(result.column(1), input.column(0)));
    assert_eq!(run("SELECT * FROM input", &input).unwrap(), lines(&input));
    assert_eq!(run("SELECT 1 + 1 FROM input", &input).unwrap(), ["2"; 4]);
}

#[test]
fn a_failed_call_leaves_nothing_behind() {
    let kernel = Kernel::compile("SELECT 6 / n FROM input", &numbers().schema()).unwrap();
    let mut divisors = vec![1; 3000];
    divisors.push(0);
    let failing = batch([("n", Arc::new(Int64Array::from(divisors)))]);
    assert_eq!(kernel.run(&failing).unwrap_err().code(), SqlState::DIVISION_BY_ZERO);
    assert_eq!(lines(&kernel.run(&numbers().slice(3, 1)).unwrap()), ["-2"]);
}

#[test]
fn parameters_are_bound_as_literals_would_be() {
    let input = numbers();
    let kernel = Kernel::compile("SELECT n * $2 FROM input WHERE n > $1", &input.schema()).unwrap();
    let with = |values: &[_]| Ok::<_, Error>(lines(&kernel.bind(values)?.run(&input)?));
    assert_eq!(with(&[0.into(), 2.into()]).unwrap(), ["12"]);
    assert_eq!(with(&["-1".into(), 0.5.into()]).unwrap(), ["3.0", "0.0"]);
    assert_eq!(with(&[None::<i64>.into(), 2.into()]).unwrap(), [""; 0]);
    assert_eq!(with(&["x".into(), 2.into()]).unwrap_err().code(), SqlState::INVALID_TEXT);
    assert_eq!(with(&[0.into()]).unwrap_err().code(), SqlState::UNDEFINED_PARAMETER);
    assert_eq!(kernel.run(&input).unwrap_err().code(), SqlState::UNDEFINED_PARAMETER);
}

#[test]
fn what_needs_all_rows_at_once_is_refused() {
    for sql in [
        "SELECT n FROM input ORDER BY n",
        "SELECT n FROM input LIMIT 1",
        "SELECT sum(n) FROM (SELECT n FROM input LIMIT 1) AS first",
        "SELECT sum(n) FROM (SELECT n FROM input ORDER BY n LIMIT 1) AS least",
        "SELECT sum(n) OVER () FROM input",
        "SELECT n FROM input WHERE n > (SELECT avg(n) FROM input)",
        "SELECT n FROM input UNION ALL SELECT 1",
        "SELECT 1 WHERE EXISTS (SELECT FROM input)",
        "SELECT * FROM 'file.csv'",
        "SELECT 1",
        "CREATE TABLE t (n int)",
    ] {
        assert_eq!(code(sql, &numbers()), "0A000", "{sql}");
    }
    assert_eq!(code("SELECT m FROM input", &numbers()), "42703");
}

#[test]
fn literal_rows_can_be_looked_up() {
    let sql = "SELECT name FROM input LEFT JOIN (VALUES (6, 'six'), (0, 'zero')) AS v (n, name) USING (n)";
    let mut names = run(sql, &numbers()).unwrap();
    names.sort();
    assert_eq!(names, ["NULL", "NULL", "six", "zero"]);
}

#[test]
fn a_program_s_functions_are_called_for_the_rows_that_reach_them() {
    let functions = [
        Function::new("label", |n: i64, unit: String| (n != 0).then(|| format!("{n} {unit}"))),
        Function::new("root", |x: f64| match x < 0.0 {
            true => Err(Error::new(SqlState::INVALID_PARAMETER, "it is negative")),
            false => Ok(x.sqrt()),
        }),
        Function::new("broken", || -> bool { panic!("as the test wants") }),
    ];
    let run = |sql| {
        Ok::<_, Error>(lines(
            &Kernel::compile_with(sql, &numbers().schema(), &functions)?.run(&numbers())?,
        ))
    };
    assert_eq!(run("SELECT label(n, 'kg') FROM input").unwrap(), ["6 kg", "NULL", "NULL", "-3 kg"]);
    assert_eq!(run("SELECT root(n + 3) FROM input WHERE n >= 1").unwrap(), ["3.0"]);
    assert_eq!(
        run("SELECT label(n / 7 + 1, 'g'), count(*) FROM input GROUP BY 1 ORDER BY 1").unwrap(),
        ["1 g 3", "NULL 1"]
    );
    for (sql, code) in [
        ("SELECT root(n) FROM input", "22023"),
        ("SELECT broken() FROM input", "38000"),
        ("SELECT label(1.5, 'kg') FROM input", "42883"),
        ("SELECT label(n) FROM input", "42883"),
    ] {
        assert_eq!(run(sql).unwrap_err().code().as_str(), code, "{sql}");
    }
}

#[test]
fn threads_with_small_stacks_share_a_deeply_nested_kernel() {
    let sql = format!("SELECT n{} FROM input", " + 1".repeat(900));
    let kernel = Kernel::compile(&sql, &numbers().schema()).unwrap();
    std::thread::scope(|scope| {
        for start in 0..4 {
            let kernel = &kernel;
            let work = move || {
                for first in (start..400).step_by(4) {
                    let column = Int64Array::from(vec![Some(first), (first % 3 == 0).then_some(0)]);
                    let result = kernel.run(&batch([("n", Arc::new(column))])).unwrap();
                    assert_eq!(result.column(0).as_primitive::<Int64Type>().value(0), first + 900);
                    assert_eq!(result.column(0).is_valid(1), first % 3 == 0);
                }
            };
            std::thread::Builder::new().stack_size(256 << 10).spawn_scoped(scope, work).unwrap();
        }
    });
}

#[test]
fn its_code_can_be_printed() {
    let input = batch([("x", Arc::new(Float64Array::from(vec![1.0])))]);
    let kernel = Kernel::compile("SELECT x * x FROM input", &input.schema()).unwrap();
    assert!(kernel.clif().unwrap().contains("fmul"));
    assert!(kernel.assembly().unwrap().contains("mul"));
}
