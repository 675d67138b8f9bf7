//! Plans for people: EXPLAIN, and the trees that `compile --emit` prints.

mod expr;
mod figures;
mod html;
mod json;
mod operator;
mod text;

use std::fmt::Write;

use shardlift_plan::{
    ColumnId, ColumnIds, Destination, Estimate, ExplainMode, Fragment, FragmentId, JoinFilterId,
    Operator, Plan, Scan, Site, Source,
};

use self::expr::Printer;

pub use self::figures::{Allowance, Analysis};

/// What EXPLAIN says about the result of [`optimize`](crate::optimize). Costs are microseconds.
pub struct Explanation {
    /// The operators from the top. Their ids count from 1.
    lines: Vec<Line>,
    /// Where each fragment runs, once the plan is cut.
    sites: Vec<&'static str>,
    allowance: Allowance,
    analysis: Option<Analysis>,
}

struct Line {
    depth: usize,
    title: String,
    estimate: Estimate,
    memory: Option<f64>,
    details: Vec<String>,
    is_exchange: bool,
    filters: Filters,
    fragment: Option<FragmentId>,
    /// The fragment whose rows it receives.
    source: Option<FragmentId>,
    measured: Option<figures::Measured>,
}

/// Estimates leave join filters out, so a reader must know which operators they thin.
#[derive(Default)]
struct Filters {
    used: Vec<JoinFilterId>,
    built: Vec<JoinFilterId>,
}

impl Filters {
    fn of(operator: &Operator) -> Self {
        let mut filters = Self::default();
        match operator {
            Operator::Scan(scan) => filters.used.extend(scan.join_filters.iter().map(|it| it.id)),
            Operator::Join(join) => filters.built.extend(join.keys.iter().flat_map(|it| it.filter)),
            _ => {}
        }
        filters
    }
}

impl Explanation {
    pub fn new(plan: &Plan, ids: &ColumnIds, allowance: Allowance) -> Self {
        let (printer, mut operators) = (Printer::by_name(plan, ids), Vec::new());
        list(plan, 0, false, &mut operators);
        let line = |(depth, plan): (usize, &Plan)| Line {
            depth,
            title: operator::title(&plan.operator),
            estimate: plan.estimate,
            memory: plan.estimated_bytes(),
            details: [printer.details(&plan.operator), operator::notes(plan)].concat(),
            is_exchange: matches!(plan.operator, Operator::Exchange(_)),
            filters: Filters::of(&plan.operator),
            fragment: None,
            source: None,
            measured: None,
        };
        Self {
            lines: operators.into_iter().map(line).collect(),
            sites: Vec::new(),
            allowance,
            analysis: None,
        }
    }

    /// Learns how the [watched](Self::watch) plan was cut.
    pub fn see_fragments(&mut self, fragments: &[Fragment]) {
        self.sites = fragments.iter().map(|fragment| site(fragment.site)).collect();
        let source = |operator: &Operator| match operator {
            Operator::Receive { from, .. } => Some(*from),
            Operator::Scan(Scan { source: Source::Shared { id, .. }, .. }) => {
                let shared = Destination::Shared(*id);
                fragments.iter().find(|it| it.destination == shared).map(|it| it.id)
            }
            _ => None,
        };
        for fragment in fragments {
            fragment.plan.walk(&mut |plan| {
                if let Some(line) = plan.notes.line.and_then(|id| self.line(id)) {
                    (line.fragment, line.source) = (Some(fragment.id), source(&plan.operator));
                }
            });
        }
    }

    fn line(&mut self, id: u32) -> Option<&mut Line> {
        self.lines.get_mut((id as usize).checked_sub(1)?)
    }

    /// Has each operator that is shown count its rows, under its id.
    pub fn watch(plan: &mut Plan) {
        let mut last = 0;
        crate::tree::walk_mut(plan, &mut |plan| {
            if !matches!(plan.operator, Operator::Project(_)) {
                last += 1;
                plan.notes.line = Some(last);
            }
        });
    }

    /// One string for each line.
    pub fn text(&self, mode: ExplainMode) -> Vec<String> {
        text::print(self, mode)
    }

    /// Recurses through the plan.
    pub fn json(&self) -> String {
        json::print(self)
    }

    /// A page about `statement`. It needs the fragments.
    pub fn html(&self, statement: &str) -> String {
        html::print(self, statement)
    }
}

/// A plan as an indented tree, with every column's id.
pub fn print_plan(plan: &Plan, ids: &ColumnIds) -> String {
    let printer = Printer::by_id(ids);
    let (mut operators, mut text) = (Vec::new(), String::new());
    list(plan, 0, true, &mut operators);
    for (depth, plan) in operators {
        let (indent, title) = ("  ".repeat(depth), operator::title(&plan.operator));
        _ = writeln!(text, "{indent}-> {title}  (rows={:.0})", plan.estimate.rows);
        for detail in printer.outputs(&plan.operator).iter().chain(&printer.details(&plan.operator))
        {
            _ = writeln!(text, "{indent}     {detail}");
        }
    }
    text
}

/// Each fragment's site, destination and plan.
pub fn print_fragments(fragments: &[Fragment], ids: &ColumnIds) -> String {
    let printed = fragments.iter().map(|fragment| {
        let site = site(fragment.site);
        let destination = match &fragment.destination {
            Destination::Client => "to the client".to_owned(),
            Destination::Table(_) => "into the table".to_owned(),
            Destination::Shared(id) => {
                format!("MULTICAST to the scans of {}", ids.name(ColumnId(id.0)))
            }
            Destination::Exchange { exchange, to } => {
                let details = Printer::by_id(ids).details(&Operator::Exchange(exchange.clone()));
                let details: String = details.iter().map(|detail| format!(" ({detail})")).collect();
                format!("{} to fragment {}{details}", operator::stream(exchange), to.0)
            }
        };
        format!(
            "Fragment {} on {site}, {destination}\n{}",
            fragment.id.0,
            print_plan(&fragment.plan, ids)
        )
    });
    printed.collect::<Vec<_>>().join("\n")
}

fn site(site: Site) -> &'static str {
    match site {
        Site::Coordinator => "the coordinator",
        Site::AllNodes => "all nodes",
        Site::AnyNode => "any one node",
        Site::Owner(_) => "the node of one shard",
    }
}

/// Lists operators from the top, each with its depth.
fn list<'a>(plan: &'a Plan, depth: usize, projections: bool, listed: &mut Vec<(usize, &'a Plan)>) {
    let shown = projections || !matches!(plan.operator, Operator::Project(_));
    listed.extend(shown.then_some((depth, plan)));
    plan.inputs
        .iter()
        .for_each(|input| list(input, depth + usize::from(shown), projections, listed));
}
