//! Lowers `avg`, FILTER and DISTINCT to plain counts, sums, minimums and maximums, which all split
//! into a partial and a merging call.

use std::mem;

use rustc_hash::FxHashMap;
use shardlift_plan::{
    Aggregate, AggregateCall, AggregateFunction, Arithmetic, Column, Comparison, DataType, Error,
    Expr, ExprKind, JoinKind, MAX_PRECISION, Operator, Plan, Result, Value,
};

use super::distinct_scans;
use super::plain_scans::{are_many, table_rows};
use crate::columns::ColumnSet;
use crate::expr::{bigint, coalesce, only_when};
use crate::facts::{columns_without_nulls, never_null};
use crate::passes::Statement;
use crate::tree::{aggregate, extend, only, try_map_inputs, values};

pub(crate) fn run(plan: Plan, statement: &mut Statement) -> Result<Plan> {
    let plan = try_map_inputs(plan, |input| run(input, statement))?;
    match plan.operator {
        Operator::Aggregate(aggregate) => lower(aggregate, only(plan.inputs), statement),
        _ => Ok(plan),
    }
}

fn lower(mut grouping: Aggregate, input: Plan, statement: &mut Statement) -> Result<Plan> {
    use AggregateFunction::{Avg, Count};
    let counts_values =
        |call: &AggregateCall| matches!(call.function, Count | Avg) && !call.args.is_empty();
    let known = match grouping.calls.iter().any(|(_, call)| counts_values(call)) {
        true => columns_without_nulls(&input, statement)?,
        false => ColumnSet::default(),
    };
    for (_, call) in &mut grouping.calls {
        if let Some(test) = call.filter.take() {
            guard(call, test);
        }
    }
    let input = compute_volatile_operands(&mut grouping, input, statement);
    let mut calls = Calls { list: Vec::new(), index: FxHashMap::default(), known };
    let mut results = Vec::new();
    for (column, call) in mem::take(&mut grouping.calls) {
        if call.function == Avg {
            results.push((column, average(call, &mut calls, statement)?));
        } else {
            let shared = calls.add(call, column.ty, || column);
            results.extend((shared != column).then(|| (column, shared.into())));
        }
    }
    grouping.calls = calls.list;
    let plan = match &distinct_arguments(&grouping)[..] {
        [] => input.then(Operator::Aggregate(grouping)),
        several @ [_, _, ..] if are_many(table_rows(&input, statement)?) => {
            distinct_scans::plan(grouping, several, &input, statement, deduplicate_first)
        }
        _ => deduplicate_first(grouping, input, statement),
    };
    Ok(extend(plan, results))
}

fn distinct_arguments(grouping: &Aggregate) -> Vec<Expr> {
    let mut arguments: Vec<Expr> = Vec::new();
    for (_, call) in grouping.calls.iter().filter(|(_, call)| call.distinct) {
        if !arguments.contains(&call.args[0]) {
            arguments.push(call.args[0].clone());
        }
    }
    arguments
}

/// An aggregate's calls, each once.
struct Calls {
    list: Vec<(Column, AggregateCall)>,
    index: FxHashMap<(AggregateCall, DataType), Column>,
    /// The input columns that are never NULL.
    known: ColumnSet,
}

impl Calls {
    fn add(
        &mut self,
        mut call: AggregateCall,
        ty: DataType,
        new: impl FnOnce() -> Column,
    ) -> Column {
        use AggregateFunction::{Count, Max, Min};
        call.distinct &= !matches!(call.function, Min | Max);
        let always_there = |arg: &Expr| arg.args.is_empty() && never_null(arg, &self.known);
        if call.function == Count && !call.distinct && call.args.iter().all(always_there) {
            call.args.clear();
        }
        let key = (call, ty);
        if let Some(&shared) = self.index.get(&key) {
            return shared;
        }
        let column = new();
        self.list.push((column, key.0.clone()));
        self.index.insert(key, column);
        column
    }
}

/// Calls skip NULLs, and CASE keeps the argument from being evaluated for other rows.
fn guard(call: &mut AggregateCall, test: Expr) {
    let value = call.args.pop().unwrap_or_else(|| Expr::boolean(true));
    call.args.push(only_when(test, value));
}

/// Lowering repeats keys and arguments, so volatile ones become columns of the input first.
fn compute_volatile_operands(
    grouping: &mut Aggregate,
    input: Plan,
    statement: &mut Statement,
) -> Plan {
    let keys = grouping.keys.iter_mut().map(|(_, key)| key);
    let operands = keys.chain(grouping.calls.iter_mut().flat_map(|(_, call)| &mut call.args));
    let computed = operands.filter(|operand| operand.is_volatile()).map(|operand| {
        let column = statement.ids.add("operand", operand.ty);
        (column, mem::replace(operand, column.into()))
    });
    extend(input, computed.collect())
}

/// With no rows the sum is NULL, so the count of zero divides nothing.
fn average(call: AggregateCall, calls: &mut Calls, statement: &mut Statement) -> Result<Expr> {
    let sum_type = match call.args[0].ty {
        DataType::SmallInt | DataType::Integer => DataType::BigInt,
        ty if ty.is_float() => DataType::Double,
        ty if ty.is_numeric() => DataType::Decimal { precision: MAX_PRECISION, scale: ty.scale() },
        ty => return Err(Error::unsupported(format!("avg of {ty}"))),
    };
    let parts = [
        (AggregateFunction::Sum, "sum", sum_type),
        (AggregateFunction::Count, "count", DataType::BigInt),
    ];
    let operands = parts.map(|(function, name, ty)| {
        let call = AggregateCall { function, ..call.clone() };
        let part = calls.add(call, ty, || statement.ids.add(name, ty)).into();
        match ty {
            DataType::Double => part,
            _ => Expr::new(ExprKind::Cast, vec![part], DataType::Double),
        }
    });
    Ok(Expr::new(ExprKind::Arithmetic(Arithmetic::Divide), operands.into(), DataType::Double))
}

/// Groups by the keys and the DISTINCT arguments first, then by the keys. Both are ordinary
/// aggregates and spread over the nodes like any other.
///
/// With several different arguments each input row is repeated, and each copy carries one of
/// them. The other calls see only the first copy.
fn deduplicate_first(mut outer: Aggregate, mut input: Plan, statement: &mut Statement) -> Plan {
    let arguments = distinct_arguments(&outer);
    let mut copy = None;
    if arguments.len() > 1 {
        let number = statement.ids.add("copy", DataType::BigInt);
        let rows = (0..arguments.len()).map(|n| vec![Value::Int(n as i128)]).collect();
        input = input.join(JoinKind::Inner, values(vec![number], rows), Vec::new());
        copy = Some(number);
    }
    let is_copy =
        |n: usize| copy.map(|copy| Expr::compare(Comparison::Equal, copy.into(), bigint(n as u64)));

    let mut inner = aggregate(Vec::new(), Vec::new());
    for (column, key) in &mut outer.keys {
        let below = key.as_column().filter(|key| key == column);
        let below = below.unwrap_or_else(|| statement.another(*column));
        inner.keys.push((below, mem::replace(key, below.into())));
    }
    let first_argument = inner.keys.len();
    for (n, argument) in arguments.iter().cloned().enumerate() {
        let column = match argument.as_column() {
            Some(column) => statement.another(column),
            None => statement.ids.add("distinct", argument.ty),
        };
        inner
            .keys
            .push((column, is_copy(n).into_iter().fold(argument, |v, test| only_when(test, v))));
    }

    let mut results = Vec::new();
    for (column, call) in &mut outer.calls {
        if mem::take(&mut call.distinct) {
            let n = arguments.iter().take_while(|&argument| *argument != call.args[0]).count();
            call.args[0] = inner.keys[first_argument + n].0.into();
            continue;
        }
        let partial = statement.another(*column);
        let mut below = mem::replace(call, call.merging(partial.into()));
        is_copy(0).into_iter().for_each(|test| guard(&mut below, test));
        if below.function == AggregateFunction::Count && outer.keys.is_empty() {
            // A sum of no counts is NULL.
            let sum = statement.another(*column);
            results.push((mem::replace(column, sum), coalesce(sum.into(), bigint(0))));
        }
        inner.calls.push((partial, below));
    }
    extend(input.then(Operator::Aggregate(inner)).then(Operator::Aggregate(outer)), results)
}
