//! Joins by text of which one side has a dictionary, so that no row's text needs to be compared.

use std::sync::Arc;

use shardlift_builtins::column::Dictionary;
use shardlift_builtins::helpers;
use shardlift_builtins::join::JoinTable;
use shardlift_builtins::memory::Address;
use shardlift_builtins::row::Domain;
use shardlift_plan::{Bounds, Join};

use crate::emitter::{Emitter, Flag, Word};
use crate::row::Row;
use crate::value::Val;

/// The code of a text in the `dictionary` of a table's key, or its length if that lacks the text.
/// The table is thus one of integers, and often a dense one.
pub fn code_in(e: &mut Emitter, text: &Val, dictionary: &Arc<Dictionary>) -> Val {
    let absent = dictionary.len();
    let code = match &text.domain {
        Domain::Coded(own) if Arc::ptr_eq(own, dictionary) => text.word,
        Domain::Coded(own) if own.len() as f64 <= e.expected_rows => {
            let codes = own.entries().map(|entry| dictionary.find(entry).unwrap_or(absent) as u32);
            e.look_up(codes.collect(), text.word)
        }
        _ => {
            let (bytes, len) = text.view(e);
            let entries = e.address_in(Arc::as_ptr(dictionary) as Address, dictionary.clone());
            e.unless(text.null, |e| e.call(helpers::CODE_OF_TEXT, [entries, bytes, len]))
        }
    };
    Val::new(code, Domain::Int(Bounds::new(0, absent as i128))).with_null(text.null)
}

/// Where the left key is a code and the table has each text once, each entry is looked up now.
/// Gives the match of the left row or the missing row, and whether its key is NULL.
pub fn row_by_code(
    e: &mut Emitter,
    row: &mut Row,
    join: &Join,
    table: &JoinTable,
) -> Option<(Word, Option<Flag>)> {
    const ROWS_PER_ENTRY: f64 = 8.0;
    let [key] = &join.keys[..] else { return None };
    let code = row.get(e, key.left.as_column().filter(|_| !key.null_safe)?.id);
    let Domain::Coded(dictionary) = &code.domain else { return None };
    if dictionary.len() as f64 * ROWS_PER_ENTRY > e.expected_rows {
        return None;
    }
    let rows = dictionary.entries().map(|entry| table.row_of_text(entry)).collect::<Option<_>>()?;
    Some((e.look_up::<Address>(rows, code.word), code.null))
}
