//! Points a driver's slots at the next rows of its source.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_buffer::{BooleanBuffer, Buffer};
use shardlift_builtins::call::TextView;
use shardlift_builtins::column::{BLOCK_ROWS, CodedColumn, Coding};
use shardlift_builtins::group::Groups;
use shardlift_builtins::memory::Address;
use shardlift_builtins::scan::{Block, Decoder, Predicate, Scanner};
use shardlift_builtins::simd::{Simd, prefetch};
use shardlift_codegen::{Feed, ScanColumn, Slot, Vector};
use shardlift_plan::Result;

use crate::source::Morsels;

/// One driver's place in its source.
pub(crate) enum Reader<'a> {
    Table(TableReader<'a>),
    Batches(BatchReader<'a>),
    Rows { rows: Slot, words: Slot, list: Groups, position: usize },
}

impl<'a> Reader<'a> {
    pub fn new(feed: &'a Feed) -> Self {
        match feed {
            Feed::Table { columns, predicates, selection } => Self::Table(TableReader {
                columns,
                predicates,
                scanner: selection.map(|slot| (slot, Scanner::new(predicates, Simd::detect()))),
                decoders: columns.iter().map(|_| Decoder::default()).collect(),
                coded: Vec::new(),
                segment_rows: 0,
                blocks: 0..0,
            }),
            Feed::Batches(vectors) => {
                let buffers = vectors.iter().map(|_| Default::default()).collect();
                Self::Batches(BatchReader { vectors, buffers, batch: None, position: 0 })
            }
            &Feed::Rows { rows, words } => {
                Self::Rows { rows, words, list: Groups::default(), position: 0 }
            }
        }
    }

    /// Sets the slots for up to a block of rows, and says how many there are, which may be none.
    /// Returns `None` if the source has ended or needs another batch.
    pub fn next(&mut self, morsels: &'a Morsels, slots: &mut [usize]) -> Result<Option<usize>> {
        match self {
            Self::Table(reader) => reader.next(morsels, slots),
            Self::Batches(reader) => Ok(reader.next(slots)),
            Self::Rows { rows, words, list, position } => {
                if *position == list.rows.len() {
                    if !morsels.next_rows(list)? {
                        return Ok(None);
                    }
                    *position = 0;
                }
                slots[rows.0] = list.rows.as_ptr().wrapping_add(*position) as Address;
                slots[words.0] = list.words.as_ptr().wrapping_add(*position) as Address;
                let count = BLOCK_ROWS.min(list.rows.len() - *position);
                if morsels.are_scattered() {
                    list.rows[*position..][..count].iter().copied().for_each(prefetch);
                }
                *position += count;
                Ok(Some(count))
            }
        }
    }
}

pub(crate) struct TableReader<'a> {
    columns: &'a [ScanColumn],
    predicates: &'a [Predicate],
    scanner: Option<(Slot, Scanner)>,
    decoders: Vec<Decoder>,
    /// The current morsel's columns, and its blocks that are left.
    coded: Vec<(Coding, &'a CodedColumn)>,
    segment_rows: usize,
    blocks: Range<usize>,
}

impl<'a> TableReader<'a> {
    fn next(&mut self, morsels: &'a Morsels, slots: &mut [usize]) -> Result<Option<usize>> {
        let Some(number) = self.blocks.next() else {
            let Some((segment, blocks)) = morsels.next_blocks() else { return Ok(None) };
            self.coded.clear();
            for &ScanColumn { position, .. } in self.columns {
                self.coded.push((segment.summary(position).coding, segment.column(position)?));
            }
            (self.segment_rows, self.blocks) = (segment.rows(), blocks.clone());
            return Ok(Some(0));
        };
        let rows = BLOCK_ROWS.min(self.segment_rows - number * BLOCK_ROWS);
        let block = |column: usize| Block {
            coding: self.coded[column].0,
            column: self.coded[column].1,
            number,
            rows,
        };
        let selected = self.scanner.as_mut().map(|(slot, scanner)| {
            let selected = scanner.select(self.predicates, rows, block);
            slots[slot.0] = selected.as_ptr() as Address;
            selected
        });
        let count = selected.map_or(rows, <[u16]>::len);
        for (position, (column, decoder)) in self.columns.iter().zip(&mut self.decoders).enumerate()
        {
            let (Some(vector), block) =
                (column.vector.as_ref().filter(|_| count > 0), block(position))
            else {
                continue;
            };
            let values = decoder.values(&block, &vector.packing, column.dictionary.as_deref());
            slots[vector.values.0] = values;
            if let Some(base) = vector.base {
                slots[base.0] = block.base() as usize;
            }
            if let Some(nulls) = vector.nulls {
                slots[nulls.0] = decoder.nulls(&block);
            }
            // The processor does not foresee reads with long gaps between them.
            for &row in selected.filter(|_| count < BLOCK_ROWS / 16).unwrap_or(&[]) {
                prefetch(values + usize::from(row) * vector.packing.width);
            }
        }
        Ok(Some(count))
    }
}

pub(crate) struct BatchReader<'a> {
    vectors: &'a [Option<Vector>],
    buffers: Vec<Buffers>,
    batch: Option<RecordBatch>,
    position: usize,
}

/// What Arrow holds in another form than kernels read.
#[derive(Default)]
struct Buffers {
    nulls: Vec<u8>,
    booleans: Vec<u8>,
    views: Vec<TextView>,
}

static NO_NULLS: [u8; BLOCK_ROWS] = [0; _];

impl BatchReader<'_> {
    /// `batch` must have the types that the pipeline was compiled for.
    pub fn push(&mut self, batch: RecordBatch) {
        (self.batch, self.position) = (Some(batch), 0);
    }

    fn next(&mut self, slots: &mut [usize]) -> Option<usize> {
        let batch = self.batch.as_ref().filter(|batch| self.position < batch.num_rows())?;
        let rows = self.position..batch.num_rows().min(self.position + BLOCK_ROWS);
        let bytes = |bits: &BooleanBuffer, set: bool, to: &mut Vec<u8>| {
            to.clear();
            to.extend(bits.slice(rows.start, rows.len()).iter().map(|bit| u8::from(bit == set)));
            to.as_ptr() as Address
        };
        for ((vector, buffers), array) in
            self.vectors.iter().zip(&mut self.buffers).zip(batch.columns())
        {
            let Some(vector) = vector else { continue };
            slots[vector.values.0] = if let Some(texts) = array.as_string_opt::<i32>() {
                buffers.views.clear();
                buffers.views.extend(rows.clone().map(|row| TextView::new(texts.value(row))));
                buffers.views.as_ptr() as Address
            } else if let Some(booleans) = array.as_boolean_opt() {
                bytes(booleans.values(), true, &mut buffers.booleans)
            } else {
                let data = array.to_data();
                let first =
                    data.buffers().first().map_or(0, |buffer| Buffer::as_ptr(buffer) as Address);
                first + (data.offset() + rows.start) * vector.packing.width
            };
            if let Some(slot) = vector.nulls {
                let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
                slots[slot.0] = nulls.map_or(NO_NULLS.as_ptr() as Address, |nulls| {
                    bytes(nulls.inner(), false, &mut buffers.nulls)
                });
            }
        }
        self.position = rows.end;
        Some(rows.len())
    }
}
