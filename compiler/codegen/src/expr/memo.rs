//! Calls within a formula of one column that has far fewer possible values than there are rows.
//! Each driver keeps the result for each value that it has met. For a field of the calendar, the
//! value is a timestamp's day.
//!
//! Unlike a [table](super::tabulate) made beforehand, this allows for arithmetic, casts and calls
//! that would fail for some value, but it tells nothing about the results.

use shardlift_builtins::datetime::DAY;
use shardlift_builtins::function::definition;
use shardlift_builtins::row::{Domain, Packing};
use shardlift_plan::{Expr, ExprKind};

use super::clock;
use crate::emitter::Emitter;
use crate::program::SlotContent;
use crate::row::Row;
use crate::value::Val;

const ROWS_PER_ENTRY: f64 = 32.0;
const MOST_ENTRIES: u128 = 1 << 16;

/// An entry has the result, and then a byte each that say that it is known and that it is NULL.
const KNOWN: usize = 8;
const NULL: usize = 9;
const ENTRY: usize = 16;

impl Row {
    /// The one value that a call's result follows from.
    fn sole_operand(&mut self, e: &mut Emitter, call: &Expr) -> Option<Val> {
        if !super::is_remembered(call) {
            return None;
        } else if matches!(call.kind, ExprKind::Call(function) if definition(function).is_by_day) {
            let at = self.evaluate(e, &call.args[0]);
            return Some(clock::periods(e, &at, DAY)?.with_null(at.null));
        }
        let mut column = None;
        let has_others = call.any(&mut |expr| match expr.kind {
            ExprKind::Column(id) => *column.get_or_insert(id) != id,
            _ => false,
        });
        Some(self.get(e, column.filter(|_| !has_others)?))
    }

    /// `None` if it does not pay. Otherwise `compute` is emitted for the rows with a new value.
    pub(super) fn memoized(
        &mut self,
        e: &mut Emitter,
        call: &Expr,
        compute: impl FnOnce(&mut Self, &mut Emitter) -> Val,
    ) -> Option<Val> {
        let is_a_word = call.ty.is_float() || Domain::of(call.ty).narrow_bounds().is_some();
        if e.expected_rows < 256.0 * ROWS_PER_ENTRY || !is_a_word {
            return None;
        }
        let operand = self.sole_operand(e, call)?;
        let bounds = operand.domain.narrow_bounds()?;
        if bounds.span() >= MOST_ENTRIES || bounds.span() as f64 * ROWS_PER_ENTRY > e.expected_rows
        {
            return None;
        }

        // The last entry is for NULL. Under a mask the operand may be anything.
        let table = e.frame.add(SlotContent::Zeroed(ENTRY * (bounds.span() as usize + 2)));
        let (table, last) = (e.slot(table), e.int(bounds.span() as i64 + 1));
        let code = e.add_int(operand.word, (bounds.min as i64).wrapping_neg());
        let index = e.least_unsigned(code, last);
        let index = operand.null.map_or(index, |null| e.select(null, last, index));
        let entry = e.item(table, index, ENTRY);
        let is_known = e.load_flag(entry, KNOWN);
        let is_masked = e.active().map(|active| e.not(active));
        let is_settled = is_masked.map_or(is_known, |is_masked| e.or(is_known, is_masked));

        let (remembered, mut form) = (self.remembered.len(), None);
        e.rarely_unless(is_settled, |e| {
            let rows = std::mem::take(&mut e.expected_rows);
            let (value, known) = (e.unmasked(|e| compute(self, e)), e.flag(true));
            e.expected_rows = rows;
            e.store(entry, 0, value.word, 8);
            e.store_flag(entry, KNOWN, known);
            value.null.into_iter().for_each(|null| e.store_flag(entry, NULL, null));
            form = Some((value.domain, value.null.is_some()));
        });
        self.remembered.truncate(remembered);
        let (domain, nullable) = form?;
        let value = Val::load(e, entry, 0, &Packing::plain(domain, 8));
        Some(value.with_null(nullable.then(|| e.load_flag(entry, NULL))))
    }
}
