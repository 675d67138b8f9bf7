//! The hash of hash tables. It is independent of the placement hash, and never stored.

use std::hash::BuildHasher;

/// An odd number with no pattern in its bits: 2^64 over the golden ratio.
pub const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// Spreads a key word over all 64 bits.
#[inline(always)]
pub fn mix(word: u64) -> u64 {
    let product = u128::from(word) * u128::from(MULTIPLIER);
    (product as u64 ^ (product >> 64) as u64).wrapping_mul(MULTIPLIER)
}

/// Which of `2^bits` partitions a hash belongs to.
#[inline(always)]
pub fn partition(hash: u64, bits: u32) -> usize {
    (hash >> 32 >> (32 - bits)) as usize
}

/// Where a hash starts in a table of `mask + 1` slots. It uses bits that [`partition`] does not.
#[inline(always)]
pub fn slot(hash: u64, mask: usize) -> usize {
    (hash >> 22) as usize & mask
}

/// Set in the word of a text that is too long to be its own word.
const HASHED: u64 = 1 << 63;

/// The word of no text.
pub const NO_TEXT: u64 = 1;

/// The key word of a text, which is never zero: its length and bytes if they fit, else a hash.
#[inline(always)]
pub fn of_text(text: &[u8]) -> u64 {
    match text.len() {
        len @ ..8 => (len as u64 + 1) << 56 | crate::bytes::prefix(text) >> 8,
        _ => rustc_hash::FxBuildHasher.hash_one(text) | HASHED,
    }
}

/// Whether no other text has this word.
#[inline(always)]
pub fn is_whole_text(word: u64) -> bool {
    word & HASHED == 0
}
