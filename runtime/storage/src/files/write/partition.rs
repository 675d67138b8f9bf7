//! Sorts rows into Hive's folders, which are named `column=value`.

use std::fmt::Write;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_select::take::take_record_batch;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rustc_hash::FxHashMap;
use shardlift_builtins::arrow::value_at;
use shardlift_builtins::text_form;
use shardlift_plan::{Error, Result, Value};

use super::Column;
use crate::files::invalid_option;
use crate::files::list::NULL_PARTITION;
use crate::files::options::check_listed;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

pub struct Partitioning {
    /// With their positions.
    keys: Vec<(usize, Column)>,
    others: Vec<usize>,
}

impl Partitioning {
    pub fn new(names: &[String], columns: &[Column]) -> Result<Self> {
        check_listed(names, columns.iter().map(|(name, _)| &**name))?;
        let position =
            |name: &String| columns.iter().position(|(own, _)| own.eq_ignore_ascii_case(name));
        let keys: Vec<_> =
            names.iter().filter_map(position).map(|at| (at, columns[at].clone())).collect();
        let others: Vec<_> =
            (0..columns.len()).filter(|at| keys.iter().all(|key| key.0 != *at)).collect();
        if others.is_empty() || others.len() + names.len() != columns.len() {
            return Err(invalid_option(
                "the files must have a column that is not a partition key, and no key may come twice",
            ));
        }
        Ok(Self { keys, others })
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// Those of `columns` that go into the files.
    pub fn stored(&self, columns: Vec<Column>) -> Vec<Column> {
        self.others.iter().map(|&at| columns[at].clone()).collect()
    }

    /// Each folder, and its rows without the keys.
    pub fn split(&self, batches: &[RecordBatch]) -> Result<Vec<(String, Vec<RecordBatch>)>> {
        if self.is_empty() {
            return Ok(vec![(String::new(), batches.to_vec())]);
        }
        let mut parts = FxHashMap::<Vec<Value>, Vec<RecordBatch>>::default();
        for batch in batches {
            let mut rows = FxHashMap::<Vec<Value>, Vec<u32>>::default();
            for row in 0..batch.num_rows() {
                let key =
                    self.keys.iter().map(|(at, (_, ty))| value_at(batch.column(*at), row, *ty));
                rows.entry(key.collect()).or_default().push(row as u32);
            }
            let stored = batch.project(&self.others).map_err(Error::internal)?;
            for (key, rows) in rows {
                let taken = take_record_batch(&stored, &UInt32Array::from(rows));
                parts.entry(key).or_default().push(taken.map_err(Error::internal)?);
            }
        }
        Ok(parts.into_iter().map(|(key, batches)| (self.folder(&key), batches)).collect())
    }

    fn folder(&self, key: &[Value]) -> String {
        let mut folder = String::new();
        for ((_, (name, ty)), value) in self.keys.iter().zip(key) {
            let text = match text_form::to_string(value, *ty) {
                _ if value.is_null() => NULL_PARTITION.to_owned(),
                text if text == NULL_PARTITION => text.replace('_', "%5F"),
                text => utf8_percent_encode(&text, ESCAPED).to_string(),
            };
            _ = write!(folder, "{}={text}/", utf8_percent_encode(name, ESCAPED));
        }
        folder
    }
}
