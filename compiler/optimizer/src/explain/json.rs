//! EXPLAIN as JSON, nested as PostgreSQL's is. Sizes are bytes, and times milliseconds.

use std::iter::Peekable;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::figures::{Amount, milliseconds};
use super::{Explanation, Line};

#[derive(Serialize)]
struct Node<'a> {
    #[serde(rename = "Id")]
    id: usize,
    #[serde(rename = "Node Type")]
    title: &'a str,
    #[serde(flatten)]
    facts: Map<String, Value>,
    #[serde(rename = "Plans", skip_serializing_if = "Vec::is_empty")]
    inputs: Vec<Node<'a>>,
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(rename = "Plan")]
    plan: Option<Node<'a>>,
    #[serde(rename = "Query Summary")]
    summary: Map<String, Value>,
}

pub(super) fn print(explanation: &Explanation) -> String {
    let summary = explanation.summary().into_iter().map(|(label, amount)| match amount {
        Amount::Bytes(bytes) => (label.to_owned(), json!(bytes.ceil() as u64)),
        Amount::Time(time) => (label.to_owned(), json!(milliseconds(time))),
    });
    let plan = node(&mut (1..).zip(&explanation.lines).peekable(), 0);
    let document = [Document { plan, summary: summary.collect() }];
    serde_json::to_string_pretty(&document).expect("all keys are strings")
}

/// Takes the next operator, with those below it, if it is at `depth`.
fn node<'a>(
    lines: &mut Peekable<impl Iterator<Item = (usize, &'a Line)>>,
    depth: usize,
) -> Option<Node<'a>> {
    let (id, line) = lines.next_if(|(_, line)| line.depth == depth)?;
    let inputs = std::iter::from_fn(|| node(lines, depth + 1)).collect();
    Some(Node { id, title: &line.title, facts: facts(line), inputs })
}

fn facts(line: &Line) -> Map<String, Value> {
    let mut facts = vec![
        ("Plan Rows", json!(line.estimate.rows.round() as u64)),
        ("Plan Width", json!(line.estimate.width.round() as u64)),
        ("Total Cost", json!((line.estimate.cost / 100.0).round() / 10.0)),
    ];
    facts.extend(line.memory.map(|bytes| ("Plan Memory", json!(bytes.ceil() as u64))));
    let details = line.details.iter().filter_map(|detail| detail.split_once(": "));
    facts.extend(details.map(|(label, text)| (label, json!(text))));
    if let Some(it) = &line.measured {
        facts.extend([
            ("Actual Nodes", json!(it.nodes)),
            ("Actual Rows", json!(it.total_rows)),
            ("Actual Rows per Node", json!(it.rows)),
            ("Actual Time", json!(it.time.map(milliseconds))),
            ("Blocked Time", json!(it.blocked.map(milliseconds))),
            ("Peak Memory", json!(it.peak_memory)),
            ("Bytes Spilled", json!(it.spilled)),
        ]);
        facts.extend(it.bytes_sent.map(|bytes| ("Bytes Sent", json!(bytes))));
    }
    facts.into_iter().map(|(label, value)| (label.to_owned(), value)).collect()
}
