//! Gives the rows of a sort what window functions read, and room for their results.

use std::sync::Arc;

use shardlift_builtins::group::GroupSpec;
use shardlift_builtins::row::{Domain, Field, Packing};
use shardlift_builtins::window::{Call, States};
use shardlift_plan::{Bounds, Column, Expr, WindowCall, WindowFunction};

use super::RowWriter;
use super::accumulate::Accumulators;
use crate::emitter::Emitter;
use crate::row::{Loader, Row, field_loader};
use crate::value::Val;

/// How the call is computed, and how its result is read. There are at most `most_rows` rows.
pub fn add_call(
    e: &mut Emitter,
    row: &mut Row,
    writer: &mut RowWriter,
    (column, call): &(Column, WindowCall),
    most_rows: u64,
) -> (Call, Loader) {
    use WindowFunction::*;
    let mut keep = |e: &mut Emitter, expr: &Expr| {
        let value = row.evaluate(e, expr).lasting(e);
        writer.add(value)
    };
    let frame = call.frame.map(|bound| keep(e, bound));
    let mut work =
        Call { function: call.function, frame, number: None, states: States::default(), result: 0 };
    if let Aggregate(function) = call.function {
        let mut accumulators = Accumulators::empty(most_rows, 0);
        let load = accumulators.add_call(e, row, function, &call.args, *column, true);
        let mut spec = GroupSpec::default();
        accumulators.describe(&mut spec);
        let (own, result) =
            (writer.layout.reserve(spec.stride()), writer.layout.reserve(spec.stride()));
        let initial = spec.initial.clone();
        writer.more.push(Box::new(move |e, row| {
            let own = e.add_int(row, own as i64);
            accumulators.restart(e, own, &initial);
            accumulators.update(e, own);
        }));
        let states = States { accumulators: spec.accumulators, initial: spec.initial, own };
        let load = move |e: &mut Emitter, row| {
            let accumulators = e.add_int(row, result as i64);
            load(e, accumulators)
        };
        return (Call { states, result, ..work }, Arc::new(load));
    }

    let args: Vec<Field> = call.args.iter().map(|arg| keep(e, arg)).collect();
    work.number = args.get(usize::from(call.function != Ntile)).cloned();
    let counted = Domain::Int(Bounds::new(0, most_rows.max(1).into()));
    let domain = if column.ty.is_float() && args.is_empty() { Domain::Float } else { counted };
    let result = writer.layout.add(Packing::plain(domain, 8), false);
    work.result = result.offset;
    let load: Loader = match call.function {
        Ntile => Arc::new(move |e, row| {
            let tile = Val::load_field(e, row, &result);
            let is_null = e.equals_int(tile.word, 0);
            tile.with_null(Some(is_null))
        }),
        Lag | Lead | NthValue | LastValue => other_rows_value(result.offset, args),
        _ => field_loader(result),
    };
    (work, load)
}

/// Reads the first of `args` in the row whose address is at `offset`. Where there is none it reads
/// the third, unless the second is NULL.
fn other_rows_value(offset: usize, args: Vec<Field>) -> Loader {
    Arc::new(move |e, row| {
        let other = e.load(row, offset, 8);
        let is_absent = e.equals_int(other, 0);
        let source = e.select(is_absent, row, other);
        let value = Val::load_field(e, source, &args[0]);
        let (value, null) = match &args[..] {
            [_, distance, default] => {
                let default = Val::load_field(e, row, default);
                (
                    Val::select(e, is_absent, &default, &value),
                    Val::load_field(e, row, distance).null,
                )
            }
            _ => (value, Some(is_absent)),
        };
        let null = e.either(value.null, null);
        value.with_null(null)
    })
}
