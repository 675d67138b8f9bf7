//! Reads a row group from its pages. The columns that the scan's predicates test are decoded first,
//! and the others only for the rows that pass.
//!
//! This covers flat columns with plain and dictionary pages, which is nearly all that is written.
//! The library reads the others.

mod column;
mod plain;
mod runs;
mod snappy;
mod source;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::ops::Range;

use arrow_array::{ArrayRef, UInt32Array};
use parquet::basic::Encoding;
use parquet::file::metadata::ColumnChunkMetaData;
use shardlift_plan::Result;

use self::column::ColumnReader;
pub(super) use self::plain::Plain;
pub(super) use self::source::Pages;
use super::ParquetScan;
use crate::feed::Batch;
use crate::files::Contents;
use crate::sieve::{Sieve, unused};

pub(super) struct PagedGroup {
    columns: Vec<ColumnReader>,
    sieve: Sieve,
    unread: Range<usize>,
    /// The rows that need not be looked at, the first last.
    gaps: Vec<Range<usize>>,
    batch_rows: usize,
}

impl PagedGroup {
    /// `None` if the group must be left to the library.
    pub fn open(
        scan: &ParquetScan,
        contents: &Contents,
        number: usize,
        mut gaps: Vec<Range<usize>>,
        batch_rows: usize,
    ) -> Result<Option<Self>> {
        let (file, group) = (&scan.file, &scan.file.groups()[number]);
        let (rows, mut columns) = (group.num_rows() as usize, Vec::new());
        for field in &scan.fields {
            let decoded = scan.footer.schema().field(field.position).data_type();
            let chunk = file.flat_leaf(field.position).and_then(|leaf| group.columns().get(leaf));
            let chunk = chunk.filter(|chunk| has_usual_encodings(chunk));
            let plain = chunk.and_then(|chunk| Plain::of(chunk.column_descr(), decoded));
            let Some((chunk, plain)) = chunk.zip(plain) else { return Ok(None) };
            let pages = Pages::open(file, contents, chunk, rows)?;
            columns.push(ColumnReader::new(file.clone(), field.clone(), pages, plain));
        }
        gaps.sort_by_key(|gap| Reverse(gap.start));
        Ok(Some(Self { columns, sieve: scan.sieve(), unread: 0..rows, gaps, batch_rows }))
    }

    /// The next batch, which may have no rows.
    pub fn read(&mut self) -> Result<Option<Batch>> {
        let Self { columns, sieve, unread, gaps, .. } = self;
        while let Some(gap) = gaps.pop_if(|gap| gap.start <= unread.start) {
            unread.start = unread.start.max(gap.end);
        }
        if unread.start >= unread.end {
            return Ok(None);
        }
        let start = unread.start;
        let mut end = gaps.last().map_or(unread.end, |gap| gap.start).min(start + self.batch_rows);
        for (_, column) in columns.iter_mut().enumerate().filter(|(at, _)| sieve.tests(*at)) {
            end = end.min(column.seek(start)?);
        }
        unread.start = end;
        let tested = columns.iter_mut().enumerate();
        let tested = tested
            .map(|(at, column)| sieve.tests(at).then(|| column.read(end - start)).transpose());
        let mut tested = tested.collect::<Result<Vec<_>>>()?;
        let wanted = sieve.select(&mut tested, end - start)?;
        let rows = wanted.as_ref().map_or(end - start, |wanted| wanted.len());
        if rows == 0 {
            return Ok(Some((0, Vec::new())));
        }
        let arrays =
            columns.iter_mut().zip(tested).enumerate().map(|(at, (column, tested))| match tested {
                _ if !sieve.uses(at) => Ok(unused(rows)),
                Some(portion) => portion.values(wanted.as_ref()),
                None => column.values(start..end, wanted.as_ref()),
            });
        Ok(Some((rows, arrays.collect::<Result<_>>()?)))
    }

    /// Up to `count` rows, one from each of as many equal parts of the group.
    pub fn sample(mut self, count: usize) -> Result<Vec<ArrayRef>> {
        /// Bounds the time, whatever number of rows a footer claims.
        const MOST_ROWS: usize = 1 << 20;
        let rows = self.unread.end.min(MOST_ROWS);
        let count = count.min(rows);
        // Even steps could keep time with a pattern in the data.
        let row = |part: usize| {
            let (start, end) = (part * rows / count, (part + 1) * rows / count);
            (start + ((part as u32).wrapping_mul(0x9e37_79b1) >> 8) as usize % (end - start)) as u32
        };
        let wanted = UInt32Array::from_iter_values((0..count).map(row));
        self.columns.iter_mut().map(|column| column.values(0..rows, Some(&wanted))).collect()
    }
}

fn has_usual_encodings(chunk: &ColumnChunkMetaData) -> bool {
    use Encoding::{PLAIN, PLAIN_DICTIONARY, RLE, RLE_DICTIONARY};
    // Some writers also name the encoding of the levels that a flat column lacks.
    #[expect(deprecated)]
    let is_idle = |it| it == Encoding::BIT_PACKED && chunk.encodings().any(|it| it == RLE);
    chunk
        .encodings()
        .all(|it| matches!(it, PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY | RLE) || is_idle(it))
}
