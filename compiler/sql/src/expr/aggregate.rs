//! Calls of aggregate functions.

use shardlift_builtins::function::decimal_type;
use shardlift_plan::{
    AggregateCall, AggregateFunction, DataType, Error, Expr, MAX_PRECISION, Result, SqlState,
};

use super::function::Call;
use crate::binder::Binder;
use crate::query::check_width;
use crate::typing::Operand;

pub(super) struct Aggregate {
    pub name: &'static str,
    function: AggregateFunction,
    /// The result for a type of argument, if the function takes it.
    result: fn(DataType) -> Option<DataType>,
}

pub(super) const AGGREGATES: &[Aggregate] = &[
    Aggregate {
        name: "count",
        function: AggregateFunction::Count,
        result: |_| Some(DataType::BigInt),
    },
    Aggregate { name: "sum", function: AggregateFunction::Sum, result: sum },
    Aggregate { name: "avg", function: AggregateFunction::Avg, result: average },
    Aggregate { name: "min", function: AggregateFunction::Min, result: Some },
    Aggregate { name: "max", function: AggregateFunction::Max, result: Some },
    Aggregate { name: "bool_and", function: AggregateFunction::Min, result: boolean },
    Aggregate { name: "every", function: AggregateFunction::Min, result: boolean },
    Aggregate { name: "bool_or", function: AggregateFunction::Max, result: boolean },
];

fn sum(ty: DataType) -> Option<DataType> {
    match ty {
        DataType::SmallInt | DataType::Integer => Some(DataType::BigInt),
        DataType::BigInt | DataType::Decimal { .. } => {
            Some(decimal_type(MAX_PRECISION, ty.scale()))
        }
        _ => ty.is_float().then_some(ty),
    }
}

fn average(ty: DataType) -> Option<DataType> {
    ty.is_numeric().then_some(DataType::Double)
}

fn boolean(ty: DataType) -> Option<DataType> {
    (ty == DataType::Boolean).then_some(ty)
}

impl Aggregate {
    fn typed(&self, mut args: Vec<Operand>, star: bool) -> Result<(Vec<Expr>, DataType)> {
        if star && self.function == AggregateFunction::Count {
            return Ok((Vec::new(), DataType::BigInt));
        }
        if let [arg] = args.as_slice() {
            let is_boolean = (self.result)(DataType::Text).is_none() && arg.untyped;
            let ty = if is_boolean { DataType::Boolean } else { arg.ty() };
            if let Some(result) = (self.result)(ty) {
                return Ok((vec![args.remove(0).typed_like(ty)?], result));
            }
        }
        let types: Vec<String> = args.iter().map(Operand::type_name).collect();
        let call = format!("{}({})", self.name, if star { "*".into() } else { types.join(", ") });
        Err(match types.as_slice() {
            [ty] if ty == "interval" && (self.result)(DataType::Double).is_some() => {
                Error::unsupported(call)
            }
            _ => {
                Error::new(SqlState::UNDEFINED_FUNCTION, format!("function {call} does not exist"))
            }
        })
    }
}

impl<'t> Binder<'t, '_, '_> {
    /// An aggregate belongs to the innermost query whose columns it mentions.
    pub(super) fn aggregate(&mut self, aggregate: &Aggregate, call: &Call<'t>) -> Result<Expr> {
        let mentions: Vec<usize> = self.levels.iter().map(|level| level.mentions.len()).collect();
        let waiting = (self.take_steps(), std::mem::take(&mut self.level().guards));
        let (args, filter) = self.in_clause("the arguments of an aggregate", |this| {
            let filter = call.filter.map(|filter| this.condition(filter, "FILTER")).transpose()?;
            Ok((this.operands(call.args.iter().copied())?, filter))
        })?;
        let steps = self.take_steps();
        (self.level().steps, self.level().guards) = waiting;

        let current = self.levels.len() - 1;
        let mentioned = |&index: &usize| self.levels[index].mentions.len() > mentions[index];
        let owner = (0..=current).rfind(mentioned).unwrap_or(current);
        if owner != current && !steps.is_empty() {
            return Err(Error::unsupported("a subquery in an aggregate of an outer query"));
        }
        let level = &mut self.levels[owner];
        if let Some(clause) = level.bans_aggregates {
            let message = format!("aggregate functions are not allowed in {clause}");
            return Err(Error::new(SqlState::GROUPING_ERROR, message));
        }
        level.mentions.truncate(mentions[owner]);
        level.aggregate_steps.extend(steps);

        let (args, ty) = aggregate.typed(args, call.star)?;
        let bound =
            AggregateCall { function: aggregate.function, args, distinct: call.distinct, filter };
        if let Some((column, _)) = level.aggregates.iter().find(|(_, known)| *known == bound) {
            return Ok((*column).into());
        }
        let column = self.shared.ids.add(aggregate.name, ty);
        level.aggregates.push((column, bound));
        check_width(level.aggregates.len())?;
        Ok(column.into())
    }
}
