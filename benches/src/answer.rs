//! A query's result as text, and whether two results are the same answer.

use std::cmp::Ordering;

use serde::Deserialize;

/// Sums of floats depend on the order of their terms.
const FLOAT_TOLERANCE: f64 = 1e-9;

/// `None` is a NULL.
pub type Row = Vec<Option<String>>;

pub struct Answer {
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
}

#[derive(Deserialize)]
pub struct Column {
    pub name: String,
    /// As shardlift or DuckDB spells it, in lower case.
    #[serde(rename = "type")]
    pub ty: String,
}

/// How a column's cells compare, from the most strict.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Text,
    /// Engines differ in a decimal's scale.
    Decimal,
    Float,
}

impl Column {
    fn kind(&self) -> Kind {
        match self.ty.split(['(', ' ']).next() {
            Some("numeric" | "decimal") => Kind::Decimal,
            Some("double" | "real" | "float") => Kind::Float,
            _ => Kind::Text,
        }
    }
}

impl Answer {
    /// How this differs from the `expected` answer to `sql`, if it does.
    ///
    /// The rows must be the same, and those of the sort keys that the result shows must come in the
    /// same order. Tied rows may come in any.
    pub fn difference(&self, expected: &Self, sql: &str) -> Option<String> {
        if let Some(problem) = self.shape_difference(expected.columns.len(), expected.rows.len()) {
            return Some(problem);
        }
        let kinds = self.columns.iter().zip(&expected.columns).map(|(a, b)| a.kind().max(b.kind()));
        let mut columns: Vec<_> = kinds.enumerate().collect();
        let keys: Vec<_> = sort_keys(sql, &expected.columns).map(|key| columns[key]).collect();
        let [mut ours, mut theirs] = [self, expected].map(|answer| Vec::from_iter(&answer.rows));
        first_difference(&ours, &theirs, &keys).or_else(|| {
            // Floats go last, because nearly equal ones may sort either way.
            columns.sort_by_key(|(_, kind)| *kind);
            for rows in [&mut ours, &mut theirs] {
                rows.sort_by(|a, b| compare_rows(a, b, &columns));
            }
            first_difference(&ours, &theirs, &columns)
        })
    }

    fn shape_difference(&self, columns: usize, rows: usize) -> Option<String> {
        let counts = [("columns", self.columns.len(), columns), ("rows", self.rows.len(), rows)];
        let (what, got, expected) =
            counts.into_iter().find(|(_, got, expected)| got != expected)?;
        Some(format!("got {got} {what}, expected {expected}"))
    }
}

impl Kind {
    fn compare(self, a: Option<&str>, b: Option<&str>) -> Ordering {
        match self {
            Self::Text => a.cmp(&b),
            Self::Decimal => a.map(without_trailing_zeros).cmp(&b.map(without_trailing_zeros)),
            Self::Float => match [a, b].map(|cell| cell?.parse::<f64>().ok()) {
                [Some(a), Some(b)] => a.total_cmp(&b),
                [a, b] => a.is_some().cmp(&b.is_some()),
            },
        }
    }

    fn is_same(self, a: Option<&str>, b: Option<&str>) -> bool {
        let is_close = || {
            let [a, b] = [a?.parse::<f64>().ok()?, b?.parse().ok()?];
            Some(a == b || (a - b).abs() <= FLOAT_TOLERANCE * a.abs().min(b.abs()))
        };
        self.compare(a, b).is_eq() || self == Self::Float && is_close() == Some(true)
    }
}

fn without_trailing_zeros(number: &str) -> &str {
    if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number }
}

fn compare_rows(a: &Row, b: &Row, columns: &[(usize, Kind)]) -> Ordering {
    (columns.iter().map(|&(index, kind)| kind.compare(a[index].as_deref(), b[index].as_deref())))
        .find(|order| order.is_ne())
        .unwrap_or(Ordering::Equal)
}

fn first_difference(ours: &[&Row], theirs: &[&Row], columns: &[(usize, Kind)]) -> Option<String> {
    let (got, expected) = ours.iter().zip(theirs).find(|(a, b)| {
        columns.iter().any(|&(index, kind)| !kind.is_same(a[index].as_deref(), b[index].as_deref()))
    })?;
    Some(format!("got the row ({}), expected ({})", shown(got), shown(expected)))
}

fn shown(row: &Row) -> String {
    Vec::from_iter(row.iter().map(|cell| cell.as_deref().unwrap_or("NULL"))).join(", ")
}

/// The leading keys of a query's final ORDER BY, for as long as they name or number its columns.
fn sort_keys(sql: &str, columns: &[Column]) -> impl Iterator<Item = usize> {
    const AFTER_A_KEY: [&str; 6] = ["asc", "desc", "nulls", "limit", "offset", "fetch"];
    let words = Vec::from_iter(sql.split_whitespace()).join(" ").to_lowercase();
    let is_outermost = |rest: &&str| rest.matches(')').count() <= rest.matches('(').count();
    let clause = words.rsplit_once("order by ").map(|(_, rest)| rest).filter(is_outermost);
    let keys = clause.unwrap_or_default().split(',').map_while(|item| {
        let mut words = item.split_whitespace();
        let key = words.next()?;
        if words.next().is_some_and(|word| !AFTER_A_KEY.contains(&word)) {
            return None;
        }
        (0..columns.len()).find(|&index| {
            columns[index].name.eq_ignore_ascii_case(key) || key.parse() == Ok(index + 1)
        })
    });
    Vec::from_iter(keys).into_iter()
}

/// An answer as a benchmark's authors print it: in order, padded, and with rounded numbers.
#[derive(Clone, Copy)]
pub struct Published {
    /// A heading and a line for each row, with `|` between cells.
    pub table: &'static str,
    /// How far a number with a fraction may be from the printed one.
    pub tolerance: f64,
    /// A column of which only the first characters were printed.
    pub truncated_column: Option<usize>,
}

impl Published {
    /// How `answer` differs from this, if it does.
    pub fn difference(&self, answer: &Answer) -> Option<String> {
        let lines = self.table.lines().filter(|line| !line.trim().is_empty());
        let lines =
            Vec::from_iter(lines.map(|line| Vec::from_iter(line.split('|').map(str::trim))));
        let (heading, rows) = lines.split_first().expect("a published answer has a heading");
        answer.shape_difference(heading.len(), rows.len()).or_else(|| {
            let (got, expected) = answer.rows.iter().zip(rows).find(|(got, expected)| {
                got.iter().zip(*expected).enumerate().any(|(column, (got, expected))| {
                    !got.as_ref().is_some_and(|got| self.allows(column, got.trim(), expected))
                })
            })?;
            Some(format!("got the row ({}), published is ({})", shown(got), expected.join(", ")))
        })
    }

    fn allows(&self, column: usize, got: &str, printed: &str) -> bool {
        match (got.parse::<f64>(), printed.parse::<f64>()) {
            _ if self.truncated_column == Some(column) => got.starts_with(printed),
            (Ok(a), Ok(b)) if printed.contains('.') => (a - b).abs() <= self.tolerance,
            _ => got == printed,
        }
    }
}
