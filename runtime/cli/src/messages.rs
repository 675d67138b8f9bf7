//! What goes to stderr: errors, notices and timings.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use shardlift::{Error, Metrics};
use unicode_width::UnicodeWidthStr;

use crate::printable::printable;
use crate::script::Statement;

/// How many characters of a long line are shown on each side of an error's place.
const CONTEXT_CHARS: usize = 60;

/// Unlike `eprint!`, writes once and does not panic if stderr is closed.
pub fn text(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

pub fn line(line: impl Display) {
    text(&format!("{line}\n"));
}

pub fn notice(notice: &str) {
    line(format_args!("NOTICE: {}", printable(notice)));
}

pub fn error(error: &Error, statement: Option<&Statement>) {
    let heading = format!("ERROR {}: {}", error.code(), printable(error.message()));
    let mut lines = vec![heading];
    if let Some(statement) = statement {
        let sql = &statement.sql;
        let position = error.position().map(|position| sql.floor_char_boundary(position));
        let number = statement.line_at(position.unwrap_or(0));
        if let Some(file) = &statement.file {
            lines[0].insert_str(0, &format!("{}:{number}: ", printable(file)));
        }
        lines.extend(position.into_iter().flat_map(|position| excerpt(sql, position, number)));
    }
    lines.extend(error.detail().map(|detail| format!("DETAIL: {}", printable(detail))));
    lines.extend(error.hint().map(|hint| format!("HINT: {}", printable(hint))));
    line(lines.join("\n"));
}

/// The source line around `position`, and a line with a caret under that place.
fn excerpt(sql: &str, position: usize, number: usize) -> [String; 2] {
    let (before, after) = sql.split_at(position);
    let before = before.rsplit('\n').next().unwrap_or_default();
    let after = after.split(['\r', '\n']).next().unwrap_or_default();
    let before = match before.char_indices().nth_back(CONTEXT_CHARS) {
        Some((cut, _)) => format!("...{}", &before[cut..]),
        None => before.to_owned(),
    };
    let after = match after.char_indices().nth(CONTEXT_CHARS) {
        Some((cut, _)) => format!("{}...", &after[..cut]),
        None => after.to_owned(),
    };
    // A tab's width depends on the terminal, so none is printed.
    let shown = |text: &str| printable(&text.replace('\t', "    ")).into_owned();
    let lead = format!("LINE {number}: {}", shown(&before));
    [format!("{lead}{}", shown(&after)), format!("{}^", " ".repeat(lead.width()))]
}

/// `metrics` is absent for a statement that failed or did not run.
pub fn timing(elapsed: Duration, metrics: Option<Metrics>) {
    let figures = metrics.map(|metrics| {
        format!(
            " (planning {:.3} ms, compiling {:.3} ms, peak memory {}, exchanged {})",
            milliseconds(metrics.planning_time),
            milliseconds(metrics.compile_time),
            size(metrics.peak_memory),
            size(metrics.bytes_exchanged),
        )
    });
    line(format_args!("Time: {:.3} ms{}", milliseconds(elapsed), figures.unwrap_or_default()));
}

/// The figures of [`timing`] and the load of the data nodes, for a program to read.
pub fn timing_as_json(elapsed: Duration, metrics: Option<Metrics>) {
    let figures = metrics.map(|metrics| {
        format!(
            r#","planning_ms":{:.3},"compile_ms":{:.3},"peak_memory_bytes":{},"exchanged_bytes":{}"#,
            milliseconds(metrics.planning_time),
            milliseconds(metrics.compile_time),
            metrics.peak_memory,
            metrics.bytes_exchanged,
        ) + &format!(
            r#","received_rows":{},"busiest_received_rows":{},"cpu_ms":{:.3},"busiest_cpu_ms":{:.3}"#,
            metrics.rows_received,
            metrics.busiest_rows_received,
            milliseconds(metrics.cpu_time),
            milliseconds(metrics.busiest_cpu_time),
        )
    });
    let figures = figures.unwrap_or_default();
    line(format_args!(r#"{{"time_ms":{:.3}{figures}}}"#, milliseconds(elapsed)));
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

fn size(bytes: u64) -> String {
    let units = [(1 << 30, "GB"), (1 << 20, "MB"), (1 << 10, "kB")];
    match units.into_iter().find(|(unit, _)| bytes >= *unit) {
        Some((unit, name)) => format!("{:.1} {name}", bytes as f64 / unit as f64),
        None => format!("{bytes} bytes"),
    }
}
