//! Removes correlation, after Neumann and Kemper's "Unnesting Arbitrary Queries".
//!
//! A subquery is rewritten from the leaves up into a plan that does not mention the outer columns
//! and a list of *lifted* terms that do. For each outer row, the subquery's rows are those of the
//! plan that pass the terms. At the top the terms become the join's condition.
//!
//! Where an operator computes with an outer column, or a term cannot pass it, the column is
//! *bound*: a column of the plan stands in for it. That is one which a term equates with it, or
//! failing that one from a join with the domain of outer values.
//!
//! A subquery within the subquery has its outer columns bound in the rows that it is joined with.
//! It then depends on those alone, which is how any depth of nesting is reached.

mod inputs;

use std::mem;

use shardlift_plan::{
    Aggregate, AggregateFunction, Column, Comparison, DataType, Expr, ExprKind, JoinKind, Limit,
    Operator, Plan, Result, SortKey, Window,
};

use super::copy::Renaming;
use super::domain::domain;
use crate::columns::ColumnSet;
use crate::expr::{
    bigint, coalesce, equated, interchangeable, is_null, is_partial, not, not_distinct,
};
use crate::passes::Statement;
use crate::rewrite::limits::rows_read;
use crate::tree::{self, both, extend, filter, is_passed, only, passed};

struct Lifted {
    plan: Plan,
    terms: Vec<Expr>,
    /// The order that the subquery's rows have for each outer row.
    order: Vec<SortKey>,
    /// Whether the plan has been joined with the domain, so that its rows belong to outer rows.
    is_confined: bool,
}

impl Lifted {
    fn new(plan: Plan, terms: Vec<Expr>) -> Self {
        Self { plan, terms, order: Vec::new(), is_confined: false }
    }

    fn change(&mut self, change: impl FnOnce(Plan) -> Plan) {
        self.plan = change(tree::take(&mut self.plan));
    }

    fn then(self, operator: Operator) -> Self {
        Self { plan: self.plan.then(operator), ..self }
    }
}

pub(super) struct Unnester<'s, 'a> {
    outer: Plan,
    outer_columns: ColumnSet,
    /// Terms that an outer row must pass for the subquery to matter to it.
    guard: Vec<Expr>,
    statement: &'s mut Statement<'a>,
}

impl<'s, 'a> Unnester<'s, 'a> {
    pub fn new(outer: Plan, condition: &[Expr], statement: &'s mut Statement<'a>) -> Self {
        let outer_columns = ColumnSet::of(&outer);
        let guard = condition.iter().filter(|t| outer_columns.covers(t) && !t.is_volatile());
        Self { guard: guard.cloned().collect(), outer_columns, outer, statement }
    }

    pub fn into_outer(self) -> Plan {
        self.outer
    }

    /// The uncorrelated plan and the lifted terms.
    pub fn unnest(&mut self, subquery: Plan) -> Result<(Plan, Vec<Expr>)> {
        self.lift(subquery).map(|lifted| (lifted.plan, lifted.terms))
    }

    /// Appends to each outer row a subquery that always has one row. The outer rows themselves
    /// bring back the empty groups, so this needs no domain.
    pub fn append(&mut self, subquery: Plan) -> Result<Plan> {
        Ok(match subquery.operator {
            Operator::Project(mut outputs) => {
                outputs.retain(|output| !is_passed(output));
                extend(self.append(only(subquery.inputs))?, outputs)
            }
            Operator::Aggregate(aggregate) => {
                let input = self.lift(only(subquery.inputs))?;
                let mut groups = self.group(input, aggregate)?;
                let kind = if groups.terms.is_empty() { JoinKind::Inner } else { JoinKind::Left };
                let counts = self.zero_missing_counts(&mut groups.plan);
                let outer = tree::take(&mut self.outer);
                let joined = super::join(outer, kind, groups.plan, groups.terms, self.statement)?;
                extend(joined, counts)
            }
            _ if subquery.columns().is_empty() => tree::take(&mut self.outer),
            _ => tree::take(&mut self.outer).join(JoinKind::Inner, subquery, Vec::new()),
        })
    }

    fn lift(&mut self, plan: Plan) -> Result<Lifted> {
        match plan.operator {
            Operator::Recursion { .. } => return self.recursion(plan),
            Operator::Join(join) => return self.any_join(join, both(plan.inputs)),
            _ => {}
        }
        let inputs = plan.inputs.into_iter().map(|input| self.lift(input));
        let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
        match plan.operator {
            Operator::UnionAll { columns, inputs: sources } => self.union(inputs, columns, sources),
            leaf if inputs.is_empty() => Ok(Lifted::new(Plan::new(leaf, Vec::new()), Vec::new())),
            operator => self.unary(inputs.remove(0), operator),
        }
    }

    fn unary(&mut self, mut input: Lifted, operator: Operator) -> Result<Lifted> {
        match operator {
            Operator::Filter(mut terms) => {
                input.terms.extend(terms.extract_if(.., |term| self.outer_columns.touches(term)));
                input.change(|plan| filter(plan, terms));
                Ok(input)
            }
            Operator::Project(outputs) => self.project(input, outputs),
            Operator::Aggregate(aggregate) => self.aggregate(input, aggregate),
            Operator::Sort(ref sort) => {
                Ok(Lifted { order: sort.keys.clone(), ..input }.then(operator))
            }
            Operator::Limit(limit) if !input.terms.is_empty() => self.limit(input, limit),
            Operator::Window(mut window) => {
                window.partition.extend(self.partition(&mut input)?);
                Ok(input.then(Operator::Window(window)))
            }
            _ => Ok(input.then(operator)),
        }
    }

    /// The outer columns in `exprs`, each once.
    fn mentioned<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Vec<Column> {
        let (mut columns, mut seen) = (Vec::new(), ColumnSet::default());
        for expr in exprs {
            expr.for_each_column(&mut |column| {
                if self.outer_columns.contains(column.id) && seen.insert(column.id) {
                    columns.push(column);
                }
            });
        }
        columns
    }

    /// Binds `wanted` and the outer columns of the terms. Leaves one term for each: an equality of
    /// its stand-in with it.
    fn bind(&mut self, input: &mut Lifted, wanted: &[Column]) -> Result<Renaming> {
        let columns = self.unbound(input, wanted);
        let stand_in = |wanted: Column, term: &Expr| {
            let (inner, outer) = self.stand_in(term).filter(|(_, outer)| *outer == wanted)?;
            Some((inner, Expr::predicate(term.kind.clone(), vec![inner.into(), outer.into()])))
        };
        let found = columns.iter().map(|&c| input.terms.iter().find_map(|term| stand_in(c, term)));
        if let Some(found) = found.collect::<Option<Vec<_>>>() {
            let (stand_ins, equalities): (Vec<_>, _) = found.into_iter().unzip();
            let renaming = Renaming(columns.iter().map(|c| c.id).zip(stand_ins).collect());
            let rest = renaming.applied(mem::replace(&mut input.terms, equalities));
            input.change(|plan| {
                filter(plan, rest.into_iter().map(without_self_comparison).collect())
            });
            return Ok(renaming);
        }
        self.confine(input, &columns)
    }

    /// The subquery's column and the outer one, if `term` lets the first stand for the second.
    fn stand_in(&self, term: &Expr) -> Option<(Column, Column)> {
        let (a, b) = equated(term)?;
        let (a, b) = (a.as_column()?, b.as_column()?);
        let is_outer = |column: Column| self.outer_columns.contains(column.id);
        let (inner, outer) = if is_outer(a) { (b, a) } else { (a, b) };
        (is_outer(outer) && !is_outer(inner) && interchangeable(inner, outer))
            .then_some((inner, outer))
    }

    fn unbound(&self, input: &Lifted, wanted: &[Column]) -> Vec<Column> {
        let wanted: Vec<Expr> = wanted.iter().map(|&column| column.into()).collect();
        self.mentioned(wanted.iter().chain(&input.terms))
    }

    /// Binds `columns` by a join with their domain.
    fn confine(&mut self, input: &mut Lifted, columns: &[Column]) -> Result<Renaming> {
        input.is_confined = true;
        let (values, renaming) = domain(&mut self.outer, columns, &self.guard, self.statement)?;
        let terms = mem::replace(&mut input.terms, same_values(columns, &renaming));
        input.change(|plan| plan.join(JoinKind::Inner, values, renaming.applied(terms)));
        Ok(renaming)
    }

    /// Rewrites `exprs` to mention no outer column. Rows that belong to no outer row are first
    /// dropped if they might make one fail, as in `(SELECT 1 / t.x FROM t WHERE t.id = outer.id)`,
    /// or if the operator itself `is_risky`.
    fn bind_in(
        &mut self,
        input: &mut Lifted,
        mut exprs: Vec<&mut Expr>,
        is_risky: bool,
    ) -> Result<()> {
        let wanted = self.mentioned(exprs.iter().map(|expr| &**expr));
        let columns = self.unbound(input, &wanted);
        let is_risky =
            !input.is_confined && (is_risky || exprs.iter().any(|expr| is_partial(expr)));
        let renaming = if is_risky && !columns.is_empty() {
            self.confine(input, &columns)?
        } else if wanted.is_empty() {
            return Ok(());
        } else {
            self.bind(input, &wanted)?
        };
        exprs.iter_mut().for_each(|expr| renaming.apply(expr));
        Ok(())
    }

    /// Columns such that the terms pass or fail together all rows that agree on them, and pass at
    /// most one such partition for an outer row.
    fn partition(&mut self, input: &mut Lifted) -> Result<Vec<Column>> {
        let own = ColumnSet::of(&input.plan);
        let inner_side = |term: &Expr, own: &ColumnSet, outer: &ColumnSet| {
            equated(term)?;
            (0..2).find(|&side| {
                !outer.touches(&term.args[side]) && !own.touches(&term.args[1 - side])
            })
        };
        let partitions = |term: &Expr| {
            !term.is_volatile()
                && (!own.touches(term) || inner_side(term, &own, &self.outer_columns).is_some())
        };
        if !input.terms.iter().all(partitions) {
            self.bind(input, &[])?;
        }
        let own = ColumnSet::of(&input.plan);
        let (mut columns, mut computed) = (Vec::new(), Vec::new());
        for term in input.terms.iter_mut().filter(|term| own.touches(term)) {
            let Some(side) = inner_side(term, &own, &self.outer_columns) else { continue };
            let operand = &mut term.args[side];
            let column = operand.as_column().unwrap_or_else(|| {
                let column = self.statement.ids.add("key", operand.ty);
                computed.push((column, mem::replace(operand, column.into())));
                column
            });
            if !columns.contains(&column) {
                columns.push(column);
            }
        }
        input.change(|plan| extend(plan, computed));
        Ok(columns)
    }

    fn project(&mut self, mut input: Lifted, mut outputs: Vec<(Column, Expr)>) -> Result<Lifted> {
        self.bind_in(&mut input, outputs.iter_mut().map(|(_, expr)| expr).collect(), false)?;
        let mut needed: ColumnSet = input.order.iter().map(|key| key.column.id).collect();
        input.terms.iter().for_each(|term| needed.add_mentions(term));
        let present: ColumnSet = outputs.iter().map(|(column, _)| column.id).collect();
        let missing = |column: &Column| needed.contains(column.id) && !present.contains(column.id);
        outputs.extend(passed(input.plan.columns().into_iter().filter(missing)));
        Ok(input.then(Operator::Project(outputs)))
    }

    /// Aggregates for all outer rows at once. One without input rows gets no group.
    fn group(&mut self, mut input: Lifted, aggregate: Aggregate) -> Result<Lifted> {
        let mut operator = Operator::Aggregate(aggregate);
        let mut exprs = Vec::new();
        operator.for_each_expr_mut(|expr| exprs.push(expr));
        self.bind_in(&mut input, exprs, false)?;
        let mut renaming = Renaming::default();
        if let Operator::Aggregate(Aggregate { keys, .. }) = &mut operator {
            for column in self.partition(&mut input)? {
                match keys.iter().find(|(_, key)| key.as_column() == Some(column)) {
                    Some(&(key, _)) => renaming.0.extend([(column.id, key)]),
                    None => keys.push((column, column.into())),
                }
            }
        }
        input.terms.iter_mut().for_each(|term| renaming.apply(term));
        Ok(Lifted { order: Vec::new(), ..input }.then(operator))
    }

    /// An aggregate without keys has a row even for no input, which a join from the domain restores.
    fn aggregate(&mut self, input: Lifted, aggregate: Aggregate) -> Result<Lifted> {
        let always_a_row = aggregate.keys.is_empty();
        let mut groups = self.group(input, aggregate)?;
        if !always_a_row || groups.terms.is_empty() {
            return Ok(groups);
        }
        let columns = self.mentioned(&groups.terms);
        let (values, renaming) = domain(&mut self.outer, &columns, &self.guard, self.statement)?;
        let counts = self.zero_missing_counts(&mut groups.plan);
        let terms = renaming.applied(groups.terms);
        let joined = super::join(values, JoinKind::Left, groups.plan, terms, self.statement)?;
        let lifted = Lifted::new(extend(joined, counts), same_values(&columns, &renaming));
        Ok(Lifted { is_confined: true, ..lifted })
    }

    /// Gives an aggregate's counts new columns, and computes the old ones after an outer join.
    fn zero_missing_counts(&mut self, plan: &mut Plan) -> Vec<(Column, Expr)> {
        let Operator::Aggregate(aggregate) = &mut plan.operator else { return Vec::new() };
        let calls = aggregate.calls.iter_mut();
        calls
            .filter(|(_, call)| call.function == AggregateFunction::Count)
            .map(|(column, _)| {
                let padded = self.statement.another(*column);
                (mem::replace(column, padded), coalesce(padded.into(), bigint(0)))
            })
            .collect()
    }

    /// Numbers the rows of each outer row separately.
    fn limit(&mut self, mut input: Lifted, limit: Limit) -> Result<Lifted> {
        let partition = self.partition(&mut input)?;
        let number = self.statement.ids.add("row_number", DataType::BigInt);
        let window = Window::numbering(partition, input.order.clone(), number);
        let test = |comparison, bound: u64| {
            Expr::compare(comparison, number.into(), bigint(bound.min(i64::MAX as u64)))
        };
        let mut terms = vec![test(Comparison::Greater, limit.offset)];
        let last = if limit.count == Some(1) { Comparison::Equal } else { Comparison::LessOrEqual };
        terms.extend(rows_read(limit).map(|rows| test(last, rows)));
        Ok(input.then(Operator::Window(window)).then(Operator::Filter(terms)))
    }
}

fn same_values(columns: &[Column], stand_ins: &Renaming) -> Vec<Expr> {
    columns.iter().map(|&outer| not_distinct(stand_ins.0[&outer.id], outer)).collect()
}

/// What is left of a term once an operand has stood in for the other: `x = x` only drops NULLs.
fn without_self_comparison(mut term: Expr) -> Expr {
    match equated(&term) {
        Some((a, b)) if a == b && a.as_column().is_some() => match term.kind {
            ExprKind::NotDistinct => Expr::boolean(true),
            _ => not(is_null(term.args.remove(0))),
        },
        _ => term,
    }
}
