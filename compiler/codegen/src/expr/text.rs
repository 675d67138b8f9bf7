//! Text with fewer calls: tests against short constants need none, and a chain of `||` needs one.

use shardlift_builtins::call::Context;
use shardlift_builtins::function::{as_like, concatenate_all, is_concatenation};
use shardlift_builtins::row::Packing;
use shardlift_plan::{Comparison, Expr};

use super::logic::Truth;
use crate::emitter::{Emitter, Flag, Word};
use crate::row::Row;
use crate::value::Val;

/// Longer constants are compared by a call.
pub const LONGEST_INLINE_TEXT: usize = 32;

/// Each takes room on the kernel's stack.
const MOST_PIECES: usize = 32;

impl Row {
    /// Joins all the pieces of a chain of `||` at once.
    pub(super) fn concatenated(&mut self, e: &mut Emitter, expr: &Expr) -> Option<Val> {
        let (mut first, mut rest) = (Some(expr).filter(|expr| is_concatenation(expr))?, Vec::new());
        while is_concatenation(first) && rest.len() < MOST_PIECES {
            rest.push(&first.args[1]);
            first = &first.args[0];
        }
        let (mut slots, mut null) = (vec![vec![e.int(rest.len() as i64 + 1)]], None);
        for piece in [first].into_iter().chain(rest.into_iter().rev()) {
            let piece = self.evaluate(e, piece);
            null = e.either(null, piece.null);
            slots.push(<[Word; 2]>::from(piece.view(e)).into());
        }
        let (result, _) = e.unless(null, |e| e.call_entry(concatenate_all, &slots, true));
        Some(Val::load(e, result, 0, &Packing::arrow(expr.ty)).with_null(null))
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

/// Whether there is room for `constant` at an address, as `fits` says, and its bytes lie there.
/// They are compared in pieces that may overlap.
fn lies_at(e: &mut Emitter, address: Word, fits: Flag, constant: &str) -> Flag {
    let constant = constant.as_bytes();
    let Some(width) = [8, 4, 2, 1].into_iter().find(|&width| width <= constant.len()) else {
        return fits;
    };
    // Where the text may not be read, something that is always there is read in its place.
    const { assert!(size_of::<Context>() >= LONGEST_INLINE_TEXT) };
    let may_read = e.active().map_or(fits, |active| e.and(active, fits));
    let address = e.select(may_read, address, e.context());
    let starts = (0..constant.len()).step_by(width).map(|start| start.min(constant.len() - width));
    starts.fold(may_read, |same, start| {
        let wanted = constant[start..start + width]
            .iter()
            .rfold(0, |word, &byte| word << 8 | i64::from(byte));
        let piece = e.load(address, start, width);
        let same_piece = e.equals_int(piece, wanted);
        e.and(same, same_piece)
    })
}
