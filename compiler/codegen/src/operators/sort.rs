//! The sink that collects rows to be sorted, each with a word that orders as its leading keys do.

use shardlift_builtins::helpers;
use shardlift_builtins::row::{Domain, NARROW, OrderedField};
use shardlift_builtins::sort::SortSpec;
use shardlift_builtins::window::WindowSpec;
use shardlift_plan::{SortKey, Window};

use super::{RowWriter, Stored};
use crate::emitter::{Emitter, Word};
use crate::generate::{Flow, Generator};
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
    let mut word = OrderWord { word: e.int(0), free_bits: u64::BITS };
    let exact_keys = keys.iter().take_while(|key| {
        let value = row.get(e, key.column.id);
        word.append_key(e, &value, key, g.volume.expected)
    });
    let exact_keys = exact_keys.count();
    let threshold = e.frame.variable();
    if limit.is_some() {
        let threshold = e.slot(threshold);
        let is_late = e.below(threshold, word.word);
        let is_wanted = e.not(is_late);
        e.skip_unless(is_wanted);
    }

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
    let mut window_spec = window.map(|window| WindowSpec {
        partition: window.partition.iter().map(|column| field(column.id)).collect(),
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
    let spec = SortSpec { stride: writer.layout.stride(), tie_breakers, limit };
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
            let mut entries: Vec<(&str, usize)> = dictionary.entries().zip(0..).collect();
            entries.sort_unstable();
            let mut ranks = vec![0_u16; entries.len()];
            entries.iter().zip(0..=u16::MAX).for_each(|(&(_, code), rank)| ranks[code] = rank);
            (e.look_up(ranks, value.word), entries.len() as u64 - 1, true)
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
