//! Raises projections from between joins, so that the joins of a view can be ordered together with
//! those around it.

use shardlift_plan::{Operator, Plan};

use crate::columns::ColumnSet;
use crate::tree::{any_expr, extend, is_passed, is_volatile, map_inputs, only, pads, take};

/// The join must not read what the projection computes, nor pad its side: `1 AS one` below an
/// outer join is NULL in padded rows. Nothing volatile is raised, since rows may be repeated.
pub(crate) fn run(plan: Plan) -> Plan {
    let mut plan = map_inputs(plan, run);
    let Operator::Join(join) = &plan.operator else { return plan };
    let (padded, outputs) =
        (pads(join.kind), [join.kind.outputs_left(), join.kind.outputs_right()]);
    let mut raised = Vec::new();
    for (side, input) in plan.inputs.iter_mut().enumerate() {
        let Operator::Project(projected) = &input.operator else { continue };
        let computed = projected.iter().filter(|output| !is_passed(output));
        let columns: ColumnSet = computed.clone().map(|(column, _)| column.id).collect();
        if outputs[side]
            && !padded[side]
            && matches!(input.inputs[0].operator, Operator::Join(_))
            && !is_volatile(&input.operator)
            && !any_expr(&plan.operator, |term| columns.touches(term))
        {
            raised.extend(computed.cloned());
            *input = only(take(input).inputs);
        }
    }
    extend(plan, raised)
}
