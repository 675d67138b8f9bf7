//! Looks up each left row of a join in the table of its right rows.
//!
//! A table with at most one row for each dense key is searched inside the kernel. For any other,
//! the kernel is cut, and the next one gets pairs of a left row and a candidate.

use std::sync::Arc;

use shardlift_builtins::join::{Dense, Form, JoinSpec, JoinTable, LookupMode};
use shardlift_builtins::key_set::Bitmap;
use shardlift_builtins::memory::Address;
use shardlift_builtins::row::{Domain, Field, NARROW};
use shardlift_builtins::simd::CACHED_BYTES;
use shardlift_plan::{Comparison, Error, Join, JoinKey, JoinKind, SqlState};

use super::Stored;
use super::build::KeyForm;
use super::coded_key::{code_in, row_by_code};
use crate::emitter::{Emitter, Flag, Word};
use crate::expr::equal;
use crate::generate::{Flow, Generator, UNBOUNDED_ROWS};
use crate::key;
use crate::pipeline::PipelineId;
use crate::program::{SinkProgram, Slot, SlotContent, Stage};
use crate::row::{Cell, Loader, Row, get_word, output_item, put_word};
use crate::value::Val;

#[derive(Clone, Copy)]
struct Probe<'a> {
    join: &'a Join,
    spec: &'a JoinSpec,
    stored: &'a Stored,
    form: &'a KeyForm,
    /// The address of the row that stands for no match.
    missing: Slot,
    /// The fields of a candidate that must still be compared with the key.
    unchecked_keys: &'a [Field],
}

/// `rows` is a guess of how many come out.
pub fn probe<'a>(
    g: &mut Generator<'a>,
    e: &mut Emitter,
    mut row: Row,
    build: PipelineId,
    join: &'a Join,
    rows: f64,
) -> Flow<'a> {
    let (program, table) = (g.inputs.program(build), g.inputs.join_table(build));
    let (SinkProgram::Build { spec, .. }, Some(form)) = (&program.sink, &program.stored.key) else {
        unreachable!("a probe names a build");
    };
    let missing = e
        .frame
        .add(SlotContent::Constant(table.map_or(0, |table| table.missing.as_ptr() as Address)));
    let mut probe = Probe {
        join,
        spec,
        stored: &program.stored,
        form,
        missing,
        unchecked_keys: &spec.hashed_keys,
    };
    let most_matches = table.map_or(UNBOUNDED_ROWS, |table| table.most_matches as u64);
    let was_worth_a_cut = g.volume.repays_a_cut();
    if join.kind.outputs_right() {
        g.volume.most = g.volume.most.saturating_mul(most_matches).min(UNBOUNDED_ROWS);
    }
    if join.kind.outputs_left() {
        // The optimizer's guess does not know what filters from later joins have dropped.
        let fan_out = if join.kind.outputs_right() { most_matches } else { 1 };
        g.volume.expect(rows.min(g.volume.expected * fan_out as f64));
    }
    g.is_fruitless |= !probe.keeps_unmatched() && table.is_some_and(JoinTable::is_empty);

    if let KeyForm::Range(key) = form {
        let words = key.of_left_row(e, &mut row);
        return probe.look_up(g, e, row, build, &words, None, most_matches);
    }
    let (found, candidate, valid) = if let Some((candidate, null)) =
        table.and_then(|table| row_by_code(e, &mut row, join, table))
    {
        probe.unchecked_keys = &[];
        (probe.is_real(e, candidate), candidate, null.map(|null| e.not(null)))
    } else {
        let (word, valid) = probe.word(e, &mut row);
        let (found, candidate) = match table.map(|table| &table.form) {
            Some(Form::Present(bitmap)) => (test_bit(e, bitmap, word).0, e.slot(missing)),
            Some(Form::Unique(dense, rows)) => {
                let (found, rank) = find_rank(e, dense, word);
                let first = e.address(rows.as_ptr() as Address);
                (found, e.item(first, rank, spec.stride))
            }
            _ => return probe.look_up(g, e, row, build, &[word], valid, most_matches),
        };
        (found, candidate, valid)
    };
    let found = e.both(Some(found), valid);
    let is_large = table.is_some_and(|table| table.len() * spec.stride > CACHED_BYTES);
    if probe.keeps_unmatched() {
        let missing = e.slot(missing);
        let candidate = found.map_or(candidate, |found| e.select(found, candidate, missing));
        return Flow::On(probe.decide(e, row, candidate, found));
    }
    row.require(e, found);
    if is_large && was_worth_a_cut {
        let candidates = put_word(e, candidate);
        let carried = row.carry(e, g.live);
        let resume = move |_: &mut Generator, e: &mut Emitter, index| {
            let (row, candidate) = (carried.row(e, index), get_word(e, candidates, index, 8));
            Flow::On(probe.decide(e, row, candidate, None))
        };
        return Flow::Cut(Some(Stage::Prefetch(candidates)), Box::new(resume));
    }
    row.settle(e);
    Flow::On(probe.decide(e, row, candidate, None))
}

/// Whether `key` is present, its bit's position, and the word that holds the bit.
fn test_bit(e: &mut Emitter, bitmap: &Bitmap, key: Word) -> (Flag, Word, Word) {
    let (offset, bits) = (e.add_int(key, bitmap.min.wrapping_neg()), e.int(bitmap.bits as i64));
    let position = e.least_unsigned(offset, bits);
    let (words, index) = (e.address(bitmap.words.as_ptr() as Address), e.shift_right(position, 6));
    e.check_index(index, bitmap.words.len() as u64 - 1);
    let address = e.item(words, index, 8);
    let word = e.load(address, 0, 8);
    let shifted = e.shift_right_by(word, position);
    let bit = e.mask(shifted, 1);
    (e.is_nonzero(bit), position, word)
}

/// Whether `key` is present, and if so how many keys are less.
fn find_rank(e: &mut Emitter, dense: &Dense, key: Word) -> (Flag, Word) {
    if dense.is_full() {
        let (rank, keys) =
            (e.add_int(key, dense.bitmap.min.wrapping_neg()), e.int(dense.keys as i64));
        return (e.below(rank, keys), rank);
    }
    let (found, position, word) = test_bit(e, &dense.bitmap, key);
    let (ranks, index) = (e.address(dense.ranks.as_ptr() as Address), e.shift_right(position, 6));
    let address = e.item(ranks, index, 4);
    let earlier_words = e.load(address, 0, 4);
    // Shifts count modulo 64, so this drops the bits above the key's own.
    let above = e.bit_not(position);
    let up_to_key = e.shift_left_by(word, above);
    let ones = e.count_ones(up_to_key);
    let including_key = e.add(earlier_words, ones);
    (found, e.add_int(including_key, -1))
}

impl<'a> Probe<'a> {
    /// Whether a left row without a match has any effect.
    fn keeps_unmatched(self) -> bool {
        use JoinKind::*;
        matches!(self.join.kind, Left | Full | Single | Anti | Mark(_))
    }

    fn is_real(self, e: &mut Emitter, candidate: Word) -> Flag {
        let missing = e.slot(self.missing);
        e.compare(Comparison::NotEqual, candidate, missing)
    }

    /// The left row's word, and whether it can have a match at all.
    fn word(self, e: &mut Emitter, row: &mut Row) -> (Word, Option<Flag>) {
        let key = |(position, key): (usize, &JoinKey)| {
            let value = row.evaluate(e, &key.left).comparable(e);
            match self.form {
                KeyForm::Whole(Domain::Coded(dictionary)) => code_in(e, &value, dictionary),
                KeyForm::Packed(it)
                    if let Domain::Coded(dictionary) = &it.parts[position].domain =>
                {
                    code_in(e, &value, dictionary)
                }
                _ => value,
            }
        };
        let keys: Vec<Val> = self.join.keys.iter().enumerate().map(key).collect();
        let mut invalid = None;
        for (position, (value, key)) in keys.iter().zip(&self.join.keys).enumerate() {
            let bounds = match self.form {
                KeyForm::Hashed if key.null_safe => continue,
                KeyForm::Hashed | KeyForm::Range(_) => value.bounds(),
                KeyForm::Whole(_) => NARROW,
                KeyForm::Packed(packed) => packed.parts[position].bounds,
            };
            let outside = (!value.bounds().within(bounds)).then(|| e.outside(value.word, bounds));
            let unmatchable = e.either(value.null, outside);
            invalid = e.either(invalid, unmatchable);
        }
        let word = match self.form {
            KeyForm::Whole(_) => e.resize(keys[0].word, false),
            KeyForm::Packed(packed) => packed.word(e, &keys),
            KeyForm::Hashed | KeyForm::Range(_) => key::hash(e, &keys, false),
        };
        (word, invalid.map(|invalid| e.not(invalid)))
    }

    #[expect(clippy::too_many_arguments)]
    fn look_up(
        self,
        g: &Generator<'a>,
        e: &mut Emitter,
        row: Row,
        table: PipelineId,
        key: &[Word],
        valid: Option<Flag>,
        most_matches: u64,
    ) -> Flow<'a> {
        let kind = self.join.kind;
        let candidates_match = self.join.condition.is_empty() && self.spec.hashed_keys.is_empty();
        let mode = match kind {
            JoinKind::RightSemi | JoinKind::RightAnti if self.join.condition.is_empty() => {
                LookupMode::Unmarked
            }
            JoinKind::Semi if most_matches > 1 => LookupMode::MatchesThenMissing,
            _ if !self.keeps_unmatched() => LookupMode::Matches,
            JoinKind::Left | JoinKind::Full if candidates_match => LookupMode::MatchesOrMissing,
            _ if most_matches == 1 => LookupMode::MatchesOrMissing,
            _ => LookupMode::MatchesThenMissing,
        };
        let words = e.frame.buffer(8 * key.len());
        let place = output_item(e, words, 8 * key.len());
        key.iter().enumerate().for_each(|(i, &word)| e.store(place, 8 * i, word, 8));
        let valid = valid.map(|valid| {
            let slot = e.frame.buffer(1);
            let address = output_item(e, slot, 1);
            e.store_flag(address, 0, valid);
            slot
        });
        let carried = row.carry(e, g.live);
        let (probe_rows, table_rows, seen) =
            (e.frame.buffer(2), e.frame.buffer(8), e.frame.variable());
        let satisfied = (!kind.outputs_right()).then_some(seen);
        let resume = move |_: &mut Generator, e: &mut Emitter, index| {
            let (probe_row, candidate) =
                (get_word(e, probe_rows, index, 2), get_word(e, table_rows, index, 8));
            let row = carried.row(e, probe_row);
            Flow::On(match mode {
                LookupMode::Matches | LookupMode::Unmarked => self.decide(e, row, candidate, None),
                LookupMode::MatchesOrMissing => {
                    let is_real = self.is_real(e, candidate);
                    self.decide(e, row, candidate, Some(is_real))
                }
                LookupMode::MatchesThenMissing => {
                    let is_real = self.is_real(e, candidate);
                    self.decide_in_sequence(e, row, candidate, is_real, seen)
                }
            })
        };
        let stage = Stage::Lookup { table, mode, words, valid, probe_rows, table_rows, satisfied };
        Flow::Cut(Some(stage), Box::new(resume))
    }

    /// Whether the candidate matches; absent if it surely does. Gives the row its columns.
    fn matches(
        self,
        e: &mut Emitter,
        row: &mut Row,
        candidate: Word,
        is_real: Option<Flag>,
    ) -> Option<Flag> {
        row.attach(candidate, &self.stored.in_row);
        let mut matches = is_real;
        for (key, field) in self.join.keys.iter().zip(self.unchecked_keys) {
            let left = row.evaluate(e, &key.left).comparable(e);
            let right = Val::load_field(e, candidate, field);
            let same = e.masked(matches, |e| equal(e, &left, &right, key.null_safe));
            matches = e.both(matches, Some(same));
        }
        row.test_all(e, &self.join.condition, matches)
    }

    /// For a pair that stands alone: its left row's only one, or one of an inner join.
    fn decide(self, e: &mut Emitter, mut row: Row, candidate: Word, is_real: Option<Flag>) -> Row {
        let matches = self.matches(e, &mut row, candidate, is_real);
        let surely = |e: &mut Emitter| matches.unwrap_or_else(|| e.flag(true));
        match self.join.kind {
            JoinKind::Anti => {
                let matches = surely(e);
                let unmatched = e.not(matches);
                row.require(e, Some(unmatched));
            }
            JoinKind::Mark(column) => {
                let matches = surely(e);
                row.define(column.id, Cell::Computed(Val::boolean(e, matches)));
            }
            _ if self.keeps_unmatched() => {
                let matches = surely(e);
                self.pad(e, &mut row, candidate, matches);
            }
            _ => row.require(e, matches),
        }
        self.mark(e, candidate, matches);
        row
    }

    /// For a left row's candidates one after another, and then the missing row. `seen` says
    /// whether one of them has matched so far.
    fn decide_in_sequence(
        self,
        e: &mut Emitter,
        mut row: Row,
        candidate: Word,
        is_real: Flag,
        seen: Slot,
    ) -> Row {
        let state = e.slot_address(seen);
        let (seen, kind) = (e.load_flag(state, 0), self.join.kind);
        // A join that only asks whether there is a match looks no further than the first.
        let is_open = if kind.outputs_right() { is_real } else { e.and_not(is_real, Some(seen)) };
        let matches = self.matches(e, &mut row, candidate, Some(is_open)).unwrap_or(is_open);
        let ever = e.or(seen, matches);
        let next_state = e.and(is_real, ever);
        e.store_flag(state, 0, next_state);
        let is_end = e.not(is_real);
        let never_matched = e.and_not(is_end, Some(seen));
        let wanted = match kind {
            JoinKind::Semi => matches,
            JoinKind::Anti => never_matched,
            JoinKind::Mark(column) => {
                row.define(column.id, Cell::Computed(Val::boolean(e, seen)));
                is_end
            }
            _ => {
                self.pad(e, &mut row, candidate, matches);
                e.or(matches, never_matched)
            }
        };
        if kind == JoinKind::Single {
            let message = "more than one row returned by a subquery used as an expression";
            e.masked(Some(seen), |e| {
                e.fail_if(matches, Error::new(SqlState::CARDINALITY_VIOLATION, message))
            });
        }
        self.mark(e, candidate, Some(matches));
        row.require(e, Some(wanted));
        row
    }

    /// Makes the right columns NULL unless the candidate matches.
    fn pad(self, e: &mut Emitter, row: &mut Row, candidate: Word, matches: Flag) {
        let (slot, missing) = (self.missing, e.slot(self.missing));
        let padded = |load: Loader| -> Loader {
            Arc::new(move |e, address| {
                let (value, missing) = (load(e, address), e.slot(slot));
                let is_missing = e.compare(Comparison::Equal, address, missing);
                let null = e.either(value.null, Some(is_missing));
                value.with_null(null)
            })
        };
        let columns: Vec<_> = self
            .stored
            .in_row
            .iter()
            .map(|(column, load)| (*column, padded(load.clone())))
            .collect();
        row.attach(e.select(matches, candidate, missing), &columns);
    }

    /// Notes that the candidate has had a match, if the join needs to know.
    fn mark(self, e: &mut Emitter, candidate: Word, matches: Option<Flag>) {
        let Some(offset) = self.spec.mark else { return };
        let set = |e: &mut Emitter, place: Word, offset: usize| {
            let marked = e.flag(true);
            e.store_flag(place, offset, marked);
        };
        if matches!(self.join.kind, JoinKind::Right | JoinKind::Full) {
            // Marking a row again would take its cache line from the other cores.
            let (is_marked, misses) = (e.load_flag(candidate, offset), matches.map(|it| e.not(it)));
            let is_done = misses.map_or(is_marked, |misses| e.or(is_marked, misses));
            return e.rarely_unless(is_done, |e| set(e, candidate, offset));
        }
        let Some(matches) = matches else { return set(e, candidate, offset) };
        // A store that goes to a spare slot in vain is cheaper than a branch.
        let spare = e.frame.variable();
        let (spare, own) = (e.slot_address(spare), e.add_int(candidate, offset as i64));
        let place = e.select(matches, own, spare);
        set(e, place, 0);
    }
}
