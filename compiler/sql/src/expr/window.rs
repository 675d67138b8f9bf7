//! Calls with OVER: the window functions, and the windows that they name.

use shardlift_plan::{
    Column, DataType, Error, Exclusion, Expr, Frame, Operator, Result, SortKey, SqlState, Window,
    WindowCall, WindowFunction,
};
use sqlparser::ast::{self, NamedWindowDefinition, NamedWindowExpr, WindowType};

use super::Step;
use super::function::Call;
use crate::binder::Binder;
use crate::rows::Rows;
use crate::syntax::split_window_name;
use crate::typing::{Operand, common_type, convert_alike, integer, null};

/// The functions that exist only with OVER, and how many arguments each takes.
pub(super) const FUNCTIONS: &[(&str, WindowFunction, std::ops::RangeInclusive<usize>)] = &[
    ("row_number", WindowFunction::RowNumber, 0..=0),
    ("rank", WindowFunction::Rank, 0..=0),
    ("dense_rank", WindowFunction::DenseRank, 0..=0),
    ("percent_rank", WindowFunction::PercentRank, 0..=0),
    ("cume_dist", WindowFunction::CumeDist, 0..=0),
    ("ntile", WindowFunction::Ntile, 1..=1),
    ("lag", WindowFunction::Lag, 1..=3),
    ("lead", WindowFunction::Lead, 1..=3),
    ("first_value", WindowFunction::NthValue, 1..=1),
    ("nth_value", WindowFunction::NthValue, 2..=2),
    ("last_value", WindowFunction::LastValue, 1..=1),
];

/// An expression to sort by.
#[derive(Clone, PartialEq)]
pub(super) struct Key {
    pub expr: Expr,
    pub descending: bool,
    pub nulls_first: bool,
}

/// A bound OVER clause.
pub(super) struct Over {
    partition: Vec<Expr>,
    order: Vec<Key>,
    frame: Frame<Expr>,
    /// The first step that calls over this window may join: none that its operands need follows.
    first_step: usize,
}

/// Calls that share a partitioning and an order.
pub struct WindowStep {
    /// The keys, and then the calls' operands, which grouping may still replace. The window names
    /// each by the column at the same position.
    pub operands: Vec<Expr>,
    columns: Vec<Column>,
    window: Window,
}

impl WindowStep {
    pub fn apply(self, mut rows: Rows) -> Result<Rows> {
        let Self { operands, columns, mut window } = self;
        let (inputs, mut computed) = (rows.plan.columns(), Vec::new());
        let mut sources = rustc_hash::FxHashMap::default();
        for (column, operand) in columns.into_iter().zip(operands) {
            let input = operand.as_column().filter(|input| inputs.contains(input));
            sources.insert(column.id, input.unwrap_or(column));
            computed.extend(input.is_none().then_some((column, operand)));
        }
        if !computed.is_empty() {
            rows = rows.extend(computed)?;
        }
        let keys =
            window.partition.iter_mut().chain(window.order.iter_mut().map(|key| &mut key.column));
        keys.for_each(|key| *key = sources[&key.id]);
        let mut operator = Operator::Window(window);
        operator.for_each_expr_mut(|expr| {
            if let Some(column) = expr.as_column() {
                *expr = sources[&column.id].into();
            }
        });
        rows.then(operator)
    }

    fn has_keys_of(&self, over: &Over) -> bool {
        let (partition, rest) = self.operands.split_at(self.window.partition.len());
        let order = self
            .window
            .order
            .iter()
            .zip(rest)
            .map(|(key, expr)| (expr, key.descending, key.nulls_first));
        partition == over.partition
            && order.eq(over.order.iter().map(|key| (&key.expr, key.descending, key.nulls_first)))
    }
}

pub(super) fn fault(message: impl Into<String>) -> Error {
    Error::new(SqlState::WINDOWING_ERROR, message)
}

/// The clauses of a window, with those of the windows that it names.
#[derive(Default)]
struct Written<'t> {
    partition: &'t [ast::Expr],
    order: &'t [ast::OrderByExpr],
    frame: Option<(&'t ast::WindowFrame, Exclusion)>,
}

/// A named window may only refer to those before it.
fn named<'t>(name: &str, known: &'t [NamedWindowDefinition]) -> Result<Written<'t>> {
    let position = known.iter().position(|definition| definition.0.value == name);
    let missing =
        || Error::new(SqlState::UNDEFINED_OBJECT, format!("window \"{name}\" does not exist"));
    let position = position.ok_or_else(missing)?;
    if position > shardlift_plan::MAX_DEPTH {
        return Err(crate::error::too_deep());
    } else if known[position + 1..].iter().any(|definition| definition.0.value == name) {
        return Err(fault(format!("window \"{name}\" is already defined")));
    }
    match &known[position].1 {
        NamedWindowExpr::NamedWindow(other) => named(&other.value, &known[..position]),
        NamedWindowExpr::WindowSpec(spec) => written(spec, &known[..position]),
    }
}

fn written<'t>(
    spec: &'t ast::WindowSpec,
    known: &'t [NamedWindowDefinition],
) -> Result<Written<'t>> {
    let (base, exclusion) = split_window_name(spec.window_name.as_ref());
    let frame = spec.window_frame.as_ref().map(|frame| (frame, exclusion));
    let own = Written { partition: &spec.partition_by, order: &spec.order_by, frame };
    let Some(name) = base else { return Ok(own) };
    let base = named(name, known)?;
    if !own.partition.is_empty() || !own.order.is_empty() && !base.order.is_empty() {
        return Err(fault(format!(
            "cannot override the PARTITION BY or ORDER BY of window \"{name}\""
        )));
    } else if base.frame.is_some() {
        return Err(fault(format!("cannot copy window \"{name}\" because it has a frame clause")));
    }
    Ok(Written { order: if own.order.is_empty() { base.order } else { own.order }, frame, ..base })
}

impl<'t> Binder<'t, '_, '_> {
    pub(super) fn window_function(
        &mut self,
        call: &Call<'t>,
        over: &'t WindowType,
    ) -> Result<Expr> {
        if let Some(clause) = self.level().bans_aggregates.or(self.level().bans_windows) {
            return Err(fault(format!("window functions are not allowed in {clause}")));
        }
        // Operands are computed for all rows, whatever CASE the call stands in.
        let guards = std::mem::take(&mut self.level().guards);
        self.level().bans_windows = Some("another window function");
        let bound = self.over(over).and_then(|over| {
            match FUNCTIONS.iter().find(|(name, ..)| *name == call.name) {
                Some((_, function, arity))
                    if arity.contains(&call.args.len()) && !call.is_like_an_aggregate() =>
                {
                    self.positional(call, *function, over)
                }
                Some((name, ..)) => Err(Error::new(
                    SqlState::UNDEFINED_FUNCTION,
                    format!("function {name} does not take these arguments"),
                )),
                None => self.window_aggregate(call, over),
            }
        });
        (self.level().guards, self.level().bans_windows) = (guards, None);
        bound
    }

    fn positional(
        &mut self,
        call: &Call<'t>,
        function: WindowFunction,
        mut over: Over,
    ) -> Result<Expr> {
        use WindowFunction::*;
        let mut args = self
            .window_operands(&mut over, |this| this.operands(call.args.iter().copied()))?
            .into_iter();
        let count = |count: Option<Operand>| match count {
            Some(count) if !count.untyped && !count.ty().is_integer() => Err(Error::new(
                SqlState::UNDEFINED_FUNCTION,
                format!("function {} needs an integer", call.name),
            )),
            Some(count) => count.typed_like(DataType::Integer),
            None => Ok(integer(1)),
        };
        let (args, ty) = match (function, args.next()) {
            (PercentRank | CumeDist, _) => (Vec::new(), DataType::Double),
            (Ntile, buckets) => (vec![count(buckets)?], DataType::Integer),
            (_, None) => (Vec::new(), DataType::BigInt),
            (Lag | Lead, Some(value)) => {
                let (distance, default) = (count(args.next())?, args.next());
                let ty = common_type(call.name, std::iter::once(&value).chain(&default))?;
                let default = default.map_or(Ok(null(ty)), |default| convert_alike(default, ty))?;
                (vec![convert_alike(value, ty)?, distance, default], ty)
            }
            (_, Some(Operand { expr, .. })) => {
                let ty = expr.ty;
                (vec![expr, count(args.next())?], ty)
            }
        };
        Ok(self.add_window_call(&over, call.name, function, args, ty))
    }

    /// Binds operands, and notes any steps that they need before the window.
    pub(super) fn window_operands<T>(
        &mut self,
        over: &mut Over,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let before = self.level().steps.len();
        let bound = bind(self)?;
        if self.level().steps.len() > before {
            over.first_step = self.level().steps.len();
        }
        Ok(bound)
    }

    pub(super) fn add_window_call(
        &mut self,
        over: &Over,
        name: &str,
        function: WindowFunction,
        args: Vec<Expr>,
        ty: DataType,
    ) -> Expr {
        let ids = &mut self.shared.ids;
        let steps =
            &mut self.levels.last_mut().expect("expressions are bound within a level").steps;
        let shared = (over.first_step..steps.len())
            .find(|&i| matches!(&steps[i], Step::Window(step) if step.has_keys_of(over)));
        let position = shared.unwrap_or_else(|| {
            let operands: Vec<Expr> = over
                .partition
                .iter()
                .chain(over.order.iter().map(|key| &key.expr))
                .cloned()
                .collect();
            let columns: Vec<Column> = operands.iter().map(|key| ids.add("key", key.ty)).collect();
            let (partition, order) = columns.split_at(over.partition.len());
            let key = |(&column, key): (&Column, &Key)| SortKey {
                column,
                descending: key.descending,
                nulls_first: key.nulls_first,
            };
            let order = order.iter().zip(&over.order).map(key).collect();
            let window = Window {
                partition: partition.to_vec(),
                order,
                peer_keys: over.order.len(),
                calls: Vec::new(),
            };
            steps.push(Step::Window(WindowStep { operands, columns, window }));
            steps.len() - 1
        });
        let Step::Window(step) = &mut steps[position] else {
            unreachable!("it was found or made above")
        };
        let mut stand_in = |operand: &Expr| {
            if operand.as_literal().is_some() {
                return operand.clone();
            }
            let known =
                step.operands.iter().position(|known| known == operand && !known.is_volatile());
            let position = known.unwrap_or_else(|| {
                step.operands.push(operand.clone());
                step.columns.push(ids.add("operand", operand.ty));
                step.columns.len() - 1
            });
            step.columns[position].into()
        };
        let call = WindowCall {
            function,
            args: args.iter().map(&mut stand_in).collect(),
            frame: over.frame.map(stand_in),
        };
        if let Some((column, _)) =
            step.window.calls.iter().find(|(column, known)| *known == call && column.ty == ty)
        {
            return (*column).into();
        }
        let column = ids.add(name, ty);
        step.window.calls.push((column, call));
        column.into()
    }

    pub(super) fn sort_key(&mut self, key: &'t ast::OrderByExpr) -> Result<Key> {
        if key.with_fill.is_some() || matches!(key.options.sort, Some(ast::OrderBySort::Using(_))) {
            return Err(Error::unsupported("ORDER BY with USING or FILL"));
        }
        let descending = matches!(key.options.sort, Some(ast::OrderBySort::Desc));
        Ok(Key {
            expr: self.operand(&key.expr)?.expr,
            descending,
            nulls_first: key.options.nulls_first.unwrap_or(descending),
        })
    }

    fn over(&mut self, over: &'t WindowType) -> Result<Over> {
        let written = match over {
            WindowType::NamedWindow(name) => named(&name.value, self.named_windows)?,
            WindowType::WindowSpec(spec) => written(spec, self.named_windows)?,
        };
        let mut over = Over {
            partition: Vec::new(),
            order: Vec::new(),
            frame: Frame::default(),
            first_step: 0,
        };
        (over.partition, over.order, over.frame) = self.window_operands(&mut over, |this| {
            let partition =
                this.operands(written.partition)?.into_iter().map(|key| key.expr).collect();
            let mut order =
                written.order.iter().map(|key| this.sort_key(key)).collect::<Result<Vec<_>>>()?;
            let frame =
                written.frame.map(|(frame, exclusion)| this.frame(frame, exclusion, &mut order));
            Ok((partition, order, frame.transpose()?.unwrap_or_default()))
        })?;
        Ok(over)
    }
}
