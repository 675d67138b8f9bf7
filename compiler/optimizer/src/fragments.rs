//! Cuts a plan into fragments at its exchanges.

use shardlift_plan::{
    Destination, Distribution, Exchange, Fragment, FragmentId, Operator, Plan, Result, Site,
};

use crate::tree::{only, take};
use crate::{Context, Target};

/// Cuts the result of [`optimize`](crate::optimize) at its exchanges. The root is the first.
pub fn cut(plan: Plan, target: Target, context: &Context) -> Result<Vec<Fragment>> {
    let destination = match target {
        Target::Client => Destination::Client,
        Target::Table(table) => Destination::Table(table.id),
    };
    let site = Site::Coordinator;
    let mut fragments = vec![Fragment { id: FragmentId(0), plan, site, destination }];
    if context.coordinator_is_the_node {
        return Ok(fragments);
    }
    let mut next = 0;
    while let Some(fragment) = fragments.get_mut(next) {
        let (id, mut plan) = (fragment.id, take(&mut fragment.plan));
        let mut cutter = Cutter { fragments: &mut fragments, id, site, context };
        cutter.detach(&mut plan)?;
        fragments[next].site = cutter.site;
        fragments[next].plan = plan;
        next += 1;
    }
    if matches!(target, Target::Table(table) if table.distribution != Distribution::Replicated) {
        fragments[0].site = Site::AllNodes;
    }
    Ok(fragments)
}

struct Cutter<'a> {
    fragments: &'a mut Vec<Fragment>,
    id: FragmentId,
    /// Where the leaves seen so far need the fragment to run. Literal rows are everywhere.
    site: Site,
    context: &'a Context<'a>,
}

impl Cutter<'_> {
    fn detach(&mut self, plan: &mut Plan) -> Result<()> {
        match &plan.operator {
            Operator::Scan(scan) if self.site != Site::AllNodes => {
                self.site = match self.context.statistics.describe(&scan.source)?.0 {
                    Distribution::Replicated => Site::AnyNode,
                    _ => Site::AllNodes,
                };
            }
            Operator::Exchange(exchange) => {
                let from = FragmentId(self.fragments.len() as u32);
                let order = match exchange {
                    Exchange::Gather { order } => order.clone(),
                    _ => {
                        self.site = Site::AllNodes;
                        Vec::new()
                    }
                };
                let destination = Destination::Exchange { exchange: exchange.clone(), to: self.id };
                plan.operator =
                    Operator::Receive { from, columns: plan.inputs[0].columns(), order };
                let plan = only(std::mem::take(&mut plan.inputs));
                let site = Site::Coordinator;
                self.fragments.push(Fragment { id: from, plan, site, destination });
            }
            _ => {}
        }
        plan.inputs.iter_mut().try_for_each(|input| self.detach(input))
    }
}
