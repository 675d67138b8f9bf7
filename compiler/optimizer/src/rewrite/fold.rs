//! Computes a statement's constants, all in one call of the evaluator.

use shardlift_plan::{Expr, ExprKind, Plan, Result};

use super::simplify::simplify;
use crate::passes::Statement;

/// Replaces each largest expression that mentions no column and nothing volatile by its value.
///
/// One that fails stays, because the statement may never evaluate it: `coalesce(id, 1 / 0)`.
pub(crate) fn run(mut plan: Plan, statement: &mut Statement) -> Result<Plan> {
    let mut roots = Vec::new();
    collect_roots(&mut plan, &mut roots);
    // Simplifying first may leave nothing to compile.
    roots.iter_mut().for_each(|root| simplify(root));

    let mut constants = Vec::new();
    roots.iter_mut().for_each(|root| collect_constants(root, &mut constants));
    if !constants.is_empty() {
        let copies: Vec<Expr> = constants.iter().map(|constant| (**constant).clone()).collect();
        let values = statement.context.evaluator.evaluate(&copies)?;
        for (constant, value) in constants.into_iter().zip(values) {
            if let Some(value) = value {
                *constant = Expr::literal(value, constant.ty);
            }
        }
        roots.into_iter().for_each(simplify);
    }
    Ok(plan)
}

fn collect_roots<'a>(plan: &'a mut Plan, roots: &mut Vec<&'a mut Expr>) {
    plan.operator.for_each_expr_mut(|expr| roots.push(expr));
    plan.inputs.iter_mut().for_each(|input| collect_roots(input, roots));
}

fn collect_constants<'a>(expr: &'a mut Expr, constants: &mut Vec<&'a mut Expr>) {
    let varies = expr.any(&mut |expr| match expr.kind {
        ExprKind::Column(_) => true,
        ExprKind::Call(function) => function.volatile,
        _ => false,
    });
    if varies {
        expr.args.iter_mut().for_each(|arg| collect_constants(arg, constants));
    } else if expr.as_literal().is_none() {
        constants.push(expr);
    }
}
