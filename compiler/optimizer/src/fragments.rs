//! Cuts a plan into fragments at its exchanges and its shared WITH queries.

use shardlift_plan::{
    Destination, Distribution, Exchange, Fragment, FragmentId, Operator, Plan, Result, Site, Source,
};

use crate::carried_facts::Facts;
use crate::tree::take;
use crate::{Context, Target};

/// Cuts the result of [`optimize`](crate::optimize). The root is the first.
pub fn cut(plan: Plan, target: Target, context: &Context) -> Result<Vec<Fragment>> {
    let destination = match target {
        Target::Client => Destination::Client,
        Target::Table(table) => Destination::Table(table.id),
    };
    let is_written_by_nodes =
        matches!(target, Target::Table(table) if table.distribution != Distribution::Replicated);
    let facts = Facts::of(&plan, context.statistics)?;
    let mut cutter = Cutter { fragments: Vec::new(), site: Site::Coordinator, context };
    cutter.add(plan, destination);
    let mut next = 0;
    while let Some(fragment) = cutter.fragments.get_mut(next) {
        let (id, mut plan) = (fragment.id, take(&mut fragment.plan));
        cutter.site = Site::Coordinator;
        cutter.detach(&mut plan, id)?;
        let fragment = &mut cutter.fragments[next];
        fragment.site = match (cutter.site, &fragment.destination) {
            _ if context.coordinator_is_the_node => Site::Coordinator,
            (_, Destination::Table(_)) if is_written_by_nodes => Site::AllNodes,
            // Its readers look for it on every node.
            (Site::Owner(_), Destination::Shared(_)) => Site::AllNodes,
            (site, _) => site,
        };
        (fragment.facts, fragment.plan) = (facts.read_by(&plan), plan);
        next += 1;
    }
    Ok(cutter.fragments)
}

struct Cutter<'a> {
    fragments: Vec<Fragment>,
    /// Where the leaves seen so far need the fragment to run. Literal rows are everywhere.
    site: Site,
    context: &'a Context<'a>,
}

impl Cutter<'_> {
    fn add(&mut self, plan: Plan, destination: Destination) -> FragmentId {
        let (id, site) = (FragmentId(self.fragments.len() as u32), Site::Coordinator);
        self.fragments.push(Fragment { id, plan, site, destination, facts: Vec::new() });
        id
    }

    fn require(&mut self, site: Site) {
        self.site = match (self.site, site) {
            (Site::Coordinator, other) | (other, Site::Coordinator) => other,
            (Site::AnyNode, other) | (other, Site::AnyNode) => other,
            (one, other) if one == other => one,
            _ => Site::AllNodes,
        };
    }

    fn detach(&mut self, plan: &mut Plan, id: FragmentId) -> Result<()> {
        match &plan.operator {
            &Operator::Scan(shardlift_plan::Scan {
                source: Source::Shared { id, site }, ..
            }) => {
                self.require(site);
                if let Some(body) = plan.inputs.pop() {
                    self.add(body, Destination::Shared(id));
                }
            }
            Operator::Scan(scan) if self.context.statistics.is_on_coordinator(&scan.source) => {}
            Operator::Scan(scan) if !self.context.coordinator_is_the_node => {
                self.require(match self.context.statistics.describe(&scan.source)?.0 {
                    Distribution::Replicated => Site::AnyNode,
                    _ => plan.notes.shard.map_or(Site::AllNodes, Site::Owner),
                });
            }
            Operator::Exchange(exchange) => {
                let order = match exchange {
                    Exchange::Gather { order } => order.clone(),
                    _ => {
                        self.require(Site::AllNodes);
                        Vec::new()
                    }
                };
                // A receiver's code is chosen for the rows that it will really get.
                plan.estimate.rows *= f64::from(1.0 - plan.notes.dropped);
                let destination = Destination::Exchange { exchange: exchange.clone(), to: id };
                let columns = plan.inputs[0].columns();
                let from = self.add(plan.inputs.remove(0), destination);
                plan.operator = Operator::Receive { from, columns, order };
            }
            _ => {}
        }
        plan.inputs.iter_mut().try_for_each(|input| self.detach(input, id))
    }
}
