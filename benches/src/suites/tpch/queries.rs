//! Fills in the query templates.

use tpchgen::q_and_a::{answers_sf1, queries as templates};

use crate::answer::Published;
use crate::workload::Query;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Parameters {
    /// Those for which answers are published.
    Validation,
    /// Others from the ranges that the specification allows.
    Other,
}

/// Each query's validation parameters and its other ones.
const PARAMETERS: [[&str; 2]; 22] = [
    ["90", "71"],
    ["15|BRASS|EUROPE", "38|STEEL|ASIA"],
    ["BUILDING|1995-03-15", "MACHINERY|1995-03-22"],
    ["1993-07-01", "1996-02-01"],
    ["ASIA|1994-01-01", "AMERICA|1996-01-01"],
    ["1994-01-01|0.06|24", "1996-01-01|0.03|25"],
    ["FRANCE|GERMANY", "JAPAN|CANADA"],
    ["BRAZIL|AMERICA|ECONOMY ANODIZED STEEL", "INDIA|ASIA|PROMO BRUSHED COPPER"],
    ["green", "orchid"],
    ["1993-10-01", "1994-06-01"],
    ["GERMANY", "PERU"],
    ["MAIL|SHIP|1994-01-01", "RAIL|TRUCK|1996-01-01"],
    ["special|requests", "pending|deposits"],
    ["1995-09-01", "1994-03-01"],
    ["1996-01-01", "1994-07-01"],
    [
        "Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9",
        "Brand#21|LARGE PLATED|7|42|28|11|50|33|2|17",
    ],
    ["Brand#23|MED BOX", "Brand#41|LG JAR"],
    ["300", "313"],
    ["Brand#12|Brand#23|Brand#34|1|10|20", "Brand#31|Brand#54|Brand#13|6|17|24"],
    ["forest|1994-01-01|CANADA", "ivory|1996-01-01|KENYA"],
    ["SAUDI ARABIA", "VIETNAM"],
    ["13|31|23|29|30|18|17", "11|34|20|26|15|22|32"],
];

/// The specification gives these beside the templates, as query number and rows.
const LIMITS: [(i32, u32); 5] = [(2, 100), (3, 10), (10, 20), (18, 100), (21, 100)];

/// The queries `q01` to `q22`.
pub fn queries(parameters: Parameters, scale: f64) -> Vec<Query> {
    let has_answers = parameters == Parameters::Validation && scale == 1.0;
    let queries = (1..).zip(PARAMETERS).map(|(number, values)| Query {
        name: format!("q{number:02}"),
        sql: sql(number, values[parameters as usize], scale),
        published: has_answers.then(|| published(number)),
        check: None,
    });
    queries.collect()
}

fn sql(number: i32, values: &str, scale: f64) -> String {
    let template = templates::query(number).expect("there are 22 queries");
    // PostgreSQL takes no precision after an interval's unit.
    let mut sql = as_one_statement(template).replace("day (3)", "day");
    let mut values: Vec<_> = values.split('|').map(str::to_owned).collect();
    if number == 11 {
        values.push(format!("{:.10}", 0.0001 / scale));
    }
    // From the last, so that `:1` is not found in `:10`.
    for (index, value) in values.iter().enumerate().rev() {
        sql = sql.replace(&format!(":{}", index + 1), value);
    }
    match LIMITS.iter().find(|(limited, _)| *limited == number) {
        Some((_, rows)) => format!("{sql}\nlimit {rows}"),
        None => sql,
    }
}

/// Turns a template that creates, reads and drops a view into one with a WITH clause.
fn as_one_statement(template: &str) -> String {
    let template = template.replace(":s", "");
    let mut statements = template.split(';').map(str::trim);
    let first = statements.next().unwrap_or_default();
    match first.strip_prefix("create view").and_then(|view| view.split_once(" as\n")) {
        Some((name, body)) => {
            format!("with{name} as (\n{body})\n{}", statements.next().unwrap_or(""))
        }
        None => first.to_owned(),
    }
}

fn published(number: i32) -> Published {
    Published {
        table: answers_sf1::answer(number).expect("there are 22 answers"),
        // Numbers are rounded to cents, but Q17's 348406.054 is printed as 348406.02.
        tolerance: if number == 17 { 0.04 } else { 0.0051 },
        // tpchgen's copy has lost the last digits of Q11's part keys.
        truncated_column: (number == 11).then_some(0),
    }
}
