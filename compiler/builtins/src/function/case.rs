//! Upper and lower case. A character whose other case is several characters stays as it is.

use std::sync::LazyLock;

use shardlift_plan::{DataType, Expr, ExprKind, Result};

use super::definition;
use super::signature::{Output, Slots, buffer, recycle};
use crate::bytes;
use crate::call::{Context, Outcome, TextView};

/// A text that is to be put into upper case, or else into lower.
pub(super) struct Cased<'a, const UPPER: bool>(pub &'a str);

#[inline(always)]
pub(super) fn recased(letter: char, upper: bool) -> char {
    fn single(mut cased: impl ExactSizeIterator<Item = char>) -> Option<char> {
        if cased.len() == 1 { cased.next() } else { None }
    }
    fn searched(letter: char, upper: bool) -> char {
        let cased =
            if upper { single(letter.to_uppercase()) } else { single(letter.to_lowercase()) };
        cased.unwrap_or(letter)
    }
    /// For the characters of up to two bytes, among which are most alphabets that have case.
    static COMMON: LazyLock<Vec<[char; 2]>> = LazyLock::new(|| {
        ('\0'..'\u{800}').map(|it| [searched(it, false), searched(it, true)]).collect()
    });
    COMMON.get(letter as usize).map_or_else(|| searched(letter, upper), |it| it[usize::from(upper)])
}

/// The argument, if this is a call of `lower`.
pub fn as_lowered(expr: &Expr) -> Option<&Expr> {
    let ExprKind::Call(function) = expr.kind else { return None };
    (definition(function).name == "lower").then(|| &expr.args[0])
}

pub fn with_lowered<T>(text: &str, work: impl FnOnce(&str) -> T) -> T {
    let is_ascii = bytes::is_ascii(text.as_bytes());
    let mut lowered = if is_ascii { buffer() + text } else { Cased::<false>(text).by_character() };
    lowered.make_ascii_lowercase();
    let result = work(&lowered);
    recycle(lowered);
    result
}

impl<const UPPER: bool> Cased<'_, UPPER> {
    fn by_character(self) -> String {
        let mut cased = buffer();
        for letter in self.0.chars() {
            cased.push(recased(letter, UPPER));
        }
        cased
    }
}

impl<const UPPER: bool> Output for Cased<'_, UPPER> {
    const TYPE: DataType = DataType::Text;

    #[inline(always)]
    fn store(self, slots: &mut Slots, context: &mut Context) -> Result<Outcome> {
        let (text, len) = (self.0.as_bytes(), self.0.len());
        if !bytes::is_ascii(text) {
            return self.by_character().store(slots, context);
        }
        let room = context.scratch.room(len.max(8))?;
        // SAFETY: each word lies within the room, which is new.
        let put = |at: usize, word| unsafe {
            *room.add(at).cast() = ascii_word::<UPPER>(word).to_be_bytes()
        };
        let last = len.saturating_sub(8);
        (0..last).step_by(8).for_each(|at| put(at, bytes::prefix(&text[at..at + 8])));
        put(last, bytes::prefix(&text[last..]));
        Ok(slots.give_text(TextView { bytes: room, len }))
    }
}

/// Changes eight ASCII characters at once. No sum carries into the next byte.
#[inline(always)]
fn ascii_word<const UPPER: bool>(word: u64) -> u64 {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let first = u64::from(if UPPER { b'a' } else { b'A' });
    let is_at_least = |letter: u64| word + (0x80 - letter) * EACH;
    word ^ (is_at_least(first) & !is_at_least(first + 26) & (0x80 * EACH)) >> 2
}
