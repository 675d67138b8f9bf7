//! Points a driver's slots at the next rows of its source.

use std::ops::Range;

use shardlift_builtins::column::{BLOCK_ROWS, CodedColumn, Coding};
use shardlift_builtins::group::Groups;
use shardlift_builtins::memory::Address;
use shardlift_builtins::scan::{Block, Cutoff, Decoder, Predicate, Scanner};
use shardlift_builtins::simd::{Simd, fetch, prefetch};
use shardlift_codegen::{Feed, ScanColumn, Slot};
use shardlift_plan::{Bounds, Result, SortKey};

use crate::batches::BatchReader;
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
            Feed::Table { columns, predicates, selection, top, .. } => Self::Table(TableReader {
                top: *top,
                columns,
                predicates,
                scanner: selection.map(|slot| (slot, scanner(columns, predicates).into())),
                decoders: columns.iter().map(|_| Decoder::default()).collect(),
                coded: Vec::new(),
                segment_rows: 0,
                blocks: 0..0,
            }),
            Feed::Batches(vectors) => Self::Batches(BatchReader::new(vectors)),
            &Feed::Rows { rows, words } => {
                Self::Rows { rows, words, list: Groups::default(), position: 0 }
            }
        }
    }

    /// Lets a scan leave out the rows whose first sort key is not within the bounds that `wanted` gives.
    pub fn narrow(&mut self, wanted: impl FnOnce() -> Option<Bounds>) {
        if let Self::Table(TableReader {
            top: Some((column, key)),
            scanner: Some((_, scanner)),
            ..
        }) = self
            && let Some(bounds) = wanted()
        {
            scanner.cutoff = Some(Cutoff { column: *column, bounds, wants_nulls: key.nulls_first });
        }
    }

    /// Sets the slots for up to a block of rows, and says how many there are, which may be none.
    /// Returns `None` if the source has ended or needs another batch.
    pub fn next(&mut self, morsels: &'a Morsels, slots: &mut [usize]) -> Result<Option<usize>> {
        match self {
            Self::Table(reader) => reader.next(morsels, slots),
            Self::Batches(reader) => reader.next(slots),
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
                    // SAFETY: these are the rows of a sort, which have bytes.
                    unsafe { fetch(list.rows[*position..][..count].iter().copied()) };
                }
                *position += count;
                Ok(Some(count))
            }
        }
    }
}

fn scanner(columns: &[ScanColumn], predicates: &[Predicate]) -> Scanner {
    let mut scanner = Scanner::new(predicates, Simd::detect());
    if columns.iter().all(|column| column.vector.is_none()) {
        scanner.only_count(predicates);
    }
    scanner
}

pub(crate) struct TableReader<'a> {
    columns: &'a [ScanColumn],
    predicates: &'a [Predicate],
    top: Option<(usize, SortKey)>,
    scanner: Option<(Slot, Box<Scanner>)>,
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
                slots[nulls.0] = decoder.nulls(&block, selected);
            }
            // The processor does not foresee reads with long gaps between them.
            for &row in selected.filter(|_| count < BLOCK_ROWS / 16).unwrap_or(&[]) {
                prefetch(values + usize::from(row) * vector.packing.width);
            }
        }
        Ok(Some(count))
    }
}
