//! Tests a column against a [`KeySet`]. A vectorized loop finds each key's word and bits, and a
//! second loop reads the words.

use shardlift_plan::Bounds;

use super::selection::{Bits, Selection};
use super::{Block, Code, with_codes};
use crate::column::BLOCK_ROWS;
use crate::key_set::{KeySet, Members};
use crate::simd::Simd;

pub struct Scratch {
    codes: [u64; BLOCK_ROWS],
    places: Places,
}

/// For each key, a 32-bit word of the set and the bits that must be set in it.
struct Places {
    words: [u32; BLOCK_ROWS],
    bits: [u32; BLOCK_ROWS],
}

impl Default for Scratch {
    fn default() -> Self {
        Self { codes: [0; _], places: Places { words: [0; _], bits: [0; _] } }
    }
}

pub fn test(
    set: &KeySet,
    block: &Block,
    selection: &mut Selection,
    scratch: &mut Scratch,
    simd: Simd,
) {
    let Scratch { codes: gathered, places } = scratch;
    let words = with_codes!(block, |codes| {
        let codes = if selection.is_all() {
            codes
        } else {
            let gathered = &mut bytemuck::cast_slice_mut(gathered)[..selection.len()];
            gathered
                .iter_mut()
                .zip(selection.rows())
                .for_each(|(to, &row)| *to = codes[usize::from(row)]);
            &*gathered
        };
        locate(set, block, codes, places, simd)
    });
    let len = selection.len();
    places.words[len..len.next_multiple_of(8)].fill(0);
    // SAFETY: `locate` only names words of the set.
    selection.retain(unsafe { read(words, places, len.div_ceil(8), simd) }, simd);
}

fn locate<'a, T: Code>(
    set: &'a KeySet,
    block: &Block,
    codes: &[T],
    places: &mut Places,
    simd: Simd,
) -> &'a [u32] {
    #[inline(always)]
    fn fill<T: Code>(
        codes: &[T],
        places: &mut Places,
        simd: Simd,
        place: impl Fn(u64) -> (u32, u32),
    ) {
        simd.run(
            #[inline(always)]
            move || {
                for ((word, bits), &code) in
                    places.words.iter_mut().zip(&mut places.bits).zip(codes)
                {
                    (*word, *bits) = place(code.into());
                }
            },
        );
    }
    let base = block.base() as u64;
    let (bitmap, min, shift) = match &set.members {
        Members::Exactly(bitmap) => (bitmap, bitmap.min, 0),
        Members::Nearly(coarse) => (&coarse.bitmap, coarse.min, coarse.shift),
        Members::Perhaps(bloom) => {
            let (shape, Bounds { min, max }) = (bloom.shape, block.bounds());
            // If all keys have the same high half, a vector holds twice as many.
            if min >> 32 == max >> 32 {
                let (base, high) = (base as u32, (min >> 32) as u32);
                fill(codes, places, simd, move |code| {
                    shape.locate_halves((code as u32).wrapping_add(base), high)
                });
            } else {
                fill(codes, places, simd, move |code| shape.locate(code.wrapping_add(base)));
            }
            return &bloom.words;
        }
    };
    let place = |position: u32| (position / 32, 1 << (position % 32));
    let (offset, bits, min) = (base.wrapping_sub(min as u64), bitmap.bits, i128::from(min));
    // Within these bounds, a position that wraps in 32 bits is still past the last bit.
    if block.bounds().within(Bounds::new(min - (1 << 31), min + (1 << 32) - 1)) {
        fill(codes, places, simd, move |code| {
            place(((code as u32).wrapping_add(offset as u32) >> shift).min(bits as u32))
        });
    } else {
        fill(codes, places, simd, move |code| {
            place((code.wrapping_add(offset) >> shift).min(bits) as u32)
        });
    }
    bytemuck::cast_slice(&bitmap.words)
}

/// # Safety
/// The first `8 * groups` places must name items of `words`.
unsafe fn read(words: &[u32], places: &Places, groups: usize, simd: Simd) -> Bits {
    let mut found: Bits = [0; _];
    let bytes = &mut bytemuck::cast_slice_mut::<u64, u8>(&mut found)[..groups];
    let groups = bytes
        .iter_mut()
        .zip(places.words.as_chunks::<8>().0.iter().zip(places.bits.as_chunks::<8>().0));
    #[cfg(target_arch = "x86_64")]
    if simd.has_avx2() {
        use std::arch::x86_64::*;
        simd.run(
            #[inline(always)]
            || {
                for (byte, (indexes, bits)) in groups {
                    // SAFETY: `simd` proves AVX2, and the caller promises the indexes.
                    unsafe {
                        let words = _mm256_i32gather_epi32::<4>(
                            words.as_ptr().cast(),
                            bytemuck::cast(*indexes),
                        );
                        let absent = _mm256_andnot_si256(words, bytemuck::cast(*bits));
                        let present = _mm256_cmpeq_epi32(absent, _mm256_setzero_si256());
                        *byte = _mm256_movemask_ps(_mm256_castsi256_ps(present)) as u8;
                    }
                }
            },
        );
        return found;
    }
    let _ = simd;
    for (byte, (indexes, bits)) in groups {
        // SAFETY: the caller's promise.
        let present =
            |i: usize| unsafe { words.get_unchecked(indexes[i] as usize) } & bits[i] == bits[i];
        *byte = (0..8).fold(0, |byte, i| byte | u8::from(present(i)) << i);
    }
    found
}
