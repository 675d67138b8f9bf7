//! Parquet's hybrid of repeated and bit-packed runs, which holds levels and dictionary indexes.

use bytes::Bytes;
use shardlift_builtins::simd::Simd;

pub struct Runs {
    bytes: Bytes,
    /// Of the next header, or of the next group of eight in a packed run.
    position: usize,
    width: usize,
    /// Values left in the current run, apart from those in `group`.
    left: usize,
    /// The value of the current run, unless it is packed.
    repeated: Option<u32>,
    /// A group that has been unpacked, and how many of its values have been taken.
    group: [u32; 8],
    taken: usize,
}

impl Runs {
    /// `None` if no value can have `width` bits.
    pub fn new(bytes: Bytes, width: u8) -> Option<Self> {
        let width = usize::from(width);
        (width <= 32).then_some(Self {
            bytes,
            position: 0,
            width,
            left: 0,
            repeated: None,
            group: [0; 8],
            taken: 8,
        })
    }

    fn byte(&mut self) -> Option<u8> {
        self.position += 1;
        self.bytes.get(self.position - 1).copied()
    }

    fn start_run(&mut self) -> Option<()> {
        let mut header = 0;
        for shift in (0..35).step_by(7) {
            let byte = self.byte()?;
            header |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        (self.left, self.repeated) = if header & 1 == 1 {
            (8 * (header >> 1), None)
        } else {
            let value = (0..self.width.div_ceil(8))
                .try_fold(0, |value, i| Some(value | u32::from(self.byte()?) << (8 * i)));
            (header >> 1, Some(value?))
        };
        Some(())
    }

    /// Passes the next `count` values if they are one run of `value`, and says whether they were.
    pub fn skip_run_of(&mut self, value: u32, count: usize) -> bool {
        let is_at_a_run = self.taken == 8 && (self.left > 0 || self.start_run().is_some());
        let found = is_at_a_run && self.repeated == Some(value) && self.left >= count;
        self.left -= if found { count } else { 0 };
        found
    }

    /// Fills `values`, or gives `None` if the bytes end first.
    pub fn read(&mut self, mut values: &mut [u32]) -> Option<()> {
        while !values.is_empty() {
            let count = match self.repeated {
                _ if self.taken < 8 => {
                    let count = values.len().min(8 - self.taken);
                    values[..count].copy_from_slice(&self.group[self.taken..][..count]);
                    self.taken += count;
                    count
                }
                _ if self.left == 0 => self.start_run().map(|()| 0)?,
                Some(value) => {
                    let count = values.len().min(self.left);
                    values[..count].fill(value);
                    self.left -= count;
                    count
                }
                None if values.len() < 8 => {
                    let mut group = [[0; 8]];
                    self.unpack(&mut group)?;
                    (self.group, self.taken) = (group[0], 0);
                    0
                }
                None => {
                    let count = values.len().min(self.left) / 8 * 8;
                    self.unpack(values[..count].as_chunks_mut().0)?;
                    count
                }
            };
            values = &mut values[count..];
        }
        Some(())
    }

    fn unpack(&mut self, groups: &mut [[u32; 8]]) -> Option<()> {
        let rest = self.bytes.get(self.position..)?;
        // A writer may leave out the bytes of the last group that hold no value.
        if self.width > 0 && rest.len() <= (groups.len() - 1) * self.width {
            return None;
        }
        let done = unpack_wide(rest, self.width, groups, Simd::detect());
        let (rest, last) = (&rest[done * self.width..], &mut groups[done..]);
        macro_rules! by_width {
            ($($width:literal)*) => {
                match self.width {
                    $($width => unpack::<$width>(rest, last),)*
                    _ => last.fill([0; 8]),
                }
            };
        }
        by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32);
        self.position += groups.len() * self.width;
        self.left -= 8 * groups.len();
        Some(())
    }
}

/// Unpacks the first groups with vector instructions, if it can, and says how many.
fn unpack_wide(bytes: &[u8], width: usize, groups: &mut [[u32; 8]], simd: Simd) -> usize {
    #[cfg(target_arch = "x86_64")]
    // A value must lie within four bytes, at whichever bit it starts.
    if simd.has_avx2() && (1..=25).contains(&width) {
        use std::arch::x86_64::*;
        // Each half of a register has four values, and is loaded from the byte of its first.
        let second = width / 2;
        let count = groups.len().min(bytes.len().saturating_sub(second + 16) / width);
        // SAFETY: `simd` proves AVX2, and `count` keeps both loads within `bytes`.
        simd.run(
            #[inline(always)]
            || unsafe {
                let starts = _mm256_mullo_epi32(
                    _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7),
                    _mm256_set1_epi32(width as i32),
                );
                let skipped = _mm256_set_m128i(_mm_set1_epi32(second as i32), _mm_setzero_si128());
                let first_bytes = _mm256_sub_epi32(_mm256_srli_epi32::<3>(starts), skipped);
                let spread = _mm256_mullo_epi32(first_bytes, _mm256_set1_epi32(0x0101_0101));
                let picks = _mm256_add_epi32(spread, _mm256_set1_epi32(0x0302_0100));
                let shifts = _mm256_and_si256(starts, _mm256_set1_epi32(7));
                let mask = _mm256_set1_epi32((1 << width) - 1);
                for (number, group) in groups[..count].iter_mut().enumerate() {
                    let start = bytes.as_ptr().add(number * width);
                    let halves = _mm256_loadu2_m128i(start.add(second).cast(), start.cast());
                    let values = _mm256_srlv_epi32(_mm256_shuffle_epi8(halves, picks), shifts);
                    *group = bytemuck::cast(_mm256_and_si256(values, mask));
                }
            },
        );
        return count;
    }
    let _ = (bytes, width, groups, simd);
    0
}

fn unpack<const WIDTH: usize>(bytes: &[u8], groups: &mut [[u32; 8]]) {
    /// A group's bytes, and enough after them to read a whole word at any value.
    type Window = [u8; 40];
    let values = |window: &Window| {
        std::array::from_fn(|i| {
            let word = u64::from_le_bytes(std::array::from_fn(|byte| window[i * WIDTH / 8 + byte]));
            (word >> (i * WIDTH % 8) & ((1 << WIDTH) - 1)) as u32
        })
    };
    for (number, group) in groups.iter_mut().enumerate() {
        let rest = &bytes[number * WIDTH..];
        *group = match rest.first_chunk() {
            Some(window) => values(window),
            None => values(&std::array::from_fn(|i| rest.get(i).copied().unwrap_or(0))),
        };
    }
}
