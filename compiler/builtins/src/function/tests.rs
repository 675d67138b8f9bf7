use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use shardlift_plan::{DataType, Expr, Function, Interval, Value};

use super::{
    ANY_ELEMENT, ELEMENT_TYPE, NULLABLE_TEXT, apply_to_literals, call, definitions, singleton,
    type_code,
};
use crate::like::Like;

fn edge_value(parameter: DataType, rng: &mut SmallRng) -> Expr {
    let ty = match parameter {
        DataType::Decimal { .. } => {
            let &(precision, scale) =
                [(1, 0), (3, 3), (9, 2), (38, 0), (38, 38)].choose(rng).unwrap();
            DataType::Decimal { precision, scale }
        }
        ANY_ELEMENT | NULLABLE_TEXT => return singleton(edge_value(DataType::Text, rng)),
        ELEMENT_TYPE => return type_code(DataType::Text),
        other => other,
    };
    let mut int = |ty: DataType| {
        let bounds = ty.bounds().unwrap();
        let edges = [bounds.min, -40, -1, 0, 1, 2, 12, 40, bounds.max];
        (*edges.choose(rng).unwrap()).clamp(bounds.min, bounds.max)
    };
    let value = match ty {
        DataType::Interval => Value::Interval(Interval {
            months: int(DataType::Integer) as i32,
            days: int(DataType::Integer) as i32,
            micros: int(DataType::BigInt) as i64,
        }),
        _ if ty.bounds().is_some() => Value::Int(int(ty)),
        DataType::Bytea => Value::Text((*["", "00", "c3ff5c"].choose(rng).unwrap()).into()),
        DataType::Uuid => Value::Text("0f".repeat(16).into()),
        DataType::Array(_) => {
            let items = [Value::Text("añ\0".into()), Value::Null, Value::Text("".into())];
            crate::array::of(&items[..rng.random_range(0..=items.len())])
        }
        DataType::Text => {
            let texts = [
                "",
                " ",
                "añ港",
                "a%\\",
                "-1e9",
                "(a|)*?",
                "FMS9,990.09TH",
                "9.9MI",
                ".PR",
                "IYYY-IW Mon HH DDD J MS",
                "2147483647 12",
                "%2$-3L%s",
                "Asia/Tokyo",
                "hex",
                "utf8",
            ];
            Value::Text((*texts.choose(rng).unwrap()).into())
        }
        _ => Value::Float(*[0.0, -1.5, 1.0, 1e30, f64::INFINITY, f64::NAN].choose(rng).unwrap()),
    };
    Expr::literal(value, ty)
}

/// Kernels trust all of this, and a panic in a function would end the process.
#[test]
fn functions_keep_their_promises_at_the_edges() {
    let mut rng = SmallRng::seed_from_u64(1);
    for (index, definition) in (0..).zip(definitions()) {
        // Their further arguments are a type's parts, and never a user's value.
        if definition.name.ends_with("numeric") || definition.name.contains("cast_") {
            continue;
        }
        let mut points = Vec::new();
        for _ in 0..300 {
            let args = definition.parameters.iter().map(|&ty| edge_value(ty, &mut rng)).collect();
            let call = call(Function { index, volatile: false }, args);
            let case = format!("{} of {:?}", definition.name, call.args);
            match apply_to_literals(&call).unwrap() {
                Err(_) => assert!(definition.may_fail, "{case}"),
                Ok(Value::Null) => assert!(definition.may_be_null, "{case}"),
                Ok(Value::Int(result)) => {
                    assert!(call.ty.bounds().unwrap().contains(result), "{case}");
                    let argument = call.args.first().and_then(|arg| arg.as_literal()?.as_int());
                    points.push((argument, result));
                }
                Ok(_) => {}
            }
        }
        points.sort();
        assert!(!definition.monotonic || points.is_sorted_by_key(|point| point.1));
    }
}

fn matches_by_trying(pattern: &[char], text: &[char]) -> bool {
    match (pattern, text) {
        (['%', rest @ ..], _) => (0..=text.len()).any(|at| matches_by_trying(rest, &text[at..])),
        (['\\', wanted, rest @ ..], [first, text @ ..]) => {
            wanted == first && matches_by_trying(rest, text)
        }
        ([wanted, rest @ ..], [first, text @ ..]) => {
            (*wanted == '_' || wanted == first) && matches_by_trying(rest, text)
        }
        _ => pattern.is_empty() && text.is_empty(),
    }
}

#[test]
fn like_agrees_with_trying_every_split() {
    let mut rng = SmallRng::seed_from_u64(2);
    let mut draw = |letters: &[char]| -> Vec<char> {
        (0..rng.random_range(0..7)).map(|_| *letters.choose(&mut rng).unwrap()).collect()
    };
    for _ in 0..30_000 {
        let (pattern, text) = (draw(&['a', 'ñ', '%', '%', '_', '\\']), draw(&['a', 'a', 'ñ', '%']));
        let Ok(like) = Like::new(&String::from_iter(&pattern), Some('\\')) else { continue };
        let (expected, text) = (matches_by_trying(&pattern, &text), String::from_iter(text));
        assert_eq!(like.matches(&text), expected, "{text} LIKE {pattern:?}");
        if expected {
            assert!(like.literals().all(|literal| text.contains(literal)));
            assert!(
                !like.is_anchored_at_start() || text.starts_with(like.literals().next().unwrap())
            );
        }
    }
}
