//! A join filter's keys as bytes. Each goes as its distance from the last, which for a bitmap's keys
//! is small. The distances of a block all take the same number of bits, so reading needs no branch.
//!
//! A block is a byte for its number of keys, one for their bits, and then these bits.

use shardlift_plan::{Error, Result, SqlState};

const BLOCK_KEYS: usize = 128;
/// Ends the blocks, so that a whole `u128` can be read wherever a distance starts.
const END: [u8; 16] = [0; _];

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
    let message = "another node sent a malformed join filter";
    if bytes == END {
        Ok(Some(keys))
    } else {
        Err(Error::new(SqlState::PROTOCOL_VIOLATION, message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
