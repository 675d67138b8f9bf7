//! The sink that collects rows to be sorted, each with a word that orders as its leading keys do.

use shardlift_builtins::helpers;
use shardlift_builtins::row::{Domain, NARROW, OrderedField};
use shardlift_builtins::sort::{Agreement, Ranks, SortSpec};
use shardlift_builtins::window::WindowSpec;
use shardlift_plan::{SortKey, Window};

use super::{RowWriter, Stored};
use crate::emitter::{Emitter, Word};
use crate::generate::{Flow, Generator};
use crate::key;
use crate::program::SinkProgram;
use crate::row::{Columns, Row};
use crate::value::Val;

pub fn sink<'a>(
    g: &Generator<'a>,
    e: &mut Emitter,
    mut row: Row,
    keys: &[SortKey],
    limit: Option<u64>,
    columns: &Columns,
    window: Option<&Window>,
) -> Flow<'a> {
    let partition = &keys[..window.map_or(0, |window| window.partition.len())];
    let partition = Vec::from_iter(partition.iter().map(|key| row.get(e, key.column.id)));
    let threshold = e.frame.variable();
    let skip_if_late = |e: &mut Emitter, word: Word| {
        if limit.is_some() && window.is_none() {
            let threshold = e.slot(threshold);
            let is_late = e.below(threshold, word);
            let is_wanted = e.not(is_late);
            e.skip_unless(is_wanted);
        }
    };
    let mut word = OrderWord { word: e.int(0), free_bits: u64::BITS };
    // For each number of leading keys that the word holds whole, the bits that they fill.
    let mut filled = vec![0];
    if partition.iter().any(Val::is_plain_text) && g.volume.repays_a_cut() {
        // Partitions may come in any order, and texts that start alike differ in their hashes.
        word.word = key::hash(e, &partition, true);
    } else {
        for key in keys {
            let value = row.get(e, key.column.id);
            if value.is_plain_text() && filled.len() > 1 {
                // Later bits only make a word greater, and the text may be far from any cache.
                skip_if_late(e, word.word);
            }
            if word.free_bits == 0 || !word.append_key(e, &value, key, g.volume.expected) {
                break;
            }
            filled.push(u64::MAX.unbounded_shl(word.free_bits));
        }
    }
    let exact_keys = filled.len() - 1;
    skip_if_late(e, word.word);

    let mut writer = RowWriter::default();
    let mut fields = Vec::new();
    for &column in columns {
        let value = row.get(e, column).lasting(e);
        fields.push((column, writer.add(value)));
    }
    let field = |column| fields[fields.partition_point(|(id, _)| *id < column)].1.clone();
    let ordered = |&SortKey { column, descending, nulls_first }| OrderedField {
        field: field(column.id),
        descending,
        nulls_first,
    };
    let tie_breakers = keys[exact_keys..].iter().map(ordered).collect();
    let first_key = keys.first().map(ordered);
    let agreement = |leading: usize| Agreement {
        bits: filled.get(leading).copied().unwrap_or(u64::MAX),
        fields: keys[exact_keys.min(leading)..leading]
            .iter()
            .map(|it| field(it.column.id))
            .collect(),
    };
    let mut window_spec = window.map(|window| WindowSpec {
        stride: 0,
        partition: agreement(partition.len()),
        peers: agreement(partition.len() + window.peer_keys),
        peer_keys: window.order[..window.peer_keys].iter().map(ordered).collect(),
        calls: Vec::new(),
    });
    let mut stored = Stored::of_fields(fields);
    for call in window.iter().flat_map(|window| &window.calls) {
        let (work, result) = super::window::add_call(e, &mut row, &mut writer, call, g.volume.most);
        window_spec.iter_mut().for_each(|spec| spec.calls.push(work.clone()));
        stored.in_row.push((call.0.id, result));
    }
    let (words, rows) = writer.collect(e, word.word);
    let limit = limit.map(|limit| limit.try_into().unwrap_or(usize::MAX));
    let mut spec =
        SortSpec { stride: writer.layout.stride(), tie_breakers, limit, first_key, ranks: None };
    if let Some(window) = &mut window_spec {
        window.stride = spec.stride;
        let most = spec.limit.take().filter(|most| (1..=Ranks::MOST).contains(most));
        spec.ranks = most.map(|most| Ranks { most, partition: window.partition.clone() });
    }
    Flow::End(SinkProgram::Sort { words, rows, threshold, spec, window: window_spec }, stored)
}

/// A word that is filled from its highest bit down.
struct OrderWord {
    word: Word,
    free_bits: u32,
}

impl OrderWord {
    /// Appends as many as fit of the highest of `bits` bits. Says whether all did.
    fn append(&mut self, e: &mut Emitter, code: Word, bits: u32) -> bool {
        let taken = bits.min(self.free_bits);
        if taken > 0 {
            self.free_bits -= taken;
            let highest = e.shift_right(code, (bits - taken).into());
            let placed = e.shift_left(highest, self.free_bits.into());
            self.word = e.bit_or(self.word, placed);
        }
        taken == bits
    }

    /// Says whether rows with the same word now agree in this key.
    fn append_key(&mut self, e: &mut Emitter, value: &Val, key: &SortKey, rows: f64) -> bool {
        if let Some(null) = value.null {
            let is_later = if key.nulls_first { e.not(null) } else { null };
            let bit = e.flag_to_int(is_later);
            if !self.append(e, bit, 1) {
                return false;
            }
        }
        let (code, greatest, is_exact) = ascending_code(e, value, rows);
        let greatest_code = e.int(greatest as i64);
        let code = if key.descending { e.sub(greatest_code, code) } else { code };
        let code = e.zero_if(value.null, code);
        self.append(e, code, u64::BITS - greatest.leading_zeros()) && is_exact
    }
}

/// An unsigned number that never falls as the value grows, the greatest that it can be, and
/// whether it differs for all different values.
fn ascending_code(e: &mut Emitter, value: &Val, rows: f64) -> (Word, u64, bool) {
    match &value.domain {
        Domain::Coded(dictionary) if dictionary.len() as f64 <= rows.max(256.0) => {
            (e.look_up(dictionary.ranks(), value.word), dictionary.len() as u64 - 1, true)
        }
        Domain::Coded(_) | Domain::Text { .. } => {
            let (bytes, len) = value.view(e);
            (e.unless(value.null, |e| e.call(helpers::TEXT_PREFIX, [bytes, len])), u64::MAX, false)
        }
        _ => {
            let number = value.comparable(e);
            let bounds = number.bounds().intersection(NARROW).unwrap_or(NARROW);
            let word = Val::clamp(e, number.word, bounds);
            (
                e.add_int(word, (bounds.min as i64).wrapping_neg()),
                bounds.span() as u64,
                bounds == number.bounds(),
            )
        }
    }
}
