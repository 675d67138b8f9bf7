//! A line of `shardlift run --format json`. The peers' worker writes the same.

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::answer::{Answer, Column};

#[derive(Deserialize)]
struct Outcome {
    error: Option<Refusal>,
}

#[derive(Deserialize)]
struct Refusal {
    message: String,
}

/// Cells stay raw, because a decimal may have more digits than a float.
#[derive(Deserialize)]
struct Rows<'a> {
    columns: Vec<Column>,
    #[serde(borrow)]
    rows: Vec<Vec<Option<&'a RawValue>>>,
}

/// Fails if the line reports an error.
pub fn check(line: &str) -> Result<()> {
    match serde_json::from_str::<Outcome>(line)?.error {
        Some(refusal) => bail!(refusal.message),
        None => Ok(()),
    }
}

pub fn answer(line: &str) -> Result<Answer> {
    let Rows { columns, rows } = serde_json::from_str(line)?;
    let text = |raw: &RawValue| serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.to_string());
    let rows = rows.iter().map(|row| row.iter().map(|cell| cell.map(text)).collect()).collect();
    Ok(Answer { columns, rows })
}
