//! Groups found by hashing.
//!
//! A driver's directory stays small enough for its cache: when it is full it is emptied, and a
//! group that comes back gets a second row. A directory that finds hardly anything is not searched
//! at all. Each partition of the rows is merged by one worker at the end. If a sketch shows that
//! groups keep coming back, the directory grows instead.

use shardlift_plan::{Result, Settings};

use super::directory::{Directory, FETCHED};
use super::rows::Rows;
use super::{GroupSpec, Groups};
use crate::call::TextArena;
use crate::hash;
use crate::memory::{Address, Memory};
use crate::row::{Field, read};
use crate::simd::{CACHED_BYTES, prefetch};

const FIRST_SLOTS: usize = 1 << 10;
const CACHED_SLOTS: usize = 1 << 15;
/// How many keys ahead of a search its memory is fetched.
const AHEAD: usize = 16;

/// One driver's groups.
pub struct HashedGroups {
    directory: Directory,
    rows: Rows,
    /// Since the directory was last emptied: the keys handled, and the rows made before.
    keys_seen: usize,
    earlier_rows: usize,
    is_bypassed: bool,
    runs: Runs,
    /// The word and the row of a short text that may be in most keys, as the empty one often is.
    common: (u64, Address),
}

/// A batch's runs of equal words.
#[derive(Default)]
struct Runs {
    words: Vec<u64>,
    groups: Vec<Address>,
    /// For each key, the number of its run.
    numbers: Vec<u16>,
    /// How many batches to leave alone, because the last had few repeats.
    pause: usize,
}

impl Runs {
    /// Says whether the runs are long enough to be worth handling in place of the keys.
    fn find(&mut self, words: &[u64]) -> bool {
        self.pause = self.pause.saturating_sub(1);
        let Some(&(mut previous)) = words.first().filter(|_| self.pause == 0) else { return false };
        self.words.resize(words.len(), 0);
        self.numbers.resize(words.len(), 0);
        let mut last = 0;
        for (number, &word) in self.numbers.iter_mut().zip(words) {
            last += usize::from(word != previous);
            (self.words[last], *number, previous) = (word, last as u16, word);
        }
        self.groups.resize(last + 1, 0);
        self.pause = if 4 * last < 3 * words.len() { 0 } else { 32 };
        self.pause == 0
    }
}

impl HashedGroups {
    /// `partitions` is a power of two, and the same for all drivers.
    pub fn new(partitions: usize, memory: &Memory) -> Result<Self> {
        Ok(Self {
            directory: Directory::new(FIRST_SLOTS, memory)?,
            rows: Rows::new(partitions, memory),
            keys_seen: 0,
            earlier_rows: 0,
            is_bypassed: false,
            runs: Runs::default(),
            common: (hash::NO_TEXT, 0),
        })
    }

    pub fn partitions(&self) -> usize {
        self.rows.partitions.len()
    }

    /// At least as many as there are groups.
    pub fn rows(&self) -> usize {
        self.rows.len
    }

    /// Finds or makes the group of each key, copying new keys' passing text into `texts`.
    ///
    /// # Safety
    /// `keys` must be aligned, and hold one key of `spec` for each item of `groups`.
    pub unsafe fn find(
        &mut self,
        spec: &GroupSpec,
        keys: Address,
        groups: &mut [Address],
        texts: &mut TextArena,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            if spec.key_bytes != 8 {
                return self.find_all::<false>(spec, keys, groups, texts);
            } else if !self.runs.find(std::slice::from_raw_parts(keys as *const u64, groups.len()))
            {
                return self.find_all::<true>(spec, keys, groups, texts);
            }
            let mut runs = std::mem::take(&mut self.runs);
            self.find_all::<true>(spec, runs.words.as_ptr() as Address, &mut runs.groups, texts)?;
            groups
                .iter_mut()
                .zip(&runs.numbers)
                .for_each(|(group, &run)| *group = runs.groups[usize::from(run)]);
            self.runs = runs;
        }
        Ok(())
    }

    /// With `EXACT`, a key is just its word.
    unsafe fn find_all<const EXACT: bool>(
        &mut self,
        spec: &GroupSpec,
        keys: Address,
        groups: &mut [Address],
        texts: &mut TextArena,
    ) -> Result<()> {
        // A sparser directory has shorter searches, which matters most while it is cached.
        let sparseness = |slots| if slots <= CACHED_SLOTS { 3 } else { 2 };
        while sparseness(self.directory.slots()) * (self.listed() + groups.len())
            > self.directory.slots()
        {
            self.make_room(spec)?;
        }
        self.keys_seen += groups.len();
        let has_texts = !EXACT && spec.has_text_keys();
        let row_bytes = spec.stride() + if has_texts { 64 } else { 0 };
        let is_large = self.directory.slots() * 8 + self.listed() * row_bytes > CACHED_BYTES / 2;
        let (directory, rows, len) = (&mut self.directory, &mut self.rows, groups.len());
        let key = |i: usize| keys + i * if EXACT { 8 } else { spec.key_bytes };
        // SAFETY: the caller's promise.
        unsafe {
            let hash = |i: usize| hash::mix(read(key(i)));
            if self.is_bypassed {
                for (i, group) in groups.iter_mut().enumerate() {
                    *group = rows.add::<EXACT>(hash(i), key(i), spec, texts)?;
                }
                return Ok(());
            }
            if has_texts {
                return self.find_texts(spec, keys, groups, texts, is_large);
            }
            for (i, group) in groups.iter_mut().enumerate() {
                if is_large && i + 2 * AHEAD < len {
                    directory.prefetch_slot(hash(i + 2 * AHEAD));
                    directory.prefetch_row(hash(i + AHEAD), spec.stride());
                }
                let place = directory.search::<EXACT>(hash(i), key(i), spec);
                *group = place.row_or(|| rows.add::<EXACT>(hash(i), key(i), spec, texts))?;
            }
        }
        Ok(())
    }

    /// Searches for keys that have text. Those whose words tell them from all others go first.
    unsafe fn find_texts(
        &mut self,
        spec: &GroupSpec,
        keys: Address,
        groups: &mut [Address],
        texts: &mut TextArena,
        is_large: bool,
    ) -> Result<()> {
        let key = |i: u16| keys + usize::from(i) * spec.key_bytes;
        let [mut whole, mut hashed] = [[0; Settings::MAX_BATCH_ROWS]; 2];
        let (mut wholes, mut others, (common, common_row)) = (0, 0, self.common);
        // SAFETY: the caller passes a key of `spec` for each group.
        unsafe {
            for (i, group) in (0..).zip(&mut *groups) {
                let word = read(key(i));
                let is_whole = spec.is_one_text & hash::is_whole_text(word);
                (whole[wholes], hashed[others], *group) = (i, i, common_row);
                wholes += usize::from(is_whole & (word != common));
                others += usize::from(!is_whole);
            }
            let (whole, hashed) = (&whole[..wholes], &hashed[..others]);
            self.find_listed::<true>(spec, keys, whole, groups, texts, is_large)?;
            if 2 * wholes > groups.len() - others {
                self.common = (read(key(whole[0])), groups[usize::from(whole[0])]);
            }
            let reads_text = |field: &Field| {
                hashed.iter().any(|&i| field.text_len(key(i)) >= spec.shortest_read())
            };
            if !is_large || !spec.text_keys().any(reads_text) {
                return self.find_listed::<false>(spec, keys, hashed, groups, texts, is_large);
            }
            hashed.chunks(FETCHED).try_for_each(|some| {
                self.directory.fetch_matches(some.iter().map(|&i| key(i)), spec);
                self.find_listed::<false>(spec, keys, some, groups, texts, false)
            })
        }
    }

    /// Searches for the keys at the `listed` places. With `WHOLE`, their words decide.
    unsafe fn find_listed<const WHOLE: bool>(
        &mut self,
        spec: &GroupSpec,
        keys: Address,
        listed: &[u16],
        groups: &mut [Address],
        texts: &mut TextArena,
        prefetches: bool,
    ) -> Result<()> {
        let (directory, rows) = (&mut self.directory, &mut self.rows);
        let key = |i: u16| keys + usize::from(i) * spec.key_bytes;
        // SAFETY: the caller passes a key of `spec` for each group.
        unsafe {
            let hash = |i: u16| hash::mix(read(key(i)));
            for (done, &i) in listed.iter().enumerate() {
                if prefetches && done + 2 * AHEAD < listed.len() {
                    directory.prefetch_slot(hash(listed[done + 2 * AHEAD]));
                    directory.prefetch_row(hash(listed[done + AHEAD]), spec.stride());
                }
                let place = directory.search::<WHOLE>(hash(i), key(i), spec);
                groups[usize::from(i)] =
                    place.row_or(|| rows.add::<false>(hash(i), key(i), spec, texts))?;
            }
        }
        Ok(())
    }

    /// The rows in the directory, or those that would be if it were not bypassed.
    fn listed(&self) -> usize {
        self.rows.len - self.earlier_rows
    }

    fn make_room(&mut self, spec: &GroupSpec) -> Result<()> {
        let (slots, different) = (self.directory.slots(), self.rows.different());
        let come_back = self.rows.len as f64 > 1.6 * different;
        if self.is_bypassed || slots >= CACHED_SLOTS && !come_back {
            if !self.is_bypassed {
                self.directory.clear();
            }
            self.is_bypassed = !come_back && 8 * self.listed() > 7 * self.keys_seen;
            (self.keys_seen, self.earlier_rows) = (0, self.rows.len);
        }
        if slots >= CACHED_SLOTS && !come_back {
            return Ok(());
        }
        let wanted = if slots < CACHED_SLOTS { 4 * slots } else { 3 * different as usize };
        let limit = if slots < CACHED_SLOTS { CACHED_SLOTS } else { usize::MAX };
        let slots = wanted.next_power_of_two().clamp(2 * slots, limit);
        let mut larger = Directory::new(slots, self.rows.arena.memory())?;
        let mut ahead = self.directory.rows().skip(AHEAD);
        for row in self.directory.rows() {
            ahead.next().into_iter().for_each(prefetch);
            // SAFETY: the rows are those of `spec`. Comparing fields is right for any key.
            unsafe { larger.search::<false>(hash::mix(read(row)), row, spec) }.fill(row);
        }
        drop(ahead);
        self.directory = larger;
        Ok(())
    }

    /// Merges one partition of all the tables, and lists its groups.
    ///
    /// # Safety
    /// The tables must have been filled with `spec` and be complete, and no partition be merged
    /// twice.
    pub unsafe fn merge(
        tables: &[Self],
        spec: &GroupSpec,
        partition: usize,
        groups: &mut Groups,
    ) -> Result<()> {
        groups.rows.clear();
        tables.iter().for_each(|table| {
            table.rows.partitions[partition].list(spec.stride(), &mut groups.rows)
        });
        groups.words.clear();
        groups.words.extend(groups.rows.iter().map(|&row| {
            prefetch(row + 512);
            // SAFETY: a row starts with its word.
            unsafe { read::<u64>(row) }
        }));
        // A first phase that reduces little leaves all the merging to the second.
        let passes_through = spec.is_partial && tables.iter().all(|table| table.is_bypassed);
        if passes_through || matches!(tables, [only] if only.earlier_rows == 0) {
            return Ok(());
        }
        let directory = Directory::new(
            (3 * groups.rows.len()).next_power_of_two(),
            tables[0].rows.arena.memory(),
        )?;
        // SAFETY: the caller's promise.
        unsafe {
            let repeats = match spec.key_bytes {
                8 => keep_firsts::<true>(directory, spec, groups),
                _ => keep_firsts::<false>(directory, spec, groups),
            };
            spec.accumulators.iter().try_for_each(|accumulator| {
                accumulator.merge(repeats.iter().copied(), &mut groups.texts)
            })
        }
    }
}

/// Leaves the first row of each group in the list. Returns each later one, after its first.
unsafe fn keep_firsts<const EXACT: bool>(
    mut directory: Directory,
    spec: &GroupSpec,
    groups: &mut Groups,
) -> Vec<(Address, Address)> {
    let (Groups { words, rows, .. }, mut repeats, mut kept) = (groups, Vec::new(), 0);
    let has_texts = !EXACT && spec.has_text_keys();
    for i in 0..rows.len() {
        if has_texts && i % FETCHED == 0 {
            // SAFETY: the caller passes rows of `spec`.
            unsafe { directory.fetch_matches(rows[i..].iter().take(FETCHED).copied(), spec) };
        }
        words
            .get(i + AHEAD)
            .into_iter()
            .for_each(|&later| directory.prefetch_slot(hash::mix(later)));
        let (word, row) = (words[i], rows[i]);
        // SAFETY: the caller passes rows of `spec`, and a directory with room for all.
        let place = unsafe { directory.search::<EXACT>(hash::mix(word), row, spec) };
        if let Some(first) = place.row() {
            repeats.push((first, row));
        } else {
            place.fill(row);
            (words[kept], rows[kept]) = (word, row);
            kept += 1;
        }
    }
    words.truncate(kept);
    rows.truncate(kept);
    repeats
}
