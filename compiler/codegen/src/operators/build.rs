//! The sink that collects a join's right rows.

use std::sync::Arc;

use shardlift_builtins::join::JoinSpec;
use shardlift_builtins::row::{Domain, NARROW};
use shardlift_plan::{DataType, Join, JoinKind, TableId};

use super::range::RangeKey;
use super::{RowWriter, Stored};
use crate::emitter::Emitter;
use crate::generate::{Flow, Generator};
use crate::key::{self, Packed};
use crate::program::SinkProgram;
use crate::row::{Columns, Loader, Row, field_loader};
use crate::spilling;
use crate::value::Val;

/// How a join's key becomes a word. The probing side must do the same.
pub enum KeyForm {
    /// The one integer or code itself.
    Whole(Domain),
    Packed(Packed),
    /// A hash, with the key itself in the row.
    Hashed,
    /// There is no key, but inequalities narrow the search.
    Range(Box<RangeKey>),
}

/// Whether the right rows are read again after the probing, to see which had a match.
pub fn marks_rows(kind: JoinKind) -> bool {
    matches!(kind, JoinKind::Right | JoinKind::Full | JoinKind::RightSemi | JoinKind::RightAnti)
}

pub fn sink<'a>(
    g: &Generator<'a>,
    e: &mut Emitter,
    mut row: Row,
    join: &Join,
    columns: &Columns,
    probed: &[TableId],
    probes: f64,
) -> Flow<'a> {
    let keeps_unmatched = marks_rows(join.kind) && join.kind != JoinKind::RightSemi;
    let (mut values, mut keys) = (Vec::new(), Vec::new());
    for key in &join.keys {
        values.push(row.evaluate(e, &key.right));
        let value = values[keys.len()].comparable(e);
        let dropped = value.null.filter(|_| !key.null_safe && !keeps_unmatched);
        let wanted = dropped.map(|null| e.not(null));
        row.require(e, wanted);
        keys.push(if dropped.is_some() { value.with_null(None) } else { value });
    }
    row.settle(e);

    let mut writer = RowWriter::default();
    let mut fields = Vec::new();
    for &column in columns {
        let value = row.get(e, column).lasting(e);
        fields.push((column, writer.add(value)));
    }
    let packed = Packed::fitting(&keys).filter(|_| keys.iter().all(|key| key.null.is_none()));
    let is_whole = packed.is_some() && keys.len() == 1;
    let mut key_field = |position: usize| {
        let key = &join.keys[position].right;
        let column =
            key.as_column().filter(|_| key.ty.is_held_as_text() || key.ty.bounds().is_some());
        let kept = fields.iter().find(|(id, _)| column.is_some_and(|column| column.id == *id));
        kept.map_or_else(|| writer.add(keys[position].lasting(e)), |(_, field)| field.clone())
    };
    let hashed_keys: Vec<_> =
        (0..keys.len()).filter(|_| packed.is_none()).map(&mut key_field).collect();
    let filtered = (0..keys.len()).filter(|&position| join.keys[position].filter.is_some());
    let filters = filtered
        .map(|i| (!is_whole).then(|| hashed_keys.get(i).cloned().unwrap_or_else(|| key_field(i))));
    let filters = filters.collect();
    let mut range_end = None;
    let (word, form) = match packed {
        _ if let Some(key) = RangeKey::of(join, columns) => {
            let [start, end] = key.of_right_row(e, &mut row);
            range_end = Some(writer.add(Val::new(end, Domain::Int(NARROW))).offset);
            (start, KeyForm::Range(key.into()))
        }
        Some(_) if is_whole => (keys[0].word, KeyForm::Whole(keys[0].domain.clone())),
        Some(packed) => (packed.word(e, &keys), KeyForm::Packed(packed)),
        None => (key::hash(e, &keys, false), KeyForm::Hashed),
    };
    let mark = marks_rows(join.kind).then(|| {
        let unmarked = e.flag(false);
        writer.add(Val::boolean(e, unmarked)).offset
    });
    let mut stored = Stored::of_fields(fields);
    for (position, key) in join.keys.iter().enumerate() {
        let (list, load): (_, Loader) = match &form {
            KeyForm::Whole(domain) => {
                let domain = domain.clone();
                (&mut stored.in_word, Arc::new(move |_, word| Val::new(word, domain.clone())))
            }
            KeyForm::Packed(packed) => {
                let part = packed.parts[position].clone();
                (&mut stored.in_word, Arc::new(move |e, word| part.unpack(e, word)))
            }
            // An interval cannot be made again from the length by which it is compared.
            _ if key.right.ty == DataType::Interval => {
                (&mut stored.keys_in_row, field_loader(writer.add(values[position].clone())))
            }
            _ => (&mut stored.keys_in_row, field_loader(hashed_keys[position].clone())),
        };
        let load: Loader = match key.right.ty.is_float() {
            true => Arc::new(move |e, place| load(e, place).back_to_float(e)),
            false => load,
        };
        list.push((spilling::key_columns(position, key)[1].id, load));
    }
    let (words, rows) = writer.collect(e, word);

    let table_rows =
        |&table| g.inputs.data(table).segments.iter().map(|segment| segment.rows() as u64).sum();
    let spec = JoinSpec {
        stride: writer.layout.stride(),
        existence_only: !join.kind.outputs_right()
            && join.condition.is_empty()
            && hashed_keys.is_empty(),
        hashed_keys,
        mark,
        filters,
        range_end,
        probes: probed.iter().map(table_rows).fold(probes as u64, u64::max),
    };
    Flow::End(SinkProgram::Build { words, rows, spec }, Stored { key: Some(form), ..stored })
}
