//! Reads one column of a row group, for the rows that are asked for. A page that has none of them
//! is not decompressed.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, UInt32Array, new_null_array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_select::concat::concat;
use parquet::basic::Encoding;
use parquet::column::page::PageReader;
use shardlift_builtins::simd::extremes;
use shardlift_plan::{Error, Result};

use super::plain::Plain;
use super::runs::Runs;
use super::source::Pages;
use crate::parquet::scan::BATCH_ROWS;
use crate::parquet::{ParquetFile, ScanField};
use crate::sieve::Portion;

pub struct ColumnReader {
    file: Arc<ParquetFile>,
    field: ScanField,
    pages: Pages,
    plain: Plain,
    state: State,
}

#[derive(Default)]
struct State {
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

impl ColumnReader {
    pub fn new(file: Arc<ParquetFile>, field: ScanField, pages: Pages, plain: Plain) -> Self {
        Self { file, field, pages, plain, state: State::default() }
    }

    fn damaged(&self) -> Error {
        let name = &self.file.columns[self.field.position].name;
        self.file.damaged(format_args!("A page of column \"{name}\" is malformed"))
    }

    /// Moves to `row`, which is no earlier than any before. Says where its page ends.
    pub fn seek(&mut self, row: usize) -> Result<usize> {
        while self.state.rows.end <= row {
            let start = self.state.rows.end;
            let next = self
                .file
                .decode(|| self.pages.reader.peek_next_page())?
                .ok_or_else(|| self.damaged())?;
            match next.num_levels.filter(|&rows| !next.is_dict && start + rows <= row) {
                Some(rows) => {
                    self.file.decode(|| self.pages.reader.skip_next_page())?;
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
        let page = self
            .file
            .decode(|| self.pages.reader.get_next_page())?
            .ok_or_else(|| self.damaged())?;
        let (count, encoding) = (page.num_values() as usize, page.encoding());
        let (levels, values) = self.pages.unpack(&page).ok_or_else(|| self.damaged())?;
        let pool = |bytes| {
            let array = self.plain.array(bytes, count).ok_or_else(|| self.damaged())?;
            self.field.finish(&array, &self.file)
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

    /// The next `rows` rows, which lie in the current page.
    pub fn read(&mut self, rows: usize) -> Result<Portion> {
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
    fn read(&mut self, rows: usize) -> Option<Portion> {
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
                return Some(Portion::Values(new_null_array(self.pool.data_type(), rows)));
            }
            Some(indexes) => {
                let mut places = vec![0; count];
                indexes.read(&mut places)?;
                let last = u32::try_from(self.pool.len().checked_sub(1)?).ok()?;
                (extremes(&places).1 <= last).then_some(places)?
            }
            None => {
                self.next = Some(first + count).filter(|&next| next <= self.pool.len())?;
                if count == rows {
                    return Some(Portion::Values(self.pool.slice(first, rows)));
                }
                (first as u32..self.next as u32).collect()
            }
        };
        if let Some(nulls) = nulls.as_ref().filter(|_| count < rows) {
            let present = std::mem::replace(&mut places, vec![0; rows]);
            nulls.valid_indices().zip(present).for_each(|(row, place)| places[row] = place);
        }
        let places = UInt32Array::new(places.into(), nulls.filter(|_| count < rows));
        Some(Portion::Places {
            pool: self.pool.clone(),
            places,
            is_dictionary: self.indexes.is_some(),
        })
    }
}
