//! Puts a block's column into the layout that a kernel was compiled for, where it has another.

use super::{Block, Code, with_codes};
use crate::call::TextView;
use crate::column::{Coding, Dictionary, decompress};
use crate::memory::Address;
use crate::row::{Domain, Packing};

/// For each byte, its bits as bytes of 0 or 1.
static SPREAD: [u64; 256] = {
    let (mut table, mut bits) = ([0; 256], 0);
    while bits < 256 {
        let apart = (bits as u64 * 0x0101_0101_0101_0101) & 0x8040_2010_0804_0201;
        table[bits] = (apart + 0x7f7f_7f7f_7f7f_7f7f) >> 7 & 0x0101_0101_0101_0101;
        bits += 1;
    }
    table
};

/// Room for one column of one batch. What it returns lasts until it is used again.
#[derive(Default)]
pub struct Decoder {
    views: Vec<TextView>,
    decompressed: Vec<u8>,
    numbers: Vec<i128>,
    nulls: Vec<u64>,
}

impl<'a> Block<'a> {
    /// The bytes of all of the block's texts, as they are stored.
    fn text(&self) -> &'a [u8] {
        let start = |block: usize| self.column.blocks[block] as usize;
        &self.column.text[start(self.number)..start(self.number + 1)]
    }
}

impl Decoder {
    /// The block's values with `packing`'s width. Codes keep the block's base.
    pub fn values(
        &mut self,
        block: &Block,
        packing: &Packing,
        dictionary: Option<&Dictionary>,
    ) -> Address {
        if matches!(packing.domain, Domain::Text { .. }) {
            return self.views(block, dictionary).0.as_ptr() as Address;
        } else if packing.width == block.coding.width() {
            return block.bytes().as_ptr() as Address;
        }
        fn widen<From: Code, To: Code>(codes: &[From], to: &mut [To]) {
            to.iter_mut().zip(codes).for_each(|(to, &code)| *to = To::truncate(code.into()));
        }
        self.numbers.resize(block.rows, 0);
        let (numbers, base) = (&mut self.numbers[..], block.base());
        with_codes!(block, |codes| match packing.width {
            2 => widen::<_, u16>(codes, bytemuck::cast_slice_mut(numbers)),
            4 => widen::<_, u32>(codes, bytemuck::cast_slice_mut(numbers)),
            8 => widen::<_, u64>(codes, bytemuck::cast_slice_mut(numbers)),
            _ => numbers
                .iter_mut()
                .zip(codes)
                .for_each(|(to, &code)| *to = i128::from(base) + i128::from(code)),
        });
        numbers.as_ptr() as Address
    }

    /// Each row's text, and the bytes of all unless they are in the dictionary.
    pub(super) fn views<'s>(
        &'s mut self,
        block: &Block<'s>,
        dictionary: Option<&Dictionary>,
    ) -> (&'s [TextView], &'s [u8]) {
        fn lengths<T: Code>(codes: &[T]) -> impl Iterator<Item = usize> {
            codes.iter().map(|&code| code.into() as usize)
        }
        self.views.resize(block.rows, TextView::new(""));
        if let Coding::Dictionary { .. } = block.coding {
            // An empty dictionary has only NULLs' codes.
            let entries = dictionary.map_or(&[][..], Dictionary::views);
            with_codes!(
                block,
                |codes| for (view, code) in self.views.iter_mut().zip(lengths(codes)) {
                    *view = entries.get(code).copied().unwrap_or(TextView::new(""));
                }
            );
            (&self.views, &[])
        } else {
            let mut all = block.text();
            if let Coding::Compressed { .. } = block.coding {
                decompress(all, &mut self.decompressed);
                all = &self.decompressed;
            }
            let mut bytes = all.as_ptr();
            with_codes!(
                block,
                |codes| for (view, len) in self.views.iter_mut().zip(lengths(codes)) {
                    *view = TextView { bytes, len };
                    bytes = bytes.wrapping_add(len);
                }
            );
            (&self.views, all)
        }
    }

    /// A byte of 1 for each NULL and 0 for each other row, at least for the `selected` ones.
    pub fn nulls(&mut self, block: &Block, selected: Option<&[u16]>) -> Address {
        self.nulls.resize(block.rows.div_ceil(8), 0);
        let spread = |valid: &u8| SPREAD[usize::from(!valid)];
        match (block.validity(), selected) {
            (Some(validity), Some(rows)) if rows.len() < validity.len() / 2 => {
                let places = rows.iter().map(|&row| usize::from(row) / 8);
                places.for_each(|at| self.nulls[at] = spread(&validity[at]));
            }
            (Some(validity), _) => {
                self.nulls.iter_mut().zip(validity).for_each(|(nulls, it)| *nulls = spread(it));
            }
            (None, _) => self.nulls.fill(0),
        }
        self.nulls.as_ptr() as Address
    }
}
