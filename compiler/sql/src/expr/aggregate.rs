//! Calls of aggregate functions, over groups and over windows.

use shardlift_plan::{
    AggregateCall, AggregateFunction, Arithmetic, DataType, Error, Expr, Result, SqlState,
    WindowFunction,
};
use sqlparser::ast;

use super::aggregate_table::{AGGREGATES, Aggregate, Use, record, sum_type};
use super::call::Call;
use super::over::{Key, Over};
use super::row;
use crate::binder::Binder;
use crate::typing::{Operand, arithmetic, convert, only_when};

/// What a call's parentheses and clauses hold.
struct Operands {
    args: Vec<Operand>,
    order: Vec<Key>,
    filter: Option<Expr>,
}

impl Aggregate {
    /// The expression for a call, over the calls that it makes `add` add.
    fn apply(
        &self,
        call: &Call,
        args: Vec<Operand>,
        order: Vec<Key>,
        add: &mut dyn FnMut(AggregateFunction, Vec<Expr>, bool, DataType) -> Result<Expr>,
    ) -> Result<Expr> {
        let name = self.name;
        if self.within_group != (call.within_group.len() == 1)
            || self.within_group && (call.distinct || !call.order.is_empty())
        {
            let rule = if self.within_group {
                "needs WITHIN GROUP with one key, and no other order"
            } else {
                "takes no WITHIN GROUP"
            };
            return Err(Error::new(
                SqlState::WRONG_OBJECT_TYPE,
                format!("aggregate {name} {rule}"),
            ));
        } else if call.distinct
            && !order.iter().all(|key| args.iter().any(|arg| arg.expr == key.expr))
        {
            let message =
                "in an aggregate with DISTINCT, ORDER BY expressions must appear in argument list";
            return Err(Error::new(SqlState::INVALID_COLUMN_REFERENCE, message));
        }
        let types: Vec<String> = args.iter().map(Operand::type_name).collect();
        let fits = if call.star { name == "count" } else { args.len() == self.arguments };
        let lowered = fits
            .then(|| (self.lower)(Use { name, args, order, distinct: call.distinct, add }))
            .transpose()?;
        lowered.flatten().ok_or_else(|| {
            let args = if call.star { "*".into() } else { types.join(", ") };
            Error::new(
                SqlState::UNDEFINED_FUNCTION,
                format!("function {name}({args}) does not exist"),
            )
        })
    }
}

impl<'t> Binder<'t, '_, '_> {
    fn aggregate_operands(&mut self, call: &Call<'t>) -> Result<Operands> {
        let filter = call.filter.map(|filter| self.condition(filter, "FILTER")).transpose()?;
        // Lowering may repeat an operand.
        let args = call
            .args
            .iter()
            .map(|arg| self.argument(call, arg).and_then(|arg| self.settled(arg)))
            .collect::<Result<_>>()?;
        let keys = call.order.iter().chain(call.within_group).map(|key| {
            let key = self.sort_key(key)?;
            Ok(Key { expr: self.settled(key.expr.into())?.expr, ..key })
        });
        Ok(Operands { order: keys.collect::<Result<_>>()?, args, filter })
    }

    /// A row can be counted, because that only asks which rows are equal.
    fn argument(&mut self, call: &Call<'t>, arg: &'t ast::Expr) -> Result<Operand> {
        let Some(fields) = row::fields(arg).filter(|_| call.name == "count") else {
            return self.operand(arg);
        };
        row::check_length(fields.len())?;
        let fields = self.operands(fields)?;
        // Equal intervals can be held differently.
        if fields.iter().any(|it| it.ty().element().unwrap_or(it.ty()) == DataType::Interval) {
            return Err(Error::unsupported("counting rows that hold intervals"));
        }
        Ok(record(fields.into_iter().map(|field| field.expr)).into())
    }

    /// The same value in a form that gives the same result each time it is evaluated.
    fn settled(&mut self, operand: Operand) -> Result<Operand> {
        if operand.expr.is_volatile() { self.repeatable(operand) } else { Ok(operand) }
    }

    /// An aggregate belongs to the innermost query whose columns it mentions.
    pub(super) fn aggregate(&mut self, aggregate: &Aggregate, call: &Call<'t>) -> Result<Expr> {
        let waiting = (self.take_steps(), std::mem::take(&mut self.level().guards));
        let (Operands { args, order, filter }, owner) = self.with_owner(|this| {
            this.in_clause("the arguments of an aggregate", |this| this.aggregate_operands(call))
        })?;
        let steps = self.take_steps();
        (self.level().steps, self.level().guards) = waiting;

        if owner + 1 != self.levels.len() && !steps.is_empty() {
            return Err(Error::unsupported("a subquery in an aggregate of an outer query"));
        }
        let level = &mut self.levels[owner];
        if let Some(clause) = level.bans_aggregates {
            let message = format!("aggregate functions are not allowed in {clause}");
            return Err(Error::new(SqlState::GROUPING_ERROR, message));
        }

        level.aggregate_steps.extend(steps);

        aggregate.apply(call, args, order, &mut |function, args, distinct, ty| {
            let bound = AggregateCall { function, args, distinct, filter: filter.clone() };
            if let Some((column, _)) =
                level.aggregates.iter().find(|(column, known)| *known == bound && column.ty == ty)
            {
                return Ok((*column).into());
            }
            let column = self.shared.ids.add(aggregate.name, ty);
            level.aggregates.push((column, bound));
            Ok(column.into())
        })
    }

    pub(super) fn window_aggregate(&mut self, call: &Call<'t>, mut over: Over) -> Result<Expr> {
        let name = call.name;
        let Some(aggregate) = AGGREGATES.iter().find(|aggregate| aggregate.name == name) else {
            let message = format!(
                "OVER specified, but {name} is not a window function nor an aggregate function"
            );
            return Err(Error::new(SqlState::WRONG_OBJECT_TYPE, message));
        };
        if call.distinct || !call.order.is_empty() || aggregate.within_group {
            return Err(Error::unsupported(
                "DISTINCT, ORDER BY or WITHIN GROUP in a window aggregate",
            ));
        }
        let Operands { args, order, filter } =
            self.window_operands(&mut over, |this| this.aggregate_operands(call))?;
        aggregate.apply(call, args, order, &mut |function, mut args, _, ty| {
            if let Some(filter) = &filter {
                let last = args.pop().unwrap_or_else(|| Expr::boolean(true));
                args.push(only_when(filter.clone(), last));
            }
            let mut add = |function, ty| {
                self.add_window_call(
                    &over,
                    name,
                    WindowFunction::Aggregate(function),
                    args.clone(),
                    ty,
                )
            };
            if function != AggregateFunction::Avg {
                return Ok(add(function, ty));
            }
            let total =
                sum_type(args[0].ty).filter(|ty| !ty.is_float()).unwrap_or(DataType::Double);
            let parts = [
                add(AggregateFunction::Sum, total),
                add(AggregateFunction::Count, DataType::BigInt),
            ];
            let [sum, count] = parts.map(|part| convert(part.into(), DataType::Double));
            arithmetic(Arithmetic::Divide, sum?.into(), count?.into())
        })
    }
}
