//! The sink that finds each row's group and updates it.

use std::sync::Arc;

use shardlift_builtins::group::GroupSpec;
use shardlift_builtins::row::{Domain, NARROW};
use shardlift_builtins::simd::CACHED_BYTES;
use shardlift_plan::Aggregate;

use super::accumulate::Accumulators;
use super::{RowWriter, Stored};
use crate::emitter::{Emitter, Word};
use crate::expr::text_ends;
use crate::generate::{Flow, Generator};
use crate::key::{self, Packed};
use crate::program::{GroupTable, SinkProgram, Stage};
use crate::row::{Loader, Row, field_loader, get_word, output_item};
use crate::value::Val;

/// The most that one driver's array of groups may take.
const LARGEST_DIRECT_BYTES: f64 = (64 << 20) as f64;

/// With so many rows to a group, the ends of a text key are worth their room.
const ROWS_PER_TEXT: f64 = 4.0;

/// `groups` is a guess of their number. With `is_alone`, no step comes before it.
pub fn sink<'a>(
    g: &Generator<'a>,
    e: &mut Emitter,
    mut row: Row,
    aggregate: &'a Aggregate,
    groups: f64,
    is_alone: bool,
) -> Flow<'a> {
    let keys: Vec<Val> = aggregate.keys.iter().map(|(_, key)| row.evaluate(e, key)).collect();
    let (mut stored, mut spec, mut writer) =
        (Stored::default(), GroupSpec::default(), RowWriter::default());
    spec.is_partial = aggregate.phase == shardlift_plan::AggregatePhase::Partial;
    let columns = aggregate.keys.iter().map(|(column, _)| column.id);
    let mut table = GroupTable::Hashed;
    if let Some(packed) = Packed::fitting(&keys) {
        let unpack = |part: key::Part| -> Loader { Arc::new(move |e, word| part.unpack(e, word)) };
        stored.in_word = columns.zip(packed.parts.iter().cloned().map(unpack)).collect();
        let word = packed.word(e, &keys);
        // Each driver fills and merges the whole array, which must be little work beside its rows.
        let words = packed.last as f64 + 1.0;
        // Without calls a group takes a byte.
        let bytes = words * (1 + 8 * aggregate.calls.len()) as f64;
        let words_per_row = if aggregate.calls.is_empty() { 8.0 } else { 2.0 };
        let own_rows = g.volume.expected / g.inputs.drivers() as f64;
        // An array that stays nearly empty pays only if each group is found many times.
        let is_well_used = words <= words_per_row * own_rows
            && (words <= 16.0 * groups || own_rows >= 8.0 * groups);
        let affordable = (g.inputs.room() / 4 / g.inputs.drivers()) as f64;
        if words <= 1024.0 || is_well_used && bytes <= LARGEST_DIRECT_BYTES.min(affordable) {
            let rows = e.frame.variable();
            table = GroupTable::Direct { words: words as usize, rows };
            e.check_index(word, packed.last);
            if keys.is_empty() || bytes <= CACHED_BYTES as f64 || !g.volume.repays_a_cut() {
                let accumulators =
                    Accumulators::new(e, &mut row, aggregate, g.volume.most, 0, true);
                let only_counts = aggregate.calls.iter().all(|(_, call)| call.args.is_empty());
                if keys.is_empty() && only_counts && is_alone && !e.may_skip() {
                    let group = e.slot(rows);
                    accumulators.count_batch(e, group);
                } else if keys.is_empty() {
                    accumulators.update_only_group(e, rows);
                } else {
                    let first = e.slot(rows);
                    let group = e.item(first, word, accumulators.stride());
                    accumulators.update(e, group);
                }
                return accumulators.finish(table, spec, stored);
            }
        }
        writer.add(Val::new(word, Domain::Int(NARROW)));
        spec.plain_key_bytes = 8;
    } else {
        let leading = aggregate.leading_keys.unwrap_or(keys.len());
        spec.is_one_text = leading == 1 && matches!(&keys[..], [key] if key.is_plain_text());
        spec.has_text_ends = g.volume.repays_a_cut() && ROWS_PER_TEXT * groups <= g.volume.expected;
        let (word, ends) = hash_with_ends(e, &keys, leading, spec.has_text_ends);
        for word in [word].into_iter().chain(ends) {
            writer.add(Val::new(word, Domain::Int(NARROW)));
        }
        let is_plain =
            |(_, key): &(_, Val)| matches!(key.domain, Domain::Int(_) | Domain::Coded(_));
        let (plain, others): (Vec<_>, Vec<_>) = columns.zip(keys).partition(is_plain);
        for (column, mut key) in plain {
            key.word = e.zero_if(key.null, key.word);
            stored.in_row.push((column, field_loader(writer.add(key))));
        }
        spec.plain_key_bytes = writer.layout.bytes();
        for (column, key) in others {
            let field = writer.add(key);
            spec.other_keys.push(field.clone());
            stored.in_row.push((column, field_loader(field)));
        }
    }

    spec.key_bytes = writer.layout.bytes();
    let (keys, groups) = (e.frame.buffer(spec.key_bytes), e.frame.buffer(8));
    let key = output_item(e, keys, spec.key_bytes);
    writer.write(e, key);
    let carried = row.carry(e, g.live);
    let resume = move |g: &mut Generator, e: &mut Emitter, index| {
        let (mut row, group) = (carried.row(e, index), get_word(e, groups, index, 8));
        let is_direct = matches!(table, GroupTable::Direct { .. });
        let start = if is_direct { 0 } else { spec.key_bytes };
        let accumulators =
            Accumulators::new(e, &mut row, aggregate, g.volume.most, start, is_direct);
        accumulators.update(e, group);
        accumulators.finish(table, spec, stored)
    };
    Flow::Cut(Some(Stage::FindGroups { keys, groups }), Box::new(resume))
}

/// The hash of the `leading` keys, and if asked the ends of each plain text.
fn hash_with_ends(
    e: &mut Emitter,
    keys: &[Val],
    leading: usize,
    wants_ends: bool,
) -> (Word, Vec<Word>) {
    let (mut hashed, mut ends) = (keys.to_vec(), Vec::new());
    for key in hashed.iter_mut().filter(|key| wants_ends && key.is_plain_text()) {
        let word = key::hash(e, std::slice::from_ref(key), true);
        ends.extend(text_ends(e, key, word));
        *key = Val::new(word, Domain::Int(NARROW));
    }
    (key::hash(e, &hashed[..leading], true), ends)
}

impl Accumulators {
    fn finish<'a>(self, table: GroupTable, mut spec: GroupSpec, mut stored: Stored) -> Flow<'a> {
        self.describe(&mut spec);
        stored.in_row.extend(self.results);
        Flow::End(SinkProgram::Groups { table, spec }, stored)
    }
}
