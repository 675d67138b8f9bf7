//! Tests of short texts, for which a call of `memcmp` or a loop over single bytes would take longer
//! than the work. Each reads a text as a few words that may overlap.

use std::cmp::Ordering;

/// The first and the last `N` bytes of a text that has at least so many.
#[inline(always)]
fn ends<const N: usize>(text: &[u8]) -> [[u8; N]; 2] {
    [text.first_chunk(), text.last_chunk()].map(|end| end.copied().unwrap_or([0; N]))
}

#[inline(always)]
pub fn same(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len()
        && match a.len() {
            ..8 => prefix(a) == prefix(b),
            8..=16 => ends::<8>(a) == ends::<8>(b),
            17..=32 => ends::<16>(a) == ends::<16>(b),
            // Copies of one row's text are found equal without touching it.
            _ => std::ptr::eq(a, b) || a == b,
        }
}

/// The first eight bytes, filled up with zeros, as a number that orders as they do.
#[inline(always)]
pub fn prefix(text: &[u8]) -> u64 {
    let len = text.len();
    match len {
        0 => 0,
        1..4 => [0, len / 2, len - 1]
            .iter()
            .fold(0, |word, &at| word | u64::from(text[at]) << (56 - 8 * at)),
        4..8 => {
            let [first, last] = ends(text).map(|end| u64::from(u32::from_be_bytes(end)));
            first << 32 | last << (64 - 8 * len)
        }
        _ => u64::from_be_bytes(ends(text)[0]),
    }
}

#[inline(always)]
pub fn compare(a: &[u8], b: &[u8]) -> Ordering {
    prefix(a).cmp(&prefix(b)).then_with(|| match a.len().min(b.len()) {
        ..=8 => a.len().cmp(&b.len()),
        _ => a.cmp(b),
    })
}

/// How many leading bytes agree.
#[inline]
pub fn common(a: &[u8], b: &[u8]) -> usize {
    let shorter = a.len().min(b.len());
    let mismatch = |at: usize| {
        let bits = prefix(&a[at..]) ^ prefix(&b[at..]);
        (bits != 0).then(|| at + bits.leading_zeros() as usize / 8)
    };
    (0..shorter).step_by(8).find_map(mismatch).map_or(shorter, |at| at.min(shorter))
}

/// Where `wanted` first is. For a short one, setting up a searcher would take longer than the
/// search, so its first and last bytes are tried at eight places at once.
#[inline]
pub fn find(text: &[u8], wanted: &[u8]) -> Option<usize> {
    const EACH: u64 = 0x0101_0101_0101_0101;
    if !(1..=16).contains(&wanted.len()) {
        return memchr::memmem::find(text, wanted);
    }
    let last = wanted.len() - 1;
    let places = text.len().checked_sub(last)?;
    let is_at = |at: usize| same(&text[at..at + wanted.len()], wanted);
    let Some(last_start) = places.checked_sub(8) else {
        return (0..places).find(|&at| text[at] == wanted[0] && is_at(at));
    };
    let differences = |at: usize, byte: u8| {
        u64::from_le_bytes(ends(&text[at..at + 8])[0]) ^ (EACH * u64::from(byte))
    };
    for start in (0..places.div_ceil(8)).map(|word| (8 * word).min(last_start)) {
        let word = differences(start, wanted[0]) | differences(start + last, wanted[last]);
        // The top bit of each byte that is zero, and perhaps of some after it.
        let mut candidates = word.wrapping_sub(EACH) & !word & (EACH << 7);
        while candidates != 0 {
            let at = start + candidates.trailing_zeros() as usize / 8;
            if is_at(at) {
                return Some(at);
            }
            candidates &= candidates - 1;
        }
    }
    None
}

#[inline(always)]
pub fn is_ascii(text: &[u8]) -> bool {
    let either = |[a, b]: [u64; 2]| a | b;
    let bits = match text.len() {
        ..8 => prefix(text),
        8..16 => either(ends(text).map(u64::from_ne_bytes)),
        _ => {
            let pieces = text.as_chunks::<16>().0.iter().copied();
            let all = pieces
                .fold(u128::from_ne_bytes(ends(text)[1]), |all, it| all | u128::from_ne_bytes(it));
            either([all as u64, (all >> 64) as u64])
        }
    };
    bits & 0x8080_8080_8080_8080 == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_agrees_with_the_standard_library_wherever_texts_differ() {
        for (len, other_len) in (0..50).flat_map(|len| [(len, len), (len, len + 1), (len, len / 2)])
        {
            for (at, byte) in (0..=len).flat_map(|at| [(at, 0), (at, 1), (at, 0xc3)]) {
                let (mut a, b) = (vec![0; len], vec![0; other_len]);
                a.get_mut(at).into_iter().for_each(|place| *place = byte);
                assert_eq!(same(&a, &b), a == b);
                assert_eq!([compare(&a, &b), compare(&b, &a)], [a.cmp(&b), b.cmp(&a)]);
                assert_eq!(common(&a, &b), a.iter().zip(&b).take_while(|(a, b)| a == b).count());
                assert_eq!(is_ascii(&a), a.is_ascii());
                for wanted in [&[][..], &[byte], &[0, byte], &[byte, 0, 0], &b[..other_len / 2]] {
                    assert_eq!(find(&a, wanted), memchr::memmem::find(&a, wanted));
                }
            }
        }
    }
}
