//! EXPLAIN as one page, which loads nothing. Its script draws the facts that it holds as JSON, and
//! puts users' text only into text nodes.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use shardlift_plan::{ExplainMode, Trace};

use super::figures::{Amount, Analysis, milliseconds};
use super::{Explanation, Line};

pub(super) fn print(explanation: &Explanation, statement: &str) -> String {
    format!(
        include_str!("page/page.html"),
        style = include_str!("page/page.css"),
        text = as_text(&explanation.text(ExplainMode::Pretty).join("\n")),
        facts = as_script(&facts(explanation, statement)),
        script = concat!(
            include_str!("page/common.js"),
            include_str!("page/graph.js"),
            include_str!("page/timeline.js"),
            include_str!("page/main.js"),
        ),
    )
}

fn as_text(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        match c {
            ' '..='~' | '\n' if !matches!(c, '<' | '&') => escaped.push(c),
            _ => _ = write!(escaped, "&#{};", u32::from(c)),
        }
    }
    escaped
}

/// Only a `<` can end a script element early. What is not printable ASCII is escaped too, so that
/// it passes through any terminal or encoding unchanged.
fn as_script(facts: &Value) -> String {
    let mut escaped = String::new();
    for unit in facts.to_string().encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') if byte != b'<' => escaped.push(byte.into()),
            _ => _ = write!(escaped, "\\u{unit:04x}"),
        }
    }
    escaped
}

fn facts(explanation: &Explanation, statement: &str) -> Value {
    let summary = explanation.summary().into_iter().map(|(label, amount)| match amount {
        Amount::Bytes(bytes) => json!({"label": label, "bytes": bytes}),
        Amount::Time(time) => json!({"label": label, "ms": milliseconds(time)}),
    });
    let analysis = explanation.analysis.as_ref();
    let actuals = analysis.iter().flat_map(|analysis| &analysis.actuals).map(|actual| {
        json!({
            "operator": actual.line,
            "node": actual.node,
            "rows": actual.rows,
            "ms": milliseconds(actual.time),
            "blocked": milliseconds(actual.blocked),
            "memory": actual.peak_memory,
            "spilled": actual.spilled,
        })
    });
    json!({
        "statement": statement,
        "nodes": explanation.allowance.nodes,
        "isAnalyzed": analysis.is_some(),
        "summary": Value::from_iter(summary),
        "sites": explanation.sites,
        "operators": Value::from_iter(explanation.lines.iter().map(operator)),
        "actuals": Value::from_iter(actuals),
        "traces": analysis.map(traces).unwrap_or_default(),
    })
}

fn operator(line: &Line) -> Value {
    json!({
        "depth": line.depth,
        "title": line.title,
        "details": line.details,
        "fragment": line.fragment,
        "source": line.source,
        "isExchange": line.is_exchange,
        "usesFilters": line.filters.used,
        "buildsFilters": line.filters.built,
        "estimate": line.estimate,
        "estimatedMemory": line.memory,
        "sent": line.measured.and_then(|measured| measured.bytes_sent),
    })
}

/// Starts count from the deployment. A node whose clock is so far off that its pipelines would
/// lie outside the query has them moved just inside.
fn traces(analysis: &Analysis) -> Vec<Value> {
    let since = |earlier: SystemTime, later: SystemTime| match later.duration_since(earlier) {
        Ok(time) => milliseconds(time),
        Err(ahead) => -milliseconds(ahead.duration()),
    };
    let start = |trace: &Trace| since(analysis.deployed, trace.start);
    let mut extents = BTreeMap::new();
    for trace in &analysis.traces {
        let end = start(trace) + milliseconds(trace.phases.iter().sum::<Duration>());
        let (first, last) = extents.entry(trace.node).or_insert((f64::MAX, f64::MIN));
        (*first, *last) = (start(trace).min(*first), end.max(*last));
    }
    let shift = |(first, last): (f64, f64)| {
        (milliseconds(analysis.execution_time) - last).min(0.0).max(-first)
    };
    let trace = |trace: &Trace| {
        json!({
            "fragment": trace.fragment,
            "pipeline": trace.pipeline,
            "node": trace.node,
            "operators": trace.lines,
            "start": start(trace) + shift(extents[&trace.node]),
            "phases": trace.phases.map(milliseconds),
            "blocked": milliseconds(trace.blocked),
            "memory": trace.peak_memory,
            "code": trace.code,
        })
    };
    analysis.traces.iter().map(trace).collect()
}
