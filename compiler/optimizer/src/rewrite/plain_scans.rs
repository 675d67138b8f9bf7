//! Recognizes inputs that are just a stored table, which is cheap to read again and has statistics.

use std::collections::BTreeSet;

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
    let (mut used, mut plan) = (BTreeSet::new(), input);
    expr.for_each_column(&mut |column| _ = used.insert(column.id));
    loop {
        match &plan.operator {
            Operator::Scan(scan) => {
                let (_, stats) = statement.describe(&scan.source)?;
                let read = scan.columns.iter().filter(|(column, _)| used.contains(&column.id));
                let counts = read.map(|(_, at)| stats.columns.get(*at)?.distinct);
                return Ok(counts.map(|count| count.unwrap_or(f64::INFINITY)).product());
            }
            Operator::Project(outputs) => {
                let needed: Vec<_> = outputs.iter().filter(|it| used.remove(&it.0.id)).collect();
                for (_, value) in needed {
                    value.for_each_column(&mut |column| _ = used.insert(column.id));
                }
            }
            _ => {}
        }
        plan = &plan.inputs[0];
    }
}
