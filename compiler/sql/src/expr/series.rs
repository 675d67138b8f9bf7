//! The set-returning functions, in FROM and in a select list. All but `generate_series` take apart
//! an array.
//!
//! Each row is repeated as often as its longest series asks for. A value of `generate_series` is
//! then an ordinary expression over the index of the copy.

use rustc_hash::FxHashSet;
use shardlift_builtins::function::{call_as, decimal_type};
use shardlift_plan::{
    Arithmetic, Column, Comparison, DataType, Error, Expr, ExprKind, Operator, Repeat, Result,
    SqlState, Value,
};
use sqlparser::ast;

use super::Step;
use super::array::array_of;
use crate::binder::Binder;
use crate::query::Bound;
use crate::rows::Rows;
use crate::syntax::{function_name, plain_call};
use crate::typing::{
    Operand, arithmetic, bigint, call, cast, common_type, convert, integer, only_when, or_zero,
    zone,
};

pub(super) struct Call<'t> {
    name: &'t str,
    args: Vec<&'t ast::Expr>,
}

/// A bound call. Its operands are constants or columns.
pub struct Series {
    value: Column,
    length: Expr,
    source: Source,
}

enum Source {
    Array(Column),
    Steps { start: Expr, step: Expr },
}

fn is_set_returning(name: &str) -> bool {
    matches!(
        name,
        "generate_series"
            | "generate_subscripts"
            | "_pg_expandarray"
            | "unnest"
            | "string_to_table"
            | "regexp_split_to_table"
            | "regexp_matches"
    )
}

/// Whether a series is of instants, and steps by days or months.
fn is_in_zone(args: &[Operand]) -> Result<bool> {
    let ty = common_type("generate_series", args[..2].iter());
    let (Ok(DataType::Date | DataType::TimestampTz), [_, _, step]) = (ty, args) else {
        return Ok(false);
    };
    let step = step.clone().typed_like(DataType::Interval)?;
    match step.as_literal() {
        Some(Value::Interval(it)) if it.months == 0 && it.days == 0 => Ok(false),
        Some(Value::Interval(it)) if it.micros == 0 => Ok(true),
        literal if step.ty != DataType::Interval || literal == Some(&Value::Null) => Ok(false),
        _ => Err(Error::unsupported("this step of a series in a time zone other than UTC")
            .with_hint("Use a literal of days or months, or one of shorter units.")),
    }
}

impl<'t> Call<'t> {
    pub fn of(function: &'t ast::Function) -> Option<Self> {
        let name = function_name(&function.name).filter(|name| is_set_returning(name))?;
        Some(Self { name, args: plain_call(function, name)? })
    }
}

impl Series {
    pub fn misplaced() -> Error {
        Error::unsupported("a set-returning function in this place")
            .with_hint("Call it in FROM, where it may mention the tables before it.")
    }
}

/// The value after `index` steps.
fn stepped(start: Expr, step: Expr, index: Column, ty: DataType) -> Result<Expr> {
    if !ty.is_numeric() {
        let args = vec![start, step, index.into()];
        return Ok(call_as("series_timestamp", args, ty));
    }
    let distance = match step.as_literal() {
        Some(Value::Int(1)) if step.ty.is_integer() => index.into(),
        // The distance from the start may not fit the type of the values.
        _ if ty == DataType::BigInt => {
            let wide = convert(step.into(), decimal_type(19, 0))?;
            arithmetic(Arithmetic::Multiply, Expr::from(index).into(), wide.into())?
        }
        _ => arithmetic(Arithmetic::Multiply, Expr::from(index).into(), step.into())?,
    };
    cast(arithmetic(Arithmetic::Add, start.into(), distance.into())?.into(), ty)
}

impl<'t> Binder<'t, '_, '_> {
    pub(super) fn series_value(&mut self, Call { name, args }: Call<'t>) -> Result<Expr> {
        if !self.level().guards.is_empty() {
            return Err(Series::misplaced());
        }
        let mut args = self.operands(args)?;
        let types: Vec<String> = args.iter().map(Operand::type_name).collect();
        let mut first = 1;
        if let Some(array) = args.first_mut().filter(|_| name != "string_to_table") {
            (*array, first) = self.as_array(array.clone())?;
        }
        let is_of_array = args.first().is_some_and(|arg| arg.ty().is_array());
        let series = match (name, args.len()) {
            ("generate_subscripts", 2) if is_of_array => {
                let array = self.computed(args.remove(0).expr);
                self.subscripts(array, args.remove(0), first)?
            }
            ("_pg_expandarray", 1) if args[0].ty().element().is_some_and(DataType::is_integer) => {
                return self.numbered_elements(args.remove(0).expr);
            }
            ("generate_series", 2 | 3)
                if let Some(zone) = zone::name()
                    && is_in_zone(&args)? =>
            {
                return self.local_series(args, zone);
            }
            ("unnest", 1) => self.unnest(args.remove(0).expr),
            ("string_to_table", 2 | 3) => self.unnest(call("string_to_array", args)?),
            ("regexp_split_to_table", 2 | 3) => self.unnest(call("regexp_split_to_array", args)?),
            ("regexp_matches", 2 | 3) => {
                // Each match is an array, and is held among the others as a text would be.
                let matches = self.unnest(call("all_matches", args)?);
                let value = self.new_column(name, DataType::Text.array());
                matches.map(|matches| Series { value, ..matches })
            }
            ("generate_series", 2 | 3) => self.generate_series(args)?,
            _ => None,
        };
        let series = series.ok_or_else(|| {
            let message = format!("function {name}({}) does not exist", types.join(", "));
            Error::new(SqlState::UNDEFINED_FUNCTION, message)
        })?;
        Ok(self.add_series(series))
    }

    fn add_series(&mut self, series: Series) -> Expr {
        let value = series.value.into();
        self.level().series.push(series);
        value
    }

    /// The subscripts of a dimension of an array, of which the lowest is `first`.
    fn subscripts(
        &mut self,
        array: Expr,
        dimension: Operand,
        first: i128,
    ) -> Result<Option<Series>> {
        let length = call("array_length", vec![array.into(), dimension])?;
        let last = arithmetic(Arithmetic::Add, length.into(), integer(first - 1).into())?;
        self.generate_series(vec![integer(first).into(), last.into()])
    }

    /// Each element of an array of integers with its number, as an array of the two.
    fn numbered_elements(&mut self, array: Expr) -> Result<Expr> {
        self.shared.system.has_pairs = true;
        let array = self.computed(array);
        let both = [self.unnest(array.clone()), self.subscripts(array, integer(1).into(), 1)?];
        let both = both
            .into_iter()
            .flatten()
            .map(|it| convert(self.add_series(it).into(), DataType::BigInt));
        Ok(array_of(both.collect::<Result<_>>()?, DataType::BigInt))
    }

    /// Days and months are those of the zone's calendar.
    fn local_series(&mut self, mut args: Vec<Operand>, zone: Expr) -> Result<Expr> {
        for end in &mut args[..2] {
            let instant = convert(end.clone(), DataType::TimestampTz)?;
            *end = convert(instant.into(), DataType::Timestamp)?.into();
        }
        let series =
            self.generate_series(args)?.ok_or_else(|| Error::internal("a series is lost"))?;
        call("timezone", vec![zone.into(), self.add_series(series).into()])
    }

    fn unnest(&mut self, array: Expr) -> Option<Series> {
        let value = self.new_column("unnest", array.ty.element()?);
        let array = self.computed(array);
        let source = Source::Array(array.as_column()?);
        Some(Series {
            value,
            length: call_as("unnest_length", vec![array], DataType::BigInt),
            source,
        })
    }

    fn generate_series(&mut self, mut args: Vec<Operand>) -> Result<Option<Series>> {
        let is_number = args.iter().any(|arg| arg.ty().is_numeric());
        let Ok(common) =
            common_type("generate_series", args[..if is_number { args.len() } else { 2 }].iter())
        else {
            return Ok(None);
        };
        let ty = match common {
            DataType::SmallInt => DataType::Integer,
            DataType::Date => DataType::TimestampTz,
            other => other,
        };
        let step_type = match ty {
            _ if ty.is_integer() || ty.is_decimal() => ty,
            DataType::Timestamp | DataType::TimestampTz
                if args
                    .get(2)
                    .is_some_and(|step| step.untyped || step.ty() == DataType::Interval) =>
            {
                DataType::Interval
            }
            _ => return Ok(None),
        };
        args.resize(3, integer(1).into());
        let mut operands = Vec::new();
        for (arg, ty) in args.into_iter().zip([ty, ty, step_type]) {
            let arg = convert(arg, ty)?;
            let varies = arg.is_volatile() || arg.any(&mut |part| part.as_column().is_some());
            operands.push(if varies { self.computed(arg) } else { arg });
        }
        let source = Source::Steps { start: operands[0].clone(), step: operands[2].clone() };
        let length = match step_type {
            DataType::Interval => call_as("timestamp_series_length", operands, DataType::BigInt),
            _ => call("series_length", operands.into_iter().map(Operand::from).collect())?,
        };
        Ok(Some(Series { value: self.new_column("generate_series", ty), length, source }))
    }

    /// Makes the rows of the calls bound so far. Their steps must have been applied.
    pub fn with_series(&mut self, rows: Rows) -> Result<Rows> {
        if self.level().series.is_empty() { Ok(rows) } else { Ok(self.repeated(rows)?.0) }
    }

    /// Also gives the index of each copy.
    fn repeated(&mut self, rows: Rows) -> Result<(Rows, Column)> {
        let all = std::mem::take(&mut self.level().series);
        let (values, mut is_early): (FxHashSet<Column>, _) =
            (all.iter().map(|it| it.value).collect(), false);
        rows.for_each_expr(|expr| expr.for_each_column(&mut |it| is_early |= values.contains(&it)));
        if is_early {
            return Err(Series::misplaced());
        }
        let lengths: Vec<Column> =
            all.iter().map(|_| self.new_column("length", DataType::BigInt)).collect();
        let mut rows = rows.extend(
            lengths.iter().zip(&all).map(|(&it, series)| (it, series.length.clone())).collect(),
        )?;
        let mut count = lengths[0];
        for &length in &lengths[1..] {
            let so_far = or_zero(count.into());
            let is_longer = Expr::compare(Comparison::Greater, length.into(), so_far.clone());
            count = self.new_column("length", count.ty);
            rows = rows.extend(vec![(
                count,
                Expr::new(ExprKind::Case, vec![is_longer, length.into(), so_far], count.ty),
            )])?;
        }

        let index = self.new_column("index", DataType::BigInt);
        let (mut elements, mut computed) = (Vec::new(), Vec::new());
        for (Series { value, source, .. }, length) in all.into_iter().zip(lengths) {
            match source {
                Source::Array(array) => elements.push((value, array)),
                Source::Steps { start, step } => {
                    let mut expr = stepped(start, step, index, value.ty)?;
                    if length != count {
                        let lasts = Expr::compare(Comparison::Less, index.into(), length.into());
                        expr = only_when(lasts, expr);
                    }
                    computed.push((value, expr));
                }
            }
        }
        Ok((
            rows.then(Operator::Repeat(Repeat { count, elements, index }))?.extend(computed)?,
            index,
        ))
    }

    /// A function in FROM. `unnest` has a column for each argument.
    pub fn table_function(
        &mut self,
        name: &'t str,
        args: Vec<&'t ast::Expr>,
        with_ordinality: bool,
    ) -> Result<Bound> {
        if !is_set_returning(name) {
            return Err(Error::unsupported(format_args!("function {name} in FROM")));
        }
        let calls = match name {
            "unnest" if !args.is_empty() => args.into_iter().map(|arg| vec![arg]).collect(),
            _ => vec![args],
        };
        self.in_level(|this| {
            this.level().bans_aggregates = Some("functions in FROM");
            let values = calls
                .into_iter()
                .map(|args| Ok((name.into(), this.series_value(Call { name, args })?)));
            let mut values = values.collect::<Result<Vec<_>>>()?;
            let row = Step::apply_all(this.take_steps(), Rows::one())?;
            let (rows, index) = this.repeated(row)?;
            if with_ordinality {
                let ordinality =
                    arithmetic(Arithmetic::Add, Expr::from(index).into(), bigint(1).into())?;
                values.push(("ordinality".into(), ordinality));
            }
            this.projected(rows, values)
        })
    }
}
