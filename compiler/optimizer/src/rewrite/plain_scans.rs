//! Recognizes inputs that are just a stored table, which is cheap to read again and has statistics.

use shardlift_plan::{Expr, ExprKind, Operator, Plan, Result, Source};

use crate::passes::Statement;
use crate::tree::any_expr;

/// Fewer rows would not repay the compiling of more pipelines.
const LEAST_ROWS: u64 = 200_000;

/// The rows of the table that `input` filters and projects, if it does no more and calls nothing.
pub(super) fn table_rows(input: &Plan, statement: &mut Statement) -> Result<Option<u64>> {
    let has_call = |expr: &Expr| expr.any(&mut |it| matches!(it.kind, ExprKind::Call(_)));
    match &input.operator {
        Operator::Filter(_) | Operator::Project(_) | Operator::Scan(_)
            if any_expr(&input.operator, has_call) =>
        {
            Ok(None)
        }
        Operator::Filter(_) | Operator::Project(_) => table_rows(&input.inputs[0], statement),
        Operator::Scan(scan) if matches!(scan.source, Source::Table(_)) => {
            let rows = statement.describe(&scan.source)?.1.rows;
            let is_assumed = statement.context.settings.assume_many_rows;
            Ok(Some(if is_assumed { rows.max(LEAST_ROWS) } else { rows }))
        }
        _ => Ok(None),
    }
}

pub(super) fn are_many(rows: Option<u64>) -> bool {
    rows >= Some(LEAST_ROWS)
}

/// About the most different values of an expression over such an input.
pub(super) fn most_values(expr: &Expr, input: &Plan, statement: &mut Statement) -> Result<f64> {
    let ExprKind::Column(id) = expr.kind else {
        return expr.args.iter().map(|arg| most_values(arg, input, statement)).product();
    };
    match &input.operator {
        Operator::Scan(scan) => {
            let (_, stats) = statement.describe(&scan.source)?;
            let position = scan.columns.iter().find(|(column, _)| column.id == id);
            Ok(position
                .and_then(|(_, at)| stats.columns.get(*at)?.distinct)
                .unwrap_or(f64::INFINITY))
        }
        Operator::Project(outputs)
            if let Some((_, value)) = outputs.iter().find(|it| it.0.id == id) =>
        {
            most_values(value, &input.inputs[0], statement)
        }
        _ => most_values(expr, &input.inputs[0], statement),
    }
}
