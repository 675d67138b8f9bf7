//! Chooses among the overloads of a function or operator: the one that converts its arguments
//! least, and of equals the first.

use shardlift_builtins::function::{
    self, ANY_ARRAY, ANY_ELEMENT, ELEMENT_TYPE, Host, NULLABLE_TEXT, decimal_type, definition,
    overloads, singleton, type_code, whole_digits,
};
use shardlift_plan::{DataType, Error, Expr, Function, Result, SqlState};

use super::{Operand, common_type, convert, convert_alike, no_operator};

pub fn call(name: &str, args: Vec<Operand>) -> Result<Expr> {
    apply(choose(name, &args).ok_or_else(|| no_function(name, &args))?, args)
}

pub fn call_host(host: &Host, args: Vec<Operand>) -> Result<Expr> {
    let fits = |(arg, &to): (&Operand, _)| cost(arg, to, &args).is_some();
    if args.len() != host.parameters.len() || !args.iter().zip(&host.parameters).all(fits) {
        return Err(no_function(&host.name, &args));
    }
    let args = args.into_iter().zip(&host.parameters).map(|(arg, &to)| convert_alike(arg, to));
    Ok(host.call(args.collect::<Result<Vec<_>>>()?.into_iter()))
}

pub fn no_function(name: &str, args: &[Operand]) -> Error {
    let types: Vec<String> = args.iter().map(Operand::type_name).collect();
    let message = format!("function {name}({}) does not exist", types.join(", "));
    let hint = "You might need to add explicit type casts.";
    Error::new(SqlState::UNDEFINED_FUNCTION, message).with_hint(hint)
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
        let parameters = definition(function).parameters;
        let written = parameters.strip_suffix(&[ELEMENT_TYPE]).unwrap_or(parameters);
        if written.len() != args.len() {
            return None;
        }
        let zoned = is_zoned(parameters, args);
        let costs =
            args.iter().zip(written).map(|(arg, &to)| cost(arg, with_zone(zoned, to), args));
        Some((costs.sum::<Option<u32>>()? + u32::from(zoned), function))
    });
    costed.min_by_key(|(cost, _)| *cost).map(|(_, function)| function)
}

/// Whether a function of TIMESTAMP serves as one of TIMESTAMPTZ, which in UTC is the same.
fn is_zoned(parameters: &[DataType], args: &[Operand]) -> bool {
    let passes =
        |(arg, &to): (&Operand, _)| (arg.ty(), to) == (DataType::TimestampTz, DataType::Timestamp);
    args.iter().zip(parameters).any(passes)
}

fn with_zone(zoned: bool, ty: DataType) -> DataType {
    if zoned && ty == DataType::Timestamp { DataType::TimestampTz } else { ty }
}

/// `None` if the argument does not become a `to` without a written cast.
fn cost(arg: &Operand, to: DataType, args: &[Operand]) -> Option<u32> {
    use DataType::*;
    let to = if to == NULLABLE_TEXT { Text } else { to };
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
        (from, ANY_ARRAY) => from.is_array().then_some(0),
        (from, ANY_ELEMENT) => (!from.is_array()).then_some(0),
        (Varchar(_) | Char(_), Text) | (Decimal { .. }, Decimal { .. }) => Some(0),
        (from, _) if from == to => Some(0),
        (SmallInt, Integer) | (Integer, BigInt) | (Real, Double) => Some(1),
        (Date, Timestamp) | (Date | Timestamp, TimestampTz) => Some(1),
        (SmallInt, BigInt) => Some(2),
        (Time, Interval) => Some(3),
        (from, Decimal { .. }) if from.is_integer() => Some(3),
        (from, Double) if from.is_numeric() => Some(4),
        _ => None,
    }
}

fn apply(function: Function, args: Vec<Operand>) -> Result<Expr> {
    let parameters = definition(function).parameters;
    let (zoned, element) = (is_zoned(parameters, &args), element_type(parameters, &args)?);
    let pass = |(arg, &to): (Operand, &DataType)| match (arg.ty(), to) {
        (_, ANY_ARRAY) => convert(arg, element.array()),
        (_, ANY_ELEMENT) => convert_alike(arg, element).map(singleton),
        (_, NULLABLE_TEXT) => convert_alike(arg, DataType::Text).map(singleton),
        _ if !to.is_decimal() => convert_alike(arg, with_zone(zoned, to)),
        // Alike or not, an integer and a decimal fill a slot differently.
        (from, _) if from.is_integer() => convert(arg, decimal_type(whole_digits(from), 0)),
        _ => arg.typed_like(to),
    };
    let args = args.into_iter().zip(parameters).map(pass);
    let unwritten = parameters.ends_with(&[ELEMENT_TYPE]).then(|| Ok(type_code(element)));
    let call = function::call(function, args.chain(unwritten).collect::<Result<_>>()?);
    let ty = if call.ty == ANY_ARRAY { element.array() } else { with_zone(zoned, call.ty) };
    super::zone::adapt(Expr { ty, ..call })
}

/// The type that holds a call's elements and those of its arrays. TEXT if it has none.
fn element_type(parameters: &[DataType], args: &[Operand]) -> Result<DataType> {
    let mut elements = Vec::new();
    for (arg, &to) in args.iter().zip(parameters) {
        match (to, arg.ty().element(), arg.expr.as_literal().and_then(|it| it.as_text())) {
            (ANY_ELEMENT, ..) => elements.push(arg.clone()),
            (ANY_ARRAY, Some(element), _) => elements.push(super::null(element).into()),
            (ANY_ARRAY, None, Some(text)) => elements.extend(super::untyped_elements(text)?),
            _ => {}
        }
    }
    common_type("argument", elements.iter())
}
