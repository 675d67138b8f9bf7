//! The stage between two kernels that turns a batch of words into pairs of probe row and table
//! row. It stops when its output is full and goes on from there, so a join may explode.

use super::dense::Ranks;
use super::hashed::AHEAD;
use super::partition::Head;
use super::{Form, JoinTable};
use crate::memory::Address;
use crate::row::{fetch_texts, read};
use crate::simd::{CACHED_BYTES, Simd, fetch, prefetch};

/// Which pairs a probe row gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LookupMode {
    /// One for each row with its word.
    Matches,
    /// As `Matches`, but none if those rows are marked already. For joins without a condition.
    Unmarked,
    /// As `Matches`, or one with the missing row if there are none.
    MatchesOrMissing,
    /// As `Matches`, and then one with the missing row, which tells the kernel that the
    /// candidates have ended.
    MatchesThenMissing,
}

/// The output of a look-up. Both slices are as long as a batch may be.
pub struct Pairs<'a> {
    pub probe_rows: &'a mut [u16],
    pub table_rows: &'a mut [Address],
}

/// One driver's look-ups in one table.
pub struct Lookup {
    mode: LookupMode,
    /// For each probe row its [`Head`], or in a table of ranges its two words.
    heads: Vec<u64>,
    /// The probe row to go on with, and how many of its pairs are out already.
    row: usize,
    done: usize,
}

impl Lookup {
    pub fn new(mode: LookupMode) -> Self {
        Self { mode, heads: Vec::new(), row: 0, done: 0 }
    }

    /// Starts on a batch. A word whose byte in `valid` is zero finds nothing.
    pub fn start(&mut self, table: &JoinTable, words: &[u64], valid: Option<&[u8]>) {
        (self.row, self.done) = (0, 0);
        self.heads.resize(words.len(), 0);
        let heads = &mut self.heads[..];
        if let Form::Ranged(_) = table.form {
            return heads.copy_from_slice(words);
        }
        Simd::detect().run(
            #[inline(always)]
            || find_heads(table, words, heads),
        );
        for (head, &valid) in heads.iter_mut().zip(valid.unwrap_or(&[])) {
            *head *= u64::from(valid);
        }
        if table.most_matches > 1 && is_large(table) {
            let spare = heads.as_ptr() as Address;
            let is_read = |head| head != Head::NONE && table.spec.stride > 0;
            let address =
                |&head| std::hint::select_unpredictable(is_read(head), Head(head).address(), spare);
            // SAFETY: a head leads to a list or to a row.
            unsafe { fetch(heads.iter().map(address)) };
        }
    }

    /// Gives up the rest of the candidates of a probe row that the last batch ended in.
    pub fn skip_candidates(&mut self) {
        if self.done > 0 {
            self.done = usize::MAX;
        }
    }

    /// Writes the next pairs and says how many: zero when the batch has no more.
    pub fn next(&mut self, table: &JoinTable, mut pairs: Pairs) -> usize {
        let simple = matches!(self.mode, LookupMode::Matches | LookupMode::MatchesOrMissing);
        let count = if simple && table.most_matches == 1 {
            self.at_most_one(table, &mut pairs)
        } else {
            self.any_number(table, &mut pairs)
        };
        if table.spec.stride > 0 && is_large(table) {
            let rows = &pairs.table_rows[..count];
            // SAFETY: these are the table's rows, or the missing one, whose texts are empty.
            unsafe {
                fetch(rows.iter().copied());
                fetch_texts(&table.spec.hashed_keys, rows, 1);
            }
        }
        count
    }

    fn at_most_one(&mut self, table: &JoinTable, pairs: &mut Pairs) -> usize {
        let (keep_all, mut count) = (self.mode == LookupMode::MatchesOrMissing, 0);
        let missing = table.missing.as_ptr() as Address;
        while count == 0 && self.row < self.heads.len() {
            let end = self.heads.len().min(self.row + pairs.table_rows.len());
            for (row, &head) in (self.row..).zip(&self.heads[self.row..end]) {
                let found = head != Head::NONE;
                pairs.probe_rows[count] = row as u16;
                pairs.table_rows[count] =
                    std::hint::select_unpredictable(found, head as Address, missing);
                count += usize::from(found | keep_all);
            }
            self.row = end;
        }
        count
    }

    fn any_number(&mut self, table: &JoinTable, pairs: &mut Pairs) -> usize {
        let (capacity, mut count) = (pairs.table_rows.len(), 0);
        let mark =
            table.spec.mark.filter(|_| self.mode == LookupMode::Unmarked && table.words_are_keys);
        while let Some(&head) = self.heads.get(self.row * table.spec.probe_words()) {
            let one = [head as Address];
            let rows = match &table.form {
                Form::Ranged(ranged) => ranged.candidates([head, self.heads[2 * self.row + 1]]),
                _ => {
                    // SAFETY: the head is this table's.
                    unsafe { Head(head).list() }.unwrap_or(&one[..usize::from(head != Head::NONE)])
                }
            };
            // Whoever marked the first row goes on to mark the others.
            // SAFETY: the rows have a mark there, which kernels set with a plain store of one byte.
            let is_marked =
                |row: Address, mark| unsafe { ((row + mark) as *const u8).read_volatile() } != 0;
            if self.done == 0
                && rows.first().zip(mark).is_some_and(|(&row, mark)| is_marked(row, mark))
            {
                self.row += 1;
                continue;
            }
            for &row in rows.get(self.done..).unwrap_or(&[]) {
                if count == capacity {
                    return count;
                }
                (pairs.probe_rows[count], pairs.table_rows[count]) = (self.row as u16, row);
                count += 1;
                self.done += 1;
            }
            if self.mode == LookupMode::MatchesThenMissing
                || self.mode == LookupMode::MatchesOrMissing && rows.is_empty()
            {
                if count == capacity {
                    return count;
                }
                pairs.probe_rows[count] = self.row as u16;
                pairs.table_rows[count] = table.missing.as_ptr() as Address;
                count += 1;
            }
            (self.row, self.done) = (self.row + 1, 0);
        }
        count
    }
}

fn is_large(table: &JoinTable) -> bool {
    table.len() * (8 + table.spec.stride) > CACHED_BYTES
}

#[inline(always)]
fn find_heads(table: &JoinTable, words: &[u64], heads: &mut [u64]) {
    match &table.form {
        Form::Repeated(dense, all) => find_by_rank(&**dense, all, words, heads),
        Form::Sparse(sparse, all) => find_by_rank(&**sparse, all, words, heads),
        Form::Hashed(directory) => {
            let ahead = if directory.is_cached() { &[] } else { words };
            ahead.iter().take(AHEAD).for_each(|&word| prefetch(directory.home(word) as Address));
            for (i, (head, &word)) in heads.iter_mut().zip(words).enumerate() {
                if let Some(&later) = ahead.get(i + AHEAD) {
                    prefetch(directory.home(later) as Address);
                }
                // SAFETY: `find` gives a slot of the finished directory.
                *head = unsafe { read::<[u64; 2]>(directory.find(word) as Address) }[1];
            }
        }
        _ => unreachable!("other tables have no heads"),
    }
}

#[inline(always)]
fn find_by_rank(ranks: &impl Ranks, all: &[u64], words: &[u64], heads: &mut [u64]) {
    for (head, &word) in heads.iter_mut().zip(words) {
        let (present, rank) = ranks.find(word);
        // An absent key reads a head that is sure to be cached.
        let found = all[std::hint::select_unpredictable(present, rank, 0)];
        *head = std::hint::select_unpredictable(present, found, Head::NONE);
    }
}
