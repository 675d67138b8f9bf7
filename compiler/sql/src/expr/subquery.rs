//! Subqueries in expressions. Each becomes a join whose right input may mention outer columns.

use shardlift_builtins::function::{call_as, order_letter};
use shardlift_plan::{
    AggregateCall, AggregateFunction, Comparison, DataType, Error, Expr, ExprKind, JoinKind,
    Operator, Plan, Result, SqlState,
};
use sqlparser::ast::{self, BinaryOperator};

use super::aggregate_table::record;
use super::operator::comparison;
use super::step::guarded;
use super::{Step, gate, row};
use crate::binder::Binder;
use crate::query::Bound;
use crate::rows::{Rows, conjuncts, expose_order};
use crate::syntax::unnested;
use crate::typing::{Operand, is, not, text};

impl<'t> Binder<'t, '_, '_> {
    pub(super) fn scalar_subquery(&mut self, query: &'t ast::Query) -> Result<Expr> {
        match <[Expr; 1]>::try_from(self.single_row(query)?) {
            Ok([value]) => Ok(value),
            Err(_) => Err(not_one_column()),
        }
    }

    pub(super) fn single_row(&mut self, query: &'t ast::Query) -> Result<Vec<Expr>> {
        let Bound { rows, outputs } = self.query(query)?;
        // A second row is no error where the value is not asked for.
        let guard = if has_one_row_at_most(&rows.plan) { Vec::new() } else { self.guard()? };
        let condition = (!guard.is_empty()).then(|| guarded(guard, Expr::boolean(true)));
        self.join_subquery(JoinKind::Single, rows, Vec::from_iter(condition))?;
        Ok(outputs.iter().map(|output| output.column.into()).collect())
    }

    /// `ARRAY(query)`. It sorts by the query's keys again, because a correlated query's rows come
    /// in any order.
    pub(super) fn array_of_query(&mut self, query: &'t ast::Query) -> Result<Expr> {
        let Bound { mut rows, outputs } = self.query(query)?;
        let value = match &outputs[..] {
            [output] if !output.column.ty.is_array() => output.column,
            [_] => return Err(Error::unsupported("an array of arrays")),
            _ => return Err(not_one_column()),
        };
        let (keys, ty) = (expose_order(&mut rows.plan), value.ty.array());
        let orders =
            String::from_iter(keys.iter().map(|it| order_letter(it.descending, it.nulls_first)));
        let record = record(keys.iter().map(|key| key.column).chain([value]).map(Expr::from));
        let records = self.new_column("array", DataType::Text);
        let gather = AggregateCall {
            function: AggregateFunction::Concat,
            args: vec![record],
            distinct: false,
            filter: None,
        };
        let gathered = rows.aggregate(Vec::new(), vec![(records, gather)])?;
        self.join_subquery(JoinKind::Single, gathered, Vec::new())?;
        let records = Expr::new(ExprKind::Coalesce, vec![records.into(), text("")], DataType::Text);
        Ok(call_as("finish_array_agg", vec![records, text(&orders)], ty))
    }

    pub(super) fn exists(&mut self, query: &'t ast::Query) -> Result<Expr> {
        let rows = self.query(query)?.rows;
        let mark = self.new_column("exists", DataType::Boolean);
        self.join_subquery(JoinKind::Mark(mark), rows, Vec::new())?;
        Ok(mark.into())
    }

    /// `left <operator> ANY (...)` or `ALL (...)`
    pub(super) fn quantified(
        &mut self,
        left: &'t ast::Expr,
        operator: &BinaryOperator,
        right: &'t ast::Expr,
        all: bool,
    ) -> Result<Expr> {
        match (comparison(operator), unnested(right)) {
            (Some(test), ast::Expr::Subquery(query)) if all => {
                self.any(left, test.negated(), query).map(not)
            }
            (Some(test), ast::Expr::Subquery(query)) => self.any(left, test, query),
            (None, ast::Expr::Subquery(_)) => {
                Err(Error::unsupported(format_args!("{operator} with ANY or ALL of a subquery")))
            }
            _ => self.quantified_over_array(left, operator, right, all),
        }
    }

    pub(super) fn any(
        &mut self,
        left: &'t ast::Expr,
        test: Comparison,
        query: &'t ast::Query,
    ) -> Result<Expr> {
        let left = row::fields(left).unwrap_or_else(|| vec![left]);
        row::check_length(left.len())?;
        let left =
            left.into_iter().map(|item| self.join_operand(item)).collect::<Result<Vec<_>>>()?;
        let Bound { rows, outputs } = self.query(query)?;
        if outputs.len() != left.len() {
            let amount = if outputs.len() > left.len() { "many" } else { "few" };
            return Err(Error::new(
                SqlState::SYNTAX_ERROR,
                format!("subquery has too {amount} columns"),
            ));
        }
        let right: Vec<Operand> =
            outputs.iter().map(|output| Expr::from(output.column).into()).collect();
        let condition = conjuncts(row::compare_rows(test, &left, &right)?);
        let mark = self.new_column("any", DataType::Boolean);
        self.join_subquery(JoinKind::Any(mark), rows, condition)?;
        Ok(mark.into())
    }

    /// An operand for a join's condition, which is evaluated any number of times for every row.
    fn join_operand(&mut self, expr: &'t ast::Expr) -> Result<Operand> {
        let operand = self.repeatable_operand(expr)?;
        if operand.expr.args.is_empty() {
            return Ok(operand);
        }
        Ok(guarded(self.guard()?, operand.expr).into())
    }

    fn join_subquery(
        &mut self,
        kind: JoinKind,
        mut rows: Rows,
        condition: Vec<Expr>,
    ) -> Result<()> {
        let mut gate = None;
        if !self.level().guards.is_empty() && gate::needs_gate(&rows.plan) {
            let passes = is(guarded(self.guard()?, Expr::boolean(true)), true);
            gate = self.computed(passes).as_column();
            if let Some(gate) = gate {
                rows = gate::gated(rows.plan, gate, &mut self.shared.ids)?;
            }
        }
        self.level().steps.push(Step::Join { kind, subquery: Box::new(rows), condition, gate });
        Ok(())
    }
}

fn not_one_column() -> Error {
    Error::new(SqlState::SYNTAX_ERROR, "subquery must return only one column")
}

pub(super) fn has_one_row_at_most(plan: &Plan) -> bool {
    match &plan.operator {
        Operator::Aggregate(aggregate) => aggregate.keys.is_empty(),
        Operator::Limit(limit) => limit.count.is_some_and(|count| count <= 1),
        Operator::Project(_) | Operator::Filter(_) => has_one_row_at_most(&plan.inputs[0]),
        _ => false,
    }
}
