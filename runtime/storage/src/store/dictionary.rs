//! A column's append-only dictionary, and the rules for when a segment uses it.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use shardlift_builtins::column::Dictionary;

use crate::piece::PieceId;

/// This many entries are worth having even if none repeats: their codes take one byte.
const ALWAYS_WORTHWHILE: usize = 256;

/// A dictionary stays in memory and is copied for the first reader after it has grown.
const MAX_BYTES: usize = 16 << 20;

/// A segment of this many rows speaks for its column.
const DECISIVE_ROWS: usize = 32 << 10;

/// Several times the number of runs in which a dictionary is stored.
const REMEMBERED_RUNS: usize = 64;

#[derive(Default)]
pub struct GrowingDictionary {
    entries: Vec<Arc<str>>,
    codes: FxHashMap<Arc<str>, u16>,
    bytes: usize,
    /// The entries as they were when a reader last asked.
    frozen: Option<Arc<Dictionary>>,
    /// The stored runs of entries that it was last found to agree with.
    learned: Vec<PieceId>,
    coded_rows: usize,
    plain_rows: usize,
    /// Whether all further segments are plain.
    closed: bool,
}

impl GrowingDictionary {
    /// How many entries there may be after a segment of `rows`, or `None` if it is not to try.
    pub fn allowance(&self, rows: usize) -> Option<usize> {
        let rows = self.coded_rows + rows;
        // A few rows added to a column of plain text stay plain, like the rest.
        let promising = !self.closed && rows > self.plain_rows;
        promising.then(|| (rows / 2).clamp(ALWAYS_WORTHWHILE, Dictionary::MAX_ENTRIES))
    }

    /// The codes of a segment's different texts, and their width in bytes. Adds nothing and gives
    /// `None` if the segment had better be plain.
    pub fn admit(&mut self, texts: &[&str], rows: usize) -> Option<(Vec<u16>, u8)> {
        let known: Vec<_> = texts.iter().map(|&text| self.codes.get(text).copied()).collect();
        let new = texts.iter().zip(&known).filter(|(_, code)| code.is_none());
        let (entries, bytes) = new.fold((self.entries.len(), self.bytes), |sum, (text, _)| {
            (sum.0 + 1, sum.1 + text.len())
        });
        if entries > self.allowance(rows)? || bytes > MAX_BYTES {
            return None;
        }
        (self.bytes, self.coded_rows) = (bytes, self.coded_rows + rows);
        let codes =
            texts.iter().zip(known).map(|(text, code)| code.unwrap_or_else(|| self.add(text)));
        Some((codes.collect(), if entries <= 1 << 8 { 1 } else { 2 }))
    }

    /// Notes that a segment of `rows` is plain.
    pub fn pass_over(&mut self, rows: usize) {
        self.plain_rows += rows;
        if rows >= DECISIVE_ROWS {
            self.closed = true;
            self.codes = FxHashMap::default();
        }
    }

    /// Notes that an earlier process coded `rows` by this dictionary.
    pub fn resume(&mut self, rows: usize) {
        self.coded_rows += rows;
    }

    pub fn entries(&self) -> &[Arc<str>] {
        &self.entries
    }

    pub fn has_learned(&self, run: PieceId) -> bool {
        self.learned.contains(&run)
    }

    /// Takes in a stored run of entries from code `first` on, of which it may have some already.
    /// Gives `false` if it has others at those codes.
    pub fn learn(&mut self, run: PieceId, first: usize, entries: &[String]) -> bool {
        let known = self.entries.get(first..);
        if known.is_none_or(|known| known.iter().zip(entries).any(|(own, new)| **own != **new)) {
            return false;
        }
        for entry in entries.iter().skip(self.entries.len() - first) {
            self.bytes += entry.len();
            self.add(entry);
        }
        self.learned.truncate(REMEMBERED_RUNS - 1);
        self.learned.insert(0, run);
        true
    }

    /// The entries so far, if there are any.
    pub fn freeze(&mut self) -> Option<Arc<Dictionary>> {
        if self.frozen.as_ref().map_or(0, |frozen| frozen.len()) < self.entries.len() {
            let entries = self.entries.iter().map(|entry| &**entry);
            self.frozen = Some(Arc::new(Dictionary::new(entries)));
        }
        self.frozen.clone()
    }

    fn add(&mut self, text: &str) -> u16 {
        let (entry, code) = (Arc::<str>::from(text), self.entries.len() as u16);
        self.entries.push(entry.clone());
        self.codes.insert(entry, code);
        code
    }
}
