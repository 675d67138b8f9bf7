//! Checks that a plan is well formed, so that a faulty pass is caught where it goes wrong.

use rustc_hash::FxHashMap;
use shardlift_plan::{Column, ColumnId, DataType, Expr, Operator, Plan};

use crate::columns::ColumnSet;
use crate::tree::{for_each_bare_read, is_passed};

type Verdict = Result<(), String>;

pub(crate) fn verify(plan: &Plan, wanted: &[Column]) -> Verdict {
    Verifier::default().plan(plan, &ColumnSet::default())?;
    let outputs = ColumnSet::of(plan);
    wanted.iter().try_for_each(|column| require(&outputs, column.id))
}

fn require(visible: &ColumnSet, id: ColumnId) -> Verdict {
    if visible.contains(id) { Ok(()) } else { Err(format!("column #{} is out of reach", id.0)) }
}

#[derive(Default)]
struct Verifier {
    defined: FxHashMap<ColumnId, DataType>,
}

impl Verifier {
    /// `outer` holds the columns of the queries around `plan`.
    fn plan(&mut self, plan: &Plan, outer: &ColumnSet) -> Verdict {
        let mut own = ColumnSet::default();
        let mut visible = outer.clone();
        for input in &plan.inputs {
            // Only a join that has no keys yet may have a correlated right input.
            let lateral = matches!(&plan.operator, Operator::Join(join) if join.keys.is_empty());
            self.plan(input, if lateral { &visible } else { outer })?;
            own.add_all(&ColumnSet::of(input));
            visible.add_all(&own);
        }
        self.outputs(plan, &own)?;
        if let Operator::Scan(_) = plan.operator {
            visible = ColumnSet::of(plan);
        }

        let mut verdict = Ok(());
        let mut note = |next: Verdict| verdict = std::mem::replace(&mut verdict, Ok(())).and(next);
        plan.operator.for_each_expr(|expr| note(self.expr(expr, &visible)));
        for_each_bare_read(&plan.operator, |id| note(require(&own, id)));
        if let Operator::Join(join) = &plan.operator {
            let sides = [0, 1].map(|side| ColumnSet::of(&plan.inputs[side]));
            for key in &join.keys {
                note(self.expr(&key.left, &sides[0]).and(self.expr(&key.right, &sides[1])));
            }
        }
        verdict
    }

    /// Each output is defined here for the first time, or passed on from an input.
    fn outputs(&mut self, plan: &Plan, inputs: &ColumnSet) -> Verdict {
        let computed: &[_] = match &plan.operator {
            Operator::Project(outputs) => outputs,
            Operator::Aggregate(aggregate) => &aggregate.keys,
            _ => &[],
        };
        for output @ (column, _) in computed {
            if inputs.contains(column.id) != is_passed(output) {
                return Err(format!("column #{} is not its input's, but has its id", column.id.0));
            }
        }
        let mut seen = ColumnSet::default();
        for column in plan.columns() {
            let new = !inputs.contains(column.id);
            if !seen.insert(column.id) || new && self.defined.insert(column.id, column.ty).is_some()
            {
                return Err(format!("column #{} is defined twice", column.id.0));
            }
        }
        Ok(())
    }

    fn expr(&self, expr: &Expr, visible: &ColumnSet) -> Verdict {
        if let Some(column) = expr.as_column() {
            require(visible, column.id)?;
            if self.defined.get(&column.id) != Some(&column.ty) {
                return Err(format!("column #{} is not of type {}", column.id.0, column.ty));
            }
        }
        expr.args.iter().try_for_each(|arg| self.expr(arg, visible))
    }
}
