//! Plans as text: EXPLAIN's table, and the trees that `compile --emit` prints.

mod expr;
mod operator;

use std::fmt::Write;

use shardlift_plan::{ColumnId, ColumnIds, Destination, Estimate, Fragment, Operator, Plan, Site};

use self::expr::Printer;

const HEADINGS: [&str; 6] = ["id", "operation", "E-rows", "E-memory", "E-width", "E-costs"];
/// A hash table's or a sort's bytes per row, beside the columns.
const ROW_OVERHEAD: f64 = 16.0;
/// An exchange's buffers, roughly.
const EXCHANGE_MEMORY: f64 = (2 << 20) as f64;

/// The lines of EXPLAIN for the result of [`optimize`](crate::optimize). Costs are microseconds.
pub fn explain(plan: &Plan, ids: &ColumnIds) -> Vec<String> {
    let printer = Printer::by_name(plan, ids);
    let mut operators = Vec::new();
    list(plan, 0, false, &mut operators);

    let rows = operators.iter().enumerate().map(|(index, &(depth, plan))| {
        let Estimate { rows, width, cost } = plan.estimate;
        [
            (index + 1).to_string(),
            format!("{:1$}-> {2}", "", 2 * depth, operator::title(&plan.operator)),
            format!("{rows:.0}"),
            memory(plan).map(size).unwrap_or_default(),
            format!("{width:.0}"),
            format!("{:.1}", cost / 1000.0),
        ]
    });
    let mut lines = table(rows.collect());

    let mut predicates = Vec::new();
    for (index, (_, plan)) in operators.iter().enumerate() {
        let details = printer.details(&plan.operator);
        if !details.is_empty() {
            predicates.push(format!("{:3} --{}", index + 1, operator::title(&plan.operator)));
            predicates.extend(details.iter().map(|detail| format!("        {detail}")));
        }
    }
    add_section(&mut lines, "Predicate Information (identified by plan id)", predicates);
    let total = operators.iter().filter_map(|(_, plan)| memory(plan)).sum();
    add_section(&mut lines, "Query Summary", vec![format!(" Estimated memory: {}", size(total))]);
    lines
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
        let site = match fragment.site {
            Site::Coordinator => "the coordinator",
            Site::AllNodes => "all nodes",
            Site::AnyNode => "any one node",
            Site::Owner(_) => "the node of one shard",
        };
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

/// Lists operators from the top, each with its depth.
fn list<'a>(plan: &'a Plan, depth: usize, projections: bool, listed: &mut Vec<(usize, &'a Plan)>) {
    let shown = projections || !matches!(plan.operator, Operator::Project(_));
    listed.extend(shown.then_some((depth, plan)));
    plan.inputs
        .iter()
        .for_each(|input| list(input, depth + usize::from(shown), projections, listed));
}

/// The bytes that an operator holds, over all nodes.
fn memory(plan: &Plan) -> Option<f64> {
    let held = match &plan.operator {
        Operator::Join(_) => plan.inputs[1].estimate,
        Operator::Aggregate(_) | Operator::Sort(_) | Operator::Window(_) => plan.estimate,
        Operator::Exchange(shardlift_plan::Exchange::Gather { .. }) => return None,
        Operator::Exchange(_) => return Some(EXCHANGE_MEMORY),
        _ => return None,
    };
    Some(held.rows * (held.width + ROW_OVERHEAD))
}

fn size(bytes: f64) -> String {
    let mut amount = bytes / 1024.0;
    for unit in ["kB", "MB"] {
        if amount < 1024.0 {
            return format!("{}{unit}", amount.ceil().max(1.0));
        }
        amount /= 1024.0;
    }
    format!("{}GB", amount.ceil())
}

fn table(rows: Vec<[String; 6]>) -> Vec<String> {
    let widths: [usize; 6] = std::array::from_fn(|column| {
        let cells = rows.iter().map(|row| row[column].chars().count());
        cells.fold(HEADINGS[column].len(), usize::max)
    });
    let line = |cells: &[String; 6]| {
        let padded =
            cells.iter().zip(widths).zip(HEADINGS).map(|((cell, width), heading)| match heading {
                "operation" | "E-memory" => format!(" {cell:<width$} "),
                _ => format!(" {cell:>width$} "),
            });
        padded.collect::<Vec<_>>().join("|").trim_end().to_owned()
    };
    let rule = widths.map(|width| "-".repeat(width + 2)).join("+");
    [line(&HEADINGS.map(String::from)), rule].into_iter().chain(rows.iter().map(line)).collect()
}

fn add_section(lines: &mut Vec<String>, heading: &str, body: Vec<String>) {
    if !body.is_empty() {
        lines.extend([String::new(), format!(" {heading}"), "-".repeat(heading.len() + 2)]);
        lines.extend(body);
    }
}
