//! Turns the values of a key into the one 64-bit word by which tables find rows.

use shardlift_builtins::row::Domain;
use shardlift_builtins::{hash, helpers};
use shardlift_plan::Bounds;

use crate::emitter::{Emitter, Word};
use crate::value::Val;

/// The bits of a word that hold one value.
#[derive(Clone)]
pub struct Part {
    pub domain: Domain,
    pub bounds: Bounds,
    /// If so, zero is NULL and the values count from one.
    nullable: bool,
    shift: u32,
    bits: u32,
}

/// Values side by side in a word.
#[derive(Clone)]
pub struct Packed {
    pub parts: Vec<Part>,
    /// The greatest word.
    pub last: u64,
}

impl Packed {
    /// `None` if the values do not fit.
    pub fn fitting(values: &[Val]) -> Option<Self> {
        let (mut parts, mut shift, mut last) = (Vec::new(), 0, 0);
        for value in values {
            let (bounds, nullable) = (value.domain.narrow_bounds()?, value.null.is_some());
            let greatest = u64::try_from(bounds.span() + u128::from(nullable)).ok()?;
            let bits = u64::BITS - greatest.leading_zeros();
            if shift + bits > u64::BITS {
                return None;
            }
            parts.push(Part { domain: value.domain.clone(), bounds, nullable, shift, bits });
            last |= greatest.unbounded_shl(shift);
            shift += bits;
        }
        Some(Self { parts, last })
    }

    /// The word of values that lie within the parts' bounds.
    pub fn word(&self, e: &mut Emitter, values: &[Val]) -> Word {
        let mut word = None;
        for (part, value) in self.parts.iter().zip(values).filter(|(part, _)| part.bits > 0) {
            let narrow = e.resize(value.word, false);
            let code = e.add_int(narrow, part.offset().wrapping_neg());
            let code = e.zero_if(value.null.filter(|_| part.nullable), code);
            let shifted = e.shift_left(code, part.shift.into());
            word = Some(word.map_or(shifted, |word| e.add(word, shifted)));
        }
        word.unwrap_or_else(|| e.int(0))
    }
}

impl Part {
    /// A value less its code.
    fn offset(&self) -> i64 {
        (self.bounds.min as i64).wrapping_sub(self.nullable.into())
    }

    pub fn unpack(&self, e: &mut Emitter, word: Word) -> Val {
        let shifted = e.shift_right(word, (self.shift % u64::BITS).into());
        let code = e.mask(shifted, u64::MAX.unbounded_shr(u64::BITS - self.bits) as i64);
        let null = self.nullable.then(|| e.equals_int(code, 0));
        let value = e.add_int(code, self.offset());
        // A dictionary code must be valid under a NULL too.
        let value = e.zero_if(null.filter(|_| matches!(self.domain, Domain::Coded(_))), value);
        Val::new(value, self.domain.clone()).with_null(null)
    }
}

/// A word that is the same for equal keys, whatever the width of their integers, and for NULLs.
/// With `by_code`, it holds only among keys that use the same dictionaries.
pub fn hash(e: &mut Emitter, values: &[Val], by_code: bool) -> Word {
    let mut hash = None;
    for value in values {
        let word = match &value.domain {
            Domain::Coded(_) if by_code => value.word,
            Domain::Coded(dictionary)
                if dictionary.len() as f64 <= (e.expected_rows / 8.0).max(256.0) =>
            {
                let hashes = dictionary.entries().map(|entry| hash::of_text(entry.as_bytes()));
                e.look_up(hashes.collect(), value.word)
            }
            Domain::Coded(_) | Domain::Text { .. } => {
                let (bytes, len) = value.view(e);
                e.unless(value.null, |e| e.call(helpers::HASH_TEXT, [bytes, len]))
            }
            _ => {
                let number = value.comparable(e).word;
                if e.is_wide(number) { fold_wide(e, number) } else { number }
            }
        };
        let word = e.zero_if(value.null, word);
        hash = Some(hash.map_or(word, |hash| {
            let mixed = mix(e, hash);
            e.add(mixed, word)
        }));
    }
    hash.unwrap_or_else(|| e.int(0))
}

/// The low half of a number that fits it, and a mixture of both halves otherwise.
fn fold_wide(e: &mut Emitter, number: Word) -> Word {
    let (low, high) = e.halves(number);
    let sign = e.shift_right_signed(low, 63);
    let excess = e.sub(high, sign);
    let mixed = mix(e, excess);
    e.add(low, mixed)
}

fn mix(e: &mut Emitter, word: Word) -> Word {
    let multiplier = e.int(hash::MULTIPLIER as i64);
    let (low, high) = (e.mul(word, multiplier), e.mul_high(word, multiplier));
    e.bit_xor(low, high)
}
