//! EXPLAIN as text, laid out as GaussDB does.

use std::time::Duration;

use shardlift_plan::ExplainMode;

use super::figures::{Amount, Measured, milliseconds};
use super::{Explanation, Line};

struct Column {
    heading: &'static str,
    is_number: bool,
    cell: Cell,
}

enum Cell {
    Planned(fn(usize, &Line) -> String),
    Measured(fn(&Measured) -> String),
}

const fn column(heading: &'static str, is_number: bool, cell: Cell) -> Column {
    Column { heading, is_number, cell }
}

const COLUMNS: &[Column] = {
    use Cell::{Measured, Planned};
    &[
        column("id", true, Planned(|id, _| id.to_string())),
        column("operation", false, Planned(|_, line| arrow(line))),
        column("A-time", false, Measured(|it| pair(it.time, time))),
        column("A-rows", true, Measured(|it| it.total_rows.to_string())),
        column("Rows per Node", false, Measured(|it| pair(it.rows, |rows| rows.to_string()))),
        column("E-rows", true, Planned(|_, line| format!("{:.0}", line.estimate.rows))),
        column("Peak Memory", false, Measured(peak_memory)),
        column("E-memory", false, Planned(|_, line| line.memory.map(size).unwrap_or_default())),
        column("Sent", true, Measured(sent)),
        column("Spilled", true, Measured(spilled)),
        column("Blocked", false, Measured(blocked)),
        column("E-width", true, Planned(|_, line| format!("{:.0}", line.estimate.width))),
        column("E-costs", true, Planned(|_, line| format!("{:.1}", line.estimate.cost / 1000.0))),
    ]
};

pub(super) fn print(explanation: &Explanation, mode: ExplainMode) -> Vec<String> {
    let mut text = match mode {
        ExplainMode::Pretty => pretty(explanation),
        ExplainMode::Normal => {
            explanation.lines.iter().flat_map(|it| normal(it, explanation)).collect()
        }
    };
    let summary = explanation.summary().into_iter().map(|(label, amount)| match amount {
        Amount::Bytes(bytes) => format!(" {label}: {}", size(bytes)),
        Amount::Time(amount) => format!(" {label}: {} ms", time(amount)),
    });
    add_section(&mut text, "Query Summary", summary.collect());
    text
}

fn pretty(Explanation { lines, analysis, .. }: &Explanation) -> Vec<String> {
    let is_shown = |it: &&Column| analysis.is_some() || matches!(it.cell, Cell::Planned(_));
    let columns: Vec<_> = COLUMNS.iter().filter(is_shown).collect();
    let mut rows = vec![columns.iter().map(|column| column.heading.to_owned()).collect()];
    let mut predicates = Vec::new();
    for (id, line) in (1..).zip(lines) {
        let cells = columns.iter().map(|column| match column.cell {
            Cell::Planned(cell) => cell(id, line),
            Cell::Measured(cell) => line.measured.as_ref().map(cell).unwrap_or_default(),
        });
        rows.push(cells.collect());
        if !line.details.is_empty() {
            predicates.push(format!("{id:3} --{}", line.title));
            predicates.extend(line.details.iter().map(|detail| format!("        {detail}")));
        }
    }
    let mut text = table(&columns, &rows);
    add_section(&mut text, "Predicate Information (identified by plan id)", predicates);
    text
}

/// An operator, and its details below it.
fn normal(line: &Line, explanation: &Explanation) -> Vec<String> {
    let shardlift_plan::Estimate { rows, width, cost } = line.estimate;
    let mut head =
        format!("{}  (cost={:.1} rows={rows:.0} width={width:.0})", arrow(line), cost / 1000.0);
    let mut details = line.details.clone();
    if let Some(it) = &line.measured {
        let rows = pair(it.rows, |rows| rows.to_string());
        head += &format!(
            " (actual time={} rows={} per node={rows})",
            pair(it.time, time),
            it.total_rows
        );
        let figures = [
            ("Peak Memory", peak_memory(it)),
            ("Sent", sent(it)),
            ("Spilled", spilled(it)),
            ("Blocked", blocked(it)),
        ];
        let figures = figures.into_iter().filter(|(_, figure)| !figure.is_empty());
        details.extend(figures.map(|(label, figure)| format!("{label}: {figure}")));
    } else if explanation.analysis.is_some() {
        head += " (not measured)";
    }
    let indent = "  ".repeat(line.depth);
    [head]
        .into_iter()
        .chain(details.iter().map(|detail| format!("{indent}     {detail}")))
        .collect()
}

fn arrow(line: &Line) -> String {
    format!("{}-> {}", "  ".repeat(line.depth), line.title)
}

fn pair<T>([least, most]: [T; 2], print: impl Fn(T) -> String) -> String {
    format!("[{}, {}]", print(least), print(most))
}

fn time(time: Duration) -> String {
    format!("{:.3}", milliseconds(time))
}

fn peak_memory(it: &Measured) -> String {
    if it.peak_memory[1] == 0 { String::new() } else { pair(it.peak_memory, |it| size(it as f64)) }
}

fn sent(it: &Measured) -> String {
    it.bytes_sent.map(|bytes| size(bytes as f64)).unwrap_or_default()
}

fn spilled(it: &Measured) -> String {
    if it.spilled == 0 { String::new() } else { size(it.spilled as f64) }
}

fn blocked(it: &Measured) -> String {
    if it.blocked[1].is_zero() { String::new() } else { pair(it.blocked, time) }
}

/// Rounded up, in the largest unit that leaves two digits.
fn size(bytes: f64) -> String {
    let mut amount = bytes / 1024.0;
    for unit in ["kB", "MB"] {
        if amount < 10240.0 && amount % 1024.0 != 0.0 || amount < 1024.0 {
            return format!("{}{unit}", amount.ceil());
        }
        amount /= 1024.0;
    }
    format!("{}GB", amount.ceil())
}

/// The first row holds the headings.
fn table(columns: &[&Column], rows: &[Vec<String>]) -> Vec<String> {
    let width = |at: usize| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..columns.len()).map(width).collect();
    let line = |cells: &Vec<String>| {
        let padded = cells.iter().zip(&widths).zip(columns).map(|((cell, width), column)| {
            let gap = " ".repeat(width - cell.chars().count());
            if column.is_number { format!(" {gap}{cell} ") } else { format!(" {cell}{gap} ") }
        });
        padded.collect::<Vec<_>>().join("|").trim_end().to_owned()
    };
    let mut lines: Vec<_> = rows.iter().map(line).collect();
    let rule: Vec<_> = widths.iter().map(|width| "-".repeat(width + 2)).collect();
    lines.insert(1, rule.join("+"));
    lines
}

fn add_section(lines: &mut Vec<String>, heading: &str, body: Vec<String>) {
    if !body.is_empty() {
        lines.extend([String::new(), format!(" {heading}"), "-".repeat(heading.len() + 2)]);
        lines.extend(body);
    }
}
