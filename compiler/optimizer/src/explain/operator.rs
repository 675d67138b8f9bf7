//! An operator's name and its details, in the words of PostgreSQL and GaussDB.

use shardlift_plan::{
    Aggregate, AggregateCall, Column, Exchange, Join, JoinKind, Limit, Operator, Plan, Scan,
    SortKey, Source,
};

use super::expr::Printer;
use crate::tree::is_passed;

pub(super) fn title(operator: &Operator) -> String {
    match operator {
        Operator::Scan(Scan { source: Source::Table(_), name, .. }) => {
            format!("Seq Scan on {name}")
        }
        Operator::Scan(Scan { source: Source::Shared { .. }, name, .. }) => {
            format!("CTE Scan on {name}")
        }
        Operator::Cte(cte) => format!("CTE {}", cte.name),
        Operator::Scan(scan) => format!("Foreign Scan on {}", scan.name),
        Operator::Values { .. } => "Values Scan".into(),
        Operator::Filter(_) => "Filter".into(),
        Operator::Project(_) => "Project".into(),
        Operator::Join(join) => join_title(join),
        Operator::Aggregate(aggregate) if aggregate.keys.is_empty() => "Aggregate".into(),
        Operator::Aggregate(_) => "HashAggregate".into(),
        Operator::Window(_) => "WindowAgg".into(),
        Operator::Sort(_) => "Sort".into(),
        Operator::Limit(_) => "Limit".into(),
        Operator::UnionAll { .. } => "Append".into(),
        Operator::Repeat(_) => "ProjectSet".into(),
        Operator::Recursion { .. } => "Recursive Union".into(),
        Operator::WorkingTable { .. } => "WorkTable Scan".into(),
        Operator::Exchange(exchange) => format!("Streaming (type: {})", stream(exchange)),
        Operator::Receive { from, .. } => format!("Receive from fragment {}", from.0),
    }
}

/// Why an operator runs as it does.
pub(super) fn notes(plan: &Plan) -> Vec<String> {
    let is_shared = matches!(plan.operator, Operator::Scan(_)) && !plan.inputs.is_empty();
    let notes = [
        (is_shared, "Multicast: computed once, below, for all its scans"),
        (plan.notes.shard.is_some(), "Shard Pruning: the filter fixes the distribution key"),
        (
            plan.notes.is_skewed,
            "Skew Agg Optimized by Statistic: two phases, for a most common value",
        ),
    ];
    notes.into_iter().filter(|(holds, _)| *holds).map(|(_, note)| note.to_owned()).collect()
}

pub(super) fn stream(exchange: &Exchange) -> &'static str {
    match exchange {
        Exchange::Gather { .. } => "GATHER",
        Exchange::Redistribute(_) => "REDISTRIBUTE",
        Exchange::Broadcast => "BROADCAST",
        Exchange::Skewed(skewed) if skewed.are_copied => "PART REDISTRIBUTE PART BROADCAST",
        Exchange::Skewed(_) => "PART REDISTRIBUTE PART LOCAL",
    }
}

fn join_title(join: &Join) -> String {
    let method = if join.keys.is_empty() { "Nested Loop" } else { "Hash" };
    let kind = match join.kind {
        JoinKind::Inner if join.keys.is_empty() => return method.into(),
        JoinKind::Inner => "",
        JoinKind::Left => " Left",
        JoinKind::Right => " Right",
        JoinKind::Full => " Full",
        JoinKind::Semi => " Semi",
        JoinKind::Anti => " Anti",
        JoinKind::RightSemi => " Right Semi",
        JoinKind::RightAnti => " Right Anti",
        JoinKind::Single => " Single",
        JoinKind::Mark(_) => " Mark",
        JoinKind::Any(_) => " Any",
    };
    format!("{method}{kind} Join")
}

fn commas(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

/// The lines that have something after their label.
fn labelled<const N: usize>(lines: [(&str, String); N]) -> Vec<String> {
    let filled = lines.into_iter().filter(|(_, text)| !text.is_empty());
    filled.map(|(label, text)| format!("{label}: {text}")).collect()
}

impl Printer<'_> {
    /// An operator's filters, keys and limits.
    pub fn details(&self, operator: &Operator) -> Vec<String> {
        let number = |number: Option<u64>| commas(number.map(|number| number.to_string()));
        match operator {
            Operator::Scan(scan) => {
                let filters = scan.join_filters.iter();
                let filters = filters.map(|f| format!("F{} on {}", f.id.0, self.column(f.column)));
                labelled([
                    ("Filter", self.list(&scan.filter, " AND ")),
                    ("Runtime Filter", commas(filters)),
                ])
            }
            Operator::Filter(terms) => labelled([("Filter", self.list(terms, " AND "))]),
            Operator::Join(join) => self.join(join),
            Operator::Aggregate(aggregate) => self.grouping(aggregate),
            Operator::Window(window) => labelled([
                ("Partition Key", self.columns(&window.partition)),
                ("Sort Key", self.order(&window.order)),
            ]),
            Operator::Sort(sort) => {
                labelled([("Sort Key", self.order(&sort.keys)), ("Top", number(sort.limit))])
            }
            &Operator::Limit(Limit { offset, count }) => labelled([
                ("Offset", number(Some(offset).filter(|&n| n > 0))),
                ("Count", number(count)),
            ]),
            Operator::Exchange(Exchange::Gather { order }) | Operator::Receive { order, .. } => {
                labelled([("Merge Sort Key", self.order(order))])
            }
            Operator::Exchange(Exchange::Redistribute(keys)) => {
                labelled([("Distribute Key", commas(keys.iter().map(|&key| self.column(key))))])
            }
            Operator::Exchange(Exchange::Skewed(skewed)) => labelled([
                ("Distribute Key", self.column(skewed.key)),
                (
                    "Skew Join Optimized by Statistic",
                    format!("most common values {}", self.list(&skewed.hot, ", ")),
                ),
            ]),
            _ => Vec::new(),
        }
    }

    /// The columns that an operator defines.
    pub fn outputs(&self, operator: &Operator) -> Vec<String> {
        let defined =
            |column: &Column, value: String| format!("{} := {value}", self.column(column.id));
        let computed = |output: &(Column, _)| match is_passed(output) {
            true => self.column(output.0.id),
            false => defined(&output.0, self.expr(&output.1)),
        };
        let text = match operator {
            Operator::Scan(scan) => commas(scan.columns.iter().map(|(c, _)| self.column(c.id))),
            Operator::Project(outputs) => commas(outputs.iter().map(computed)),
            Operator::Aggregate(Aggregate { keys, calls, .. }) => {
                let calls = calls.iter().map(|(column, call)| defined(column, self.call(call)));
                commas(keys.iter().map(computed).chain(calls))
            }
            Operator::Window(window) => commas(window.calls.iter().map(|(c, _)| self.column(c.id))),
            Operator::Join(join) => self.columns(join.kind.mark().as_slice()),
            Operator::Repeat(repeat) => {
                let element = |(element, array): &(Column, Column)| {
                    defined(element, format!("unnest({})", self.column(array.id)))
                };
                let index =
                    defined(&repeat.index, format!("0 up to {}", self.column(repeat.count.id)));
                commas(repeat.elements.iter().map(element).chain([index]))
            }
            Operator::Values { columns, .. }
            | Operator::UnionAll { columns, .. }
            | Operator::Recursion { columns, .. }
            | Operator::WorkingTable { columns }
            | Operator::Receive { columns, .. } => self.columns(columns),
            _ => String::new(),
        };
        labelled([("Output", text)])
    }

    fn columns(&self, columns: &[Column]) -> String {
        commas(columns.iter().map(|column| self.column(column.id)))
    }

    fn order(&self, order: &[SortKey]) -> String {
        commas(order.iter().map(|key| {
            let direction = match (key.descending, key.nulls_first) {
                (false, false) => "",
                (false, true) => " NULLS FIRST",
                (true, true) => " DESC",
                (true, false) => " DESC NULLS LAST",
            };
            self.column(key.column.id) + direction
        }))
    }

    fn join(&self, join: &Join) -> Vec<String> {
        let keys = join.keys.iter().map(|key| {
            let operator = if key.null_safe { "IS NOT DISTINCT FROM" } else { "=" };
            format!("({} {operator} {})", self.expr(&key.left), self.expr(&key.right))
        });
        let filters = join.keys.iter().filter_map(|key| {
            key.filter.map(|id| format!("F{} from {}", id.0, self.expr(&key.right)))
        });
        labelled([
            ("Hash Cond", keys.collect::<Vec<_>>().join(" AND ")),
            ("Join Filter", self.list(&join.condition, " AND ")),
            ("Builds Runtime Filter", commas(filters)),
        ])
    }

    fn grouping(&self, aggregate: &Aggregate) -> Vec<String> {
        let keys =
            |count: usize| self.list(aggregate.keys[..count].iter().map(|(_, key)| key), ", ");
        labelled([
            ("Group By Key", keys(aggregate.keys.len())),
            ("Hashed Key", keys(aggregate.leading_keys.unwrap_or(0))),
        ])
    }

    fn call(&self, call: &AggregateCall) -> String {
        let name = format!("{:?}", call.function).to_lowercase();
        let distinct = if call.distinct { "DISTINCT " } else { "" };
        let args = if call.args.is_empty() { "*".to_owned() } else { self.list(&call.args, ", ") };
        let filter = call.filter.iter().map(|test| format!(" FILTER (WHERE {})", self.expr(test)));
        format!("{name}({distinct}{args}){}", filter.collect::<String>())
    }
}
