//! A FULL JOIN whose condition has a subquery over both sides, which neither can compute alone.
//!
//! The sides are numbered and joined by the rest of the condition, and each pair is then tested. A
//! row with no pair that passes comes out once, from its first pair, with NULLs for the other side.

use rustc_hash::FxHashMap;
use shardlift_plan::{
    Column, Comparison, DataType, Expr, ExprKind, JoinKind, Result, SortKey, Value,
};

use super::join::ids;
use crate::binder::Binder;
use crate::expr::Step;
use crate::rows::Rows;
use crate::typing::{is_null, not, only_when};

fn is_present(number: Column) -> Expr {
    not(is_null(number.into()))
}

fn equals(column: Column, value: usize) -> Expr {
    let value = Expr::literal(Value::Int(value as i128), column.ty);
    Expr::compare(Comparison::Equal, column.into(), value)
}

impl Binder<'_, '_, '_> {
    /// The scope's fields from `first_field` on are the join's, and get new columns.
    pub(super) fn full_join_by_pairs(
        &mut self,
        [left, right]: [Rows; 2],
        mut condition: Vec<Expr>,
        steps: Vec<Step>,
        first_field: usize,
    ) -> Result<Rows> {
        let left_ids = ids(&left);
        let (left, left_number) = left.numbered(Vec::new(), Vec::new(), &mut self.shared.ids)?;
        let (right, right_number) = right.numbered(Vec::new(), Vec::new(), &mut self.shared.ids)?;
        let numbers = [left_number, right_number];

        let pair = Rows::one();
        let test = Step::apply_all(steps, pair.filter(Expr::all(numbers.map(is_present).into()))?)?;
        let computed = ids(&test);
        let is_late = |term: &mut Expr| {
            term.any(&mut |it| it.as_column().is_some_and(|it| computed.contains(&it.id)))
        };
        let test = test.filter(Expr::all(condition.extract_if(.., is_late).collect()))?;
        let matches = self.new_column("matches", DataType::Boolean);
        let pairs = left.join(JoinKind::Full, right, condition)?;
        let mut rows = pairs.join(JoinKind::Mark(matches), test, Vec::new())?;

        // Each pair is offered twice: for its left row, and for its right one.
        let side = self.new_column("side", DataType::Integer);
        let mut kept = vec![Expr::all(vec![matches.into(), equals(side, 0)])];
        for (index, number) in numbers.into_iter().enumerate() {
            let best_first =
                vec![SortKey { column: matches, descending: true, nulls_first: false }];
            let rank;
            (rows, rank) = rows.numbered(vec![number], best_first, &mut self.shared.ids)?;
            let is_alone = [is_present(number), equals(rank, 1), not(matches.into())];
            kept.push(Expr::all(is_alone.into_iter().chain([equals(side, index)]).collect()));
        }
        let sides = Rows::values(vec![side], vec![vec![Value::Int(0)], vec![Value::Int(1)]]);
        let rows = rows.join(JoinKind::Inner, sides, Vec::new())?;
        let rows = rows.filter(Expr::predicate(ExprKind::Or, kept))?;

        let (mut outputs, mut padded) = (Vec::new(), FxHashMap::default());
        let level = self.levels.last_mut().expect("a join is bound within a level");
        for field in &mut level.scope.fields[first_field..] {
            let old = field.column;
            field.column = *padded.entry(old.id).or_insert_with(|| {
                let own = equals(side, usize::from(!left_ids.contains(&old.id)));
                let shown = Expr::predicate(ExprKind::Or, vec![matches.into(), own]);
                let value = only_when(shown, old.into());
                let column = self.shared.ids.add(field.name.clone(), old.ty);
                outputs.push((column, value));
                column
            });
        }
        rows.project(outputs)
    }
}
