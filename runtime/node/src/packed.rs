//! A join filter's keys as bytes. Each goes as its distance from the last, which for a bitmap's keys
//! is small. The distances of a block all take the same number of bits, so reading needs no branch.
//!
//! A block is a byte for its number of keys, one for their bits, and then these bits.
//!
//! A dense set that is merged with no other goes as its bitmap instead, which is ready for use.

use std::sync::Arc;

use shardlift_builtins::key_set::{Bitmap, KeySet, Members};
use shardlift_builtins::memory::Memory;
use shardlift_plan::{Error, Result, SqlState};

const BLOCK_KEYS: usize = 128;
/// Ends the blocks, so that a whole `u128` can be read wherever a distance starts.
const END: [u8; 16] = [0; _];
/// Starts a bitmap. No block does so, and neither does the end.
const BITMAP: &[u8] = &[0, 1];
/// With more bits for each key, sending a bitmap costs more than making it from a list does.
const MOST_BITS_PER_KEY: u64 = 16;

/// A set that its readers merge with no other, unless it has more than `most` keys.
pub(crate) fn pack_set(set: &KeySet, most: usize) -> Option<Vec<u8>> {
    if let Members::Exactly(bitmap) = &set.members
        && let keys = bitmap.words.iter().map(|word| u64::from(word.count_ones())).sum::<u64>()
        && keys <= most as u64
        && bitmap.bits <= MOST_BITS_PER_KEY * keys
    {
        let words =
            [bitmap.min as u64, bitmap.bits].into_iter().chain(bitmap.words.iter().copied());
        let words: Vec<_> = words.map(u64::to_le_bytes).collect();
        return Some([BITMAP, words.as_flattened()].concat());
    }
    set.keys(most).map(|keys| pack(&keys))
}

pub(crate) fn is_bitmap(bytes: &[u8]) -> bool {
    bytes.starts_with(BITMAP)
}

pub(crate) fn unpack_bitmap(bytes: &[u8], memory: &Memory) -> Result<KeySet> {
    let Some(([min, bits, words @ ..], [])) = bytes.strip_prefix(BITMAP).map(<[u8]>::as_chunks)
    else {
        return Err(malformed());
    };
    let words = words.iter().map(|word| u64::from_le_bytes(*word));
    let (min, bits) = (i64::from_le_bytes(*min), u64::from_le_bytes(*bits));
    let bitmap = Bitmap::of_words(min, bits, words, memory)?.ok_or_else(malformed)?;
    Ok(KeySet::exactly(Arc::new(bitmap)))
}

pub(crate) fn pack(keys: &[i64]) -> Vec<u8> {
    let (mut bytes, mut last, mut distances) = (Vec::new(), 0, Vec::new());
    for block in keys.chunks(BLOCK_KEYS) {
        distances.clear();
        distances.extend(block.iter().map(|&key| {
            let distance = key.wrapping_sub(std::mem::replace(&mut last, key));
            // The sign goes into the lowest bit.
            (distance << 1 ^ distance >> 63) as u64
        }));
        let bits = distances.iter().fold(1, |all, distance| all | distance).ilog2() + 1;
        bytes.extend([block.len() as u8, bits as u8]);
        let (mut pending, mut filled) = (0_u128, 0);
        for &distance in &distances {
            (pending, filled) = (pending | u128::from(distance) << filled, filled + bits);
            if filled >= 64 {
                bytes.extend((pending as u64).to_le_bytes());
                (pending, filled) = (pending >> 64, filled - 64);
            }
        }
        bytes.extend(&pending.to_le_bytes()[..filled.div_ceil(8) as usize]);
    }
    bytes.extend(END);
    bytes
}

/// The keys, unless there are more than `most`.
pub(crate) fn unpack(mut bytes: &[u8], most: usize) -> Result<Option<Vec<i64>>> {
    let (mut keys, mut last) = (Vec::with_capacity(bytes.len().min(most)), 0_i64);
    while let [count @ 1..=255, bits @ 1..=64, rest @ ..] = bytes
        && let (count, bits) = (usize::from(*count), usize::from(*bits))
        && rest.len() >= (count * bits).div_ceil(8) + END.len()
    {
        if keys.len() + count > most {
            return Ok(None);
        }
        keys.extend((0..count).map(|index| {
            let start = index * bits;
            let word = rest[start / 8..].first_chunk().map_or(0, |it| u128::from_le_bytes(*it));
            let distance = (word >> (start % 8)) as u64 & u64::MAX >> (64 - bits);
            last = last.wrapping_add((distance >> 1) as i64 ^ -((distance & 1) as i64));
            last
        }));
        bytes = &rest[(count * bits).div_ceil(8)..];
    }
    if bytes == END { Ok(Some(keys)) } else { Err(malformed()) }
}

fn malformed() -> Error {
    Error::new(SqlState::PROTOCOL_VIOLATION, "another node sent a malformed join filter")
}

#[cfg(test)]
mod tests {
    use shardlift_builtins::memory::Heap;

    use super::*;

    fn packed_set(keys: &[i64], most: usize) -> Option<Vec<u8>> {
        let bitmap = Bitmap::of(keys, &(Arc::new(Heap) as Memory)).unwrap().unwrap();
        pack_set(&KeySet::exactly(Arc::new(bitmap)), most)
    }

    fn keys_of_bitmap(bytes: &[u8]) -> Result<Vec<i64>> {
        Ok(unpack_bitmap(bytes, &(Arc::new(Heap) as Memory))?.keys(usize::MAX).unwrap())
    }

    #[test]
    fn only_a_dense_set_goes_as_a_bitmap() {
        for first in [i64::MIN, -70, i64::MAX - 3 * 64] {
            let keys: Vec<_> = (0..=64).map(|n| first + 3 * n).collect();
            assert_eq!(packed_set(&keys, 64), None);
            assert_eq!(keys_of_bitmap(&packed_set(&keys, 65).unwrap()), Ok(keys));
        }
        let sparse = packed_set(&[1, 500], 2).unwrap();
        assert!(!is_bitmap(&sparse) && !is_bitmap(&pack(&[])));
        assert_eq!(unpack(&sparse, 2), Ok(Some(vec![1, 500])));
    }

    #[test]
    fn a_bitmap_whose_parts_disagree_is_an_error() {
        let bitmap = |words: &[u64]| {
            let words = words.iter().flat_map(|word| word.to_le_bytes());
            Vec::from_iter(BITMAP.iter().copied().chain(words))
        };
        let sound = bitmap(&[10, 3, 0b101]);
        assert_eq!(keys_of_bitmap(&sound), Ok(vec![10, 12]));
        assert!((0..sound.len()).all(|len| keys_of_bitmap(&sound[..len]).is_err()));
        for words in [[10, 3, 0b1101], [10, 0, 0], [10, 64, 1], [i64::MAX as u64, 3, 1]] {
            assert_eq!(keys_of_bitmap(&bitmap(&words)), Err(malformed()), "{words:?}");
        }
    }

    #[test]
    fn keys_arrive_unchanged() {
        let scattered =
            |bits: u32| (0..300_i64).map(move |n| n.wrapping_mul(0x5851_f42d_4c95_7f2d) >> bits);
        let lists = (0..64).map(|bits| scattered(bits).collect());
        for keys in lists.chain([vec![], vec![i64::MIN, i64::MAX, 0, 0]]) {
            assert_eq!(unpack(&pack(&keys), 300), Ok(Some(keys)));
        }
    }

    #[test]
    fn close_keys_take_less_than_a_byte() {
        let keys: Vec<_> = (0..10_000).map(|n| (1 << 40) + 7 * n).collect();
        assert!(pack(&keys).len() < 6500);
    }

    #[test]
    fn too_many_keys_are_none_and_cut_ones_an_error() {
        let bytes = pack(&Vec::from_iter(0..200));
        assert_eq!(unpack(&bytes, 199), Ok(None));
        assert!((0..bytes.len()).all(|len| unpack(&bytes[..len], 200).is_err()));
    }
}
