//! Reads one column of a row group, for the rows that are asked for. A page that has none of them
//! is not decompressed.

use std::ops::Range;

use arrow_array::{Array, ArrayRef, UInt32Array, new_null_array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_select::concat::concat;
use arrow_select::take::take;
use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageReader};
use shardlift_builtins::simd::Simd;
use shardlift_plan::{DataType, Error, Result};

use super::plain::Plain;
use super::runs::Runs;
use crate::parquet::scan::BATCH_ROWS;
use crate::parquet::types::convert;
use crate::parquet::{damaged, decode};

pub struct ColumnReader {
    pub pages: Box<dyn PageReader>,
    pub plain: Plain,
    pub is_optional: bool,
    pub ty: DataType,
    pub name: String,
    pub path: String,
    pub state: State,
}

#[derive(Default)]
pub struct State {
    dictionary: Option<ArrayRef>,
    page: Option<DataPage>,
    /// The rows of the current page that have not been read.
    rows: Range<usize>,
}

struct DataPage {
    levels: Option<Runs>,
    /// The page's own values, or the dictionary's.
    pool: ArrayRef,
    /// Without these, the values follow each other in the pool from `next` on.
    indexes: Option<Runs>,
    next: usize,
}

/// Some rows of one page.
pub enum Piece {
    Values(ArrayRef),
    /// The place of each row's value in a pool. A NULL has place 0.
    Places {
        pool: ArrayRef,
        places: UInt32Array,
        is_dictionary: bool,
    },
}

impl Piece {
    /// The values of the `wanted` rows, or of all.
    pub fn values(&self, wanted: Option<&UInt32Array>) -> Result<ArrayRef> {
        let pick = |array: &dyn Array, rows: &UInt32Array| {
            take(array, rows, None).map_err(Error::internal)
        };
        match (self, wanted) {
            (Self::Values(values), None) => Ok(values.clone()),
            (Self::Values(values), Some(wanted)) => pick(values, wanted),
            (Self::Places { pool, places, .. }, None) => pick(pool, places),
            (Self::Places { pool, places, .. }, Some(wanted)) => {
                take(pool, &pick(places, wanted)?, None).map_err(Error::internal)
            }
        }
    }
}

impl ColumnReader {
    fn damaged(&self) -> Error {
        damaged(&self.path, format_args!("A page of column \"{}\" is malformed", self.name))
    }

    /// Moves to `row`, which is no earlier than any before. Says where its page ends.
    pub fn seek(&mut self, row: usize) -> Result<usize> {
        while self.state.rows.end <= row {
            let start = self.state.rows.end;
            let next = decode(&self.path, || self.pages.peek_next_page())?
                .ok_or_else(|| self.damaged())?;
            match next.num_levels.filter(|&rows| !next.is_dict && start + rows <= row) {
                Some(rows) => {
                    decode(&self.path, || self.pages.skip_next_page())?;
                    self.state.rows = start + rows..start + rows;
                }
                None => self.load_page(start)?,
            }
        }
        while self.state.rows.start < row {
            self.read((row - self.state.rows.start).min(BATCH_ROWS))?;
        }
        Ok(self.state.rows.end)
    }

    fn load_page(&mut self, start: usize) -> Result<()> {
        let page =
            decode(&self.path, || self.pages.get_next_page())?.ok_or_else(|| self.damaged())?;
        let (count, encoding) = (page.num_values() as usize, page.encoding());
        let (levels, values) = self.split(&page).ok_or_else(|| self.damaged())?;
        let pool = |bytes| {
            let array = self.plain.array(bytes, count).ok_or_else(|| self.damaged())?;
            convert(&array, self.ty, &self.name, &self.path)
        };
        let (pool, indexes) = match encoding {
            _ if page.is_dictionary_page() => {
                self.state.dictionary = Some(pool(values)?);
                return Ok(());
            }
            Encoding::PLAIN => (pool(values)?, None),
            Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY => {
                // A page of only NULLs may have no bytes at all.
                let indexes = Runs::new(
                    values.slice(values.len().min(1)..),
                    values.first().copied().unwrap_or(0),
                );
                let (pool, indexes) =
                    self.state.dictionary.clone().zip(indexes).ok_or_else(|| self.damaged())?;
                (pool, Some(indexes))
            }
            _ => return Err(self.damaged()),
        };
        let levels = levels.and_then(|levels| Runs::new(levels, 1));
        (self.state.page, self.state.rows) =
            (Some(DataPage { levels, pool, indexes, next: 0 }), start..start + count);
        Ok(())
    }

    /// A page's definition levels, if it has any, and its values.
    fn split(&self, page: &Page) -> Option<(Option<Bytes>, Bytes)> {
        let bytes = page.buffer();
        let levels = match *page {
            Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } => {
                rep_levels_byte_len as usize
                    ..rep_levels_byte_len as usize + def_levels_byte_len as usize
            }
            Page::DataPage { def_level_encoding, .. } if self.is_optional => {
                let len = bytes.first_chunk().filter(|_| def_level_encoding == Encoding::RLE)?;
                4..4 + u32::from_le_bytes(*len) as usize
            }
            _ => return Some((None, bytes.clone())),
        };
        (levels.end <= bytes.len()).then(|| {
            (self.is_optional.then(|| bytes.slice(levels.clone())), bytes.slice(levels.end..))
        })
    }

    /// The next `rows` rows, which lie in the current page.
    pub fn read(&mut self, rows: usize) -> Result<Piece> {
        self.state.rows.start += rows;
        self.state.page.as_mut().and_then(|page| page.read(rows)).ok_or_else(|| self.damaged())
    }

    /// The values of the `wanted` ones of `rows`, counted from their start, or of all.
    pub fn values(&mut self, rows: Range<usize>, wanted: Option<&UInt32Array>) -> Result<ArrayRef> {
        let (mut parts, mut start, mut left) =
            (Vec::new(), rows.start, wanted.map(|wanted| &wanted.values()[..]));
        while start < rows.end && left.is_none_or(|left| !left.is_empty()) {
            start = left.map_or(start, |left| rows.start + left[0] as usize);
            let end = self.seek(start)?.min(rows.end);
            let here = left.as_mut().map(|left| {
                let here = left
                    .split_off(..left.partition_point(|&row| rows.start + (row as usize) < end));
                let skipped = (start - rows.start) as u32;
                UInt32Array::from_iter_values(here.unwrap_or(&[]).iter().map(|row| row - skipped))
            });
            parts.push(self.read(end - start)?.values(here.as_ref())?);
            start = end;
        }
        concat(&parts.iter().map(|part| &**part).collect::<Vec<_>>()).map_err(Error::internal)
    }
}

impl DataPage {
    /// `None` if the page is damaged.
    fn read(&mut self, rows: usize) -> Option<Piece> {
        let mut nulls = None;
        if let Some(levels) = &mut self.levels
            && !levels.skip_run_of(1, rows)
        {
            let mut defined = vec![0; rows];
            levels.read(&mut defined)?;
            nulls =
                Some(NullBuffer::new(BooleanBuffer::collect_bool(rows, |row| defined[row] == 1)));
        }
        let count = rows - nulls.as_ref().map_or(0, NullBuffer::null_count);
        let first = self.next;
        let mut places = match &mut self.indexes {
            _ if count == 0 => {
                return Some(Piece::Values(new_null_array(self.pool.data_type(), rows)));
            }
            Some(indexes) => {
                let mut places = vec![0; count];
                indexes.read(&mut places)?;
                let last = u32::try_from(self.pool.len().checked_sub(1)?).ok()?;
                let greatest = Simd::detect().run(
                    #[inline(always)]
                    || places.iter().copied().fold(0, u32::max),
                );
                (greatest <= last).then_some(places)?
            }
            None => {
                self.next = Some(first + count).filter(|&next| next <= self.pool.len())?;
                if count == rows {
                    return Some(Piece::Values(self.pool.slice(first, rows)));
                }
                (first as u32..self.next as u32).collect()
            }
        };
        if let Some(nulls) = nulls.as_ref().filter(|_| count < rows) {
            let present = std::mem::replace(&mut places, vec![0; rows]);
            nulls.valid_indices().zip(present).for_each(|(row, place)| places[row] = place);
        }
        let places = UInt32Array::new(places.into(), nulls.filter(|_| count < rows));
        Some(Piece::Places {
            pool: self.pool.clone(),
            places,
            is_dictionary: self.indexes.is_some(),
        })
    }
}
