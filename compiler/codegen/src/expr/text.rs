//! Text without calls: tests against short constants, and parts at constant places.

use shardlift_builtins::call::Context;
use shardlift_builtins::function::{as_like, definition};
use shardlift_plan::{Comparison, DataType, Expr, ExprKind};

use super::call;
use super::logic::Truth;
use crate::emitter::{Emitter, Flag, Word};
use crate::row::Row;
use crate::value::Val;

/// Longer constants are compared by a call.
pub const LONGEST_INLINE_TEXT: usize = 32;

/// So many rows repay the compiling of a quick way beside a call.
pub const MANY_ROWS: f64 = 65_536.0;

impl Row {
    /// A `substring` or `left` with constant bounds. Where the text begins with enough ASCII, its
    /// characters are its bytes.
    pub(super) fn excerpt(&mut self, e: &mut Emitter, expr: &Expr) -> Option<Val> {
        use DataType::{Integer, Text};
        let ExprKind::Call(function) = expr.kind else { return None };
        let number = |at: usize| usize::try_from(expr.args[at].as_literal()?.as_int()?).ok();
        let (skipped, count) = match (definition(function).name, definition(function).parameters) {
            ("substring" | "substr", [Text, Integer, Integer]) => {
                (number(1)?.checked_sub(1)?, number(2)?)
            }
            ("left", [Text, Integer]) => (0, number(1)?),
            _ => return None,
        };
        let end = skipped + count;
        if !(1..=LONGEST_INLINE_TEXT).contains(&end) || e.expected_rows < MANY_ROWS {
            return None;
        }
        Some(self.strict(e, expr, |e, args| {
            let ((bytes, len), least) = (args[0].view(e), e.int(end as i64));
            let fits = e.compare(Comparison::GreaterOrEqual, len, least);
            let (head, _) = readable(e, bytes, fits);
            let all = pieces(end).fold(e.int(0), |all, (start, width)| {
                let piece = e.load(head, start, width);
                e.bit_or(all, piece)
            });
            let high_bits = e.mask(all, constant_word(&[0x80; 8][..end.min(8)]));
            let is_ascii = e.equals_int(high_bits, 0);
            let [bytes, len] = e.usually(
                &[fits, is_ascii],
                |e| [e.add_int(bytes, skipped as i64), e.int(count as i64)],
                |e| call::apply(e, function, expr, args).view(e).into(),
            );
            Val::text(bytes, len, false)
        }))
    }

    /// A LIKE that only asks for a start and an end.
    pub(super) fn test_affixes(&mut self, e: &mut Emitter, expr: &Expr) -> Option<Truth> {
        let (operand, like) = as_like(expr)?;
        let (start, end) = like.affixes()?;
        if start.len().max(end.len()) > LONGEST_INLINE_TEXT {
            return None;
        }
        let operand = self.evaluate(e, operand);
        let ((bytes, len), least) = (operand.view(e), e.int((start.len() + end.len()) as i64));
        let fits = e.compare(Comparison::GreaterOrEqual, len, least);
        let after = e.add(bytes, len);
        let tail = e.add_int(after, -(end.len() as i64));
        let [starts, ends] = [(bytes, start), (tail, end)]
            .map(|(address, text)| e.unless(operand.null, |e| lies_at(e, address, fits, text)));
        let holds = e.and(starts, ends);
        Some(Truth::new(e, holds, operand.null))
    }
}

pub fn is_text(e: &mut Emitter, operand: &Val, constant: &str) -> Flag {
    let (bytes, len) = operand.view(e);
    let same_len = e.equals_int(len, constant.len() as i64);
    lies_at(e, bytes, same_len, constant)
}

/// The first and the last eight bytes of a text, or for a shorter one its key `word` and zero.
pub fn text_ends(e: &mut Emitter, text: &Val, word: Word) -> [Word; 2] {
    let ((bytes, len), seven, zero) = (text.view(e), e.int(7), e.int(0));
    let (fits, after) = (e.below(seven, len), e.add(bytes, len));
    [(bytes, word), (e.add_int(after, -8), zero)].map(|(address, otherwise)| {
        let (address, may_read) = e.unless(text.null, |e| readable(e, address, fits));
        let end = e.load(address, 0, 8);
        e.select(may_read, end, otherwise)
    })
}

/// Whether there is room for `constant` at an address, as `fits` says, and its bytes lie there.
fn lies_at(e: &mut Emitter, address: Word, fits: Flag, constant: &str) -> Flag {
    if constant.is_empty() {
        return fits;
    }
    let (address, may_read) = readable(e, address, fits);
    pieces(constant.len()).fold(may_read, |same, (start, width)| {
        let piece = e.load(address, start, width);
        let same_piece = e.equals_int(piece, constant_word(&constant.as_bytes()[start..][..width]));
        e.and(same, same_piece)
    })
}

/// An address at which a short text can be read, and whether that is the given one. Unless `fits`
/// holds and the mask allows, it is that of something that is always there.
fn readable(e: &mut Emitter, address: Word, fits: Flag) -> (Word, Flag) {
    const { assert!(size_of::<Context>() >= LONGEST_INLINE_TEXT) };
    let may_read = e.active().map_or(fits, |active| e.and(active, fits));
    (e.select(may_read, address, e.context()), may_read)
}

/// The starts and the width of integers that cover so many bytes. They may overlap.
pub fn pieces(len: usize) -> impl Iterator<Item = (usize, usize)> {
    let width = 1 << len.clamp(1, 8).ilog2();
    (0..len).step_by(width).map(move |start| (start.min(len - width), width))
}

/// The integer that these bytes are in memory.
pub fn constant_word(bytes: &[u8]) -> i64 {
    bytes.iter().rfold(0, |word, &byte| word << 8 | i64::from(byte))
}
