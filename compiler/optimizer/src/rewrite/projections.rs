//! Removes second names of columns, and the projections that do nothing else.

use rustc_hash::FxHashMap;
use shardlift_plan::{Aggregate, Column, ColumnId, Expr, JoinKind, Operator, Plan, Result};

use crate::columns::ColumnSet;
use crate::expr::{interchangeable, size, substitute};
use crate::passes::Statement;
use crate::tree::{is_passed, map_inputs, only, rename};

/// Inlining stops at this many nodes, or nested queries could make expressions grow exponentially.
const LARGEST_INLINED: usize = 200;

/// The expressions behind a projection's new columns.
pub(super) struct Definitions<'a>(FxHashMap<ColumnId, &'a Expr>);

impl<'a> Definitions<'a> {
    pub fn new(outputs: &'a [(Column, Expr)]) -> Self {
        Self(outputs.iter().filter(|o| !is_passed(o)).map(|(c, expr)| (c.id, expr)).collect())
    }

    /// Whether inlining repeats nothing volatile, changes no type and keeps `expr` small.
    pub fn can_inline(&self, expr: &Expr) -> bool {
        let (mut growth, mut barred) = (0, false);
        expr.for_each_column(&mut |column| {
            if let Some(definition) = self.0.get(&column.id) {
                growth += size(definition) - 1;
                barred |= definition.is_volatile() || definition.ty != column.ty;
            }
        });
        !barred && (growth == 0 || size(expr) + growth <= LARGEST_INLINED)
    }

    /// Rewrites `expr` over the projection's input. Says whether more than names changed.
    pub fn inline(&self, expr: &mut Expr) -> bool {
        let computed = expr.any(&mut |expr| {
            let definition = expr.as_column().and_then(|column| self.0.get(&column.id));
            definition.is_some_and(|definition| definition.as_column().is_none())
        });
        substitute(expr, &|id| self.0.get(&id).map(|&definition| definition.clone()));
        computed
    }
}

/// Above a projection that renames a column, uses the old name. Above an inner join on equal
/// columns, uses the streaming one, so that the table need not hand out its key.
///
/// The plan must not be correlated: then whatever mentions a column after the operator that gave
/// it a second name stands above that operator.
pub(crate) fn run(plan: Plan, statement: &mut Statement) -> Result<Plan> {
    let mut aliases = Aliases::default();
    let plan = aliases.dissolve(plan);
    statement.output.iter_mut().for_each(|column| aliases.resolve(&mut column.id));
    Ok(plan)
}

#[derive(Default)]
struct Aliases(FxHashMap<ColumnId, ColumnId>);

impl Aliases {
    fn resolve(&self, id: &mut ColumnId) {
        while let Some(&older) = self.0.get(id) {
            *id = older;
        }
    }

    fn dissolve(&mut self, plan: Plan) -> Plan {
        let mut plan = map_inputs(plan, |input| self.dissolve(input));
        if !self.0.is_empty() {
            rename(&mut plan.operator, &|id| self.resolve(id));
        }
        match &mut plan.operator {
            Operator::Project(outputs) => {
                self.pass_renamed(outputs);
                if outputs.iter().all(is_passed) {
                    return only(plan.inputs);
                }
                return merge(plan);
            }
            Operator::Aggregate(aggregate) => drop_repeated_keys(aggregate),
            Operator::Join(join) if join.kind == JoinKind::Inner => {
                for key in &join.keys {
                    if let Some((left, right)) = key.left.as_column().zip(key.right.as_column())
                        && interchangeable(left, right)
                    {
                        self.0.entry(right.id).or_insert(left.id);
                    }
                }
            }
            _ => {}
        }
        plan
    }

    fn pass_renamed(&mut self, outputs: &mut Vec<(Column, Expr)>) {
        let mut seen = ColumnSet::default();
        outputs.retain_mut(|(column, expr)| {
            if let Some(old) = expr.as_column().filter(|old| old.ty == column.ty && old != column) {
                self.0.insert(column.id, old.id);
                *column = old;
            }
            seen.insert(column.id)
        });
    }
}

fn drop_repeated_keys(aggregate: &mut Aggregate) {
    let mut seen = ColumnSet::default();
    aggregate.leading_keys = aggregate.leading_keys.map(|leading| {
        let mut seen = ColumnSet::default();
        aggregate.keys[..leading].iter().filter(|(key, _)| seen.insert(key.id)).count()
    });
    aggregate.keys.retain(|(key, _)| seen.insert(key.id));
}

/// Merges a projection with one below it, unless an expression would be computed twice.
fn merge(mut plan: Plan) -> Plan {
    let (Operator::Project(upper), Operator::Project(lower)) =
        (&mut plan.operator, &plan.inputs[0].operator)
    else {
        return plan;
    };
    let definitions = Definitions::new(lower);
    let (mut seen, mut repeats) = (ColumnSet::default(), false);
    for (_, expr) in upper.iter() {
        expr.for_each_column(&mut |column| {
            repeats |= definitions.0.contains_key(&column.id) && !seen.insert(column.id);
        });
    }
    if repeats || !upper.iter().all(|(_, expr)| definitions.can_inline(expr)) {
        return plan;
    }
    for (_, expr) in upper {
        definitions.inline(expr);
    }
    map_inputs(plan, |lower| only(lower.inputs))
}
