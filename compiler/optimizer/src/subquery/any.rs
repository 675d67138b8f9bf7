//! Lowers the three-valued `Any` join to two-valued `Mark` joins.

use shardlift_plan::{Column, Comparison, DataType, Expr, ExprKind, JoinKind, Plan, Result};

use super::copy::copy;
use super::join_simply;
use crate::columns::ColumnSet;
use crate::expr::{any_of, coalesce, is_null, null};
use crate::facts::{columns_without_nulls, drop_null_safety, never_null};
use crate::passes::Statement;
use crate::tree::{extend, filter};

/// A way for the condition to be NULL: some right row passes `on_right` and `on_both`, and the
/// left row passes `on_left`.
#[derive(Default)]
struct Doubt {
    on_left: Option<Expr>,
    on_right: Vec<Expr>,
    on_both: Vec<Expr>,
}

/// The mark is true if a row matches, and else NULL if there is a doubt. Each doubt is a join of
/// its own, so it is decided over all nodes. `scope` picks the right rows of each left row.
pub(super) fn lower(
    mut left: Plan,
    mut right: Plan,
    mark: Column,
    mut condition: Vec<Expr>,
    mut scope: Vec<Expr>,
    statement: &mut Statement,
) -> Result<Plan> {
    let mut known = columns_without_nulls(&left, statement)?;
    known.add_all(&columns_without_nulls(&right, statement)?);
    scope.iter_mut().for_each(|term| drop_null_safety(term, &known));
    let right_columns = ColumnSet::of(&right);
    let mut computed = Vec::new();
    for operand in condition.iter_mut().flat_map(|term| &mut term.args) {
        if operand.is_volatile() && !right_columns.touches(operand) {
            let column = statement.ids.add("operand", operand.ty);
            computed.push((column, std::mem::replace(operand, column.into())));
        }
    }
    left = extend(left, computed);

    let mut doubts = Vec::new();
    for doubt in find_doubts(&condition, &ColumnSet::of(&left), &right_columns, &known) {
        let (rows, renaming) = copy(&mut right, statement)?;
        let mut rows = filter(rows, renaming.applied(doubt.on_right));
        let mut terms = renaming.applied([&scope[..], &doubt.on_both].concat());
        if let Some(test) = doubt.on_left.clone().filter(|_| !doubt.on_both.is_empty()) {
            // As a key, the test spares all other left rows the search.
            let yes = statement.ids.add("true", DataType::Boolean);
            rows = extend(rows, vec![(yes, Expr::boolean(true))]);
            terms.push(Expr::compare(Comparison::Equal, test, yes.into()));
        }
        let found = statement.ids.add("unknown", DataType::Boolean);
        left = join_simply(left, JoinKind::Mark(found), rows, terms);
        doubts.push(Expr::all(doubt.on_left.into_iter().chain([found.into()]).collect()));
    }

    scope.extend(condition);
    if doubts.is_empty() {
        return Ok(join_simply(left, JoinKind::Mark(mark), right, scope));
    }
    let matched = statement.another(mark);
    let unknown = Expr::all(vec![any_of(doubts), null(DataType::Boolean)]);
    let plan = join_simply(left, JoinKind::Mark(matched), right, scope);
    Ok(extend(plan, vec![(mark, any_of(vec![matched.into(), unknown]))]))
}

/// Comparisons are NULL when an operand is, which gives one doubt for each input. For a single
/// comparison they are "has a NULL", and "is not empty" for a left row that is NULL.
fn find_doubts(
    condition: &[Expr],
    left: &ColumnSet,
    right: &ColumnSet,
    known: &ColumnSet,
) -> Vec<Doubt> {
    let not_false = |term: &Expr| match never_null(term, known) {
        true => term.clone(),
        false => coalesce(term.clone(), Expr::boolean(true)),
    };
    let terms: Vec<&Expr> = condition
        .iter()
        .flat_map(|term| match term.kind {
            ExprKind::And => &term.args[..],
            _ => std::slice::from_ref(term),
        })
        .collect();
    let none_false: Vec<Expr> = terms.iter().copied().map(not_false).collect();

    let (mut left_nulls, mut right_nulls) = (Vec::new(), Vec::new());
    for term in terms.iter().filter(|term| !never_null(term, known)) {
        let operands = match term.kind {
            ExprKind::Compare(_) => &term.args[..],
            _ => std::slice::from_ref(*term),
        };
        for operand in operands.iter().filter(|operand| !never_null(operand, known)) {
            match (left.touches(operand), right.touches(operand)) {
                (_, false) => left_nulls.push(is_null(operand.clone())),
                (false, true) => right_nulls.push(is_null(operand.clone())),
                (true, true) => return vec![Doubt { on_both: none_false, ..Doubt::default() }],
            }
        }
    }

    let on_both = if terms.len() > 1 { none_false } else { Vec::new() };
    let mut doubts = Vec::new();
    if !right_nulls.is_empty() {
        let on_right = vec![any_of(right_nulls)];
        doubts.push(Doubt { on_left: None, on_right, on_both: on_both.clone() });
    }
    if !left_nulls.is_empty() {
        doubts.push(Doubt { on_left: Some(any_of(left_nulls)), on_right: Vec::new(), on_both });
    }
    doubts
}
