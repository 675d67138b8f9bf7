//! Calls with OVER: the window functions, and the steps that compute them.

use rustc_hash::FxHashMap;
use shardlift_plan::{
    Column, ColumnIds, DataType, Error, Expr, Operator, Result, SortKey, SqlState, Window,
    WindowCall, WindowFunction,
};
use sqlparser::ast::WindowType;

use super::Step;
use super::call::Call;
use super::over::{Key, Over, fault};
use crate::binder::Binder;
use crate::rows::Rows;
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

/// Calls that share a partitioning and an order.
pub struct WindowStep {
    /// The keys, and then the calls' operands, which grouping may still replace. The window names
    /// each by the column at the same position.
    pub operands: Vec<Expr>,
    columns: Vec<Column>,
    window: Window,
}

impl WindowStep {
    fn new(over: &Over, ids: &mut ColumnIds) -> Self {
        let keys = over.partition.iter().chain(over.order.iter().map(|key| &key.expr));
        let operands: Vec<Expr> = keys.cloned().collect();
        let columns: Vec<Column> = operands.iter().map(|key| ids.add("key", key.ty)).collect();
        let (partition, order) = columns.split_at(over.partition.len());
        let key = |(&column, &Key { descending, nulls_first, .. }): (&Column, &Key)| SortKey {
            column,
            descending,
            nulls_first,
        };
        let window = Window {
            partition: partition.to_vec(),
            order: order.iter().zip(&over.order).map(key).collect(),
            peer_keys: over.order.len(),
            calls: Vec::new(),
        };
        Self { operands, columns, window }
    }

    /// What the window calls an operand.
    fn stand_in(&mut self, operand: &Expr, ids: &mut ColumnIds) -> Expr {
        if operand.as_literal().is_some() {
            return operand.clone();
        }
        let known = self.operands.iter().position(|it| it == operand && !it.is_volatile());
        let position = known.unwrap_or_else(|| {
            self.operands.push(operand.clone());
            self.columns.push(ids.add("operand", operand.ty));
            self.columns.len() - 1
        });
        self.columns[position].into()
    }

    pub fn apply(self, mut rows: Rows) -> Result<Rows> {
        let Self { operands, columns, mut window } = self;
        let (inputs, mut computed) = (rows.plan.columns(), Vec::new());
        let mut sources = FxHashMap::default();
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
            steps.push(Step::Window(WindowStep::new(over, ids)));
            steps.len() - 1
        });
        let Step::Window(step) = &mut steps[position] else {
            unreachable!("it was found or made above")
        };
        let call = WindowCall {
            function,
            args: args.iter().map(|arg| step.stand_in(arg, ids)).collect(),
            frame: over.frame.map(|bound| step.stand_in(bound, ids)),
        };
        let calls = &mut step.window.calls;
        if let Some((column, _)) = calls.iter().find(|(it, known)| *known == call && it.ty == ty) {
            return (*column).into();
        }
        let column = ids.add(name, ty);
        calls.push((column, call));
        column.into()
    }
}
