//! The aggregate functions, each as an expression over the few that plans have.

use shardlift_builtins::function::{
    call_as, decimal_type, element_at, order_letter, singleton, singleton_unless_null,
};
use shardlift_plan::{
    AggregateFunction::{self, *},
    Arithmetic, DataType, Error, Expr, MAX_PRECISION, Result, Value,
};

use super::over::Key;
use crate::typing::{
    self, Operand, arithmetic, convert, convert_alike, integer, is_null, not, only_when, or_zero,
    text,
};

/// A call's operands, and the means to aggregate expressions over them.
pub(super) struct Use<'a> {
    pub name: &'static str,
    pub args: Vec<Operand>,
    /// Its ORDER BY, or its WITHIN GROUP.
    pub order: Vec<Key>,
    pub distinct: bool,
    /// Adds a call, of different values only if asked, and gives its result.
    pub add: &'a mut dyn FnMut(AggregateFunction, Vec<Expr>, bool, DataType) -> Result<Expr>,
}

/// Gives `None` for arguments that the function does not take.
type Lowering = fn(Use) -> Result<Option<Expr>>;

pub(super) struct Aggregate {
    pub name: &'static str,
    pub arguments: usize,
    /// Whether its values are those of a WITHIN GROUP clause.
    pub within_group: bool,
    pub lower: Lowering,
}

const fn plain(name: &'static str, arguments: usize, lower: Lowering) -> Aggregate {
    Aggregate { name, arguments, within_group: false, lower }
}

const fn of_sorted(name: &'static str, arguments: usize, lower: Lowering) -> Aggregate {
    Aggregate { name, arguments, within_group: true, lower }
}

pub(super) const AGGREGATES: &[Aggregate] = &[
    plain("count", 1, |it| it.simple(Count, |_| Some(DataType::BigInt))),
    plain("sum", 1, sum),
    plain("avg", 1, average),
    plain("min", 1, |it| it.simple(Min, Some)),
    plain("max", 1, |it| it.simple(Max, Some)),
    plain("bool_and", 1, |it| it.of_booleans(Min)),
    plain("every", 1, |it| it.of_booleans(Min)),
    plain("bool_or", 1, |it| it.of_booleans(Max)),
    plain("bit_and", 1, |it| it.simple(BitAnd, |ty| ty.is_integer().then_some(ty))),
    plain("bit_or", 1, |it| it.simple(BitOr, |ty| ty.is_integer().then_some(ty))),
    plain("var_pop", 1, statistic),
    plain("var_samp", 1, statistic),
    plain("variance", 1, statistic),
    plain("stddev_pop", 1, statistic),
    plain("stddev_samp", 1, statistic),
    plain("stddev", 1, statistic),
    plain("covar_pop", 2, statistic),
    plain("covar_samp", 2, statistic),
    plain("corr", 2, statistic),
    plain("regr_avgx", 2, statistic),
    plain("regr_avgy", 2, statistic),
    plain("regr_sxx", 2, statistic),
    plain("regr_syy", 2, statistic),
    plain("regr_sxy", 2, statistic),
    plain("regr_slope", 2, statistic),
    plain("regr_intercept", 2, statistic),
    plain("regr_r2", 2, statistic),
    plain("regr_count", 2, count_pairs),
    plain("array_agg", 1, array_agg),
    plain("string_agg", 2, string_agg),
    plain("median", 1, median),
    plain("approx_count_distinct", 1, approximate_count),
    of_sorted("percentile_cont", 1, |it| percentile(it, true)),
    of_sorted("percentile_disc", 1, |it| percentile(it, false)),
    of_sorted("mode", 0, mode),
];

impl Use<'_> {
    fn call(&mut self, function: AggregateFunction, args: Vec<Expr>, ty: DataType) -> Result<Expr> {
        (self.add)(function, args, self.distinct, ty)
    }

    /// One call over the arguments as they are. `count(*)` has none.
    fn simple(
        mut self,
        function: AggregateFunction,
        result: fn(DataType) -> Option<DataType>,
    ) -> Result<Option<Expr>> {
        let args: Vec<Expr> = self.args.drain(..).map(|arg| arg.expr).collect();
        let ty = result(args.first().map_or(DataType::BigInt, |arg| arg.ty));
        ty.map(|ty| self.call(function, args, ty)).transpose()
    }

    fn of_booleans(mut self, function: AggregateFunction) -> Result<Option<Expr>> {
        self.args[0] = self.args[0].clone().typed_like(DataType::Boolean)?.into();
        self.simple(function, |ty| (ty == DataType::Boolean).then_some(ty))
    }

    /// The arguments as DOUBLE PRECISION, if all are numbers.
    fn doubles(&self) -> Result<Option<Vec<Expr>>> {
        let are_numbers = self.args.iter().all(|arg| arg.untyped || arg.ty().is_numeric());
        are_numbers
            .then(|| self.args.iter().map(|arg| convert(arg.clone(), DataType::Double)).collect())
            .transpose()
    }

    /// The array of the `value`s that are not NULL, or NULL if there are none.
    fn gather(&mut self, value: Expr) -> Result<Expr> {
        self.call(Concat, vec![singleton_unless_null(value, DataType::Text)], DataType::Text)
    }

    /// Gathers a record of the sort keys and `values` for each row that has `required`. Returns the
    /// records and their keys' orders.
    fn gather_records(mut self, values: Vec<Expr>, required: Option<Expr>) -> Result<Vec<Expr>> {
        if self.distinct && self.order.is_empty() {
            self.order.push(Key {
                expr: self.args[0].expr.clone(),
                descending: false,
                nulls_first: false,
            });
        }
        let orders: String =
            self.order.iter().map(|key| order_letter(key.descending, key.nulls_first)).collect();
        let record = record(self.order.drain(..).map(|key| key.expr).chain(values));
        let record = required.into_iter().fold(record, |it, value| unless_null(value, it));
        Ok(vec![self.call(Concat, vec![record], DataType::Text)?, text(&orders)])
    }
}

/// One text that holds all of at least one value, and is never NULL.
pub(super) fn record(values: impl IntoIterator<Item = Expr>) -> Expr {
    let joined = |first, rest| call_as("record", vec![first, rest], DataType::Text);
    match values.into_iter().map(singleton).reduce(joined).expect("a record has a value") {
        text if text.ty == DataType::Text => text,
        array => call_as("held_text", vec![array], DataType::Text),
    }
}

/// `result`, or NULL if `value` is.
fn unless_null(value: Expr, result: Expr) -> Expr {
    only_when(not(is_null(value)), result)
}

pub(super) fn sum_type(ty: DataType) -> Option<DataType> {
    match ty {
        DataType::SmallInt | DataType::Integer => Some(DataType::BigInt),
        DataType::BigInt | DataType::Decimal { .. } => {
            Some(decimal_type(MAX_PRECISION, ty.scale()))
        }
        _ => ty.is_float().then_some(ty),
    }
}

fn sum(mut it: Use) -> Result<Option<Expr>> {
    if it.args[0].ty() == DataType::Interval {
        sum_intervals(&mut it).map(Some)
    } else {
        it.simple(Sum, sum_type)
    }
}

fn average(mut it: Use) -> Result<Option<Expr>> {
    if it.args[0].ty() != DataType::Interval {
        return it.simple(Avg, |ty| ty.is_numeric().then_some(DataType::Double));
    }
    let (sum, count) =
        (sum_intervals(&mut it)?, it.call(Count, vec![it.args[0].expr.clone()], DataType::BigInt)?);
    arithmetic(Arithmetic::Divide, sum.into(), convert(count.into(), DataType::Double)?.into())
        .map(Some)
}

/// Adds up months, days and microseconds apart.
fn sum_intervals(it: &mut Use) -> Result<Expr> {
    if it.distinct {
        return Err(Error::unsupported(format_args!("{} of DISTINCT intervals", it.name)));
    }
    let sums = (0..3).map(|part| {
        let part = call_as(
            "interval_part",
            vec![it.args[0].expr.clone(), integer(part)],
            DataType::BigInt,
        );
        it.call(Sum, vec![part], DataType::BigInt)
    });
    Ok(call_as("interval_of_parts", sums.collect::<Result<_>>()?, DataType::Interval))
}

fn statistic(mut it: Use) -> Result<Option<Expr>> {
    let Some(args) = it.doubles()? else { return Ok(None) };
    if it.distinct && args.len() > 1 {
        return Err(Error::unsupported(format_args!("{} with DISTINCT", it.name)));
    }
    let moments = it.call(Moments, args, DataType::Text)?;
    Ok(Some(call_as(&format!("finish_{}", it.name), vec![moments], DataType::Double)))
}

fn count_pairs(mut it: Use) -> Result<Option<Expr>> {
    let Some([y, x]) = it.doubles()?.and_then(|args| <[Expr; 2]>::try_from(args).ok()) else {
        return Ok(None);
    };
    if it.distinct {
        return Err(Error::unsupported("regr_count with DISTINCT"));
    }
    it.call(Count, vec![unless_null(y, x)], DataType::BigInt).map(Some)
}

fn array_agg(it: Use) -> Result<Option<Expr>> {
    let value = it.args[0].expr.clone();
    if value.ty.is_array() {
        return Err(Error::unsupported("an array of arrays"));
    }
    let ty = value.ty.array();
    Ok(Some(call_as("finish_array_agg", it.gather_records(vec![value], None)?, ty)))
}

fn string_agg(mut it: Use) -> Result<Option<Expr>> {
    if !it.args.iter().all(|arg| arg.ty().is_text()) {
        return Ok(None);
    }
    let [value, separator] = [0, 1].map(|i| it.args[i].expr.clone());
    if let Some(constant) = separator.as_literal().and_then(Value::as_text) {
        if it.order.is_empty() && !it.distinct {
            // Each value comes after the separator, and the first of those is cut off.
            let piece = call_as("record", vec![text(constant), value], DataType::Text);
            let args = vec![it.call(Concat, vec![piece], DataType::Text)?, text(constant)];
            return Ok(Some(call_as("without_prefix", args, DataType::Text)));
        }
        let mut args = it.gather_records(vec![value.clone()], Some(value))?;
        args.push(text(constant));
        return Ok(Some(call_as("finish_string_agg_by", args, DataType::Text)));
    }
    let records = it.gather_records(vec![separator, value.clone()], Some(value))?;
    Ok(Some(call_as("finish_string_agg", records, DataType::Text)))
}

fn percentile(mut it: Use, interpolates: bool) -> Result<Option<Expr>> {
    let (fraction, Key { expr: mut value, descending, .. }) =
        (it.args.remove(0), it.order.remove(0));
    if interpolates && value.ty == DataType::Interval {
        let hint = "Take it of extract(epoch FROM ...), or use percentile_disc.";
        return Err(Error::unsupported("percentile_cont of intervals").with_hint(hint));
    } else if interpolates && !value.ty.is_numeric() {
        return Ok(None);
    } else if interpolates {
        value = convert(value.into(), DataType::Double)?;
    } else if value.ty.is_array() {
        return Err(Error::unsupported("a percentile of arrays"));
    }
    let (ty, is_many) = (value.ty, fraction.ty().is_array());
    let fractions = match is_many {
        true => typing::convert(fraction, DataType::Double.array())?,
        false if fraction.untyped || fraction.ty().is_numeric() => {
            singleton(convert_alike(fraction, DataType::Double)?)
        }
        false => return Ok(None),
    };
    let finish = if interpolates { "finish_percentile_cont" } else { "finish_percentile_disc" };
    let results =
        call_as(finish, vec![it.gather(value)?, fractions, Expr::boolean(descending)], ty.array());
    Ok(Some(if is_many { results } else { element_at(results, integer(1), ty) }))
}

/// The middle of numbers, and the lower middle of other values.
fn median(mut it: Use) -> Result<Option<Expr>> {
    let half = Expr::literal(Value::Float(0.5), DataType::Double).into();
    let value = std::mem::replace(&mut it.args[0], half).expr;
    let interpolates = value.ty.is_numeric();
    it.order = vec![Key { expr: value, descending: false, nulls_first: false }];
    percentile(it, interpolates)
}

fn mode(mut it: Use) -> Result<Option<Expr>> {
    let Key { expr: value, descending, .. } = it.order.remove(0);
    let ty = value.ty;
    let first =
        call_as("finish_mode", vec![it.gather(value)?, Expr::boolean(descending)], ty.array());
    Ok(Some(element_at(first, integer(1), ty)))
}

fn approximate_count(mut it: Use) -> Result<Option<Expr>> {
    let entry = match it.args.remove(0).expr {
        text if text.ty.is_text() => call_as("sketch_entry", vec![text], DataType::Integer),
        value => {
            let array = singleton_unless_null(value, DataType::Text);
            call_as("sketch_entry_of_element", vec![array], DataType::Integer)
        }
    };
    let sketch = (it.add)(Sketch, vec![entry], false, DataType::Text)?;
    Ok(Some(or_zero(call_as("finish_sketch", vec![sketch], DataType::BigInt))))
}
