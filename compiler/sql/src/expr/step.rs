//! Columns that an expression needs added to its rows: the results of subqueries and windows, and operands
//! that it uses twice but must evaluate once.

use rustc_hash::FxHashSet;
use shardlift_plan::{Column, Expr, ExprKind, JoinKind, Plan, Result};
use sqlparser::ast;

use super::gate;
use super::window::WindowStep;
use crate::binder::Binder;
use crate::rows::Rows;
use crate::typing::{self, Operand};

/// An operand of more nodes is computed once. Copying it, in a construct that is itself copied,
/// would take exponential space.
const LARGEST_REPEATED: usize = 200;

pub enum Step {
    /// See [`gate`] for the column that the subquery may mention.
    Join {
        kind: JoinKind,
        subquery: Box<Rows>,
        condition: Vec<Expr>,
        gate: Option<Column>,
    },
    Compute(Column, Expr),
    Window(WindowStep),
}

/// A condition for evaluating a branch of CASE or COALESCE.
pub struct Guard {
    pub expr: Expr,
    pub test: fn(Expr) -> Expr,
}

impl Step {
    pub fn apply(mut self, rows: Rows) -> Result<Rows> {
        // The optimizer reads the gates twice, which it cannot always do with a working table.
        if let Some(gate) = self.gate().filter(|_| rows.plan.working_tables() > 0) {
            self.change_subquery(&|expr| gate::open(expr, gate));
        }
        match self {
            Self::Join { kind, subquery, condition, gate: _ } => {
                rows.join(kind, *subquery, condition)
            }
            Self::Compute(column, expr) => rows.extend(vec![(column, expr)]),
            Self::Window(window) => window.apply(rows),
        }
    }

    /// Gates come first where they can. The optimizer copies the rows up to a gate, and copies of
    /// other subqueries with their own copies would double each time.
    pub fn apply_all(mut steps: Vec<Step>, rows: Rows) -> Result<Rows> {
        let gates: FxHashSet<_> = steps.iter().filter_map(Self::gate).map(|it| it.id).collect();
        let mut early = Vec::new();
        if !gates.is_empty() {
            let present: FxHashSet<_> = rows.plan.columns().iter().map(|it| it.id).collect();
            let mut is_late =
                |it: &Expr| it.as_column().is_some_and(|it| !present.contains(&it.id));
            early.extend(steps.extract_if(.., |step| {
                matches!(step, Self::Compute(it, test) if gates.contains(&it.id) && !test.any(&mut is_late))
            }));
        }
        early.into_iter().chain(steps).try_fold(rows, |rows, step| step.apply(rows))
    }

    fn gate(&self) -> Option<Column> {
        if let Self::Join { gate, .. } = self { *gate } else { None }
    }

    /// The expressions that stand outside the subquery.
    pub fn own_exprs(&mut self) -> &mut [Expr] {
        match self {
            Self::Join { condition, .. } => condition,
            Self::Compute(_, expr) => std::slice::from_mut(expr),
            Self::Window(window) => &mut window.operands,
        }
    }

    /// Changes the expressions inside the subquery.
    pub fn change_subquery(&mut self, change: &impl Fn(&mut Expr)) {
        fn visit(plan: &mut Plan, change: &impl Fn(&mut Expr)) {
            plan.operator.for_each_expr_mut(change);
            plan.inputs.iter_mut().for_each(|input| visit(input, change));
        }
        if let Self::Join { subquery, .. } = self {
            visit(&mut subquery.plan, change);
        }
    }

    /// Calls `visit` for every mention of a column, also inside the subquery.
    pub fn for_each_column(&self, mut visit: impl FnMut(Column)) {
        match self {
            Self::Join { subquery, condition, .. } => {
                subquery.for_each_expr(|expr| expr.for_each_column(&mut visit));
                condition.iter().for_each(|term| term.for_each_column(&mut visit));
            }
            Self::Compute(_, expr) => expr.for_each_column(&mut visit),
            Self::Window(window) => {
                window.operands.iter().for_each(|it| it.for_each_column(&mut visit))
            }
        }
    }
}

fn size(expr: &Expr) -> usize {
    1 + expr.args.iter().map(size).sum::<usize>()
}

fn can_repeat(expr: &Expr) -> bool {
    size(expr) <= LARGEST_REPEATED && !expr.is_volatile()
}

/// `expr` for the rows that pass `guard`, and NULL for the others.
pub(super) fn guarded(guard: Vec<Expr>, expr: Expr) -> Expr {
    if guard.is_empty() {
        return expr;
    }
    // Unlike the terms of AND, the arms of CASE are sure to be tried in order.
    let ty = expr.ty;
    let exit = |term| [typing::not(typing::is(term, true)), typing::null(ty)];
    Expr::new(ExprKind::Case, guard.into_iter().flat_map(exit).chain([expr]).collect(), ty)
}

impl<'t> Binder<'t, '_, '_> {
    /// The steps that the expressions bound since the last call need.
    pub fn take_steps(&mut self) -> Vec<Step> {
        std::mem::take(&mut self.level().steps)
    }

    pub(super) fn repeatable_operand(&mut self, expr: &'t ast::Expr) -> Result<Operand> {
        let operand = self.operand(expr)?;
        self.repeatable(operand)
    }

    /// The same value in a form that may be [repeated](Self::repeat).
    pub fn repeatable(&mut self, operand: Operand) -> Result<Operand> {
        if can_repeat(&operand.expr) {
            return Ok(operand);
        }
        let guard = self.guard()?;
        Ok(self.computed(guarded(guard, operand.expr)).into())
    }

    pub(super) fn repeat(&mut self, operand: &Operand) -> Result<Operand> {
        self.spend(size(&operand.expr))?;
        Ok(operand.clone())
    }

    pub(super) fn computed(&mut self, expr: Expr) -> Expr {
        let column = self.new_column("operand", expr.ty);
        self.level().steps.push(Step::Compute(column, expr));
        column.into()
    }

    /// Terms that hold for just the rows for which the expression being bound is evaluated. A step
    /// runs for every row, so it must test them before it does anything that can fail.
    pub(super) fn guard(&mut self) -> Result<Vec<Expr>> {
        let (mut guards, mut terms) = (std::mem::take(&mut self.level().guards), Vec::new());
        for Guard { expr, test } in &mut guards {
            if !can_repeat(expr) {
                self.spend(terms.iter().map(size).sum())?;
                let once = std::mem::replace(expr, Expr::boolean(true));
                *expr = self.computed(guarded(terms.clone(), once));
            }
            self.spend(size(expr))?;
            terms.push(test(expr.clone()));
        }
        self.level().guards = guards;
        Ok(terms)
    }
}
