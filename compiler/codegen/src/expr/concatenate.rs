//! A chain of `||`, whose pieces are joined at once: short ones by the kernel, others by one call.

use shardlift_builtins::call::Context;
use shardlift_builtins::function::{concatenate_all, is_concatenation};
use shardlift_builtins::row::Packing;
use shardlift_plan::{Expr, Value};

use super::text::{LONGEST_INLINE_TEXT, MANY_ROWS, constant_word, pieces};
use crate::emitter::{Emitter, Word};
use crate::row::Row;
use crate::value::Val;

/// Each takes room on the kernel's stack.
const MOST_PIECES: usize = 32;
const MOST_INLINE_PIECES: usize = 8;

/// A piece is short if it has fewer bytes than this power of two.
const SHORT: i64 = 16;

struct Piece<'a> {
    bytes: Word,
    len: Word,
    /// If it is a short one.
    constant: Option<&'a str>,
}

impl Row {
    pub(super) fn concatenated(&mut self, e: &mut Emitter, expr: &Expr) -> Option<Val> {
        let (mut first, mut rest) = (Some(expr).filter(|expr| is_concatenation(expr))?, Vec::new());
        while is_concatenation(first) && rest.len() < MOST_PIECES {
            rest.push(&first.args[1]);
            first = &first.args[0];
        }
        let (mut chain, mut null) = (Vec::new(), None);
        for piece in [first].into_iter().chain(rest.into_iter().rev()) {
            let value = self.evaluate(e, piece);
            null = e.either(null, value.null);
            let ((bytes, len), text) = (value.view(e), piece.as_literal().and_then(Value::as_text));
            let constant = text.filter(|text| text.len() <= LONGEST_INLINE_TEXT);
            chain.push(Piece { bytes, len, constant });
        }
        let call = |e: &mut Emitter| {
            let mut slots = vec![vec![e.int(chain.len() as i64)]];
            slots.extend(chain.iter().map(|piece| vec![piece.bytes, piece.len]));
            let (result, _) = e.call_entry(concatenate_all, &slots, true);
            Val::load(e, result, 0, &Packing::arrow(expr.ty)).view(e).into()
        };
        let is_inline = chain.len() <= MOST_INLINE_PIECES && e.expected_rows >= MANY_ROWS;
        let [bytes, len] =
            e.unless(null, |e| if is_inline { join(e, &chain, call) } else { call(e) });
        Some(Val::text(bytes, len, false).with_null(null))
    }
}

/// The address and the length of the joined text, which lies in the context's scratch arena.
fn join(
    e: &mut Emitter,
    chain: &[Piece],
    call: impl FnOnce(&mut Emitter) -> [Word; 2],
) -> [Word; 2] {
    let lens = chain.iter().filter(|piece| piece.constant.is_none()).map(|piece| piece.len);
    let (any_len, short) = (lens.fold(e.int(0), |any, len| e.bit_or(any, len)), e.int(SHORT));
    let most = chain.iter().map(|piece| piece.constant.map_or(SHORT, |text| text.len() as i64));
    let [start, end] = Context::SCRATCH_ROOM.map(|offset| e.load(e.context(), offset, 8));
    let furthest = e.add_int(start, most.sum());
    let conditions = [e.below(any_len, short), e.below(furthest, end)];
    let write = |e: &mut Emitter| {
        let next = chain.iter().fold(start, |to, piece| {
            match piece.constant {
                Some(text) => write_constant(e, text, to),
                None => copy_short(e, piece, to),
            }
            e.add(to, piece.len)
        });
        e.store(e.context(), Context::SCRATCH_ROOM[0], next, 8);
        [start, e.sub(next, start)]
    };
    e.usually(&conditions, write, call)
}

fn write_constant(e: &mut Emitter, text: &str, to: Word) {
    for (start, width) in pieces(text.len()) {
        let word = e.int(constant_word(&text.as_bytes()[start..][..width]));
        e.store(to, start, word, width);
    }
}

/// Reads no byte outside the piece, and takes one of only three ways whatever its length.
fn copy_short(e: &mut Emitter, &Piece { bytes, len, .. }: &Piece, to: Word) {
    let copy = |e: &mut Emitter, starts: &[Word], width| {
        for &start in starts {
            let (from, to) = (e.add(bytes, start), e.add(to, start));
            let word = e.load(from, 0, width);
            e.store(to, 0, word, width);
        }
    };
    let (zero, three) = (e.int(0), e.int(3));
    let (has_four, has_any) = (e.below(three, len), e.is_nonzero(len));
    let by_fours = |e: &mut Emitter| {
        let (half, last) = (e.shift_right(len, 1), e.add_int(len, -4));
        let second = e.mask(half, 4);
        let third = e.sub(last, second);
        copy(e, &[zero, second, third, last], 4);
    };
    let by_ones = |e: &mut Emitter| {
        let (middle, last) = (e.shift_right(len, 1), e.add_int(len, -1));
        copy(e, &[zero, middle, last], 1);
    };
    e.if_else(has_four, by_fours, |e| e.if_else(has_any, by_ones, |_| {}));
}
