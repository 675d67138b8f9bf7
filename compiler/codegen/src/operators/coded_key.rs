//! A join key that the table holds as a dictionary's code. The probing side finds the code of its
//! own text, so the table is one of integers, often a dense one, and no text is compared in it.

use std::sync::Arc;

use shardlift_builtins::column::Dictionary;
use shardlift_builtins::helpers;
use shardlift_builtins::memory::Address;
use shardlift_builtins::row::Domain;
use shardlift_plan::Bounds;

use crate::emitter::Emitter;
use crate::value::Val;

/// The code of a text in `dictionary`, or its length if that lacks the text.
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
