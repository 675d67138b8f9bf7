//! Chooses among the overloads of a function or operator: the one that converts its arguments
//! least, and of equals the first.

use shardlift_builtins::function::{self, decimal_type, definition, overloads, whole_digits};
use shardlift_plan::{DataType, Error, Expr, Function, Result, SqlState};

use super::{Operand, convert, convert_alike, no_operator};

pub fn call(name: &str, args: Vec<Operand>) -> Result<Expr> {
    let Some(function) = choose(name, &args) else {
        let types: Vec<String> = args.iter().map(Operand::type_name).collect();
        let message = format!("function {name}({}) does not exist", types.join(", "));
        let hint = "You might need to add explicit type casts.";
        return Err(Error::new(SqlState::UNDEFINED_FUNCTION, message).with_hint(hint));
    };
    apply(function, args)
}

pub fn call_operator(symbol: &str, operands: Vec<Operand>) -> Result<Expr> {
    if overloads(symbol).len() > 1 && operands.iter().all(|operand| operand.untyped) {
        let message = format!("operator {symbol} is not unique for operands of unknown type");
        return Err(Error::new(SqlState::AMBIGUOUS_FUNCTION, message));
    }
    match choose(symbol, &operands) {
        Some(function) => apply(function, operands),
        None => Err(no_operator(symbol, &Vec::from_iter(&operands))),
    }
}

fn choose(name: &str, args: &[Operand]) -> Option<Function> {
    let costed = overloads(name).iter().filter_map(|&function| {
        let parameters =
            Some(definition(function).parameters).filter(|it| it.len() == args.len())?;
        let costs = args.iter().zip(parameters).map(|(arg, &to)| cost(arg, to, args));
        Some((costs.sum::<Option<u32>>()?, function))
    });
    costed.min_by_key(|(cost, _)| *cost).map(|(_, function)| function)
}

/// `None` if the argument does not become a `to` without a written cast.
fn cost(arg: &Operand, to: DataType, args: &[Operand]) -> Option<u32> {
    use DataType::*;
    if arg.untyped {
        let like_another = args.iter().any(|other| !other.untyped && other.ty() == to);
        return Some(match to {
            Text => 0,
            _ if like_another => 1,
            Double => 2,
            _ => 3,
        });
    }
    match (arg.ty(), to) {
        (Varchar(_) | Char(_), Text) | (Decimal { .. }, Decimal { .. }) => Some(0),
        (from, _) if from == to => Some(0),
        (SmallInt, Integer) | (Integer, BigInt) | (Real, Double) | (Date, Timestamp) => Some(1),
        (SmallInt, BigInt) => Some(2),
        (from, Decimal { .. }) if from.is_integer() => Some(3),
        (from, Double) if from.is_numeric() => Some(4),
        _ => None,
    }
}

fn apply(function: Function, args: Vec<Operand>) -> Result<Expr> {
    let pass = |(arg, &to): (Operand, &DataType)| match arg.ty() {
        _ if !to.is_decimal() => convert_alike(arg, to),
        // Alike or not, an integer and a decimal fill a slot differently.
        from if from.is_integer() => convert(arg, decimal_type(whole_digits(from), 0)),
        _ => arg.typed_like(to),
    };
    let args = args.into_iter().zip(definition(function).parameters).map(pass);
    Ok(function::call(function, args.collect::<Result<_>>()?))
}
