//! Drops the columns, sorts and joins that nothing needs.

use shardlift_plan::{
    Column, Exchange, Expr, ExprKind, Join, JoinKind, Operator, Plan, Result, Value,
};

use crate::columns::ColumnSet;
use crate::facts::{add_rejected_nulls, matches_at_most_once};
use crate::passes::Statement;
use crate::tree::{add_reads, filter, map_inputs, only, passed, take, values};

pub(crate) fn run(plan: Plan, statement: &mut Statement) -> Result<Plan> {
    Ok(Pruner::new(statement).prune(plan, true))
}

/// Prunes a finished plan. Exchanges and the target get exactly the columns that are needed.
pub(crate) fn narrow(plan: Plan, statement: &mut Statement) -> Result<Plan> {
    let mut plan = Pruner::new(statement).prune(plan, true);
    let mut seen = ColumnSet::default();
    let mut outputs = passed(statement.output.iter().copied());
    for (column, _) in outputs.iter_mut().filter(|(column, _)| !seen.insert(column.id)) {
        *column = statement.another(*column);
    }
    statement.output = outputs.iter().map(|(column, _)| *column).collect();
    if plan.columns() != statement.output {
        // Below an exchange the nodes share the work, and the root only passes batches on.
        let mut reads = ColumnSet::default();
        add_reads(&plan.operator, &mut reads);
        let keeps_reads =
            plan.columns().iter().all(|c| seen.contains(c.id) || !reads.contains(c.id));
        let top = match plan.operator {
            Operator::Exchange(_) if keeps_reads && !outputs.is_empty() => &mut plan.inputs[0],
            _ => &mut plan,
        };
        *top = project(take(top), outputs);
    }
    measure(&mut plan, statement);
    Ok(plan)
}

fn project(input: Plan, outputs: Vec<(Column, Expr)>) -> Plan {
    Plan { estimate: input.estimate, ..input.then(Operator::Project(outputs)) }
}

fn measure(plan: &mut Plan, statement: &Statement) {
    plan.estimate.width = statement.estimator.width(plan);
    plan.inputs.iter_mut().for_each(|input| measure(input, statement));
}

struct Pruner {
    /// What the operators visited so far read. Those are all that stand above the current one,
    /// and others that cannot see its columns.
    needed: ColumnSet,
}

impl Pruner {
    fn new(statement: &Statement) -> Self {
        Self { needed: statement.output.iter().map(|column| column.id).collect() }
    }

    /// `ordered` says whether the order of the rows matters.
    fn prune(&mut self, mut plan: Plan, ordered: bool) -> Plan {
        if self.make_anti_join(&mut plan).is_some() {
            return self.prune(plan, ordered);
        }
        let useless = match &plan.operator {
            Operator::Sort(sort) => !ordered && sort.limit.is_none(),
            Operator::Join(join) => self.keeps_left_as_it_is(join, &plan.inputs[1]),
            _ => false,
        };
        if useless {
            return self.prune(only(plan.inputs), ordered);
        }
        self.drop_outputs(&mut plan.operator);
        if let Operator::Aggregate(aggregate) = &plan.operator
            && aggregate.keys.is_empty()
            && aggregate.calls.is_empty()
        {
            return values(Vec::new(), vec![Vec::new()]);
        }

        let ordered = match &plan.operator {
            Operator::Limit(_) => true,
            Operator::Aggregate(aggregate) => aggregate.keeps_order(),
            Operator::Exchange(Exchange::Gather { order }) => !order.is_empty(),
            Operator::Project(_) | Operator::Filter(_) | Operator::Repeat(_) => ordered,
            _ => false,
        };
        match plan.operator {
            Operator::Exchange(_) => map_inputs(plan, |input| self.prune_exactly(input, ordered)),
            _ => map_inputs(plan, |input| self.prune(input, ordered)),
        }
    }

    fn prune_exactly(&mut self, plan: Plan, ordered: bool) -> Plan {
        let mut kept = plan.columns();
        kept.retain(|column| self.needed.contains(column.id));
        let plan = self.prune(plan, ordered);
        if plan.columns().len() == kept.len() { plan } else { project(plan, passed(kept)) }
    }

    /// A left join is an anti join if only its padded rows are kept and their padding is not read.
    /// `IS NULL` keeps just those if its column is not NULL in any match.
    fn make_anti_join(&self, plan: &mut Plan) -> Option<()> {
        let (Operator::Filter(terms), [input]) = (&mut plan.operator, &mut plan.inputs[..]) else {
            return None;
        };
        let Operator::Join(join @ Join { kind: JoinKind::Left, .. }) = &mut input.operator else {
            return None;
        };
        let (right, mut matched) = (ColumnSet::of(&input.inputs[1]), ColumnSet::default());
        join.condition.iter().for_each(|term| add_rejected_nulls(term, &mut matched));
        let mut readers = terms.iter().enumerate().filter(|(_, term)| right.touches(term));
        let (position, test) = readers.next().filter(|(_, term)| term.kind == ExprKind::IsNull)?;
        if readers.next().is_some()
            || !matched.contains(test.args[0].as_column()?.id)
            || input.inputs[1].columns().iter().any(|column| self.needed.contains(column.id))
        {
            return None;
        }
        join.kind = JoinKind::Anti;
        terms.remove(position);
        let terms = std::mem::take(terms);
        *plan = filter(take(input), terms);
        Some(())
    }

    /// Whether each left row comes out once, and nothing reads what the join adds to it.
    fn keeps_left_as_it_is(&self, join: &Join, right: &Plan) -> bool {
        match join.kind {
            JoinKind::Mark(mark) => !self.needed.contains(mark.id),
            JoinKind::Left => {
                !right.columns().iter().any(|column| self.needed.contains(column.id))
                    && matches_at_most_once(right, &join.condition)
            }
            _ => false,
        }
    }

    /// Removes the outputs that are not needed, and notes what the rest of `operator` reads.
    fn drop_outputs(&mut self, operator: &mut Operator) {
        if let Operator::Scan(scan) = operator {
            scan.filter.iter().for_each(|term| self.needed.add_mentions(term));
        }
        let needed = |column: &Column| self.needed.contains(column.id);
        match operator {
            Operator::Scan(scan) => scan.columns.retain(|(column, _)| needed(column)),
            Operator::Project(outputs) => outputs.retain(|(column, _)| needed(column)),
            Operator::Aggregate(aggregate) => aggregate.calls.retain(|(column, _)| needed(column)),
            Operator::UnionAll { columns, inputs } => {
                inputs.iter_mut().for_each(|ids| *ids = picked(ids, columns, needed));
                columns.retain(needed);
            }
            Operator::Values { columns, rows } if !columns.iter().all(needed) => {
                *rows = rows.iter().map(|row| picked::<Value>(row, columns, needed)).collect();
                columns.retain(needed);
            }
            _ => {}
        }
        add_reads(operator, &mut self.needed);
    }
}

fn picked<T: Clone>(items: &[T], columns: &[Column], keep: impl Fn(&Column) -> bool) -> Vec<T> {
    items.iter().zip(columns).filter(|(_, c)| keep(c)).map(|(item, _)| item.clone()).collect()
}
