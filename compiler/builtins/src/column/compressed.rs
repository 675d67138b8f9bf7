//! Long texts, compressed a block at a time: the block's length in four bytes, and an LZ4 block.

use lz4_flex::block::{compress_prepend_size, decompress_into, uncompressed_size};

use super::{CodedColumn, Coding, Summary};

/// The mean length from which texts are compressed. Shorter ones tend to be keys, names and labels,
/// which queries read often, and a scan of compressed text is several times slower.
const LONG_TEXT: usize = 100;

/// A block's length must fit its four bytes.
const MAX_BYTES: usize = u32::MAX as usize;

/// Compresses a column of `rows` if it holds long texts, and that saves a third.
pub fn compress(rows: usize, summary: &mut Summary, column: &mut CodedColumn) {
    let (Coding::Text { width }, bytes) = (summary.coding, column.text.len()) else { return };
    if !(rows * LONG_TEXT..MAX_BYTES).contains(&bytes) {
        return;
    }
    let (mut text, mut blocks) = (Vec::with_capacity(bytes / 2), vec![0]);
    for &[start, end] in column.blocks.array_windows() {
        text.extend(compress_prepend_size(&column.text[start as usize..end as usize]));
        blocks.push(text.len() as u64);
        if text.len() as u64 > end / 3 * 2 {
            return;
        }
    }
    summary.coding = Coding::Compressed { width };
    (column.text, column.blocks) = (text.into(), blocks.into());
}

/// Replaces the contents of `text` with those of a block that has passed its checksum.
pub(crate) fn decompress(block: &[u8], text: &mut Vec<u8>) {
    let decompressed = uncompressed_size(block).and_then(|(length, block)| {
        text.resize(length, 0);
        decompress_into(block, text)
    });
    assert_eq!(decompressed.ok(), Some(text.len()), "a block of text is malformed");
}
