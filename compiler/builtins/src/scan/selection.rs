//! The rows of a block that have passed, as a list of their numbers.

use crate::column::BLOCK_ROWS;
use crate::simd::Simd;

/// A bit for each row of a block, or for each row of a selection.
pub type Bits = [u64; BLOCK_ROWS / 64];

static EVERY_ROW: [u16; BLOCK_ROWS] = {
    let (mut rows, mut row) = ([0; BLOCK_ROWS], 0);
    while row < BLOCK_ROWS {
        rows[row] = row as u16;
        row += 1;
    }
    rows
};

/// For each byte, the numbers of its set bits.
static SET_BITS: [[u16; 8]; 256] = {
    let (mut table, mut byte) = ([[0; 8]; 256], 0);
    while byte < 256 {
        let (mut rest, mut count) = (byte, 0);
        while rest != 0 {
            table[byte][count] = rest.trailing_zeros() as u16;
            (rest, count) = (rest & (rest - 1), count + 1);
        }
        byte += 1;
    }
    table
};

pub struct Selection {
    /// Whether the rows are the first `len`, and not those in `rows`.
    is_all: bool,
    len: usize,
    /// If so, the list has the right length but is not filled in.
    pub only_counts: bool,
    /// Set while it lists all rows, though only these have passed.
    pending: Option<Bits>,
    rows: [u16; BLOCK_ROWS + 8],
    positions: [u16; BLOCK_ROWS + 8],
}

impl Default for Selection {
    fn default() -> Self {
        Self {
            is_all: true,
            len: 0,
            only_counts: false,
            pending: None,
            rows: [0; _],
            positions: [0; _],
        }
    }
}

impl Selection {
    /// Takes the rows whose byte is all ones and whose bit is set. Either may be absent.
    ///
    /// If bits drop few rows, they wait for the next test, which is fastest on a whole block.
    pub fn start(
        &mut self,
        rows: usize,
        bytes: Option<&[u8; BLOCK_ROWS]>,
        bits: Option<Bits>,
        simd: Simd,
    ) {
        (self.is_all, self.len, self.pending) = (true, rows, bits);
        if let Some(bytes) = bytes {
            self.retain(pack(bytes, simd), simd);
        } else if bits.is_some_and(|bits| bits[0].count_ones() < 32) {
            self.settle(simd);
        }
    }

    /// Drops the rows that [`Self::start`] has left for later.
    pub fn settle(&mut self, simd: Simd) {
        self.pending.take().into_iter().for_each(|bits| self.retain(bits, simd));
    }

    pub fn is_all(&self) -> bool {
        self.is_all
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn rows(&self) -> &[u16] {
        if self.is_all { &EVERY_ROW[..self.len] } else { &self.rows[..self.len] }
    }

    /// Keeps the nth of the rows if bit n is set.
    pub fn retain(&mut self, mut bits: Bits, simd: Simd) {
        if let Some(pending) = self.pending.take() {
            bits.iter_mut().zip(pending).for_each(|(bits, pending)| *bits &= pending);
        }
        let bits = &mut bits[..self.len.div_ceil(64)];
        if let Some(last) = bits.last_mut() {
            *last &= u64::MAX >> (self.len.wrapping_neg() % 64);
        }
        simd.run(
            #[inline(always)]
            || {
                let count = bits.iter().map(|word| word.count_ones() as usize).sum();
                if count == self.len {
                    return;
                } else if self.is_all {
                    if !self.only_counts {
                        list(bits, count, &mut self.rows);
                    }
                } else {
                    list(bits, count, &mut self.positions);
                    for (i, &position) in self.positions[..count].iter().enumerate() {
                        self.rows[i] = self.rows[usize::from(position) % BLOCK_ROWS];
                    }
                }
                (self.is_all, self.len) = (false, count);
            },
        );
    }
}

/// Writes the numbers of the `count` set bits.
#[inline(always)]
pub fn list(bits: &[u64], count: usize, numbers: &mut [u16; BLOCK_ROWS + 8]) {
    let mut len = 0;
    if count <= 2 * bits.len() {
        // Four at a time, present or not, so that the loop's length is predictable.
        for (index, mut word) in bits.iter().copied().enumerate() {
            let end = len + word.count_ones() as usize;
            loop {
                for number in &mut numbers[len % BLOCK_ROWS..][..4] {
                    *number = (64 * index) as u16 + word.trailing_zeros() as u16;
                    word &= word.wrapping_sub(1);
                }
                len += 4;
                if word == 0 {
                    break;
                }
            }
            len = end;
        }
    } else {
        let mut first = [0_u16; 8];
        for byte in bytemuck::cast_slice::<u64, u8>(bits) {
            let set = &SET_BITS[usize::from(*byte)];
            let eight: [u16; 8] = std::array::from_fn(|i| first[i] + set[i]);
            numbers[len % BLOCK_ROWS..][..8].copy_from_slice(&eight);
            len += byte.count_ones() as usize;
            first = first.map(|number| number + 8);
        }
    }
}

pub(super) fn pack(bytes: &[u8; BLOCK_ROWS], simd: Simd) -> Bits {
    let mut bits: Bits = [0; _];
    #[cfg(target_arch = "x86_64")]
    if simd.has_avx2() {
        #[target_feature(enable = "avx2")]
        fn pack_avx2(bytes: &[u8], bits: &mut [u32]) {
            for (bits, bytes) in bits.iter_mut().zip(bytes.as_chunks::<32>().0) {
                *bits = std::arch::x86_64::_mm256_movemask_epi8(bytemuck::cast(*bytes)) as u32;
            }
        }
        // SAFETY: `simd` proves AVX2.
        unsafe { pack_avx2(bytes, bytemuck::cast_slice_mut(&mut bits)) };
        return bits;
    }
    let _ = simd;
    for (bits, bytes) in
        bytemuck::cast_slice_mut::<u64, u8>(&mut bits).iter_mut().zip(bytes.as_chunks().0)
    {
        // The multiplication moves the lowest bit of each byte into the top byte.
        *bits = ((u64::from_le_bytes(*bytes) & 0x0101_0101_0101_0101)
            .wrapping_mul(0x0102_0408_1020_4080)
            >> 56) as u8;
    }
    bits
}
