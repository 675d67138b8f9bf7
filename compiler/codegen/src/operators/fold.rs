//! How a row updates each kind of accumulator.

use shardlift_builtins::group::{Accumulator, Fold};
use shardlift_builtins::helpers;
use shardlift_builtins::row::Domain;
use shardlift_plan::{Bounds, Comparison};

use crate::emitter::{Emitter, Flag, Word};
use crate::value::{Val, WIDE};

/// A call's argument, NULL if the row is to be skipped, and for [`Fold::Moments`] a second.
pub struct Input(pub Val, pub Option<Word>);

pub fn update(
    e: &mut Emitter,
    group: Word,
    accumulator @ Accumulator { fold, field }: &Accumulator,
    Input(input, second): &Input,
) {
    let (offset, width) = (field.offset, field.packing.width);
    match (fold, &field.packing.domain) {
        (Fold::Add, Domain::Int(bounds)) if *bounds != WIDE => {
            let amount = e.zero_if(input.null, input.word);
            e.add_in_place(group, offset, amount, width);
        }
        (Fold::Add, domain) => {
            let (before, amount) =
                (Val::load_field(e, group, field).word, e.zero_if(input.null, input.word));
            let amount = e.resize(amount, width == 16);
            let after = e.add(before, amount);
            if let Domain::Int(_) = domain {
                // It overflowed if its sign differs from those of both operands.
                let (from_before, from_amount, zero) =
                    (e.bit_xor(after, before), e.bit_xor(after, amount), e.int(0));
                let from_both = e.bit_and(from_before, from_amount);
                let overflow = e.compare(Comparison::Less, from_both, zero);
                e.fail_if(overflow, Accumulator::overflow());
            }
            e.store(group, offset, after, width);
        }
        (Fold::And | Fold::Or, _) => {
            let (before, bits) = (e.load(group, offset, width), e.resize(input.word, false));
            let after =
                if *fold == Fold::And { e.bit_and(before, bits) } else { e.bit_or(before, bits) };
            let after = input.null.map_or(after, |null| e.select(null, before, after));
            e.store(group, offset, after, width);
        }
        (Fold::Concat | Fold::Sketch, _) => {
            let (of_text, of_number) = match fold {
                Fold::Concat => (helpers::APPEND_TEXT, helpers::APPEND_ELEMENT),
                _ => (helpers::MERGE_SKETCH, helpers::ADD_TO_SKETCH),
            };
            let (text, place) =
                (input.is_text().then(|| input.view(e)), e.add_int(group, offset as i64));
            let failed = e.unless(input.null, |e| match text {
                Some((bytes, len)) => e.call(of_text, [e.context(), place, bytes, len]),
                None => e.call(of_number, [e.context(), place, input.word]),
            });
            let failed = e.is_nonzero(failed);
            e.fail_as_called(failed);
        }
        (Fold::Moments, _) => {
            let (helper, (a, b)) = match second {
                Some(second) => {
                    (helpers::ADD_TO_MOMENTS, (e.reinterpret(input.word), e.reinterpret(*second)))
                }
                None => (helpers::MERGE_MOMENTS, input.view(e)),
            };
            let place = e.add_int(group, offset as i64);
            e.unless(input.null, |e| e.call(helper, [place, a, b]));
        }
        (_, Domain::Text { lasting }) => {
            let helper =
                if *fold == Fold::Least { helpers::LEAST_TEXT } else { helpers::GREATEST_TEXT };
            let ((bytes, len), place) = (input.view(e), e.add_int(group, offset as i64));
            let context = if *lasting { e.int(0) } else { e.context() };
            let failed = e.unless(input.null, |e| e.call(helper, [context, place, bytes, len]));
            let failed = e.is_nonzero(failed);
            e.fail_as_called(failed);
        }
        (Fold::Greatest, Domain::Int(bounds))
            if input.null.is_none() && input.bounds() == Bounds::point(bounds.max) =>
        {
            input.store_field(e, group, field);
        }
        _ => {
            let (is_better, before) = improves(e, group, accumulator, input);
            let after = e.select(is_better, input.word, before.word);
            Val::new(after, before.domain).store_field(e, group, field);
        }
    }
}

/// Whether a value replaces the least or greatest so far, and that one.
pub fn improves(
    e: &mut Emitter,
    group: Word,
    accumulator: &Accumulator,
    input: &Val,
) -> (Flag, Val) {
    let before = Val::load_field(e, group, &accumulator.field);
    let (new, old) = (input.comparable(e).word, before.comparable(e).word);
    let is_least = accumulator.fold == Fold::Least;
    let is_better =
        e.compare(if is_least { Comparison::Less } else { Comparison::Greater }, new, old);
    (e.and_not(is_better, input.null), before)
}
