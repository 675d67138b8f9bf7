//! Lifts terms through the operators that have several inputs: joins, unions and recursions.

use shardlift_plan::{Column, ColumnId, Error, Expr, Join, JoinKind, Operator, Plan, Result};

use super::{Lifted, Unnester, without_self_comparison};
use crate::expr::{coalesce, not_distinct};
use crate::facts::matches_at_most_once;
use crate::subquery::{self, copy::Renaming};
use crate::tree::{self, both, extend, filter};

impl Unnester<'_, '_> {
    pub(super) fn any_join(
        &mut self,
        join: Join,
        (left, mut right): (Plan, Plan),
    ) -> Result<Lifted> {
        let Join { kind, mut condition, .. } = join;
        if subquery::is_dependent(kind, &left, &right) {
            let mut left = self.lift(left)?;
            let is_risky = may_find_two_rows(kind, &right) || has_risky_join(&right);
            let mut exprs: Vec<_> = condition.iter_mut().collect();
            add_exprs(&mut right, &mut exprs);
            self.bind_in(&mut left, exprs, is_risky)?;
            let plan = subquery::apply(left.plan, kind, right, condition, self.statement)?;
            return Ok(Lifted::new(plan, left.terms));
        }
        let right = subquery::as_needed(right, kind, &condition);
        let plan = subquery::join(left, kind, right, condition, self.statement)?;
        let (Operator::Join(join), (left, right)) = (plan.operator, both(plan.inputs)) else {
            unreachable!("a join stays one");
        };
        let (left, right) = (self.lift(left)?, self.lift(right)?);
        self.join(left, join.kind, right, join.condition)
    }

    /// Terms of the left input pass a join that does not pad it. Those of the right input decide
    /// what matches, so they pass only an inner join.
    fn join(
        &mut self,
        mut left: Lifted,
        kind: JoinKind,
        right: Lifted,
        mut condition: Vec<Expr>,
    ) -> Result<Lifted> {
        if tree::pads(kind)[0] {
            return self.full_join(left, kind, right, condition);
        }
        condition.splice(..0, right.terms);
        if kind == JoinKind::Inner {
            left.terms.extend(condition.extract_if(.., |term| self.outer_columns.touches(term)));
            condition.extend(self.take_repeated_equalities(&mut left.terms));
        } else {
            self.bind_in(&mut left, condition.iter_mut().collect(), kind == JoinKind::Single)?;
        }
        Ok(Lifted::new(left.plan.join(kind, right.plan, condition), left.terms))
    }

    /// Where `a = outer` and `b = outer` are both lifted, the second becomes `b = a`, which can stay
    /// in the join. Lifting both would leave a cross product.
    fn take_repeated_equalities(&self, terms: &mut Vec<Expr>) -> Vec<Expr> {
        let (mut first, mut taken) = (Renaming::default(), Vec::new());
        terms.retain(|term| {
            let Some((inner, outer)) = self.stand_in(term) else { return true };
            if first.0.contains_key(&outer.id) {
                taken.push(term.clone());
                return false;
            }
            first.0.insert(outer.id, inner);
            true
        });
        first.applied(taken).into_iter().map(without_self_comparison).collect()
    }

    /// Binds exactly `columns`, which include all that the terms mention, and returns their
    /// stand-ins. An outer row's rows are those whose stand-ins are not distinct from it.
    fn tag(&mut self, input: &mut Lifted, columns: &[Column]) -> Result<Vec<Column>> {
        if columns.is_empty() {
            return Ok(Vec::new());
        }
        let renaming = self.bind(input, columns)?;
        Ok(columns.iter().map(|column| renaming.0[&column.id]).collect())
    }

    fn full_join(
        &mut self,
        mut left: Lifted,
        kind: JoinKind,
        mut right: Lifted,
        condition: Vec<Expr>,
    ) -> Result<Lifted> {
        let columns = self.mentioned(left.terms.iter().chain(&right.terms).chain(&condition));
        let (on_left, on_right) = (self.tag(&mut left, &columns)?, self.tag(&mut right, &columns)?);
        let renaming = Renaming(columns.iter().map(|c| c.id).zip(on_left.clone()).collect());
        let mut condition = renaming.applied(condition);
        let (mut tags, mut terms) = (Vec::new(), Vec::new());
        for ((outer, a), b) in columns.into_iter().zip(on_left).zip(on_right) {
            let tag = self.statement.another(outer);
            condition.push(not_distinct(a, b));
            tags.push((tag, coalesce(a.into(), b.into())));
            terms.push(not_distinct(tag, outer));
        }
        Ok(Lifted::new(extend(left.plan.join(kind, right.plan, condition), tags), terms))
    }

    pub(super) fn union(
        &mut self,
        mut inputs: Vec<Lifted>,
        mut columns: Vec<Column>,
        mut sources: Vec<Vec<ColumnId>>,
    ) -> Result<Lifted> {
        let outer = self.mentioned(inputs.iter().flat_map(|input| &input.terms));
        for (input, sources) in inputs.iter_mut().zip(&mut sources) {
            sources.extend(self.tag(input, &outer)?.iter().map(|tag| tag.id));
        }
        let terms = self.add_tags(&outer, &mut columns);
        let inputs = inputs.into_iter().map(|input| input.plan).collect();
        let plan = Plan::new(Operator::UnionAll { columns, inputs: sources }, inputs);
        Ok(Lifted::new(plan, terms))
    }

    /// Adds a stand-in for each of `outer` to `columns`, and returns the terms that bind them.
    fn add_tags(&mut self, outer: &[Column], columns: &mut Vec<Column>) -> Vec<Expr> {
        let term = |&outer: &Column| {
            let tag = self.statement.another(outer);
            columns.push(tag);
            not_distinct(tag, outer)
        };
        outer.iter().map(term).collect()
    }

    /// Runs the recursions of all outer rows as one, in which each row carries its outer values.
    pub(super) fn recursion(&mut self, mut plan: Plan) -> Result<Lifted> {
        let mut exprs = Vec::new();
        plan.walk(&mut |below| below.operator.for_each_expr(|expr| exprs.push(expr)));
        let outer = self.mentioned(exprs);
        if !outer.is_empty() && self.outer.working_tables() > 0 {
            return Err(Error::unsupported("a recursive query that mentions the rows of another"));
        }
        plan.inputs.iter_mut().for_each(|input| self.tag_working_tables(input, &outer));
        let mut terms = Vec::new();
        if let Operator::Recursion { columns, inputs: sources, .. } = &mut plan.operator {
            for (input, sources) in plan.inputs.iter_mut().zip(sources) {
                let mut lifted = self.lift(tree::take(input))?;
                // Values that no outer row has might never come to an end.
                if !outer.is_empty() {
                    let tags = match lifted.plan.working_tables() {
                        0 => self.confine(&mut lifted, &outer)?,
                        _ => self.bind(&mut lifted, &outer)?,
                    };
                    sources.extend(outer.iter().map(|column| tags.0[&column.id].id));
                }
                *input = lifted.plan;
            }
            terms = self.add_tags(&outer, columns);
        }
        Ok(Lifted::new(plan, terms))
    }

    fn tag_working_tables(&mut self, plan: &mut Plan, outer: &[Column]) {
        match &mut plan.operator {
            Operator::WorkingTable { columns } => {
                let terms = self.add_tags(outer, columns);
                *plan = filter(tree::take(plan), terms);
            }
            Operator::Recursion { .. } => {}
            _ => plan.inputs.iter_mut().for_each(|input| self.tag_working_tables(input, outer)),
        }
    }
}

fn add_exprs<'p>(plan: &'p mut Plan, exprs: &mut Vec<&'p mut Expr>) {
    plan.operator.for_each_expr_mut(|expr| exprs.push(expr));
    plan.inputs.iter_mut().for_each(|input| add_exprs(input, exprs));
}

fn may_find_two_rows(kind: JoinKind, right: &Plan) -> bool {
    kind == JoinKind::Single && !matches_at_most_once(right, &[])
}

fn has_risky_join(plan: &Plan) -> bool {
    matches!(&plan.operator, Operator::Join(join) if may_find_two_rows(join.kind, &plan.inputs[1]))
        || plan.inputs.iter().any(has_risky_join)
}
