//! Decompresses Snappy, which is most of the work of scanning the usual Parquet file.
//!
//! A general decoder finds an element only when it has decoded the one before, and pages of numbers
//! have two for each value: a literal of a few bytes, and a short copy. This one takes such a pair
//! in one step. A vectorized loop first finds how long a step would be at every position, so that
//! the next one is a single load away. That doubles the speed.

use bytes::Bytes;
use shardlift_builtins::simd::Simd;

use crate::recycled::Recycled;

/// The input whose steps are measured at once.
const WINDOW: usize = 512;
/// How far beyond its position a step may read or write.
const SLACK: usize = 80;
/// The most that a pair may stand for.
const PAIR_BYTES: usize = 32;
/// No three bytes stand for more than 64.
const GREATEST_RATIO: usize = 22;

/// For the tag of a copy: its length in the low byte, above that the high bits of a short offset,
/// and in the high half the mask of the offset's bytes. Other tags have a length that no pair takes.
const COPIES: [u32; 256] = {
    let (mut copies, mut tag) = ([0xff; 256], 0);
    while tag < 256 {
        match tag & 3 {
            1 => copies[tag as usize] = 0xff << 16 | (tag >> 5) << 8 | (4 + (tag >> 2 & 7)),
            2 => copies[tag as usize] = 0xffff << 16 | (1 + (tag >> 2)),
            _ => {}
        }
        tag += 1;
    }
    copies
};

/// `None` if `input` is damaged.
pub fn decompress(input: &Bytes) -> Option<Bytes> {
    let header = input.iter().take(5).position(|&byte| byte < 0x80)? + 1;
    let length = input[..header].iter().rfold(0, |high, byte| high << 7 | usize::from(byte & 0x7f));
    // What could not be compressed is one literal, and need not be copied.
    if let Some((Element::Literal(bytes), [])) = Element::first(&input[header..]) {
        return (bytes.len() == length).then(|| input.slice_ref(bytes));
    }
    if length / GREATEST_RATIO > input.len() {
        return None;
    }
    let mut output = Recycled::new(length + SLACK);
    let written = Simd::detect().run(
        #[inline(always)]
        || fill(&input[header..], output.bytes()),
    );
    (written? == length).then(|| output.freeze().slice(..length))
}

/// Gives the bytes written, which leave the last [`SLACK`] of `output` alone if the input is sound.
#[inline(always)]
fn fill(mut input: &[u8], output: &mut [u8]) -> Option<usize> {
    let (mut written, last) = (0, output.len() - SLACK);
    let (mut copies_at, mut strides) = ([0; WINDOW], [0; WINDOW]);
    while let Some(window) = input.first_chunk::<{ WINDOW + SLACK }>() {
        for at in 0..WINDOW {
            (copies_at[at], strides[at]) = measure(&window[at..at + 6]);
        }
        let mut read = 0;
        while read < WINDOW {
            if written > last {
                return None;
            }
            // SAFETY: both have their slack, and `measure` gives at most 5.
            let pair = unsafe {
                pair(
                    window.as_ptr().add(read),
                    copies_at[read].into(),
                    output.as_mut_ptr(),
                    written,
                )
            };
            if let Some(bytes) = pair {
                (read, written) = (read + usize::from(strides[read]), written + bytes);
            } else {
                let (element, rest) = Element::first(&input[read..])?;
                written = element.write(&input[read + 1..], output, written)?;
                read = input.len() - rest.len();
            }
        }
        input = &input[read..];
    }
    while !input.is_empty() {
        let (element, rest) = Element::first(input)?;
        (written, input) = (element.write(&[], output, written)?, rest);
    }
    Some(written)
}

/// Where the copy starts and where it ends, if these bytes start a pair. Its literal may be absent.
#[inline(always)]
fn measure(bytes: &[u8]) -> (u8, u8) {
    let (mut start, mut tag) = (0, bytes[0]);
    for length in 1..5 {
        let is_literal = u8::from(bytes[0] == 4 * (length - 1)).wrapping_neg();
        start |= is_literal & (length + 1);
        tag |= is_literal & bytes[usize::from(length) + 1];
    }
    (start, start + 1 + (tag & 3))
}

/// Writes the pair at `input` and gives its length, unless it is none or its copy is not simple.
///
/// # Safety
/// [`SLACK`] bytes must follow `input`, and the first `written` of `output`. `copy_at` is at most 5.
#[inline(always)]
unsafe fn pair(input: *const u8, copy_at: usize, output: *mut u8, written: usize) -> Option<usize> {
    type Half = [u8; PAIR_BYTES / 2];
    static MASKS: [Half; 2] = [[0xff; _], [0; _]];
    // SAFETY: the caller's promise, and the offset is checked to stay within what is written.
    unsafe {
        let word = u32::from_le_bytes(input.add(copy_at).cast::<[u8; 4]>().read()) as usize;
        let (literal, copy) = (copy_at.saturating_sub(1), COPIES[word & 0xff] as usize);
        let (length, offset) = (literal + (copy & 0xff), word >> 8 & copy >> 16 | copy & 0xff00);
        if length > PAIR_BYTES || length > offset || offset > written {
            return None;
        }
        // Reading and writing from the literal's place on keeps a load in step with the store
        // that it follows, which the processor can then forward.
        let (own, to) = (input.add(1).cast::<Half>().read(), output.add(written));
        let earlier = to.sub(offset).cast::<Half>();
        let mut first = earlier.read();
        let mask = MASKS.as_ptr().add(1).byte_sub(literal).read();
        for i in 0..first.len() {
            first[i] = own[i] & mask[i] | first[i] & !mask[i];
        }
        to.cast::<Half>().write(first);
        if length > size_of::<Half>() {
            to.cast::<Half>().add(1).write(earlier.add(1).read());
        }
        Some(length)
    }
}

enum Element<'a> {
    Literal(&'a [u8]),
    Copy { offset: usize, length: usize },
}

impl<'a> Element<'a> {
    /// With what follows it.
    #[inline(always)]
    fn first(input: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (&tag, rest) = input.split_first()?;
        let (tag, high) = (usize::from(tag), usize::from(tag >> 2));
        let number = |bytes: usize| {
            let (number, rest) = rest.split_at_checked(bytes)?;
            Some((number.iter().rfold(0, |high, &byte| high << 8 | usize::from(byte)), rest))
        };
        let copy = |(offset, rest), length| (Self::Copy { offset, length }, rest);
        match tag & 3 {
            0 => {
                let (last, rest) = if high < 60 { (high, rest) } else { number(high - 59)? };
                rest.split_at_checked(last + 1).map(|(bytes, rest)| (Self::Literal(bytes), rest))
            }
            1 => number(1).map(|(low, rest)| copy((tag >> 5 << 8 | low, rest), 4 + (high & 7))),
            2 => number(2).map(|offset| copy(offset, high + 1)),
            _ => number(4).map(|offset| copy(offset, high + 1)),
        }
    }

    /// Gives the new end. With all that comes `after_tag`, a short literal needs no call to move it.
    #[inline(always)]
    fn write(self, after_tag: &[u8], output: &mut [u8], written: usize) -> Option<usize> {
        match self {
            Self::Literal(bytes) => {
                let room = output.get_mut(written..)?;
                match after_tag.first_chunk::<16>().zip(room.first_chunk_mut()) {
                    Some((from, to)) if from.as_ptr() == bytes.as_ptr() && bytes.len() <= 16 => {
                        *to = *from;
                    }
                    _ => room.get_mut(..bytes.len())?.copy_from_slice(bytes),
                }
                Some(written + bytes.len())
            }
            Self::Copy { offset, length } => {
                let (start, end) = (written.checked_sub(offset)?, written + length);
                if offset == 0 || end > output.len() {
                    return None;
                }
                // A copy that overlaps its source repeats it.
                let mut at = written;
                while at < end {
                    let part = (end - at).min(at - start);
                    output.copy_within(start..start + part, at);
                    at += part;
                }
                Some(end)
            }
        }
    }
}
