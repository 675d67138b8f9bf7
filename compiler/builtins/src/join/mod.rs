//! Join tables. Each row has a 64-bit *word*: its key where that fits, else a hash of its key.
//! A table finds rows by word, and takes its form from the words that it was given.

mod dense;
mod hashed;
mod lookup;
mod partition;
mod ranged;
mod sparse;

#[cfg(test)]
mod tests;

use std::sync::Arc;

use partition::Head;
use shardlift_plan::Result;

pub use dense::Dense;
pub use lookup::{Lookup, LookupMode, Pairs};

use crate::collector::{Collected, Collector};
use crate::hash;
use crate::key_set::{Bitmap, Coarse, KeySet, Members, key_bounds};
use crate::memory::{Address, Arena, Array, Memory};
use crate::row::{Comparable, Field, write};
use crate::workers::Workers;

/// What a table must be able to do.
#[derive(Clone, Debug, Default)]
pub struct JoinSpec {
    pub stride: usize,
    /// The fields that hold the key, if the word is only its hash.
    pub hashed_keys: Vec<Field>,
    /// Whether one row for each word is enough.
    pub existence_only: bool,
    /// Where a byte in each row says that it has had a match.
    pub mark: Option<usize>,
    /// The keys that scans want as filters: a field, or `None` for the word.
    pub filters: Vec<Option<Field>>,
    /// For a join on inequalities, where each row has its end.
    pub range_end: Option<usize>,
    /// About how many rows will be looked up or filtered.
    pub probes: u64,
}

impl JoinSpec {
    /// How many words a probe row has.
    pub fn probe_words(&self) -> usize {
        1 + usize::from(self.range_end.is_some())
    }
}

pub struct JoinTable {
    pub spec: JoinSpec,
    pub form: Form,
    /// The most rows that one word finds.
    pub most_matches: usize,
    pub filters: Vec<KeySet>,
    /// A row of zeros that stands for no match.
    pub missing: Array<u8>,
    /// Whether rows with the same word are known to have the same key.
    words_are_keys: bool,
    len: usize,
    /// Absent if the rows were copied into the form.
    rows: Option<Arc<Collected>>,
    _lists: Vec<Arena>,
}

pub enum Form {
    /// Only the bitmap is needed.
    Present(Arc<Bitmap>),
    /// Every key has one row, and they lie in key order. Kernels look these up themselves.
    Unique(Arc<Dense>, Arc<Array<u8>>),
    /// A [`partition::Head`] for each key, in key order.
    Repeated(Arc<Dense>, Arc<Array<u64>>),
    /// Likewise.
    Sparse(Arc<sparse::Sparse>, Arc<Array<u64>>),
    Hashed(Arc<hashed::Directory>),
    Ranged(ranged::Ranged),
}

impl JoinTable {
    pub async fn build(
        spec: JoinSpec,
        rows: Arc<Collected>,
        memory: &Memory,
        workers: &dyn Workers,
    ) -> Result<Self> {
        let workers = workers.for_rows(rows.len());
        let bounds = match spec.hashed_keys.is_empty() && spec.range_end.is_none() {
            true if rows.is_empty() => Some(shardlift_plan::Bounds::point(0)),
            true if rows.len() < u32::MAX as usize => key_bounds(&rows, workers).await?,
            _ => None,
        };
        let members = match bounds {
            Some(bounds) if Bitmap::suits(bounds, rows.len(), spec.probes) => {
                Some(Members::Exactly(Bitmap::build(&rows, bounds, memory, workers).await?))
            }
            Some(bounds) => Coarse::build(&rows, bounds, spec.probes, memory, workers)
                .await?
                .map(Members::Nearly),
            None => None,
        };
        let mut filters = Vec::new();
        for key in &spec.filters {
            filters.push(match (key, &members) {
                (None, Some(members)) => KeySet { bounds, members: members.clone() },
                (None, None) => KeySet::build(&rows, spec.probes, memory, workers).await?,
                (Some(field), _) => {
                    let keys = field_as_words(&rows, field, memory, workers).await?;
                    KeySet::build(&keys, spec.probes, memory, workers).await?
                }
            });
        }
        let (form, groups) = match (members, spec.range_end) {
            (Some(Members::Exactly(bitmap)), _) if spec.existence_only => {
                (Form::Present(bitmap), Vec::new())
            }
            (Some(Members::Exactly(bitmap)), _) => {
                dense::build(bitmap, &rows, memory, workers).await?
            }
            (Some(Members::Nearly(coarse)), _) => {
                sparse::build(&coarse, &spec, &rows, memory, workers).await?
            }
            (_, Some(end)) => (
                Form::Ranged(ranged::Ranged::build(&rows, end, memory, workers).await?),
                Vec::new(),
            ),
            (_, None) => hashed::build(&spec, &rows, memory, workers).await?,
        };
        let longest = groups.iter().map(|group| group.longest).max();
        Ok(Self {
            most_matches: spec.range_end.map_or(longest.unwrap_or(1), |_| rows.len().max(2)),
            words_are_keys: groups.iter().all(|group| group.words_are_keys),
            missing: Array::zeroed(memory, spec.stride)?,
            len: rows.len(),
            rows: (!matches!(form, Form::Present(_) | Form::Unique(..))).then_some(rows),
            _lists: groups.into_iter().map(|group| group.lists).collect(),
            spec,
            form,
            filters,
        })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The row whose key is this text, or the missing one. `None` unless the key is one text, and
    /// no two rows have the same word.
    pub fn row_of_text(&self, text: &str) -> Option<Address> {
        let (Form::Hashed(directory), [key], 1) =
            (&self.form, &self.spec.hashed_keys[..], self.most_matches)
        else {
            return None;
        };
        // SAFETY: the directory is finished, and each head in it is a row that has the key.
        unsafe {
            let [_, head] = *directory.find(hash::of_text(text.as_bytes()));
            let is_found = head != Head::NONE && key.get(head as Address) == Comparable::Text(text);
            Some(if is_found { head as Address } else { self.missing.as_ptr() as Address })
        }
    }

    /// Whether it holds on to the rows that it was built from.
    pub fn keeps_rows(&self) -> bool {
        self.rows.is_some()
    }

    /// The rows, as runs of a first address and a count.
    pub fn runs(&self) -> Vec<(Address, usize)> {
        const RUN: usize = 16_384;
        match (&self.form, &self.rows) {
            (Form::Unique(_, rows), _) => {
                let address = |row| rows.as_ptr() as Address + row * self.spec.stride;
                (0..self.len)
                    .step_by(RUN)
                    .map(|row| (address(row), RUN.min(self.len - row)))
                    .collect()
            }
            (_, Some(rows)) => rows.chunks().iter().map(|chunk| (chunk.rows, chunk.len)).collect(),
            (_, None) => Vec::new(),
        }
    }
}

/// The values of an integer field that are not NULL.
async fn field_as_words(
    rows: &Arc<Collected>,
    field: &Field,
    memory: &Memory,
    workers: &dyn Workers,
) -> Result<Arc<Collected>> {
    let (rows, field, memory) = (rows.clone(), field.clone(), memory.clone());
    let collectors = workers.map(rows.chunks().len(), move |chunk| {
        let mut keys = Collector::new(&memory, 0);
        let (words, _) = keys.reserve(rows.chunks()[chunk].len)?;
        let mut count = 0;
        // SAFETY: the rows have this field, and a word is reserved for each.
        unsafe {
            for (_, row) in rows.entries(chunk) {
                write(words + 8 * count, field.int(row) as i64);
                count += usize::from(!field.is_null(row));
            }
            keys.commit(count);
        }
        Ok(keys)
    });
    Ok(Arc::new(Collected::new(collectors.await?, 0)))
}
