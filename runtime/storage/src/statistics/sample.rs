//! A uniform sample of rows. Each row draws a pseudo-random ticket, and the lowest tickets are
//! kept, so samples of any sizes merge into a uniform one.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardlift_builtins::placement::mix;
use shardlift_plan::Value;

const SAMPLE_ROWS: usize = 1024;
const MAX_TEXT_BYTES: usize = 256;

/// Rows by ascending ticket, shared between versions until one changes them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Sample(Arc<Vec<(u64, Arc<[Value]>)>>);

impl Sample {
    /// Samples `rows` further rows, leaving out those that could not join this sample.
    pub fn draw(&self, seed: u64, rows: usize, row_at: impl Fn(usize) -> Arc<[Value]>) -> Self {
        let limit = self.limit();
        let tickets = (0..rows).map(|row| (mix(seed.wrapping_add(row as u64)), row));
        let mut drawn: Vec<_> = tickets.filter(|&(ticket, _)| ticket <= limit).collect();
        if drawn.len() > SAMPLE_ROWS {
            drawn.select_nth_unstable(SAMPLE_ROWS);
            drawn.truncate(SAMPLE_ROWS);
        }
        drawn.sort_unstable();
        Self(Arc::new(drawn.into_iter().map(|(ticket, row)| (ticket, row_at(row))).collect()))
    }

    pub fn merge(&mut self, other: Self) {
        if other.0.first().is_some_and(|&(ticket, _)| ticket <= self.limit()) {
            let rows = Arc::make_mut(&mut self.0);
            rows.extend_from_slice(&other.0);
            rows.sort_by_key(|&(ticket, _)| ticket);
            rows.truncate(SAMPLE_ROWS);
        }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn column(&self, position: usize) -> Vec<Value> {
        self.0.iter().map(|(_, row)| row[position].clone()).collect()
    }

    /// The highest ticket that has a chance.
    fn limit(&self) -> u64 {
        self.0.get(SAMPLE_ROWS - 1).map_or(u64::MAX, |&(ticket, _)| ticket)
    }
}

/// A text as a sample holds it: a long one is cut, between two characters.
pub(crate) fn sampled_text(text: &[u8]) -> Value {
    let start = text[..text.len().min(MAX_TEXT_BYTES)].utf8_chunks().next();
    Value::Text(start.map_or("", |start| start.valid()).into())
}
